#include "reduce/pass.hpp"

#include "core/costs.hpp"
#include "core/parallel.hpp"
#include "design/sparse.hpp"
#include "kernels/vectors.hpp"

namespace lineal {

Index Tile::padded() const { return round_up(rows.count, kLanes); }

void Tile::store_scores(Matrix& to) const {
  for (Index k = 0; k < to.cols(); ++k) std::copy_n(scores[k], rows.count, &to(position, k));
}

void Tile::add_scores(const Matrix& from, double scale) const {
  for (Index k = 0; k < from.cols(); ++k)
    add_scaled(scores[k], scale, &from(position, k), rows.count);
}

Tile TileSpace::prepare(const Dataset& data, Selection rows, Index outputs, const double* intercept,
                        bool curvature) {
  const Index n = rows.count, stride = round_up(n, kLanes), targets = data.y ? data.y->cols : 0;
  double* scores = space_.reserve((2 * outputs + targets + 1) * stride);
  double* y = scores + 2 * outputs * stride;
  double* weights = y + targets * stride;
  for (Index k = 0; k < outputs; ++k) {
    std::fill_n(scores + k * stride, stride, intercept ? intercept[k] : 0.0);
  }
  for (Index line = 0; line <= targets; ++line) {
    Doubles(0.0).store_unaligned(y + (line + 1) * stride - kLanes);
  }
  if (targets) data.y->copy(rows, Selection::all(targets), nullptr, Block<double>{y, 1, stride});
  if (data.weights) {
    for (Index i = 0; i < n; ++i) weights[i] = data.weights[rows[i]];
  } else {
    std::fill_n(weights, n, 1.0);
  }
  return {rows,
          0,
          {scores, outputs, stride},
          {curvature ? scores + outputs * stride : nullptr, outputs, stride},
          {y, targets, stride},
          weights,
          data.weights != nullptr,
          nullptr};
}

Vector for_each_tile(const Dataset& data, const Matrix& scores, const double* intercept,
                     const Pass::Visitor& visit) {
  return for_each_tile(data, scores.cols(), intercept, [&](const Tile& tile) {
    tile.add_scores(scores);
    visit(tile);
  });
}

Vector for_each_tile(const Dataset& data, Index outputs, const double* intercept,
                     const Pass::Visitor& visit) {
  constexpr Index kRows = 256;
  const Index tasks = task_count(kLossOfScore * data.rows.count * outputs);
  Matrix totals = Matrix::Zero(outputs, tasks);
  parallel_ranges(data.rows.count, tasks, [&](Index task, Index begin, Index end) {
    TileSpace space;
    for (Index at = begin; at < end; at += kRows) {
      const Selection rows = data.rows.slice(at, std::min(kRows, end - at));
      Tile tile = space.prepare(data, rows, outputs, intercept, false);
      tile.position = at;
      tile.totals = &totals(0, task);
      visit(tile);
    }
  });
  return totals.rowwise().sum();
}

struct Pass::Worker {
  std::unique_ptr<Tiles> tiles;
  TileSpace space;
  double* gradient = nullptr;  // in the layout of Tiles, followed by the intercept's
  Buffer<double> gradient_space, diagonal, totals;
};

Pass::Pass(Dataset data, Vector shift, Index outputs, bool single)
    : totals(outputs),
      data_(std::move(data)),
      shift_(std::move(shift)),
      outputs_(outputs),
      single_(single) {}

Pass::~Pass() = default;

double pass_cycles(const Dataset& data, Index outputs) {
  const double per_entry = data.x->sparse() ? kSparseEntry + outputs * kSparseEntryPerOutput
                                            : std::max(data.x->single ? kSingleEntry : kDoubleEntry,
                                                       outputs * kDenseEntryPerOutput);
  return double(data.rows.count) * (data.entries_per_row() * per_entry + kLossOfScore * outputs);
}

void Pass::run(const Coefficients* w, const double* intercept, int want, const Visitor& visit,
               PassSums& sums) {
  const Index cols = data_.cols(), size = outputs_ * (cols + 1);
  const bool gradient = want & kGradient, diagonal = want & kDiagonal;
  const double cycles = pass_cycles(data_, outputs_);
  Index tasks = std::min(task_count(cycles), std::max<Index>(data_.rows.count, 1));
  if (want) tasks = std::min(tasks, 1 + Index(cycles / (4.0 * size)));
  if (shares_columns(*data_.x, data_.rows.count)) tasks = 1;
  const SparseSource* sparse = data_.x->sparse();
  if (sparse) sparse->by_row();  // transposes with every thread
  if (Index(workers_.size()) < tasks) workers_.resize(tasks);
  if (gradient) sums.gradient.resize(outputs_, cols + 1);
  const bool same_layout = outputs_ == 1 || sparse;

  parallel_ranges(data_.rows.count, tasks, [&](Index task, Index begin, Index end) {
    Worker& me = workers_[task];
    if (!me.tiles) {
      me.tiles = sparse ? sparse_tiles(*sparse, data_or_null(shift_), outputs_)
                        : dense_tiles(*data_.x, data_or_null(shift_), outputs_, single_);
    }
    const auto zeroed = [](Buffer<double>& space, Index count) {
      std::fill_n(space.reserve(count + 8), count, 0.0);  // the margin keeps threads a line apart
    };
    zeroed(me.totals, totals + outputs_);
    if (diagonal) zeroed(me.diagonal, 2 * cols);
    if (gradient) {
      me.gradient =
          task == 0 && same_layout ? sums.gradient.data() : me.gradient_space.reserve(size + 8);
      std::fill_n(me.gradient, size, 0.0);
    }
    if (w) me.tiles->use(*w);
    const Index capacity = me.tiles->capacity, products = (w != nullptr) + gradient + 2 * diagonal;
    const auto tile_at = [&](Index at) {
      if (at < end) {
        const Selection range = data_.rows.slice(at, std::min(end - at, me.tiles->range_capacity));
        return range.is_range() ? range : range.slice(0, std::min(range.count, capacity));
      }
      const Index first = next_.count * task / tasks;
      return next_.slice(first, std::min(next_.count * (task + 1) / tasks - first, capacity));
    };
    Selection next = tile_at(begin);
    for (Index at = begin, count = 0; at < end;) {
      if (++count % 16 == 0 || size > 16384) check_interrupt();
      const Selection rows = std::exchange(next, tile_at(at + next.count));
      const auto sum = [&](const double* line) {
        return Eigen::Map<const Vector>(line, rows.count).sum();
      };
      Tile tile = me.space.prepare(data_, rows, outputs_, intercept, diagonal);
      tile.position = std::exchange(at, at + rows.count);
      tile.totals = me.totals.data();
      tile.x = me.tiles.get();
      me.tiles->load(rows, next, products);
      if (w) me.tiles->add_scores(tile.scores);
      visit(tile);
      if (gradient) {
        me.tiles->add_gradient(tile.scores, me.gradient);
        for (Index k = 0; k < outputs_; ++k)
          me.gradient[outputs_ * cols + k] += sum(tile.scores[k]);
      }
      if (diagonal) {
        for (Index k = 0; k < outputs_; ++k) {
          me.totals[totals + k] += sum(tile.curvature[k]);
          if (k > 0) add_scaled(tile.curvature[0], 1, tile.curvature[k], rows.count);
        }
        me.tiles->add_diagonal(tile.curvature[0], me.diagonal.data());
      }
    }
  });

  const auto total = [&](Index length, auto&& part) {
    double* first = part(workers_[0]);
    parallel_segments(length, 2.0 * (tasks - 1), [&](Index begin, Index count) {
      for (Index t = 1; t < tasks; ++t)
        add_scaled(first + begin, 1, part(workers_[t]) + begin, count);
    });
    return first;
  };
  using View = Eigen::Map<const Matrix>;
  const View summed(total(totals + outputs_, [](Worker& one) { return one.totals.data(); }),
                    totals + outputs_, 1);
  sums.totals = summed.topRows(totals);
  if (gradient) {
    const double* g = total(size, [](Worker& one) { return one.gradient; });
    if (!same_layout)
      sums.gradient << View(g, cols, outputs_).transpose(), View(g + cols * outputs_, outputs_, 1);
  }
  if (diagonal) {
    const double* d = total(2 * cols, [](Worker& one) { return one.diagonal.data(); });
    const Matrix both = sparse ? Matrix(View(d, 2, cols)) : View(d, cols, 2).transpose();
    sums.curvature = summed.bottomRows(outputs_);
    sums.first.resize(1, cols + 1);
    sums.second.resize(1, cols + 1);
    sums.first << both.row(0), sums.curvature.sum();
    sums.second << both.row(1), sums.curvature.sum();
  }
}

}  // namespace lineal
