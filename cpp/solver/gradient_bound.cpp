#include "solver/gradient_bound.hpp"

#include "solver/long_vectors.hpp"

namespace lineal {
namespace {

// The heavy columns' decrement counts at most this many times: its own rounding must stay small.
constexpr double kMostCoupling = 1e4;

}  // namespace

GradientBound::GradientBound(const Objective& objective, const PassSums& sums, bool intercept,
                             double least_curvature, std::shared_ptr<const HeavyColumns> heavy)
    : columns(sums, intercept),
      sizes(objective.sizes(sums)),
      intercept_(intercept),
      quadratic_(objective.loss->is_quadratic()),
      least_curvature_(least_curvature),
      heavy_(std::move(heavy)),
      // The stored values' errors are independent of the residuals, and average out.
      stored_noise_(3 / std::sqrt(double(objective.rows)) * objective.roundoff.cwiseProduct(sizes)),
      own_noise_(16 * kEpsilon * (2 * sums.totals.array()).sqrt()) {
  if (!quadratic_) own_noise_.setConstant(own_noise_.maxCoeff());
}

// The sum over columns of g^2 * inverse, where g is centred and less its rounding.
Eigen::ArrayXd GradientBound::squares(const Matrix& gradient, const Vector& inverse,
                                      const Eigen::ArrayXd& residuals) const {
  const Index cols = inverse.size(), outputs = gradient.rows();
  const Eigen::ArrayXd pull = gradient.col(cols), zero = Eigen::ArrayXd::Zero(outputs);
  return sum_segments(cols, 3.0 * outputs, zero, [&](Index at, Index n) {
    Eigen::ArrayXd sum = zero;
    if (outputs == 1) {
      const auto part = [&](const auto& v) { return v.segment(at, n).array(); };
      const auto noise = residuals[0] * part(stored_noise_) + own_noise_[0] * part(sizes);
      const auto centred = flat(gradient).segment(at, n).array() - pull[0] * part(columns.mean);
      sum[0] = ((centred.abs() - noise).max(0.0).square() * part(inverse)).sum();
    }
    for (Index j = at; outputs > 1 && j < at + n; ++j) {
      const auto noise = stored_noise_[j] * residuals + sizes[j] * own_noise_;
      const auto centred = gradient.col(j).array() - columns.mean[j] * pull;
      sum += inverse[j] * (centred.abs() - noise).max(0.0).square();
    }
    return sum;
  });
}

Vector GradientBound::operator()(const Matrix& gradient, const Vector& l2,
                                 const Vector& losses) const {
  const Index outputs = gradient.rows();
  if (least_curvature_ == 0 && (l2.array() == 0 && columns.squares.array() > 0).any()) {
    return Vector::Constant(outputs, kInfinity);
  }
  // Cross-entropy's curvature is no more than the loss, which may have fallen since it was found.
  Eigen::ArrayXd totals = columns.totals.replicate(outputs / columns.totals.size(), 1);
  const double average = totals.mean();
  if (!quadratic_) totals *= std::min(1.0, 2 * losses[0] / totals.sum());
  const double floor = least_curvature_ * totals.mean() / (columns.totals.sum() + 1e-300);
  const Eigen::ArrayXd pull = gradient.rightCols(1), per_total = inverse_or_zero(totals.matrix());

  Vector inverse = inverse_or_zero(l2 + floor * columns.squares);
  if (heavy_) inverse(heavy_->columns).setZero();
  Eigen::ArrayXd bound = squares(gradient, inverse, (2 * losses.cwiseMax(0)).cwiseSqrt());
  if (intercept_) bound += 2 * pull.square() * per_total;
  if (heavy_) {
    // Minimising them out moves each other gradient by at most the root of its curvature times
    // their decrement.
    const Indices& heavy = heavy_->columns;
    const Matrix g = gradient(Eigen::all, heavy) - pull.matrix() * columns.mean(heavy).transpose();
    const double weakest =
        columns.squares.cwiseProduct(inverse).maxCoeff() / double(columns.totals.size());
    const Eigen::ArrayXd decrement = heavy_->solve(g).cwiseProduct(g).rowwise().sum();
    bound += decrement *
             (2 * (average * per_total).min(kMostCoupling) + std::min(weakest, kMostCoupling));
  }
  return bound / 2;
}

}  // namespace lineal
