// The route of last resort, for any loss and penalty: proximal Newton on working sets, with the
// exact Hessian as a triangular factor and each model minimised exactly. A step costs the cube of
// the working set, and loses no digit to ill-conditioning.
#pragma once

#include "objective/objective.hpp"
#include "solver/solver.hpp"

namespace lineal {

// Parameters are in the objective's coordinates. It starts from the better of `start` and the null
// model, and ends unconverged if the working set is too large for it.
Fit solve_by_safe_newton(Objective& objective, const Penalty& penalty, const Options& options,
                         const Matrix& start, const Matrix& null_model, bool from_afar);

}  // namespace lineal
