// Approximate inverses of the penalised Hessian, from cheap to exact.
#pragma once

#include "objective/hessian.hpp"
#include "plan/planner.hpp"
#include "solver/gradient_bound.hpp"

namespace lineal {

class Preconditioner {
 public:
  // `sums` are those of a pass at theta, with the diagonal. `heavy` may be null, and is for a full
  // plan. A diagonal takes the rows' total curvature to be at least `least_curvature`.
  Preconditioner(Objective& objective, const Plan& plan, const Matrix& theta, const PassSums& sums,
                 bool intercept, std::shared_ptr<HeavyColumns> heavy, double least_curvature = 0);

  // Must be called before apply().
  void set_penalty(const Vector& l2);

  // A preconditioner of one output applies to each row of a gradient with several.
  void apply(const Matrix& gradient, Matrix& step) const;

  // See GradientBound.
  Vector gap_bound(const Matrix& gradient, const Vector& losses) const {
    return bound_(gradient, l2_, losses);
  }

  const Vector& sizes() const { return bound_.sizes; }

  // The most by which this may overstate the Hessian's curvature in any direction, sampling error
  // aside. Infinite unless it is a full one that resolves every direction.
  double overstatement() const;

  const Plan plan;
  std::optional<Dataset> sample;  // the rows that its Hessians come from, if they are local

 private:
  void apply_diagonal(const Matrix& gradient, Matrix& step) const;

  const Index outputs_, cols_;
  const bool intercept_, softmax_;
  const std::shared_ptr<HeavyColumns> heavy_;
  const GradientBound bound_;
  Vector l2_;
  Vector spread_, inverse_;  // of each column, weighted by curvature
  Vector curvature_;         // of each output's intercept
  Vector added_;             // to each column's curvature, where a sample was mended
  Rounding rounding_;
  std::vector<Matrix> hessians_;
  std::vector<Cholesky> factors_;
};

}  // namespace lineal
