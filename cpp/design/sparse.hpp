// CSR and CSC matrices. The other orientation is built once, on first use.
#pragma once

#include <memory>
#include <mutex>

#include "core/memory.hpp"
#include "core/parallel.hpp"
#include "design/dense.hpp"
#include "kernels/vectors.hpp"

namespace lineal {

// 32- or 64-bit integers, read where they lie.
struct Integers {
  const void* data = nullptr;
  bool wide = false;

  // Calls body with a pointer of their type.
  template <class Body>
  LINEAL_INLINE auto visit(Body&& body) const {
    return wide ? body(static_cast<const std::int64_t*>(data))
                : body(static_cast<const std::int32_t*>(data));
  }
  Index operator[](Index i) const {
    return visit([i](const auto* values) { return Index(values[i]); });
  }
};

// The rows of a CSR matrix, or the columns of a CSC one. Indices may be in any order.
struct Compressed {
  Index lines = 0, width = 0;
  Integers starts, index;
  const char* value = nullptr;
  Dtype dtype = Dtype::f64;

  Index stored() const { return starts[lines]; }
  Index length(Index line) const { return starts[line + 1] - starts[line]; }
  bool is_native() const { return !index.wide && dtype == Dtype::f64; }

  // In place if their types allow, else converted into the space given.
  Line entries(Index first, Index count, std::int32_t* index_space, double* value_space) const {
    if (!is_native() || !index.data) return converted(first, count, index_space, value_space);
    return {static_cast<const std::int32_t*>(index.data) + first,
            reinterpret_cast<const double*>(value) + first, count};
  }
  Line line(Index i, std::int32_t* index_space, double* value_space) const {
    return entries(starts[i], length(i), index_space, value_space);
  }

  // out[i] += line first + i times w. Converts nothing and builds no Line: lines may be very short.
  void add_dots(Index first, Index count, const double* w, double* out) const;

  // Calls span(address, bytes) on the indices and on the values of a line's first `most` entries.
  template <class Span>
  void spans(Index line, Index most, Span&& span) const {
    const Index count = std::min(length(line), most), index_size = index.wide ? 8 : 4;
    span(static_cast<const char*>(index.data) + starts[line] * index_size, count * index_size);
    span(value + starts[line] * size_of(dtype), count * size_of(dtype));
  }

  // Cuts `lines` into `tasks` ranges of about equal work; returns where range `task` starts.
  Index boundary(Index task, Index tasks) const;

 private:
  Line converted(Index first, Index count, std::int32_t* index_space, double* value_space) const;
};

// Throws std::invalid_argument unless every index is in bounds of `stored` entries. If asked,
// returns whether a line names an index twice: only products and copies are right for such a
// matrix.
bool check_compressed(const Compressed& matrix, Index stored, bool find_duplicates);

// Reads one line after another; each stays valid until the next.
class LineReader {
 public:
  explicit LineReader(const Compressed& matrix) : matrix_(matrix) {}
  Line operator()(Index i) {
    const Index space = matrix_.is_native() ? 0 : matrix_.length(i);
    return matrix_.line(i, index_.reserve(space), value_.reserve(space));
  }

 private:
  const Compressed& matrix_;
  Buffer<std::int32_t> index_;
  Buffer<double> value_;
};

// Calls open(line)(index, value) for each entry of lines [begin, end), in order. A long line is
// opened once.
template <class Open>
void for_each_line(const Compressed& matrix, Index begin, Index end, Open open) {
  const Index per_line = matrix.stored() / (matrix.lines + 1), step = 1 + 2048 / (per_line + 1);
  Buffer<std::int32_t> index, owner;
  Buffer<double> value;
  for (Index first = begin; first < end; first += step) {
    check_interrupt();
    const Index last = std::min(first + step, end);
    const Index base = matrix.starts[first], count = matrix.starts[last] - base;
    const Index space = matrix.is_native() ? 0 : count;
    const Line all = matrix.entries(base, count, index.reserve(space), value.reserve(space));
    if (count >= 8 * (last - first)) {
      for (Index line = first, e = 0; line < last; ++line) {
        const auto body = open(line);
        for (const Index stop = matrix.starts[line + 1] - base; e < stop; ++e)
          body(all.index[e], all.value[e]);
      }
      continue;
    }
    // The end of each short line would be a missed branch. Instead its first entry is marked.
    std::int32_t* const marks = owner.reserve(count + 1);
    std::fill_n(marks, count, 0);
    matrix.starts.visit([=](const auto* starts) {
      for (Index line = first; line < last; ++line) marks[starts[line] - base] = std::int32_t(line);
    });
    for (Index e = 0, line = 0; e < count; ++e) {
      line = std::max<Index>(line, marks[e]);
      open(line)(all.index[e], all.value[e]);
    }
  }
}

// The same with body(line, index, value).
template <class Body>
void for_each_entry(const Compressed& matrix, Index begin, Index end, Body body) {
  for_each_line(matrix, begin, end, [body](Index line) {
    return [body, line](std::int32_t index, double value) { body(line, index, value); };
  });
}

// The other orientation of a matrix, with rising 32-bit indices and doubles.
class Transposed {
 public:
  explicit Transposed(const Compressed& given);

  Compressed matrix;

 private:
  Indices starts_;
  Buffer<std::int32_t> index_;
  Buffer<double> value_;
};

class SparseSource final : public SourceOf<SparseSource> {
 public:
  // The matrix must have passed check_compressed().
  SparseSource(const Compressed& matrix, bool by_columns);

  const Compressed& by_row() const { return by_columns ? transposed() : given_; }
  const Compressed& by_column() const { return by_columns ? given_ : transposed(); }

  // The transpose, which borrows this matrix's columns as its rows.
  std::shared_ptr<SparseSource> flipped() const {
    return std::make_shared<SparseSource>(by_column(), false);
  }

  // The columns that store something, and the matrix of those, which borrows this one's values.
  Indices used_columns() const;
  std::shared_ptr<SparseSource> narrowed(const Indices& used) const;

  template <class T>
  void copy_as(Selection rows, Selection cols, const double* shift, Block<T> out) const;

  void locate(Selection rows, Selection, Prefetcher& ahead) const override;
  const SparseSource* sparse() const override { return this; }
  double entries() const override { return double(given_.stored()); }

 private:
  const Compressed& transposed() const;

  Compressed given_;
  Indices own_starts_;
  Buffer<std::int32_t> own_index_;
  mutable std::mutex mutex_;
  mutable std::optional<Transposed> transposed_;
};

// Tiles of sparse rows, less a shift that is zero in all but a few mostly full columns.
class SparseRows {
 public:
  SparseRows(const SparseSource& source, const double* shift);

  // The lines stay valid until the next call.
  const std::vector<Line>& load(Selection rows);

  // Null if the rows are shifted.
  const Compressed* plain() const { return shifted_.empty() ? &matrix_ : nullptr; }

  // Starts fetching a row that will be loaded soon.
  void expect(Index row) const {
    matrix_.spans(row, 256, [](const char* at, Index bytes) { prefetch(at, bytes); });
  }

 private:
  const Compressed& matrix_;
  const double* shift_;
  Indices shifted_;
  std::vector<std::int32_t> slot_;  // of each column in shifted_, or -1
  std::vector<Line> lines_;
  Buffer<std::int32_t> index_;
  Buffer<double> value_;
};

}  // namespace lineal
