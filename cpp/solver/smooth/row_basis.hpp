// Under an L2 penalty the coefficients lie in the span of the rows, whatever the loss. With
// X D X' = Z Z' and w = D X' Z'^-1 v, the scores X w are Z v and the penalty w' D^-1 w is |v|^2: so
// wide data can be traded for the square Z (Hastie and Tibshirani, 2004).
#pragma once

#include "linalg/triangular.hpp"
#include "solver/least_squares/row_span.hpp"

namespace lineal {

class RowBasis {
 public:
  // D is diag(factors). Null where the rows are too near to dependent for their products to
  // resolve them.
  static std::unique_ptr<RowBasis> find(const Dataset& data, const ColumnStatistics& statistics,
                                        Vector factors, bool intercept, Index outputs);

  const Vector& factors() const { return factors_; }
  const Dataset& square() const { return square_; }

  // The relative error of scores that Z gives.
  double error() const { return error_; }
  const Vector& sizes() const { return sizes_; }  // of X's columns

  // Parameters on Z that give the same scores as these do on X, and back. Each takes a pass.
  Matrix reduced(Matrix theta);
  Matrix restored(const Matrix& theta);

 private:
  std::optional<RowSpan> span_;
  Dataset square_;
  Vector factors_, mean_, sizes_;
  double lift_ = 0, error_ = 0;
  Cholesky factor_;
  Matrix z_transposed_, y_;
  Vector weights_;
};

}  // namespace lineal
