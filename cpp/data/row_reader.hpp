// Access by row, for descent with batches too small to be tiles.
#pragma once

#include "data/pass.hpp"
#include "data/sparse.hpp"

namespace lineal {

class RowReader {
 public:
  // Rows are read less `shift`, which may be null.
  RowReader(const Dataset& data, const double* shift);

  // Reads order[first, first + count), which then are rows 0 to count - 1.
  void load(Selection order, Index first, Index count);

  // Starts fetching a row some way ahead too.
  Line row(Index i) const {
    if (const Index ahead = first_ + i + kRowsAhead; order_.list && ahead < order_.count) {
      if (sparse_) sparse_->expect(order_[ahead]);
      if (in_place_) prefetch(&(*in_place_)(order_[ahead], 0), std::min<Index>(cols_ * 8, 2048));
    }
    return held(i);
  }
  Line held(Index i) const {
    if (sparse_) return (*lines_)[i];
    return {nullptr, in_place_ ? &(*in_place_)(order_[first_ + i], 0) : &x_[i * cols_], cols_};
  }
  const double* targets(Index i) const { return &y_[i * data_.y->cols]; }
  double weight(Index i) const { return data_.weight(order_[first_ + i]); }

 private:
  static constexpr Index kRowsAhead = 6;
  const Dataset& data_;
  const double* shift_;
  const Index cols_;
  std::optional<SparseRows> sparse_;
  std::optional<Block<const double>> in_place_;
  const std::vector<Line>* lines_ = nullptr;
  Selection order_;
  Index first_ = 0;
  Buffer<double> x_, y_;
};

}  // namespace lineal
