#include "reduce/statistics.hpp"

#include "core/errors.hpp"
#include "core/parallel.hpp"
#include "design/sparse.hpp"
#include "reduce/pass.hpp"

namespace lineal {
namespace {

// The weighted mean and variance of a column, in two sweeps while it is in cache.
std::pair<double, double> summarise(Line x, const double* weights, double total, Index rows,
                                    double roundoff) {
  const auto values = Eigen::Map<const Eigen::ArrayXd>(x.value, x.count);
  if (x.count == 0) return {0, 0};
  double mean = (weights ? dot(x, weights) : values.sum()) / total;
  double drift = 0, squares = 0, seen = double(x.count);
  if (weights) {
    seen = 0;
    x.for_each([&](Index i, double value) {
      seen += weights[i];
      drift += weights[i] * (value - mean);
      squares += weights[i] * (value - mean) * (value - mean);
    });
  } else {
    drift = (values - mean).sum();
    squares = (values - mean).square().sum();
  }
  const double unseen = x.count < rows && total - seen > 1e-12 * total ? total - seen : 0;
  drift = (drift - unseen * mean) / total;
  const double variance = (squares + unseen * mean * mean) / total - drift * drift;
  if (!(squares < 1e300 && mean * mean < 1e300)) throw NonFinite();
  return {mean + drift, significant_variance(variance, mean, roundoff)};
}

}  // namespace

ColumnStatistics statistics_by_columns(const Dataset& data) {
  const Source& x = *data.x;
  ColumnStatistics result{data.total_weight(), Vector(x.cols), Vector(x.cols)};
  const Compressed* sparse = x.sparse() ? &x.sparse()->by_column() : nullptr;
  const auto dense = x.view(double{});
  const Index tasks = task_count(2 * x.entries() + 20.0 * x.cols);
  parallel_ranges(x.cols, tasks, [&](Index task, Index begin, Index end) {
    std::optional<LineReader> read_line;
    if (sparse) {
      read_line.emplace(*sparse);
      begin = sparse->boundary(task, tasks);
      end = sparse->boundary(task + 1, tasks);
    }
    for (Index j = begin; j < end; ++j) {
      if (j % 256 == 0) check_interrupt();
      const Line line = sparse ? (*read_line)(j) : Line{nullptr, &(*dense)(0, j), x.rows};
      std::tie(result.mean[j], result.variance[j]) =
          summarise(line, data.weights, result.weight, x.rows, x.roundoff(j));
    }
  });
  return result;
}

void ColumnStatistics::merge(const ColumnStatistics& other) {
  if (other.weight == 0) return;
  const double share = other.weight / (weight + other.weight);
  variance =
      (1 - share) * (variance + share * (other.mean - mean).cwiseAbs2()) + share * other.variance;
  mean += share * (other.mean - mean);
  weight += other.weight;
}

ColumnStatistics ColumnStatistics::without_rounding(const Vector& roundoff) const {
  return {weight, mean, Vector::NullaryExpr(mean.size(), [&](Index j) {
            return significant_variance(variance[j], mean[j], roundoff[j]);
          })};
}

ColumnStatistics column_statistics(const Dataset& data) {
  const Index p = data.cols();
  if (data.rows.count == 1) {
    const Vector row = gather(*data.x, data.rows, data.all_columns()).transpose();
    if (!(row.array().abs() < 1e150).all()) throw NonFinite();
    return {data.total_weight(), row, Vector::Zero(p)};
  }
  if (data.x->sparse() && data.x->by_columns && data.is_whole() && data.total_weight() > 0) {
    return statistics_by_columns(data);
  }
  Dataset features = data;
  features.y = nullptr;
  Vector shift = Profile(*data.x, data).shift;
  for (int attempt = 0;; ++attempt) {
    PassSums sums;
    Pass(features, shift, 1)
        .run(
            nullptr, nullptr, Pass::kDiagonal,
            [](const Tile& tile) { std::copy_n(tile.weights, tile.padded(), tile.curvature[0]); },
            sums);
    if (!(sums.second.array() < 1e300).all()) throw NonFinite();
    ColumnStatistics result{sums.first(0, p), Vector(p), Vector(p)};
    const double share = result.weight > 0 ? 1 / result.weight : 0;
    if (shift.size() == 0) shift.setZero(p);
    bool cancelled = false;
    for (Index j = 0; j < p; ++j) {
      const double offset = sums.first(0, j) * share, squares = sums.second(0, j) * share;
      const double variance = squares - offset * offset;
      result.mean[j] = shift[j] + offset;
      result.variance[j] = significant_variance(variance, result.mean[j], data.x->roundoff(j));
      if (variance >= 1e-5 * squares) continue;
      shift[j] = result.mean[j];
      cancelled = true;
    }
    if (!cancelled || attempt == 1) return result;
  }
}

}  // namespace lineal
