// Iterative refinement of least-squares solutions against the data itself.
#pragma once

#include <functional>

#include "reduce/moments.hpp"

namespace lineal {

// One column for each right-hand side. Those beyond the data's targets have the target 0.
struct Solution {
  Matrix w;
  Vector intercept;
  Vector objective;
  Vector gap;  // where refinement stalled, the last correction that it found
  double passes = 0;
};

// Corrects `solution` by `solve`, an approximate inverse of the centred X'X + diag(l2), until
// another pass would add nothing. `compensated` forms both the residuals and X'r in two doubles,
// which a large residual on ill-conditioned columns needs (Bjorck, 1967).
void refine(Solution& solution, const Dataset& data, const Moments& moments, const Vector& l2,
            bool intercept, bool compensated, const std::function<Matrix(const Matrix&)>& solve);

}  // namespace lineal
