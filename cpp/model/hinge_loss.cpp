#include "model/loss.hpp"

namespace lineal {
namespace {

struct HingeLoss final : Loss {
  using Loss::Loss;

  double derive_one(double& score, double label, Index k) const {
    const double sign = label == double(first_class + k) ? 1 : -1, shortfall = 1 - sign * score;
    score = shortfall >= 0 ? -sign : 0;
    return (shortfall + std::abs(shortfall)) / 2;
  }

  void derive(const Tile& tile) const override {
    for (Index k = 0; k < outputs; ++k) {
      for (Index i = 0; i < tile.rows.count; ++i) {
        tile.totals[k] += tile.weights[i] * derive_one(tile.scores[k][i], tile.targets[0][i], k);
        tile.scores[k][i] *= tile.weights[i];
        if (tile.curvature.data) tile.curvature[k][i] = 0;
      }
    }
  }

  double derive_row(double* scores, const double* targets) const override {
    double total = 0;
    for (Index k = 0; k < outputs; ++k) total += derive_one(scores[k], targets[0], k);
    return total;
  }

  double curvature_bound() const override { return kInfinity; }
};

}  // namespace

std::shared_ptr<Loss> hinge_loss(Index outputs, Index first_class) {
  return std::make_shared<HingeLoss>(outputs, first_class);
}

}  // namespace lineal
