#include "solver/separation.hpp"

#include "solver/long_vectors.hpp"
#include "solver/preconditioner.hpp"
#include "solver/solver.hpp"

namespace lineal {
namespace {

constexpr double kLeastGain = 0.1;   // of a margin, below which v counts as nothing
constexpr double kMostLoss = 1e-10;  // which counts as rounding
// After two periods, the search goes on while each halves the loss. Few parameters need few rounds.
constexpr double kLongestPeriod = 250, kRoundsForEachParameter = 4;
constexpr double kAllowance = 30;  // passes that the preconditioner may cost

bool search(Objective& objective, const Penalty& penalty, const Matrix& theta, bool intercept) {
  const Index cols = objective.cols;
  if (objective.best_constant(intercept).is_perfect) return false;
  Vector free(cols + 1);
  for (Index j = 0; j <= cols; ++j) free[j] = penalty.is_free(j) && (j < cols || intercept);
  const Index period = Index(
      std::min(kLongestPeriod, 10 + kRoundsForEachParameter * free.sum() * double(theta.rows())));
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
    if (steps % period == 0) {
      if (steps >= 2 * period && !(now.loss < earlier_loss / 2)) break;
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

}  // namespace

// Only whether a row has weight matters, and unequal weights would slow the search.
bool is_separable(Objective& objective, const Penalty& penalty, const Matrix& theta,
                  bool intercept) {
  if (!objective.local() || !objective.local()->weights)
    return search(objective, penalty, theta, intercept);
  Dataset data = *objective.local();
  const Vector counted =
      (Eigen::Map<const Vector>(data.weights, data.x->rows).array() > 0).cast<double>();
  data.weights = counted.data();
  LocalObjective unweighted(std::move(data), objective.loss, objective.shift);
  unweighted.constant = objective.constant;
  unweighted.knows_constant = true;
  const bool separable = search(unweighted, penalty, theta, intercept);
  objective.passes += unweighted.passes;
  return separable;
}

}  // namespace lineal
