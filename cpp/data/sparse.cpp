#include "data/sparse.hpp"

#include <algorithm>
#include <atomic>
#include <stdexcept>

#include "core/parallel.hpp"

namespace lineal {
namespace {

// Checks the bounds of lines [begin, end), and returns whether one repeats an index.
template <class I>
bool check_lines(const Compressed& matrix, Index begin, Index end) {
  using Unsigned = std::make_unsigned_t<I>;
  const I* index = static_cast<const I*>(matrix.index);
  const Index from = matrix.starts[begin], to = matrix.starts[end];
  if (from == to) return false;
  Unsigned largest = Unsigned(index[from]);
  Index descents = 0;  // sorted lines have them only where they meet
  for (Index e = from + 1; e < to; ++e) {
    largest = std::max(largest, Unsigned(index[e]));
    descents += index[e] <= index[e - 1];
  }
  if (largest >= Unsigned(matrix.width)) {
    throw std::invalid_argument("The sparse matrix is corrupt: an index is out of bounds.");
  }
  for (Index line = begin + 1; line < end; ++line) {
    const Index e = matrix.starts[line];
    if (e > from && matrix.length(line) > 0) descents -= index[e] <= index[e - 1];
  }
  std::vector<bool> seen(descents ? matrix.width : 0);
  bool repeats = false;
  for (Index line = begin; line < end && descents && !repeats; ++line) {
    const Index first = matrix.starts[line], last = matrix.starts[line + 1];
    for (Index e = first; e < last; ++e) {
      repeats |= seen[index[e]];
      seen[index[e]] = true;
    }
    for (Index e = first; e < last; ++e) seen[index[e]] = false;
  }
  return repeats;
}

}  // namespace

Line Compressed::entries(Index first, Index count, std::int32_t* index_space,
                         double* value_space) const {
  Line result{index_space, value_space, count};
  if (count == 0) {
    static constexpr std::int32_t kNone = 0;  // a null index would mean a dense line
    return {&kNone, value_space, 0};
  }
  if (wide_index) {
    const std::int64_t* from = static_cast<const std::int64_t*>(index) + first;
    for (Index e = 0; e < count; ++e) index_space[e] = std::int32_t(from[e]);
  } else {
    result.index = static_cast<const std::int32_t*>(index) + first;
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

Index Compressed::boundary(Index task, Index tasks) const {
  constexpr Index kLineCost = 8;
  const Index target = (starts.back() + kLineCost * lines()) * task / tasks;
  return std::ranges::partition_point(starts,
                                      [&](const Index& start) {
                                        return start + kLineCost * (&start - starts.data()) <
                                               target;
                                      }) -
         starts.begin();
}

SparseSource::SparseSource(Compressed matrix, Index stored, bool columns)
    : given_(std::move(matrix)) {
  if (given_.starts.empty() || given_.starts.front() != 0 || given_.starts.back() > stored ||
      !std::ranges::is_sorted(given_.starts)) {
    throw std::invalid_argument(
        "The sparse matrix is corrupt: indptr must rise from 0 to the number of stored values.");
  }
  if (std::max(given_.width, given_.lines()) > std::numeric_limits<std::int32_t>::max()) {
    throw std::invalid_argument("A sparse matrix can have at most 2**31 - 1 rows and columns.");
  }
  by_columns = columns;
  rows = columns ? given_.width : given_.lines();
  cols = columns ? given_.lines() : given_.width;
  single = given_.dtype == Dtype::f32;
  std::atomic<bool> repeats = false;
  const Index tasks = task_count(entries());
  parallel_for(tasks, [&](Index t) {
    const auto check = given_.wide_index ? check_lines<std::int64_t> : check_lines<std::int32_t>;
    if (check(given_, given_.boundary(t, tasks), given_.boundary(t + 1, tasks))) repeats = true;
  });
  has_duplicates_ = repeats;
}

std::shared_ptr<SparseSource> SparseSource::flipped() const {
  std::shared_ptr<SparseSource> result(new SparseSource);
  result->given_ = by_column();
  result->rows = cols;
  result->cols = rows;
  return result;
}

// A counting sort in which each task counts, and then places, its own range of lines.
const Compressed& SparseSource::transposed() const {
  const std::lock_guard lock(mutex_);
  if (!transposed_.starts.empty()) return transposed_;
  const Index stored = given_.starts.back(), width = given_.width;
  require_memory(12.0 * stored, "The transposed copy of the sparse matrix");
  const Index tasks = std::min(task_count(10 * entries()), 1 + stored / (width + 1));
  std::vector<Indices> next(tasks);
  const auto for_each_line = [&](auto&& body) {
    parallel_for(tasks, [&](Index t) {
      LineReader read_line(given_);
      next[t].resize(width);
      for (Index i = given_.boundary(t, tasks), end = given_.boundary(t + 1, tasks); i < end; ++i) {
        if (i % 1024 == 0) check_interrupt();
        body(i, read_line(i), next[t].data());
      }
    });
  };
  for_each_line([](Index, Line line, Index* count) {
    for (Index e = 0; e < line.count; ++e) ++count[line.index[e]];
  });
  Indices starts(width + 1);
  for (Index j = 0, total = 0; j < width; starts[++j] = total) {
    for (Indices& count : next) total += std::exchange(count[j], total);
  }
  std::int32_t* index = transposed_index_.reserve(stored);
  double* value = transposed_value_.reserve(stored);
  for_each_line([&](Index i, Line line, Index* place) {
    constexpr Index kAhead = 12;
    for (Index e = 0; e < line.count; ++e) {
      if (e + kAhead < line.count) {
        prefetch(index + place[line.index[e + kAhead]]);
        prefetch(value + place[line.index[e + kAhead]]);
      }
      const Index at = place[line.index[e]]++;
      index[at] = std::int32_t(i);
      value[at] = line.value[e];
    }
  });
  transposed_ = {std::move(starts), given_.lines(), index, false, reinterpret_cast<char*>(value)};
  return transposed_;
}

template <class T>
void SparseSource::copy_as(Selection rows, Selection cols, const double* shift,
                           Block<T> out) const {
  std::vector<std::int32_t> slot(cols.is_range() ? 0 : this->cols, -1);
  for (Index j = 0; j < cols.count; ++j) {
    if (cols.list) slot[cols[j]] = std::int32_t(j);
    for (Index i = 0; i < rows.count; ++i) out(i, j) = shift ? T(-shift[cols[j]]) : T(0);
  }
  LineReader read_line(by_row());
  for (Index i = 0; i < rows.count; ++i) {
    read_line(rows[i]).for_each([&](Index column, double value) {
      const Index j = cols.list ? slot[column] : column - cols.first;
      if (j >= 0 && j < cols.count) out(i, j) = T(shift ? value - shift[column] : value);
    });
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
    const Index* starts = &matrix_.starts[rows.first];
    const Index count = starts[rows.count] - starts[0], space = matrix_.is_native() ? 0 : count;
    const Line all =
        matrix_.entries(starts[0], count, index_.reserve(space), value_.reserve(space));
    lines_.resize(rows.count);
    for (Index i = 0; i < rows.count; ++i) {
      lines_[i] = {all.index + (starts[i] - starts[0]), all.value + (starts[i] - starts[0]),
                   starts[i + 1] - starts[i]};
    }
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
    Line line = matrix_.line(rows[i], index + extra, value + extra);
    if (extra) {
      for (Index s = 0; s < extra; ++s) {
        index[s] = std::int32_t(shifted_[s]);
        value[s] = -shift_[shifted_[s]];
      }
      Index count = extra;
      line.for_each([&](Index j, double v) {
        if (slot_[j] >= 0) {
          value[slot_[j]] += v;
        } else {
          index[count] = std::int32_t(j);
          value[count++] = v;
        }
      });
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

void SparseSource::locate(Selection rows, Prefetcher& ahead) const {
  const Compressed& matrix = by_row();
  for (Index i = 0; i < rows.count; ++i) {
    matrix.spans(rows[i], cols, [&](const char* at, Index bytes) { ahead.add(at, bytes); });
  }
}

}  // namespace lineal
