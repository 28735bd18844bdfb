// The coefficients, laid out for steps on single rows: each column's outputs together for sparse
// rows, and each output's columns together for dense ones.
#pragma once

#include "core/types.hpp"
#include "kernels/sparse.hpp"

namespace lineal {

// `Count` is Index, or a constant 1 that folds the loops over outputs away.
template <class Count>
class RowWeights {
 public:
  // Works on theta itself where the layouts agree, and otherwise on a copy until write().
  RowWeights(Parameters theta, Count outputs, bool sparse)
      : outputs(outputs),
        cols(theta.cols() - 1),
        theta_(theta),
        sparse_(sparse),
        row_(Index(outputs)) {
    if (!sparse && outputs > 1) copy_ = theta.leftCols(cols).transpose();
    data_ = copy_.size() ? copy_.data() : theta.data();
  }

  const Count outputs;
  const Index cols;

  Index place(Index k, Index j) const { return sparse_ ? j * outputs + k : k * cols + j; }
  double& operator()(Index k, Index j) const { return data_[place(k, j)]; }
  Eigen::Map<Eigen::ArrayXd> all() const { return {data_, outputs * cols}; }

  // scores += scale w x
  LINEAL_INLINE void add_scores(Line x, double scale, double* scores) {
    const bool together = sparse_ && outputs > 1;
    if (together) sparse_dots(x, data_, outputs, row_.data());
    for (Index k = 0; k < outputs; ++k) {
      scores[k] += scale * (together ? row_[k] : dot<Order::kShuffled>(x, data_ + k * cols));
    }
  }

  // w += scale factors x'
  LINEAL_INLINE void add_outer(const double* factors, double scale, Line x) {
    if (sparse_ && outputs > 1) {
      for (Index k = 0; k < outputs; ++k) row_[k] = scale * factors[k];
      return sparse_add_outer(x, row_.data(), outputs, data_);
    }
    for (Index k = 0; k < outputs; ++k) {
      if (factors[k] != 0) add_scaled<Order::kShuffled>(data_ + k * cols, scale * factors[k], x);
    }
  }

  void write() {
    if (copy_.size()) theta_.leftCols(cols) = copy_.transpose();
  }

 private:
  Parameters theta_;
  const bool sparse_;
  Matrix copy_;
  double* data_;
  Vector row_;
};

}  // namespace lineal
