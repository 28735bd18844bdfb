#include "solver/composite/accelerated.hpp"

#include "solver/composite/tied_step.hpp"

namespace lineal {

Accelerated::Accelerated(const Matrix& start, Vector curvature, Vector mean, double lipschitz,
                         Vector tie)
    : curvature_(std::move(curvature)),
      mean_(std::move(mean)),
      tie_(std::move(tie)),
      probe_(start),
      lipschitz_(lipschitz) {
  move_origin(probe_, mean_, 1);
  iterate_ = probe_;
}

Matrix Accelerated::uncentred(Matrix theta) const {
  move_origin(theta, mean_, -1);
  return theta;
}

void Accelerated::step(Matrix gradient, const Penalty& penalty) {
  const Index cols = gradient.cols() - 1;
  if (mean_.size()) gradient.leftCols(cols) -= gradient.col(cols).lazyProduct(mean_.transpose());
  if (last_probe_.size()) {
    const Matrix moved = probe_ - last_probe_;
    const double length = moved.cwiseAbs2().colwise().sum().dot(curvature_);
    const double size = probe_.cwiseAbs2().colwise().sum().dot(curvature_);
    const double seen = flat(moved).dot(flat(gradient) - flat(last_gradient_)) / length;
    if (length > 1e-26 * size && !(seen <= lipschitz_)) {  // too long a step: take it again
      lipschitz_ = std::isfinite(seen) ? 1.5 * seen : 10 * lipschitz_;
      probe_ = last_probe_;
      gradient = last_gradient_;
      iterate_ = last_iterate_;
    } else if (seen < lipschitz_ / 2) {
      lipschitz_ *= 0.95;
    }
  }
  last_iterate_ = iterate_;
  if (tie_.size()) {
    const Vector steps = inverse_or_zero(lipschitz_ * curvature_);
    tied_step(iterate_ = probe_ - gradient * steps.asDiagonal(), steps, tie_, penalty);
  }
  for (Index j = 0; j <= cols && tie_.size() == 0; ++j) {
    const Shrinkage shrinkage = penalty[j];
    for (Index k = 0; k < gradient.rows() && (curvature_[j] > 0 || j < cols); ++k) {
      iterate_(k, j) = shrinkage.minimise(probe_(k, j), gradient(k, j), lipschitz_ * curvature_[j]);
    }
  }
  const Matrix advance = iterate_ - last_iterate_;
  if ((probe_ - iterate_).cwiseProduct(advance).colwise().sum().dot(curvature_) > 0) momentum_ = 1;
  const double earlier =
      std::exchange(momentum_, (1 + std::sqrt(1 + 4 * momentum_ * momentum_)) / 2);
  last_probe_ = std::exchange(probe_, iterate_ + (earlier - 1) / momentum_ * advance);
  last_gradient_ = std::move(gradient);
}

Fit solve_by_proximal_gradient(CompositeProblem& problem, const Penalty& penalty,
                               const Options& options) {
  constexpr Index kStepsPerCheck = 10;
  const Selection all = Selection::all(problem.cols);
  auto& now = problem.point;
  Vector curvature = problem.curvature;
  if (!problem.intercept) curvature[problem.cols] = 0;
  Accelerated descent(now.theta, curvature, problem.mean);
  for (Index steps = 0;;) {
    const double value = now.loss + penalty.value(now.theta);
    const double gap =
        std::min(value, problem.gap(penalty, all).bound(now.loss, problem.quadratic).gap);
    report_progress(value, gap);
    const double allowed = options.allowed_gap(value, problem.null_loss);
    if (gap <= allowed || steps >= options.max_iter) {
      Fit fit = problem.result(penalty, gap, gap <= allowed, allowed);
      fit.solver = "proximal";
      fit.iterations[0] = steps;
      return fit;
    }
    for (const Index end = std::min(steps + kStepsPerCheck, options.max_iter); steps < end;
         ++steps) {
      problem.evaluate(descent.probe(), all, now.gradient);
      descent.step(now.gradient, penalty);
    }
    now.theta = descent.iterate();
    now.loss = problem.evaluate(now.theta, all, now.gradient);
  }
}

}  // namespace lineal
