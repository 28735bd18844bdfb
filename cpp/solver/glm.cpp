#include "solver/glm.hpp"

#include "core/errors.hpp"
#include "reduce/row_products.hpp"
#include "solver/composite/column_problem.hpp"
#include "solver/composite/tall_problems.hpp"
#include "solver/safe_newton.hpp"
#include "solver/separation.hpp"

namespace lineal {

Glm::Glm(Dataset data, std::shared_ptr<const Loss> loss, const Options& options)
    : Solver(loss->outputs, data.cols(), options), data_(std::move(data)), loss_(std::move(loss)) {}

Glm::Glm(std::shared_ptr<Objective> objective, const Options& options)
    : Solver(objective->outputs(), objective->cols, options),
      loss_(objective->loss),
      objective_(std::move(objective)) {}

Objective& Glm::objective() {
  if (!objective_) objective_ = std::make_shared<LocalObjective>(*data_, loss_, options_.intercept);
  return *objective_;
}

CompositeProblem& Glm::composite() {
  if (composite_) return *composite_;
  if (!data_ || plan_composite_glm({*data_, outputs}, options_) == Route::kPasses) {
    objective();
    composite_ = pass_problem(objective_, options_.intercept);
  } else {
    columns_ = std::make_shared<Columns>(*data_, options_.intercept);
    composite_ = column_problem(columns_, data_->y, loss_, options_.intercept);
    ++composite_->passes;
  }
  return *composite_;
}

const ColumnStatistics& Glm::statistics() {
  if (columns_) return columns_->statistics();
  if (!statistics_) statistics_ = data_ ? column_statistics(*data_) : objective_->statistics();
  return *statistics_;
}

Penalty Glm::resolve(const PenaltySpec& spec) {
  return spec.resolve(cols, [&] { return statistics().variance; });
}

Fit Glm::solve_smooth(const Vector& l2, Matrix from) {
  Objective& smooth = objective();
  if (!smooth_) smooth_.emplace(smooth, options_);
  if (from.size()) move_origin(from, smooth.shift, 1);
  const double before = smooth.passes;
  Fit fit = smooth_->solve(l2, std::move(from));
  fit.passes = smooth.passes - before;
  move_origin(fit.theta, smooth.shift, -1);
  return fit;
}

// Gives nothing unless the rows' products cost less than the passes that they save.
std::optional<Fit> Glm::solve_in_row_basis(const Vector& l2, const Matrix& from) {
  if (!data_ || has_no_basis_ || cols <= data_->rows.count || !(l2.minCoeff() > 0)) return {};
  const Vector factors = l2.minCoeff() * l2.cwiseInverse();
  double passes = 1 + (from.size() > 0);
  const bool known = basis_ && multiple_of(factors, basis_->factors()) != 0;
  if (!prefers_row_basis({*data_, outputs}, options_, solves_ahead, known)) return {};
  if (!known) {
    square_.reset();
    basis_ = RowBasis::find(*data_, statistics(), factors, options_.intercept, loss_->outputs);
    if ((has_no_basis_ = !basis_)) return {};
    Options options = options_;
    options.single = false;
    options.route = Route::kAuto;
    square_ = std::make_unique<Glm>(basis_->square(), loss_, options);
    passes += 2;
  }
  square_->start = from.size() ? basis_->reduced(from) : from;
  Fit fit = square_->solve({0, l2.minCoeff(), {}});
  fit.theta = basis_->restored(fit.theta);
  fit.passes = passes;
  Claim& claim = fit.claims[0];
  claim.doubt = basis_->error() * claim.objective;
  claim.magnitude = magnitudes(fit.theta, basis_->sizes()).sum();
  return fit;
}

Fit Glm::solve_composite(const PenaltySpec& spec, const Matrix& from, Penalty& penalty) {
  CompositeProblem& problem = composite();
  problem.resume(from, false);
  penalty = resolve(spec);
  Fit fit = solve_by_working_sets(problem, penalty, options_);
  fit.passes = std::exchange(problem.passes, 0);
  const Vector free = ((penalty.l1 + penalty.l2).array() == 0).cast<double>();
  if (free.any() && !(inseparable_.size() && inseparable_ == free)) {
    Matrix theta = fit.theta;
    move_origin(theta, objective().shift, 1);
    const double before = objective().passes;
    fit.separable = is_separable(objective(), penalty, theta, options_.intercept);
    fit.passes += objective().passes - before;
    if (fit.converged && !fit.separable) inseparable_ = free;
  }
  return fit;
}

Fit Glm::propose(const PenaltySpec& spec, Penalty& penalty) {
  if (data_ && (spec.standardize || (spec.l1 == 0 && spec.l2 == 0))) {
    if (const Index j = Profile(*data_->x, *data_).underflowing; j >= 0) throw Underflow(j);
  }
  Fit fit;
  Matrix from = std::exchange(safe_start_, {});
  if (start.size()) from = start;
  if (spec.is_smooth()) {
    if (from.size() && !options_.intercept) from.col(cols).setZero();
    if (from.size() && loss_->is_softmax()) from.rowwise() -= from.colwise().mean().eval();
    penalty = resolve(spec);
    auto reduced = solve_in_row_basis(penalty.l2, from);
    fit = reduced ? std::move(*reduced) : solve_smooth(penalty.l2, std::move(from));
  } else {
    fit = solve_composite(spec, from, penalty);
  }
  if (loss_->is_softmax()) fit.theta.col(cols).array() -= fit.theta.col(cols).mean();
  return fit;
}

std::optional<Fit> Glm::propose_safely(const Penalty& penalty, const Fit& rejected) {
  Objective& whole = objective();
  Matrix from = rejected.theta;
  move_origin(from, whole.shift, 1);
  Fit fit = solve_by_safe_newton(whole, penalty, options_, from,
                                 whole.null_model(options_.intercept), rejected.stalled);
  move_origin(fit.theta, whole.shift, -1);
  if (loss_->is_softmax()) fit.theta.col(cols).array() -= fit.theta.col(cols).mean();
  if (!fit.converged && !fit.separable && fit.iterations[0] == 0 && penalty.l1.isZero(0)) {
    // Too large for Newton's method: L-BFGS again, on the data itself.
    has_no_basis_ = true;
    return solve_smooth(penalty.l2, fit.theta);
  }
  safe_start_ = fit.theta;
  return fit;
}

Vector Glm::measure(const Matrix& theta) {
  if (data_) return Vector::Constant(1, losses_at(*data_, *loss_, theta).sum());
  Matrix shifted = theta;
  move_origin(shifted, objective_->shift, 1);
  PassSums sums;
  objective_->evaluate(shifted, Pass::kScores, sums);
  return Vector::Constant(1, sums.totals.sum());
}

Glm::Extent Glm::extent() {
  if (data_) return {data_->rows.count, data_->total_weight(), roundoffs(*data_->x).maxCoeff()};
  return {objective_->rows, objective_->best_constant(false).weight,
          objective_->roundoff.maxCoeff()};
}

double Glm::strongest_l1(const PenaltySpec& shape) {
  CompositeProblem& problem = composite();
  return problem.strongest_l1(resolve(shape));
}

}  // namespace lineal
