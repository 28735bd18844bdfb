#include "solver/composite/working_set.hpp"

#include <numeric>

#include "kernels/sparse.hpp"
#include "solver/line_search.hpp"

namespace lineal {
namespace {

struct Choice {
  std::vector<Coordinate> coordinates;
  Index violators = 0;   // zero coefficients that want to move
  bool complete = true;  // all of them are in
};

constexpr double kNear = 0.85;  // of the pull that moves a coefficient from zero

// The columns with a coefficient that is non-zero or near to moving. No other affects the gap.
Indices candidate_columns(const CompositeProblem& problem, const Penalty& penalty,
                          Selection columns) {
  const auto& [theta, gradient, loss] = problem.point;
  Indices found;
  Index c = 0;
  for (; theta.rows() == 1 && columns.is_range() && c + kLanes <= columns.count; c += kLanes) {
    const Index j = columns[c];
    const auto inactive = load(&theta(0, j)) == 0.0 &&
                          xsimd::abs(load(&gradient(0, j))) <= kNear * load(&penalty.l1[j]);
    for (auto mask = (~inactive).mask(); mask; mask &= mask - 1) {
      found.push_back(j + std::countr_zero(mask));
    }
  }
  for (; c < columns.count; ++c) {
    const Index j = columns[c];
    bool inactive = true;
    for (Index k = 0; k < theta.rows(); ++k) {
      inactive &= (theta(k, j) == 0) & (std::abs(gradient(k, j)) <= kNear * penalty.l1[j]);
    }
    if (!inactive) found.push_back(j);
  }
  return found;
}

// The non-zero coefficients, and the zero ones that are nearest to moving or furthest past it.
Choice choose(const CompositeProblem& problem, const Penalty& penalty, Selection columns) {
  struct Candidate {
    double violation;
    Coordinate at;
  };
  const auto& [theta, gradient, loss] = problem.point;
  Choice choice;
  std::vector<Candidate> candidates;
  for (Index c = 0; c < columns.count; ++c) {
    const Index j = columns[c];
    const Shrinkage shrinkage = penalty[j];
    for (Index k = 0; k < theta.rows(); ++k) {
      const double pull = shrinkage.pull(gradient(k, j));
      if (theta(k, j) != 0) {
        choice.coordinates.push_back({k, j});
      } else if (pull > kNear * shrinkage.l1 && problem.curvature[j] > 0) {
        candidates.push_back({(pull - shrinkage.l1) / std::sqrt(problem.curvature[j]), {k, j}});
        choice.violators += pull > shrinkage.l1 * (1 + 1e-10);  // a repeated column ties
      }
    }
  }
  const Index support = Index(choice.coordinates.size());
  const Index room = std::min({Index(candidates.size()), std::max(problem.first_entrants, support),
                               Index(1.2 * choice.violators) + support / 32 + 8});
  std::ranges::nth_element(candidates, candidates.begin() + room, std::greater{},
                           &Candidate::violation);
  for (Index i = 0; i < room; ++i) choice.coordinates.push_back(candidates[i].at);
  std::ranges::sort(choice.coordinates, {},
                    [](Coordinate c) { return std::pair(c.column, c.output); });
  choice.complete = room >= choice.violators;
  return choice;
}

// Drops the columns whose coefficients the gap proves to be zero at the optimum: the best dual
// point lies within sqrt(2 gap) of this one, in the metric of the curvature bound.
void screen(const CompositeProblem& problem, const Penalty& penalty, DualityGap::Bound bound,
            Indices& columns) {
  const auto& [theta, gradient, loss] = problem.point;
  std::erase_if(columns, [&](Index j) {
    const Shrinkage shrinkage = penalty[j];
    for (Index k = 0; k < theta.rows(); ++k) {
      const double margin =
          shrinkage.l1 * (1 - 1e-6) - bound.scale * shrinkage.pull(gradient(k, j));
      if (theta(k, j) != 0 || margin <= 0 ||
          margin * margin <= 2 * bound.gap * problem.curvature[j]) {
        return false;
      }
    }
    return true;
  });
}

}  // namespace

void CompositeProblem::begin(const Matrix& start, bool positive) {
  earlier_start.resize(0, 0);
  point.theta = start.size() ? start : null_model;
  if (start.size()) {
    if (positive) point.theta.leftCols(cols) = start.leftCols(cols).cwiseMax(0);
    move_origin(point.theta, shift, 1);
    if (!intercept) point.theta.col(cols) = null_model.col(cols);
  }
  point.loss = evaluate(point.theta, Selection::all(cols), point.gradient);
  if (start.size() && !(point.loss <= null_loss)) begin({}, positive);
}

void CompositeProblem::resume(const Matrix& start, bool positive) {
  if (start.size() || point.theta.size() == 0) return begin(start, positive);
  // A path needs every gradient after each solve, so screening would only add a pass.
  may_screen = false;
  if (std::exchange(stale, false))
    point.loss = evaluate(point.theta, Selection::all(cols), point.gradient);
}

double CompositeProblem::noise(const Matrix& theta) const {
  double size = std::sqrt(2 * null_loss);
  for_each_nonzero(theta.data(), theta.rows() * (cols + intercept), [&](Index at) {
    size += std::abs(theta.data()[at]) * std::sqrt(curvature[at / theta.rows()]);
  });
  return 8 * kEpsilon * size;
}

DualityGap CompositeProblem::gap(const Penalty& penalty, Selection columns) const {
  const double rounding = noise(point.theta);
  DualityGap result;
  for (Index c = 0; c < columns.count + intercept; ++c) {
    const Index j = c < columns.count ? columns[c] : cols;
    const Shrinkage shrinkage = penalty[j];
    for (Index k = 0; k < point.theta.rows(); ++k) {
      const double w = point.theta(k, j), gradient = point.gradient(k, j);
      if (curvature[j] == 0 || (w == 0 && shrinkage.pull(gradient) <= shrinkage.l1)) continue;
      result.add(shrinkage, w, gradient, curvature[j], rounding * std::sqrt(curvature[j]));
    }
  }
  return result;
}

Matrix CompositeProblem::solution() const {
  Matrix theta = point.theta;
  move_origin(theta, shift, -1);
  return theta;
}

double CompositeProblem::size_of(Index j) const {
  const double centre = (shift.size() ? shift[j] : 0) + (mean.size() ? mean[j] : 0);
  return std::sqrt(curvature[j] + total_curvature * centre * centre);
}

// An error n in a gradient changes the objective by n w, which a firm penalty keeps small. Of the
// other columns, the loose ones, only their conditioning can tell what it hides.
double CompositeProblem::hidden_gap(const Penalty& penalty, double allowed) {
  constexpr Index kMostLoose = 2000;
  constexpr double kResolved = 1e-11, kAssumedEigenvalue = 1e-14;
  const double rounding = noise(point.theta), value = point.loss + penalty.value(point.theta);
  const double share = 0.1 * std::max(allowed / value, kDefaultTol);
  Indices loose;
  double decrement = 0;  // as if the loose columns were orthogonal
  for (Index j = 0; j < cols; ++j) {
    const double squared = rounding * rounding * curvature[j], l1 = share * penalty.l1[j];
    if (squared <= l1 * l1 || squared * cols <= share * value * penalty.l2[j]) continue;
    const Shrinkage shrinkage = penalty[j];
    const double noise = std::sqrt(squared), before = decrement;
    for (Index k = 0; k < point.theta.rows(); ++k) {
      const double w = point.theta(k, j), gradient = point.gradient(k, j);
      if (w == 0 && shrinkage.pull(gradient) + noise < shrinkage.l1) continue;
      const double error = noise + (penalty.is_free(j) ? shrinkage.steepness(w, gradient) : 0);
      decrement += error * error / curvature[j];
    }
    if (decrement > before) loose.push_back(j);
  }
  const Index n = std::ssize(loose);
  if (n == 0) return 0;
  if (n > kMostLoose) return decrement / kAssumedEigenvalue;
  if (loose != loose_ || !quadratic) {
    const Matrix all = products(point.theta, loose_ = loose);
    loose_products_ = all.topLeftCorner(n, n);
    if (intercept && all(n, n) > 0)
      loose_products_ -= all.col(n).head(n) * all.row(n).head(n) / all(n, n);
  }
  Matrix hessian = loose_products_;
  hessian.diagonal() += penalty.l2(loose);
  const Rounding stored{
      hessian.diagonal().cwiseMax(0).cwiseSqrt(),
      Vector::NullaryExpr(n, [&](Index c) { return roundoff[loose[c]] * size_of(loose[c]); }),
      kSumsRoundoff};
  const double flattening = hessian.diagonal().cwiseQuotient(curvature(loose)).minCoeff();
  const Cholesky factor(std::move(hessian), kResolved);
  const double eigenvalue = factor.smallest_eigenvalue();
  const bool resolved =
      factor.rank() == n && eigenvalue > kResolved && stored.clears(std::sqrt(eigenvalue));
  return resolved ? decrement / (eigenvalue * flattening) : kInfinity;
}

Fit CompositeProblem::result(const Penalty& penalty, double gap, bool reached, double allowed) {
  Fit fit{.theta = solution(), .solver = name};
  Claim& claim = fit.claims[0];
  claim = {point.loss + penalty.value(point.theta), doubt(point.theta), gap, null_loss};
  for_each_nonzero(fit.theta.data(), fit.theta.rows() * cols, [&](Index at) {
    claim.magnitude += std::abs(fit.theta.data()[at]) * size_of(at / fit.theta.rows());
  });
  // No objective is negative.
  fit.converged =
      reached && (claim.objective + claim.doubt <= allowed ||
                  hidden_gap(penalty, allowed) <= std::max(allowed, kDefaultTol * claim.objective));
  if (reached && !fit.converged) claim.gap = claim.objective;
  return fit;
}

double CompositeProblem::strongest_l1(const Penalty& shape) {
  begin({}, false);
  if ((shape.l1.array() == 0).any()) {  // first fit the unpenalised columns
    solve_by_working_sets(*this, {1e200 * shape.l1, Vector::Zero(cols), shape.positive},
                          {.intercept = intercept, .tol = 1e-12});
    resume({}, shape.positive);
  }
  double strongest = 0;
  for (Index j = 0; j < cols; ++j) {
    for (Index k = 0; k < point.theta.rows() && shape.l1[j] > 0 && curvature[j] > 0; ++k) {
      strongest = std::max(strongest, shape[j].pull(point.gradient(k, j)) / shape.l1[j]);
    }
  }
  return strongest;
}

Fit solve_by_working_sets(CompositeProblem& problem, const Penalty& penalty,
                          const Options& options) {
  auto& now = problem.point;
  const Index cols = problem.cols;
  Indices unscreened;
  Selection columns = Selection::all(cols);
  double value = now.loss + penalty.value(now.theta), gap = kInfinity, best_gap = kInfinity;
  Index epochs = 0, idle = 0, polished = 0;
  bool converged = false, was_reached = false;
  double spent = 0,
         patience = kInfinity;  // cycles of coordinate descent, and how many more it gets
  double promised = kInfinity;  // the gap, by the last subproblem
  problem.forcing = std::min(1.0, 1.5 * problem.forcing);
  for (Index step = 0;; ++step) {
    Indices near = candidate_columns(problem, penalty, columns);
    const DualityGap dual = problem.gap(penalty, Selection::of(near));
    const DualityGap::Bound bound = dual.bound(now.loss, problem.quadratic);
    const double allowed = options.allowed_gap(value, problem.null_loss);
    const double earlier_gap = std::exchange(gap, std::min(bound.gap, value));
    report_progress(value, gap);
    converged = gap <= allowed;
    if (gap < 0.9 * best_gap) idle = 0;
    best_gap = std::min(best_gap, gap);
    // Where steps are cheap, go on until the coefficients too have all their digits.
    const bool exact = options.digits == Digits::kAll ||
                       (options.digits == Digits::kAllIfTiny && problem.cheap && options.refine);
    const bool polish = exact && problem.cheap && gap > 1e-3 * allowed && polished < 2;
    polished += converged;
    if ((converged && !polish) || epochs >= options.max_iter || idle > 8 || patience < 0) break;
    if (step > 0 && gap < 1e-2 * value && dual.is_certified() && problem.may_screen) {
      if (columns.is_range()) {
        unscreened.resize(cols);
        std::iota(unscreened.begin(), unscreened.end(), 0);
      }
      screen(problem, penalty, bound, unscreened);
      screen(problem, penalty, bound, near);
      columns = Selection::of(unscreened);
    }

    Choice choice = choose(problem, penalty, Selection::of(near));
    const Index chosen = Index(choice.coordinates.size());
    // Precision is wasted while the set is still changing, or the model is still rough.
    const bool settled =
        choice.complete &&
        (step == 0 || choice.violators <= chosen / 50 + std::max<Index>(0, step - 8) * 2);
    if (settled && gap > 1.25 * promised && choice.violators <= chosen / 200) {
      problem.forcing = std::max(1e-4, problem.forcing * std::max(0.1, 0.5 * promised / gap));
    }
    if (settled && step > 0 && gap > 0.2 * earlier_gap) problem.sharpen();
    // On correlated columns each coordinate looks optimal in its turn, long before all of them are.
    if (was_reached && !problem.quadratic && gap > 0.5 * earlier_gap) {
      problem.forcing = std::max(1e-6, 0.1 * problem.forcing);
    }
    const double share = !settled            ? 0.05
                         : problem.quadratic ? 0
                                             : std::clamp(gap / value, 1e-3, 0.05);
    problem.arrange(choice.coordinates);
    const std::vector<Coordinate>& set = choice.coordinates;
    const Vector before = pick(now.theta, set);
    const double target = std::max(share * gap, (exact && problem.cheap ? 1e-4 : 0.8) * allowed);
    promised = settled && problem.quadratic ? std::max(target, 0.8 * allowed) : kInfinity;
    Subproblem subproblem{.w = before,
                          .penalty = {},
                          .noise = Vector(set.size()),
                          .loss = now.loss,
                          .quadratic = problem.quadratic,
                          .target = target * (settled ? problem.forcing : 1) * std::pow(0.1, idle),
                          .max_epochs = std::min<Index>(options.max_iter - epochs, 500),
                          .rough = !settled,
                          .exact = settled && exact};
    if (step == 0) {
      if (problem.earlier_start.size())
        subproblem.trend =
            (before.array() != 0).select(before - pick(problem.earlier_start, set), 0) * 0.95;
      problem.earlier_start = now.theta;
    }
    const double rounding = problem.noise(now.theta) / 2;
    subproblem.penalty.reserve(set.size());
    for (Index i = 0; const Coordinate& at : set) {
      subproblem.penalty.push_back(penalty[at.column]);
      subproblem.noise[i++] = rounding * std::sqrt(problem.curvature[at.column]);
    }
    const auto penalty_at = [unrestrained = subproblem.penalty](const Vector& w) {
      return total_penalty(unrestrained, w);
    };
    const Vector old_intercepts = now.theta.col(cols);
    Vector intercepts = old_intercepts;
    const Descent descent = problem.improve(now.theta, now.gradient, set, subproblem, intercepts);
    epochs += std::max<Index>(1, descent.epochs);
    spent += descent.cycles;
    patience = patience_before_safe_newton(chosen, problem.hessian_cycles(chosen)) - spent;
    was_reached = settled && descent.reached;

    const double old_penalty = penalty_at(before), old_value = value;
    const double promise = pick(now.gradient, set).dot(subproblem.w - before) +
                           now.gradient.col(cols).dot(intercepts - old_intercepts) +
                           penalty_at(subproblem.w) - old_penalty;
    const auto rise_at = [&](double length) {
      const Vector w =
          length == 1 ? subproblem.w : Vector(before + length * (subproblem.w - before));
      for (Index i = 0; const Coordinate& at : set) now.theta(at.output, at.column) = w[i++];
      now.theta.col(cols) = old_intercepts + length * (intercepts - old_intercepts);
      now.loss = problem.evaluate(now.theta, columns, now.gradient);
      return (value = now.loss + penalty_at(w)) - old_value;
    };
    const auto otherwise = [&](double length, double) {
      if (problem.quadratic) return LineSearch::Verdict::kAccept;  // its model is exact
      if (length == 1) problem.sharpen();
      return LineSearch::Verdict::kShorten;
    };
    const LineSearch search{.decrease = -promise,
                            .sufficient_decrease = 1e-3,
                            .slack = 1e-13 * old_value,
                            .contraction = 1.0 / 3,
                            .shortest = 1e-12};
    if (search(rise_at, otherwise) == 0) rise_at(0);
    idle = old_value - value > 1e-13 * old_value + 16 * kEpsilon * problem.null_loss ? 0 : idle + 1;
  }
  Fit fit = problem.result(penalty, gap, converged, options.allowed_gap(value, problem.null_loss));
  fit.iterations[0] = epochs;
  fit.stalled = gap > 1e-4 * value;
  problem.stale = !columns.is_range();
  return fit;
}

}  // namespace lineal
