#include "kernels/exponential.hpp"
#include "model/loss.hpp"

namespace lineal {
namespace {

// With the margin z = +-score and e = exp(-|z|), the loss is log(1 + e) + max(0, -z).
struct SigmoidLoss final : Loss {
  using Loss::Loss;

  void derive(const Tile& tile) const override {
    for (Index k = 0; k < outputs; ++k) {
      LogSum logs(tile.weighted, 1);
      Doubles linear = 0.0;
      for (Index i = 0; i < tile.rows.count; i += kLanes) {
        const Doubles weight = load(tile.weights + i);
        const Doubles sign = xsimd::select(load(tile.targets[0] + i) == double(first_class + k),
                                           Doubles(1.0), Doubles(-1.0));
        const Doubles margin = sign * load(tile.scores[k] + i);
        const Doubles e = exp_negative(-xsimd::abs(margin)), larger = 1.0 / (1.0 + e);
        const Doubles smaller = e * larger, wrong = xsimd::select(margin > 0.0, smaller, larger);
        logs.add(weight, e);
        linear = xsimd::fma(weight, xsimd::abs(margin) - margin, linear);
        (-sign * weight * wrong).store_unaligned(tile.scores[k] + i);
        if (tile.curvature.data) (weight * smaller * larger).store_unaligned(tile.curvature[k] + i);
      }
      tile.totals[k] += xsimd::reduce_add(logs.total() + 0.5 * linear);
    }
  }

  double derive_row(double* scores, const double* targets) const override {
    double total = 0;
    for (Index k = 0; k < outputs; ++k) {
      const double sign = targets[0] == double(first_class + k) ? 1 : -1, margin = sign * scores[k];
      const double e = std::exp(-std::abs(margin));
      total += std::log(1 + e) + (std::abs(margin) - margin) / 2;
      scores[k] = -sign * (margin > 0 ? e : 1) / (1 + e);
    }
    return total;
  }

  double curvature_bound() const override { return 0.25; }
};

}  // namespace

std::shared_ptr<Loss> sigmoid_loss(Index outputs, Index first_class) {
  return std::make_shared<SigmoidLoss>(outputs, first_class);
}

}  // namespace lineal
