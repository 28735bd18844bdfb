// Descent that needs neither a step size nor scaled columns.
//
// Columns are centred, and scaled by their curvature. One batch of all rows then takes accelerated
// proximal steps, and smaller batches those of saga.hpp or of sdca.cpp.
#pragma once

#include "descent/batches.hpp"
#include "loss/penalty.hpp"
#include "reduce/statistics.hpp"

namespace lineal {

// Whether the centred rows are few beside the columns that vary, which suits dual steps.
bool has_orthogonal_rows(const ColumnStatistics& statistics, const Dataset& data);

struct DescentProblem {
  const Batches& batches;
  const ColumnStatistics& statistics;  // of all rows seen
  const Penalty& penalty;
  const Matrix& start;
  double mean_weight;

  // If not negative, the batches are the next part of a stream of that many rows so far: nothing is
  // remembered, and the step decays.
  double stream_rows = -1;

  bool is_full_batch() const { return batches.count() == 1 && stream_rows < 0; }
};

class AutomaticDescent {
 public:
  static std::unique_ptr<AutomaticDescent> of(const DescentProblem& problem);
  virtual ~AutomaticDescent() = default;

  // Returns the weighted loss that it met, summed over rows. See textbook_steps for `path`.
  double epoch(double* path) { return batches_.scale * take_steps(path); }

  const Matrix& result() const { return result_; }
  Index steps() const { return batches_.count(); }
  double penalty_value() const { return penalty_.value(result_); }
  double rate() const { return rate_; }  // of the last epoch, in the scaled coordinates

 protected:
  // Columns whose squared mean is over `far` times their variance are centred as they are read.
  AutomaticDescent(const DescentProblem& problem, double far);

  virtual double take_steps(double* path) = 0;
  Pass staged_pass() const {
    return {batches_.staged, shift_.isZero(0) ? Vector() : shift_, outputs_};
  }
  double largest_eigenvalue(const Vector& offset) const;
  Matrix in_user_units(Matrix theta) const;

  const Batches& batches_;
  const Index cols_, outputs_;
  const double row_scale_;
  const Penalty penalty_;
  const bool tied_;  // see tied_step.hpp
  Vector shift_;
  Vector curvature_, metric_;  // of each column and the intercept; metric = 1 / (curvature + l2)
  double row_curvature_;       // of a row's loss
  Matrix theta_, result_;
  double rate_ = 0;
};

// What SAGA and SDCA keep: each row's last residuals, and the mean gradient that those give.
struct GradientTable {
  Matrix residuals, mean;
  bool is_filled = false;

  void expect(Selection order, Index position) const {
    prefetch(&residuals(0, order[std::min(position + 16, order.count - 1)]));
  }
};

// Null unless dual steps suit the problem.
std::unique_ptr<AutomaticDescent> sdca(const DescentProblem& problem);

}  // namespace lineal
