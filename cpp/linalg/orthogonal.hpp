// Eigen's SVD and pivoted QR, instantiated once. Both are serial and cannot be interrupted.
#pragma once

#include "core/types.hpp"

namespace lineal {

// a = u diag(values) v', thin, largest value first.
struct Svd {
  Matrix u;
  Vector values;
  Matrix v;
};
Svd svd(Matrix a);

// a(:, order) = q r, thin. Well-conditioned columns take two rounds of Cholesky. Otherwise the rows
// are sorted by size and reflected, which stays accurate row by row when their scales differ
// widely (Cox and Higham, 1998).
struct PivotedQr {
  Matrix q, r;
  Indices order;

  explicit PivotedQr(const Matrix& a);

  // The least-squares solution of a x = b that uses the first `rank` pivots only.
  Matrix solve(const Matrix& b, Index rank) const;

  // How many pivots exceed `threshold` times the first.
  Index rank(double threshold) const;
};

}  // namespace lineal
