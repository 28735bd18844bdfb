// Accelerated proximal gradient descent: FISTA (Beck and Teboulle, 2009) with adaptive restart
// (O'Donoghue and Candes, 2015), on centred columns scaled by their curvature.
#pragma once

#include "solver/composite/working_set.hpp"

namespace lineal {

// Takes one gradient a step, and finds its own step size from successive gradients.
class Accelerated {
 public:
  // `curvature` has one entry for each column and the intercept; 0 leaves that parameter alone.
  // `mean` may be empty. `lipschitz` is a first guess at the scaled Hessian's norm. Unless `tie` is
  // empty, the centred intercept stays tie . w.
  Accelerated(const Matrix& start, Vector curvature, Vector mean, double lipschitz = 1,
              Vector tie = {});

  Matrix probe() const { return uncentred(probe_); }  // where the next gradient is wanted
  Matrix iterate() const { return uncentred(iterate_); }
  double step_size() const { return 1 / lipschitz_; }

  void step(Matrix gradient, const Penalty& penalty);

 private:
  Matrix uncentred(Matrix theta) const;

  Vector curvature_, mean_, tie_;
  Matrix probe_, iterate_, last_probe_, last_gradient_, last_iterate_;
  double lipschitz_, momentum_ = 1;
};

// Goes on from problem.point until the duality gap is small.
Fit solve_by_proximal_gradient(CompositeProblem& problem, const Penalty& penalty,
                               const Options& options);

}  // namespace lineal
