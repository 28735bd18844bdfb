#include "solver/quasi_newton.hpp"

#include "core/errors.hpp"
#include "core/random.hpp"
#include "solver/gap_estimate.hpp"
#include "solver/lbfgs.hpp"
#include "solver/long_vectors.hpp"

namespace lineal {
namespace {

constexpr double kFirstAllowance = 12;  // passes that the first preconditioner may cost
constexpr double kSmallJob = 3e6;       // cycles below which exactness is as good as free

}  // namespace

void QuasiNewton::evaluate(Point& point, bool diagonal) {
  objective_.evaluate(point.theta, Pass::kGradient | (diagonal ? Pass::kDiagonal : 0), point.sums);
  point.has_diagonal = diagonal;
  if (!options_.intercept) point.sums.gradient.col(objective_.cols).setZero();
  point.value = point.sums.totals.sum() + add_ridge(l2_, point.theta, point.sums.gradient).sum();
}

Matrix QuasiNewton::solve_sample() const {
  const Dataset* data = objective_.local();
  const Index rows = objective_.rows / 8;
  if (!data || rows < std::max<Index>(500, 8 * objective_.cols)) return {};
  LocalObjective sample(data->with_rows(spread_sample(data->rows, rows)), objective_.loss,
                        objective_.shift);
  if ((sample.class_weight.array() == 0 && objective_.class_weight.array() > 0).any()) return {};
  // The sample's optimum is itself about parameters / rows away from ours.
  Options loose = options_;
  loose.tol = std::clamp(0.3 * objective_.outputs() * (objective_.cols + 1) / rows, 1e-5, 3e-2);
  loose.max_iter = 30;
  loose.refine = false;
  const double share = sample.class_weight.sum() / objective_.class_weight.sum();
  Fit fit = QuasiNewton(sample, loose).solve(share * l2_);
  objective_.passes += sample.passes / 8;
  return fit.separable ? Matrix() : std::move(fit.theta);
}

void QuasiNewton::begin(Matrix start) {
  single_ = objective_.use_single(true);
  const Matrix null_model = objective_.null_model(options_.intercept);
  if (start.size() == 0) start = solve_sample();
  const bool from_null = start.size() == 0;
  now_.theta = from_null ? null_model : std::move(start);
  evaluate(now_, true);
  if (single_ && !((now_.sums.second.array() < 1e30).all() && std::isfinite(now_.value))) {
    single_ = objective_.use_single(false);
    evaluate(now_, true);
  }
  if (!(now_.sums.second.array() < 1e300).all()) throw NonFinite();
  if (!from_null && !(now_.value <= objective_.null_loss(options_.intercept))) {
    now_.theta = null_model;
    evaluate(now_, true);
  }
  preconditioner_.reset();
}

bool QuasiNewton::needs_diagonal(const Plan& plan) const { return plan.rows < objective_.rows; }

void QuasiNewton::rebuild(const Plan& plan) {
  if (needs_diagonal(plan) && !now_.has_diagonal) evaluate(now_, true);
  preconditioner_.reset();
  preconditioner_.emplace(objective_, plan, now_.theta, now_.sums, options_.intercept);
  preconditioner_->set_penalty(l2_);
}

// Leaves the accepted point in trial_ and returns the step's length, or 0 if there is none.
double QuasiNewton::search_line(const Matrix& direction, double slope, bool diagonal) {
  const double noise = (single_ ? 2e-7 : 64 * kEpsilon) * now_.value;
  double length = 1;
  for (int attempt = 0; attempt < 60; ++attempt) {
    combine(trial_.theta, now_.theta, -length, direction);
    evaluate(trial_, diagonal);
    const double rise = trial_.value - now_.value;
    if (rise <= -1e-4 * length * slope) return length;
    const double new_slope = inner(trial_.sums.gradient, direction);
    // Where values differ by rounding alone, the slopes still tell whether the step was good.
    if (rise <= noise && std::abs(new_slope) <= 0.9 * slope) return length;
    if (rise <= noise && new_slope > 0) return 0;
    const double parabola = length * slope / (2 * (rise + length * slope));
    length *= std::isfinite(rise) ? std::clamp(parabola, 0.02, 0.6) : 1e-4;
  }
  return 0;
}

// Whether moving along -direction raises some margins by a whole step and lowers none: the loss
// then falls for ever.
bool QuasiNewton::recedes(const Matrix& direction) const {
  const Dataset* data = objective_.local();
  if (!data) return false;
  const Loss& loss = *objective_.loss;
  std::atomic<bool> gains = false, loses = false;
  PassSums unused;
  Pass(*data, objective_.shift, loss.outputs).run(direction, Pass::kScores, [&](const Tile& tile) {
    for (Index i = 0; i < tile.rows.count; ++i) {
      const Index label = Index(tile.targets[0][i]);
      for (Index k = 0; k < loss.outputs && tile.weights[i] > 0; ++k) {
        const double gain = loss.is_softmax() ? tile.scores[k][i] - tile.scores[label][i]
                            : label == loss.first_class ? -tile.scores[k][i]
                                                        : tile.scores[k][i];
        if (gain > 0.3 && !gains) gains = true;
        if (gain < -1e-4 && !loses) loses = true;
      }
    }
  }, unused);
  ++objective_.passes;
  return gains && !loses;
}

Fit QuasiNewton::solve(const Vector& l2, Matrix start) {
  if (start.size() || now_.theta.size() == 0) {
    l2_ = l2;
    begin(std::move(start));
  } else {
    now_.value += add_ridge(l2 - l2_, now_.theta, now_.sums.gradient).sum();
    l2_ = l2;
    if (preconditioner_) preconditioner_->set_penalty(l2);
  }
  const double pass = 1 / objective_.cycle_cost(), size = double(now_.theta.size());
  const double first_allowance = std::max(kFirstAllowance, kSmallJob / pass);
  const double null_loss = objective_.null_loss(options_.intercept), started = objective_.passes;
  const bool unpenalised = l2.isZero(0) && l2.size() > 0;
  Lbfgs lbfgs(now_.theta.size(), Index(std::clamp(pass / (8 * size), 5.0, 30.0)));
  GapEstimate history;
  Matrix direction;
  Fit fit;
  fit.converged = false;
  Index iteration = 0, age = preconditioner_ ? 1 : 0, failures = 0;
  double effort = 1, gap = kInfinity, earlier_decrement = kInfinity;
  std::optional<Plan> due;
  if (!preconditioner_) due = plan_preconditioner(objective_, first_allowance, effort);

  for (;;) {
    if (due) {
      if (due->structure == Structure::kFull || !preconditioner_ ||
          due->structure != preconditioner_->plan.structure) {
        lbfgs.clear();
      }
      rebuild(*due);
      due.reset();
      age = 0;
    }
    const Plan& plan = preconditioner_->plan;
    const bool full = plan.structure == Structure::kFull;
    const bool newton = full && age == 0 && plan.rows == objective_.rows;
    lbfgs.apply(*preconditioner_, now_.sums.gradient, direction);
    const double slope = inner(now_.sums.gradient, direction), decrement = std::abs(slope) / 2;
    const double contraction = decrement / earlier_decrement;
    const bool trusted = newton || (full && contraction < 0.03);
    gap = trusted ? (newton ? 2 : 4) * decrement : std::max(5 * decrement, history.remaining(full ? 1 : 3));
    const double allowed = options_.allowed_gap(now_.value, null_loss);
    if (decrement <= 1e-5 * allowed) gap = std::min(gap, allowed);
    gap = std::min(gap, now_.value);
    report_progress(now_.value, gap);
    if (unpenalised && now_.value < 1e-9 * null_loss) {
      fit.separable = true;
      break;
    }
    fit.converged = gap <= allowed;
    // Where steps are cheap, go on until the coefficients too have all their digits.
    const bool polish = options_.refine && options_.tol <= kDefaultTol && full && contraction < 0.1 &&
                        plan.cost * pass < kSmallJob && gap > 1e-5 * allowed;
    if (fit.converged && !polish) {
      if (unpenalised && options_.refine && options_.tol <= kDefaultTol && full) {
        if (!newton && plan.cost * pass < 100 * kSmallJob && failures++ == 0) {
          due = plan_preconditioner(objective_, kInfinity, kInfinity);
          continue;
        }
        fit.separable = recedes(direction);
      }
      if (trusted && slope > 0 && iteration < options_.max_iter && options_.tol <= 1e-4) {
        fit.theta = now_.theta - direction;  // this close, the model needs no pass to check it
        fit.objective = now_.value - decrement;
      }
      break;
    }
    if (iteration >= options_.max_iter) break;

    const double spent = objective_.passes - started;
    const Plan next = plan_preconditioner(objective_, std::max(first_allowance, spent), effort);
    const double shrink = std::max(gap / allowed, 2.0);
    const double remaining = !full ? history.iterations_to_shrink(shrink, 3)
                             : contraction < 1 && contraction > 0
                                 ? std::log(shrink) / -std::log(contraction)
                                 : kInfinity;
    const bool far = decrement > 0.02 * now_.value;  // the curvature is about to change
    const double wait = next.structure == Structure::kFull ? next.cost / 3
                                                           : std::max({2.0, next.cost / 2, 0.6 * iteration});
    const bool refresh = age + 1 >= wait && (far || fit.converged || (iteration > 0 && remaining > next.cost + 2));

    const double length = slope > 0 ? search_line(direction, slope, refresh && needs_diagonal(next)) : 0;
    if (length == 0) {  // try better arithmetic and a better model before giving up
      if (fit.converged || newton || ++failures > 4) break;
      if (single_) {
        single_ = objective_.use_single(false);
        evaluate(now_, true);
      }
      lbfgs.clear();
      due = plan_preconditioner(objective_, std::max(first_allowance, 4 * spent), effort *= 4);
      continue;
    }
    const double by_slopes = length * (slope + inner(trial_.sums.gradient, direction)) / 2;
    history.record(decrement < 1e-6 * now_.value ? by_slopes : now_.value - trial_.value);
    lbfgs.record(direction, -length, now_.sums.gradient, trial_.sums.gradient);
    std::swap(now_, trial_);
    earlier_decrement = decrement;
    ++iteration;
    ++age;
    if (refresh) {
      due = next;
      if (!far) effort *= 2;
    }
  }
  if (fit.theta.size() == 0) {
    fit.theta = now_.theta;
    fit.objective = now_.value;
  }
  const Plan& plan = preconditioner_->plan;
  fit.solver = plan.structure == Structure::kFull && plan.rows == objective_.rows ? "newton" : "lbfgs";
  fit.gaps[0] = gap;
  fit.iterations[0] = iteration;
  return fit;
}

}  // namespace lineal
