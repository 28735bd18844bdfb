// The limited-memory BFGS correction to a preconditioner (Nocedal, 1980).
#pragma once

#include "solver/preconditioner.hpp"

namespace lineal {

// The two-loop recursion runs on inner products, so each stored vector is read twice an iteration.
class Lbfgs {
 public:
  Lbfgs(Index size, Index memory);

  void clear() { order_.clear(); }

  // Records that a step of `length` times `direction` changed the gradient from `before` to
  // `after`.
  void record(const Matrix& direction, double length, const Matrix& before, const Matrix& after);

  // The inverse Hessian times the gradient, which must be the last one recorded if there is any.
  void apply(const Preconditioner& preconditioner, const Matrix& gradient, Matrix& direction);

 private:
  Vector products(const Buffer<double>& stored, const Matrix& v) const;
  void accumulate(const Buffer<double>& stored, const Vector& factors, double scale,
                  const Matrix& from, Matrix& to) const;

  const Index size_, memory_;
  Buffer<double> steps_, changes_;
  Indices order_;            // slots, oldest first
  Matrix step_by_change_;    // by slot, for a step no newer than the change
  Vector step_by_gradient_;  // by slot
  Matrix scratch_;
  double scale_ = 1;
};

}  // namespace lineal
