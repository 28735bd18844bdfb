// Ridge and minimum-norm least squares on wide data, through the rows x rows system:
// w = D X' a, where (X D X' + I) a = y and D = 1 / l2; without a penalty, X X' a = y.
#pragma once

#include <optional>

#include "reduce/statistics.hpp"
#include "solver/solver.hpp"

namespace lineal {

// The last result of row_products(), which serves for any multiple of its factors.
struct RowProducts {
  Vector factors;
  Matrix products;
  bool single = false;
};

// X D X', of the centred and weighted rows.
RowProducts ridge_row_products(const Dataset& data, const ColumnStatistics& statistics,
                               const Vector& l2, const Options& options);

// Cholesky with refinement where that is reliable, else the SVD of a dense copy. Gives nothing for
// sparse data that would need a large copy. `alone` tells that no other solve is known to follow.
// `safely` takes the SVD of a copy in any case, and leaves the norm least on equilibrated columns.
std::optional<Fit> solve_in_row_space(const Dataset& data, const ColumnStatistics& statistics,
                                      const Vector& l2, const Options& options, RowProducts& known,
                                      bool alone, bool safely);

}  // namespace lineal
