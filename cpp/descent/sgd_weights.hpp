// The coefficients of scikit-learn's flavour of SGD, under one penalty for all columns. Decay stops
// at zero, iterates can be averaged, and the L1 penalty is cumulative (Tsuruoka, Tsujii and
// Ananiadou, 2009): w = soft_threshold(v, T), where v sums the gradient steps and T the thresholds.
// One noisy step then cannot lift a coefficient from zero. Both sums decay with the L2 penalty.
#pragma once

#include "descent/row_weights.hpp"
#include "loss/penalty.hpp"

namespace lineal {

// What carries on from one stretch of steps to the next.
struct SgdMemory {
  Index unaveraged = -1;  // steps before the first that is averaged; negative if none will be
  Matrix sum{};           // of theta after each averaged step
  Index summed = 0;
  Eigen::ArrayXd withheld{};  // v - w
  double threshold = 0;
};

// v and T are stored over the product of the decays so far.
template <class Count>
class SgdWeights {
 public:
  SgdWeights(Parameters theta, Count outputs, Shrinkage penalty, bool sparse, SgdMemory& memory)
      : v_(theta, outputs, sparse),
        intercept_(&theta(0, v_.cols)),
        penalty_(penalty),
        memory_(memory),
        averages_(memory.unaveraged >= 0),
        sparse_(sparse),
        threshold_(memory.threshold) {
    if (memory.withheld.size()) v_.all() += memory.withheld;
    if (!averages_) return;
    if (memory.sum.size() == 0) memory.sum.setZero(outputs, v_.cols + 1);
    sum_.emplace(parameters_of(memory.sum), outputs, sparse);
    summed_until_.setZero(sparse ? v_.cols : 1);
  }

  LINEAL_INLINE void add_scores(Line x, double* scores) {
    if (threshold_ == 0) return v_.add_scores(x, scale_, scores);
    for (Index k = 0; k < v_.outputs; ++k) scores[k] += scale_ * thresholded_dot(x, k);
  }

  LINEAL_INLINE void decay(double rate) {
    if (penalty_.l2 == 0) return;
    scale_ *= std::max(0.0, 1 - rate * penalty_.l2);
    // A sum of scales must keep the digits of its latest terms.
    if (scale_ < (averages_ ? 1e-3 : 1e-100)) settle();
    inverse_ = 1 / scale_;
  }

  LINEAL_INLINE void add_outer(const double* factors, Line x) {
    if (scales_ > 0) catch_up(x);
    v_.add_outer(factors, inverse_, x);
  }

  LINEAL_INLINE void end_step(double rate) {
    threshold_ += rate * penalty_.l1 * inverse_;
    if (!averages_) return;
    if (memory_.unaveraged > 0) return void(--memory_.unaveraged);
    scales_ += scale_;
    ++memory_.summed;
    for (Index k = 0; k < v_.outputs; ++k) memory_.sum(k, v_.cols) += intercept_[k];
  }

  // Brings theta and the memory up to date. No step may follow.
  void write() {
    settle();
    memory_.threshold = threshold_;
    if (threshold_ > 0) {
      memory_.withheld = v_.all().max(-threshold_).min(threshold_);
      v_.all() -= memory_.withheld;
    }
    v_.write();
    if (averages_) sum_->write();
  }

 private:
  double thresholded_dot(Line x, Index k) const {
    if (x.index)
      return sparse_sum<Order::kShuffled>(
          x, [&](Index j) { return soft_threshold(v_(k, j), threshold_); });
    const Eigen::Map<const Eigen::ArrayXd> row(x.value, x.count), v(&v_(k, 0), x.count);
    return (row * soft_threshold(v, threshold_)).sum();
  }

  // Adds the iterates since a column last changed. A sparse column takes the threshold of now for
  // all of them.
  void catch_up(Line x) {
    if (!sparse_) {
      const double scales = scales_ - std::exchange(summed_until_[0], scales_);
      sum_->all() += scales * soft_threshold(v_.all(), threshold_);
      return;
    }
    for (Index e = 0; e < x.count; ++e) {
      const Index j = x.index ? x.index[e] : e;
      const double scales = scales_ - std::exchange(summed_until_[j], scales_);
      for (Index k = 0; k < v_.outputs; ++k) {
        (*sum_)(k, j) += scales * soft_threshold(v_(k, j), threshold_);
      }
    }
  }

  void settle() {
    if (scales_ > 0) catch_up({nullptr, nullptr, v_.cols});
    summed_until_.setZero();
    scales_ = 0;
    if (scale_ != 1) v_.all() *= scale_;
    threshold_ *= std::exchange(scale_, 1);
  }

  RowWeights<Count> v_;
  const double* intercept_;
  const Shrinkage penalty_;
  SgdMemory& memory_;
  const bool averages_, sparse_;
  double threshold_, scale_ = 1, inverse_ = 1;
  std::optional<RowWeights<Count>> sum_;
  double scales_ = 0;    // summed over the averaged steps
  Vector summed_until_;  // the value of scales_ when each column was last added to the sum
};

}  // namespace lineal
