#include "solver/regression.hpp"

#include "core/errors.hpp"
#include "design/dense.hpp"
#include "design/one_column.hpp"
#include "reduce/row_products.hpp"
#include "solver/composite/accelerated.hpp"
#include "solver/composite/column_problem.hpp"
#include "solver/composite/tall_problems.hpp"
#include "solver/least_squares/conjugate_gradient.hpp"
#include "solver/least_squares/normal_equations.hpp"
#include "solver/safe_newton.hpp"

namespace lineal {
namespace {

// Makes the fit of one target a part of the fit of all.
void add_target(Fit& all, Index target, Fit one) {
  if (all.theta.rows() == 1) return void(all = std::move(one));
  all.theta.row(target) = one.theta;
  all.solver = one.solver;
  all.claims[target] = one.claims[0];
  all.passes += one.passes;
  all.iterations[target] = one.iterations[0];
  all.converged &= one.converged;
}

Fit empty_fit(Index targets, Index cols) {
  return {.theta = Matrix(targets, cols + 1),
          .solver = {},
          .claims = std::vector<Claim>(targets),
          .iterations = Indices(targets),
          .converged = true};
}

}  // namespace

Regression::Regression(std::optional<Dataset> data, std::optional<Moments> moments,
                       const Options& options, Matrix basis)
    : Solver(data ? data->y->cols : moments->targets(), data ? data->cols() : moments->cols,
             options),
      data_(std::move(data)),
      moments_(std::move(moments)),
      basis_(std::move(basis)) {}

Moments& Regression::moments(Precision precision) {
  if (moments_) return *moments_;
  auto& known = precision == Precision::kRough ? rough_moments_ : moments_;
  if (!known) {
    known = compute_moments(*data_, options_.route == Route::kSvd ? Precision::kDouble : precision);
    ++passes_;
  }
  return *known;
}

const ColumnStatistics& Regression::statistics() {
  if (!statistics_) {
    statistics_ = moments_ ? column_statistics(*moments_) : column_statistics(*data_);
    passes_ += !moments_;
  }
  return *statistics_;
}

Penalty Regression::resolve(const PenaltySpec& spec) {
  return spec.resolve(cols, [&] { return statistics().variance; });
}

Regression::Extent Regression::extent() {
  if (moments_) return {moments_->rows, moments_->weight, moments_->roundoff.maxCoeff()};
  return {data_->rows.count, data_->total_weight(), roundoffs(*data_->x).maxCoeff()};
}

Vector Regression::measure(const Matrix& theta) {
  if (!data_) return moments_->weight / 2 * moments_->squared_errors(theta);
  return losses_at(*data_, *squared_loss(outputs), theta);
}

Dataset Regression::of_target(Index target) const {
  Dataset one = *data_;
  if (outputs > 1) one.y = std::make_shared<OneColumn>(data_->y, target);
  return one;
}

Fit Regression::propose(const PenaltySpec& spec, Penalty& penalty) {
  if (data_ && !moments_ && (spec.standardize || (spec.l1 == 0 && spec.l2 == 0))) {
    // Such a column's coefficient would be huge, and its vanishing squares would make it 0.
    if (const Index j = Profile(*data_->x, *data_).underflowing; j >= 0) throw Underflow(j);
  }
  if (Matrix from = std::exchange(safe_start_, {}); start.size() == 0) start = std::move(from);
  return spec.is_smooth() && options_.route != Route::kProximal ? solve_smooth(spec, penalty)
                                                                : solve_composite(spec, penalty);
}

std::optional<Fit> Regression::propose_safely(const Penalty& penalty, const Fit& rejected) {
  const bool smooth = !penalty.positive && penalty.l1.isZero(0);
  std::optional<Fit> fit = smooth ? solve_smooth_safely(penalty.l2, rejected)
                                  : solve_composite_safely(penalty, rejected);
  if (fit && fit->converged) safe_start_ = fit->theta;
  return fit;
}

std::optional<Fit> Regression::solve_smooth_safely(const Vector& l2, const Fit& rejected) {
  const double rows = double(data_ ? data_->rows.count : moments_->rows), width = double(cols);
  if (!moments_ && rejected.solver == "cg" && is_too_large_for_svd(rows, width)) {
    return solve_by_conjugate_gradient(*data_, l2, options_, {}, {.safely = true});
  }
  if (!moments_ && rows <= width) {
    return solve_in_row_space(*data_, statistics(), l2, options_, row_products_, true, true);
  }
  return solve_normal_equations(moments(Precision::kDouble), data_ ? &*data_ : nullptr, l2, basis_,
                                options_, true);
}

// The rows of the moments' root stand in for the data, with the data's own rounding.
Fit Regression::solve_composite_safely(const Penalty& penalty, const Fit& rejected) {
  Fit all = empty_fit(outputs, cols);
  Matrix root;
  if (moments_) {
    if (data_) passes_ += double(add_root(*moments_, *data_));
    if (moments_->root.size() == 0) moments_->root_from_scatter();
    root = moments_->factor(options_.intercept);
  }
  for (Index t = 0; t < outputs; ++t) {
    const CompositeProblem& problem = *problems_[t];
    const Dataset rows =
        moments_ ? Dataset{matrix_source(root.leftCols(cols)), matrix_source(root.col(cols + t)),
                           Selection::all(root.rows())}
                 : of_target(t);
    Options options = options_;
    options.intercept &= !moments_;
    LocalObjective objective(rows, squared_loss(1), options.intercept);
    Matrix from = rejected.theta.row(t), null_model = problem.null_model;
    if (moments_) {
      const Rounding rounding = moments_->rounding(options_.intercept);
      objective.roundoff = rounding.as_rows().colwise().norm().transpose().cwiseProduct(
          inverse_or_zero(rounding.scale));
      from(0, cols) = null_model(0, cols) = 0;
    }
    move_origin(from, objective.shift, 1);
    Fit fit = solve_by_safe_newton(objective, penalty, options, from, null_model, false);
    if (moments_) {
      fit.theta(0, cols) = problem.null_model(0, cols);
      fit.claims[0].magnitude = magnitudes(fit.theta, moments_->sizes())[0];
      fit.claims[0].doubt =
          rounding_cost(4 * kEpsilon * fit.claims[0].magnitude, fit.objective(), moments_->rows);
      fit.passes = 0;
    }
    move_origin(fit.theta, moments_ ? problem.shift : objective.shift, -1);
    add_target(all, t, std::move(fit));
  }
  return all;
}

Fit Regression::solve_smooth(const PenaltySpec& spec, Penalty& penalty) {
  const auto by_moments = [&] {
    Moments& known =
        moments(moments_precision(cols, outputs, spec, options_, solves_ahead, basis_.size() > 0));
    penalty = resolve(spec);
    return solve_normal_equations(known, data_ ? &*data_ : nullptr, penalty.l2, basis_, options_,
                                  false);
  };
  if (moments_ || rough_moments_ || basis_.size()) return by_moments();

  const Dataset& data = *data_;
  const LeastSquaresPlan plan =
      plan_least_squares({data, outputs}, spec, options_, solves_ahead, iterations_);
  const auto iterate = [&](double budget) {
    penalty = resolve(spec);
    // On wide data, a start from elsewhere need not lie in the row space.
    return solve_by_conjugate_gradient(data, penalty.l2, options_,
                                       start.size() && data.rows.count > cols ? start : last_,
                                       {budget, plan.polish_tol});
  };
  if (plan.iterates) {
    Fit fit = iterate(plan.budget);
    if (fit.converged || std::isinf(plan.budget) || fit.iterations[0] >= options_.max_iter) {
      last_ = fit.theta;
      iterations_.total += iterations_.last = fit.passes * plan.pass;
      return fit;
    }
    passes_ += fit.passes;
    iterations_.given_up = true;
  }
  if (plan.direct == Route::kMoments) return by_moments();
  const ColumnStatistics& columns = statistics();
  penalty = resolve(spec);
  if (auto fit = solve_in_row_space(data, columns, penalty.l2, options_, row_products_,
                                    solves_ahead == 0, false))
    return std::move(*fit);
  return iterate(kInfinity);
}

const Matrix& Regression::row_products(const PenaltySpec& spec) {
  if (!data_) throw std::invalid_argument("Row products need the rows.");
  iterations_.given_up = true;
  ++passes_;
  row_products_ = ridge_row_products(*data_, statistics(), resolve(spec).l2, options_);
  return row_products_.products;
}

void Regression::open_problems(const PenaltySpec& spec, bool repeated) {
  const bool begun = !problems_.empty();
  if (begun && moments_) return;
  const Route route = moments_
                          ? Route::kMoments
                          : plan_composite_least_squares({*data_, 1}, spec, options_, solves_ahead,
                                                         repeated || outputs > 1, begun);
  if (begun) {
    if (route != Route::kMoments) return;
    if (start.size() == 0) {
      start.resize(outputs, cols + 1);
      for (Index t = 0; t < outputs; ++t) start.row(t) = problems_[t]->solution();
    }
    problems_.clear();
  }
  if (route == Route::kMoments) {
    const auto products = std::make_shared<const Matrix>(moments().products(options_.intercept));
    for (Index t = 0; t < outputs; ++t) {
      problems_.push_back(moment_problem(*moments_, products, t, options_.intercept));
    }
    return;
  }
  const bool tall = route == Route::kPasses;
  const auto columns = tall ? nullptr : std::make_shared<Columns>(*data_, options_.intercept);
  if (columns) {
    statistics_ = columns->statistics();
    ++passes_;
  }
  for (Index t = 0; t < outputs; ++t) {
    const Dataset one = of_target(t);
    problems_.push_back(tall ? pass_problem(std::make_shared<LocalObjective>(one, squared_loss(1),
                                                                             options_.intercept),
                                            options_.intercept)
                             : column_problem(columns, one.y, squared_loss(1), options_.intercept));
  }
}

Fit Regression::solve_composite(const PenaltySpec& spec, Penalty& penalty) {
  open_problems(spec, !options_.refine);
  penalty = resolve(spec);
  Fit all = empty_fit(outputs, cols);
  for (Index t = 0; t < outputs; ++t) {
    CompositeProblem& problem = *problems_[t];
    problem.resume(start.size() ? Matrix(start.row(t)) : Matrix(), spec.positive);
    const auto solve =
        options_.route == Route::kProximal ? solve_by_proximal_gradient : solve_by_working_sets;
    Fit fit = solve(problem, penalty, options_);
    fit.passes = std::exchange(problem.passes, 0);
    add_target(all, t, std::move(fit));
  }
  return all;
}

double Regression::strongest_l1(const PenaltySpec& shape) {
  open_problems(shape, true);
  double strongest = 0;
  for (const auto& problem : problems_)
    strongest = std::max(strongest, problem->strongest_l1(resolve(shape)));
  return strongest;
}

}  // namespace lineal
