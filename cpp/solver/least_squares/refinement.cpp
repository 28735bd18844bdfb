#include "solver/least_squares/refinement.hpp"

#include "core/parallel.hpp"
#include "kernels/compensated.hpp"
#include "objective/objective.hpp"

namespace lineal {
namespace {

// Half the residual sums of squares, and the products of the residuals with [X - origin, 1].
PassSums compensated_pass(const Dataset& data, const Matrix& theta, const Vector& origin) {
  using Sum = Compensated<Doubles>;
  constexpr Index kRows = 64, kVectors = kRows / kLanes;
  const Index cols = data.cols(), outputs = theta.rows();
  const Index tasks = task_count(6.0 * data.rows.count * theta.size());
  std::vector<std::vector<Sum>> sums(tasks, std::vector<Sum>(theta.size()));
  Matrix totals = Matrix::Zero(outputs, tasks);
  parallel_ranges(data.rows.count, tasks, [&](Index task, Index begin, Index end) {
    Matrix x = Matrix::Zero(kRows, cols + 1);
    x.col(cols).setOnes();
    TileSpace space;
    for (Index at = begin; at < end; at += kRows) {
      check_interrupt();
      const Selection rows = data.rows.slice(at, std::min(kRows, end - at));
      const Tile tile = space.prepare(data, rows, 1, nullptr, false);
      const Index vectors = tile.padded() / kLanes;
      data.x->copy(rows, data.all_columns(), nullptr, Block<double>{x.data(), 1, kRows});
      for (Index k = 0; k < outputs; ++k) {
        Sum r[kVectors];
        for (Index v = 0; v < vectors && k < tile.targets.count; ++v) {
          r[v].high = -load(tile.targets[k] + v * kLanes);
        }
        for (Index j = 0; j <= cols; ++j) {
          for (Index v = 0; v < vectors; ++v)
            r[v].add_product(load(&x(v * kLanes, j)), Doubles(theta(k, j)));
        }
        for (Index v = 0; v < vectors; ++v) {
          const Sum residual = std::exchange(r[v], {}).normalised();
          r[v].add_product(load(tile.weights + v * kLanes), residual);
          totals(k, task) += xsimd::reduce_add(r[v].high * residual.high) / 2;
        }
        for (Index j = 0; j <= cols; ++j) {
          Sum sum = sums[task][j * outputs + k];
          for (Index v = 0; v < vectors; ++v) sum.add_product(load(&x(v * kLanes, j)), r[v]);
          sums[task][j * outputs + k] = sum;
        }
      }
    }
  });
  const auto total = [&](Index k, Index j) {
    Compensated<double> result;
    for (const auto& part : sums) {
      for (Index lane = 0; lane < kLanes; ++lane) {
        result.add(part[j * outputs + k].high.get(lane));
        result.low += part[j * outputs + k].low.get(lane);
      }
    }
    return result;
  };
  PassSums result;
  result.totals = totals.rowwise().sum();
  result.gradient = Matrix::NullaryExpr(outputs, cols + 1, [&](Index k, Index j) {
    Compensated<double> product = total(k, j);
    if (j < origin.size()) product.add_product(-origin[j], total(k, cols));
    return product.value();
  });
  return result;
}

}  // namespace

void refine(Solution& solution, const Dataset& data, const Moments& moments, const Vector& l2,
            bool intercept, bool compensated, const std::function<Matrix(const Matrix&)>& solve) {
  const Index cols = data.cols(), outputs = solution.w.cols();
  Vector origin = intercept ? Vector(moments.origin.head(cols)) : Vector();
  Vector offset = moments.offset.head(cols);
  const Vector mean = moments.mean().head(cols);
  const Vector scale = moments.squares(intercept).head(cols).cwiseAbs().cwiseSqrt();
  if (intercept && !compensated &&
      !is_far_from_origin(origin.array(), scale.array().square() / moments.weight).any()) {
    origin.resize(0);  // near enough to zero to be read in place
    offset = mean;
  }
  const double squares = moments.squares(intercept).tail(moments.targets()).maxCoeff();
  const auto loss = squared_loss(outputs);
  const bool small = data.rows.count * solution.w.size() < 20000;
  const double enough = small ? kEpsilon : data.x->single ? 1e-4 : 1e-8;
  Pass pass(data, origin, outputs);
  double earlier = kInfinity;
  Solution last;  // that was evaluated
  for (int round = 0; round < 10; ++round) {
    Matrix theta(outputs, cols + 1);
    theta << solution.w.transpose(), solution.intercept;
    PassSums sums;
    if (compensated) {
      sums = compensated_pass(data, theta, origin);
    } else {
      move_origin(theta, origin, 1);
      pass.run(theta, Pass::kGradient, [&](const Tile& tile) { loss->derive(tile); }, sums);
    }
    ++solution.passes;
    const Vector pull = intercept ? Vector(sums.gradient.col(cols)) : Vector::Zero(outputs);
    const Matrix gradient = sums.gradient.leftCols(cols).transpose() -
                            offset.lazyProduct(pull.transpose()) + l2.asDiagonal() * solution.w;
    const Matrix step = solve(gradient);
    const double change =
        (scale.asDiagonal() * step)
            .colwise()
            .norm()
            .transpose()
            .cwiseProduct(inverse_or_zero((scale.asDiagonal() * solution.w).colwise().norm()))
            .maxCoeff();
    solution.objective = sums.totals + solution.w.cwiseAbs2().transpose().lazyProduct(l2) / 2;
    const Vector decrease = (gradient.cwiseProduct(step).colwise().sum().transpose() +
                             pull.cwiseAbs2() / moments.weight) /
                            2;
    solution.gap = (change <= enough ? 0 : 1) * decrease.cwiseAbs();
    // Near the limit of rank, corrections are mostly rounding, and can do harm.
    const Eigen::ArrayXd harm = 1e-9 * solution.objective.array() + kEpsilon * squares;
    if (round > 0 && ((solution.objective - last.objective).array() > harm).any()) {
      last.passes = solution.passes;
      solution = std::move(last);
      return;
    }
    if (!(change < earlier) || (change > earlier / 4 && (decrease.array() > harm).any())) return;
    last = solution;
    solution.objective = (solution.objective - decrease).cwiseMax(0);
    solution.w -= step;
    if (intercept) solution.intercept += step.transpose().lazyProduct(mean) - pull / moments.weight;
    if (change <= enough || change > earlier / 4) return;
    earlier = change;
  }
}

}  // namespace lineal
