// What a direction does to the rows' margins. Rows and classes of no weight have none.
#include <mutex>

#include "objective/objective.hpp"

namespace lineal {
namespace {

// A margin above this is taken to be of a row that is on its way to being separated.
constexpr double kClearMargin = 1;

}  // namespace

Vector LocalObjective::reach(const Matrix& steps, const std::optional<Dataset>& among) {
  using Values = Eigen::Map<Eigen::ArrayXd>;
  const Index classes = outputs();
  Vector largest = Vector::Zero(steps.rows() / classes);
  std::mutex mutex;
  const auto visit = [&](const Tile& tile) {
    const Index n = tile.rows.count;
    const Eigen::Map<const Eigen::ArrayXd> weights(tile.weights, n);
    Values high(tile.scores[steps.rows()], n);
    for (Index s = 0; s < largest.size(); ++s) {
      if (classes == 1) {
        high = Values(tile.scores[s], n).abs();
      } else {
        Values low(tile.scores[steps.rows() + 1], n);
        high.setConstant(-kInfinity);
        low.setConstant(kInfinity);
        for (Index k = 0; k < classes; ++k) {
          if (totals[k] == 0) continue;
          high = high.max(Values(tile.scores[s * classes + k], n));
          low = low.min(Values(tile.scores[s * classes + k], n));
        }
        high -= low;
      }
      const double own = tile.weighted ? (weights > 0).select(high, 0).maxCoeff() : high.maxCoeff();
      const std::lock_guard lock(mutex);
      if (!(own <= largest[s])) largest[s] = own;
    }
  };
  const Dataset& curved = among ? *among : data_;
  PassSums unused;
  Pass({curved.x, nullptr, curved.rows, curved.weights}, shift, steps.rows(), pass_->single())
      .run(steps, Pass::kScores, visit, unused);
  passes += double(curved.rows.count) / double(rows);
  return largest;
}

MarginSums LocalObjective::margins(const Matrix& theta, const Matrix& v) {
  const Index classes = outputs();
  MarginSums result;
  std::mutex mutex;
  const auto visit = [&](const Tile& tile) {
    const Lines<double> moved = tile.scores.slice(0, classes),
                        at = tile.scores.slice(classes, classes);
    double gain = 0, loss = 0;
    // The derivative by a margin: one that is clear at theta may grow, and any other may not move.
    const auto slope = [&](double now, double change, double weight) {
      if (weight == 0) return 0.0;
      gain = std::max(gain, change);
      loss = std::max(loss, -change);
      return now > kClearMargin && change > 0 ? 0 : weight * change;
    };
    for (Index i = 0; i < tile.rows.count; ++i) {
      if (classes == 1) {
        const double sign = this->loss->favoured_sign(tile.targets[0][i]), change = moved[0][i];
        // A row that favours neither side loses by any move.
        const double side = sign != 0 ? sign : -std::copysign(1.0, change);
        moved[0][i] = side * slope(sign * at[0][i], side * change, tile.weights[i]);
        continue;
      }
      const Index label = Index(tile.targets[0][i]);
      double total = 0;
      for (Index k = 0; k < classes; ++k) {
        if (k == label) continue;
        const double weight = totals[k] > 0 ? tile.weights[i] : 0;
        total -= moved[k][i] =
            -slope(at[label][i] - at[k][i], moved[label][i] - moved[k][i], weight);
      }
      moved[label][i] = total;
    }
    const std::lock_guard lock(mutex);
    result.gain = std::max(result.gain, gain);
    result.loss = std::max(result.loss, loss);
  };
  Matrix both(2 * classes, cols + 1);
  both << v, theta;
  PassSums sums;
  Pass(data_, shift, 2 * classes).run(both, Pass::kGradient, visit, sums);
  ++passes;
  result.gradient = sums.gradient.topRows(classes);
  return result;
}

}  // namespace lineal
