// How far a smooth objective can be from its minimum, given its gradient. An L2 penalty makes it
// strongly convex, so the distance is at most the sum of g^2 / (2 l2), once the intercept and the
// heavy columns have been minimised out. That is the duality gap.
//
// No gradient bounds the distance without a penalty. Where no Hessian can be afforded either, each
// column is taken to have `kLeastCurvature` of its own curvature as one: the fit is then the
// minimum unless equilibrated columns, other than heavy ones, are dependent to within 1e-7.
#pragma once

#include "solver/heavy_columns.hpp"

namespace lineal {

constexpr double kLeastCurvature = 1e-14;

class GradientBound {
 public:
  // `sums` are those of a pass with a diagonal; `heavy` may be null.
  GradientBound(const Objective& objective, const PassSums& sums, bool intercept,
                double least_curvature, std::shared_ptr<const HeavyColumns> heavy);

  // For each row of the gradient, which includes the penalty's. `losses` has one for each too.
  Vector operator()(const Matrix& gradient, const Vector& l2, const Vector& losses) const;

  const ColumnCurvature columns;
  const Vector sizes;  // see Objective::sizes

 private:
  Eigen::ArrayXd squares(const Matrix& gradient, const Vector& inverse,
                         const Eigen::ArrayXd& residuals) const;

  const bool intercept_, quadratic_;
  const double least_curvature_;
  const std::shared_ptr<const HeavyColumns> heavy_;
  // What rounding puts in a gradient: that of each column's values, over the residuals' norm; and
  // that of our sums for each output, over the column's norm.
  const Vector stored_noise_;
  Eigen::ArrayXd own_noise_;
};

}  // namespace lineal
