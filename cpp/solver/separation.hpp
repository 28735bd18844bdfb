// A loss such as cross-entropy has no finite minimiser exactly if some direction v of the
// unpenalised parameters raises a margin and lowers none (Albert and Anderson, 1984).
//
// A descent that has nearly ended has gone far along such a direction, if there is one. So v starts
// at its parameters, and conjugate gradients remove whatever moves a margin that is not clear, or
// lowers one that is. What remains is such a direction, or nothing.
#pragma once

#include "loss/penalty.hpp"
#include "objective/objective.hpp"

namespace lineal {

// `theta` is in the objective's coordinates.
bool is_separable(Objective& objective, const Penalty& penalty, const Matrix& theta,
                  bool intercept);

}  // namespace lineal
