// Backtracking to a sufficient decrease (Armijo, 1966; Nocedal and Wright, 2006, section 3.1).
#pragma once

#include <algorithm>
#include <cmath>

namespace lineal {

struct LineSearch {
  enum class Verdict { kShorten, kAccept, kGiveUp };

  double decrease;             // that the model predicts of a whole step
  double sufficient_decrease;  // the share of that which a step must achieve
  double slack = 0;            // a rise that counts as none
  double contraction = 0;      // of a failed step; 0 takes the minimum of a parabola
  double shortest = 1e-30;

  // Returns the accepted length, which `rise_at` saw last, or 0. `otherwise(length, rise)` gives
  // the verdict on a step that fails the test.
  template <class Rise, class Otherwise>
  double operator()(Rise&& rise_at, Otherwise&& otherwise) const {
    for (double length = 1; length >= shortest;) {
      const double rise = rise_at(length);
      if (rise <= slack - sufficient_decrease * length * decrease) return length;
      const Verdict verdict = otherwise(length, rise);
      if (verdict != Verdict::kShorten) return verdict == Verdict::kAccept ? length : 0;
      const double parabola = length * decrease / (2 * (rise + length * decrease));
      length *= contraction > 0       ? contraction
                : std::isfinite(rise) ? std::clamp(parabola, 0.02, 0.6)
                                      : 1e-4;
    }
    return 0;
  }
};

}  // namespace lineal
