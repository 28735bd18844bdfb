// A quadratic model with an explicit Hessian: a coordinate step costs one column of it.
#pragma once

#include "kernels/vectors.hpp"
#include "solver/composite/coordinate_descent.hpp"

namespace lineal {

class GramModel {
 public:
  // Has the slope `gradient` at `w`. Keeps a reference to the Hessian.
  GramModel(const ConstMatrixRef& hessian, const Vector& w, const Vector& gradient)
      : state(gradient),
        epoch_cycles(double(w.size()) * (60 + (w.size() > 1500 ? 0.8 : 0.25) * double(w.size()))),
        hessian_(hessian),
        diagonal_(hessian.diagonal()),
        start_(w),
        start_gradient_(gradient) {}

  Vector state;  // the gradient
  const double epoch_cycles;

  double curvature(Index i) const { return diagonal_[i]; }
  double start_gradient(Index i) const { return start_gradient_[i]; }
  double gradient(Index i, const Vector& at) const { return at[i]; }
  void move(Index i, double delta, Vector& at) const {
    add_scaled(at.data(), delta, hessian_.col(i).data(), at.size());
  }
  void tilt(Index i, double slope) {
    state[i] += slope;
    start_gradient_[i] += slope;
  }
  double value(const Vector& w, const Vector& at) const {
    return (w - start_).dot(at + start_gradient_) / 2;
  }

  // Newton steps on the non-zero coefficients with their signs fixed. One that reaches zero
  // leaves the set. Does nothing if that would take more than about `cycles`.
  double polish(Subproblem& problem, double cycles);

 private:
  ConstMatrixRef hessian_;
  Vector diagonal_, start_, start_gradient_;
};

// A model's intercepts are unpenalised, so they are minimised out in closed form. With
// R'R their Hessian and c_i = R'^-1 (the cross terms of coefficient i), what remains has the
// Hessian H - c'c and the gradient g - c' R'^-1 g_b.
class Intercepts {
  Cholesky factor_;
  Vector pull_;

 public:
  // `cross` is intercepts x coefficients. A zero Hessian stands for no intercepts.
  Intercepts(const Matrix& hessian, const Matrix& cross, const Vector& gradient)
      : factor_(hessian, 1e-11),
        pull_(factor_.solve_transposed_root(gradient)),
        coupling(factor_.solve_transposed_root(cross)) {}

  const Matrix coupling;

  Vector reduced(const Vector& gradient) const {
    return gradient - coupling.transpose().lazyProduct(pull_);
  }

  // The intercepts' step that goes with a step of the coefficients.
  Vector step(const Vector& delta) const {
    return -factor_.solve_root(pull_ + coupling.lazyProduct(delta));
  }
};

}  // namespace lineal
