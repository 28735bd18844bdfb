#include "design/sparse.hpp"

#include <algorithm>

#include "core/parallel.hpp"

namespace lineal {

Line Compressed::converted(Index first, Index count, std::int32_t* index_space,
                           double* value_space) const {
  Line result{index_space, value_space, count};
  if (count == 0) {
    static constexpr std::int32_t kNone = 0;  // a null index would mean a dense line
    return {&kNone, value_space, 0};
  }
  if (index.wide) {
    const std::int64_t* from = static_cast<const std::int64_t*>(index.data) + first;
    for (Index e = 0; e < count; ++e) index_space[e] = std::int32_t(from[e]);
  } else {
    result.index = static_cast<const std::int32_t*>(index.data) + first;
  }
  if (dtype == Dtype::f64) {
    result.value = reinterpret_cast<const double*>(value) + first;
  } else {
    with_type(dtype, [&]<class T>(T) {
      const T* from = reinterpret_cast<const T*>(value) + first;
      for (Index e = 0; e < count; ++e) value_space[e] = double(from[e]);
    });
  }
  return result;
}

void Compressed::add_dots(Index first, Index count, const double* w, double* out) const {
  const auto sum = [&](const auto* ends, const auto* columns, const auto* values) {
    Index e = ends[first];
    for (Index i = 0; i < count; ++i) {
      const Index end = ends[first + i + 1];
      double even = out[i], odd = 0;
      for (; e + 2 <= end; e += 2) {
        even += double(values[e]) * w[columns[e]];
        odd += double(values[e + 1]) * w[columns[e + 1]];
      }
      if (e < end) odd += double(values[e]) * w[columns[e]];
      e = end;
      out[i] = even + odd;
    }
  };
  with_type(dtype, [&]<class T>(T) {
    starts.visit([&](const auto* ends) {
      index.visit(
          [&](const auto* columns) { sum(ends, columns, reinterpret_cast<const T*>(value)); });
    });
  });
}

Index Compressed::boundary(Index task, Index tasks) const {
  constexpr Index kLineCost = 8;
  const Index target = (stored() + kLineCost * lines) * task / tasks;
  Index low = 0;
  for (Index high = lines; low < high;) {
    const Index middle = (low + high) / 2;
    if (starts[middle] + kLineCost * middle < target) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

SparseSource::SparseSource(const Compressed& matrix, bool columns) : given_(matrix) {
  by_columns = columns;
  rows = columns ? given_.width : given_.lines;
  cols = columns ? given_.lines : given_.width;
  single = given_.dtype == Dtype::f32;
}

Indices SparseSource::used_columns() const {
  std::vector<std::uint8_t> seen(by_columns ? 0 : cols);
  given_.index.visit([&, marks = seen.data()](const auto* index) {
    for (Index e = 0, end = by_columns ? 0 : given_.stored(); e < end; ++e) marks[index[e]] = 1;
  });
  Indices used(std::min(cols, given_.stored()) + 1);
  Index count = 0;
  for (Index j = 0; j < cols; ++j) {
    used[count] = j;
    count += by_columns ? given_.length(j) > 0 : seen[j];
  }
  used.resize(count);
  return used;
}

std::shared_ptr<SparseSource> SparseSource::narrowed(const Indices& used) const {
  Compressed matrix = given_;
  Indices starts;
  Buffer<std::int32_t> index;
  if (by_columns) {
    for (Index j : used) starts.push_back(given_.starts[j]);
    starts.push_back(given_.stored());
    matrix.lines = Index(used.size());
    matrix.starts = {starts.data(), sizeof(Index) == 8};
  } else {
    Buffer<std::int32_t> place(cols);
    for (std::int32_t count = 0; Index j : used) place[j] = count++;
    matrix.width = Index(used.size());
    matrix.index = {index.reserve(given_.stored()), false};
    parallel_segments(given_.stored(), 3, [&](Index first, Index count) {
      for (Index e = first; e < first + count; ++e) index[e] = place[given_.index[e]];
    });
  }
  const auto result = std::make_shared<SparseSource>(matrix, by_columns);
  result->own_starts_ = std::move(starts);
  result->own_index_ = std::move(index);
  return result;
}

const Compressed& SparseSource::transposed() const {
  const std::lock_guard lock(mutex_);
  if (!transposed_) transposed_.emplace(given_);
  return transposed_->matrix;
}

template <class T>
void SparseSource::copy_as(Selection rows, Selection cols, const double* shift,
                           Block<T> out) const {
  std::vector<std::int32_t> slot(cols.is_range() ? 0 : this->cols, -1);
  for (Index j = 0; j < cols.count; ++j) {
    if (cols.list) slot[cols[j]] = std::int32_t(j);
    for (Index i = 0; i < rows.count; ++i) out(i, j) = shift ? T(-shift[cols[j]]) : T(0);
  }
  const auto add = [=, slots = slot.data()](Index i, Index column, double value) {
    const Index j = cols.list ? slots[column] : column - cols.first;
    if (j >= 0 && j < cols.count) out(i, j) = T(out(i, j) + value);
  };
  if (rows.is_range()) {
    return for_each_entry(
        by_row(), rows.first, rows.first + rows.count,
        [=](Index row, Index j, double value) { add(row - rows.first, j, value); });
  }
  LineReader read_line(by_row());
  for (Index i = 0; i < rows.count; ++i) {
    read_line(rows[i]).for_each([&](Index j, double value) { add(i, j, value); });
  }
}

template void SparseSource::copy_as(Selection, Selection, const double*, Block<float>) const;
template void SparseSource::copy_as(Selection, Selection, const double*, Block<double>) const;

SparseRows::SparseRows(const SparseSource& source, const double* shift)
    : matrix_(source.by_row()), shift_(shift) {
  for (Index j = 0; shift && j < source.cols; ++j) {
    if (shift[j] == 0) continue;
    slot_.resize(source.cols, -1);
    slot_[j] = std::int32_t(shifted_.size());
    shifted_.push_back(j);
  }
}

const std::vector<Line>& SparseRows::load(Selection rows) {
  const Index extra = Index(shifted_.size());
  if (!extra && rows.is_range()) {  // one stretch of entries, converted at once
    const Index first = matrix_.starts[rows.first],
                count = matrix_.starts[rows.first + rows.count] - first;
    const Index space = matrix_.is_native() ? 0 : count;
    const Line all = matrix_.entries(first, count, index_.reserve(space), value_.reserve(space));
    lines_.resize(rows.count);
    matrix_.starts.visit([&, lines = lines_.data()](const auto* starts) {
      starts += rows.first;
      for (Index i = 0; i < rows.count; ++i) {
        lines[i] = {all.index + (starts[i] - first), all.value + (starts[i] - first),
                    starts[i + 1] - starts[i]};
      }
    });
    return lines_;
  }
  Index space = 0;
  if (extra || !matrix_.is_native()) {
    for (Index i = 0; i < rows.count; ++i) space += matrix_.length(rows[i]) + extra;
  }
  std::int32_t* index = index_.reserve(space);
  double* value = value_.reserve(space);
  lines_.clear();
  for (Index i = 0; i < rows.count; ++i) {
    if (space && i + 6 < rows.count) expect(rows[i + 6]);
    Line line = matrix_.line(rows[i], index + extra, value + extra);
    if (extra) {
      for (Index s = 0; s < extra; ++s) {
        index[s] = std::int32_t(shifted_[s]);
        value[s] = -shift_[shifted_[s]];
      }
      Index count = extra;
      for (Index e = 0; e < line.count; ++e) {  // without a branch, which would often be missed
        const std::int32_t j = line.index[e], slot = slot_[j], unshifted = slot >> 31;
        const Index at = slot + (unshifted & (count + 1));
        value[at] = line.value[e] - shift_[j];
        index[at] = j;
        count -= unshifted;
      }
      line = {index, value, count};
    }
    lines_.push_back(line);
    if (space) {
      index += line.count;
      value += line.count;
    }
  }
  return lines_;
}

void SparseSource::locate(Selection rows, Selection, Prefetcher& ahead) const {
  const Compressed& matrix = by_row();
  for (Index i = 0; rows.list && i < rows.count; ++i) {  // the CPU foresees a range
    matrix.spans(rows[i], cols, [&](const char* at, Index bytes) { ahead.add(at, bytes); });
  }
}

}  // namespace lineal
