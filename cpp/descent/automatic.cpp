#include "descent/automatic.hpp"

#include "core/random.hpp"
#include "descent/saga.hpp"
#include "solver/composite/accelerated.hpp"

namespace lineal {
namespace {

// Without an intercept, columns far from zero are centred all the same, if the steps are dense.
bool ties_intercept(const DescentProblem& problem) {
  const auto squares = problem.statistics.mean.array().square();
  return !problem.batches.intercept &&
         (problem.is_full_batch() || !problem.batches.has_sparse_steps()) &&
         (squares / (problem.statistics.variance.array() + squares + 1e-300)).sum() > 1;
}

// FISTA on the whole data. Its steps are dense anyway, and centre the gradient.
class FullBatch final : public AutomaticDescent {
 public:
  explicit FullBatch(const DescentProblem& problem)
      : AutomaticDescent(problem, 1e4), pass_(staged_pass()) {
    Vector centre = batches_.intercept || tied_ ? problem.statistics.mean : Vector();
    if (centre.size() && shift_.size()) centre -= shift_;
    accelerated_.emplace(theta_, curvature_, centre,
                         std::clamp(largest_eigenvalue(centre), 1.0, cols_ + 1.0),
                         tied_ ? problem.statistics.mean : Vector());
  }

 private:
  double take_steps(double* path) override {
    PassSums sums;
    pass_.run(
        accelerated_->probe(), Pass::kGradient,
        [&](const Tile& tile) { batches_.loss->derive(tile); }, sums);
    accelerated_->step(sums.gradient * (row_scale_ / double(batches_.size)), penalty_);
    result_ = in_user_units(accelerated_->iterate());
    rate_ = accelerated_->step_size();
    if (path) std::copy_n(result_.data(), result_.size(), path);
    return sums.totals.sum();
  }

  Pass pass_;
  std::optional<Accelerated> accelerated_;
};

}  // namespace

bool has_orthogonal_rows(const ColumnStatistics& statistics, const Dataset& data) {
  double squares = data.weights ? 0 : double(data.rows.count);
  for (Index i = 0; data.weights && i < data.rows.count; ++i) {
    squares += data.weights[data.rows[i]] * data.weights[data.rows[i]];
  }
  const double rows = statistics.weight * statistics.weight / squares;  // as uneven weights count
  const Vector& variance = statistics.variance;
  return variance.sum() * variance.sum() > 1.5 * rows * variance.squaredNorm();
}

std::unique_ptr<AutomaticDescent> AutomaticDescent::of(const DescentProblem& problem) {
  if (problem.is_full_batch()) return std::make_unique<FullBatch>(problem);
  if (auto dual = sdca(problem)) return dual;
  if (problem.batches.by_rows() && !ties_intercept(problem))
    return std::make_unique<SagaByRows>(problem);
  return std::make_unique<SagaByTiles>(problem);
}

AutomaticDescent::AutomaticDescent(const DescentProblem& problem, double far)
    : batches_(problem.batches),
      cols_(batches_.data.cols()),
      outputs_(problem.start.rows()),
      row_scale_(batches_.scale / problem.mean_weight),
      penalty_(problem.penalty),
      tied_(ties_intercept(problem)),
      // Cross-entropy is at its most curved only where the classes are even.
      row_curvature_(std::min(batches_.loss->curvature_bound(), 1.0) *
                     (batches_.loss->is_quadratic() ? 1 : 0.5)),
      theta_(problem.start),
      result_(problem.start) {
  const auto mean = problem.statistics.mean.array(), variance = problem.statistics.variance.array();
  const bool centres = batches_.intercept || tied_;
  shift_ = is_far_from_origin(mean, variance, far).select(double(centres) * mean, 0);
  const double uncentred = !(problem.is_full_batch() && centres);
  curvature_.resize(cols_ + 1);
  curvature_ << (variance + uncentred * (mean - shift_.array()).square()).matrix(), double(centres);
  // A constant column stands in for the intercept, and must be free to move.
  if (tied_)
    curvature_.head(cols_) = (variance > 0).select(curvature_.head(cols_), 1e-12 * mean.square());
  curvature_ *= batches_.scale * row_curvature_;
  metric_ = curvature_;
  metric_.head(cols_) += penalty_.l2;
  metric_ = inverse_or_zero(metric_);
  move_origin(theta_, shift_, 1);
  if (shift_.isZero(0) && !tied_) shift_.resize(0);
}

// By power iteration on a sample, which errs on the high side. The columns are taken less `offset`.
double AutomaticDescent::largest_eigenvalue(const Vector& offset) const {
  const Dataset& data = batches_.data;
  Dataset sample = data.with_rows(
      spread_sample(data.rows, std::max<Index>(512, std::min<Index>(batches_.size, 4096))));
  sample.y = nullptr;
  const auto loss = squared_loss(1);
  const Vector root = (batches_.scale * row_curvature_ * metric_).cwiseSqrt();
  Pass pass(sample.staged(), shift_, 1);
  PassSums sums;
  Random random(1);
  Vector v = Vector::NullaryExpr(cols_ + 1, [&] { return random.uniform() - 0.3; });
  for (int round = 0; round < 6; ++round) {
    Matrix direction = root.cwiseProduct(v.normalized()).transpose();
    move_origin(direction, offset, -1);
    pass.run(direction, Pass::kGradient, [&](const Tile& tile) { loss->derive(tile); }, sums);
    flat(sums.gradient).head(offset.size()) -= sums.gradient(0, cols_) * offset;
    v = root.cwiseProduct(flat(sums.gradient)) / (sample.total_weight() + 1e-300);
  }
  return v.allFinite() ? v.norm() : kInfinity;
}

Matrix AutomaticDescent::in_user_units(Matrix theta) const {
  move_origin(theta, shift_, -1);
  if (tied_) theta.col(cols_).setZero();
  return theta;
}

}  // namespace lineal
