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
      if (in_place_) expect(&(*in_place_)(order_[ahead], 0));
    }
    if (cols_ > 16 && !sparse_ && !in_place_ && i + 2 < count_) expect(rows_[i + 2]);
    return held(i);
  }
  Line held(Index i) const {
    if (sparse_) return (*lines_)[i];
    if (in_place_) return {nullptr, &(*in_place_)(order_[first_ + i], 0), cols_};
    return {nullptr, rows_[i], cols_};
  }
  const double* targets(Index i) const { return &y_[i * data_.y->cols]; }
  double weight(Index i) const { return data_.weights ? weights_[i] : 1; }

 private:
  void expect(const double* row) const {
    prefetch<Cache::kFirst>(row, std::min<Index>(cols_ * 8, 2048));
  }

  static constexpr Index kRowsAhead = 6;
  const Dataset& data_;
  const double* shift_;
  const Index cols_;
  std::optional<SparseRows> sparse_;
  std::optional<Block<const double>> in_place_;
  const std::vector<Line>* lines_ = nullptr;
  Selection order_;
  Index first_ = 0, count_ = 0;
  Buffer<double> x_, y_, weights_;
  Buffer<const double*> rows_;
};

}  // namespace lineal
