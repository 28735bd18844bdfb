// Minimises any smooth convex loss plus an elastic-net penalty, by the planner's route: a
// generalised linear model. Loss::suits_exact_solvers says what the loss must be.
#pragma once

#include "reduce/columns.hpp"
#include "solver/composite/working_set.hpp"
#include "solver/smooth/quasi_newton.hpp"
#include "solver/smooth/row_basis.hpp"

namespace lineal {

class Glm final : public Solver {
 public:
  Glm(Dataset data, std::shared_ptr<const Loss> loss, const Options& options);

  // For data that is elsewhere.
  Glm(std::shared_ptr<Objective> objective, const Options& options);

  double strongest_l1(const PenaltySpec& shape) override;

 private:
  Fit propose(const PenaltySpec& spec, Penalty& penalty) override;
  std::optional<Fit> propose_safely(const Penalty& penalty, const Fit& rejected) override;
  Vector measure(const Matrix& theta) override;
  Extent extent() override;

  Objective& objective();
  CompositeProblem& composite();
  const ColumnStatistics& statistics();
  Penalty resolve(const PenaltySpec& spec);
  Fit solve_composite(const PenaltySpec& spec, const Matrix& from, Penalty& penalty);
  Fit solve_smooth(const Vector& l2, Matrix from);
  std::optional<Fit> solve_in_row_basis(const Vector& l2, const Matrix& from);

  std::optional<Dataset> data_;
  std::shared_ptr<const Loss> loss_;
  std::shared_ptr<Objective> objective_;
  std::optional<ColumnStatistics> statistics_;
  std::optional<QuasiNewton> smooth_;
  std::unique_ptr<CompositeProblem> composite_;
  std::shared_ptr<Columns> columns_;
  std::unique_ptr<RowBasis> basis_;
  std::unique_ptr<Glm> square_;  // of the basis
  Matrix safe_start_;            // from the safe route
  Vector inseparable_;           // a penalty whose free columns are known not to separate the rows
  bool has_no_basis_ = false;
};

}  // namespace lineal
