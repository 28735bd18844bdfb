#include "descent/textbook.hpp"

#include "core/parallel.hpp"
#include "descent/lazy_weights.hpp"

namespace lineal {
namespace {

void record(const Matrix& theta, double*& path) {
  if (path) path = std::copy_n(theta.data(), theta.size(), path);
}

double steps_by_tiles(const Batches& batches, Index first, std::span<const double> rates,
                      const Penalty& penalty, double row_scale, Matrix& theta, double* path) {
  const Index cols = batches.data.cols();
  Pass pass(batches.data, {}, theta.rows());
  const Pass::Visitor derive = [&](const Tile& tile) { batches.loss->derive(tile); };
  PassSums sums;
  double total = 0;
  for (Index batch = first; const double rate : rates) {
    check_interrupt();
    const Selection rows = batches[batch++];
    pass.select(rows, batches[batch]);
    pass.run(theta, Pass::kGradient, derive, sums);
    total += sums.totals.sum();
    const double step = rate * row_scale / double(rows.count);
    for_each_parameter(theta.rows(), cols, [&](Index at, Index j) {
      double& w = theta.data()[at];
      w = soft_threshold(w - step * sums.gradient.data()[at] - rate * penalty.l2[j] * w,
                         rate * penalty.l1[j]);
    });
    if (batches.intercept) theta.col(cols) -= step * sums.gradient.col(cols);
    record(theta, path);
  }
  return total;
}

template <class Count>
double steps_by_rows(const Batches& batches, Index first, std::span<const double> rates,
                     const Penalty& penalty, double row_scale, Matrix& theta, double* path) {
  const Index cols = batches.data.cols();
  const auto outputs = count_of<Count>(theta.rows()), size = count_of<Count>(batches.size);
  const Selection order = batches.order();
  const Index end = std::min(order.count, (first + Index(rates.size())) * size);
  LazyWeights weights(theta, outputs, penalty, batches.data.x->sparse());
  RowReader reader(batches.data, nullptr);
  Buffer<double> residuals(size * outputs);
  double* intercept = &theta(0, cols);
  const double* rate = rates.data();
  double total = 0;
  batches.feed(reader, first * size, end, [&](Index, Index loaded) {
    for (Index start = 0; start < loaded; start += size, ++rate) {
      const auto count = count_of<Count>(std::min<Index>(size, loaded - start));
      const double step = *rate * row_scale / double(count);
      for (Index i = 0; i < count; ++i) {
        double* r = &residuals[i * outputs];
        for (Index k = 0; k < outputs; ++k) r[k] = intercept[k];
        weights.add_scores(reader.row(start + i), r);
        const double weight = reader.weight(start + i);
        total += weight * batches.loss->derive_row(r, reader.targets(start + i));
        for (Index k = 0; k < outputs; ++k) r[k] *= -step * weight;
      }
      weights.decay(*rate);
      for (Index i = 0; i < count; ++i) {
        const double* r = &residuals[i * outputs];
        weights.add_outer(r, reader.held(start + i));
        for (Index k = 0; k < outputs && batches.intercept; ++k) intercept[k] += r[k];
      }
      weights.threshold(*rate);
      if (path) weights.write(theta.leftCols(cols));
      record(theta, path);
    }
  });
  weights.write(theta.leftCols(cols));
  return total;
}

}  // namespace

double textbook_steps(const Batches& batches, Index first, std::span<const double> rates,
                      const Penalty& penalty, double mean_weight, Matrix& theta, double* path) {
  const auto steps = !batches.by_rows()    ? steps_by_tiles
                     : batches.is_scalar() ? steps_by_rows<One>
                                           : steps_by_rows<Index>;
  return batches.scale *
         steps(batches, first, rates, penalty, batches.scale / mean_weight, theta, path);
}

}  // namespace lineal
