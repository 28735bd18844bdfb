#include "descent/textbook.hpp"

#include "core/parallel.hpp"
#include "descent/lazy_weights.hpp"

namespace lineal {
namespace {

void record(Parameters theta, double*& path) {
  if (path) path = std::copy_n(theta.data(), theta.size(), path);
}

double steps_by_tiles(const Batches& batches, Steps steps, const Penalty& penalty,
                      Parameters theta) {
  const Index cols = batches.data.cols();
  Pass pass(batches.staged, {}, theta.rows());
  const Pass::Visitor derive = [&](const Tile& tile) { batches.loss->derive(tile); };
  PassSums sums;
  double total = 0;
  for (Index batch = steps.first; const double rate : steps.rates) {
    const Index rows = batches.select(batch++, pass);
    pass.run(theta, Pass::kGradient, derive, sums);
    total += sums.totals.sum();
    const double step = rate * batches.scale / steps.mean_weight / double(rows);
    for_each_parameter(theta.rows(), cols, [&](Index at, Index j) {
      double& w = theta.data()[at];
      w = soft_threshold(w - step * sums.gradient.data()[at] - rate * penalty.l2[j] * w,
                         rate * penalty.l1[j]);
    });
    if (batches.intercept) theta.col(cols) -= step * sums.gradient.col(cols);
    record(theta, steps.path);
  }
  return total;
}

template <class Size, class Count, class Weights>
double steps_by_rows(const Batches& batches, Steps steps, Weights weights, Parameters theta) {
  const auto outputs = count_of<Count>(theta.rows());
  const auto size = count_of<Size>(batches.size);
  const Index end =
      std::min(batches.data.rows.count, (steps.first + Index(steps.rates.size())) * size);
  const double row_scale = batches.scale / steps.mean_weight;
  const Loss& loss = *batches.loss;
  Buffer<double> space(size * outputs);
  double* intercept = &theta(0, theta.cols() - 1);
  const double* rate = steps.rates.data();
  double total = 0;
  batches.feed(nullptr, steps.first * size, end, [&](const RowReader& reader, Index, Index loaded) {
    double in_register, met = 0;
    double* residuals = kIsOne<Size> && kIsOne<Count> ? &in_register : space.data();
    for (Index start = 0; start < loaded; start += size, ++rate) {
      const auto count = count_of<Size>(std::min<Index>(size, loaded - start));
      const double step = *rate * row_scale / double(count);
      Line x{};
      for (Index i = 0; i < count; ++i) {
        double* r = &residuals[i * outputs];
        for (Index k = 0; k < outputs; ++k) r[k] = intercept[k];
        weights.add_scores(x = reader.row(start + i), r);
        const double weight = reader.weight(start + i);
        met += weight * derive_row<Count>(loss, r, reader.targets(start + i));
        for (Index k = 0; k < outputs; ++k) r[k] *= -step * weight;
      }
      weights.decay(*rate);
      for (Index i = 0; i < count; ++i) {
        const double* r = &residuals[i * outputs];
        weights.add_outer(r, kIsOne<Size> ? x : reader.held(start + i));
        for (Index k = 0; k < outputs && batches.intercept; ++k) intercept[k] += r[k];
      }
      weights.end_step(*rate);
      if (steps.path) weights.write();
      record(theta, steps.path);
    }
    total += met;
  });
  weights.write();
  return total;
}

template <class Count>
double steps_by_rows(const Batches& batches, Steps steps, const Penalty& penalty,
                     Parameters theta) {
  const auto outputs = count_of<Count>(theta.rows());
  const bool sparse = batches.has_sparse_rows();
  if (steps.sgd) {
    return steps_by_rows<One, Count>(
        batches, steps, SgdWeights(theta, outputs, penalty[0], sparse, *steps.sgd), theta);
  }
  return steps_by_rows<Count, Count>(batches, steps, LazyWeights(theta, outputs, penalty, sparse),
                                     theta);
}

}  // namespace

double textbook_steps(const Batches& batches, const Steps& steps, const Penalty& penalty,
                      Parameters theta) {
  return batches.scale * (!batches.by_rows() ? steps_by_tiles(batches, steps, penalty, theta)
                          : batches.is_scalar()
                              ? steps_by_rows<One>(batches, steps, penalty, theta)
                              : steps_by_rows<Index>(batches, steps, penalty, theta));
}

}  // namespace lineal
