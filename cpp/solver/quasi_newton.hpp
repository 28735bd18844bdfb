// Minimises cross-entropy + sum of l2[j] w^2 / 2.
//
// L-BFGS on top of a preconditioner that is rebuilt, larger and finer, whenever that is cheaper
// than the passes it should save. Small problems thus get Newton's method, tall ones a Hessian
// from a sample, and wide ones a diagonal. Tall data starts from the solution on an eighth of it.
// Where steps keep overshooting, as on the rare columns of nearly separable data, it follows a
// path down from a stronger penalty.
#pragma once

#include <optional>

#include "solver/preconditioner.hpp"
#include "solver/solver.hpp"

namespace lineal {

class QuasiNewton {
 public:
  QuasiNewton(Objective& objective, const Options& options)
      : objective_(objective), options_(options) {}

  // `start` is in the objective's coordinates, as is the result. If it is empty, the solve goes on
  // from the last one.
  Fit solve(const Vector& l2, Matrix start = {});

 private:
  struct Point {
    Matrix theta;
    PassSums sums;  // the gradient includes the penalty's
    double value = 0;
    bool has_diagonal = false;
  };

  void begin(Matrix start);
  void change_penalty(const Vector& l2);
  Fit descend(const Options& options, bool may_give_up);
  Fit solve_sample() const;
  void evaluate(Point& point, bool diagonal);
  void add_penalty(Point& point, bool diagonal) const;
  void rebuild(const Plan& plan);
  bool needs_diagonal(const Plan& plan) const;
  double search_line(const Matrix& direction, double slope, bool diagonal);
  bool recedes(const Matrix& direction) const;

  Objective& objective_;
  const Options options_;
  Vector l2_;
  Point now_, trial_;
  std::optional<Preconditioner> preconditioner_;
  bool single_ = false;
  double spent_ = 0;  // passes, on earlier stages of this solve
};

}  // namespace lineal
