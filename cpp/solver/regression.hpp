// Minimises half the residual sum of squares plus an elastic-net penalty, by the planner's route.
#pragma once

#include <optional>

#include "reduce/columns.hpp"
#include "reduce/read_moments.hpp"
#include "solver/composite/working_set.hpp"
#include "solver/least_squares/row_space.hpp"

namespace lineal {

class Regression final : public Solver {
 public:
  // Needs the data, its moments, or both. See solve_normal_equations for `basis`.
  Regression(std::optional<Dataset> data, std::optional<Moments> moments, const Options& options,
             Matrix basis = {});

  double strongest_l1(const PenaltySpec& shape) override;

  // See ridge_row_products. Later solves under a multiple of this penalty use them again.
  const Matrix& row_products(const PenaltySpec& penalty);

  // The moments, if a solve needed them.
  const std::optional<Moments>& known_moments() const { return moments_; }

 private:
  Fit propose(const PenaltySpec& spec, Penalty& penalty) override;
  std::optional<Fit> propose_safely(const Penalty& penalty, const Fit& rejected) override;
  Vector measure(const Matrix& theta) override;
  Extent extent() override;

  Moments& moments(Precision precision = Precision::kAsStored);
  const ColumnStatistics& statistics();
  Penalty resolve(const PenaltySpec& spec);
  Fit solve_smooth(const PenaltySpec& spec, Penalty& penalty);
  Fit solve_composite(const PenaltySpec& spec, Penalty& penalty);
  std::optional<Fit> solve_smooth_safely(const Vector& l2, const Fit& rejected);
  Fit solve_composite_safely(const Penalty& penalty, const Fit& rejected);
  Dataset of_target(Index target) const;
  void open_problems(const PenaltySpec& spec, bool repeated);

  std::optional<Dataset> data_;
  std::optional<Moments> moments_, rough_moments_;
  const Matrix basis_;
  std::optional<ColumnStatistics> statistics_;
  std::vector<std::unique_ptr<CompositeProblem>> problems_;  // one for each target
  Matrix last_, safe_start_;  // of the iterative solver, and from the safe route
  RowProducts row_products_;
  IterationRecord iterations_;
};

}  // namespace lineal
