#include "kernels/simd.hpp"
#include "loss/loss.hpp"

namespace lineal {
namespace {

struct SquaredLoss final : Loss {
  using Loss::Loss;

  // Outputs beyond the tile's targets have the target 0.
  void derive(const Tile& tile) const override {
    for (Index k = 0; k < outputs; ++k) {
      Doubles total = 0.0;
      for (Index i = 0; i < tile.rows.count; i += kLanes) {
        Doubles residual = load(tile.scores[k] + i);
        if (k < tile.targets.count) residual -= load(tile.targets[k] + i);
        const Doubles weighted = load(tile.weights + i) * residual;
        total = xsimd::fma(weighted, residual, total);
        weighted.store_unaligned(tile.scores[k] + i);
      }
      tile.totals[k] += xsimd::reduce_add(total) / 2;
      if (tile.curvature.data) std::copy_n(tile.weights, tile.padded(), tile.curvature[k]);
    }
  }

  Term derive_score(double score, const double* targets, Index k) const override {
    const double residual = score - targets[k];
    return {residual, residual * residual / 2};
  }

  double curvature_near(double) const override { return 1; }
  bool is_quadratic() const override { return true; }
};

}  // namespace

std::shared_ptr<Loss> squared_loss(Index targets) { return std::make_shared<SquaredLoss>(targets); }

}  // namespace lineal
