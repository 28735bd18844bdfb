#include "solver/separation.hpp"

#include "solver/long_vectors.hpp"
#include "solver/preconditioner.hpp"
#include "solver/solver.hpp"

namespace lineal {
namespace {

constexpr double kLeastGain = 0.1;   // of a margin, below which v counts as nothing
constexpr double kMostLoss = 1e-10;  // which counts as rounding
// After its first rounds, the search goes on while each period halves the loss.
constexpr Index kFirstRounds = 500, kPeriod = 250;
constexpr double kAllowance = 30;  // passes that the preconditioner may cost

}  // namespace

bool is_separable(Objective& objective, const Penalty& penalty, const Matrix& theta,
                  bool intercept) {
  const Index cols = objective.cols;
  if (objective.best_constant(intercept).is_perfect) return false;
  Vector free(cols + 1);
  for (Index j = 0; j <= cols; ++j) free[j] = penalty.is_free(j) && (j < cols || intercept);
  Matrix v = theta * free.asDiagonal(), step, direction;
  MarginSums now = objective.margins(theta, v);
  std::optional<Preconditioner> preconditioner;
  double size = 1, length = 1, earlier_loss = kInfinity;
  Matrix earlier_step;
  Vector sizes;  // the root mean square of each column
  for (Index steps = 0; now.gain > kLeastGain; ++steps) {
    // Scores err by the rounding of their terms, which may be far larger than any margin.
    const double terms = sizes.size() ? (v.cwiseAbs() * sizes).maxCoeff() : 0;
    const double noise = std::min(kEpsilon * (1000 * now.gain + 64 * terms), 1e-5 * now.gain);
    if (now.loss <= kMostLoss + noise) return true;
    if (steps % kPeriod == 0) {
      if (steps >= kFirstRounds && !(now.loss < earlier_loss / 2)) break;
      earlier_loss = now.loss;
    }
    check_interrupt();
    if (!preconditioner) {  // at zero, all rows are curved alike
      const Matrix zero = Matrix::Zero(theta.rows(), cols + 1);
      PassSums sums;
      objective.evaluate(zero, Pass::kDiagonal, sums);
      sizes = (flat(sums.second) / sums.second(0, cols)).cwiseSqrt();
      const Vector held = 1e30 * (1 - free.head(cols).array()) *
                          (flat(sums.second).head(cols).array() + 1e-200).min(1e250);
      const bool few_free = free.sum() < double(cols) / 2;
      const Plan plan =
          few_free
              ? Plan{}
              : plan_preconditioner(
                    objective, std::max(kAllowance, kSmallJob * objective.cycle_cost()), 4, true);
      preconditioner.emplace(objective, plan, zero, sums, intercept,
                             plan.structure == Structure::kFull
                                 ? nullptr
                                 : HeavyColumns::find(objective, zero, sums, held, intercept));
      preconditioner->set_penalty(held);
    }
    // Polak and Ribiere's directions, and one secant step along each.
    now.gradient *= free.asDiagonal();
    for (Index j : objective.constant) now.gradient.col(j).setZero();
    preconditioner->apply(now.gradient, step);
    step *= free.asDiagonal();
    const double earlier = std::exchange(size, inner(now.gradient, step));
    const double beta =
        steps ? std::max(0.0, (size - inner(now.gradient, earlier_step)) / earlier) : 0;
    direction = steps ? Matrix(step + beta * direction) : step;
    if (!(inner(now.gradient, direction) > 0)) direction = step;
    earlier_step = step;
    const double slope = inner(now.gradient, direction);
    const double fall =
        slope - inner(objective.margins(theta, v - length * direction).gradient, direction);
    if (!(slope > 0 && fall > 0)) break;
    length *= slope / fall;
    v -= length * direction;
    now = objective.margins(theta, v);
  }
  return false;
}

}  // namespace lineal
