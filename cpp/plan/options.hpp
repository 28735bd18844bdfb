// What a caller asks of an exact solver.
#pragma once

#include "core/types.hpp"

namespace lineal {

constexpr double kDefaultTol = 1e-8;
constexpr Index kDefaultMaxIter = 100000;

// Any but kAuto overrules the planner, where it applies to the problem. Users reach kSvd and
// kProximal through `solver=`, and tests reach all.
enum class Route {
  kAuto,
  kMoments,            // least squares: from the columns' cross-products
  kRowSpace,           // from the rows' products; for any loss under an L2 penalty
  kConjugateGradient,  // least squares
  kSvd,                // least squares: directly, and with no Cholesky factor
  kProximal,           // least squares: FISTA
  kPasses,             // any loss: on passes over the rows, by L-BFGS or proximal Newton
  kColumns,            // an L1 penalty: on working sets of columns
  kSafe,               // the route that follows a failed check
};

// The objective converges long before the coefficients do. This says when to go on for their sake.
enum class Digits {
  kOfObjective,
  kAllIfTiny,  // on a small job with an L1 penalty, where a solve on the active set ends the work
  kAll,        // on small jobs, and in dense least squares
};

// One who loosens `tol` wants speed; at the default, results should match a direct solver's.
constexpr Digits digits_for(double tol) {
  return tol <= kDefaultTol         ? Digits::kAll
         : tol <= 100 * kDefaultTol ? Digits::kAllIfTiny
                                    : Digits::kOfObjective;
}

struct Options {
  bool intercept = true;
  double tol = kDefaultTol;
  Index max_iter = kDefaultMaxIter;
  Route route = Route::kAuto;

  // False when only predictions matter, as in cross-validation: no pass is then spent on the last
  // digits of ill-determined coefficients, or of the objective.
  bool refine = true;

  bool single = false;  // the parameters will be stored as float32
  Digits digits = digits_for(tol);

  // For a start that another solve will finish.
  Options roughly(double loose_tol) const {
    return {intercept, loose_tol, max_iter, route, false, single};
  }

  // How far from the minimum a fit may stop; `null_loss` is the objective at w = 0.
  double allowed_gap(double objective, double null_loss) const {
    return tol * objective + 16 * kEpsilon * null_loss;
  }
};

}  // namespace lineal
