// Half the Poisson deviance under a log link: mean - y - y log(mean / y), where the mean is
// exp(score + offset). The targets are y and, if there is one, the offset.
#include "kernels/exponential.hpp"
#include "loss/loss.hpp"

namespace lineal {
namespace {

// Means stop growing here, far above any that a line search would accept, so that none overflows.
constexpr double kLargestExponent = 300;

// e^d - 1 - d, which cancels for small d: large counts are fitted to within 1 / sqrt(y).
LINEAL_INLINE Doubles exp_remainder(Doubles d, Doubles exp_d) {
  Doubles series = 1.0;
  for (double n = 10; n > 2; --n) series = xsimd::fma(series, d * (1 / n), Doubles(1.0));
  return xsimd::select(xsimd::abs(d) < 0.05, 0.5 * d * d * series, exp_d - 1.0 - d);
}

struct PoissonLoss final : Loss {
  PoissonLoss() : Loss(1) {}

  enum Total { kWeight, kCount, kExposure, kSaturated };

  static Doubles offset(const Tile& tile, Index i) {
    return tile.targets.count > 1 ? load(tile.targets[1] + i) : Doubles(0.0);
  }

  void derive(const Tile& tile) const override {
    Doubles total = 0.0;
    for (Index i = 0; i < tile.rows.count; i += kLanes) {
      const Doubles weight = load(tile.weights + i), y = load(tile.targets[0] + i);
      const Doubles unit = xsimd::select(y > 0.0, y, Doubles(1.0)), scale = weight * unit;
      const Doubles excess = load(tile.scores[0] + i) + offset(tile, i) - xsimd::log(unit);
      const Doubles d = xsimd::select(excess > kLargestExponent, Doubles(kLargestExponent), excess);
      const Doubles ratio = exponential(d), remainder = exp_remainder(d, ratio);
      total += scale * xsimd::select(y > 0.0, remainder, ratio);
      const Doubles slope = xsimd::select(d < -1.0, ratio - 1.0, remainder + d);
      (scale * xsimd::select(y > 0.0, slope, ratio)).store_unaligned(tile.scores[0] + i);
      if (tile.curvature.data) (scale * ratio).store_unaligned(tile.curvature[0] + i);
    }
    tile.totals[0] += xsimd::reduce_add(total);
  }

  // With no offset.
  Term derive_score(double score, const double* y, Index) const override {
    const double mean = std::exp(std::min(score, kLargestExponent));
    return {mean - *y, mean - *y + (*y > 0 ? *y * (std::log(*y) - score) : 0)};
  }

  double curvature_near(double) const override { return kInfinity; }
  bool reads_classes() const override { return false; }
  bool suits_exact_solvers() const override { return true; }

  Vector totals(const Dataset& data) const override {
    return for_each_tile(data, kSaturated + 1, nullptr, [](const Tile& tile) {
      for (Index i = 0; i < tile.rows.count; i += kLanes) {
        const Doubles weight = load(tile.weights + i), y = load(tile.targets[0] + i);
        const Doubles shift = offset(tile, i);
        const Doubles log_y = xsimd::log(xsimd::select(y > 0.0, y, Doubles(1.0)));
        tile.totals[kWeight] += xsimd::reduce_add(weight);
        tile.totals[kCount] += xsimd::reduce_add(weight * y);
        tile.totals[kExposure] += xsimd::reduce_add(
            xsimd::select(weight > 0.0, weight * xsimd::exp(shift), Doubles(0.0)));
        tile.totals[kSaturated] += xsimd::reduce_add(weight * y * (log_y - 1.0 - shift));
      }
    });
  }

  Constant best_constant(const Vector& totals, bool intercept) const override {
    const double count = totals[kCount], exposure = totals[kExposure];
    if (!(exposure > 0 && exposure < 1e300)) {
      throw std::invalid_argument("The offsets' exponentials overflow or vanish. Centre them.");
    }
    const double fitted = intercept ? std::max(count, 1e-30 * totals[kWeight]) : exposure;
    const double score = std::log(fitted / exposure);
    const double rounding = 1e-14 * (fitted + count + std::abs(totals[kSaturated]));
    return {.scores = Vector::Constant(1, score),
            .loss = std::max(fitted - score * count + totals[kSaturated], 0.0) + rounding,
            .weight = totals[kWeight],
            .curvature = std::max(fitted, count) / totals[kWeight],
            .is_perfect = count == 0};
  }

  double favoured_sign(double y) const override { return y == 0 ? -1 : 0; }
};

}  // namespace

std::shared_ptr<Loss> poisson_loss() { return std::make_shared<PoissonLoss>(); }

}  // namespace lineal
