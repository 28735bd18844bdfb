#include "data/pass.hpp"

#include "core/parallel.hpp"
#include "data/sparse.hpp"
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
                     bool curvature, const Pass::Visitor& visit) {
  constexpr Index kRows = 256;
  const Index outputs = scores.cols(), tasks = task_count(12.0 * scores.size());
  Matrix totals = Matrix::Zero(outputs, tasks);
  parallel_ranges(data.rows.count, tasks, [&](Index task, Index begin, Index end) {
    TileSpace space;
    for (Index at = begin; at < end; at += kRows) {
      const Selection rows = data.rows.slice(at, std::min(kRows, end - at));
      Tile tile = space.prepare(data, rows, outputs, intercept, curvature);
      tile.position = at;
      tile.totals = &totals(0, task);
      tile.add_scores(scores);
      visit(tile);
    }
  });
  return totals.rowwise().sum();
}

struct Pass::Worker {
  std::unique_ptr<Tiles> tiles;
  TileSpace space;
  Buffer<double> storage[3];
  double* sums[3] = {};  // in the layout of Tiles, followed by the intercept's
  Buffer<double> totals;
};

Pass::Pass(Dataset data, Vector shift, Index outputs, bool single)
    : data_(std::move(data)), shift_(std::move(shift)), outputs_(outputs), single_(single) {}

Pass::~Pass() = default;

double pass_cycles(const Dataset& data, Index outputs) {
  const double per_entry =
      data.x->sparse() ? 4 + outputs * 1.0 : std::max(data.x->single ? 1.0 : 1.8, outputs * 0.3);
  return double(data.rows.count) * (data.entries_per_row() * per_entry + 12.0 * outputs);
}

void Pass::run(const Coefficients* w, const double* intercept, int want, const Visitor& visit,
               PassSums& sums) {
  const Index cols = data_.cols(), size = outputs_ * (cols + 1), lines[3] = {outputs_, 1, 1};
  const bool wanted[3] = {bool(want & kGradient), bool(want & kDiagonal), bool(want & kDiagonal)};
  Matrix* const results[3] = {&sums.gradient, &sums.first, &sums.second};
  const double cycles = pass_cycles(data_, outputs_);
  Index tasks = std::min(task_count(cycles), std::max<Index>(data_.rows.count, 1));
  if (want) tasks = std::min(tasks, 1 + Index(cycles / (4.0 * size)));
  if (data_.x->sparse()) data_.x->sparse()->by_row();  // transposes with every thread
  if (Index(workers_.size()) < tasks) workers_.resize(tasks);

  parallel_ranges(data_.rows.count, tasks, [&](Index task, Index begin, Index end) {
    Worker& me = workers_[task];
    if (!me.tiles) me.tiles = Tiles::open(*data_.x, data_or_null(shift_), outputs_, single_);
    std::fill_n(me.totals.reserve(2 * outputs_ + 8), 2 * outputs_, 0.0);
    for (Index s = 0; s < 3; ++s) {
      if (!wanted[s]) continue;
      if (task == 0) results[s]->resize(lines[s], cols + 1);
      const Index length = lines[s] * (cols + 1);
      const bool direct = task == 0 && (lines[s] == 1 || data_.x->sparse());
      me.sums[s] = direct ? results[s]->data() : me.storage[s].reserve(length + 8);
      std::fill_n(me.sums[s], length, 0.0);
    }
    if (w) me.tiles->use(*w);
    const Index capacity = me.tiles->capacity,
                products = (w != nullptr) + wanted[0] + 2 * wanted[1];
    const auto tile_at = [&](Index at) {
      if (at < end) return data_.rows.slice(at, std::min(end - at, capacity));
      const Index first = next_.count * task / tasks;
      return next_.slice(first, std::min(next_.count * (task + 1) / tasks - first, capacity));
    };
    Selection next = tile_at(begin);
    for (Index at = begin, count = 0; at < end; at += capacity) {
      if (++count % 16 == 0 || size > 16384) check_interrupt();
      const Selection rows = std::exchange(next, tile_at(at + capacity));
      Tile tile = me.space.prepare(data_, rows, outputs_, intercept, wanted[1]);
      tile.position = at;
      tile.totals = me.totals.data();
      tile.x = me.tiles.get();
      me.tiles->load(rows, next, products);
      if (w) me.tiles->add_scores(tile.scores);
      visit(tile);
      for (Index k = 0; wanted[1] && k < outputs_; ++k) {
        me.totals[outputs_ + k] += Eigen::Map<const Vector>(tile.curvature[k], rows.count).sum();
        if (k > 0) add_scaled(tile.curvature[0], 1, tile.curvature[k], rows.count);
      }
      for (Index s = 0; s < 3; ++s) {
        if (!wanted[s]) continue;
        const Lines<const double> factors = s == 0 ? tile.scores : tile.curvature.slice(0, 1);
        me.tiles->add_gradient(factors, me.sums[s], s == 2);
        for (Index k = 0; k < lines[s]; ++k) {
          me.sums[s][lines[s] * cols + k] += Eigen::Map<const Vector>(factors[k], rows.count).sum();
        }
      }
    }
  });

  sums.totals.setZero(outputs_);
  if (wanted[1]) sums.curvature.setZero(outputs_);
  for (Index t = 0; t < tasks; ++t) {
    if (wanted[1])
      sums.curvature += Eigen::Map<const Vector>(&workers_[t].totals[outputs_], outputs_);
    sums.totals += Eigen::Map<const Vector>(workers_[t].totals.data(), outputs_);
  }
  for (Index s = 0; s < 3; ++s) {
    if (wanted[s]) reduce(tasks, s, *results[s]);
  }
}

void Pass::reduce(Index tasks, Index which, Matrix& out) const {
  double* total = workers_[0].sums[which];
  parallel_segments(out.size(), 2.0 * (tasks - 1), [&](Index begin, Index length) {
    for (Index t = 1; t < tasks; ++t) {
      add_scaled(total + begin, 1, workers_[t].sums[which] + begin, length);
    }
  });
  if (total == out.data()) return;
  const Index cols = data_.cols();
  out.leftCols(cols) = Eigen::Map<const Matrix>(total, cols, outputs_).transpose();
  out.col(cols) = Eigen::Map<const Vector>(total + cols * outputs_, outputs_);
}

}  // namespace lineal
