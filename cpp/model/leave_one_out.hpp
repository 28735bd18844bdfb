// Ridge's exact leave-one-out residuals, for many penalties in one pass.
#pragma once

#include "data/dataset.hpp"

namespace lineal {

// With z = basis' (x - mean), penalty a has the inverse Hessian diag(inverse(:, a)) and the
// coefficients fitted(:, a * targets + t). A row's residual is its fitted one over 1 - leverage.
struct RidgeFamily {
  Vector mean;  // of [x y]; zero without an intercept
  Matrix basis, inverse, fitted;
  double intercept_leverage;  // 1 / total weight, or 0
};

// Returns the weighted sum of squared residuals for each column of `fitted`. Writes the residuals
// too, rows x those columns, unless `residuals` is null.
Vector leave_one_out(const Dataset& data, const RidgeFamily& family, Matrix* residuals);

}  // namespace lineal
