// Minimises a smooth convex loss + sum of l2[j] w^2 / 2.
//
// L-BFGS (Liu and Nocedal, 1989) on top of a preconditioner that is rebuilt, larger and finer,
// whenever that is cheaper than the passes it should save. Small problems thus get Newton's method,
// tall ones a Hessian from a sample, and wide ones a diagonal. Tall data starts from the solution
// on an eighth of it. Where steps keep overshooting, as on the rare columns of nearly separable
// data, it follows a path down from a stronger penalty.
//
// Its progress tells it when to look for a proof, and only a proof ends it: a bound from the
// gradient, or the decrement of a short step on a Hessian that resolves every direction.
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

  // What the point's gradient and Hessian prove.
  struct Proof {
    double gap = kInfinity;
    bool short_step = false;  // see kShortStep
    bool stale = false;       // a finer Hessian might prove more
    bool drifted = false;     // a fresh one of the same sample size might
    bool unresolved = false;  // none that is made of cross-products would
  };

  enum class Aim {
    kRough,  // a start for another solve, which needs no proof
    kProof,
  };

  class Run;  // of the main loop

  Fit solve(const Vector& l2, Matrix start, Aim aim);
  void begin(Matrix start);
  void change_penalty(const Vector& l2);

  // Gives up, with no parameters, if `may_give_up` and the preconditioner keeps overshooting.
  Fit descend(const Options& options, Aim aim, bool may_give_up);
  Proof prove(const Matrix& direction, double estimate, double allowed);
  bool finds_separation();
  void take_last_step(const Matrix& direction, double decrement, const Proof& proof, Fit& fit);
  Fit solve_sample() const;
  void evaluate(Point& point, bool diagonal);
  void add_penalty(Point& point, bool diagonal) const;
  void rebuild(const Plan& plan);
  double search_line(const Matrix& direction, double slope, bool diagonal);

  Objective& objective_;
  const Options options_;
  Vector l2_;
  Point now_, trial_;
  std::optional<Preconditioner> preconditioner_;
  Matrix built_at_;  // where the preconditioner's curvature was taken
  bool single_ = false;
  double null_loss_ = 0;
  double spent_ = 0;  // passes, on earlier stages of this solve
};

}  // namespace lineal
