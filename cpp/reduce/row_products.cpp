#include "reduce/row_products.hpp"

#include "core/costs.hpp"
#include "design/sparse.hpp"
#include "linalg/multiply.hpp"
#include "reduce/gram.hpp"
#include "reduce/pass.hpp"

namespace lineal {
namespace {

// The transpose of some rows of a source, less their `mean`, which may be null. It takes no shift.
class Flipped final : public SourceOf<Flipped> {
 public:
  Flipped(const Source& x, Selection chosen, const double* mean)
      : x_(x), chosen_(chosen), mean_(mean) {
    rows = x.cols;
    cols = chosen.count;
    by_columns = x.sparse() || !x.by_columns;
  }

  template <class T>
  void copy_as(Selection rows, Selection cols, const double*, Block<T> out) const {
    x_.copy(chosen_.slice(cols.first, cols.count), rows, mean_,
            Block<T>{out.data, out.col_stride, out.row_stride});
  }

  void locate(Selection rows, Selection, Prefetcher& ahead) const override {
    if (rows.is_range() && !x_.sparse()) x_.locate(chosen_, rows, ahead);
  }

 private:
  const Source& x_;
  const Selection chosen_;
  const double* mean_;
};

Matrix dense_products(const Dataset& data, Selection columns, const Vector& mean,
                      const Vector& factors, bool single = false) {
  const Index m = data.rows.count;
  const bool alike = (factors.array() == factors[0]).all();
  const Dataset flipped{std::make_shared<Flipped>(*data.x, data.rows, data_or_null(mean)), nullptr,
                        columns, alike ? nullptr : factors.data()};
  return large_copy(
      (alike ? factors[0] : 1) *
      gram(flipped, {.columns = Selection::all(m), .single = single})[0].topLeftCorner(m, m));
}

// Mostly full columns are centred as dense ones; the rest afterwards, which is then harmless.
Matrix sparse_products(const Dataset& data, const Vector& mean, const Vector& factors) {
  const SparseSource& x = *data.x->sparse();
  const Compressed& columns = x.by_column();
  const Index m = data.rows.count;
  Indices full, others;
  for (Index j = 0; j < data.cols(); ++j) {
    if (columns.length(j) > 0) (columns.length(j) * 2 > x.rows ? full : others).push_back(j);
  }
  Matrix products = gram({x.flipped(), nullptr, Selection::of(others), factors.data()},
                         {.columns = data.rows, .nonzeros = 0})[0]
                        .topLeftCorner(m, m);
  if (mean.size()) {
    const Vector share = root_weights(data).cwiseAbs2() / data.total_weight();
    const Vector with_mean = multiply(products, share);
    const Vector half = with_mean.array() - with_mean.dot(share) / 2;
    for (Index i = 0; i < m; ++i) products.col(i).array() -= half.array() + half[i];
  }
  if (!full.empty()) products += dense_products(data, Selection::of(full), mean, factors);
  return products;
}

}  // namespace

Vector root_weights(const Dataset& data) {
  return Vector::NullaryExpr(data.rows.count,
                             [&](Index i) { return std::sqrt(data.weight(data.rows[i])); });
}

Matrix row_products(const Dataset& data, const Vector& mean, const Vector& factors, bool single) {
  require_memory(32.0 * data.rows.count * data.rows.count, "The rows x rows matrix");
  Matrix products = data.x->sparse()
                        ? sparse_products(data, mean, factors)
                        : dense_products(data, data.all_columns(), mean, factors, single);
  if (!data.weights) return products;
  const Vector root = root_weights(data);
  for (Index i = 0; i < root.size(); ++i) products.col(i).array() *= root[i] * root.array();
  return products;
}

double row_space_cycles(const Dataset& data) {
  const double m = double(data.rows.count), per_row = data.entries_per_row();
  // Column lengths are skewed in text: two rows share far more columns than chance would give.
  const double shared =
      data.x->sparse() ? per_row * std::max(0.05, per_row / data.cols()) * 3 : per_row / 14;
  return m * m * (shared + kRowProductEntry) + cholesky_cycles(m) + 4 * pass_cycles(data, 1);
}

double multiple_of(const Vector& factors, const Vector& known) {
  if (known.size() == 0) return 0;
  const double multiple = factors.maxCoeff() / known.maxCoeff();
  const auto error = (factors - multiple * known).array().abs();
  return (error <= 1e-14 * factors.array()).all() ? multiple : 0;
}

}  // namespace lineal
