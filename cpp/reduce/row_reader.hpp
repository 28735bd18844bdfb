// Access by row, for descent with batches too small to be tiles.
#pragma once

#include "design/sparse.hpp"
#include "reduce/pass.hpp"

namespace lineal {

class RowReader {
 public:
  // Rows are read less `shift`, which may be null.
  RowReader(const Dataset& data, const double* shift);

  // Reads order[first, first + count), which then are rows 0 to count - 1.
  void load(Selection order, Index first, Index count);

  // Starts fetching a row some way ahead too.
  LINEAL_INLINE Line row(Index i) const {
    if (i < fetching_) {
      const Line& later = lines_[i + ahead_];
      const Index count = std::min<Index>(later.count, 256);
      prefetch<Cache::kFirst>(later.value, 8 * count);
      if (later.index) prefetch<Cache::kFirst>(later.index, 4 * count);
    }
    return lines_[i];
  }
  Line held(Index i) const { return lines_[i]; }
  const double* targets(Index i) const { return &y_[i * targets_]; }
  double weight(Index i) const { return weighted_ ? weights_[i] : 1; }

 private:
  const Dataset& data_;
  const double* shift_;
  const Index targets_;
  const bool weighted_;
  bool in_place_;               // load() leaves the numbers where they are, and unread
  Index ahead_, fetching_ = 0;  // how many rows ahead, and for how many rows
  std::optional<SparseRows> sparse_;
  const Line* lines_ = nullptr;
  Buffer<Line> dense_;
  Buffer<double> x_, y_, weights_;
};

}  // namespace lineal
