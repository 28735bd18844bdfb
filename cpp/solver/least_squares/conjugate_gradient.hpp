// Ridge and least squares by preconditioned conjugate gradients, one fused pass an iteration.
#pragma once

#include "design/dataset.hpp"
#include "solver/solver.hpp"

namespace lineal {

struct IterationPlan {
  // It gives up, unconverged, as soon as it expects to need more passes than this.
  double budget = kInfinity;

  // Beyond a proof of `tol`, it goes on until its own progress suggests this much.
  double polish_tol = kInfinity;

  // Scale every column, whatever that does to the norm. Otherwise, without a penalty, it finds the
  // solution of least norm.
  bool safely = false;
};

Fit solve_by_conjugate_gradient(const Dataset& data, const Vector& l2, const Options& options,
                                const Matrix& start, const IterationPlan& plan);

}  // namespace lineal
