// What every solver takes and gives.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "plan/planner.hpp"

namespace lineal {

// What a route says of one problem: a target of least squares, or a whole classifier. Objectives
// are summed over rows: half the residual sum of squares, or the cross-entropy.
struct Claim {
  double objective = 0;
  double doubt = 0;  // how far that may be from the parameters' own; 0 if a pass evaluated them
  double gap = 0;    // how far above the minimum it may be
  double null_loss = 0;
  double magnitude = 0;  // the sum of |w| times its column's norm about zero, which rounding scales
};

// Claim::magnitude of each output.
inline Vector magnitudes(const Matrix& theta, const Vector& sizes) {
  Vector result = Vector::Zero(theta.rows());
  if (theta.rows() == 1) result[0] = flat(theta).head(sizes.size()).cwiseAbs().dot(sizes);
  for (Index j = 0; j < sizes.size() && theta.rows() > 1; ++j)
    result += sizes[j] * theta.col(j).cwiseAbs();
  return result;
}

struct Fit {
  Matrix theta;  // outputs x (columns + 1), the intercept last, in the user's units
  std::string solver;
  std::vector<Claim> claims{{}};
  double passes = 0;
  Indices iterations{1};   // one for each problem that was solved on its own
  bool converged = false;  // a factorisation or a bound proves the gaps small; a trend never does
  bool separable = false;  // the objective has no finite minimiser
  bool stalled = false;    // the route gave up, perhaps far from the minimum
  bool single = false;     // the coefficients have been rounded to float32
  bool leans_on_rounding = false;  // of the data; set by the check
  Index rank = -1;                 // of the centred data, where the solver finds it
  Matrix row_products{};           // of wide data: X X', whose eigenvalues give the singular values

  double objective() const {
    double total = 0;
    for (const Claim& claim : claims) total += claim.objective;
    return total;
  }
};

// Solves one data set under any sequence of penalties. Each fit starts from the one before, and
// reuses what it learned of the data. A subclass's routes only propose: check.cpp decides.
class Solver {
 public:
  Solver(Index outputs, Index cols, const Options& options)
      : outputs(outputs), cols(cols), options_(options) {}
  virtual ~Solver() = default;

  Fit solve(const PenaltySpec& penalty);

  // The same check, for a fit whose penalty is not one of these: it has the values `penalties`.
  Fit checked(Fit fit, const Vector& penalties);

  // The least multiple of the L1 penalty `shape` at which every penalised coefficient is zero.
  virtual double strongest_l1(const PenaltySpec& shape) = 0;

  const Index outputs, cols;
  Matrix start;  // for the next solve only; empty goes on from the last one, or the null model
  Index solves_ahead = 0;  // that are known to follow the next, and will share what it prepares

 protected:
  // What the check needs to know of the data.
  struct Extent {
    Index rows;
    double weight;
    double roundoff;  // the largest of its columns
  };

  // By the route that should be fastest. Sets `penalty` to what `spec` means on this data.
  virtual Fit propose(const PenaltySpec& spec, Penalty& penalty) = 0;

  // By the route that is surest, after `rejected` failed the check; nothing if that is too large.
  virtual std::optional<Fit> propose_safely(const Penalty& penalty, const Fit& rejected) = 0;

  // The loss of each problem, on the data or on its triangular factor.
  virtual Vector measure(const Matrix& theta) = 0;
  virtual Extent extent() = 0;

  const Options options_;
  double passes_ = 0;  // of this solve, that its fit does not count

 private:
  bool check(Fit& fit, const std::function<Vector(const Matrix&)>& penalties, const Vector& last);

  std::optional<Extent> extent_;
  Matrix last_checked_;
  Vector last_losses_;  // with what rounding explains of them
};

}  // namespace lineal
