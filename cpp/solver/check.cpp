// The one check that ends every exact fit. A route judges its result by quantities that share its
// own errors; this takes the parameters as they will be stored, and asks the data.
#include "core/errors.hpp"
#include "design/rounding.hpp"
#include "solver/solver.hpp"

namespace lineal {
namespace {

// The relative error that a reported objective may have: in float64, and in float32 or a fold.
constexpr double kFullPrecision = 1e-9, kSinglePrecision = 1e-6;
constexpr double kPerfectFit = 1e-20;  // of the null loss

// Rounding excuses at most this share of the null loss. Its estimate grows with the coefficients,
// and would otherwise excuse the very fits whose coefficients ran away.
constexpr double kMostExcused = 1e-2;

// A fit whose coefficients magnify the data's rounding to this share of the null loss may have
// fitted that rounding.
constexpr double kSuspectRounding = 1e-6;

double to_single(double value) { return double(float(value)); }

// For values of one problem each, where a classifier's outputs are one problem.
Vector by_problem(const Vector& of_outputs, const Fit& fit) {
  return fit.claims.size() == 1 ? Vector::Constant(1, of_outputs.sum()) : of_outputs;
}

}  // namespace

// Rounds the fit for storage and corrects its objectives. Returns whether it is no worse than it
// claimed, than the intercept alone, and than `last` unless that is empty; and proved to converge.
bool Solver::check(Fit& fit, const std::function<Vector(const Matrix&)>& penalties,
                   const Vector& last) {
  if (!all_finite(flat(fit.theta))) return fit.converged = false;
  if (!extent_) extent_ = extent();
  const auto [rows, weight, roundoff] = *extent_;
  const Index count = Index(fit.claims.size());
  const auto each = [&](auto&& value) {
    return Vector(Vector::NullaryExpr(count, [&](Index t) { return value(fit.claims[t], t); }));
  };

  // Norms of the errors in the scores: that the data's rounding explains, and that storage adds.
  const auto intercepts = fit.theta.rightCols(1);
  const Vector levels = std::sqrt(weight) * by_problem(intercepts.cwiseAbs(), fit);
  const Vector noise = each(
      [&](const Claim& c, Index t) { return 4 * (roundoff * c.magnitude + kEpsilon * levels[t]); });
  Vector stored = Vector::Zero(count);
  Matrix unrounded;
  fit.single =
      options_.single && fit.theta.cwiseAbs().maxCoeff() < std::numeric_limits<float>::max();
  if (fit.single) {
    unrounded = std::exchange(fit.theta, fit.theta.unaryExpr(&to_single).eval());
    // An intercept that dwarfs the residuals keeps its digits: the data's rounding is no excuse.
    const Vector moved =
        std::sqrt(weight) * by_problem((unrounded - fit.theta).rightCols(1).cwiseAbs(), fit);
    const Vector excess = each([&](const Claim& c, Index t) {
      const double cost = (moved[t] * moved[t] - noise[t] * noise[t]) / 2;
      return c.null_loss > 0 ? cost - kSinglePrecision * c.objective : 0;
    });
    const bool rounds_intercept = excess.maxCoeff() <= 0;
    if (!rounds_intercept) fit.theta.rightCols(1) = unrounded.rightCols(1);
    stored = double(rounds_intercept) * moved + noise / 4;
  }
  fit.leans_on_rounding =
      each([&](const Claim& c, Index) {
        const double error = roundoff * c.magnitude;
        return c.null_loss > 0 ? error * error - kSuspectRounding * c.null_loss : 0;
      }).maxCoeff() > 0;

  const double precision = options_.refine && !options_.single ? kFullPrecision : kSinglePrecision;
  const Vector unknown = each([&](const Claim& c, Index t) {
    const double doubt = c.doubt + stored[t] * (stored[t] / 2 + std::sqrt(2 * c.gap));
    const double harmless = options_.refine ? kPerfectFit * c.null_loss
                                            : options_.allowed_gap(c.objective, c.null_loss);
    return doubt <= std::max(precision * c.objective, harmless) ? 0.0 : 1.0;
  });
  Vector measured;
  const auto evaluate = [&] {
    measured = measure(fit.theta) + penalties(fit.theta);
    ++fit.passes;
  };
  if (unknown.any()) evaluate();
  const auto spoiled = [&](const Claim& c, Index t) {
    return double(c.null_loss > 0 && measured[t] > c.objective + kMostExcused * c.null_loss);
  };
  if (fit.single && measured.size() && each(spoiled).any()) {  // float32 cannot hold this model
    fit.theta = std::move(unrounded);
    fit.single = false;
    stored.setZero();
    evaluate();
  }

  bool sound = true;
  last_losses_.resize(count);
  for (Index t = 0; t < count; ++t) {
    Claim& claim = fit.claims[t];
    const double claimed = claim.objective, objective = measured.size() ? measured[t] : claimed;
    const double excused =
        std::min(rounding_cost(noise[t] + stored[t], objective, 1),
                 kMostExcused * claim.null_loss +
                     rounding_cost(stored[t] + 4 * kEpsilon * levels[t], objective, 1));
    const double slack = excused + options_.allowed_gap(claimed, claim.null_loss) +
                         precision * claimed + (std::isfinite(claim.doubt) ? claim.doubt : 0);
    const double ceiling = std::min({claimed, claim.null_loss, last.size() ? last[t] : kInfinity});
    sound &= objective <= ceiling + std::min(slack, excused + claim.null_loss);
    claim.gap = std::min(claim.gap + std::max(objective - ceiling, 0.0), objective);
    claim.objective = std::isnan(objective) ? kInfinity : objective;
    last_losses_[t] = objective + slack;
  }
  return fit.converged &= sound;
}

Fit Solver::solve(const PenaltySpec& spec) {
  Penalty penalty;
  Fit fit = propose(spec, penalty);
  start.resize(0, 0);
  const auto penalties = [&](const Matrix& theta) {
    return by_problem(penalty.values(theta), fit);
  };
  const Vector last =
      last_checked_.size() ? Vector(last_losses_ + penalties(last_checked_)) : Vector();
  const bool was_stopped =
      options_.max_iter < kDefaultMaxIter && std::ranges::max(fit.iterations) >= options_.max_iter;
  const bool sound = check(fit, penalties, last), found_rank = fit.rank >= 0;
  const bool suspect = (fit.leans_on_rounding && !found_rank) || options_.route == Route::kSafe;
  if ((!sound || suspect) && !fit.separable && !was_stopped) {
    if (std::optional<Fit> safe = propose_safely(penalty, fit)) {
      const bool passed = check(*safe, penalties, last);
      const double passes = fit.passes + safe->passes;
      if (passed || safe->separable || !all_finite(flat(fit.theta)) ||
          (!sound && safe->objective() < fit.objective())) {
        fit = std::move(*safe);
      }
      fit.passes = passes;
    }
  }
  if (!all_finite(flat(fit.theta))) throw NonFinite();
  fit.passes += std::exchange(passes_, 0);
  last_checked_.resize(0, 0);
  if (fit.converged && solves_ahead > 0) {
    last_checked_ = fit.theta;
    last_losses_ -= penalties(fit.theta);
  }
  return fit;
}

Fit Solver::checked(Fit fit, const Vector& penalties) {
  check(fit, [&](const Matrix&) { return penalties; }, {});
  return fit;
}

}  // namespace lineal
