#include "design/dense.hpp"

#include <algorithm>

#include "core/memory.hpp"
#include "kernels/products.hpp"
#include "kernels/simd.hpp"

namespace lineal {
namespace {

template <class In, class Out>
LINEAL_INLINE Out shifted(const char* address, double shift) {
  if constexpr (std::is_same_v<In, Out>) {
    return read<In>(address) - Out(shift);
  } else {
    return Out(double(read<In>(address)) - shift);
  }
}

// out[i] = line[picks[i]] - shift(picks[i])
template <class In, class Out, class Shift>
LINEAL_INLINE void convert_line(const char* __restrict line, Index step, Selection picks,
                                Shift shift, Out* __restrict out) {
  if (picks.list) {
    // Listed rows mostly come in runs of neighbours, whose two ends may lie in two cache lines.
    constexpr Index kRun = 8, kAhead = 24 * kRun;
    const auto pick = [&](Index i) LINEAL_INLINE_LAMBDA {
      out[i] = shifted<In, Out>(line + picks.list[i] * step, shift(picks.list[i]));
    };
    const auto expect = [&](Index i) LINEAL_INLINE_LAMBDA {
      prefetch(line + picks.list[i] * step);
      prefetch(line + picks.list[i + kRun - 1] * step);
    };
    for (Index i = 0; i + kRun <= std::min(kAhead, picks.count); i += kRun) expect(i);
    Index i = 0;
    for (; i + kRun <= picks.count; i += kRun) {
      if (i + kAhead + kRun <= picks.count) expect(i + kAhead);
      unroll<kRun>([&](int u) LINEAL_INLINE_LAMBDA { pick(i + u); });
    }
    for (; i < picks.count; ++i) pick(i);
    return;
  }
  line += picks.first * step;
  if (step == sizeof(In)) {
    for (Index i = 0; i < picks.count; ++i) {
      out[i] = shifted<In, Out>(line + i * sizeof(In), shift(picks.first + i));
    }
  } else {
    Index i = 0;
    for (; i + 4 <= picks.count; i += 4, line += 4 * step) {
      unroll<4>([&](int u) LINEAL_INLINE_LAMBDA {
        out[i + u] = shifted<In, Out>(line + u * step, shift(picks.first + i + u));
      });
    }
    for (; i < picks.count; ++i, line += step)
      out[i] = shifted<In, Out>(line, shift(picks.first + i));
  }
}

template <class In, class Out>
void copy_array(const Array& a, Selection rows, Selection cols, const double* shift,
                Block<Out> out) {
  if (out.col_stride == 1 && cols.count > 1) {
    constexpr Index kRowsAhead = 6;
    for (Index i = 0; i < rows.count; ++i) {
      if (rows.list && cols.is_range() && a.col_bytes > 0 && a.col_bytes < kCacheLine &&
          i + kRowsAhead < rows.count) {
        prefetch(a.data + rows[i + kRowsAhead] * a.row_bytes + cols.first * a.col_bytes,
                 std::min<Index>(cols.count * a.col_bytes, 1024));
      }
      const char* line = a.data + rows[i] * a.row_bytes;
      if (shift) {
        convert_line<In>(line, a.col_bytes, cols, [=](Index j) { return shift[j]; }, &out(i, 0));
      } else {
        convert_line<In>(line, a.col_bytes, cols, [](Index) { return 0.0; }, &out(i, 0));
      }
    }
    return;
  }
  if (out.row_stride != 1) {
    const char* line = a.data + cols[0] * a.col_bytes;
    const double origin = shift ? shift[cols[0]] : 0;
    const Index step = a.row_bytes;
    Out* __restrict to = out.data;
    for (Index i = 0; i < rows.count; ++i, to += out.row_stride)
      *to = shifted<In, Out>(line + rows[i] * step, origin);
    return;
  }
  // When this transposes, a band of rows stays in cache while its columns are written.
  const Index band = std::abs(a.row_bytes) > a.item_size && cols.count > 1 ? 64 : rows.count;
  for (Index i = 0; i < rows.count; i += band) {
    const Selection part = rows.slice(i, std::min(band, rows.count - i));
    for (Index j = 0; j < cols.count; ++j) {
      const double origin = shift ? shift[cols[j]] : 0;
      convert_line<In>(
          a.data + cols[j] * a.col_bytes, a.row_bytes, part, [=](Index) { return origin; },
          &out(i, j));
    }
  }
}

// Rows of the tile's own type, in whole vectors: the last overlaps the one before.
template <class T>
void copy_rows(Block<const T> x, Selection rows, Selection cols, const double* shift,
               Block<T> out) {
  constexpr Index L = kLanesOf<T>, kStretch = 256, kRowsAhead = 8;
  for (Index done = 0; done < cols.count; done += kStretch) {
    const Index width = std::max(L, std::min(kStretch, cols.count - done));
    const Index first = std::min(done, cols.count - width), last = width - L;
    T origin[kStretch];
    for (Index j = 0; j < width; ++j) origin[j] = shift ? T(shift[cols.first + first + j]) : T(0);
    const auto copy_short = [&]<int V>() {  // with no inner loop
      const auto at = [=](int v) LINEAL_INLINE_LAMBDA { return v == V - 1 ? last : v * L; };
      Batch<T> origins[V];
      unroll<V>([&](int v) LINEAL_INLINE_LAMBDA { origins[v] = load(origin + at(v)); });
      const T* from = &x(rows.first, cols.first + first);
      T* to = &out(0, first);
      for (Index i = 0, count = rows.count, step = x.row_stride, out_step = out.row_stride;
           i < count; ++i, from += step, to += out_step) {
        unroll<V>([&](int v) LINEAL_INLINE_LAMBDA {
          (load(from + at(v)) - origins[v]).store_unaligned(to + at(v));
        });
      }
    };
    if (rows.is_range() && with_constant<6>(ceil_div(width, L), copy_short)) continue;
    for (Index i = 0; i < rows.count; ++i) {
      if (rows.list && i + kRowsAhead < rows.count) {
        prefetch(&x(rows[i + kRowsAhead], cols.first + first), width * sizeof(T));
      }
      const T* from = &x(rows[i], cols.first + first);
      T* to = &out(i, first);
      for (Index j = 0; j < last; j += L)
        (load(from + j) - load(origin + j)).store_unaligned(to + j);
      (load(from + last) - load(origin + last)).store_unaligned(to + last);
    }
  }
}

template <class Out>
void copy_any(const Array& a, Selection rows, Selection cols, const double* shift, Block<Out> out) {
  if (rows.count == 0 || cols.count == 0) return;
  with_type(a.dtype, [&]<class In>(In) { copy_array<In>(a, rows, cols, shift, out); });
}

// to[i][j] = from(j)[i] - origin(i) for j < count, in squares that are transposed in registers. The
// last square of each side may overlap the one before.
template <class T, class From, class Origin>
void transpose(From from, Index count, Lines<T> to, Origin origin) {
  constexpr Index L = ShortBatch<T>::size;
  for (Index b = 0; b < count; b += L) {
    const Index j = std::min(b, count - L);
    const T* lines[L];
    unroll<L>([&](int u) LINEAL_INLINE_LAMBDA { lines[u] = from(j + u); });
    for (Index a = 0; a < to.count; a += L) {
      const Index i = std::min(a, to.count - L);
      ShortBatch<T> square[L];
      unroll<L>([&](int u) LINEAL_INLINE_LAMBDA {
        square[u] = ShortBatch<T>::load_unaligned(lines[u] + i) - origin(i);
      });
      xsimd::transpose(square, square + L);
      unroll<L>([&](int u) LINEAL_INLINE_LAMBDA { square[u].store_unaligned(to[i + u] + j); });
    }
  }
}

// Copies into the other orientation than the source's: a patch at a time as it lies, unless its
// rows already are one. Returns false if `out` needs or allows none of that.
template <class T>
bool copy_across(const Source& source, Selection rows, Selection cols, const double* shift,
                 Block<T> out) {
  constexpr Index L = ShortBatch<T>::size, kLines = 32, kLength = 512, kShortRow = 64;
  const bool down = source.by_columns;
  const Selection lines = down ? cols : rows, along = down ? rows : cols;
  const Index out_stride = down ? out.row_stride : out.col_stride;
  if (out_stride == 1 || lines.count < L || along.count < L) return false;
  if (const auto x = source.view(T{}); x && !down && cols.is_range() && cols.count <= kShortRow) {
    T origin[kShortRow];
    for (Index j = 0; j < cols.count; ++j) origin[j] = shift ? T(shift[cols[j]]) : T(0);
    transpose<T>([=, x = *x](Index i) { return &x(rows[i], cols.first); }, rows.count,
                 {out.data, cols.count, out_stride},
                 [&](Index j) { return ShortBatch<T>::load_unaligned(origin + j); });
    return true;
  }
  const Index stride = round_up(std::min(along.count, kLength), 128 / sizeof(T)) + 64 / sizeof(T);
  const Buffer<T> patch(stride * std::min(lines.count, kLines));
  // The last patch may overlap the one before.
  for (Index line = 0; line < lines.count; line += kLines) {
    const Index first = std::min(line, lines.count - L);
    const Selection some = lines.slice(first, std::min(kLines, lines.count - first));
    for (Index at = 0; at < along.count; at += kLength) {
      const Index start = std::min(at, along.count - L);
      const Selection part = along.slice(start, std::min(kLength, along.count - start));
      down ? source.copy(part, some, shift, Block<T>{patch.data(), 1, stride})
           : source.copy(some, part, shift, Block<T>{patch.data(), stride, 1});
      transpose<T>([=, from = patch.data()](Index i) { return from + i * stride; }, some.count,
                   {out.data + start * out_stride + first, part.count, out_stride},
                   [](Index) { return ShortBatch<T>(T(0)); });
    }
  }
  return true;
}

void locate_column(const Array& a, Index column, Selection rows, Prefetcher& ahead) {
  if (rows.is_range() && a.row_bytes == a.item_size) {
    ahead.add(a.data + column * a.col_bytes + rows.first * a.item_size, rows.count * a.item_size);
  }
}

const void* start_in_column(const Array& a, Index row, Index column, Dtype dtype) {
  const char* start = a.data + row * a.row_bytes + column * a.col_bytes;
  const bool aligned = (reinterpret_cast<std::uintptr_t>(start) & (a.item_size - 1)) == 0;
  return a.dtype == dtype && a.row_bytes == a.item_size && aligned ? start : nullptr;
}

class ArraySource final : public SourceOf<ArraySource> {
 public:
  explicit ArraySource(const Array& array) : a_(array) {
    rows = a_.rows;
    cols = a_.cols;
    if (cols == 1) a_.col_bytes = rows * a_.item_size;
    if (rows == 1) a_.row_bytes = cols * a_.item_size;
    by_columns = cols == 1 || std::abs(a_.row_bytes) < std::abs(a_.col_bytes);
    single = a_.dtype == Dtype::f32;
  }

  template <class T>
  void copy_as(Selection rows, Selection cols, const double* shift, Block<T> out) const {
    const bool short_rows = !by_columns && cols.count < 32 && !view(T{});
    if (!short_rows && copy_across(*this, rows, cols, shift, out)) return;
    if (out.col_stride == 1 && !by_columns && cols.is_range() && cols.count >= kLanesOf<T>) {
      if (const auto x = view(T{})) return copy_rows(*x, rows, cols, shift, out);
    }
    copy_any(a_, rows, cols, shift, out);
  }

  std::optional<Block<const double>> view(double) const override { return as<double>(Dtype::f64); }
  std::optional<Block<const float>> view(float) const override { return as<float>(Dtype::f32); }

  const void* column_at(Selection rows, Index column, Dtype dtype) const override {
    return start_in_column(a_, rows.first, column, dtype);
  }

  void locate(Selection rows, Selection cols, Prefetcher& ahead) const override {
    if (rows.count == 0) return;
    if (by_columns) {
      if (cols.count > 1 && rows.is_range() && a_.col_bytes == rows.count * a_.item_size) {
        return ahead.add(a_.data + cols.first * a_.col_bytes, cols.count * a_.col_bytes);
      }
      for (Index j = 0; j < cols.count; ++j) locate_column(a_, cols[j], rows, ahead);
    } else if (rows.is_range() && a_.row_bytes > 0 && a_.col_bytes > 0 &&
               a_.col_bytes < kCacheLine && a_.row_bytes < cols.count * a_.col_bytes + kCacheLine) {
      ahead.add(a_.data + rows.first * a_.row_bytes, rows.count * a_.row_bytes);
    } else if (a_.col_bytes > 0 && a_.col_bytes < kCacheLine) {
      for (Index i = 0; i < rows.count; ++i) {
        ahead.add(a_.data + rows[i] * a_.row_bytes + cols.first * a_.col_bytes,
                  (cols.count - 1) * a_.col_bytes + a_.item_size);
      }
    }
  }

 private:
  template <class T>
  std::optional<Block<const T>> as(Dtype dtype) const {
    constexpr Index size = sizeof(T);
    const bool aligned = reinterpret_cast<std::uintptr_t>(a_.data) % size == 0 &&
                         a_.row_bytes % size == 0 && a_.col_bytes % size == 0;
    if (a_.dtype != dtype || !aligned || (by_columns ? a_.row_bytes : a_.col_bytes) != size) {
      return {};
    }
    return {{reinterpret_cast<const T*>(a_.data), a_.row_bytes / size, a_.col_bytes / size}};
  }

  Array a_;
};

class TableSource final : public SourceOf<TableSource> {
 public:
  TableSource(std::vector<std::vector<Array>> columns, Index length) : chunks_(std::move(columns)) {
    rows = length;
    cols = Index(chunks_.size());
    by_columns = single = true;
    for (const auto& column : chunks_) {
      Indices& ends = ends_.emplace_back();
      for (const Array& chunk : column) {
        ends.push_back((ends.empty() ? 0 : ends.back()) + chunk.rows);
        single &= chunk.dtype == Dtype::f32;
      }
    }
  }

  template <class T>
  void copy_as(Selection rows, Selection cols, const double* shift, Block<T> out) const {
    if (copy_across(*this, rows, cols, shift, out)) return;
    for (Index j = 0; j < cols.count; ++j) {
      for_each_piece(cols[j], rows, [&](const Array& chunk, Selection part, Index position) {
        copy_any(chunk, part, Selection::all(1), shift ? shift + cols[j] : nullptr,
                 out.from(position, j));
      });
    }
  }

  double roundoff(Index column) const override {
    return roundoff_of(chunks_[column].empty() ? Dtype::f64 : chunks_[column][0].dtype);
  }

  const void* column_at(Selection rows, Index column, Dtype dtype) const override {
    const void* start = nullptr;
    for_each_piece(column, rows, [&](const Array& chunk, Selection part, Index) {
      if (part.count == rows.count) start = start_in_column(chunk, part.first, 0, dtype);
    });
    return start;
  }

  void locate(Selection rows, Selection cols, Prefetcher& ahead) const override {
    for (Index j = 0; j < cols.count && rows.is_range(); ++j) {
      for_each_piece(cols[j], rows, [&](const Array& chunk, Selection part, Index) {
        locate_column(chunk, 0, part, ahead);
      });
    }
  }

 private:
  // Cuts `rows` where they cross from one chunk of a column to the next.
  template <class Body>
  void for_each_piece(Index column, Selection rows, Body&& body) const {
    const Indices& ends = ends_[column];
    if (ends.size() == 1) return body(chunks_[column][0], rows, 0);
    for (Index i = 0, length; i < rows.count; i += length) {
      const Index c = std::ranges::upper_bound(ends, rows[i]) - ends.begin();
      const Array& chunk = chunks_[column][c];
      length = rows.is_range() ? std::min(rows.count - i, ends[c] - rows[i]) : 1;
      body(chunk, Selection{length, rows[i] - (ends[c] - chunk.rows)}, i);
    }
  }

  std::vector<std::vector<Array>> chunks_;
  std::vector<Indices> ends_;
};

}  // namespace

std::shared_ptr<Source> array_source(const Array& array) {
  return std::make_shared<ArraySource>(array);
}

std::shared_ptr<Source> table_source(std::vector<std::vector<Array>> columns, Index rows) {
  return std::make_shared<TableSource>(std::move(columns), rows);
}

}  // namespace lineal
