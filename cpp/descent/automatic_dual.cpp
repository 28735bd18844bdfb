// Under a strong enough L2 penalty, the coefficients can be kept equal to -(mean gradient) / l2.
// The mean gradient and the penalty then cancel, and a step is one product and one update: SDCA
// without duality (Shalev-Shwartz, 2016). The intercept takes SAGA's steps.
#include "descent/automatic.hpp"
#include "kernels/sparse.hpp"

namespace lineal {

template <class Count>
double AutomaticDescent::dual_steps(double* path) {
  const auto size = count_of<Count>(batches_.size), outputs = count_of<Count>(outputs_);
  const Selection order = batches_.order();
  const double per_row = row_scale_ / double(order.count), step = per_row / penalty_.l2[0];
  const double bound = batches_.loss->curvature_bound();
  const double intercept_step = batches_.intercept * per_row * 50 / (batches_.scale * bound);
  RowReader reader(batches_.data, nullptr);
  Buffer<double> changes(size * outputs);
  double* const w = theta_.data();
  double* const intercept = &theta_(0, cols_);
  double* const mean = &mean_gradient_(0, cols_);
  double total = 0;
  batches_.feed(reader, 0, order.count, [&](Index at, Index loaded) {
    for (Index i = 0; i < loaded; ++i) prefetch(&memory_(0, order[at + i]));
    for (Index start = 0; start < loaded; start += size) {
      const auto count = count_of<Count>(std::min<Index>(size, loaded - start));
      for (Index i = 0; i < count; ++i) {
        const Line x = reader.row(start + i);
        double* r = &changes[i * outputs];
        if (outputs == 1) {
          *r = dot(x, w);
        } else {
          sparse_dots(x, w, outputs, r);
        }
        for (Index k = 0; k < outputs; ++k) r[k] += intercept[k];
        const double weight = reader.weight(start + i);
        total += weight * batches_.loss->derive_row(r, reader.targets(start + i));
        const double reach =
            weight * bound * (step * dot(x.value, x.value, x.count) + intercept_step);
        double* remembered = &memory_(0, order[at + start + i]);
        for (Index k = 0; k < outputs; ++k) {
          r[k] = (weight * r[k] - remembered[k]) / (1 + size * reach);
          remembered[k] += r[k];
        }
      }
      for (Index i = 0; i < count; ++i) {
        double* r = &changes[i * outputs];
        for (Index k = 0; k < outputs; ++k) {
          intercept[k] -= intercept_step * (r[k] + mean[k]);
          mean[k] += r[k] / double(order.count);
          r[k] *= -step;
        }
        if (outputs == 1) {
          add_scaled(w, *r, reader.held(start + i));
        } else {
          sparse_add_outer(reader.held(start + i), r, outputs, w);
        }
      }
      if (path) path = std::copy_n(theta_.data(), theta_.size(), path);
    }
  });
  result_ = theta_;
  return total;
}

template double AutomaticDescent::dual_steps<One>(double*);
template double AutomaticDescent::dual_steps<Index>(double*);

}  // namespace lineal
