#include "solver/smooth/quasi_newton.hpp"

#include "core/errors.hpp"
#include "solver/line_search.hpp"
#include "solver/long_vectors.hpp"
#include "solver/separation.hpp"

namespace lineal {
namespace {

// A Hessian still serves as a proof after the margins have moved this far: no row's curvature has
// then fallen by more than the exponential of that.
constexpr double kLongestDrift = 3;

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

}  // namespace lineal
