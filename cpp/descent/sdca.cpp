// Under a strong enough L2 penalty, the coefficients can be kept equal to -(mean gradient) / l2.
// The mean gradient and the penalty then cancel, and a step is one product and one update: SDCA
// without duality (Shalev-Shwartz, 2016). The intercept takes SAGA's steps.
#include "descent/automatic.hpp"
#include "descent/row_weights.hpp"

namespace lineal {
namespace {

class Sdca final : public AutomaticDescent {
 public:
  Sdca(const DescentProblem& problem, double mean_square, double pull)
      : AutomaticDescent(problem, problem.batches.has_sparse_rows() ? kInfinity : -1),
        mean_square_(mean_square) {
    table_.residuals.setZero(outputs_, batches_.data.x->rows);
    table_.mean.setZero(outputs_, cols_ + 1);
    rate_ = 1 / pull;
  }

 private:
  double take_steps(double* path) override {
    return batches_.is_scalar() ? dual_steps<One>(path) : dual_steps<Index>(path);
  }
  template <class Count>
  double dual_steps(double* path);

  const double mean_square_;  // of a row's length
  GradientTable table_;
};

template <class Count>
double Sdca::dual_steps(double* path) {
  const auto size = count_of<Count>(batches_.size), outputs = count_of<Count>(outputs_);
  const Selection order = batches_.order();
  const double per_row = row_scale_ / double(order.count), step = per_row / penalty_.l2[0];
  const double bound = batches_.loss->curvature_bound();
  const double intercept_step =
      batches_.intercept * std::max(per_row * 50 / (batches_.scale * bound),
                                    4 * step * mean_square_ / double(order.count));
  Buffer<double> changes(size * outputs);
  RowWeights w(parameters_of(theta_), outputs, batches_.has_sparse_rows());
  double* const intercept = &theta_(0, cols_);
  double* const mean = &table_.mean(0, cols_);
  const double fading = table_.is_filled ? 0 : 0.6 / double(order.count),
               each = 1 / double(order.count);
  double total = 0;
  batches_.feed(
      data_or_null(shift_), 0, order.count, [&](const RowReader& reader, Index at, Index loaded) {
        for (Index start = 0; start < loaded; start += size) {
          // The first epoch has no memory to take out its noise, and ends on shorter steps.
          const double share = 1 - fading * double(at + start);
          const auto count = count_of<Count>(std::min<Index>(size, loaded - start));
          for (Index i = 0; i < count; ++i) {
            const Line x = reader.row(start + i);
            table_.expect(order, at + start + i);
            double* r = &changes[i * outputs];
            for (Index k = 0; k < outputs; ++k) r[k] = intercept[k];
            w.add_scores(x, 1, r);
            const double weight = reader.weight(start + i),
                         squares = dot(x.value, x.value, x.count);
            total += weight * derive_row<Count>(*batches_.loss, r, reader.targets(start + i));
            double* remembered = &table_.residuals(0, order[at + start + i]);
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
  table_.is_filled = true;
  w.write();
  result_ = in_user_units(theta_);
  return total;
}

}  // namespace

// Dual steps converge fast under a strong penalty, or if the rows are nearly orthogonal.
std::unique_ptr<AutomaticDescent> sdca(const DescentProblem& problem) {
  const auto& [batches, statistics, penalty, start, mean_weight, stream_rows] = problem;
  const double l2 = penalty.l2[0], bound = batches.loss->curvature_bound();
  if (stream_rows >= 0 || !batches.by_rows() || !start.isZero(0) || l2 == 0 ||
      !penalty.l1.isZero(0) || (penalty.l2.array() != l2).any() || !std::isfinite(bound)) {
    return nullptr;
  }
  const bool sparse = batches.has_sparse_rows();
  const double pull = l2 * double(batches.data.rows.count) / double(batches.size);
  const double mean_square =
      (statistics.variance.array() + double(sparse) * statistics.mean.array().square()).sum();
  const bool suits = sparse ? batches.scale * bound * mean_square < 8 * pull
                            : batches.intercept && has_orthogonal_rows(statistics, batches.data);
  return suits ? std::make_unique<Sdca>(problem, mean_square, pull) : nullptr;
}

}  // namespace lineal
