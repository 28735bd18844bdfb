#include "reduce/gram.hpp"

#include "core/memory.hpp"
#include "core/parallel.hpp"
#include "design/sparse.hpp"
#include "kernels/sparse.hpp"
#include "linalg/multiply.hpp"

namespace lineal {
namespace {

constexpr double kPrivateBytes = 3e6;  // beyond this, threads share one accumulator

double pair_cycles(const Source& source, double width, double nonzeros, Index sets) {
  nonzeros = std::min(nonzeros, double(source.cols)) * width / double(source.cols) + 2;
  const double per_pair = (sets == 1 ? 1.6 : 5 + sets / 3.0) * (width * width * sets > 1e6 ? 3 : 1);
  return nonzeros * (nonzeros / 2 * per_pair + 14) + (source.sparse() ? 0 : 1.5 * width);
}

// What both ways of accumulating share: the shape, and the weights of a tile.
struct Layout {
  const Dataset& data;
  const GramRequest& request;
  const Index targets = request.y_shift ? data.y->cols : 0;
  const Index width = request.columns.count + targets + 1;

  bool weighted() const { return request.weigh || data.weights; }

  Lines<double> weights(Index position, Selection rows, Buffer<double>& space) const {
    const Lines<double> out{space.reserve(request.sets * rows.count), request.sets, rows.count};
    if (request.weigh) {
      request.weigh(position, rows.count, out);
    } else {
      for (Index i = 0; i < rows.count; ++i) out[0][i] = data.weight(rows[i]);
    }
    return out;
  }

  template <class T>
  void pack_targets(Selection rows, Block<T> out, bool ones = true) const {
    if (targets) data.y->copy(rows, Selection::all(targets), request.y_shift, out);
    for (Index i = 0; i < rows.count && ones; ++i) out(i, targets) = 1;
  }

  void locate(Index position, Index end, Index capacity, Prefetcher& ahead) const {
    ahead.clear();
    if (position >= end) return;
    const Selection rows = data.rows.slice(position, std::min(capacity, end - position));
    if (request.columns.count * 8 >= data.cols()) data.x->locate(rows, data.all_columns(), ahead);
    if (targets) data.y->locate(rows, Selection::all(targets), ahead);
  }
};

// Adds rows [begin, end) to the lower triangles of `sums`, by register-blocked products.
template <class T>
void add_dense_rows(const Layout& layout, Index begin, Index end, std::vector<Matrix>& sums) {
  constexpr Index L = kLanesOf<T>;
  const Source& x = *layout.data.x;
  const Index width = layout.width, columns = layout.request.columns.count;
  const bool cached = width <= 192;
  // Short rows would leave much of each vector unused, and are cheap to transpose.
  const bool by_rows = !x.by_columns && cached && columns > 64;
  const Index padded = round_up(width, L);
  const Index column_bytes = !cached ? 4096 : width > 24 || x.by_columns ? 2048 : 1024;
  const Index capacity =
      std::min<Index>(round_up(end - begin, L), by_rows ? 144 : column_bytes / sizeof(T));
  // An odd number of cache lines between columns spreads them over the cache's sets.
  const Index stride = by_rows ? padded : (round_up(capacity * sizeof(T), 128) + 64) / sizeof(T);
  const Index lines = by_rows ? capacity : width;
  Buffer<T> packed(lines * stride), scaled(layout.request.sets > 1 ? lines * stride : 0);
  Buffer<T> root(capacity);
  Buffer<double> weight_space;
  const Block<T> tile =
      by_rows ? Block<T>{packed.data(), stride, 1} : Block<T>{packed.data(), 1, stride};
  Prefetcher ahead;

  for (Index at = begin; at < end; at += capacity) {
    check_interrupt();
    const Index n = std::min(capacity, end - at);
    const Selection rows = layout.data.rows.slice(at, n);
    parallel_segments(n, cached ? 0 : 2.0 * width, [&](Index first, Index length) {
      const Selection part = rows.slice(first, length);
      x.copy(part, layout.request.columns, layout.request.x_shift, tile.from(first, 0));
      layout.pack_targets(part, tile.from(first, columns), at == begin || layout.weighted());
    });
    if (cached) layout.locate(at + n, end, capacity, ahead);
    ahead.pace(0.5 * double(layout.request.sets * n * width * width));
    const Lines<double> weights =
        layout.weighted() ? layout.weights(at, rows, weight_space) : Lines<double>{};

    for (Index s = 0; s < layout.request.sets; ++s) {
      T* values = layout.request.sets > 1 ? scaled.data() : packed.data();
      if (weights.data) {
        for (Index i = 0; i < n; ++i) root[i] = T(std::sqrt(weights[s][i]));
        for (Index line = 0; line < (by_rows ? n : width); ++line) {
          const T* from = packed.data() + line * stride;
          T* to = values + line * stride;
          if (by_rows) {
            const T factor = root[line];
            for (Index j = 0; j < width; ++j) to[j] = from[j] * factor;
          } else {
            const T* factor = root.data();
            for (Index i = 0; i < n; ++i) to[i] = from[i] * factor[i];
          }
        }
      }
      const Lines<double> sum = columns_of(sums[s]);
      const ProductOptions options{.upper = true, .ahead = &ahead};
      if (by_rows) {
        add_combinations<T>(sum, {values, width, 1}, stride, {values, n, stride}, width, options);
      } else if (const Lines<const T> all{values, width, stride}; cached) {
        add_dots<T>(sum, all, all, n, options);
      } else {
        add_dots_threaded<T>(sum, all, all, n, true);
      }
    }
  }
}

// The same by visiting each pair of non-zeros in a row.
void add_sparse_rows(const Layout& layout, Index begin, Index end, std::vector<Matrix>& sums) {
  const GramRequest& request = layout.request;
  const Source& x = *layout.data.x;
  const Index width = layout.width, columns = request.columns.count, sets = request.sets;
  const Index capacity = std::min<Index>(x.by_columns && !x.sparse() ? 128 : 32, end - begin);
  const Index tail = layout.targets + 1, room = width | 1;
  const Index depth = sets > 1 ? round_up(sets, kSetsAtOnce) : 1;
  std::vector<double> interleaved(sets > 1 ? width * width * depth : 0), row_weights(depth);
  double* total = sets > 1 ? interleaved.data() : sums[0].data();
  Buffer<std::int32_t> index(capacity * room);
  Buffer<double> value(capacity * room), dense(x.sparse() ? 0 : capacity * columns);
  Buffer<double> ending(capacity * tail), weight_space;
  std::vector<std::int32_t> length(capacity), slot(x.sparse() ? x.cols : 0, -1);
  std::optional<SparseRows> reader;
  if (x.sparse()) {
    reader.emplace(*x.sparse(), request.x_shift);
    for (Index j = 0; j < columns; ++j) slot[request.columns[j]] = std::int32_t(j);
  }
  const auto append = [&](Index i, Index j, double v) {
    const Index at = i * room + length[i]++;
    index[at] = std::int32_t(j);
    value[at] = v;
  };
  Prefetcher ahead;

  for (Index at = begin; at < end; at += capacity) {
    check_interrupt();
    const Index n = std::min(capacity, end - at);
    const Selection rows = layout.data.rows.slice(at, n);
    std::ranges::fill(length, 0);
    layout.locate(at + n, end, capacity, ahead);
    ahead.pace(2.0 * n * columns);
    if (reader) {
      for (Index i = 0; const Line& line : reader->load(rows)) {
        line.for_each([&](Index j, double v) {
          if (slot[j] >= 0) append(i, slot[j], v);
        });
        ++i;
      }
    } else if (x.by_columns) {
      x.copy(rows, request.columns, request.x_shift, Block<double>{dense.data(), 1, capacity});
      for (Index j = 0; j < columns; ++j) {
        const double* column = &dense[j * capacity];
        ahead.advance(n);
        for_each_nonzero(column, n, [&](Index i) { append(i, j, column[i]); });
      }
    } else {
      x.copy(rows, request.columns, request.x_shift, Block<double>{dense.data(), columns, 1});
      for (Index i = 0; i < n; ++i) {
        const double* row = dense.data() + i * columns;
        ahead.advance(columns);
        for_each_nonzero(row, columns, [&](Index j) { append(i, j, row[j]); });
      }
    }
    layout.pack_targets(rows, Block<double>{ending.data(), 1, capacity});
    const Lines<double> weights = layout.weights(at, rows, weight_space);
    for (Index i = 0; i < n; ++i) {
      ahead.advance(columns);
      for (Index t = 0; t < tail; ++t) append(i, columns + t, ending[t * capacity + i]);
      for (Index s = 0; s < sets; ++s) row_weights[s] = weights[s][i];
      sparse_add_pairs({&index[i * room], &value[i * room], length[i]}, row_weights.data(), depth,
                       width, total);
    }
  }
  for (Index a = 0; a < width; ++a) {
    for (Index b = a; b < width; ++b) {
      const double* one = total + (a * width + b) * depth;
      const double* other = total + (b * width + a) * depth;
      for (Index s = 0; s < sets; ++s) sums[s](b, a) = a == b ? one[s] : one[s] + other[s];
    }
  }
}

}  // namespace

double dense_gram_cycles(double width, Index sets) {
  return sets * (width * (width + 2 * kLanes) / (3.6 * kLanes) + width / 2) + width;
}

double gram_cycles(const Source& source, Index columns, double nonzeros, Index sets) {
  return std::min(dense_gram_cycles(columns + 2.0, sets),
                  pair_cycles(source, columns, nonzeros, sets));
}

std::vector<Matrix> gram(const Dataset& data, const GramRequest& request) {
  const Layout layout{data, request};
  const Index width = layout.width, columns = request.columns.count;
  const double bytes = 8.0 * width * width * request.sets;
  require_memory(4 * bytes, "The columns x columns matrix");
  if (data.x->sparse()) data.x->sparse()->by_row();  // transposes with every thread

  const double per_row = gram_cycles(*data.x, columns, request.nonzeros, request.sets);
  const bool pairs =
      per_row < dense_gram_cycles(columns + 2.0, request.sets) / (request.single ? 2 : 1);
  const double cycles = per_row * double(data.rows.count);
  Index tasks = std::min(task_count(cycles), 1 + Index(cycles / bytes));
  if (pairs || width <= 192) {
    tasks = std::min(tasks, 1 + Index(2.5e8 / bytes));
  } else if (bytes > kPrivateBytes) {
    tasks = 1;
  }

  std::vector<std::vector<Matrix>> sums(tasks);
  parallel_ranges(data.rows.count, tasks, [&](Index task, Index begin, Index end) {
    for (Index s = 0; s < request.sets; ++s) sums[task].push_back(large_zeros(width, width));
    const auto add = pairs            ? add_sparse_rows
                     : request.single ? add_dense_rows<float>
                                      : add_dense_rows<double>;
    if (begin < end) add(layout, begin, end, sums[task]);
  });
  for (Index s = 0; s < request.sets; ++s) {
    for (Index task = 1; task < tasks; ++task) sums[0][s] += sums[task][s];
    mirror_lower(sums[0][s]);
  }
  return std::move(sums[0]);
}

}  // namespace lineal
