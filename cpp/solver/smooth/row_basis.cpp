#include "solver/smooth/row_basis.hpp"

#include "design/dense.hpp"
#include "objective/objective.hpp"
#include "reduce/row_products.hpp"

namespace lineal {

std::unique_ptr<RowBasis> RowBasis::find(const Dataset& whole, const ColumnStatistics& statistics,
                                         Vector factors, bool intercept, Index outputs) {
  Indices counted;
  for (Index i = 0; i < whole.rows.count; ++i) {
    if (whole.weight(whole.rows[i]) > 0) counted.push_back(whole.rows[i]);
  }
  const Dataset data = whole.with_rows(std::move(counted));
  const Index m = data.rows.count;
  auto result = std::make_unique<RowBasis>();
  RowBasis& basis = *result;
  basis.span_.emplace(data, statistics, intercept, outputs);
  basis.factors_ = std::move(factors);
  if (intercept) basis.mean_ = statistics.mean;
  const Vector unweigh = root_weights(data).cwiseInverse();
  Matrix products =
      unweigh.asDiagonal() * row_products(data, basis.mean_, basis.factors_) * unweigh.asDiagonal();
  // Centring leaves one null vector. A constant column fills it, and the intercept takes its place.
  if (intercept) products.array() += basis.lift_ = products.trace() / m / m;
  basis.factor_ = Cholesky(std::move(products), 1e-7);
  const double eigenvalue = basis.factor_.smallest_eigenvalue();
  if (basis.factor_.rank() < m || !(eigenvalue > 1e-6)) return nullptr;
  basis.error_ = kSumsRoundoff / eigenvalue;
  basis.sizes_ = statistics.sizes();

  basis.z_transposed_ = basis.factor_.root();
  basis.y_ = gather(*data.y, data.rows, Selection::all(data.y->cols)).transpose();
  basis.weights_ = Vector::NullaryExpr(m, [&](Index i) { return data.weight(data.rows[i]); });
  basis.square_ = {matrix_source(basis.z_transposed_, true), matrix_source(basis.y_, true),
                   Selection::all(m), data.weights ? basis.weights_.data() : nullptr};
  return result;
}

Matrix RowBasis::reduced(Matrix theta) {
  move_origin(theta, mean_, 1);
  Matrix result(theta.rows(), square_.cols() + 1);
  result << factor_.solve_transposed_root(span_->scores(theta)).transpose(), theta.rightCols(1);
  return result;
}

Matrix RowBasis::restored(const Matrix& theta) {
  const Matrix dual = factor_.solve_root(theta.leftCols(square_.cols()).transpose());
  Matrix result = span_->combination(dual, factors_);
  result.rightCols(1) = theta.rightCols(1) + lift_ * result.rightCols(1);
  move_origin(result, mean_, -1);
  return result;
}

}  // namespace lineal
