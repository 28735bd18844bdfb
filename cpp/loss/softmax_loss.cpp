#include "kernels/softmax.hpp"
#include "loss/cross_entropy.hpp"

namespace lineal {
namespace {

struct SoftmaxLoss final : CrossEntropy {
  using CrossEntropy::CrossEntropy;

  void derive(const Tile& tile) const override {
    LogSum logs(tile.weighted, double(outputs));
    Doubles linear = 0.0;
    for (Index i = 0; i < tile.rows.count; i += kLanes) {
      const Doubles weight = load(tile.weights + i), label = load(tile.targets[0] + i);
      Doubles own = 0.0;
      for (Index k = 0; k < outputs; ++k) {
        own = xsimd::select(label == double(k), load(tile.scores[k] + i), own);
      }
      const auto [top, others] = exponentiate(tile.scores, i, true);
      logs.add(weight, others);
      linear = xsimd::fma(weight, top - own, linear);
      const Doubles share = 1.0 / (1.0 + others);
      for (Index k = 0; k < outputs; ++k) {
        const Doubles e = load(tile.scores[k] + i), p = e * share;
        const Doubles rest = (others + (1.0 - e)) * share;  // 1 - p, without cancellation
        (weight * xsimd::select(label == double(k), -rest, p)).store_unaligned(tile.scores[k] + i);
        if (tile.curvature.data) (weight * p * rest).store_unaligned(tile.curvature[k] + i);
      }
    }
    tile.totals[0] += xsimd::reduce_add(logs.total() + linear);
  }

  // Of a single class, which is certain.
  Term derive_score(double, const double*, Index) const override { return {0, 0}; }

  double derive_row(double* scores, const double* targets) const override {
    Eigen::Map<Eigen::ArrayXd> p(scores, outputs);
    const Index label = Index(targets[0]);
    p -= p.maxCoeff();
    const double own = p[label];
    p = p.exp();
    const double total = p.sum();
    p *= 1 / total;
    p[label] -= 1;
    return std::log(total) - own;
  }

  double curvature_near(double slope) const override { return std::min(0.5, 2 * slope); }
  bool is_softmax() const override { return true; }
};

}  // namespace

std::shared_ptr<Loss> softmax_loss(Index classes) { return std::make_shared<SoftmaxLoss>(classes); }

}  // namespace lineal
