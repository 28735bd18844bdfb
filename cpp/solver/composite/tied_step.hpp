// A model without an intercept can still be fitted on centred columns, which are far better
// conditioned: the intercept there is tied to the coefficients, b = mean . w.
#pragma once

#include "loss/penalty.hpp"

namespace lineal {

// Moves each row of `theta` to the minimiser of the sum of (change)^2 / (2 step) and the penalty,
// among parameters that keep the tie. That is the usual proximal step from a point moved along
// the mean, by the multiplier at which the tie's error, which rises piecewise linearly, is zero.
inline void tied_step(Matrix& theta, const Vector& step, const Vector& mean,
                      const Penalty& penalty) {
  const Index cols = mean.size();
  const auto steps = step.head(cols).array();
  const Eigen::ArrayXd threshold = steps * penalty.l1.array(), push = steps * mean.array(),
                       shrink = (1 + steps * penalty.l2.array()).inverse();
  Eigen::ArrayXd w;
  for (auto row : theta.rowwise()) {
    double multiplier = 0, low = -kInfinity, high = kInfinity;
    for (int round = 0; round < 200; ++round) {
      w = row.head(cols).transpose().array() - multiplier * push;
      w = soft_threshold(w, threshold) * shrink;
      const double error = row[cols] + multiplier * step[cols] - mean.dot(w.matrix());
      if (!(std::abs(error) > 1e-12 * ((mean.array() * w).abs().sum() + std::abs(row[cols]))))
        break;
      (error < 0 ? low : high) = multiplier;
      const double slope = (w != 0 || threshold == 0).select(push * mean.array() * shrink, 0).sum();
      multiplier -= error / (step[cols] + slope);
      if (!(multiplier > low && multiplier < high)) multiplier = (low + high) / 2;
      if (!(multiplier > low && multiplier < high)) break;
    }
    row << w.matrix().transpose(), mean.dot(w.matrix());
  }
}

}  // namespace lineal
