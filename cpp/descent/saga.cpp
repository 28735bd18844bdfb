#include "descent/saga.hpp"

#include "solver/composite/tied_step.hpp"

namespace lineal {

// Centring fills a sparse column, so only mostly full ones get it.
Saga::Saga(const DescentProblem& problem, bool averages)
    : AutomaticDescent(problem, problem.batches.has_sparse_steps()  ? 9
                                : problem.batches.has_sparse_rows() ? 0.5
                                                                    : -1),
      stream_rows_(problem.stream_rows),
      averages_(averages) {
  // A batch's curvature is about the mean's largest eigenvalue plus one row's over the batch size.
  const double trace = std::max(1e-12, curvature_.dot(metric_)), size = double(batches_.size);
  const double shared = batches_.size == 1              ? 0
                        : batches_.data.rows.count < 64 ? trace
                                                        : std::min(trace, largest_eigenvalue({}));
  rate_ = first_rate_ = 1 / (shared * (1 - 1 / size) + 2 * trace / size);
  table_.mean.setZero(outputs_, cols_ + 1);
  if (stream_rows_ >= 0) return;
  table_.residuals.setZero(outputs_, batches_.data.x->rows);
  if (!problem.start.isZero(0)) {
    remember_residuals();  // noisy steps would throw a warm start away
  } else if (batches_.intercept) {
    fit_intercepts();
  }
}

// Roughly, on a sample. Columns that are not centred would share the work, and be slow to undo it.
void Saga::fit_intercepts() {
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

void Saga::remember_residuals() {
  PassSums sums;
  Pass(batches_.data, shift_, outputs_)
      .run(
          theta_, Pass::kGradient,
          [&](const Tile& tile) {
            batches_.loss->derive(tile);
            for (Index i = 0; i < tile.rows.count; ++i) {
              for (Index k = 0; k < outputs_; ++k)
                table_.residuals(k, tile.rows[i]) = tile.scores[k][i];
            }
          },
          sums);
  table_.mean = sums.gradient * (row_scale_ / double(batches_.data.rows.count));
  table_.is_filled = true;
}

double Saga::rate_at(Index batch) const {
  const double size = double(batches_.size), rows = double(batch) * size;
  if (stream_rows_ >= 0) {
    return rate_ * std::pow(1 + (stream_rows_ + rows) / (100 + 4 * size / rate_), -0.6);
  }
  // With no memory to take out its noise, the first epoch ends on short steps.
  if (table_.is_filled) return rate_;
  const double progress = double(averages_ ? batch / 16 * 16 : batch) / double(batches_.count());
  return rate_ * (1 - 0.9 * (averages_ ? std::sqrt(progress) : progress));
}

void Saga::correct(Index row, double* residuals, Index stride, double norm, double rate) {
  const double reach = rate * row_scale_ * row_curvature_ * batches_.data.weight(row) *
                       (norm + metric_[cols_]) / double(batches_.size);
  const double share = reach > 1 ? 1 / reach : 1;
  for (Index k = 0; k < outputs_; ++k) {
    double& r = residuals[k * stride];
    r = share * (table_.residuals.size() ? r - table_.residuals(k, row) : r);
    if (table_.residuals.size()) table_.residuals(k, row) += r;
  }
}

double SagaByTiles::sweep(double* path) {
  const Index count = batches_.count();
  const double remembered = table_.is_filled,
               per_row = row_scale_ / double(batches_.data.rows.count);
  double rate = 0, shrunk_at = 0, total = 0;
  const Pass::Visitor derive = [&](const Tile& tile) {
    for (Index i = 0; i < tile.rows.count && table_.residuals.size(); ++i) {
      prefetch(&table_.residuals(0, tile.rows[i]));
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
  Vector step, threshold = Vector::Zero(cols_ + 1), shrink = Vector::Ones(cols_ + 1);
  const Index unaveraged = table_.is_filled || stream_rows_ >= 0 ? count / 2 : count / 8;
  for (Index batch = 0; batch < count; ++batch) {
    rate = rate_at(batch);
    if (rate != std::exchange(shrunk_at, rate)) {
      step = rate * metric_;
      if (!tied_) {
        threshold.head(cols_) = step.head(cols_).cwiseProduct(penalty_.l1);
        shrink.head(cols_) = (1 + step.head(cols_).cwiseProduct(penalty_.l2).array()).inverse();
      }
    }
    batches_.select(batch, pass_);
    pass_.run(theta_, Pass::kGradient, derive, sums);
    total += sums.totals.sum();
    const double per_batch = row_scale_ / double(batches_.size), counted = batch >= unaveraged;
    const double summed = tied_ ? 0 : counted;
    {
      double* __restrict w = theta_.data();
      double* __restrict mean = table_.mean.data();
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
  if (!table_.is_filled) theta_ = average;
  result_ = in_user_units(average_ = std::move(average));
  return total;
}

double Saga::take_steps(double* path) {
  constexpr double kClearSignal = 3;
  const double total = sweep(path);
  const double value =
      row_scale_ * total / double(batches_.data.rows.count) + penalty_.value(result_);
  if (stream_rows_ >= 0) {
    rate_ = rate_at(batches_.count() - 1);
  } else if (epochs_ > 1 && value > last_value_) {
    rate_ *= 0.6;
  } else if (epochs_ == 0) {
    rate_ *= averages_ ? 0.6 : 1;
  } else if (signal_ < kClearSignal) {  // shorter steps would be less noisy, and get as far
    rate_ *= std::max(0.4, std::sqrt(signal_ / kClearSignal));
  } else {  // a chance rise must not slow the rest of the run
    rate_ = std::min((averages_ && signal_ > 4 * kClearSignal ? 1.5 : 1.15) * rate_,
                     first_rate_ * (batches_.loss->is_quadratic() ? 1 : 2));
  }
  last_value_ = value;
  table_.is_filled = true;
  ++epochs_;
  return total;
}

}  // namespace lineal
