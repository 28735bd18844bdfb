// How far a smooth descent is from its minimum, judged by its own recent progress.
#pragma once

#include <cmath>
#include <numeric>

#include "core/types.hpp"

namespace lineal {

// Decreases of the objective do not depend on the columns' units. They are summed over windows that
// lengthen with the run, so that a short plateau does not pass for the end.
class GapEstimate {
 public:
  void record(double decrease) { decreases_.push_back(std::max(decrease, 0.0)); }

  // The rest of the geometric series through the last two windows, with a margin.
  double remaining(Index shortest_window) const {
    const auto [recent, ratio, window] = trend(shortest_window);
    return ratio < 1 ? 5 * recent * ratio / (1 - ratio) : kInfinity;
  }

  // How many more iterations it would take to shrink the gap by `factor`.
  double iterations_to_shrink(double factor, Index shortest_window) const {
    const auto [recent, ratio, window] = trend(shortest_window);
    return ratio < 1 ? window * std::log(factor) / -std::log(ratio) : kInfinity;
  }

 private:
  struct Trend {
    double recent, ratio;
    Index window;
  };

  Trend trend(Index shortest_window) const {
    const Index count = Index(decreases_.size()), window = std::max(shortest_window, count / 6);
    if (count < 2 * window) return {kInfinity, kInfinity, window};
    const auto end = decreases_.end();
    const double recent = std::accumulate(end - window, end, 0.0);
    const double earlier = std::accumulate(end - 2 * window, end - window, 0.0);
    return {recent, recent > 0 ? recent / earlier : 0, window};
  }

  std::vector<double> decreases_;
};

}  // namespace lineal
