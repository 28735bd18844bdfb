// The triangular root of a Hessian, from the rows themselves.
#include "core/parallel.hpp"
#include "linalg/triangular.hpp"
#include "objective/objective.hpp"

namespace lineal {
namespace {

// Softmax's diag(p) - p p' is the sum over k of f_k f_k', where f_k involves the classes from k on
// only: it is the choice of k against those after it. `p` is rows x classes, and each row sums to
// the root of its weight.
Matrix softmax_factor(const ConstMatrixRef& p, Index k) {
  const Index later = p.cols() - k - 1;
  const Vector rest = p.rightCols(later).rowwise().sum();
  const Eigen::ArrayXd both = p.col(k) + rest;
  const Vector variance = p.col(k).array() * (rest.array() / (both > 0).select(both, 1));
  Matrix f = Matrix::Zero(p.rows(), p.cols());
  f.col(k) = variance.cwiseProduct(p.rowwise().sum()).cwiseSqrt();
  const Eigen::ArrayXd divisor = (rest.array() > 0).select(rest, 1);
  f.rightCols(later) =
      (p.rightCols(later).array().colwise() / divisor).colwise() * -f.col(k).array();
  return f;
}

}  // namespace

Matrix LocalObjective::hessian_root(const Matrix& theta,
                                    const std::vector<Coordinate>& coordinates) {
  const Index n = Index(coordinates.size()), classes = outputs();
  require_memory(32.0 * n * n, "The root of the Hessian");
  const bool coupled = loss->is_softmax() && coordinates[0].output != kEveryOutput;
  Matrix curvatures(rows, classes);
  PassSums unused;
  const auto store = [&](const Tile& tile) {
    curvature_factors(*loss, tile, coupled ? Coupling::kEachPair : Coupling::kEachOutput);
    tile.store_scores(curvatures);
  };
  Pass(data_, shift, classes).run(theta, Pass::kScores, store, unused);
  passes += 2;

  Indices columns;
  for (const Coordinate& at : coordinates) {
    if (at.column < cols) columns.push_back(at.column);
  }
  std::ranges::sort(columns);
  columns.erase(std::unique(columns.begin(), columns.end()), columns.end());
  const Selection selected = Selection::of(columns);
  const Index capacity = std::clamp<Index>(32768 / n, 128, 512);
  const Index tasks =
      std::min(task_count(double(rows) * classes * n * (n + 32) / 4), 1 + rows / (4 * n));
  std::vector<Matrix> roots(tasks, Matrix::Zero(n, n));
  parallel_ranges(rows, tasks, [&](Index task, Index begin, Index end) {
    for (Index at = begin; at < end; at += capacity) {
      const Index count = std::min(capacity, end - at);
      const Matrix x = gather(*data_.x, data_.rows.slice(at, count), selected, data_or_null(shift));
      const auto own = curvatures.middleRows(at, count);
      for (Index k = 0, first = 0; k < (coupled ? classes - 1 : 1); ++k) {
        const Matrix f = coupled ? softmax_factor(own, k) : own.rowwise().sum().cwiseSqrt();
        while (coupled && first < n && coordinates[first].output < k) ++first;
        Matrix tile(count, n - first);
        for (Index c = first; c < n; ++c) {
          const auto [output, column] = coordinates[c];
          tile.col(c - first) = f.col(coupled ? output : 0);
          if (column == cols) continue;
          const Index place = std::ranges::lower_bound(columns, column) - columns.begin();
          tile.col(c - first).array() *= x.col(place).array();
        }
        absorb_rows(roots[task].bottomRightCorner(n - first, n - first), tile);
      }
    }
  });
  for (Index task = 1; task < tasks; ++task) absorb_rows(roots[0], roots[task]);
  return std::move(roots[0]);
}

}  // namespace lineal
