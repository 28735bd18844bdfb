// Cross-entropy: picks a solver by the data's shape and density and by the penalty.
#pragma once

#include "data/columns.hpp"
#include "solver/quasi_newton.hpp"
#include "solver/row_basis.hpp"
#include "solver/working_set.hpp"

namespace lineal {

class Classification final : public Solver {
 public:
  Classification(Dataset data, std::shared_ptr<const Loss> loss, const Options& options);

  // For data that is elsewhere.
  Classification(std::shared_ptr<Objective> objective, const Options& options);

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
  std::unique_ptr<Classification> square_;  // of the basis
  Matrix safe_start_;                       // from the safe route
  Vector inseparable_;  // a penalty whose free columns are known not to separate the classes
  bool has_no_basis_ = false;
};

}  // namespace lineal
