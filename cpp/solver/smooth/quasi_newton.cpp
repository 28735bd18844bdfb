#include "solver/smooth/quasi_newton.hpp"

#include "core/errors.hpp"
#include "solver/gap_estimate.hpp"
#include "solver/line_search.hpp"
#include "solver/long_vectors.hpp"
#include "solver/separation.hpp"
#include "solver/smooth/lbfgs.hpp"

namespace lineal {
namespace {

constexpr double kFirstAllowance = 12;  // passes that the first preconditioner may cost

constexpr double kFreeHessian = 0.6;  // passes, for one that comes with every gradient

// A Hessian still serves as a proof after the margins have moved this far: no row's curvature has
// then fallen by more than the exponential of that.
constexpr double kLongestDrift = 3;

// Steps that are given to an ill-conditioned problem after it seems done.
constexpr Index kUnresolvedSteps = 3;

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
  if ((sample.totals.array() == 0 && objective_.totals.array() > 0).any()) return {};
  // The sample's optimum is itself about parameters / rows away from ours.
  Options loose = options_.roughly(
      std::clamp(0.3 * objective_.outputs() * (objective_.cols + 1) / rows, 1e-5, 3e-2));
  loose.max_iter = options_.max_iter > 0 ? 30 : 0;
  const double share = sample.best_constant(false).weight / objective_.best_constant(false).weight;
  Fit fit = QuasiNewton(sample, loose).solve(share * l2_, {}, Aim::kRough);
  objective_.passes += sample.passes / 8;
  fit.claims[0].objective /= share;
  return fit.separable ? Fit() : fit;
}

void QuasiNewton::begin(Matrix start) {
  single_ = objective_.use_single(true);
  const Loss::Constant best = objective_.best_constant(options_.intercept);
  const Matrix null_model = constant_model(best, objective_.cols);
  double acceptable = null_loss_ = best.loss;
  if (start.size() == 0) {
    Fit sample = solve_sample();
    start = std::move(sample.theta);
    acceptable = std::min(acceptable, 3 * sample.objective());  // else it only learned the sample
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
  } else if (auto constant = now_.theta(Eigen::all, objective_.constant); !constant.isZero(0)) {
    constant.setZero();
    evaluate(now_, true);
  }
  preconditioner_.reset();
}

void QuasiNewton::rebuild(const Plan& plan) {
  if (!now_.has_diagonal) evaluate(now_, true);
  preconditioner_.reset();
  const bool full = plan.structure == Structure::kFull;
  // After an overshoot on separable data the curvature vanishes, but only until the next step.
  preconditioner_.emplace(
      objective_, plan, now_.theta, now_.sums, options_.intercept,
      full ? nullptr
           : HeavyColumns::find(objective_, now_.theta, now_.sums, l2_, options_.intercept),
      0.05 * now_.value);
  preconditioner_->set_penalty(l2_);
  if (full) built_at_ = now_.theta;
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
  using enum LineSearch::Verdict;
  constexpr double kCurvatureCondition = 0.9;  // Wolfe's
  const auto rise_at = [&](double length) {
    combine(trial_.theta, now_.theta, -length, direction);
    evaluate(trial_, diagonal);
    return trial_.value - now_.value;
  };
  // Where values differ by rounding alone, the slopes still tell whether the step was good.
  const auto otherwise = [&](double, double rise) {
    if (!(rise <= noise)) return kShorten;
    const double new_slope = inner(trial_.sums.gradient, direction);
    return std::abs(new_slope) <= kCurvatureCondition * slope ? kAccept
           : new_slope > 0                                    ? kGiveUp
                                                              : kShorten;
  };
  return LineSearch{.decrease = slope, .sufficient_decrease = 1e-4}(rise_at, otherwise);
}

QuasiNewton::Proof QuasiNewton::prove(const Matrix& direction, double estimate, double allowed) {
  const Matrix& gradient = now_.sums.gradient;
  const Vector losses = Vector::Constant(gradient.rows(), now_.sums.totals.sum());
  Proof proof{std::min(preconditioner_->gap_bound(gradient, losses).sum(), now_.value)};
  const bool penalised = l2_.minCoeff() > 0;
  if (preconditioner_->plan.structure != Structure::kFull) return proof;
  if (proof.gap <= allowed && penalised) {
    proof.short_step = objective_.reach_bound(direction) <= kShortStep;
    return proof;
  }
  const double overstatement = preconditioner_->overstatement();
  if ((proof.unresolved = std::isinf(overstatement))) return proof;
  Matrix step;
  preconditioner_->apply(gradient, step);
  const double newton_gap = overstatement * inner(gradient, step);  // twice the decrement
  if (newton_gap > allowed) {
    proof.stale = newton_gap > 100 * allowed;
    return proof;
  }
  const Matrix drift = now_.theta - built_at_;
  const auto judge = [&](double drifted_by, double moves_by) {
    const double flattening = std::exp(drifted_by),
                 gap = std::max(estimate, flattening * newton_gap);
    const bool drifted = !(drifted_by <= kLongestDrift);
    proof.drifted = drifted && moves_by <= 4 * kShortStep;
    proof.short_step = !drifted && flattening * moves_by <= kShortStep;
    if (proof.short_step) proof.gap = std::min(proof.gap, gap);
    return proof.short_step && gap <= allowed;
  };
  const bool fresh = drift.isZero(0);
  if (judge(fresh ? 0 : objective_.reach_bound(drift), objective_.reach_bound(step))) return proof;
  // Rows outside the sample can only add curvature. But any row could show a separation.
  const std::optional<Dataset> rows = penalised ? preconditioner_->sample : std::nullopt;
  if (fresh) {
    judge(0, objective_.reach(step, rows)[0]);
  } else {
    Matrix both(2 * drift.rows(), drift.cols());
    both << drift, step;
    const Vector reach = objective_.reach(both, rows);
    judge(reach[0], reach[1]);
  }
  return proof;
}

bool QuasiNewton::finds_separation() {
  return l2_.minCoeff() == 0 &&
         is_separable(objective_, {Vector::Zero(l2_.size()), l2_}, now_.theta, options_.intercept);
}

// One more step gives the coefficients twice the digits. It needs no pass if it is known to be
// short, and either its Hessian is exact or its objective will not be reported.
void QuasiNewton::take_last_step(const Matrix& direction, double decrement, const Proof& proof,
                                 Fit& fit) {
  const bool exact = preconditioner_->plan.rows == objective_.rows && now_.theta == built_at_;
  if (exact ? proof.short_step
            : !options_.refine && objective_.reach_bound(direction) <= kShortStep) {
    fit.theta = now_.theta - direction;
    fit.claims[0].objective -= decrement;
    fit.claims[0].doubt += decrement / 5;
  } else if (!options_.refine || objective_.cycle_cost() * kSmallJob > 1) {
    trial_.theta = now_.theta - direction;
    objective_.evaluate(trial_.theta, Pass::kScores, trial_.sums);
    const double value = trial_.sums.totals.sum() +
                         add_ridge(l2_, trial_.theta, trial_.sums.gradient = direction).sum();
    if (value > now_.value * (1 + 4 * kEpsilon)) return;
    fit.theta = trial_.theta;
    fit.claims[0].objective = value;
  }
}

Fit QuasiNewton::solve(const Vector& l2, Matrix start) {
  return solve(l2, std::move(start), Aim::kProof);
}

Fit QuasiNewton::solve(const Vector& l2, Matrix start, Aim aim) {
  if (start.size() || now_.theta.size() == 0) {
    l2_ = l2;
    // Along a path the rows' lengths spare each solve a pass, for its last step.
    objective_.measures_rows = aim == Aim::kProof && !options_.refine &&
                               objective_.outputs() == 1 && objective_.cycle_cost() * kSmallJob < 1;
    begin(std::move(start));
  } else {
    change_penalty(l2);
  }
  spent_ = 0;
  Fit fit = descend(options_, aim, !l2.isZero(0));
  if (fit.theta.size()) return fit;

  now_.theta = objective_.null_model(options_.intercept);
  evaluate(now_, true);
  const Vector spread =
      flat(now_.sums.second) - flat(now_.sums.first).cwiseAbs2() / now_.sums.curvature.sum();
  const Eigen::ArrayXd weakness =
      spread.head(l2.size()).cwiseProduct(inverse_or_zero(l2)) / objective_.outputs();
  const double typical = std::exp((1 + weakness.max(0.0)).log().mean());
  const Options loose = options_.roughly(std::max(options_.tol, 3e-3));
  for (double factor = typical / 30; factor > 2 && loose.max_iter > fit.iterations[0];
       factor /= 5) {
    change_penalty(factor * l2);
    fit.iterations[0] += descend(loose, Aim::kRough, false).iterations[0];
  }
  change_penalty(l2);
  Options rest = options_;
  rest.max_iter -= fit.iterations[0];
  Fit last = descend(rest, aim, false);
  last.iterations[0] += fit.iterations[0];
  return last;
}

void QuasiNewton::change_penalty(const Vector& l2) {
  now_.value += add_ridge(l2 - l2_, now_.theta, now_.sums.gradient).sum();
  l2_ = l2;
  if (preconditioner_) preconditioner_->set_penalty(l2);
}

// Gives up, with no parameters, if `may_give_up` and the preconditioner keeps overshooting.
Fit QuasiNewton::descend(const Options& options, Aim aim, bool may_give_up) {
  const double pass = 1 / objective_.cycle_cost(), size = double(now_.theta.size());
  const double first_allowance = std::max(kFirstAllowance, kSmallJob / pass);
  const double null_loss = null_loss_, started = objective_.passes - spent_;
  const bool unpenalised = l2_.isZero(0);
  const double hessian =
      4 + objective_.curvature_cost(objective_.cols, objective_.exact_coupling()) * objective_.rows;
  const double patience = patience_before_safe_newton(now_.theta.size(), hessian * pass) / pass;
  Lbfgs lbfgs(now_.theta.size(), Index(std::clamp(pass / (8 * size), 5.0, 30.0)));
  GapEstimate history;
  Matrix direction;
  Fit fit;
  Index iteration = 0, age = preconditioner_ ? 1 : 0, failures = 0, polished = 0, overshoots = 0;
  Index unresolved = 0, next_search = 0;
  Proof proof;
  bool last_step = false;
  double decrement = 0, built = 0;  // the passes that the preconditioners were worth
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
      built += due->cost;
      due.reset();
      age = 0;
    }
    const Plan& plan = preconditioner_->plan;
    const bool full = plan.structure == Structure::kFull;
    const bool newton = full && age == 0 && plan.rows == objective_.rows;
    lbfgs.apply(*preconditioner_, now_.sums.gradient, direction);
    const double slope = inner(now_.sums.gradient, direction);
    decrement = std::abs(slope) / 2;
    const double contraction = decrement / earlier_decrement;
    const bool trusted = newton || (full && contraction < 0.03);
    gap = trusted ? (newton ? 2 : 4) * decrement
                  : std::max(5 * decrement, history.remaining(full ? 1 : 3));
    const double allowed = options.allowed_gap(now_.value, null_loss);
    if (decrement <= 1e-5 * allowed) gap = std::min(gap, allowed);
    gap = std::min(gap, now_.value);
    report_progress(now_.value, gap);
    const bool seems_done = gap <= allowed;
    // Where steps are cheap, go on until the coefficients too have all their digits.
    const bool polish = options.digits == Digits::kAll && gap > 1e-5 * allowed &&
                        (full ? plan.cost * pass < kSmallJob && polished < 2
                              : pass < kSmallJob && polished < 5 + iteration / 2);
    polished += seems_done;
    const bool at_limit = iteration >= options.max_iter,
               vanished = unpenalised && now_.value < 1e-9 * null_loss;
    const auto concludes = [&] {
      if (aim == Aim::kRough) return fit.converged = true;
      const double estimate = gap;
      proof = prove(direction, estimate, allowed);
      gap = proof.gap;
      fit.converged = gap <= allowed;
      if (proof.short_step && full) return fit.converged;
      // No short step has proved that a minimum exists.
      if (fit.converged || (estimate <= 1e-6 * now_.value && iteration >= next_search)) {
        next_search = iteration + 10 + iteration / 2;
        fit.separable = !proof.unresolved && finds_separation();
      }
      return fit.converged || fit.separable;
    };
    proof = {};
    if (vanished && (aim == Aim::kRough || iteration >= next_search)) {
      next_search = iteration + 10;
      if ((fit.separable = aim == Aim::kRough || finds_separation())) break;
    }
    if (seems_done && (!polish || at_limit) && concludes()) {
      last_step = fit.converged && trusted && slope > 0 && !at_limit && options.tol <= 1e-4;
      break;
    }
    if (at_limit) break;
    if (proof.unresolved && (l2_.minCoeff() == 0 || ++unresolved > kUnresolvedSteps)) break;
    if ((fit.stalled = !seems_done && objective_.passes - started + built > patience)) break;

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
    const bool refresh =
        (full && next.cost < kFreeHessian) ||
        (seems_done && full && (polish || proof.stale || proof.drifted || plan.cost < 2)) ||
        (age + 1 >= wait && (far || (iteration > 0 && remaining > next.cost + 2)));

    const double length = slope > 0 ? search_line(direction, slope, refresh) : 0;
    if (length == 0) {  // try better arithmetic and a better model before giving up
      if (seems_done && polish && concludes()) break;
      if ((newton && !single_) || ++failures > 4) break;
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
    if (refresh && seems_done && proof.drifted) {
      due = plan;
    } else if (refresh) {
      due = next;
      if (!far || length < 0.5 || iteration > 6) effort *= length < 0.2 ? 4 : 2;
    }
  }
  fit.theta = now_.theta;
  // In float32 the rows' errors are independent, and the sum is better than each.
  const double error = single_ ? roundoff_of(Dtype::f32) : 0;
  fit.claims[0] = {now_.value, error * now_.value, gap, null_loss,
                   magnitudes(now_.theta, preconditioner_->sizes()).sum()};
  if (last_step && aim == Aim::kProof) take_last_step(direction, decrement, proof, fit);
  const Plan& plan = preconditioner_->plan;
  fit.solver =
      plan.structure == Structure::kFull && plan.rows == objective_.rows ? "newton" : "lbfgs";
  spent_ = objective_.passes - started;
  fit.iterations[0] = iteration;
  return fit;
}

}  // namespace lineal
