// Squared loss: picks a solver by the data's shape and density and by the penalty.
#pragma once

#include <optional>

#include "data/columns.hpp"
#include "data/read_moments.hpp"
#include "solver/row_space.hpp"
#include "solver/working_set.hpp"

namespace lineal {

// Tall data of up to this many columns is solved from its moments, which a model can then keep.
constexpr Index kKeptColumns = 256;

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
  double iterated_ = 0, last_cycles_ = 0;  // cycles of all iterative solves, and of the last
  bool prefers_direct_ = false;
};

// Whether the moments of this data cost no more than some dozens of passes over it.
bool suits_moments(const Dataset& data);

}  // namespace lineal
