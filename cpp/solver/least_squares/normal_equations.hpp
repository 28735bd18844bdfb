// Ridge and minimum-norm least squares from the moments of tall data.
//
// Three routes to one answer, the Moore-Penrose solution, each taken only when the one before
// cannot vouch for it: Cholesky; Cholesky that skips dependent columns, whose null vectors are
// verified on the data; and the SVD of a QR factor. Rank is decided on equilibrated columns.
#pragma once

#include "reduce/moments.hpp"
#include "solver/solver.hpp"

namespace lineal {

// `data` may be null, if `moments` have a root; they may gain one. If `basis` is not empty, there
// is no penalty, and the least norm is that of basis * w. `safely` takes the SVD, and leaves the
// norm least on the equilibrated columns.
Fit solve_normal_equations(Moments& moments, const Dataset* data, const Vector& l2,
                           const Matrix& basis, const Options& options, bool safely);

}  // namespace lineal
