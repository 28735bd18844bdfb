// Some rows of a dense source, copied so that each is contiguous. A shuffled row of column-major
// data costs a cache line for every number; a window of such rows, read in order, does not.
#pragma once

#include <bit>

#include "core/memory.hpp"
#include "design/dense.hpp"
#include "kernels/simd.hpp"

namespace lineal {

class StagedRows final : public SourceOf<StagedRows> {
 public:
  // Has room for `capacity` rows. If that is every row, it keeps them all.
  StagedRows(std::shared_ptr<const Source> whole, Index capacity);

  // Whether so many rows are no burden, even as doubles, in which they are then stored.
  static bool is_small(Index rows, Index cols) { return double(rows) * padded(8 * cols) <= 24e6; }

  bool keeps_all() const { return slot_.empty(); }

  // Only these rows may be read, until the next call.
  void hold(Selection wanted);

  template <class T>
  void copy_as(Selection rows, Selection cols, const double* shift, Block<T> out) const;

  std::optional<Block<const double>> view(double) const override {
    return keeps_all() ? stage_->view(double{}) : std::nullopt;
  }
  bool point_at(Selection chosen, Line* lines) const override;
  void locate(Selection rows, Selection, Prefetcher& ahead) const override;

 private:
  // So that no vector straddles a cache line.
  static Index padded(Index bytes) {
    return round_up(bytes, std::min(sizeof(Doubles), std::bit_ceil(std::size_t(bytes))));
  }
  Index slot_of(Index row) const { return keeps_all() ? row : slot_[row]; }
  void assign_slots(Selection wanted);
  template <class T>
  void gather(Selection rows);

  std::shared_ptr<const Source> whole_, stage_;
  Index row_bytes_;
  Buffer<char> space_;
  Indices held_;                    // rising
  std::vector<std::int32_t> slot_;  // of each row, or -1
  bool filled_ = false;
};

}  // namespace lineal
