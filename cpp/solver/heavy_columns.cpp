#include "solver/heavy_columns.hpp"

#include "solver/null_space.hpp"

namespace lineal {
namespace {

constexpr Index kMostHeavy = 48;

// A heavy column has this many times the curvature of the columns beyond the heaviest, each over
// its penalty; and if it has a penalty, curvature of at least the second factor times that.
constexpr double kOutweighs = 100, kDwarfsPenalty = 1e5;

// Many more are worth their cube if they are this far above the lower quartile, as a timestamp for
// each of many groups is.
constexpr double kHuge = 1e15;
constexpr Index kMostHuge = 2048;

Indices heaviest(const Vector& squares, const Vector& l2) {
  const bool unpenalised = l2.isZero(0);
  Vector weight = squares.cwiseProduct(unpenalised ? Vector::Ones(l2.size()) : inverse_or_zero(l2));
  if (!unpenalised) weight = (l2.array() == 0 && squares.array() > 0).select(kInfinity, weight);
  double least = unpenalised ? 0 : kDwarfsPenalty;
  if (weight.maxCoeff() <= least) return {};
  if (weight.size() > kMostHeavy) {
    Vector sorted = weight;
    std::nth_element(sorted.begin(), sorted.begin() + kMostHeavy, sorted.end(), std::greater{});
    const double few = std::max(least, kOutweighs * sorted[kMostHeavy]);
    const auto used = std::remove(sorted.begin(), sorted.end(), 0.0);
    const auto quartile = sorted.begin() + (used - sorted.begin()) / 4;
    std::nth_element(sorted.begin(), quartile, used);
    const double huge = std::max(least, kHuge * *quartile);
    least = (weight.array() > huge).count() <= kMostHuge ? std::min(few, huge) : few;
  }
  Indices found;
  for (Index j = 0; j < weight.size(); ++j) {
    if (weight[j] > least) found.push_back(j);
  }
  return found;
}

}  // namespace

ColumnCurvature::ColumnCurvature(const PassSums& sums, bool intercept) : totals(sums.curvature) {
  const Index cols = sums.first.cols() - 1;
  const auto first = flat(sums.first).head(cols), second = flat(sums.second).head(cols);
  const double total = totals.sum();
  mean = intercept && total > 0 ? Vector(first / total) : Vector::Zero(cols);
  squares = (second - first.cwiseProduct(mean)).cwiseMax(1e-12 * second);
}

std::shared_ptr<HeavyColumns> HeavyColumns::find(Objective& objective, const Matrix& theta,
                                                 const PassSums& sums, const Vector& l2,
                                                 bool intercept) {
  Indices columns = heaviest(ColumnCurvature(sums, intercept).squares, l2);
  const Index n = Index(columns.size());
  if (n == 0) return nullptr;
  std::vector<Coordinate> coordinates;
  if (intercept) coordinates.push_back({kEveryOutput, objective.cols});
  for (Index j : columns) coordinates.push_back({kEveryOutput, j});
  const Matrix centred = objective.hessian_root(theta, coordinates).bottomRightCorner(n, n);
  const Vector errors = objective.sizes(sums).cwiseProduct(objective.roundoff)(columns);
  const Spectrum spectrum(centred,
                          {centred.colwise().norm(), errors, sums_roundoff(objective.rows)});
  Matrix rows(spectrum.rank() + spectrum.noise.rows(), n);
  rows << spectrum.resolved, spectrum.noise;
  auto result = std::make_shared<HeavyColumns>();
  result->columns = std::move(columns);
  absorb_rows(result->root_.setZero(n, n), rows);
  result->root_ /= std::sqrt(double(objective.outputs()));
  return result;
}

void HeavyColumns::set_penalty(const Vector& l2) {
  Matrix root = root_, rows = l2(columns).cwiseSqrt().asDiagonal();
  absorb_rows(root, rows);
  factor_ = Cholesky::from_root(std::move(root));
}

}  // namespace lineal
