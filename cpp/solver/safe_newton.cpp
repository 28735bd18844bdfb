#include "solver/safe_newton.hpp"

#include "core/parallel.hpp"
#include "linalg/multiply.hpp"
#include "linalg/triangular.hpp"
#include "objective/hessian.hpp"
#include "solver/active_set.hpp"
#include "solver/line_search.hpp"
#include "solver/null_space.hpp"
#include "solver/separation.hpp"

namespace lineal {
namespace {

constexpr Index kFirstEntrants = 64, kMostSteps = 500, kMostFailures = 5;
constexpr Index kMostCrawls = 6;
constexpr double kSpoiled = 1e-6;    // of the null loss: a start with this much rounding is dropped
constexpr double kResolved = 1e-11;  // the least eigenvalue for which cross-products will do

class SafeNewton {
 public:
  SafeNewton(Objective& objective, const Penalty& penalty, const Options& options)
      : objective_(objective),
        penalty_(penalty),
        options_(options),
        cols_(objective.cols),
        quadratic_(objective.loss->is_quadratic()) {
    if (objective.loss->is_softmax()) objective.totals.maxCoeff(&reference_);
  }

  Fit solve(const Matrix& start, const Matrix& null_model, bool from_afar) {
    const double passes = objective_.passes;
    objective_.use_single(false);
    null_model_ = anchored(null_model);
    now_ = evaluate(null_model_);
    null_loss_ = now_.value;
    if (all_finite(flat(start))) {
      Matrix theta = start;
      for (Index j : objective_.constant) theta.col(j).setZero();
      if (Point given = evaluate(anchored(theta)); given.value < now_.value)
        now_ = std::move(given);
    }
    Fit fit{.theta = {}, .solver = "active-set", .iterations = {0}};
    gap_ = now_.value;
    objective_.damping = from_afar && !quadratic_ ? 0.1 * gap_ / double(objective_.rows) : 0;
    while (fit.iterations[0] < std::min(kMostSteps, options_.max_iter) && take_step(fit)) {
      ++fit.iterations[0];
    }
    objective_.damping = 0;
    if (!fit.converged && !fit.separable && fit.iterations[0] > 0)
      fit.separable = finds_separation();
    fit.theta = centred(now_.theta);
    fit.claims[0] = {now_.value, 0, std::clamp(gap_, 0.0, now_.value), null_loss_,
                     magnitudes(fit.theta, objective_.sizes(now_.sums)).sum()};
    fit.passes = objective_.passes - passes;
    return fit;
  }

 private:
  struct Point {
    Matrix theta;
    PassSums sums;  // of the loss alone
    double value = 0;
  };

  Point evaluate(Matrix theta) {
    Point point{std::move(theta), {}};
    objective_.evaluate(point.theta, Pass::kGradient | Pass::kDiagonal, point.sums);
    point.value = point.sums.totals.sum() + penalty_.value(point.theta);
    return point;
  }

  // Softmax ignores what all classes share, which only an L1 penalty has a use for.
  Matrix centred(Matrix theta) const {
    for (Index j = 0; j <= cols_ && objective_.loss->is_softmax(); ++j) {
      if (penalty_[j].l1 == 0) theta.col(j).array() -= theta.col(j).mean();
    }
    return theta;
  }

  // So where there is no penalty at all, the reference class stays at zero.
  Matrix anchored(const Matrix& given) const {
    Matrix theta = centred(given);
    for (Index j = 0; j <= cols_ && reference_ >= 0; ++j) {
      if (penalty_.is_free(j)) theta.col(j).array() -= double(theta(reference_, j));
    }
    return theta;
  }

  bool finds_separation() {
    return !quadratic_ && penalty_.has_free_columns() &&
           is_separable(objective_, penalty_, now_.theta, options_.intercept);
  }

  bool tries_cholesky() const { return resolved_ || objective_.damping > 0; }
  double allowed() const { return options_.allowed_gap(now_.value, null_loss_); }

  // The norm of the errors that our own arithmetic leaves in the scores.
  double score_noise() const {
    return 4 * kEpsilon *
           (std::sqrt(2 * null_loss_) + flat(now_.theta.cwiseAbs().colwise().sum().eval())
                                            .dot(flat(now_.sums.second).cwiseSqrt()));
  }

  // Output by output: the intercept, the coefficients that are not zero, and those that may move if
  // the scores change by rounding or by the allowed gap. Returns whether all of these are in.
  bool choose() {
    struct Candidate {
      double excess;
      Coordinate at;
    };
    const double change = score_noise() + std::sqrt(2 * allowed());
    std::vector<Candidate> candidates;
    set_.clear();
    for (Index j = 0; j < cols_ + options_.intercept; ++j) {
      const Shrinkage shrinkage = penalty_[j];
      const double scale = std::sqrt(now_.sums.second(0, j));
      for (Index k = 0; k < now_.theta.rows(); ++k) {
        if (k == reference_ && penalty_.is_free(j)) continue;
        const double excess = shrinkage.pull(now_.sums.gradient(k, j)) - shrinkage.l1;
        if (now_.theta(k, j) != 0 || (scale > 0 && shrinkage.l1 == 0 && !shrinkage.positive)) {
          set_.push_back({k, j});
        } else if (scale > 0 && excess + change * scale > 0) {
          candidates.push_back({excess / scale, {k, j}});
        }
      }
    }
    const Index room = std::min(std::ssize(candidates), std::max(room_, std::ssize(set_) / 2));
    std::ranges::nth_element(candidates, candidates.begin() + room, std::greater{},
                             &Candidate::excess);
    for (Index i = 0; i < room; ++i) set_.push_back(candidates[i].at);
    // The active set wants its free coefficients first, and a Householder pass rising outputs.
    std::ranges::sort(set_, {}, [&](Coordinate at) {
      const bool held = now_.theta(at.output, at.column) == 0 && penalty_[at.column].l1 > 0;
      return std::tuple(held && tries_cholesky(), at.output, at.column < cols_, held, at.column);
    });
    return room == std::ssize(candidates);
  }

  // Rows that the Hessian's root lacks: the L2 penalty's, and more curvature along what the classes
  // share under it, where the iterates never move.
  Matrix added_rows(const Vector& scale) const {
    const Index n = std::ssize(set_);
    std::vector<Indices> shared(objective_.loss->is_softmax() ? cols_ + 1 : 0);
    Indices penalised;
    for (Index i = 0; i < n; ++i) {
      const Shrinkage shrinkage = penalty_[set_[i].column];
      if (shrinkage.l2 > 0) penalised.push_back(i);
      if (!shared.empty() && shrinkage.l1 == 0) shared[set_[i].column].push_back(i);
    }
    std::erase_if(shared, [&](const Indices& of_column) {
      return std::ssize(of_column) < objective_.outputs();
    });
    Matrix rows = Matrix::Zero(penalised.size() + shared.size(), n);
    Index row = 0;
    for (Index i : penalised) rows(row++, i) = std::sqrt(penalty_.l2[set_[i].column]);
    for (const Indices& of_column : shared) {
      rows(row++, of_column)
          .setConstant(scale(of_column).minCoeff() / std::sqrt(double(of_column.size())));
    }
    return rows;
  }

  Rounding rounding_of(const Vector& squares) const {
    const Index n = squares.size();
    const Vector sizes = objective_.sizes(now_.sums);
    Rounding rounding{squares.cwiseMax(0).cwiseSqrt(), Vector::Zero(n),
                      sums_roundoff(objective_.rows)};
    for (Index i = 0; i < n; ++i) {
      const Index j = set_[i].column;
      if (j == cols_ || now_.sums.second(0, j) == 0) continue;
      rounding.error[i] =
          objective_.roundoff[j] * sizes[j] * rounding.scale[i] / std::sqrt(now_.sums.second(0, j));
    }
    return rounding;
  }

  // Returns whether cross-products resolve the Hessian.
  bool factor_by_cholesky(NewtonModel& model) {
    Indices columns;
    for (const Coordinate& at : set_) {
      if (at.column < cols_) columns.push_back(at.column);
    }
    std::ranges::sort(columns);
    columns.erase(std::unique(columns.begin(), columns.end()), columns.end());
    std::vector<Coordinate> local = set_;
    for (Coordinate& at : local)
      at.column = std::ranges::lower_bound(columns, at.column) - columns.begin();
    const Coupling coupling = objective_.exact_coupling();
    const double size = double(objective_.sets(coupling)) * double(columns.size() * columns.size());
    if (columns.empty() || size > double(kLargestSafeSet * kLargestSafeSet)) return false;
    Matrix hessian = assemble_hessian(
        objective_.curvature(now_.theta, Selection::of(columns), coupling, objective_.rows),
        coupling, objective_.outputs(), local);
    model.rounding = rounding_of(hessian.diagonal());
    const Matrix rows = added_rows(model.rounding.scale);
    for (const auto& row : rows.rowwise()) {
      Indices used;
      for (Index i = 0; i < row.size(); ++i) {
        if (row[i] != 0) used.push_back(i);
      }
      hessian(used, used) += row(used).transpose() * row(used);
    }
    model.rounding.scale = hessian.diagonal().cwiseSqrt();
    if (objective_.damping > 0) {  // a model that proves nothing need not resolve everything
      hessian.diagonal().array() += 1e-200 + (100 * model.rounding.error).array().square();
      model.root = Cholesky::regularised(hessian, 1e-13).root();
      return true;
    }
    const Cholesky factor(std::move(hessian), kResolved);
    const double eigenvalue = factor.smallest_eigenvalue();
    if (factor.rank() < std::ssize(set_) || !(eigenvalue > kResolved) ||
        !model.rounding.clears(std::sqrt(eigenvalue)))
      return false;
    model.root = factor.root();
    return true;
  }

  void factor_by_householder(NewtonModel& model) {
    model.root = objective_.hessian_root(now_.theta, set_);
    model.rounding = rounding_of(model.root.colwise().squaredNorm());
    Matrix rows = added_rows(model.rounding.scale);
    absorb_rows(model.root, rows);
    model.rounding.scale = model.root.colwise().norm();
  }

  NewtonModel newton_model() {
    NewtonModel model;
    model.resolved = tries_cholesky() && factor_by_cholesky(model);
    if (!model.resolved) factor_by_householder(model);
    resolved_ &= model.resolved;
    model.rough = objective_.damping > 0 && model.resolved;
    model.w = pick(now_.theta, set_);
    model.gradient = pick(now_.sums.gradient, set_);
    for (Index i = 0; const Coordinate& at : set_) {
      const Shrinkage& shrinkage = model.penalty.emplace_back(penalty_[at.column]);
      model.gradient[i] += shrinkage.l2 * model.w[i];
      ++i;
    }
    model.residual = std::sqrt(2 * now_.sums.totals.sum());
    return model;
  }

  Matrix with(const Vector& w) const { return with(w, now_.theta); }
  Matrix with(const Vector& w, Matrix theta) const {
    for (Index i = 0; const Coordinate& at : set_) theta(at.output, at.column) = w[i++];
    return theta;
  }

  // Moves along the null vectors to the least norm, unless the data says that this changes the fit.
  // Returns how far that moved the scores.
  double shorten(const NewtonModel& model, Matrix null) {
    if (null.cols() == 0 || penalty_.positive || !penalty_.l1.isZero(0)) return 0;
    const bool penalised = !penalty_.l2.isZero(0);
    const Vector units = Vector::NullaryExpr(model.w.size(), [&](Index i) {
      return set_[i].column == cols_ ? 0 : penalised ? std::sqrt(model.penalty[i].l2) : 1;
    });
    const Lengths lengths = [&](const Matrix& v) {
      return Vector(multiply(model.root, v).colwise().norm());
    };
    clean_null_vectors(null, model.rounding, lengths);
    const auto measured = [&](const Matrix& w) {
      if (penalised || reference_ < 0) return Matrix(units.asDiagonal() * w);
      Matrix result(now_.theta.size(), w.cols());
      for (Index c = 0; c < w.cols(); ++c) {
        const Matrix zero = Matrix::Zero(now_.theta.rows(), cols_ + 1);
        result.col(c) = centred(with(units.cwiseProduct(w.col(c)), zero)).reshaped();
      }
      return result;
    };
    const LeastNorm norm{measured,
                         lengths,
                         model.rounding,
                         objective_.rows,
                         Vector::Constant(1, now_.value),
                         Vector::Constant(1, null_loss_)};
    const Vector w = pick(now_.theta, set_), shortest = norm.harmless_along(null, w);
    Point moved = evaluate(with(shortest));
    if (!(moved.value <= now_.value + norm.budget(w, 0))) return 0;
    now_ = std::move(moved);
    return lengths(shortest - w)[0];
  }

  double value_at(const Matrix& theta) {
    PassSums sums;
    objective_.evaluate(theta, Pass::kScores, sums);
    return sums.totals.sum() + penalty_.value(theta);
  }

  // Returns the length of the step that it took, or 0.
  double search_line(const NewtonModel& model, const NewtonStep& step, double noise) {
    const auto at = [&](double length) {
      return with(length == 1 ? step.w : model.w + length * (step.w - model.w));
    };
    using enum LineSearch::Verdict;
    const LineSearch search{
        .decrease = step.decrease, .sufficient_decrease = 1e-3, .contraction = 0.4};
    const double length = search(
        [&](double tried) { return value_at(at(tried)) - now_.value - (tried == 1 ? noise : 0); },
        [&](double tried, double) { return tried * step.decrease > noise ? kShorten : kGiveUp; });
    if (length > 0) now_ = evaluate(at(length));
    return length;
  }

  // Damping starts when a step overshoots, and then falls with the gap. It ends when full steps
  // only crawl, along directions that its cross-products do not resolve.
  void adapt_damping(double length, double decrease) {
    double& damping = objective_.damping;
    const double wanted = 3 * std::min(2 * decrease, now_.value) / double(objective_.rows);
    const bool crawls = length == 1 && wanted > damping / 2 && decrease < 1e-3 * now_.value;
    crawls_ = crawls ? crawls_ + 1 : 0;
    if (crawls_ >= kMostCrawls) {
      damping = 0;
    } else if (length < 0.3 && !quadratic_) {
      damping = std::max((length == 0 ? 10 : 1) * damping, wanted);
    } else if (damping > 0) {
      damping = std::max(damping / 10, wanted);
    }
  }

  // Returns whether to go on.
  bool take_step(Fit& fit) {
    const bool complete = choose();
    if (std::ssize(set_) > kLargestSafeSet || 64.0 * set_.size() * set_.size() > memory_limit())
      return false;
    if (set_.empty()) return !(fit.converged = true);
    const NewtonModel model = newton_model();
    const NewtonStep step = minimise_by_active_set(model);
    // The start may have fitted the rounding along a null vector, with coefficients that are huge.
    const bool damped = objective_.damping > 0 && model.resolved;
    if (!damped && !std::exchange(shortened_, true)) {
      const double fitted = model.resolved ? 0 : model.rounding.stored(model.w);
      if (fitted * fitted > kSpoiled * null_loss_) {
        now_ = evaluate(null_model_);
        return true;
      }
      const Point before = now_;
      if (const double moved = shorten(model, step.null); moved * moved > allowed()) return true;
      now_ = before;
    }
    report_progress(now_.value, gap_ = std::isfinite(step.decrease)
                                           ? 2 * std::max(step.decrease, 0.0)
                                           : now_.value);
    const double noise = rounding_cost(score_noise(), now_.value, 1) + 16 * kEpsilon * now_.value;
    const Matrix direction = with(step.w) - now_.theta;
    const bool small = step.finished && gap_ <= allowed() + rounding_cost(score_noise(), 0, 1);
    const double before = now_.value, length = search_line(model, step, noise);
    const bool moved = length > 0 && (now_.value < before || gap_ > 2 * noise);
    if (!small && (moved || gap_ > 2 * noise)) {
      adapt_damping(length, gap_ / 2);
      return moved || (!quadratic_ && ++failures_ < kMostFailures);
    }
    objective_.damping = 0;
    if (damped) return true;
    if (!complete) {
      room_ = 4 * std::max(room_, std::ssize(set_) / 2);
      return true;
    }
    // The model holds only if its step is short: a few far rows can have all the curvature.
    if (!quadratic_ && objective_.reach(direction, {})[0] > kShortStep) {
      if ((long_steps_++ % 8 == 0 || !moved) && (fit.separable = finds_separation())) {
        shorten(model, step.null);
        return false;
      }
      if (moved && step.decrease > 16 * kEpsilon * now_.value) return true;
    }
    // Along a direction that has separated its rows, no curvature is left to show it.
    fit.separable = !model.resolved && finds_separation();
    shorten(model, step.null);
    fit.converged = !fit.separable;
    return false;
  }

  Objective& objective_;
  const Penalty& penalty_;
  const Options& options_;
  const Index cols_;
  const bool quadratic_;
  Index reference_ = -1;  // a class, for softmax
  Matrix null_model_;
  Point now_;
  double null_loss_ = 0, gap_ = 0;
  std::vector<Coordinate> set_;
  Index room_ = kFirstEntrants, long_steps_ = 0, failures_ = 0, crawls_ = 0;
  bool resolved_ = true, shortened_ = false;
};

}  // namespace

Fit solve_by_safe_newton(Objective& objective, const Penalty& penalty, const Options& options,
                         const Matrix& start, const Matrix& null_model, bool from_afar) {
  return SafeNewton(objective, penalty, options).solve(start, null_model, from_afar);
}

}  // namespace lineal
