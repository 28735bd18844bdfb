// What every solver takes and gives.
#pragma once

#include <string>

#include "model/penalty.hpp"

namespace lineal {

constexpr double kDefaultTol = 1e-8;
constexpr double kSmallJob = 3e6;  // cycles below which exactness is as good as free

enum class Method { kAuto, kSvd, kProximal };

struct Options {
  bool intercept = true;
  double tol = kDefaultTol;
  Index max_iter = 100000;
  Method method = Method::kAuto;

  // False when only predictions matter, as in cross-validation: no pass is then spent on the last
  // digits of ill-determined coefficients.
  bool refine = true;

  // How far from the minimum a fit may stop; `null_loss` is the objective at w = 0.
  double allowed_gap(double objective, double null_loss) const {
    return tol * objective + 16 * kEpsilon * null_loss;
  }
};

// Objectives are summed over rows: half the residual sum of squares, or the cross-entropy.
struct Fit {
  Matrix theta;  // outputs x (columns + 1), the intercept last, in the user's units
  std::string solver;
  double objective = 0;
  double passes = 0;
  Vector gaps = Vector::Zero(1);  // one for each target that was solved on its own
  Indices iterations{1};          // likewise
  bool converged = true;
  bool separable = false;  // the objective has no finite minimiser
  Index rank = -1;         // of the centred data, where the solver finds it
  Matrix row_products{};   // of wide data: X X', whose eigenvalues give the singular values
};

// Solves one data set under any sequence of penalties. Each fit starts from the one before, and
// reuses what it learned of the data.
class Solver {
 public:
  virtual ~Solver() = default;
  virtual Fit solve(const PenaltySpec& penalty) = 0;

  // The least multiple of the L1 penalty `shape` at which every penalised coefficient is zero.
  virtual double strongest_l1(const PenaltySpec& shape) = 0;

  Matrix start;  // for the next solve only; empty goes on from the last one, or the null model
  Index solves_ahead = 0;  // that are known to follow the next, and will share what it prepares
};

}  // namespace lineal
