#include "design/dataset.hpp"

#include <cmath>

#include "core/parallel.hpp"
#include "core/random.hpp"
#include "design/rounding.hpp"
#include "design/sparse.hpp"
#include "design/staged_rows.hpp"

namespace lineal {
namespace {

Indices glance_rows(const Dataset& data) {
  Indices rows =
      spread_sample(Selection::all(data.rows.count), data.cols() > data.rows.count ? 7 : 15);
  for (Index& row : rows) {
    for (Index tried = 0; tried < data.rows.count && data.weight(data.rows[row]) == 0; ++tried) {
      row = (row + 1) % data.rows.count;
    }
    row = data.rows[row];
  }
  return rows;
}

}  // namespace

double Dataset::total_weight() const {
  if (!weights) return double(rows.count);
  if (rows.is_range()) return Eigen::Map<const Vector>(weights + rows.first, rows.count).sum();
  double total = 0;
  for (Index i = 0; i < rows.count; ++i) total += weights[rows[i]];
  return total;
}

Dataset Dataset::with_rows(Indices list) const {
  Dataset subset = *this;
  subset.listed_rows = std::make_shared<const Indices>(std::move(list));
  subset.rows = Selection::of(*subset.listed_rows).slice(0, Index(subset.listed_rows->size()));
  return subset;
}

Dataset Dataset::sample(Index count) const {
  const Index run = x->by_columns && !x->sparse() ? std::clamp<Index>(count / 512, 1, 16) : 1;
  return with_rows(spread_sample(rows, count, run));
}

Dataset Dataset::staged() const {
  if (!x->by_columns || cols() < 16 || x->sparse() || !StagedRows::is_small(rows.count, cols()))
    return *this;
  const auto stage = std::make_shared<StagedRows>(x, rows.count);
  stage->hold(rows);
  return {stage, y, rows, weights, listed_rows};
}

Profile::Profile(const Source& source, const Dataset& data) : median(Vector::Zero(source.cols)) {
  const Indices rows = glance_rows(data);
  const Index n = Index(rows.size());
  if (n == 0) return;
  Indices candidates;
  Selection columns = Selection::all(source.cols);
  if (const SparseSource* sparse = source.sparse()) {
    std::vector<std::uint8_t> count(source.cols);
    LineReader read_line(sparse->by_row());
    for (Index row : rows) {
      read_line(row).for_each([&](Index j, double) {
        if (++count[j] == (n + 1) / 2) candidates.push_back(j);
      });
    }
    columns = Selection::of(candidates);
    nonzeros = data.entries_per_row();
    if (candidates.empty()) return;
  }
  range.setZero(source.sparse() ? 0 : source.cols);
  const Index stretch = columns.is_range() ? 512 : columns.count;
  Matrix sample(std::min(stretch, columns.count), n);  // one column for each row
  for (Index first = 0; first < columns.count; first += stretch) {
    const Selection part = columns.slice(first, std::min(stretch, columns.count - first));
    source.copy(Selection::of(rows), part, nullptr, Block<double>{sample.data(), sample.rows(), 1});
    for (Index round = 0; round < n; ++round) {  // a sorting network, on all columns at once
      for (Index i = round % 2; i + 1 < n; i += 2) {
        double* __restrict lower = &sample(0, i);
        double* __restrict upper = &sample(0, i + 1);
        for (Index j = 0; j < part.count; ++j) {
          const double a = lower[j], b = upper[j];
          lower[j] = std::min(a, b);
          upper[j] = std::max(a, b);
        }
      }
    }
    for (Index i = 0; i < n && !source.sparse(); ++i) {
      const double *values = &sample(0, i), *middle = &sample(0, n / 2);
      Index count = 0;
      for (Index j = 0; j < part.count; ++j) count += values[j] != middle[j];
      nonzeros += double(count) / n;
    }
    for (Index j = 0; j < part.count; ++j) {
      const double middle = median[part[j]] = sample(j, n / 2);
      const double width = sample(j, n - 1) - sample(j, 0);
      if (range.size()) range[part[j]] = width;
      if (width > 0 && width < 1e-150) underflowing = part[j];
      // A glance spans about four deviations, and may span far fewer if it is of very few rows.
      if (is_far_from_origin(middle / width, n > 7 ? 1.0 / 16 : 9.0 / 16)) {
        if (shift.size() == 0) shift.setZero(source.cols);
        shift[part[j]] = middle;
      }
    }
  }
}

Matrix gather(const Source& source, Selection rows, Selection cols, const double* shift) {
  require_memory(8.0 * rows.count * cols.count, "A dense copy of the data");
  Matrix out(rows.count, cols.count);
  if (out.size()) source.copy(rows, cols, shift, Block<double>{out.data(), 1, rows.count});
  return out;
}

Vector stored_counts(const Dataset& data) {
  if (!data.x->sparse()) return Vector::Constant(data.cols(), double(data.rows.count));
  Vector counts = Vector::Zero(data.cols());
  LineReader read_line(data.x->sparse()->by_row());
  for (Index i = 0; i < data.rows.count; ++i)
    read_line(data.rows[i]).for_each([&](Index j, double) { ++counts[j]; });
  return counts;
}

Entry worst_entry(const Source& source) {
  Entry worst;
  const auto consider = [&](Index row, Index column, double value) {
    if (std::isfinite(worst.value) && !(std::abs(value) <= std::abs(worst.value))) {
      worst = {row, column, value};
    }
  };
  if (const SparseSource* sparse = source.sparse()) {
    LineReader read_line(sparse->by_row());
    for (Index i = 0; i < source.rows; ++i) {
      read_line(i).for_each([&](Index j, double value) { consider(i, j, value); });
    }
    return worst;
  }
  const Index step = 1 + 32768 / source.cols;
  for (Index first = 0; first < source.rows && std::isfinite(worst.value); first += step) {
    check_interrupt();
    const Matrix tile =
        gather(source, {std::min(step, source.rows - first), first}, Selection::all(source.cols));
    for (Index j = 0; j < tile.cols(); ++j) {
      for (Index i = 0; i < tile.rows(); ++i) consider(first + i, j, tile(i, j));
    }
  }
  return worst;
}

}  // namespace lineal
