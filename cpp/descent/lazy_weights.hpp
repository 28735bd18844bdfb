// Coefficients whose penalty steps are put off until their column is next read, so that a step
// costs its rows' non-zeros.
//
// Columns with the same penalty share a scale s, the product of their decays so far, and are
// stored as u = w / s. Thresholding w by t is thresholding u by t / |s|, and thresholds add up.
#pragma once

#include <map>

#include "core/memory.hpp"
#include "descent/row_weights.hpp"
#include "loss/penalty.hpp"

namespace lineal {

template <class Count>
class LazyWeights {
 public:
  LazyWeights(Parameters theta, Count outputs, const Penalty& penalty, bool sparse)
      : u_(theta, outputs, sparse), sparse_(sparse), thresholds_(!penalty.l1.isZero(0)) {
    if (thresholds_) paid_.setZero(u_.cols);
    if ((penalty.l1.array() == penalty.l1[0] && penalty.l2.array() == penalty.l2[0]).all()) {
      groups_.push_back({penalty.l1[0], penalty.l2[0]});
      return;
    }
    std::map<std::pair<double, double>, std::int32_t> known;
    for (Index j = 0; j < u_.cols; ++j) {
      const auto [at, added] =
          known.try_emplace({penalty.l1[j], penalty.l2[j]}, std::int32_t(known.size()));
      if (added) groups_.push_back({penalty.l1[j], penalty.l2[j]});
      group_of_.push_back(at->second);
    }
  }

  // scores += w x
  LINEAL_INLINE void add_scores(Line x, double* scores) {
    if (thresholds_) catch_up(x);
    if (!group_of_.empty()) x = rescaled(x, [](const Group& g) { return g.scale; });
    u_.add_scores(x, group_of_.empty() ? groups_[0].scale : 1, scores);
  }

  // w <- (1 - rate l2) w
  LINEAL_INLINE void decay(double rate) {
    bool extreme = false;
    for (Group& g : groups_) {
      if (g.l2 == 0) continue;
      g.scale *= 1 - rate * g.l2;
      g.inverse = 1 / g.scale;
      extreme |= !(std::abs(g.scale) > 1e-100 && std::abs(g.scale) < 1e100);
    }
    if (extreme) settle();
  }

  // w += factors x', for a row whose scores were taken in this step.
  LINEAL_INLINE void add_outer(const double* factors, Line x) {
    if (!group_of_.empty()) x = rescaled(x, [](const Group& g) { return g.inverse; });
    u_.add_outer(factors, group_of_.empty() ? groups_[0].inverse : 1, x);
  }

  LINEAL_INLINE void end_step(double rate) {
    if (!thresholds_) return;
    for (Group& g : groups_) g.owed += rate * g.l1 * std::abs(g.inverse);
  }

  // Brings theta up to date.
  void write() {
    settle();
    u_.write();
  }

 private:
  struct Group {
    double l1, l2, scale = 1, inverse = 1, owed = 0;
  };

  const Group& group(Index j) const { return groups_[group_of_.empty() ? 0 : group_of_[j]]; }

  void catch_up(Line x) {
    if (!x.index && group_of_.empty()) {  // every column is as far behind as the first
      const double due = groups_[0].owed - std::exchange(paid_[0], groups_[0].owed);
      u_.all() = soft_threshold(u_.all(), due);
      return;
    }
    x.for_each([&](Index j, double) {
      const double due = group(j).owed - std::exchange(paid_[j], group(j).owed);
      for (Index k = 0; k < u_.outputs; ++k) u_(k, j) = soft_threshold(u_(k, j), due);
    });
  }

  template <class Factor>
  Line rescaled(Line x, Factor&& factor) {
    double* values = values_.reserve(x.count);
    Index e = 0;
    x.for_each([&](Index j, double value) { values[e++] = value * factor(group(j)); });
    return {x.index, values, x.count};
  }

  void settle() {
    if (group_of_.empty() && !(thresholds_ && sparse_)) {
      const double due = thresholds_ ? groups_[0].owed - paid_[0] : 0, scale = groups_[0].scale;
      if (due != 0 || scale != 1) u_.all() = soft_threshold(u_.all(), due) * scale;
    } else {
      for (Index j = 0; j < u_.cols; ++j) {
        const double due = thresholds_ ? group(j).owed - paid_[j] : 0;
        for (Index k = 0; k < u_.outputs; ++k) {
          u_(k, j) = soft_threshold(u_(k, j), due) * group(j).scale;
        }
      }
    }
    paid_.setZero();
    for (Group& g : groups_) g = {g.l1, g.l2};
  }

  RowWeights<Count> u_;
  const bool sparse_, thresholds_;
  Vector paid_;
  std::vector<Group> groups_;
  std::vector<std::int32_t> group_of_;  // empty if there is one group
  Buffer<double> values_;
};

}  // namespace lineal
