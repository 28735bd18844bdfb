#include "design/staged_rows.hpp"

#include <utility>

#include "core/parallel.hpp"

namespace lineal {

StagedRows::StagedRows(std::shared_ptr<const Source> whole, Index capacity)
    : whole_(std::move(whole)), slot_(capacity < whole_->rows ? whole_->rows : 0, -1) {
  rows = whole_->rows;
  cols = whole_->cols;
  single = whole_->single && !(keeps_all() && is_small(rows, cols));
  const Dtype dtype = single ? Dtype::f32 : Dtype::f64;
  row_bytes_ = padded(std::max<Index>(cols, 2) * size_of(dtype));
  space_.reserve(capacity * row_bytes_);
  stage_ = array_source({space_.data(), dtype, size_of(dtype), capacity, std::max<Index>(cols, 2),
                         row_bytes_, size_of(dtype)});
}

// Sorts the rows by sorting their groups of eight, most of which are full.
void StagedRows::assign_slots(Selection wanted) {
  constexpr Index kGroup = 8;
  constexpr std::int32_t kListed = -2, kWanted = -3;
  for (Index row : held_) slot_[row] = -1;
  held_.clear();
  Indices groups;
  for (Index i = 0; i < wanted.count; ++i) {
    std::int32_t& leader =
        slot_[wanted[i] / kGroup * kGroup];  // also tells that its group is listed
    if (leader == -1) groups.push_back(wanted[i] / kGroup);
    leader = std::min(leader, kListed);
    slot_[wanted[i]] = kWanted;
  }
  std::ranges::sort(groups);
  for (Index group : groups) {
    for (Index row = group * kGroup; row < std::min(rows, (group + 1) * kGroup); ++row) {
      if (std::exchange(slot_[row], -1) != kWanted) continue;
      slot_[row] = std::int32_t(held_.size());
      held_.push_back(row);
    }
  }
}

template <class T>
void StagedRows::gather(Selection from) {
  constexpr Index kRows = 512;
  const Block<T> out{reinterpret_cast<T*>(space_.data()), row_bytes_ / Index(sizeof(T)), 1};
  const Index width = whole_->by_columns ? 32 : cols;
  const Index down = ceil_div(from.count, kRows), blocks = down * ceil_div(cols, width);
  parallel_segments(blocks, 3.0 * from.count * cols / blocks, [&](Index first, Index count) {
    for (Index block = first; block < first + count; ++block) {
      check_interrupt();
      const Index top = block % down * kRows, left = block / down * width;
      whole_->copy(from.slice(top, std::min(kRows, from.count - top)),
                   {std::min(width, cols - left), left}, nullptr, out.from(top, left));
    }
  });
}

void StagedRows::hold(Selection wanted) {
  if (keeps_all() && filled_) return;
  if (!keeps_all()) assign_slots(wanted);
  const Selection from = keeps_all() ? Selection::all(rows) : Selection::of(held_);
  single ? gather<float>(from) : gather<double>(from);
  filled_ = true;
}

template <class T>
void StagedRows::copy_as(Selection rows, Selection cols, const double* shift, Block<T> out) const {
  if (keeps_all()) return stage_->copy(rows, cols, shift, out);
  constexpr Index kRows = 128;
  Index slots[kRows];
  for (Index at = 0; at < rows.count; at += kRows) {
    const Index count = std::min(kRows, rows.count - at);
    for (Index i = 0; i < count; ++i) slots[i] = slot_[rows[at + i]];
    stage_->copy({count, 0, slots}, cols, shift, out.from(at, 0));
  }
}

template void StagedRows::copy_as(Selection, Selection, const double*, Block<float>) const;
template void StagedRows::copy_as(Selection, Selection, const double*, Block<double>) const;

bool StagedRows::point_at(Selection chosen, Line* lines) const {
  for (Index i = 0; !single && i < chosen.count; ++i) {
    lines[i] = {nullptr, reinterpret_cast<const double*>(&space_[slot_of(chosen[i]) * row_bytes_]),
                cols};
  }
  return !single;
}

void StagedRows::locate(Selection rows, Selection, Prefetcher& ahead) const {
  for (Index i = 0; i < rows.count; ++i) {
    const Index slot = slot_of(rows[i]);
    if (slot >= 0) ahead.add(&space_[slot * row_bytes_], row_bytes_);
  }
}

}  // namespace lineal
