// Under a strong enough L2 penalty, the coefficients can be kept equal to -(mean gradient) / l2.
// The mean gradient and the penalty then cancel, and a step is one product and one update: SDCA
// without duality (Shalev-Shwartz, 2016). The intercept takes SAGA's steps.
#include "descent/automatic.hpp"
#include "descent/row_weights.hpp"

namespace lineal {

template <class Count>
double AutomaticDescent::dual_steps(double* path) {
  const auto size = count_of<Count>(batches_.size), outputs = count_of<Count>(outputs_);
  const Selection order = batches_.order();
  const double per_row = row_scale_ / double(order.count), step = per_row / penalty_.l2[0];
  const double bound = batches_.loss->curvature_bound();
  const double intercept_step =
      batches_.intercept * std::max(per_row * 50 / (batches_.scale * bound),
                                    4 * step * mean_square_ / double(order.count));
  Buffer<double> changes(size * outputs);
  RowWeights w(parameters_of(theta_), outputs, batches_.data.x->sparse());
  double* const intercept = &theta_(0, cols_);
  double* const mean = &mean_gradient_(0, cols_);
  const double fading = remembers_ ? 0 : 0.6 / double(order.count), each = 1 / double(order.count);
  double total = 0;
  batches_.feed(
      data_or_null(shift_), 0, order.count, [&](const RowReader& reader, Index at, Index loaded) {
        for (Index start = 0; start < loaded; start += size) {
          // The first epoch has no memory to take out its noise, and ends on shorter steps.
          const double share = 1 - fading * double(at + start);
          const auto count = count_of<Count>(std::min<Index>(size, loaded - start));
          for (Index i = 0; i < count; ++i) {
            const Line x = reader.row(start + i);
            expect_memory(order, at + start + i);
            double* r = &changes[i * outputs];
            for (Index k = 0; k < outputs; ++k) r[k] = intercept[k];
            w.add_scores(x, 1, r);
            const double weight = reader.weight(start + i),
                         squares = dot(x.value, x.value, x.count);
            total += weight * derive_row<Count>(*batches_.loss, r, reader.targets(start + i));
            double* remembered = &memory_(0, order[at + start + i]);
            double slope = 0;  // the step ends between the residual and the remembered one
            for (Index k = 0; k < outputs; ++k) {
              slope =
                  std::max({slope, std::abs(r[k]), std::abs(remembered[k]) / (weight + 1e-300)});
            }
            const double reach =
                weight * batches_.loss->curvature_near(slope) * (step * squares + intercept_step);
            for (Index k = 0; k < outputs; ++k) {
              r[k] = share * (weight * r[k] - remembered[k]) / (1 + size * reach);
              remembered[k] += r[k];
            }
          }
          for (Index i = 0; i < count; ++i) {
            double* r = &changes[i * outputs];
            for (Index k = 0; k < outputs; ++k) {
              intercept[k] -= intercept_step * (r[k] + mean[k]);
              mean[k] += r[k] * each;
            }
            w.add_outer(r, -step, reader.held(start + i));
          }
          if (!path) continue;
          w.write();
          path = std::copy_n(in_user_units(theta_).data(), theta_.size(), path);
        }
      });
  remembers_ = true;
  w.write();
  result_ = in_user_units(theta_);
  return total;
}

template double AutomaticDescent::dual_steps<One>(double*);
template double AutomaticDescent::dual_steps<Index>(double*);

}  // namespace lineal
