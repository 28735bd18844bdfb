#include "solver/row_basis.hpp"

#include "data/dense.hpp"
#include "data/row_products.hpp"
#include "model/objective.hpp"

namespace lineal {
namespace {

// Each column of `m` is a row of the source.
std::shared_ptr<Source> transposed_source(const Matrix& m) {
  return array_source({reinterpret_cast<const char*>(m.data()), Dtype::f64, 8, m.cols(), m.rows(),
                       8 * m.rows(), 8});
}

}  // namespace

std::unique_ptr<RowBasis> RowBasis::find(const Dataset& whole, Vector factors, bool intercept) {
  Indices counted;
  for (Index i = 0; i < whole.rows.count; ++i) {
    if (whole.weight(whole.rows[i]) > 0) counted.push_back(whole.rows[i]);
  }
  const Dataset data = whole.with_rows(std::move(counted));
  const Index m = data.rows.count;
  if (m < whole.rows.count) column_statistics(whole);  // which refuses NaN in the others too
  auto result = std::make_unique<RowBasis>();
  RowBasis& basis = *result;
  basis.data_ = {data.x, nullptr, data.rows, nullptr, data.listed_rows};
  basis.factors_ = std::move(factors);
  const ColumnStatistics statistics = column_statistics(basis.data_);
  if (intercept) {
    basis.mean_ = statistics.mean;
    basis.shift_ = statistics.far_means();
  }
  Matrix products = row_products(basis.data_, basis.mean_, basis.factors_);
  // Centring leaves one null vector. A constant column fills it, and the intercept takes its place.
  if (intercept) products.array() += basis.lift_ = products.trace() / m / m;
  basis.factor_ = Cholesky(std::move(products), 1e-7);
  if (basis.factor_.rank() < m || basis.factor_.smallest_eigenvalue() < 1e-6) return nullptr;

  basis.z_transposed_ = basis.factor_.root();
  basis.y_ = gather(*data.y, data.rows, Selection::all(data.y->cols)).transpose();
  basis.weights_ = Vector::NullaryExpr(m, [&](Index i) { return data.weight(data.rows[i]); });
  basis.square_ = {transposed_source(basis.z_transposed_), transposed_source(basis.y_),
                   Selection::all(m), data.weights ? basis.weights_.data() : nullptr};
  return result;
}

Matrix RowBasis::reduced(Matrix theta) const {
  const Index m = data_.rows.count, cols = data_.cols();
  move_origin(theta, mean_, 1);
  const Vector intercept = theta.col(cols);
  theta.col(cols).setZero();
  Matrix scores(m, theta.rows()), result(theta.rows(), m + 1);
  PassSums unused;
  Pass(data_, mean_, theta.rows())
      .run(theta, Pass::kScores, [&](const Tile& tile) { tile.store_scores(scores); }, unused);
  result << factor_.solve_transposed_root(scores).transpose(), intercept;
  return result;
}

Matrix RowBasis::restored(const Matrix& theta) const {
  const Index m = data_.rows.count, cols = data_.cols();
  const Matrix dual = factor_.solve_root(theta.leftCols(m).transpose());
  PassSums sums;
  Pass(data_, shift_, theta.rows())
      .run(
          nullptr, nullptr, Pass::kGradient, [&](const Tile& tile) { tile.add_scores(dual); },
          sums);
  Matrix& result = sums.gradient;
  const Vector total = result.col(cols);
  for (Index j = 0; j < cols; ++j) {
    const double rest = mean_.size() ? mean_[j] - (shift_.size() ? shift_[j] : 0) : 0;
    for (Index k = 0; k < theta.rows(); ++k)
      result(k, j) = factors_[j] * (result(k, j) - rest * total[k]);
  }
  result.col(cols) = theta.col(m) + lift_ * total;
  move_origin(result, mean_, -1);
  return std::move(result);
}

}  // namespace lineal
