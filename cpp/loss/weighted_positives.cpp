#include "loss/loss.hpp"

namespace lineal {
namespace {

struct WeightedPositives final : Loss {
  WeightedPositives(std::shared_ptr<const Loss> plain, Vector factors)
      : Loss(plain->outputs), plain(std::move(plain)), factors(std::move(factors)) {}

  Term derive_score(double score, const double* label, Index k) const override {
    const Term term = plain->derive_score(score, label, k);
    const double factor = *label == double(k) ? factors[k] : 1;
    return {factor * term.slope, factor * term.loss};
  }

  double curvature_near(double) const override {
    return plain->curvature_bound() * std::max(1.0, factors.maxCoeff());
  }

  const std::shared_ptr<const Loss> plain;
  const Vector factors;
};

}  // namespace

std::shared_ptr<Loss> weighted_positives(std::shared_ptr<Loss> plain, Vector factors) {
  return std::make_shared<WeightedPositives>(std::move(plain), std::move(factors));
}

}  // namespace lineal
