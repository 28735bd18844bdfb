#include "solver/quasi_newton.hpp"

#include "core/errors.hpp"
#include "solver/gap_estimate.hpp"
#include "solver/lbfgs.hpp"
#include "solver/long_vectors.hpp"

namespace lineal {
namespace {

constexpr double kFirstAllowance = 12;  // passes that the first preconditioner may cost

}  // namespace

void QuasiNewton::evaluate(Point& point, bool diagonal) {
  objective_.evaluate(point.theta, Pass::kGradient | (diagonal ? Pass::kDiagonal : 0), point.sums);
  add_penalty(point, diagonal);
}

void QuasiNewton::add_penalty(Point& point, bool diagonal) const {
  point.has_diagonal = diagonal;
  if (!options_.intercept) point.sums.gradient.col(objective_.cols).setZero();
  point.value = point.sums.totals.sum() + add_ridge(l2_, point.theta, point.sums.gradient).sum();
}

Fit QuasiNewton::solve_sample() const {
  const Dataset* data = objective_.local();
  const Index rows = objective_.rows / 8;
  if (!data || rows < std::max<Index>(500, 8 * objective_.cols)) return {};
  LocalObjective sample(data->sample(rows).staged(), objective_.loss, objective_.shift);
  if ((sample.class_weight.array() == 0 && objective_.class_weight.array() > 0).any()) return {};
  // The sample's optimum is itself about parameters / rows away from ours.
  Options loose = options_;
  loose.tol = std::clamp(0.3 * objective_.outputs() * (objective_.cols + 1) / rows, 1e-5, 3e-2);
  loose.max_iter = options_.max_iter > 0 ? 30 : 0;
  loose.refine = false;
  const double share = sample.class_weight.sum() / objective_.class_weight.sum();
  Fit fit = QuasiNewton(sample, loose).solve(share * l2_);
  objective_.passes += sample.passes / 8;
  fit.objective /= share;
  return fit.separable ? Fit() : fit;
}

void QuasiNewton::begin(Matrix start) {
  single_ = objective_.use_single(true);
  const Matrix null_model = objective_.null_model(options_.intercept);
  double acceptable = objective_.null_loss(options_.intercept);
  if (start.size() == 0) {
    Fit sample = solve_sample();
    start = std::move(sample.theta);
    acceptable = std::min(acceptable, 3 * sample.objective);  // else it only learned the sample
  }
  const bool from_null = start.size() == 0;
  now_.theta = from_null ? null_model : std::move(start);
  evaluate(now_, true);
  if (single_ && !((now_.sums.second.array() < 1e30).all() && std::isfinite(now_.value))) {
    single_ = objective_.use_single(false);
    evaluate(now_, true);
  }
  if (!(now_.sums.second.array() < 1e300).all()) throw NonFinite();
  if (!from_null && !(now_.value <= acceptable)) {
    now_.theta = null_model;
    evaluate(now_, true);
  }
  preconditioner_.reset();
}

bool QuasiNewton::needs_diagonal(const Plan& plan) const { return plan.rows < objective_.rows; }

void QuasiNewton::rebuild(const Plan& plan) {
  if (needs_diagonal(plan) && !now_.has_diagonal) evaluate(now_, true);
  preconditioner_.reset();
  // After an overshoot on separable data the curvature vanishes, but only until the next step.
  preconditioner_.emplace(objective_, plan, now_.theta, now_.sums, options_.intercept,
                          0.05 * now_.value);
  preconditioner_->set_penalty(l2_);
}

// Leaves the accepted point in trial_ and returns the step's length, or 0 if there is none.
double QuasiNewton::search_line(const Matrix& direction, double slope, bool diagonal) {
  const double noise = (single_ ? 2e-7 : 64 * kEpsilon) * now_.value;
  if (objective_.keeps_scores()) {
    const Eigen::Vector2d penalty = sum_segments(
        l2_.size(), 2.0 * direction.rows(), Eigen::Vector2d(0, 0), [&](Index at, Index n) {
          const auto d = direction.middleCols(at, n);
          return Eigen::Vector2d(
              -d.cwiseProduct(now_.theta.middleCols(at, n)).colwise().sum().dot(l2_.segment(at, n)),
              d.colwise().squaredNorm().dot(l2_.segment(at, n)));
        });
    const double length = objective_.advance(
        direction, {-slope, penalty[0], penalty[1], now_.sums.totals.sum() + noise},
        Pass::kGradient | (diagonal ? Pass::kDiagonal : 0), trial_.sums);
    combine(trial_.theta, now_.theta, -length, direction);
    add_penalty(trial_, diagonal);
    if (trial_.value <= now_.value + noise) return length;
    evaluate(now_, false);
    return 0;
  }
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
  Pass(*data, objective_.shift, loss.outputs)
      .run(
          direction, Pass::kScores,
          [&](const Tile& tile) {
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
          },
          unused);
  ++objective_.passes;
  return gains && !loses;
}

Fit QuasiNewton::solve(const Vector& l2, Matrix start) {
  if (start.size() || now_.theta.size() == 0) {
    l2_ = l2;
    begin(std::move(start));
  } else {
    change_penalty(l2);
  }
  spent_ = 0;
  Fit fit = descend(options_, !l2.isZero(0));
  if (fit.theta.size()) return fit;

  now_.theta = objective_.null_model(options_.intercept);
  evaluate(now_, true);
  const Vector spread =
      flat(now_.sums.second) - flat(now_.sums.first).cwiseAbs2() / now_.sums.curvature.sum();
  const Eigen::ArrayXd weakness =
      spread.head(l2.size()).cwiseProduct(inverse_or_zero(l2)) / objective_.outputs();
  const double typical = std::exp((1 + weakness.max(0.0)).log().mean());
  Options loose = options_;
  loose.tol = std::max(options_.tol, 3e-3);
  loose.refine = false;
  for (double factor = typical / 30; factor > 2 && loose.max_iter > fit.iterations[0];
       factor /= 5) {
    change_penalty(factor * l2);
    fit.iterations[0] += descend(loose, false).iterations[0];
  }
  change_penalty(l2);
  Options rest = options_;
  rest.max_iter -= fit.iterations[0];
  Fit last = descend(rest, false);
  last.iterations[0] += fit.iterations[0];
  return last;
}

void QuasiNewton::change_penalty(const Vector& l2) {
  now_.value += add_ridge(l2 - l2_, now_.theta, now_.sums.gradient).sum();
  l2_ = l2;
  if (preconditioner_) preconditioner_->set_penalty(l2);
}

// Gives up, with no parameters, if `may_give_up` and the preconditioner keeps overshooting.
Fit QuasiNewton::descend(const Options& options, bool may_give_up) {
  const double pass = 1 / objective_.cycle_cost(), size = double(now_.theta.size());
  const double first_allowance = std::max(kFirstAllowance, kSmallJob / pass);
  const double null_loss = objective_.null_loss(options.intercept),
               started = objective_.passes - spent_;
  const bool unpenalised = l2_.isZero(0);
  Lbfgs lbfgs(now_.theta.size(), Index(std::clamp(pass / (8 * size), 5.0, 30.0)));
  GapEstimate history;
  Matrix direction;
  Fit fit;
  fit.converged = false;
  Index iteration = 0, age = preconditioner_ ? 1 : 0, failures = 0, polished = 0, overshoots = 0;
  double effort = spent_ > 0 ? 4 : 1, gap = kInfinity, earlier_decrement = kInfinity;
  std::optional<Plan> due;
  if (!preconditioner_) {
    due = plan_preconditioner(objective_, first_allowance, effort);
  } else if (spent_ > 0) {
    due = preconditioner_->plan;
  }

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
    gap = trusted ? (newton ? 2 : 4) * decrement
                  : std::max(5 * decrement, history.remaining(full ? 1 : 3));
    const double allowed = options.allowed_gap(now_.value, null_loss);
    if (decrement <= 1e-5 * allowed) gap = std::min(gap, allowed);
    gap = std::min(gap, now_.value);
    report_progress(now_.value, gap);
    if (unpenalised && now_.value < 1e-9 * null_loss) {
      fit.separable = true;
      break;
    }
    fit.converged = gap <= allowed;
    // Where steps are cheap, go on until the coefficients too have all their digits.
    const bool polish = options.tol <= kDefaultTol && gap > 1e-5 * allowed &&
                        (full ? plan.cost * pass < kSmallJob && polished < 2
                              : pass < kSmallJob && polished < 5 + iteration / 2);
    polished += fit.converged;
    if (fit.converged && !polish) {
      if (unpenalised && options.refine && options.tol <= kDefaultTol && full) {
        if (!newton && plan.cost * pass < 100 * kSmallJob && failures++ == 0) {
          due = plan_preconditioner(objective_, kInfinity, kInfinity);
          continue;
        }
        fit.separable = recedes(direction);
      }
      if (trusted && slope > 0 && iteration < options.max_iter && options.tol <= 1e-4) {
        fit.theta = now_.theta - direction;  // this close, the model needs no pass to check it
        fit.objective = now_.value - decrement;
      }
      break;
    }
    if (iteration >= options.max_iter) break;

    const double spent = objective_.passes - started;
    Plan next = plan_preconditioner(objective_, first_allowance + 0.5 * spent, effort);
    if (next.structure < plan.structure) next = plan;
    const double shrink = std::max(gap / allowed, 2.0);
    const double remaining = !full ? history.iterations_to_shrink(shrink, 3)
                             : contraction < 1 && contraction > 0
                                 ? std::log(shrink) / -std::log(contraction)
                                 : kInfinity;
    const bool far = decrement > 0.02 * now_.value;  // the curvature is about to change
    const double wait =
        next.structure == Structure::kFull
            ? next.cost / 3
            : std::max({2.0, next.cost * (next.structure == Structure::kDiagonal ? 4 : 0.5),
                        (spent_ > 0 ? 0.3 : 0.75) * iteration});
    const bool refresh = (fit.converged && full) ||
                         (age + 1 >= wait && (far || (iteration > 0 && remaining > next.cost + 2)));

    const double length =
        slope > 0 ? search_line(direction, slope, refresh && needs_diagonal(next)) : 0;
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
    overshoots += length < 0.1 && preconditioner_->plan.structure != Structure::kDiagonal;
    if (may_give_up && overshoots == 3 && plan.cost * pass > 30 * kSmallJob &&
        decrement > 1e-3 * now_.value) {
      fit.iterations[0] = iteration;
      return fit;
    }
    if (refresh) {
      due = next;
      if (!far || length < 0.5 || iteration > 6) effort *= length < 0.2 ? 4 : 2;
    }
  }
  if (fit.theta.size() == 0) {
    fit.theta = now_.theta;
    fit.objective = now_.value;
  }
  const Plan& plan = preconditioner_->plan;
  fit.solver =
      plan.structure == Structure::kFull && plan.rows == objective_.rows ? "newton" : "lbfgs";
  spent_ = objective_.passes - started;
  fit.gaps[0] = gap;
  fit.iterations[0] = iteration;
  return fit;
}

}  // namespace lineal
