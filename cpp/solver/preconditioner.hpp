// Approximate inverses of the penalised Hessian, from cheap to exact.
#pragma once

#include "linalg/triangular.hpp"
#include "model/hessian.hpp"

namespace lineal {

enum class Structure {
  kDiagonal,  // of the centred columns
  kBlocks,    // softmax: each class on its own
  kFull,
};

struct Plan {
  Structure structure = Structure::kDiagonal;
  Index rows = 0;   // of the sample
  double cost = 1;  // in gradient passes
};

// The best structure that costs at most `allowance` passes, on `effort` times the usual sample.
Plan plan_preconditioner(const Objective& objective, double allowance, double effort);

class Preconditioner {
 public:
  // `sums` are those of a pass at theta, with the diagonal unless the plan uses every row. A
  // diagonal takes the rows' total curvature to be at least `least_curvature`.
  Preconditioner(Objective& objective, const Plan& plan, const Matrix& theta, const PassSums& sums,
                 bool intercept, double least_curvature = 0);

  // Must be called before apply().
  void set_penalty(const Vector& l2);

  // A preconditioner of one output applies to each row of a gradient with several.
  void apply(const Matrix& gradient, Matrix& step) const;

  const Plan plan;

 private:
  void apply_diagonal(const Matrix& gradient, Matrix& step) const;

  const Index outputs_, cols_;
  const bool intercept_, softmax_;
  Vector l2_;
  Vector mean_, spread_, inverse_;  // of each column, weighted by curvature
  Vector curvature_;                // of each output's intercept
  std::vector<Matrix> hessians_;
  std::vector<Cholesky> factors_;
};

}  // namespace lineal
