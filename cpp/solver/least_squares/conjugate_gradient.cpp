#include "solver/least_squares/conjugate_gradient.hpp"

#include "core/errors.hpp"
#include "solver/gap_estimate.hpp"
#include "solver/long_vectors.hpp"
#include "solver/preconditioner.hpp"

namespace lineal {
namespace {

Vector row_products(const Matrix& a, const Matrix& b) {
  if (a.rows() == 1) return Vector::Constant(1, inner(a, b));
  return a.cwiseProduct(b).rowwise().sum();
}

// out = a + diag(scale) b
void combine_rows(Matrix& out, const Matrix& a, const Vector& scale, const Matrix& b) {
  if (a.rows() == 1) return combine(out, a, scale[0], b);
  out = a + scale.asDiagonal() * b;
}

// A point with its gradient, and the objective and gap of each target.
struct Iterate {
  Matrix theta, gradient;
  Vector value, gaps{};
  bool converged = false;
};

// When to stop: at tol * value + floor. Recent progress must suggest that at `polish_tol`, and
// unless `tol` is infinite a bound must prove it.
struct Goal {
  double tol, polish_tol;
  Vector floor;
  Index max_iter;
};

// The normal equations of every target at once, each with its own step lengths.
class NormalEquations {
 public:
  NormalEquations(const Dataset& data, const Vector& l2, const Options& options, double budget)
      : l2_(l2),
        options_(options),
        budget_(budget),
        cols_(data.cols()),
        one_target_(data, squared_loss(1), options.intercept),
        loss_(squared_loss(data.y->cols)),
        with_targets_(data, shift(), loss_->outputs),
        without_targets_({data.x, nullptr, data.rows, data.weights}, shift(), loss_->outputs) {}

  Index iterations = 0;
  PassSums diagonal;  // of one target

  const Vector& shift() const { return one_target_.shift; }
  double passes() const { return one_target_.passes; }

  // The gradient at theta, or with `targets` false the Hessian times theta; returns the values.
  Vector derive(const Matrix& theta, bool targets, PassSums& sums, int also = 0) {
    (targets ? with_targets_ : without_targets_)
        .run(theta, Pass::kGradient | also, [&](const Tile& tile) { loss_->derive(tile); }, sums);
    ++one_target_.passes;
    one_target_.ignore_constant_columns(theta, Pass::kGradient | also, sums);
    if (!options_.intercept) sums.gradient.col(cols_).setZero();
    return sums.totals + add_ridge(l2_, theta, sums.gradient);
  }

  Iterate evaluate(Matrix theta, bool targets) {
    PassSums sums;
    Vector value = derive(theta, targets, sums);
    return {std::move(theta), std::move(sums.gradient), std::move(value)};
  }

  // The first pass, which also finds the diagonal.
  Iterate begin(Matrix theta) {
    Vector value = derive(theta, true, diagonal, Pass::kDiagonal);
    if (!(diagonal.second.array() < 1e300).all() || !value.allFinite()) throw NonFinite();
    diagonal.first /= double(theta.rows());
    diagonal.second /= double(theta.rows());
    diagonal.curvature.conservativeResize(1);
    return {std::move(theta), std::move(diagonal.gradient), std::move(value)};
  }

  std::shared_ptr<HeavyColumns> heavy_columns(const Plan& plan) {
    if (plan.structure == Structure::kFull) return nullptr;
    return HeavyColumns::find(one_target_, Matrix::Zero(1, cols_ + 1), diagonal, l2_,
                              options_.intercept);
  }

  Preconditioner precondition(const PassSums& sums, const Plan& plan,
                              std::shared_ptr<HeavyColumns> heavy) {
    Preconditioner result(one_target_, plan, {}, sums, options_.intercept, std::move(heavy));
    result.set_penalty(l2_);
    return result;
  }

  Plan plan() const {
    const Plan sampled = plan_preconditioner(one_target_, std::min(budget_ / 2, 60.0), 1, true);
    return sampled.rows < one_target_.rows / 2 && !l2_.isZero(0) ? sampled : Plan{};
  }

  // Moves `now` to the minimum. `gauge` is a preconditioner that does not depend on the columns'
  // units, to judge progress by.
  void iterate(const Preconditioner& preconditioner, const Preconditioner& gauge, const Goal& goal,
               Iterate& now) {
    constexpr double kSamplingError = 4;  // the most by which a sample overstates curvature
    auto& [theta, gradient, value, gaps, converged] = now;
    const Index outputs = gradient.rows();
    const Index window = preconditioner.plan.structure == Structure::kFull ? 1 : 3;
    const double overstatement = kSamplingError * gauge.overstatement();
    std::vector<GapEstimate> history(outputs);
    Matrix step, direction, gauged;
    PassSums product;
    Vector size = Vector::Ones(outputs);
    gaps.resize(outputs);
    for (Index iteration = 0;; ++iteration, ++iterations) {
      preconditioner.apply(gradient, step);
      const Vector earlier = std::exchange(size, row_products(gradient, step));
      if (&gauge != &preconditioner) gauge.apply(gradient, gauged);
      const Vector at_least =
          (&gauge != &preconditioner ? row_products(gradient, gauged) : size) / 2;
      Vector moving(outputs), bound;
      double needed = 0;
      for (Index k = 0; k < outputs; ++k) {
        const double whole = std::max(value[k], 0.0);
        double allowed = std::min(goal.tol, goal.polish_tol) * whole + goal.floor[k];
        gaps[k] = std::max(at_least[k], history[k].remaining(window));
        if (at_least[k] <= 1e-8 * allowed) gaps[k] = at_least[k];
        if (gaps[k] <= allowed && std::isfinite(goal.tol)) {
          if (bound.size() == 0) bound = gauge.gap_bound(gradient, value);
          gaps[k] = std::min({bound[k], std::max(overstatement * at_least[k], gaps[k]), whole});
          allowed = goal.tol * whole + goal.floor[k];
        }
        moving[k] = !(gaps[k] <= allowed);
        gaps[k] = std::min(gaps[k], whole);
        if (moving[k] && iteration >= 6 * window) {
          needed = std::max(needed, history[k].iterations_to_shrink(gaps[k] / allowed, window));
        }
      }
      report_progress(value.cwiseMax(0).sum(), gaps.sum());
      converged = moving.isZero(0);
      // The longer it has run, the less its forecast is believed.
      if (converged || iterations >= goal.max_iter || passes() > budget_ ||
          (needed * passes() > budget_ * budget_ / 8 && passes() > budget_ / 8)) {
        return;
      }
      if (iteration == 0) {
        direction = step;
      } else {
        combine_rows(direction, step, size.cwiseProduct(inverse_or_zero(earlier)), direction);
      }
      const Vector curvature = 2 * derive(direction, false, product);
      const Vector length = moving.cwiseProduct(size).cwiseProduct(inverse_or_zero(curvature));
      combine_rows(theta, theta, -length, direction);
      combine_rows(gradient, gradient, -length, product.gradient);
      for (Index k = 0; k < outputs; ++k) {
        history[k].record(length[k] * size[k] / 2);
        value[k] -= length[k] * size[k] / 2;
      }
    }
  }

  // Projected conjugate gradients on |w|^2 over the null space (Gould, Hribar and Nocedal, 2001).
  // A solve from v with no targets ends at v's projection on that space, so each round is one
  // solve, and a null space of few dimensions needs few rounds.
  bool remove_null_part(const Preconditioner& scaled, Index max_iter, Matrix& theta) {
    constexpr int kRounds = 20;
    const double tol = std::max(options_.tol, kDefaultTol);
    const Index outputs = theta.rows();
    Matrix direction;
    Vector size = Vector::Ones(outputs);
    for (int round = 0; round < kRounds; ++round) {
      Matrix w = theta, scaled_w;
      w.col(cols_).setZero();
      scaled.apply(w, scaled_w);
      const Vector whole = row_products(w, scaled_w);
      Iterate projected = evaluate(std::move(scaled_w), false);
      iterate(scaled, scaled, {kInfinity, 0, 1e-4 * tol * tol * projected.value, max_iter},
              projected);
      if (!projected.converged) return false;
      const Vector earlier = std::exchange(size, row_products(w, projected.theta));
      const Vector moving = (size.array() > 0.1 * tol * whole.array()).cast<double>();
      if (moving.isZero(0)) return true;
      if (round == 0) direction = Matrix::Zero(outputs, cols_ + 1);
      combine_rows(direction, projected.theta, size.cwiseProduct(inverse_or_zero(earlier)),
                   direction);
      const Vector norm = direction.leftCols(cols_).rowwise().squaredNorm();
      const Vector length = row_products(w, direction).cwiseProduct(inverse_or_zero(norm));
      combine_rows(theta, theta, -length.cwiseProduct(moving), direction);
    }
    return false;
  }

 private:
  const Vector& l2_;
  const Options& options_;
  const double budget_;
  const Index cols_;
  LocalObjective one_target_;
  std::shared_ptr<Loss> loss_;
  Pass with_targets_, without_targets_;
};

}  // namespace

Fit solve_by_conjugate_gradient(const Dataset& data, const Vector& l2, const Options& options,
                                const Matrix& start, const IterationPlan& plan) {
  const Index cols = data.cols(), rows = data.rows.count, targets = data.y->cols;
  const bool unpenalised = l2.isZero(0);
  NormalEquations equations(data, l2, options, plan.budget);
  const ColumnStatistics y = column_statistics({data.y, nullptr, data.rows, data.weights});
  Vector null_loss = y.weight / 2 * y.variance;
  if (!options.intercept) null_loss += y.weight / 2 * y.mean.cwiseAbs2();
  const Vector floor = std::min({options.tol, plan.polish_tol, 16 * kEpsilon}) * null_loss.array() +
                       y.weight * (kEpsilon * y.mean).array().square();
  const Goal goal{options.tol, plan.polish_tol, floor, options.max_iter};

  Matrix theta = Matrix::Zero(targets, cols + 1);
  if (start.size() && !unpenalised) {
    theta = start;
    move_origin(theta, equations.shift(), 1);
  } else if (options.intercept) {
    theta.col(cols) = y.mean;
  }
  const Iterate origin = equations.begin(std::move(theta));
  const PassSums& sums = equations.diagonal;
  const Plan structure = equations.plan();
  const auto heavy = equations.heavy_columns(structure);
  const Preconditioner scaled = equations.precondition(sums, structure, heavy);
  const auto descend = [&](const Preconditioner& preconditioner, Index max_iter) {
    Iterate now = origin;
    equations.iterate(preconditioner, scaled,
                      {goal.tol, goal.polish_tol, floor, std::min(max_iter, goal.max_iter)}, now);
    return now;
  };

  // Scaling takes iterates out of the row space, and a weak penalty is slow to bring them back. On
  // wide data whose columns are alike it would gain nothing for that.
  const Eigen::ArrayXd squares = flat(sums.second).head(cols);
  const Eigen::ArrayXd centring = (options.intercept ? 1 / sums.curvature.sum() : 0) *
                                  flat(sums.first).head(cols).array().square();
  Eigen::ArrayXd spread = squares - centring;
  const double largest = spread.maxCoeff();
  if (heavy) spread(heavy->columns).setZero();
  const Eigen::ArrayXd weakness = spread * inverse_or_zero(l2).array();
  const bool keeps_to_rows = unpenalised ? rows <= cols
                                         : (spread > 4 * l2.array()).count() >= rows ||
                                               weakness.sum() > 2.0 * rows * weakness.maxCoeff();
  // Scaled by the penalty alone, iterates from zero never leave the row space. Without one, a block
  // takes them out of it; but so little that it is not seen, if it is heavy enough to be needed.
  const auto descend_in_row_space = [&](Index max_iter) {
    constexpr double kNeedsBlock = 1e6;
    Eigen::ArrayXd level = (l2.array() > 0).select(weakness.maxCoeff() * l2.array(), spread);
    if (unpenalised) level.setConstant(spread.maxCoeff());
    PassSums levelled = sums;
    flat(levelled.second).head(cols) = (squares > 0).select(centring + level, 0);
    const bool block = !unpenalised || largest > kNeedsBlock * spread.maxCoeff();
    return descend(equations.precondition(levelled, {}, block ? heavy : nullptr), max_iter);
  };

  // In exact arithmetic it would end within as many iterations as the rank.
  const Index patience = 1000 + 20 * std::min(rows, cols);
  bool evaluated = false;
  Iterate best = keeps_to_rows && !plan.safely ? descend_in_row_space(patience)
                                               : descend(scaled, goal.max_iter);
  if (unpenalised && !keeps_to_rows && !plan.safely && best.converged) {
    const Index limit = std::min(goal.max_iter, 100 * equations.iterations + 1000);
    const auto adopt = [&](Matrix shorter) {
      if (shorter == best.theta) return true;
      Iterate found = equations.evaluate(std::move(shorter), true);
      if (!((found.value - best.value - options.tol * best.value - floor).maxCoeff() <= 0))
        return false;
      best.gaps += (found.value - best.value).cwiseMax(0);
      best.theta = std::move(found.theta);
      best.value = found.value;
      return evaluated = true;
    };
    if (Matrix shorter = best.theta;
        !(equations.remove_null_part(scaled, limit, shorter) && adopt(shorter))) {
      Iterate unscaled = descend_in_row_space(equations.iterations + limit);
      // Otherwise it ends on a minimum that is not the shortest.
      if (!(unscaled.converged && adopt(std::move(unscaled.theta)))) {
        best.converged = equations.iterations < goal.max_iter &&
                         equations.passes() <= plan.budget && std::isinf(plan.budget);
      }
    }
  }

  const Vector sizes = magnitudes(best.theta, scaled.sizes());
  Fit fit{.theta = std::move(best.theta),
          .solver = "cg",
          .claims = {},
          .passes = equations.passes(),
          .iterations = {equations.iterations},
          .converged = best.converged};
  for (Index t = 0; t < targets; ++t) {
    // The values come from a recurrence, to which each iteration adds one pass's rounding.
    const double drift = kEpsilon * std::sqrt(1.0 + double(equations.iterations)) *
                         (sizes[t] * std::sqrt(2 * origin.value[t]) + origin.value[t]);
    fit.claims.push_back({std::max(best.value[t], 0.0), evaluated ? 0 : drift, best.gaps[t],
                          null_loss[t], sizes[t]});
  }
  move_origin(fit.theta, equations.shift(), -1);
  return fit;
}

}  // namespace lineal
