#include "objective/leave_one_out.hpp"

#include <mutex>

#include "core/parallel.hpp"
#include "kernels/vectors.hpp"
#include "linalg/multiply.hpp"
#include "objective/objective.hpp"
#include "reduce/pass.hpp"

namespace lineal {

LeftOut leave_one_out(const Dataset& data, const RidgeFamily& family, bool keep) {
  const Index cols = data.cols(), targets = data.y->cols, penalties = family.inverse.cols();
  const Index size = family.basis.cols(), results = family.fitted.cols();
  const Vector shift = family.intercept_leverage > 0 ? Profile(*data.x, data).shift : Vector();
  Matrix theta = Matrix::Zero(size, cols + 1);
  theta.leftCols(cols) = family.basis.transpose();
  move_origin(theta, shift.size() ? Vector(family.mean.head(cols) - shift) : family.mean.head(cols),
              -1);
  Index weakest;
  family.inverse.colwise().sum().maxCoeff(&weakest);
  LeftOut found;
  if (keep) found.residuals.resize(data.rows.count, results);
  std::mutex mutex;
  const auto visit = [&](const Tile& tile) {
    const Index n = tile.padded();
    Matrix prediction = Matrix::Zero(n, results),
           leverage = Matrix::Constant(n, penalties, family.intercept_leverage);
    add_combinations<double>(columns_of(prediction), read_columns(family.fitted), 1, tile.scores,
                             n);
    Eigen::Map<Eigen::ArrayXd> all(tile.scores.data, size * tile.scores.stride);
    all = all.square();
    add_combinations<double>(columns_of(leverage), read_columns(family.inverse), 1, tile.scores, n);
    const Eigen::Map<const Eigen::ArrayXd> weights(tile.weights, n);
    const Eigen::ArrayXd largest = weights * leverage.col(weakest).array();
    for (Index i = 0; i < tile.rows.count; ++i) {
      if (1 - largest[i] >= family.least_freedom) continue;
      leverage.row(i).setConstant(kInfinity);  // which makes its residuals zero
      const std::lock_guard lock(mutex);
      found.doubtful.push_back(tile.rows[i]);
    }
    for (Index c = 0; c < results; ++c) {
      Doubles total = 0.0;
      for (Index i = 0; i < n; i += kLanes) {
        const Doubles weight = load(tile.weights + i),
                      y = load(tile.targets[c % targets] + i) - family.mean[cols + c % targets];
        const Doubles residual =
            (y - load(&prediction(i, c))) / (1.0 - weight * load(&leverage(i, c / targets)));
        total += weight * residual * residual;
        residual.store_unaligned(&prediction(i, c));
      }
      tile.totals[c] += xsimd::reduce_add(total);
    }
    if (keep)
      found.residuals.middleRows(tile.position, tile.rows.count) =
          prediction.topRows(tile.rows.count);
  };
  PassSums sums;
  Pass pass(data, shift, size);
  pass.totals = results;
  pass.run(theta, Pass::kScores, visit, sums);
  found.sums = sums.totals;
  std::ranges::sort(found.doubtful);
  return found;
}

// (T + alpha I) = L D L' with L bidiagonal, so the columns of Z = Q L'^-1 follow one from another,
// and the inverse is Z D^-1 Z'.
Matrix leave_one_out(const TridiagonalForm& form, const Matrix& y, const Vector& alphas) {
  const Index rows = form.q.rows(), size = form.q.cols(), targets = y.cols();
  const Matrix projected = inner_products(form.q, y);
  Matrix solved(size, alphas.size() * targets), diagonal = Matrix::Zero(rows, alphas.size());
  Matrix lower = Matrix::Zero(size, alphas.size()), inverse_pivot(size, alphas.size());
  for (Index a = 0; a < alphas.size(); ++a) {
    auto x = solved.middleCols(a * targets, targets);
    x = projected;
    for (Index j = 0; j < size; ++j) {
      const double beside = j ? form.beside[j - 1] : 0;
      if (j) x.row(j) -= (lower(j, a) = beside * inverse_pivot(j - 1, a)) * x.row(j - 1);
      inverse_pivot(j, a) =
          1 / (alphas[a] + std::max(0.0, form.diagonal[j] - lower(j, a) * beside));
    }
    x = inverse_pivot.col(a).asDiagonal() * x;
    for (Index j = size - 1; j > 0; --j) x.row(j - 1) -= lower(j, a) * x.row(j);
  }
  parallel_segments(rows, double(solved.size()), [&](Index first, Index count) {
    constexpr Index kRows = 64;
    for (Index at = first; at < first + count; at += kRows) {
      check_interrupt();
      const Index n = std::min(kRows, first + count - at);
      Matrix z = Matrix::Zero(n, alphas.size());
      for (Index j = 0; j < size; ++j) {
        for (Index a = 0; a < alphas.size(); ++a) {
          z.col(a) = form.q.col(j).segment(at, n) - lower(j, a) * z.col(a);
          diagonal.col(a).segment(at, n) += inverse_pivot(j, a) * z.col(a).cwiseAbs2();
        }
      }
    }
  });
  Matrix residuals = multiply(form.q, solved);
  for (Index c = 0; c < residuals.cols(); ++c) {
    residuals.col(c).array() *= inverse_or_zero(diagonal.col(c / targets)).array();
  }
  return residuals;
}

}  // namespace lineal
