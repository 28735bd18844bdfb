// Directions in which the columns vary only by rounding, and the least norm along them.
#pragma once

#include <functional>

#include "design/rounding.hpp"

namespace lineal {

// |X v| for each column v.
using Lengths = std::function<Vector(const Matrix&)>;

// The SVD of equilibrated columns X = u resolved + noise, cut where rounding explains the rest.
struct Spectrum {
  Matrix u, resolved;
  Matrix whitening;  // X whitening = u
  Matrix null;       // in echelon form, where unrelated dependencies do not overlap
  Matrix noise;      // rows that complete `resolved`, each as long as a column
  double sigma = 1;  // the least singular value that was kept

  // `root` is X or any matrix with its cross-products, and has no fewer rows than columns.
  Spectrum(const ConstMatrixRef& root, const Rounding& rounding);
  Index rank() const { return u.cols(); }
};

// Zeroes the entries of null vectors that they stay null without. The least norm is in the user's
// units, where noise beside a large column would outweigh a small column's true share. Returns the
// length of what was removed.
Vector clean_null_vectors(Matrix& null, const Rounding& rounding, const Lengths& lengths);

// The most that a loss may grow while its fit counts as unchanged, on data of that precision.
inline double unchanged_fit(double loss, double null_loss, double roundoff) {
  return std::max(1e-7, 100 * roundoff) * loss +
         std::max(16 * kEpsilon, 4096 * roundoff * roundoff) * null_loss;
}

// Moves solutions along null vectors to their least norm, as far as that leaves their fit
// unchanged. Where singular values fade into rounding, a null vector is only nearly null, and the
// least norm lies so far along it that nothing of the fit would remain.
struct LeastNorm {
  std::function<Matrix(const Matrix&)> measured;  // the coefficients whose norm counts
  Lengths lengths;
  const Rounding& rounding;
  Index rows;
  Vector losses, null_losses;  // of each solution

  // Whatever it costs the fit.
  Matrix along(Matrix null, const Matrix& w) const;

  // Along every null vector if that is harmless, or else along those that are.
  Matrix harmless_along(const Matrix& null, const Matrix& w) const;
  bool is_harmless(const Matrix& from, const Matrix& to) const;

  // What the rounding of its coefficients adds to solution t's loss, and what may be added to it.
  double cost_of_rounding(const Vector& w, Index t, double times = 1, double moved = 0) const;
  double budget(const Vector& w, Index t) const;
};

}  // namespace lineal
