// The elastic-net penalty: the sum of l1[j] |w| + l2[j] w^2 / 2, with w >= 0 if `positive`.
#pragma once

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "core/types.hpp"

namespace lineal {

inline double soft_threshold(double x, double threshold) {
  return x - std::min(std::max(x, -threshold), threshold);
}

// The threshold is a number, or an array of them.
template <class Values, class Threshold>
auto soft_threshold(const Eigen::ArrayBase<Values>& x, const Threshold& threshold) {
  return x.derived() - x.max(-threshold).min(threshold);
}

// The penalty on one coefficient.
struct Shrinkage {
  double l1 = 0, l2 = 0;
  bool positive = false;

  double value(double w) const { return l1 * std::abs(w) + 0.5 * l2 * w * w; }

  // The v that minimises gradient (v - w) + curvature (v - w)^2 / 2 + value(v).
  double minimise(double w, double gradient, double curvature) const {
    if (!(curvature > 0)) return 0;
    const double pull = soft_threshold(curvature * w - gradient, l1);
    return pull == 0 || (positive && pull < 0) ? 0 : pull / (curvature + l2);
  }

  // How hard the loss pulls a coefficient away from 0, in the directions that it may take.
  double pull(double gradient) const { return positive ? -gradient : std::abs(gradient); }

  // How fast the objective falls as the coefficient moves the better way from w.
  double steepness(double w, double gradient) const {
    return w == 0 ? std::max(0.0, pull(gradient) - l1)
                  : std::abs(gradient + l2 * w + std::copysign(l1, w));
  }
};

// Against a loss that is summed over rows, not averaged. The intercept is never penalised.
struct Penalty {
  Vector l1, l2;  // one for each column
  bool positive = false;

  Shrinkage operator[](Index j) const {
    return j < l1.size() ? Shrinkage{l1[j], l2[j], positive} : Shrinkage{};
  }

  // For parameters with one column for each column of the data; any beyond those are ignored.
  double value(const ConstMatrixRef& theta) const {
    if (theta.outerStride() == 1) {
      const Eigen::Map<const Eigen::ArrayXd> w(theta.data(), l1.size());
      return (l1.array() * w.abs() + 0.5 * l2.array() * w * w).sum();
    }
    double total = 0;
    for (Index j = 0; j < l1.size(); ++j) {
      const auto w = theta.col(j).array();
      total += (l1[j] * w.abs() + 0.5 * l2[j] * w * w).sum();
    }
    return total;
  }

  // The same for each output.
  Vector values(const Matrix& theta) const {
    if (theta.rows() == 1) return Vector::Constant(1, value(theta));
    Eigen::ArrayXd totals = Eigen::ArrayXd::Zero(theta.rows());
    for (Index j = 0; j < l1.size(); ++j) {
      const auto w = theta.col(j).array();
      totals += l1[j] * w.abs() + 0.5 * l2[j] * w * w;
    }
    return totals;
  }

  bool is_free(Index j) const { return j >= l1.size() || (l1[j] == 0 && l2[j] == 0); }
  bool has_free_columns() const { return (l1 + l2).minCoeff() == 0; }
};

// A penalty as the user states it, before the columns' variances are known.
struct PenaltySpec {
  double l1 = 0, l2 = 0;
  Vector factors;  // empty is all ones
  bool standardize = false;
  bool positive = false;

  bool is_smooth() const { return !positive && l1 == 0; }

  // `variance()` is only called when standardising. A constant column keeps its scale.
  template <class Variance>
  Penalty resolve(Index cols, Variance&& variance) const {
    if (factors.size() && factors.size() != cols)
      throw std::invalid_argument("The penalty needs one factor for each column.");
    const Vector factor = factors.size() ? factors : Vector::Ones(cols);
    Penalty penalty{l1 * factor, l2 * factor, positive};
    if (standardize && (l1 > 0 || l2 > 0)) {
      const Vector spread = Vector(variance()).unaryExpr([](double v) { return v > 0 ? v : 1.0; });
      penalty.l1.array() *= spread.array().sqrt();
      penalty.l2.array() *= spread.array();
    }
    return penalty;
  }
};

}  // namespace lineal
