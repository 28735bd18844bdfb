// Stochastic steps in a first epoch, and from then on SAGA's (Defazio, Bach and Lacoste-Julien,
// 2014), which remember one residual a row and so lose their noise as they converge: the step can
// stay constant, and the L1 step gives exact zeros.
#pragma once

#include "descent/automatic.hpp"

namespace lineal {

class Saga : public AutomaticDescent {
 protected:
  // With `averages`, an epoch's result is the mean of its later iterates, and steps can be longer.
  Saga(const DescentProblem& problem, bool averages);

  virtual double sweep(double* path) = 0;
  double rate_at(Index batch) const;

  // Turns a row's weighted residuals into their change since it was last seen. That change is zero
  // at the optimum, so shortening it for a row too large for the step moves no fixed point.
  void correct(Index row, double* residuals, Index stride, double norm, double rate);

  const double stream_rows_;
  GradientTable table_;
  Index epochs_ = 0;
  double signal_ = kInfinity;  // the square of the average's last move, over that of the noise

 private:
  double take_steps(double* path) final;
  void fit_intercepts();
  void remember_residuals();

  const bool averages_;
  double first_rate_ = 0, last_value_ = kInfinity;
};

// Each batch is one pass over its tiles, and a step on every coefficient.
class SagaByTiles final : public Saga {
 public:
  explicit SagaByTiles(const DescentProblem& problem)
      : Saga(problem, true),
        pass_(staged_pass()),
        norms_(stream_rows_ < 0 ? batches_.data.x->rows : 0) {}

 private:
  double sweep(double* path) override;

  Pass pass_;
  std::vector<float> norms_;
  Matrix average_;
};

// Steps touch only their rows' non-zeros; see saga_rows.cpp.
class SagaByRows final : public Saga {
 public:
  explicit SagaByRows(const DescentProblem& problem);

 private:
  double sweep(double* path) override;
  template <int kOutputs, bool kThresholds>
  double row_steps(double* path);

  Vector rarity_;  // rows over the rows in which a column is stored
};

}  // namespace lineal
