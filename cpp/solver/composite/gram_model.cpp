#include "solver/composite/gram_model.hpp"

#include "core/costs.hpp"

#include "linalg/multiply.hpp"

namespace lineal {
namespace {

// Solves r' r x = b with the leading `size` columns of r.
Vector solve_with_root(const Matrix& r, Index size, Vector x) {
  for (Index j = 0; j < size; ++j) x[j] = (x[j] - dot(&r(0, j), x.data(), j)) / r(j, j);
  for (Index j = size - 1; j >= 0; --j) add_scaled(x.data(), -(x[j] /= r(j, j)), &r(0, j), j);
  return x;
}

}  // namespace

double GramModel::polish(Subproblem& problem, double cycles) {
  Vector& w = problem.w;
  Indices active;
  for (Index i = 0; i < w.size(); ++i) {
    if (w[i] != 0 && diagonal_[i] > 0) active.push_back(i);
  }
  Index size = Index(active.size());
  const double cost = cholesky_cycles(double(size)) + kGramEntry * size * size + 3000;
  if (size == 0 || cost > cycles) return 0;

  Matrix system = principal_part(hessian_, active);
  Vector pull(size);
  for (Index a = 0; a < size; ++a) {
    const Shrinkage& penalty = problem.penalty[active[a]];
    const double value = w[active[a]];
    system(a, a) += penalty.l2;
    const double slope = state[active[a]] + penalty.l2 * value + std::copysign(penalty.l1, value);
    pull[a] = -soft_threshold(slope, problem.noise[active[a]] / 8);
  }
  // On dependent columns the jitter makes the step long, and it ends where a coefficient is zero.
  Matrix r = Cholesky::regularised(system, 1e-13).root();
  const Vector before = w;
  for (Index removals = 0; size > 0 && removals < 32 + size / 4; ++removals) {
    const Vector step = solve_with_root(r, size, pull);
    double length = 1;
    Index blocking = -1;
    for (Index a = 0; a < size; ++a) {
      const Shrinkage& penalty = problem.penalty[active[a]];
      const double value = w[active[a]];
      if ((penalty.l1 > 0 || penalty.positive) && value * (value + length * step[a]) < 0) {
        length = -value / step[a];
        blocking = a;
      }
    }
    for (Index a = 0; a < size; ++a) w[active[a]] += length * step[a];
    if (blocking < 0) break;
    check_interrupt();
    w[active[blocking]] = 0;
    pull *= 1 - length;
    std::copy(pull.begin() + blocking + 1, pull.begin() + size, pull.begin() + blocking);
    active.erase(active.begin() + blocking);
    remove_column(r, size--, blocking);
  }
  for (Index i = 0; i < w.size(); ++i) {
    if (problem.penalty[i].positive) w[i] = std::max(w[i], 0.0);
    if (w[i] != before[i]) move(i, w[i] - before[i], state);
  }
  return cost;
}

}  // namespace lineal
