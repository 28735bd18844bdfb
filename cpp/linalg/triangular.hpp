// Upper-triangular factors: Cholesky, Householder updates, and solves with them.
#pragma once

#include "core/types.hpp"

namespace lineal {

// R with R'R = A for a positive semi-definite A, found on A scaled to a unit diagonal. A column
// whose pivot is at most `smallest_pivot` is skipped: its row of R is zero, and solves give it 0.
class Cholesky {
 public:
  Cholesky() = default;
  Cholesky(Matrix a, double smallest_pivot);

  // Adopts an R that is already known.
  static Cholesky from_root(Matrix root);

  // Factorises A + jitter * diag(A) with the least jitter, from `jitter` up, that skips no column
  // but those that are zero.
  static Cholesky regularised(const Matrix& a, double jitter);

  void solve_in_place(MatrixRef b) const;
  Matrix solve(Matrix b) const {
    solve_in_place(b);
    return b;
  }
  Matrix solve_root(Matrix b) const;             // R^-1 b
  Matrix solve_transposed_root(Matrix b) const;  // R'^-1 b
  Matrix root() const;

  // Skipped columns other than those of zeros.
  const Indices& dependent() const { return dependent_; }
  Index rank() const;

  // An estimate, from above and within a small factor, for the scaled columns that were kept.
  double smallest_eigenvalue() const;
  // Whether no column is dependent, and that estimate exceeds `eigenvalue`.
  bool clears(double eigenvalue) const {
    return dependent_.empty() && smallest_eigenvalue() > eigenvalue;
  }

 private:
  void forward(MatrixRef b) const;
  void backward(MatrixRef b) const;

  Matrix r_;  // of the scaled matrix; nothing below the diagonal is read
  Vector scale_, inverse_scale_, inverse_pivot_;
  Indices dependent_;
};

// Reflects `rows` into the upper-triangular `r`, so that r'r grows by rows' rows. If `r` has more
// columns than rows, what it cannot take of those columns is left in `rows`, whose other columns
// are overwritten.
void absorb_rows(MatrixRef r, MatrixRef rows);

// Removes column `j` from the leading `size` columns of `r`, and makes it triangular again.
void remove_column(Matrix& r, Index size, Index j);

}  // namespace lineal
