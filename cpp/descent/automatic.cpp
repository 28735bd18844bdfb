#include "descent/automatic.hpp"

#include "core/random.hpp"
#include "solver/composite/tied_step.hpp"

namespace lineal {

bool has_orthogonal_rows(const ColumnStatistics& statistics, const Dataset& data) {
  double squares = data.weights ? 0 : double(data.rows.count);
  for (Index i = 0; data.weights && i < data.rows.count; ++i) {
    squares += data.weights[data.rows[i]] * data.weights[data.rows[i]];
  }
  const double rows = statistics.weight * statistics.weight / squares;  // as uneven weights count
  const Vector& variance = statistics.variance;
  return variance.sum() * variance.sum() > 1.5 * rows * variance.squaredNorm();
}

AutomaticDescent::AutomaticDescent(const Batches& batches, const ColumnStatistics& statistics,
                                   Penalty penalty, const Matrix& start, double mean_weight,
                                   double stream_rows)
    : batches_(batches),
      cols_(batches.data.cols()),
      outputs_(start.rows()),
      row_scale_(batches.scale / mean_weight),
      stream_rows_(stream_rows),
      penalty_(std::move(penalty)),
      theta_(start),
      result_(start) {
  const Dataset& data = batches.data;
  const bool stream = stream_rows >= 0, full = batches.count() == 1 && !stream;
  const auto mean = statistics.mean.array(), variance = statistics.variance.array();
  const double l2 = penalty_.l2[0], pull = l2 * double(data.rows.count) / double(batches.size);
  const bool sparse = data.x->sparse();
  // Dual steps converge fast under a strong penalty, or if the rows are nearly orthogonal.
  mean_square_ = (variance + double(sparse) * mean.square()).sum();
  const double bound = batches.loss->curvature_bound();
  dual_ = !stream && !full && batches.by_rows() && start.isZero(0) && l2 > 0 &&
          penalty_.l1.isZero(0) && (penalty_.l2.array() == l2).all() && std::isfinite(bound) &&
          (sparse ? batches.scale * bound * mean_square_ < 8 * pull
                  : batches.intercept && has_orthogonal_rows(statistics, data));
  tied_ = !batches.intercept && (full || !sparse || !batches.by_rows()) &&
          (mean.square() / (variance + mean.square() + 1e-300)).sum() > 1;
  const bool centres = batches.intercept || tied_;
  // Centring fills a sparse column, so only mostly full ones get it. Whole-data steps are dense
  // anyway, and centre the gradient instead.
  const double far = full ? 1e4 : !sparse ? -1 : batches.by_rows() ? 9 : 0.5;
  shift_ = is_far_from_origin(mean, variance, far).select(mean, 0);
  if (!centres || (dual_ && sparse)) shift_.setZero();
  const Vector offset = statistics.mean - shift_;
  // Cross-entropy is at its most curved only where the classes are even.
  row_curvature_ = std::min(bound, 1.0) * (batches.loss->is_quadratic() ? 1 : 0.5);
  curvature_.resize(cols_ + 1);
  curvature_ << statistics.variance + double(!(full && centres)) * offset.cwiseAbs2(),
      double(centres);
  // A constant column stands in for the intercept, and must be free to move.
  if (tied_)
    curvature_.head(cols_) = (variance > 0).select(curvature_.head(cols_), 1e-12 * mean.square());
  curvature_ *= batches.scale * row_curvature_;
  metric_ = curvature_;
  metric_.head(cols_) += penalty_.l2;
  metric_ = inverse_or_zero(metric_);
  move_origin(theta_, shift_, 1);
  if (shift_.isZero(0) && !tied_) shift_.resize(0);
  if (full || !batches.by_rows() || tied_) {
    pass_.emplace(batches.staged, shift_.isZero(0) ? Vector() : shift_, outputs_);
  }
  if (full) {
    const Vector centre = centres ? offset : Vector();
    accelerated_.emplace(theta_, curvature_, centre,
                         std::clamp(largest_eigenvalue(centre), 1.0, cols_ + 1.0),
                         tied_ ? statistics.mean : Vector());
    return;
  }

  if (!stream) {
    memory_.setZero(outputs_, data.x->rows);
    mean_gradient_.setZero(outputs_, cols_ + 1);
    rate_ = 1 / pull;
    if (dual_) return;
  }

  // A batch's curvature is about the mean's largest eigenvalue plus one row's over the batch size.
  const double trace = std::max(1e-12, curvature_.dot(metric_)), size = double(batches.size);
  const double shared = batches.size == 1      ? 0
                        : data.rows.count < 64 ? trace
                                               : std::min(trace, largest_eigenvalue({}));
  rate_ = first_rate_ = 1 / (shared * (1 - 1 / size) + 2 * trace / size);
  if (!pass_) rarity_.setOnes(cols_);
  if (batches.by_rows() && data.x->sparse()) {
    rarity_.setZero();
    LineReader read_line(data.x->sparse()->by_row());
    for (Index i = 0; i < data.rows.count; ++i)
      read_line(data.rows[i]).for_each([&](Index j, double) { ++rarity_[j]; });
    rarity_ = double(data.rows.count) * inverse_or_zero(rarity_);
    if (shift_.size()) rarity_ = (shift_.array() != 0).select(1, rarity_);
  }
  if (stream) return;
  norms_.resize(data.x->rows);
  if (!start.isZero(0)) {
    remember_residuals();  // noisy steps would throw a warm start away
  } else if (batches.intercept) {
    fit_intercepts();
  }
}

// Roughly, on a sample. Columns that are not centred would share the work, and be slow to undo it.
void AutomaticDescent::fit_intercepts() {
  const Dataset sample = batches_.data.with_rows(spread_sample(batches_.data.rows, 512));
  const double curvature = std::min(batches_.loss->curvature_bound(), 1.0) * sample.total_weight();
  Matrix residuals(sample.rows.count, outputs_);
  for (int round = batches_.loss->is_quadratic() ? 1 : 4; round > 0 && curvature > 0; --round) {
    for_each_tile(sample, outputs_, &theta_(0, cols_), [&](const Tile& tile) {
      batches_.loss->derive(tile);
      tile.store_scores(residuals);
    });
    theta_.col(cols_) -= residuals.colwise().sum().transpose() / curvature;
  }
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

void AutomaticDescent::remember_residuals() {
  PassSums sums;
  Pass(batches_.data, shift_, outputs_)
      .run(
          theta_, Pass::kGradient,
          [&](const Tile& tile) {
            batches_.loss->derive(tile);
            for (Index i = 0; i < tile.rows.count; ++i) {
              for (Index k = 0; k < outputs_; ++k) memory_(k, tile.rows[i]) = tile.scores[k][i];
            }
          },
          sums);
  mean_gradient_ = sums.gradient * (row_scale_ / double(batches_.data.rows.count));
  remembers_ = true;
}

double AutomaticDescent::rate_at(Index batch) const {
  const double size = double(batches_.size), rows = double(batch) * size;
  if (stream_rows_ >= 0) {
    return rate_ * std::pow(1 + (stream_rows_ + rows) / (100 + 4 * size / rate_), -0.6);
  }
  // With no memory to take out its noise, the first epoch ends on short steps.
  if (remembers_) return rate_;
  const double progress = double(pass_ ? batch / 16 * 16 : batch) / double(batches_.count());
  return rate_ * (1 - 0.9 * (pass_ ? std::sqrt(progress) : progress));
}

void AutomaticDescent::correct(Index row, double* residuals, Index stride, double norm,
                               double rate) {
  const double reach = rate * row_scale_ * row_curvature_ * batches_.data.weight(row) *
                       (norm + metric_[cols_]) / double(batches_.size);
  const double share = reach > 1 ? 1 / reach : 1;
  for (Index k = 0; k < outputs_; ++k) {
    double& r = residuals[k * stride];
    r = share * (memory_.size() ? r - memory_(k, row) : r);
    if (memory_.size()) memory_(k, row) += r;
  }
}

Matrix AutomaticDescent::in_user_units(Matrix theta) const {
  move_origin(theta, shift_, -1);
  if (tied_) theta.col(cols_).setZero();
  return theta;
}

double AutomaticDescent::full_step(double* path) {
  PassSums sums;
  pass_->run(
      accelerated_->probe(), Pass::kGradient,
      [&](const Tile& tile) { batches_.loss->derive(tile); }, sums);
  accelerated_->step(sums.gradient * (row_scale_ / double(batches_.size)), penalty_);
  result_ = in_user_units(accelerated_->iterate());
  rate_ = accelerated_->step_size();
  if (path) std::copy_n(result_.data(), result_.size(), path);
  return sums.totals.sum();
}

double AutomaticDescent::steps_by_tiles(double* path) {
  const Index count = batches_.count();
  const double remembered = remembers_, per_row = row_scale_ / double(batches_.data.rows.count);
  double rate = 0, shrunk_at = 0, total = 0;
  const Pass::Visitor derive = [&](const Tile& tile) {
    for (Index i = 0; i < tile.rows.count && memory_.size(); ++i) {
      prefetch(&memory_(0, tile.rows[i]));
      prefetch(&norms_[tile.rows[i]]);
    }
    batches_.loss->derive(tile);
    double* norm = tile.scores[outputs_];
    if (epochs_ == 0) {
      std::fill_n(norm, tile.padded(), 0.0);
      tile.x->add_square_norms(metric_.data(), norm);
    }
    for (Index i = 0; i < tile.rows.count; ++i) {
      const Index row = tile.rows[i];
      if (epochs_ == 0 && !norms_.empty()) norms_[row] = float(norm[i]);
      correct(row, tile.scores[0] + i, tile.scores.stride, epochs_ ? norms_[row] : norm[i], rate);
    }
  };
  PassSums sums;
  Matrix average = Matrix::Zero(outputs_, cols_ + 1);
  if (mean_gradient_.size() == 0) mean_gradient_ = average;
  Vector step, threshold = Vector::Zero(cols_ + 1), shrink = Vector::Ones(cols_ + 1);
  const Index unaveraged = remembers_ || stream_rows_ >= 0 ? count / 2 : count / 8;
  for (Index batch = 0; batch < count; ++batch) {
    rate = rate_at(batch);
    if (rate != std::exchange(shrunk_at, rate)) {
      step = rate * metric_;
      if (!tied_) {
        threshold.head(cols_) = step.head(cols_).cwiseProduct(penalty_.l1);
        shrink.head(cols_) = (1 + step.head(cols_).cwiseProduct(penalty_.l2).array()).inverse();
      }
    }
    batches_.select(batch, *pass_);
    pass_->run(theta_, Pass::kGradient, derive, sums);
    total += sums.totals.sum();
    const double per_batch = row_scale_ / double(batches_.size), counted = batch >= unaveraged;
    const double summed = tied_ ? 0 : counted;
    {
      double* __restrict w = theta_.data();
      double* __restrict mean = mean_gradient_.data();
      double* __restrict sum = average.data();
      for_each_parameter(
          outputs_, cols_ + 1, [&, change = sums.gradient.data()](Index at, Index j) {
            const double gradient = per_batch * change[at] + remembered * mean[at];
            w[at] = soft_threshold(w[at] - step[j] * gradient, threshold[j]) * shrink[j];
            mean[at] += per_row * change[at];
            sum[at] += summed * w[at];
          });
    }
    if (tied_) {
      tied_step(theta_, step, shift_, penalty_);
      average += counted * theta_;
    }
    if (path) path = std::copy_n(in_user_units(theta_).data(), theta_.size(), path);
  }
  average = (theta_.array() == 0).select(0, average / double(count - unaveraged));
  if (tied_ && !penalty_.l1.isZero(0)) average = theta_;  // those zeros would break the tie
  const auto size = [&](const Matrix& v) { return v.colwise().squaredNorm().dot(curvature_); };
  if (average_.size()) signal_ = size(average - average_) / (size(theta_ - average) + 1e-300);
  if (!remembers_) theta_ = average;
  result_ = in_user_units(average_ = std::move(average));
  return total;
}

double AutomaticDescent::epoch(double* path) {
  constexpr double kClearSignal = 3;
  if (accelerated_) return batches_.scale * full_step(path);
  if (dual_)
    return batches_.scale *
           (batches_.is_scalar() ? dual_steps<One>(path) : dual_steps<Index>(path));
  const double total = pass_ ? steps_by_tiles(path) : steps_by_rows(path);
  const double value =
      row_scale_ * total / double(batches_.data.rows.count) + penalty_.value(result_);
  if (stream_rows_ >= 0) {
    rate_ = rate_at(batches_.count() - 1);
  } else if (epochs_ > 1 && value > last_value_) {
    rate_ *= 0.6;
  } else if (epochs_ == 0) {
    rate_ *= pass_ ? 0.6 : 1;
  } else if (signal_ < kClearSignal) {  // shorter steps would be less noisy, and get as far
    rate_ *= std::max(0.4, std::sqrt(signal_ / kClearSignal));
  } else {  // a chance rise must not slow the rest of the run
    rate_ = std::min((pass_ && signal_ > 4 * kClearSignal ? 1.5 : 1.15) * rate_,
                     first_rate_ * (batches_.loss->is_quadratic() ? 1 : 2));
  }
  last_value_ = value;
  remembers_ = true;
  ++epochs_;
  return batches_.scale * total;
}

}  // namespace lineal
