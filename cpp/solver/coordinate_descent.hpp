// The one coordinate-descent loop: minimises a quadratic model + elastic net over a working set,
// with Anderson extrapolation (Bertrand and Massias, 2021).
//
// A Model has:
//   double curvature(i), gradient(i)   the diagonal, and the slope at the current point
//   void move(i, delta)                follows a change of one coefficient
//   Vector state                       all that move() changes, affine in the coefficients
//   double value(w, state)             the model's change from its starting point
//   double polish(subproblem, cycles)  may solve on the active set; returns the cycles that took
//   double epoch_cycles
#pragma once

#include "core/parallel.hpp"
#include "linalg/triangular.hpp"
#include "solver/duality_gap.hpp"

namespace lineal {

struct Subproblem {
  Vector w;
  std::vector<Shrinkage> penalty;
  Vector noise;  // of each gradient
  double loss;   // at the start
  bool quadratic;
  double target;  // for the gap
  Index max_epochs;
  bool rough;  // the working set is still changing: a few epochs are enough, where they are dear
  bool exact;  // finish with a solve on the active set, if that is cheap

  Index size() const { return w.size(); }
  double penalty_at(const Vector& v) const {
    double total = 0;
    for (Index i = 0; i < v.size(); ++i) total += penalty[i].value(v[i]);
    return total;
  }
};

struct Descent {
  Index epochs = 0;
  bool reached = false;
};

// The affine combination of successive iterates whose combined step is shortest.
inline Vector anderson_weights(const Matrix& iterates, const Vector& scale) {
  const Index steps = iterates.cols() - 1;
  const Matrix moves = scale.asDiagonal() * (iterates.rightCols(steps) - iterates.leftCols(steps));
  const Vector weights = Cholesky(moves.transpose().lazyProduct(moves), 1e-13).solve(Matrix::Ones(steps, 1));
  return weights / weights.sum();
}

template <class Model>
Descent descend(Model& model, Subproblem& problem) {
  constexpr Index kHistory = 5;
  Vector& w = problem.w;
  const Index n = problem.size();
  const Vector scale = Vector::NullaryExpr(n, [&](Index i) { return std::sqrt(std::max(model.curvature(i), 0.0)); });
  Matrix iterates(n, kHistory + 1), states(model.state.size(), kHistory);
  iterates.col(0) = w;
  DualityGap gap;
  Descent result;
  Index stored = 0;
  double unpolished = 0;  // cycles since the last solve on the active set
  while (result.epochs < problem.max_epochs) {
    // The gap is judged by the gradients met on the way, which cost nothing.
    gap.clear();
    bool moved = false;
    for (Index i = 0; i < n; ++i) {
      if (i % 64 == 63 && model.epoch_cycles > 1e7) check_interrupt();
      const double gradient = model.gradient(i), curvature = model.curvature(i);
      gap.add(problem.penalty[i], w[i], gradient, curvature, problem.noise[i]);
      const double next = problem.penalty[i].minimise(w[i], gradient, curvature);
      if (next == w[i]) continue;
      model.move(i, next - w[i]);
      w[i] = next;
      moved = true;
    }
    check_interrupt();
    ++result.epochs;
    const bool polished = unpolished == 0 && result.epochs > 1;
    unpolished += model.epoch_cycles;
    result.reached = !moved || gap.bound(problem.loss, problem.quadratic).gap <= problem.target;
    if (result.reached) {
      if (problem.exact && moved && !polished) model.polish(problem, 4 * unpolished + 1e5);
      break;
    }
    if (model.polish(problem, unpolished) > 0) {
      unpolished = 0;
      stored = 0;
      iterates.col(0) = w;
      continue;
    }
    states.col(stored) = model.state;
    iterates.col(++stored) = w;
    if (stored < kHistory) continue;
    if (const Vector weights = anderson_weights(iterates, scale); weights.allFinite()) {
      Vector next = iterates.rightCols(kHistory).lazyProduct(weights);
      Vector state = states.lazyProduct(weights);
      // A coefficient that is zero, or would pass zero, stays there.
      std::swap(state, model.state);
      for (Index i = 0; i < n; ++i) {
        const Shrinkage& penalty = problem.penalty[i];
        if (next[i] != 0 && next[i] * w[i] <= 0 && (penalty.l1 > 0 || penalty.positive)) {
          model.move(i, -std::exchange(next[i], 0));
        }
      }
      if (model.value(next, model.state) + problem.penalty_at(next) <
          model.value(w, state) + problem.penalty_at(w)) {
        w = next;
      } else {
        std::swap(state, model.state);
      }
    }
    stored = 0;
    iterates.col(0) = w;
  }
  return result;
}

}  // namespace lineal
