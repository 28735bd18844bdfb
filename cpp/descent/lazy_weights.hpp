// Coefficients whose penalty steps are put off until their column is next read, so that a step
// costs its rows' non-zeros.
//
// Columns with the same penalty share a scale s, the product of their decays so far, and are
// stored as u = w / s. Thresholding w by t is thresholding u by t / |s|, and thresholds add up.
#pragma once

#include <map>

#include "kernels/sparse.hpp"
#include "model/penalty.hpp"

namespace lineal {

// `Count` is Index, or a constant 1 that folds the loops over outputs away.
template <class Count>
class LazyWeights {
 public:
  LazyWeights(const Matrix& theta, Count outputs, const Penalty& penalty, bool sparse)
      : outputs_(outputs), cols_(theta.cols() - 1), sparse_(sparse), scaled_(Index(outputs)) {
    u_ = sparse ? Matrix(theta.leftCols(cols_)) : theta.leftCols(cols_).transpose();
    thresholds_ = !penalty.l1.isZero(0);
    if (thresholds_) paid_.setZero(cols_);
    if ((penalty.l1.array() == penalty.l1[0] && penalty.l2.array() == penalty.l2[0]).all()) {
      groups_.push_back({penalty.l1[0], penalty.l2[0]});
      return;
    }
    std::map<std::pair<double, double>, std::int32_t> known;
    for (Index j = 0; j < cols_; ++j) {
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
    const bool together = sparse_ && outputs_ > 1;
    if (together) sparse_dots(x, u_.data(), outputs_, scaled_.data());
    const double scale = group_of_.empty() ? groups_[0].scale : 1;
    for (Index k = 0; k < outputs_; ++k)
      scores[k] += scale * (together ? scaled_[k] : dot(x, u_.data() + k * cols_));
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
    const double inverse = group_of_.empty() ? groups_[0].inverse : 1;
    if (sparse_ && outputs_ > 1) {
      for (Index k = 0; k < outputs_; ++k) scaled_[k] = inverse * factors[k];
      return sparse_add_outer(x, scaled_.data(), outputs_, u_.data());
    }
    for (Index k = 0; k < outputs_; ++k) {
      if (factors[k] != 0) add_scaled(u_.data() + k * cols_, inverse * factors[k], x);
    }
  }

  void threshold(double rate) {
    if (!thresholds_) return;
    for (Group& g : groups_) g.owed += rate * g.l1 * std::abs(g.inverse);
  }

  void write(MatrixRef coefficients) {
    settle();
    if (sparse_) {
      coefficients = u_;
    } else {
      coefficients = u_.transpose();
    }
  }

 private:
  struct Group {
    double l1, l2, scale = 1, inverse = 1, owed = 0;
  };

  const Group& group(Index j) const { return groups_[group_of_.empty() ? 0 : group_of_[j]]; }
  double& u(Index k, Index j) { return sparse_ ? u_(k, j) : u_(j, k); }

  void catch_up(Line x) {
    if (!x.index && group_of_.empty()) {  // every column is as far behind as the first
      const double due = groups_[0].owed - std::exchange(paid_[0], groups_[0].owed);
      flat(u_) -= flat(u_).cwiseMax(-due).cwiseMin(due);
      return;
    }
    x.for_each([&](Index j, double) {
      const double due = group(j).owed - std::exchange(paid_[j], group(j).owed);
      for (Index k = 0; k < outputs_; ++k) u(k, j) = soft_threshold(u(k, j), due);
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
    if (group_of_.empty() && !thresholds_ && groups_[0].scale == 1) return;
    const bool together = !sparse_ && group_of_.empty();
    for (Index j = 0; j < cols_; ++j) {
      const double due = thresholds_ ? group(j).owed - paid_[together ? 0 : j] : 0;
      for (Index k = 0; k < outputs_; ++k) u(k, j) = soft_threshold(u(k, j), due) * group(j).scale;
    }
    paid_.setZero();
    for (Group& g : groups_) g = {g.l1, g.l2};
  }

  const Count outputs_;
  const Index cols_;
  const bool sparse_;
  bool thresholds_;
  Matrix u_;  // each column's outputs together if sparse, else each output's columns
  Vector paid_, scaled_;
  std::vector<Group> groups_;
  std::vector<std::int32_t> group_of_;  // empty if there is one group
  Buffer<double> values_;
};

}  // namespace lineal
