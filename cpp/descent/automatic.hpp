// Descent that needs neither a step size nor scaled columns.
//
// Columns are centred, and scaled by their curvature. One batch of all rows takes accelerated
// steps. Smaller batches take stochastic steps in a first epoch, and from then on SAGA's (Defazio,
// Bach and Lacoste-Julien, 2014), which remember one residual a row and so lose their noise as they
// converge: the step can stay constant, and the L1 step gives exact zeros.
#pragma once

#include "descent/batches.hpp"
#include "reduce/statistics.hpp"
#include "solver/composite/accelerated.hpp"

namespace lineal {

// Whether the centred rows are few beside the columns that vary, which suits dual steps.
bool has_orthogonal_rows(const ColumnStatistics& statistics, const Dataset& data);

class AutomaticDescent {
 public:
  // `statistics` are of all rows seen. If `stream_rows` is not negative, the batches are the next
  // part of a stream of that many rows so far: nothing is remembered, and the step decays.
  AutomaticDescent(const Batches& batches, const ColumnStatistics& statistics, Penalty penalty,
                   const Matrix& start, double mean_weight, double stream_rows);

  // Returns the weighted loss that it met, summed over rows. See textbook_steps for `path`.
  double epoch(double* path);

  const Matrix& result() const { return result_; }
  Index steps() const { return batches_.count(); }
  double penalty_value() const { return penalty_.value(result_); }
  double rate() const { return rate_; }  // of the last epoch, in the scaled coordinates

 private:
  double largest_eigenvalue(const Vector& offset) const;
  void fit_intercepts();
  void remember_residuals();
  double rate_at(Index batch) const;
  double full_step(double* path);
  double steps_by_tiles(double* path);
  double steps_by_rows(double* path);
  template <class Count>
  double dual_steps(double* path);
  template <int kOutputs, bool kThresholds>
  double row_steps(double* path);
  Matrix in_user_units(Matrix theta) const;
  void expect_memory(Selection order, Index position) const {
    prefetch(&memory_(0, order[std::min(position + 16, order.count - 1)]));
  }

  // Turns a row's weighted residuals into their change since it was last seen. That change is zero
  // at the optimum, so shortening it for a row too large for the step moves no fixed point.
  void correct(Index row, double* residuals, Index stride, double norm, double rate);

  const Batches& batches_;
  const Index cols_, outputs_;
  const double row_scale_, stream_rows_;
  Penalty penalty_;
  Vector shift_;
  Vector curvature_, metric_;  // of each column and the intercept; metric = 1 / (curvature + l2)
  Vector rarity_;              // rows over the rows in which a sparse column is stored
  double row_curvature_, mean_square_;  // of a row's loss, and of its length
  Matrix theta_, average_, result_;
  double signal_ = kInfinity;  // the square of the average's last move, over that of the noise
  Matrix memory_, mean_gradient_;
  std::vector<float> norms_;
  std::optional<Accelerated> accelerated_;
  std::optional<Pass> pass_;
  Index epochs_ = 0;
  bool remembers_ = false, dual_ = false;
  bool tied_ = false;  // see tied_step.hpp
  double rate_ = 0, first_rate_ = 0, last_value_ = kInfinity;
};

}  // namespace lineal
