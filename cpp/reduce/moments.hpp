// All that squared loss needs to know about some rows, in a form that merges.
#pragma once

#include "reduce/statistics.hpp"

namespace lineal {

// Of the columns [x y]. Products of one target with another are never needed, and not kept.
struct Moments {
  Index cols = 0;  // of x
  Index rows = 0;
  double weight = 0;

  // The mean is origin + offset. The origin is near it, so differences of means do not cancel.
  Vector origin, offset;

  // The weighted cross-products of x with [x y], and the sums of squares of y, about the mean.
  Matrix scatter;
  Vector target_squares;

  // If not empty, the R of a QR factorisation of the centred [x y], for each target as if it were
  // the only one: the last row has the norms of the residuals. It resolves directions down to
  // rounding error, where `scatter` stops at its square root.
  Matrix root;

  Vector roundoff;               // Source::roundoff of x
  Matrix coupled_errors;         // see Rounding::coupled
  double resolution = 0;         // relative singular values of `root` below this are noise
  bool single_products = false;  // x was multiplied in float32, which needs well-conditioned data

  Index targets() const { return origin.size() - cols; }
  Vector mean() const { return origin + offset; }

  bool is_finite() const {
    return (scatter.diagonal().array() < 1e300).all() && (target_squares.array() < 1e300).all();
  }

  // About the mean, or about zero for a model without an intercept. A constant column is zero.
  Matrix products(bool centred) const;  // of x with [x y]
  Vector squares(bool centred) const;   // of [x y]
  Matrix factor(bool centred) const;    // as `root`
  Rounding rounding(bool centred) const;

  // The columns' norms about zero, and more where they have further errors: what `roundoff` scales.
  Vector sizes() const;

  // The mean squared error of each row of `thetas`, which go through the targets in turn.
  Vector squared_errors(const Matrix& thetas) const;

  // Whether column j of [x y] varies by no more than the rounding of its values.
  bool is_constant(Index j) const;

  // Takes `root` from `scatter`, with the resolution that this allows; and the reverse.
  void root_from_scatter();
  void scatter_from_root();

  // Adds other rows (Chan, Golub and LeVeque, 1983). The root survives if both have one.
  void merge(const Moments& other);
};

// The relative error of a cross-product. Those in float32 err independently in each tile of rows.
inline double error_of_products(const Moments& moments) {
  constexpr double kRowsPerError = 2000;
  if (!moments.single_products) return 2 * kEpsilon;
  return roundoff_of(Dtype::f32) / std::sqrt(1 + double(moments.rows) / kRowsPerError);
}

// Adds rows to a matrix that is laid out as Moments::root. Overwrites `rows`.
void absorb_with_targets(MatrixRef root, MatrixRef rows);

// Sets the root from the scatter if that leaves it accurate to rounding; returns whether it did.
bool try_root_from_scatter(Moments& moments);

ColumnStatistics column_statistics(const Moments& moments);

}  // namespace lineal
