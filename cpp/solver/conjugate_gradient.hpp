// Ridge and least squares by preconditioned conjugate gradients, one fused pass an iteration.
#pragma once

#include "data/dataset.hpp"
#include "solver/solver.hpp"

namespace lineal {

// Gives up, unconverged, as soon as it expects to need more than `budget` passes. Without a
// penalty it finds the solution of least norm.
Fit solve_by_conjugate_gradient(const Dataset& data, const Vector& l2, const Options& options,
                                const Matrix& start, double budget);

}  // namespace lineal
