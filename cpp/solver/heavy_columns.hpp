// The few columns whose curvature dwarfs their penalty, or the other columns' curvature: timestamps
// and amounts beside indicators. If they are also nearly dependent, no diagonal scaling reveals it.
// So they are preconditioned as one exact block.
#pragma once

#include "linalg/triangular.hpp"
#include "objective/objective.hpp"

namespace lineal {

// From the sums of a pass with a diagonal.
struct ColumnCurvature {
  Vector mean;     // weighted by curvature; zero without an intercept
  Vector squares;  // about that mean, summed over the outputs
  Vector totals;   // the curvature of each output's intercept

  ColumnCurvature(const PassSums& sums, bool intercept);
};

class HeavyColumns {
 public:
  // Null if there are none. Finding their root takes two passes.
  static std::shared_ptr<HeavyColumns> find(Objective& objective, const Matrix& theta,
                                            const PassSums& sums, const Vector& l2, bool intercept);

  Indices columns;  // rising

  void set_penalty(const Vector& l2);

  // The inverse of the block times their centred gradients; both are outputs x these columns.
  Matrix solve(const Matrix& gradient) const {
    return factor_.solve(gradient.transpose()).transpose();
  }

 private:
  Matrix root_;  // of an average output's Hessian, with full curvature along what is only noise
  Cholesky factor_;
};

}  // namespace lineal
