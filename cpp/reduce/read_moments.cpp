#include "reduce/read_moments.hpp"

#include "core/errors.hpp"
#include "core/parallel.hpp"
#include "design/polynomial.hpp"
#include "linalg/multiply.hpp"
#include "linalg/triangular.hpp"
#include "reduce/gram.hpp"
#include "reduce/monomial_gram.hpp"
#include "reduce/pass.hpp"

namespace lineal {
namespace {

constexpr double kFitForSingle = 1e-3;  // the least eigenvalue of the correlation matrix

// More targets than this stay out of the Gram matrix, and take a pass for each block of them.
constexpr Index kTargetsInGram = 64, kTargetsInPass = 256;

// About an origin: the products of [x 1] with [x y], and the squares of y.
struct Sums {
  Matrix products;
  Vector target_squares;
  double weight;
};

// From the cross-products of [x y 1], where y may be the first few targets only.
Sums sums_of_gram(const Dataset& data, const Matrix& all) {
  const Index p = data.cols(), n = all.rows() - 1;
  Sums sums{large_matrix(p + 1, p + data.y->cols), Vector(data.y->cols), all(n, n)};
  sums.products.leftCols(n) << all.topLeftCorner(p, n), all.row(n).head(n);
  sums.target_squares.head(n - p) = all.diagonal().segment(p, n - p);
  return sums;
}

void add_target_products(const Dataset& data, const Vector& origin, bool single, Sums& sums) {
  const Index p = data.cols();
  for (Index first = 0; first < data.y->cols; first += kTargetsInPass) {
    const Selection targets{std::min(kTargetsInPass, data.y->cols - first), first};
    const auto weigh_targets = [&](const Tile& tile) {
      data.y->copy(tile.rows, targets, origin.data() + p,
                   Block<double>{tile.scores.data, 1, tile.scores.stride});
      const Eigen::Map<const Eigen::ArrayXd> weights(tile.weights, tile.rows.count);
      for (Index k = 0; k < targets.count; ++k) {
        Eigen::Map<Eigen::ArrayXd> y(tile.scores[k], tile.rows.count);
        tile.totals[k] += (weights * y.square()).sum();
        y *= weights;
      }
    };
    PassSums block;
    Pass({data.x, nullptr, data.rows, data.weights}, origin.head(p), targets.count, single)
        .run(nullptr, nullptr, Pass::kGradient, weigh_targets, block);
    sums.products.middleCols(p + first, targets.count) = block.gradient.transpose();
    sums.target_squares.segment(first, targets.count) = block.totals;
  }
}

Moments from_sums(const Dataset& data, Vector origin, const Sums& sums, bool single) {
  const Index p = data.cols(), targets = data.y->cols;
  const Vector totals = sums.products.row(p);
  Moments m;
  m.cols = p;
  m.rows = data.rows.count;
  m.weight = single ? data.total_weight() : sums.weight;
  m.origin = std::move(origin);
  m.offset = totals / (m.weight > 0 ? m.weight : 1);
  m.scatter =
      large_copy(sums.products.topRows(p) - m.offset.head(p).lazyProduct(totals.transpose()));
  m.target_squares = sums.target_squares - m.offset.cwiseProduct(totals).tail(targets);
  m.roundoff = roundoffs(*data.x);
  m.single_products = single;
  return m;
}

Moments moments_about(const Dataset& data, const Vector& origin, double nonzeros, bool single) {
  const bool few_targets = data.y->cols <= kTargetsInGram;
  const GramRequest request{.columns = data.all_columns(),
                            .x_shift = origin.data(),
                            .y_shift = few_targets ? origin.data() + data.cols() : nullptr,
                            .nonzeros = nonzeros,
                            .single = single};
  Sums sums = sums_of_gram(data, gram(data, request)[0]);
  if (!few_targets) add_target_products(data, origin, single, sums);
  return from_sums(data, origin, sums, single);
}

Eigen::ArrayXd squares_about_mean(const Moments& m) {
  return (Vector(m.origin.size()) << m.scatter.diagonal(), m.target_squares).finished();
}

// Whether the sums of squares about the origin are that much larger than those about the mean.
bool cancels(const Moments& m, double factor) {
  return is_far_from_origin(m.offset.array(), squares_about_mean(m) / m.weight, factor).any();
}

// The columns must be far from dependent, and with `residuals` the targets too.
bool fit_for_single(const Moments& m, bool residuals) {
  const Eigen::ArrayXd variance = squares_about_mean(m) / m.weight;
  const auto vanishes = (variance < 1e-25) && (variance != 0 || m.offset.array() != 0);
  const double mean_weight = m.weight / double(m.rows);
  if (!m.is_finite() || !(mean_weight > 1e-6) || vanishes.any() || cancels(m, 4)) return false;
  const Cholesky factor(m.scatter.leftCols(m.cols), kFitForSingle);
  if (!factor.clears(kFitForSingle)) return false;
  if (!residuals) return true;
  const Vector explained =
      factor.solve_transposed_root(m.scatter.rightCols(m.targets())).colwise().squaredNorm();
  return (explained.array() <= (1 - 2 * kFitForSingle) * m.target_squares.array()).all();
}

Matrix errors_of_monomials(const PolynomialSource& x, const Moments& m) {
  const Vector sums = m.weight * m.mean().head(m.cols);
  Matrix products(m.cols + 1, m.cols + 1);
  products << m.products(false).leftCols(m.cols), sums, sums.transpose(), m.weight;
  return x.error_products(products);
}

}  // namespace

Moments compute_moments(const Dataset& data, Precision precision) {
  const Profile profile(*data.x, data);
  Vector origin(data.cols() + data.y->cols);
  origin << profile.median, Profile(*data.y, data).median;
  const Index summed = data.cols() + std::min(data.y->cols, kTargetsInGram);
  const double width = double(summed);

  const Index pilot = 1024 + 4 * summed;
  const bool single = data.x->single ? precision != Precision::kDouble
                                     : precision == Precision::kRough &&
                                           data.rows.count > 4 * pilot && !data.x->polynomial();
  if (single && !data.x->sparse() && profile.nonzeros > width / 3 && data.rows.count > 2 * width &&
      data.rows.count * width * width > 2e7) {
    if (data.x->single) origin = origin.cast<float>().cast<double>();
    const bool residuals = precision == Precision::kAsStored;
    const auto attempt = [&](const Dataset& rows) {
      return moments_about(rows, origin, kInfinity, true);
    };
    if ((data.x->single && data.rows.count < 16 * pilot) ||
        fit_for_single(attempt(data.sample(pilot)), residuals)) {
      if (Moments m = attempt(data); fit_for_single(m, residuals)) return m;
    }
  }
  Moments m;
  if (has_repeated_products(data) && profile.shift.size() == 0 && data.y->cols <= kTargetsInGram) {
    origin.head(data.cols()).setZero();
    const Matrix products = monomial_gram(data, origin.data() + data.cols());
    m = from_sums(data, origin, sums_of_gram(data, products), false);
  } else {
    m = moments_about(data, origin, profile.nonzeros, false);
  }
  if (!m.is_finite()) throw NonFinite();
  if (cancels(m, kFarFromOrigin)) m = moments_about(data, m.mean(), kInfinity, false);
  if (data.x->polynomial()) m.coupled_errors = errors_of_monomials(*data.x->polynomial(), m);
  return m;
}

Index add_root(Moments& moments, const Dataset& data) {
  if (moments.root.size() && moments.resolution == 0) return 0;
  const Index cols = data.cols(), width = moments.origin.size() + 1;
  if (!moments.single_products && data.rows.count > 2 * cols && try_root_from_scatter(moments)) {
    return 0;
  }
  // The factor of [1 x y], less its first row and column, is that of the centred [x y].
  const Index height = cols + 2;
  require_memory(32.0 * height * width, "The columns x columns factor");
  const Index capacity = std::clamp<Index>(32768 / width, 128, 512);
  const Index tasks = std::min(task_count(double(data.rows.count) * width * (height + 32) / 4),
                               1 + data.rows.count / (4 * height));
  std::vector<Matrix> factors(tasks, Matrix::Zero(height, width));
  parallel_ranges(data.rows.count, tasks, [&](Index task, Index begin, Index end) {
    Matrix tile;
    for (Index at = begin; at < end; at += capacity) {
      const Selection rows = data.rows.slice(at, std::min(capacity, end - at));
      tile.resize(rows.count, width);
      const Block<double> block{tile.data(), 1, rows.count};
      tile.col(0).setOnes();
      data.x->copy(rows, data.all_columns(), moments.origin.data(), block.from(0, 1));
      data.y->copy(rows, Selection::all(data.y->cols), moments.origin.data() + cols,
                   block.from(0, 1 + cols));
      if (data.weights) {
        for (Index i = 0; i < rows.count; ++i) tile(i, 0) = std::sqrt(data.weights[rows[i]]);
        tile.rightCols(width - 1).array().colwise() *= tile.col(0).array();
      }
      absorb_with_targets(factors[task], tile);
    }
  });
  for (Index task = 1; task < tasks; ++task) absorb_with_targets(factors[0], factors[task]);
  moments.root = factors[0].bottomRightCorner(height - 1, width - 1);
  moments.resolution = 0;
  return 1;
}

}  // namespace lineal
