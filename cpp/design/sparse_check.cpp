// A sparse matrix's index arrays are checked once, so that no kernel needs to.
#include <atomic>
#include <stdexcept>

#include "core/parallel.hpp"
#include "design/sparse.hpp"

namespace lineal {
namespace {

template <class I>
bool rises(const I* values, Index first, Index count) {
  I falls = 0;
  for (Index i = first; i < first + count; ++i) falls |= values[i + 1] < values[i];
  return !falls;
}

// Checks the bounds of lines [begin, end), and if asked returns whether one repeats an index.
template <class I>
bool check_lines(const Compressed& matrix, const I* index, Index begin, Index end, bool asked) {
  using Unsigned = std::make_unsigned_t<I>;
  const Index from = matrix.starts[begin], to = matrix.starts[end];
  if (from == to) return false;
  Unsigned largest = Unsigned(index[from]);
  Index descents = 0;  // sorted lines have them only where they meet
  for (Index first = from + 1; first < to; first += 1 << 20) {
    I count = 0;
    for (Index e = first, last = std::min(to, first + (1 << 20)); e < last; ++e) {
      largest = std::max(largest, Unsigned(index[e]));
      count += index[e] <= index[e - 1];
    }
    descents += count;
  }
  if (largest >= Unsigned(matrix.width)) {
    throw std::invalid_argument("The sparse matrix is corrupt: an index is out of bounds.");
  }
  if (!asked) return false;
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

bool check_compressed(const Compressed& matrix, Index stored, bool find_duplicates) {
  if (std::max(matrix.width, matrix.lines) > std::numeric_limits<std::int32_t>::max()) {
    throw std::invalid_argument("A sparse matrix can have at most 2**31 - 1 rows and columns.");
  }
  std::atomic<bool> ordered = matrix.starts[0] == 0 && matrix.stored() <= stored, repeats = false;
  parallel_segments(matrix.lines, 0.5, [&](Index first, Index count) {
    if (!matrix.starts.visit([&](const auto* starts) { return rises(starts, first, count); })) {
      ordered = false;
    }
  });
  if (!ordered) {
    throw std::invalid_argument(
        "The sparse matrix is corrupt: indptr must rise from 0 to the number of stored values.");
  }
  const Index tasks = task_count(0.5 * matrix.stored());
  parallel_for(tasks, [&](Index t) {
    const Index begin = matrix.boundary(t, tasks), end = matrix.boundary(t + 1, tasks);
    const auto check = [&](const auto* index) {
      return check_lines(matrix, index, begin, end, find_duplicates);
    };
    if (matrix.index.visit(check)) repeats = true;
  });
  return repeats;
}

}  // namespace lineal
