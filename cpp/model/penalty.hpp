// The elastic-net penalty: the sum of l1[j] |w| + l2[j] w^2 / 2, with w >= 0 if `positive`.
#pragma once

#include <algorithm>
#include <cmath>

#include "core/types.hpp"
#include "kernels/sparse.hpp"

namespace lineal {

inline double soft_threshold(double x, double threshold) {
  return x - std::min(std::max(x, -threshold), threshold);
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

  // The distance from -gradient to the subdifferential at w.
  double violation(double w, double gradient) const {
    if (w == 0) return std::max(0.0, pull(gradient) - l1);
    return std::abs(gradient + l2 * w + std::copysign(l1, w));
  }
};

// Against a loss that is summed over rows, not averaged. The intercept is never penalised.
struct Penalty {
  Vector l1, l2;  // one for each column
  bool positive = false;

  Shrinkage operator[](Index j) const {
    return j < l1.size() ? Shrinkage{l1[j], l2[j], positive} : Shrinkage{};
  }
  bool is_smooth() const { return !positive && l1.isZero(0); }

  // For parameters with one column for each column of the data; any beyond those are ignored.
  double value(const Matrix& theta) const {
    double total = 0;
    for_each_nonzero(theta.data(), theta.rows() * l1.size(), [&](Index at) {
      total += (*this)[at / theta.rows()].value(theta.data()[at]);
    });
    return total;
  }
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
