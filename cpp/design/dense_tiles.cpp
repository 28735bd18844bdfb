// A tile that fits the cache is read once for all its products. A wider one is cut into panels of
// columns that do, and each product reads them anew: that beats a copy that has to leave the cache.
#include "core/memory.hpp"
#include "core/parallel.hpp"
#include "core/random.hpp"
#include "design/tiles.hpp"
#include "kernels/vectors.hpp"

namespace lineal {
namespace {

constexpr Index kTileBytes = 262144, kPanelBytes = 65536;

// Under light arithmetic the CPU's own prefetching is the fastest, given a few long runs of memory
// side by side. Otherwise the next tile is fetched while this one is worked on.
constexpr Index kFewOutputs = 4, kStreams = 8, kShortestStream = 2048;

// Monomials are made from one another, a whole row at a time.
bool has_panels(const Source& source) { return !source.sparse() && !source.polynomial(); }

// Holds numbers as X, and multiplies in T.
template <class T, class X>
class DenseTiles final : public Tiles {
 public:
  DenseTiles(const Source& source, const double* shift, Index outputs)
      : source_(source),
        shift_(shift),
        outputs_(outputs),
        cols_(source.cols),
        row_bytes_(cols_ * Index(sizeof(X))),
        by_columns_(source.by_columns || cols_ < 2 * Index(ShortBatch<T>::size)),
        readers_(1) {
    if (!shift && by_columns_ == source.by_columns) in_place_ = source.view(X{});
    // Long enough runs of memory, and enough rows to pay for touching every coefficient.
    const Index bytes = by_columns_ ? 131072 : outputs > 1 ? 65536 : 16384;
    const Index fewest = by_columns_ ? (in_place_ ? 128 : 64) : outputs > 1 ? 32 : 8;
    capacity = round_up(std::clamp<Index>(bytes / row_bytes_, fewest, 512), 8);
    const Index long_run = by_columns_ && !in_place_ ? 256 : capacity;  // a copy waits for each
    cuts_ = has_panels(source) && (by_columns_ || !in_place_) && long_run * row_bytes_ > kTileBytes;
    if (cuts_) {
      capacity = by_columns_ ? 512 : 32;
    } else if (!in_place_) {
      capacity = std::clamp<Index>((Index{1} << 24) / row_bytes_, 1, capacity);
    }
    range_capacity = capacity;
    const Index longest = outputs <= kFewOutputs ? 2048 : 512;
    if (in_place_ && !by_columns_ && outputs <= 3 * kFewOutputs) {
      fewest_streamed_ = ceil_div(4 * kShortestStream, row_bytes_);
      range_capacity = std::max(capacity, std::min(kTileBytes / row_bytes_, longest) / 8 * 8);
    } else if (outputs <= kFewOutputs && has_columns_in_place()) {
      fewest_streamed_ = kShortestStream / Index(sizeof(X));
      range_capacity = longest;
    }
  }

  void use(Coefficients w) override {
    if (w.single == std::is_same_v<T, float> && w.column_stride == 1) {
      w_ = {static_cast<const T*>(w.data), outputs_, w.output_stride};
      return;
    }
    T* copy = w_space_.reserve(outputs_ * cols_);
    for (Index j = 0; j < cols_; ++j) {
      for (Index k = 0; k < outputs_; ++k) copy[k * cols_ + j] = T(w(k, j));
    }
    w_ = {copy, outputs_, cols_};
  }

  void load(Selection rows, Selection next, Index products) override {
    rows_ = rows;
    streams_ = rows.is_range() && rows.count >= fewest_streamed_;
    const bool fits = rows.count * row_bytes_ <= kTileBytes;
    const bool dear = by_columns_ && rows.list && products > 1;  // to gather twice
    whole_ = fits || !(cuts_ || (streams_ && by_columns_)) ||
             (dear && rows.count * row_bytes_ <= 16 * kTileBytes);
    fetched_ = streams_;
    if (!whole_) return;
    Reader& me = readers_[0];
    read(me, Selection::all(cols_));
    if (fits && !streams_) source_.locate(next, me.cols, me.ahead);
    me.ahead.pace(double(products * outputs_ * rows.count * cols_));
  }

  void add_scores(Lines<double> scores) override {
    sum_over_panels(scores,
                    [&](Reader& me, Lines<double> out) { add_products(me, out, w_, me.x); });
  }

  void add_square_norms(const double* factors, double* norms) override {
    const Lines<const T> w = narrowed({factors, 1, 0}, cols_);
    sum_over_panels({norms, 1, 0},
                    [&](Reader& me, Lines<double> out) { add_products(me, out, w, squares(me)); });
  }

  void add_gradient(Lines<const double> r, double* gradient) override {
    const Lines<const T> factors = narrowed(r, rows_.count);
    for_each_panel(r.count, [&](Reader& me) { add_transposed(me, gradient, factors, me.x); });
  }

  void add_diagonal(const double* c, double* sums) override {
    const Lines<const T> factors = narrowed({c, 1, 0}, rows_.count);
    for_each_panel(2, [&](Reader& me) {
      add_transposed(me, sums, factors, me.x);
      add_transposed(me, sums + cols_, factors, squares(me));
    });
  }

 private:
  // One thread's hold on a panel, or on the whole tile.
  struct alignas(kCacheLine) Reader {
    Selection cols;
    Lines<const X> x{};
    std::vector<const void*> starts;  // of x's lines, if they are not evenly spaced
    Buffer<X> x_space;
    Buffer<T> square_space;
    std::vector<double> sums;
    Prefetcher ahead;

    const X* line(Index i) const {
      return starts.empty() ? x[i] : static_cast<const X*>(starts[i]);
    }
    // For products with x, or with a copy of its own.
    ProductOptions options(const void* factor, Index first = 0) {
      return {.ahead = &ahead,
              .starts = starts.empty() || factor != x.data ? nullptr : &starts[first]};
    }
  };

  const void* column_in_place(Selection rows, Index j) const {
    if (shift_ && shift_[j] != 0) return nullptr;
    return source_.column_at(rows, j, sizeof(X) == 4 ? Dtype::f32 : Dtype::f64);
  }

  bool has_columns_in_place() const {
    if (!source_.by_columns || source_.rows * Index(sizeof(X)) < kShortestStream) return false;
    const Indices glanced = spread_sample(Selection::all(cols_), 16);
    const auto is_in_place = [&](Index j) { return column_in_place({1, 0}, j) != nullptr; };
    return 4 * std::ranges::count_if(glanced, is_in_place) >= 3 * std::ssize(glanced);
  }

  void read(Reader& me, Selection cols) const {
    me.cols = cols;
    me.ahead.clear();
    me.starts.clear();
    if (in_place_ && rows_.is_range()) {
      me.x = lines(in_place_->from(rows_.first, cols.first), cols.count);
      return;
    }
    const Block<X> block = layout(me.x_space, cols.count);
    me.x = lines(block, cols.count);
    if (!streams_) return source_.copy(rows_, cols, shift_, block);
    for (Index j = 0; j < cols.count; ++j) {
      const void* start = column_in_place(rows_, cols[j]);
      if (!start) source_.copy(rows_, {1, cols[j]}, shift_, block.from(0, j));
      me.starts.push_back(start ? start : &block(0, j));
    }
  }

  // The body makes `products` multiply-adds for each number.
  template <class Body>
  void for_each_panel(Index products, Body&& body) {
    if (whole_) return body(readers_[0]);
    const Index width =
        round_up(kPanelBytes / (rows_.count * Index(sizeof(X))), streams_ ? kStreams : 32);
    const Index tasks = task_count(double(rows_.count * cols_) * (1 + products / 4.0));
    if (Index(readers_.size()) < tasks) readers_.resize(tasks);
    const bool fetches = !std::exchange(fetched_, true);
    parallel_ranges(cols_, tasks, [&](Index task, Index begin, Index end) {
      Reader& me = readers_[task];
      for (Index at = begin; at < end; at += width) {
        read(me, {std::min(width, end - at), at});
        if (at + width < end && fetches) {
          source_.locate(rows_, {std::min(width, end - at - width), at + width}, me.ahead);
        }
        me.ahead.pace(double(products * rows_.count * me.cols.count));
        body(me);
      }
    });
  }

  // body(reader, lines) adds a panel's part to lines of one number for each row.
  template <class Body>
  void sum_over_panels(Lines<double> out, Body&& body) {
    if (whole_) return body(readers_[0], out);
    const Index n = rows_.count;
    for (Reader& me : readers_) me.sums.clear();
    for_each_panel(out.count, [&](Reader& me) {
      me.sums.resize(out.count * n);
      body(me, {me.sums.data(), out.count, n});
    });
    for (const Reader& me : readers_) {
      for (Index k = 0; k < out.count && !me.sums.empty(); ++k)
        add_scaled(out[k], 1, &me.sums[k * n], n);
    }
  }

  template <class B>
  void add_transposed(Reader& me, double* sums, Lines<const T> r, Lines<const B> x) const {
    const Lines<double> out{sums + me.cols.first, r.count, cols_};
    if (by_columns_) return add_dots<T, B>(out, r, x, rows_.count, me.options(x.data));
    add_combinations<T, B>(out, r, 1, x, me.cols.count, me.options(x.data));
  }

  template <class B>
  void add_products(Reader& me, Lines<double> out, Lines<const T> w, Lines<const B> x) const {
    w.data += me.cols.first;
    if (!by_columns_) {
      return add_dots<T, B>(out, w, x, me.cols.count, {.ahead = &me.ahead, .spread = streams_});
    }
    for (Index j = 0, at_once = streams_ ? kStreams : 32; j < x.count; j += at_once) {
      add_combinations<T, B>(out, {w.data + j, w.count, w.stride}, 1,
                             x.slice(j, std::min(at_once, x.count - j)), rows_.count,
                             me.options(x.data, j));
    }
  }

  template <class B>
  Block<B> layout(Buffer<B>& space, Index cols) const {
    const Index stride = round_up(by_columns_ ? rows_.count : cols, kLanesOf<B>);
    if (by_columns_) return {space.reserve(stride * cols), 1, stride};
    return {space.reserve(stride * rows_.count), stride, 1};
  }

  template <class B>
  Lines<const B> lines(Block<B> block, Index cols) const {
    if (by_columns_) return {block.data, cols, block.col_stride};
    return {block.data, rows_.count, block.row_stride};
  }

  Lines<const T> squares(Reader& me) const {
    const Block<T> block = layout(me.square_space, me.cols.count);
    const Lines<const T> result = lines(block, me.cols.count);
    const Index length = by_columns_ ? rows_.count : me.cols.count;
    for (Index line = 0; line < me.x.count; ++line) {
      const X* __restrict from = me.line(line);
      T* __restrict to = block.data + line * result.stride;
      for (Index i = 0; i < length; ++i) to[i] = T(from[i]) * from[i];
    }
    return result;
  }

  Lines<const T> narrowed(Lines<const double> r, [[maybe_unused]] Index length) {
    if constexpr (std::is_same_v<T, double>) {
      return r;
    } else {
      T* copy = r_space_.reserve(r.count * length);
      for (Index k = 0; k < r.count; ++k) {
        for (Index i = 0; i < length; ++i) {  // subnormal floats are slow
          copy[k * length + i] = T(std::abs(r[k][i]) < 1e-30 ? 0.0 : r[k][i]);
        }
      }
      return {copy, r.count, length};
    }
  }

  const Source& source_;
  const double* shift_;
  const Index outputs_, cols_, row_bytes_;
  const bool by_columns_;
  bool cuts_;                                                  // large tiles into panels
  Index fewest_streamed_ = std::numeric_limits<Index>::max();  // rows
  bool streams_ = false;                                       // this tile
  bool whole_ = true;     // this tile is held by the first reader
  bool fetched_ = false;  // its panels have been read once, and may still be in cache
  std::optional<Block<const X>> in_place_;
  Selection rows_;
  Lines<const T> w_{};
  Buffer<T> w_space_, r_space_;
  std::vector<Reader> readers_;
};

}  // namespace

std::unique_ptr<Tiles> dense_tiles(const Source& source, const double* shift, Index outputs,
                                   bool single) {
  if (single) return std::make_unique<DenseTiles<float, float>>(source, shift, outputs);
  if (source.single && !shift)
    return std::make_unique<DenseTiles<double, float>>(source, shift, outputs);
  return std::make_unique<DenseTiles<double, double>>(source, shift, outputs);
}

bool shares_columns(const Source& source, Index rows) {
  return has_panels(source) && source.by_columns && source.cols > std::max<Index>(1024, 2 * rows);
}

}  // namespace lineal
