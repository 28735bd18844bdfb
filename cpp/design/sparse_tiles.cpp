#include "design/sparse.hpp"
#include "design/tiles.hpp"
#include "kernels/sparse.hpp"

namespace lineal {
namespace {

class SparseTiles final : public Tiles {
 public:
  SparseTiles(const SparseSource& source, const double* shift, Index outputs)
      : reader_(source, shift),
        outputs_(outputs),
        cols_(source.cols),
        entries_(source.entries()),
        row_(outputs) {
    const double per_row = source.entries() / double(source.rows) * double(outputs);
    capacity = range_capacity = round_up(std::clamp<Index>(Index(2048 / (per_row + 1)), 8, 512), 8);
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
        w_.single ? sparse_dots(x, static_cast<const float*>(w_.data), outputs_, row_.data())
                  : sparse_dots(x, w, outputs_, row_.data());
        for (Index k = 0; k < outputs_; ++k) scores[k][i] += row_[k];
      }
      ++i;
    }
  }

  void add_square_norms(const double* factors, double* norms) override {
    for (const Line& x : lines()) {
      double sum = 0;
      x.for_each([&](Index j, double value) { sum += factors[j] * value * value; });
      *norms++ += sum;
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
    return w_.column_stride == outputs_ && (outputs_ == 1 ? !w_.single : w_.output_stride == 1);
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

std::unique_ptr<Tiles> sparse_tiles(const SparseSource& source, const double* shift,
                                    Index outputs) {
  return std::make_unique<SparseTiles>(source, shift, outputs);
}

}  // namespace lineal
