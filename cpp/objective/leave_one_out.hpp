// Ridge's exact leave-one-out residuals, for many penalties in one pass.
#pragma once

#include "design/dataset.hpp"

namespace lineal {

// With z = basis' (x - mean), penalty a has the inverse Hessian diag(inverse(:, a)) and the
// coefficients fitted(:, a * targets + t). A row's residual is its fitted one over 1 - leverage.
struct RidgeFamily {
  Vector mean;  // of [x y]; zero without an intercept
  Matrix basis, inverse, fitted;
  double intercept_leverage;  // 1 / total weight, or 0
  double least_freedom;       // where 1 - leverage is below this, it has lost too many digits
};

struct LeftOut {
  Vector sums;       // of the weighted squared residuals, for each column of `fitted`
  Matrix residuals;  // rows x those columns, if they are kept
  Indices doubtful;  // the rows that have too little freedom, and are in neither
};
LeftOut leave_one_out(const Dataset& data, const RidgeFamily& family, bool keep);

// Of wide data: its row products are Q T Q', with orthonormal columns in Q.
struct TridiagonalForm {
  ConstMatrixRef q;
  Vector diagonal, beside;  // of T
};

// With G = Q (T + alpha I)^-1 Q', row i's residual is (G y)_i / G_ii. Column a * targets + t has
// those of alpha a and target t. Each alpha costs one sweep of Q.
Matrix leave_one_out(const TridiagonalForm& form, const Matrix& y, const Vector& alphas);

}  // namespace lineal
