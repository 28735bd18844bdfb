#include <numbers>

#include "kernels/exponential.hpp"
#include "loss/cross_entropy.hpp"

namespace lineal {
namespace {

// With the margin z = +-score and e = exp(-|z|), the loss is log(1 + e) + max(0, -z).
struct SigmoidLoss final : CrossEntropy {
  using CrossEntropy::CrossEntropy;

  void derive(const Tile& tile) const override {
    for (Index k = 0; k < outputs; ++k) {
      LogSum logs(tile.weighted, 1);
      Doubles linear = 0.0;
      for (Index i = 0; i < tile.rows.count; i += kLanes) {
        const Doubles weight = load(tile.weights + i);
        const Doubles sign = xsimd::select(load(tile.targets[0] + i) == double(first_class + k),
                                           Doubles(1.0), Doubles(-1.0));
        const Doubles margin = sign * load(tile.scores[k] + i);
        const Doubles e = exponential(-xsimd::abs(margin)), larger = 1.0 / (1.0 + e);
        const Doubles smaller = e * larger, wrong = xsimd::select(margin > 0.0, smaller, larger);
        logs.add(weight, e);
        linear = xsimd::fma(weight, xsimd::abs(margin) - margin, linear);
        (-sign * weight * wrong).store_unaligned(tile.scores[k] + i);
        if (tile.curvature.data) (weight * smaller * larger).store_unaligned(tile.curvature[k] + i);
      }
      tile.totals[k] += xsimd::reduce_add(logs.total() + 0.5 * linear);
    }
  }

  Term derive_score(double score, const double* label, Index k) const override {
    const double sign = *label == double(first_class + k) ? 1 : -1, margin = sign * score;
    const double e = std::exp(-std::abs(margin));
    // Logarithms branch for arguments near 1, which would often be missed.
    return {-sign * (margin > 0 ? e : 1) / (1 + e),
            std::log(2 + 2 * e) - std::numbers::ln2 + (std::abs(margin) - margin) / 2};
  }

  // The outputs side by side in a vector, and one logarithm for all.
  double derive_row(double* scores, const double* label) const override {
    if (outputs == 1) return Loss::derive_row(scores, label);
    const Index own = Index(*label) - first_class;
    const bool has_own = own >= 0 && own < outputs;
    if (has_own) scores[own] = -scores[own];
    double total = 0, product = 1;
    for (Index first = 0; first < outputs; first += kLanes) {
      const Index count = std::min(kLanes, outputs - first);
      double lanes[kLanes];
      for (Index k = 0; k < kLanes; ++k) lanes[k] = k < count ? scores[first + k] : -1e3;
      const Doubles z = load(lanes), e = exponential(-xsimd::abs(z));
      (xsimd::select(z < 0.0, e, Doubles(1.0)) / (1.0 + e)).store_unaligned(lanes);
      for (Index k = 0; k < kLanes; ++k) {
        if (k < count) scores[first + k] = lanes[k];
      }
      total += xsimd::reduce_add(xsimd::abs(z) + z) / 2;
      product *= xsimd::reduce_mul(1.0 + e);
      if (product > 1e200) total += std::log(std::exchange(product, 1));
    }
    if (has_own) scores[own] = -scores[own];
    return total + std::log(product);
  }

  double curvature_near(double slope) const override { return std::min(0.25, slope); }
};

}  // namespace

std::shared_ptr<Loss> sigmoid_loss(Index outputs, Index first_class) {
  return std::make_shared<SigmoidLoss>(outputs, first_class);
}

}  // namespace lineal
