// What the rounding of stored values, and of our own sums, can do to a model's scores.
#pragma once

#include "core/types.hpp"
#include "design/source.hpp"

namespace lineal {

// The least relative error that a long sum, or a factorisation, is taken to have.
constexpr double kSumsRoundoff = 32 * kEpsilon;

inline double sums_roundoff(Index rows) {
  return std::max(kSumsRoundoff, kEpsilon * std::sqrt(double(rows)));
}

// Source::roundoff of every column.
Vector roundoffs(const Source& x);

// The variance, or 0 if it is only the rounding of values near `mean`.
inline double significant_variance(double variance, double mean, double roundoff) {
  return variance > 4 * (roundoff * mean) * (roundoff * mean) ? variance : 0;
}

// Whether sums about zero would lose three digits of values with that mean and variance. Both are
// numbers or arrays.
constexpr double kFarFromOrigin = 1024;
template <class Mean, class Variance>
auto is_far_from_origin(const Mean& mean, const Variance& variance, double ratio = kFarFromOrigin) {
  return mean * mean > ratio * variance;
}

// What errors of the norm `noise` in the scores add to a loss: their squares, and their products
// with residuals that they are independent of.
inline double rounding_cost(double noise, double loss, Index rows) {
  return noise * noise / 2 + noise * std::sqrt(2 * std::max(loss, 0.0) / double(rows));
}

// Norms are over the rows, with their weights.
struct Rounding {
  Vector scale;      // of each column, as the model sees it
  Vector error;      // of its rounding: its roundoff times its norm about zero
  double sums;       // the relative error of our own sums
  Matrix coupled{};  // if not empty, the cross-products of further errors that go together

  // The typical error in X v from the rounding of the stored values.
  double stored(const Vector& v) const;

  // The largest |X v| that rounding explains. A combination of columns below it is constant.
  double noise(const Vector& v) const;

  // Whether columns whose least singular value is `sigma`, once scaled, have full rank beyond
  // doubt.
  bool clears(double sigma) const;

  // A matrix N for which |N v| is near noise(v).
  Matrix as_rows() const;
};

}  // namespace lineal
