#include "data/tiles.hpp"

#include "core/memory.hpp"
#include "data/sparse.hpp"
#include "kernels/sparse.hpp"

namespace lineal {
namespace {

template <class T>
class DenseTiles final : public Tiles {
 public:
  DenseTiles(const Source& source, const double* shift, Index outputs)
      : source_(source),
        shift_(shift),
        outputs_(outputs),
        cols_(source.cols),
        by_columns_(source.by_columns || cols_ < 2 * kLanesOf<T>) {
    if (!shift && by_columns_ == source.by_columns) in_place_ = source.view(T{});
    // Long enough runs of memory, and enough rows to pay for touching every coefficient.
    const Index bytes = by_columns_ ? 131072 : outputs > 1 ? 65536 : 16384;
    const Index fewest = by_columns_ ? (in_place_ ? 128 : 32) : outputs > 1 ? 32 : 8;
    const Index row_bytes = cols_ * Index(sizeof(T));
    capacity = round_up(std::clamp<Index>(bytes / row_bytes, fewest, 512), 8);
    if (!in_place_) capacity = std::clamp<Index>((Index{1} << 24) / row_bytes, 1, capacity);
    overlap_ = capacity * row_bytes <= 262144;
  }

  void use(Coefficients w) override {
    if (w.single == std::is_same_v<T, float> && w.column_stride == 1) {
      w_ = {static_cast<const T*>(w.data), outputs_, w.output_stride};
      return;
    }
    T* copy = w_space_.reserve(outputs_ * cols_);
    for (Index k = 0; k < outputs_; ++k) {
      for (Index j = 0; j < cols_; ++j) copy[k * cols_ + j] = T(w(k, j));
    }
    w_ = {copy, outputs_, cols_};
  }

  void load(Selection rows, Selection next, Index products) override {
    rows_ = rows.count;
    if (in_place_ && rows.is_range()) {
      x_ = lines(in_place_->from(rows.first, 0));
    } else {
      const Block<T> block = layout(x_space_);
      source_.copy(rows, Selection::all(cols_), shift_, block);
      x_ = lines({block.data, block.row_stride, block.col_stride});
    }
    ahead_.clear();
    if (overlap_) source_.locate(next, ahead_);
    ahead_.pace(double(products * outputs_ * rows_ * cols_));
  }

  void add_scores(Lines<double> scores) override { add_products(scores, w_, x_); }

  void add_square_norms(const double* factors, double* norms) override {
    add_products({norms, 1, 0}, narrowed({factors, 1, 0}, cols_), squares());
  }

  void add_gradient(Lines<const double> r, double* gradient) override {
    add_transposed(gradient, narrowed(r, rows_), x_);
  }

  void add_diagonal(const double* c, double* sums) override {
    const Lines<const T> factors = narrowed({c, 1, 0}, rows_);
    add_transposed(sums, factors, x_);
    add_transposed(sums + cols_, factors, squares());
  }

 private:
  static constexpr Index kColumnsAtOnce = 32;

  void add_transposed(double* out, Lines<const T> r, Lines<const T> x) {
    if (by_columns_) return add_dots<T>({out, r.count, cols_}, r, x, rows_, {.ahead = &ahead_});
    add_combinations<T>({out, r.count, cols_}, r, 1, x, cols_, {.ahead = &ahead_});
  }

  void add_products(Lines<double> out, Lines<const T> w, Lines<const T> x) {
    if (!by_columns_) return add_dots<T>(out, w, x, cols_, {.ahead = &ahead_});
    for (Index j = 0; j < cols_; j += kColumnsAtOnce) {
      add_combinations<T>(out, {w.data + j, w.count, w.stride}, 1,
                          x.slice(j, std::min(kColumnsAtOnce, cols_ - j)), rows_,
                          {.ahead = &ahead_});
    }
  }

  Block<T> layout(Buffer<T>& space) const {
    const Index stride = round_up(by_columns_ ? rows_ : cols_, kLanesOf<T>);
    if (by_columns_) return {space.reserve(stride * cols_), 1, stride};
    return {space.reserve(stride * rows_), stride, 1};
  }

  Lines<const T> lines(Block<const T> block) const {
    if (by_columns_) return {block.data, cols_, block.col_stride};
    return {block.data, rows_, block.row_stride};
  }

  Lines<const T> squares() {
    const Block<T> block = layout(square_space_);
    const Lines<const T> result = lines({block.data, block.row_stride, block.col_stride});
    const Index length = by_columns_ ? rows_ : cols_;
    for (Index line = 0; line < x_.count; ++line) {
      const T* __restrict from = x_[line];
      T* __restrict to = block.data + line * result.stride;
      for (Index i = 0; i < length; ++i) to[i] = from[i] * from[i];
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
  const Index outputs_, cols_;
  const bool by_columns_;
  bool overlap_;  // two tiles fit the cache together
  std::optional<Block<const T>> in_place_;
  Index rows_ = 0;
  Lines<const T> x_{}, w_{};
  Buffer<T> x_space_, w_space_, r_space_, square_space_;
  Prefetcher ahead_;
};

class SparseTiles final : public Tiles {
 public:
  SparseTiles(const SparseSource& source, const double* shift, Index outputs)
      : reader_(source, shift),
        outputs_(outputs),
        cols_(source.cols),
        entries_(source.entries()),
        row_(outputs) {
    const double per_row = source.entries() / double(source.rows) * double(outputs);
    capacity = round_up(std::clamp<Index>(Index(2048 / (per_row + 1)), 8, 512), 8);
  }

  // Repacking pays when each coefficient is read several times.
  void use(Coefficients w) override {
    w_ = w;
    if (is_packed() || entries_ < 2.0 * cols_) return;
    double* copy = w_space_.reserve(outputs_ * cols_);
    for (Index j = 0; j < cols_; ++j) {
      for (Index k = 0; k < outputs_; ++k) copy[j * outputs_ + k] = w(k, j);
    }
    w_ = {copy, false, 1, outputs_};
  }

  void load(Selection rows, Selection next, Index) override {
    x_ = nullptr;
    rows_ = rows;
    next_ = next;
  }

  void add_scores(Lines<double> scores) override {
    const auto* w = static_cast<const double*>(w_.data);
    const bool packed = is_packed();
    const Compressed* plain = reader_.plain();
    if (packed && outputs_ == 1 && plain && rows_.is_range() && entries_ < 32.0 * plain->lines) {
      return plain->add_dots(rows_.first, rows_.count, w, scores[0]);
    }
    for (Index i = 0; const Line& x : lines()) {
      if (next_.list && i < next_.count) reader_.expect(next_[i]);
      if (!packed) {
        for (Index k = 0; k < outputs_; ++k) {
          scores[k][i] += sparse_sum(x, [&](Index j) { return w_(k, j); });
        }
      } else if (outputs_ == 1) {
        scores[0][i] += dot(x, w);
      } else {
        sparse_dots(x, w, outputs_, row_.data());
        for (Index k = 0; k < outputs_; ++k) scores[k][i] += row_[k];
      }
      ++i;
    }
  }

  void add_square_norms(const double* factors, double* norms) override {
    for (const Line& x : lines()) {
      x.for_each([&](Index j, double value) { *norms += factors[j] * value * value; });
      ++norms;
    }
  }

  void add_diagonal(const double* c, double* sums) override {
    for (const Line& x : lines()) {
      const double factor = *c++;
      for (Index e = 0; e < x.count; ++e) {
        prefetch(sums + 2 * Index(x.index[std::min(e + 16, x.count - 1)]));
        double* pair = sums + 2 * Index(x.index[e]);
        const double weighted = factor * x.value[e];
        pair[0] += weighted;
        pair[1] += weighted * x.value[e];
      }
    }
  }

  void add_gradient(Lines<const double> r, double* gradient) override {
    for (Index i = 0; const Line& x : lines()) {
      if (r.count == 1) {
        add_scaled(gradient, r[0][i], x);
      } else {
        for (Index k = 0; k < outputs_; ++k) row_[k] = r[k][i];
        sparse_add_outer(x, row_.data(), outputs_, gradient);
      }
      ++i;
    }
  }

 private:
  const std::vector<Line>& lines() { return *(x_ ? x_ : x_ = &reader_.load(rows_)); }

  bool is_packed() const {
    return !w_.single && w_.column_stride == outputs_ && (outputs_ == 1 || w_.output_stride == 1);
  }

  SparseRows reader_;
  const Index outputs_, cols_;
  const double entries_;
  const std::vector<Line>* x_ = nullptr;
  Selection rows_, next_;
  Coefficients w_{};
  Buffer<double> row_, w_space_;
};

}  // namespace

std::unique_ptr<Tiles> Tiles::open(const Source& source, const double* shift, Index outputs,
                                   bool single) {
  if (source.sparse()) return std::make_unique<SparseTiles>(*source.sparse(), shift, outputs);
  if (single) return std::make_unique<DenseTiles<float>>(source, shift, outputs);
  return std::make_unique<DenseTiles<double>>(source, shift, outputs);
}

}  // namespace lineal
