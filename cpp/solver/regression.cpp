#include "solver/regression.hpp"

#include "core/errors.hpp"
#include "data/dense.hpp"
#include "data/gram.hpp"
#include "data/one_column.hpp"
#include "data/row_products.hpp"
#include "solver/accelerated.hpp"
#include "solver/column_problem.hpp"
#include "solver/conjugate_gradient.hpp"
#include "solver/normal_equations.hpp"
#include "solver/safe_newton.hpp"
#include "solver/tall_problems.hpp"

namespace lineal {
namespace {

double cycles_of_moments(const Dataset& data) {
  const double width = double(data.cols());
  const double nonzeros = data.x->sparse() ? data.entries_per_row() : width;
  if (40 * width * width > memory_limit()) return kInfinity;
  return data.rows.count * gram_cycles(*data.x, data.cols(), nonzeros, 1) + 12 * width * width;
}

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

bool suits_moments(const Dataset& data) {
  // Each fit then costs a factorisation, where sparse data would have been cheap to iterate on.
  const double cycles =
      cycles_of_moments(data) + (data.x->sparse() ? std::pow(data.cols(), 3) / 8 : 0);
  return data.rows.count > data.cols() && cycles < 40 * pass_cycles(data, 1) + kSmallJob;
}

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
    known =
        compute_moments(*data_, options_.method == Method::kSvd ? Precision::kDouble : precision);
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
  return spec.is_smooth() && options_.method != Method::kProximal ? solve_smooth(spec, penalty)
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
  constexpr double kLargestSide = 6000;  // of an SVD that stands in for iteration
  const double rows = double(data_ ? data_->rows.count : moments_->rows), width = double(cols);
  const bool iterated = rejected.solver == "cg";
  if (!moments_ && iterated &&
      (std::min(rows, width) > kLargestSide ||
       48 * std::min(rows, width) * width > memory_limit() / 4)) {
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
    // Refinement takes a few passes for each solve, and moments that are kept must be exact.
    const bool rough = spec.l2 > 0 && solves_ahead == 0 && cols > kKeptColumns + 16 * outputs &&
                       basis_.size() == 0;
    Moments& known = moments(rough                                  ? Precision::kRough
                             : solves_ahead == 0 && options_.refine ? Precision::kLooseResidual
                                                                    : Precision::kAsStored);
    penalty = resolve(spec);
    return solve_normal_equations(known, data_ ? &*data_ : nullptr, penalty.l2, basis_, options_,
                                  false);
  };
  if (moments_ || rough_moments_ || basis_.size()) return by_moments();

  const Dataset& data = *data_;
  const double m = double(data.rows.count), p = double(cols),
               pass = pass_cycles(data, outputs) + 8 * p * outputs;
  const bool single = data.x->single && !data.x->sparse();
  const double tall_cycles = cycles_of_moments(data) / (single ? 2 : 1) + p * p * p / 24;
  const double wide_cycles = 40 * m * m > memory_limit() ? kInfinity : row_space_cycles(data);
  const bool wide = m <= p && (tall_cycles > kSmallJob / 10 || std::isinf(tall_cycles));
  const double direct = wide ? wide_cycles : tall_cycles;

  // Iteration gets to try when it may well be cheaper, and hands over when it sees that it is not.
  // At the default tolerance, dense data is owed all its digits; least squares, its rank too.
  const bool sparse = data.x->sparse(), exact = !sparse && options_.tol <= kDefaultTol;
  const auto iterate = [&](double budget) {
    IterationPlan plan{budget};
    if (exact) plan.polish_tol = 1e-24;
    if (sparse && options_.tol <= kDefaultTol && pass < kSmallJob)
      plan.polish_tol = 1e-8 * options_.tol;
    penalty = resolve(spec);
    // On wide data, a start from elsewhere need not lie in the row space.
    return solve_by_conjugate_gradient(data, penalty.l2, options_,
                                       start.size() && m > p ? start : last_, plan);
  };
  // A sparse matrix is never traded for a square one that dwarfs it.
  const double side = std::min(m, p);
  const bool affordable = !sparse || side * side < std::max(4 * data.x->entries(), 2.5e7);
  // Along a path the products are made once, and each penalty then costs one factorisation.
  const double saving = last_cycles_ - side * side * side / 24;
  prefers_direct_ |= affordable && saving > 0 && iterated_ + saving * solves_ahead > direct;
  const double worth_iterating = !sparse                      ? 10
                                 : options_.tol > kDefaultTol ? 0.1
                                 : spec.l2 > 0                ? 1
                                                              : 10;
  if (options_.method == Method::kAuto && (sparse || spec.l2 > 0) && !prefers_direct_ &&
      direct > worth_iterating * kSmallJob &&
      direct > (exact             ? 70
                : wide && !sparse ? 35
                                  : 20) *
                   pass) {
    Fit fit = iterate(affordable ? direct / pass : kInfinity);
    if (fit.converged || !affordable || fit.iterations[0] >= options_.max_iter) {
      last_ = fit.theta;
      iterated_ += last_cycles_ = fit.passes * pass;
      return fit;
    }
    passes_ += fit.passes;
    prefers_direct_ = true;
  }
  if (!wide) return by_moments();
  const ColumnStatistics& columns = statistics();
  penalty = resolve(spec);
  if (auto fit = solve_in_row_space(data, columns, penalty.l2, options_, row_products_,
                                    solves_ahead == 0, false))
    return std::move(*fit);
  return iterate(kInfinity);
}

const Matrix& Regression::row_products(const PenaltySpec& spec) {
  if (!data_) throw std::invalid_argument("Row products need the rows.");
  prefers_direct_ = true;
  ++passes_;
  row_products_ = ridge_row_products(*data_, statistics(), resolve(spec).l2, options_);
  return row_products_.products;
}

void Regression::open_problems(const PenaltySpec& spec, bool repeated) {
  // Each solve of a path takes a few passes, of which there may be many more than of moments.
  const bool long_path = data_ && !moments_ && data_->rows.count > cols &&
                         double(cols) * cols < 4 * data_->x->entries() &&
                         cycles_of_moments(*data_) < 2.0 * solves_ahead * pass_cycles(*data_, 1);
  if (!problems_.empty()) {
    if (moments_ || !(long_path || suits_moments(*data_))) return;
    if (start.size() == 0) {
      start.resize(outputs, cols + 1);
      for (Index t = 0; t < outputs; ++t) start.row(t) = problems_[t]->solution();
    }
    problems_.clear();
    repeated = true;
  }
  // One solve takes up to a dozen passes, unless with no L1 penalty there is no small working set.
  const auto worth_moments = [&] {
    if (spec.l1 == 0 && !data_->x->sparse() && data_->rows.count > cols) return true;
    return suits_moments(*data_) &&
           (repeated || outputs > 1 || cols <= kKeptColumns ||
            cycles_of_moments(*data_) <
                (data_->x->sparse() ? 12 : 6) * pass_cycles(*data_, 1) + kSmallJob);
  };
  if (moments_ || long_path || worth_moments()) {
    const auto products = std::make_shared<const Matrix>(moments().products(options_.intercept));
    for (Index t = 0; t < outputs; ++t) {
      problems_.push_back(moment_problem(*moments_, products, t, options_.intercept));
    }
    return;
  }
  const bool tall = !data_->x->sparse() && data_->rows.count > 10 * cols;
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
        options_.method == Method::kProximal ? solve_by_proximal_gradient : solve_by_working_sets;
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
