// Minimises g.d + |R d|^2 / 2 + the L1 penalty of w + d, exactly, by feature-sign search (Lee,
// Battle, Raina and Ng, 2007). R stays triangular by Givens rotations, and no cross-product is
// formed, so nearly dependent columns keep all the digits that they have.
#pragma once

#include "design/rounding.hpp"
#include "loss/penalty.hpp"

namespace lineal {

struct NewtonModel {
  Matrix root;  // R, upper triangular; any L2 penalty is in it, and in the gradient
  Vector gradient, w;
  std::vector<Shrinkage> penalty;
  Rounding rounding;
  bool resolved = false;  // no combination of its columns is near to rounding
  bool rough = false;     // any good step will do
  double residual = 0;    // the residuals' norm, which scales the noise in a gradient
};

struct NewtonStep {
  Vector w;
  double decrease = 0;  // of the model

  // One for each coefficient without an L1 penalty that the others determine. Those stay as they
  // were.
  Matrix null;
  bool finished = false;
};

NewtonStep minimise_by_active_set(const NewtonModel& model);

}  // namespace lineal
