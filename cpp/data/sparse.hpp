// CSR and CSC matrices. The other orientation is built once, on first use.
#pragma once

#include <memory>
#include <mutex>

#include "core/memory.hpp"
#include "data/dense.hpp"
#include "kernels/vectors.hpp"

namespace lineal {

// The rows of a CSR matrix, or the columns of a CSC one. Indices may be in any order.
struct Compressed {
  Indices starts;
  Index width = 0;  // of a line
  const void* index = nullptr;
  bool wide_index = false;
  const char* value = nullptr;
  Dtype dtype = Dtype::f64;

  Index lines() const { return Index(starts.size()) - 1; }
  Index length(Index line) const { return starts[line + 1] - starts[line]; }
  bool is_native() const { return !wide_index && dtype == Dtype::f64; }

  // In place if their types allow, else converted into the space given.
  Line entries(Index first, Index count, std::int32_t* index_space, double* value_space) const;
  Line line(Index i, std::int32_t* index_space, double* value_space) const {
    return entries(starts[i], length(i), index_space, value_space);
  }

  // Calls span(address, bytes) on the indices and on the values of a line's first `most` entries.
  template <class Span>
  void spans(Index line, Index most, Span&& span) const {
    const Index count = std::min(length(line), most), index_size = wide_index ? 8 : 4;
    span(static_cast<const char*>(index) + starts[line] * index_size, count * index_size);
    with_type(dtype, [&]<class T>(T) {
      span(value + starts[line] * sizeof(T), count * Index(sizeof(T)));
    });
  }

  // Cuts `lines` into `tasks` ranges of about equal work; returns where range `task` starts.
  Index boundary(Index task, Index tasks) const;
};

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

class SparseSource final : public SourceOf<SparseSource> {
 public:
  // Throws std::invalid_argument unless every index is in bounds of `stored` entries.
  SparseSource(Compressed matrix, Index stored, bool by_columns);

  // Whether a line names an index twice. Only products are right for such a matrix.
  bool has_duplicates() const { return has_duplicates_; }

  const Compressed& by_row() const { return by_columns ? transposed() : given_; }
  const Compressed& by_column() const { return by_columns ? given_ : transposed(); }

  // The transpose, which borrows this matrix's columns as its rows.
  std::shared_ptr<SparseSource> flipped() const;

  template <class T>
  void copy_as(Selection rows, Selection cols, const double* shift, Block<T> out) const;

  void locate(Selection rows, Prefetcher& ahead) const override;
  const SparseSource* sparse() const override { return this; }
  double entries() const override { return double(given_.starts.back()); }

 private:
  SparseSource() = default;
  const Compressed& transposed() const;

  Compressed given_;
  bool has_duplicates_ = false;
  mutable std::mutex mutex_;
  mutable Compressed transposed_;
  mutable Buffer<std::int32_t> transposed_index_;
  mutable Buffer<double> transposed_value_;
};

// Tiles of sparse rows, less a shift that is zero in all but a few mostly full columns.
class SparseRows {
 public:
  SparseRows(const SparseSource& source, const double* shift);

  // The lines stay valid until the next call.
  const std::vector<Line>& load(Selection rows);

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
