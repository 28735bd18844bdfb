// The one coordinate-descent loop: minimises a quadratic model + elastic net over a working set,
// with Anderson extrapolation (Bertrand and Massias, 2021).
//
// A Model has:
//   Vector state                       all that depends on the coefficients, and affinely
//   double curvature(i)                the diagonal
//   double gradient(i, state), start_gradient(i)
//   void move(i, delta, state)         follows a change of one coefficient
//   void tilt(i, slope)                adds to one gradient
//   double value(w, state)             the model's change from its starting point
//   double polish(subproblem, cycles)  may solve on the active set; returns the cycles that took
//   double epoch_cycles
// and may have blocks of coefficients that move together; see ResidualModel::step_block.
#pragma once

#include <numeric>

#include "core/parallel.hpp"
#include "core/random.hpp"
#include "linalg/triangular.hpp"
#include "solver/composite/duality_gap.hpp"

namespace lineal {

inline double total_penalty(const std::vector<Shrinkage>& penalty, const Vector& w) {
  double total = 0;
  for (Index i = 0; i < w.size(); ++i) total += penalty[i].value(w[i]);
  return total;
}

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

  Vector trend{};  // a first move to try: along a path, the one from the last solution but one
  double unpolished = 0;  // cycles of epochs, on any model, since the last solve on the active set

  Index size() const { return w.size(); }
  double penalty_at(const Vector& v) const { return total_penalty(penalty, v); }
};

struct Descent {
  Index epochs = 0;
  bool reached = false;
  double cycles = 0;
};

// Cross-entropy's curvature holds only while the scores move a little, and a Newton step on a rare
// class or column would go far beyond. So a coefficient is tied to its start by a spring, just
// stiff enough that its own step moves a score by kReach, given the `size(i)` of its column's
// values. The springs vanish with the gradient, which keeps Newton's rate.
template <class Model, class Size>
void damp_long_steps(Model& model, Subproblem& problem, Size&& size) {
  constexpr double kReach = 4;
  for (Index i = 0; i < problem.size(); ++i) {
    Shrinkage& penalty = problem.penalty[i];
    const double w = problem.w[i];
    const double stiffness = penalty.steepness(w, model.start_gradient(i)) * size(i) / kReach -
                             (model.curvature(i) + penalty.l2);
    if (!(stiffness > 0)) continue;
    penalty.l2 += stiffness;
    model.tilt(i, -stiffness * w);
  }
}

// The affine combination of successive iterates whose combined step is shortest.
inline Vector anderson_weights(const Matrix& iterates, const Vector& scale) {
  const Index steps = iterates.cols() - 1;
  const Matrix moves = scale.asDiagonal() * (iterates.rightCols(steps) - iterates.leftCols(steps));
  const Vector weights =
      Cholesky(moves.transpose().lazyProduct(moves), 1e-13).solve(Matrix::Ones(steps, 1));
  return weights / weights.sum();
}

// The model has been moved to `next`. Keeps that if it is better, and else goes back to `state`.
// A coefficient that is zero, or would pass zero, stays there.
template <class Model>
void try_jump(Model& model, Subproblem& problem, Vector next, Vector state) {
  for (Index i = 0; i < next.size(); ++i) {
    const Shrinkage& penalty = problem.penalty[i];
    if (next[i] != 0 && next[i] * problem.w[i] <= 0 && (penalty.l1 > 0 || penalty.positive)) {
      model.move(i, -std::exchange(next[i], 0), model.state);
    }
  }
  if (model.value(next, model.state) + problem.penalty_at(next) <
      model.value(problem.w, state) + problem.penalty_at(problem.w)) {
    problem.w = std::move(next);
  } else {
    model.state = std::move(state);
  }
}

template <class Model>
Descent descend(Model& model, Subproblem& problem) {
  constexpr Index kHistory = 5;
  Vector& w = problem.w;
  const Index n = problem.size();
  const Vector scale =
      Vector::NullaryExpr(n, [&](Index i) { return std::sqrt(std::max(model.curvature(i), 0.0)); });
  if (const Vector trend = std::exchange(problem.trend, Vector()); trend.size()) {
    Vector state = model.state;
    for (Index i = 0; i < n; ++i) {
      if (trend[i] != 0) model.move(i, trend[i], model.state);
    }
    try_jump(model, problem, w + trend, std::move(state));
  }
  Matrix iterates(n, kHistory + 1), states(model.state.size(), kHistory);
  iterates.col(0) = w;
  DualityGap gap;
  Descent result;
  Index stored = 0;
  // On long, weakly coupled columns a fresh order converges fastest. Extrapolation needs a fixed
  // one.
  const bool shuffles = model.epoch_cycles > 3e6 && model.state.size() > 2 * n;
  Indices order(n);
  std::iota(order.begin(), order.end(), 0);
  Random random(n);
  double& unpolished = problem.unpolished;
  while (result.epochs < problem.max_epochs) {
    // The gap is judged by the gradients met on the way, which cost nothing.
    gap.clear();
    bool moved = false;
    if (shuffles && result.epochs < 2 * kHistory) random.shuffle(order.data(), n);
    for (const Index i : order) {
      if (i % 64 == 63 && model.epoch_cycles > 1e7) check_interrupt();
      if constexpr (requires { model.in_block(i); }) {
        if (model.in_block(i)) {
          moved |= model.step_block(i, problem, gap);
          continue;
        }
      }
      const double gradient = model.gradient(i, model.state), curvature = model.curvature(i);
      gap.add(problem.penalty[i], w[i], gradient, curvature, problem.noise[i]);
      const double next = problem.penalty[i].minimise(w[i], gradient, curvature);
      if (next == w[i]) continue;
      model.move(i, next - w[i], model.state);
      w[i] = next;
      moved = true;
    }
    check_interrupt();
    ++result.epochs;
    const bool polished = unpolished == 0 && result.epochs > 1;
    unpolished += model.epoch_cycles;
    result.cycles += model.epoch_cycles;
    result.reached = !moved || gap.bound(problem.loss, problem.quadratic).gap <= problem.target;
    if (result.reached) {
      if (problem.exact && moved && !polished) model.polish(problem, 4 * unpolished + 1e5);
      break;
    }
    if (const double cycles = model.polish(problem, unpolished); cycles > 0) {
      result.cycles += cycles;
      unpolished = 0;
      stored = 0;
      iterates.col(0) = w;
      continue;
    }
    states.col(stored) = model.state;
    iterates.col(++stored) = w;
    if (stored < kHistory) continue;
    if (const Vector weights = anderson_weights(iterates, scale); weights.allFinite()) {
      Vector state = std::exchange(model.state, Vector(states.lazyProduct(weights)));
      try_jump(model, problem, iterates.rightCols(kHistory).lazyProduct(weights), std::move(state));
    }
    stored = 0;
    iterates.col(0) = w;
  }
  return result;
}

}  // namespace lineal
