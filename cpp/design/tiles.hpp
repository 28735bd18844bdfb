// One thread's window on a source: a tile of rows, and its products with coefficients.
#pragma once

#include <memory>

#include "design/source.hpp"
#include "kernels/products.hpp"

namespace lineal {

// Coefficient (k, j), of output k and column j, lies at k * output_stride + j * column_stride.
struct Coefficients {
  const void* data;
  bool single;
  Index output_stride, column_stride;

  double operator()(Index k, Index j) const {
    const Index at = k * output_stride + j * column_stride;
    return single ? static_cast<const float*>(data)[at] : static_cast<const double*>(data)[at];
  }
};

// Scores and residuals have one line for each output. A gradient lies by output for a dense source
// (g[k * cols + j]) and by column for a sparse one (g[j * outputs + k]).
class Tiles {
 public:
  virtual ~Tiles() = default;

  // The most rows that a tile should have: of a list, and of a range.
  Index capacity = 0, range_capacity = 0;

  // `w` must outlive the calls of add_scores; call again after changing it.
  virtual void use(Coefficients w) = 0;

  // `next` is fetched from memory during the `products` calls that follow.
  virtual void load(Selection rows, Selection next, Index products) = 0;

  virtual void add_scores(Lines<double> scores) = 0;

  // norms[i] += the sum of factors[j] x(i, j)^2.
  virtual void add_square_norms(const double* factors, double* norms) = 0;

  // gradient += r X
  virtual void add_gradient(Lines<const double> r, double* gradient) = 0;

  // Adds c X and c (X * X) to `sums`: one after the other for a dense source, and interleaved for a
  // sparse one.
  virtual void add_diagonal(const double* c, double* sums) = 0;
};

// `single` multiplies in float32.
std::unique_ptr<Tiles> dense_tiles(const Source& source, const double* shift, Index outputs,
                                   bool single);
std::unique_ptr<Tiles> sparse_tiles(const SparseSource& source, const double* shift, Index outputs);

// Whether threads had better share out a tile's columns, which it does itself, than these rows.
bool shares_columns(const Source& source, Index rows);

}  // namespace lineal
