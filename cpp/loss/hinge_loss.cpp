#include "loss/loss.hpp"

namespace lineal {
namespace {

struct HingeLoss final : Loss {
  using Loss::Loss;

  Term derive_score(double score, const double* label, Index k) const override {
    const double sign = *label == double(first_class + k) ? 1 : -1, shortfall = 1 - sign * score;
    return {shortfall >= 0 ? -sign : 0, (shortfall + std::abs(shortfall)) / 2};
  }

  double curvature_near(double) const override { return kInfinity; }
};

}  // namespace

std::shared_ptr<Loss> hinge_loss(Index outputs, Index first_class) {
  return std::make_shared<HingeLoss>(outputs, first_class);
}

}  // namespace lineal
