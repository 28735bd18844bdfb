// Minimises loss + elastic net by proximal Newton steps on working sets (Johnson and Guestrin,
// 2015; Massias, Gramfort and Salmon, 2018), with gap-safe screening (Ndiaye et al., 2017).
// For squared loss the Newton model is exact.
#pragma once

#include "objective/hessian.hpp"
#include "solver/composite/coordinate_descent.hpp"
#include "solver/solver.hpp"

namespace lineal {

// How one layout of the data gives gradients and quadratic models. Scores are theta (x - shift, 1).
class CompositeProblem {
 public:
  virtual ~CompositeProblem() = default;

  std::string name = "cd";
  Index cols = 0;
  bool quadratic = true;
  bool intercept = true;  // as a parameter of theta; moments have none, being centred
  Vector shift;
  Vector mean;       // of the shifted columns, or empty
  Vector curvature;  // a bound for each centred column, and then the intercept
  Matrix null_model;
  double null_loss = 0;
  Vector roundoff;             // Source::roundoff of each column
  double total_curvature = 0;  // a bound, of all rows
  double passes = 0;
  Index first_entrants = 64;  // the most that join an empty working set at once
  bool cheap = true;          // evaluate() is a small job
  bool may_screen = false;    // leaving out columns makes evaluate() cheaper
  bool stale = false;         // the gradient at `point` lacks the screened columns

  // Returns the loss. The gradient is wanted for `columns` and the intercept.
  virtual double evaluate(const Matrix& theta, Selection columns, Matrix& gradient) = 0;

  // May reorder the coordinates, and add others, to suit what it has cached. Their columns include
  // every non-zero one of theta.
  virtual void arrange(std::vector<Coordinate>&) {}

  // Minimises the model at the point last evaluated, and moves `intercepts` to match.
  virtual Descent improve(const Matrix& theta, const Matrix& gradient,
                          const std::vector<Coordinate>& coordinates, Subproblem& subproblem,
                          Vector& intercepts) = 0;

  // The cross-products of [columns 1], weighted by the rows' curvature at theta.
  virtual Matrix products(const Matrix& theta, const Indices& columns) = 0;

  // A rough count for the exact Hessian of a working set, with the passes of a Newton step.
  virtual double hessian_cycles(Index size) const = 0;

  // See Claim::doubt.
  virtual double doubt(const Matrix& /*theta*/) const { return 0; }

  // A hint that the last model predicted the loss badly.
  virtual void sharpen() {}

  // The last point evaluated over every column, from which the next solve can start for free.
  struct Point {
    Matrix theta, gradient;
    double loss = 0;
  } point;
  Matrix earlier_start;  // of the last solve
  double forcing = 1;  // inexact Newton's factor on a subproblem's target: its own estimate of the
                       // gap can be low

  // Moves `point` to `start` (in the user's coordinates), or to the null model if there is none.
  void begin(const Matrix& start, bool positive);

  // Readies `point` for another penalty: as it is, unless `start` is given.
  void resume(const Matrix& start, bool positive);

  // Rounding error of the gradient at theta, over the root of a column's curvature.
  double noise(const Matrix& theta) const;

  // The gap at `point`.
  DualityGap gap(const Penalty& penalty, Selection columns) const;

  // The fit at `point`, whose gap is `gap`. It has converged if `reached` says that the gap is
  // small enough, and what the gap forgave as rounding cannot hide another.
  Fit result(const Penalty& penalty, double gap, bool reached, double allowed);

  // `point` in the user's coordinates.
  Matrix solution() const;

  // See Solver::strongest_l1.
  double strongest_l1(const Penalty& shape);

 private:
  double size_of(Index column) const;  // its norm about zero
  double hidden_gap(const Penalty& penalty, double allowed);

  Indices loose_;
  Matrix loose_products_;
};

// Goes on from problem.point.
Fit solve_by_working_sets(CompositeProblem& problem, const Penalty& penalty,
                          const Options& options);

}  // namespace lineal
