// A bound on the distance from the minimum of loss + elastic net, by Fenchel duality.
#pragma once

#include "loss/penalty.hpp"

namespace lineal {

// The dual point is the loss's derivative at the scores, times an s <= 1 that makes it feasible.
// The gap is then the sum of penalty(w) + conjugate(-s g) + s g w over the coefficients, plus
// (1 - s)^2 loss for squared error, and at most (1 - s) loss for any other that is never negative.
class DualityGap {
 public:
  // `noise` is the rounding error of `gradient`, which is forgiven.
  void add(const Shrinkage& penalty, double w, double gradient, double curvature, double noise) {
    if (w == 0 && penalty.pull(gradient) <= penalty.l1 + noise) return;
    const double ideal = w == 0 ? 0 : -std::copysign(penalty.l1, w) - penalty.l2 * w;
    gradient = ideal + soft_threshold(gradient - ideal, noise);
    if (penalty.l1 == 0 && penalty.l2 == 0) {
      // No scaling makes this feasible. Its Newton decrement stands in, with a wide margin.
      if (curvature > 0) free_ += 1e6 * gradient * gradient / curvature;
      return;
    }
    terms_.push_back({penalty, w, gradient});
    if (const double pull = penalty.pull(gradient); pull > penalty.l1) {
      if (penalty.l1 > 0) inside_l1_ = std::min(inside_l1_, penalty.l1 / pull);
      if (penalty.l2 == 0) feasible_ = std::min(feasible_, penalty.l1 / pull);
    }
  }

  struct Bound {
    double gap, scale;
  };

  // The better of two dual points: just feasible, and inside the L1 ball.
  Bound bound(double loss, bool quadratic) const {
    const auto at = [&](double s) {
      double gap = free_ + loss * (1 - s) * (quadratic ? 1 - s : 1);
      for (const auto& [penalty, w, gradient] : terms_) {
        const double excess = s * penalty.pull(gradient) - penalty.l1;
        gap += penalty.value(w) + s * gradient * w;
        if (excess > 0 && penalty.l2 > 0) gap += excess * excess / (2 * penalty.l2);
      }
      return Bound{std::max(gap, 0.0), s};
    };
    const Bound first = at(feasible_), second = inside_l1_ < feasible_ ? at(inside_l1_) : first;
    return second.gap < first.gap ? second : first;
  }

  // Whether the dual point is feasible to rounding, as screening needs.
  bool is_certified() const { return free_ == 0; }

  void clear() {
    terms_.clear();
    free_ = 0;
    feasible_ = inside_l1_ = 1;
  }

 private:
  struct Term {
    Shrinkage penalty;
    double w, gradient;
  };
  std::vector<Term> terms_;
  double free_ = 0, feasible_ = 1, inside_l1_ = 1;
};

}  // namespace lineal
