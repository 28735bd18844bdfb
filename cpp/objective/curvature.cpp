// The cross-products behind a Hessian, from a sample of the rows that curve the loss most.
#include "core/parallel.hpp"
#include "kernels/softmax.hpp"
#include "linalg/multiply.hpp"
#include "linalg/triangular.hpp"
#include "objective/objective.hpp"
#include "reduce/gram.hpp"

namespace lineal {
namespace {

struct Sample {
  Indices positions;
  std::vector<double> factors;  // the inverse of each one's chance
};

// Systematic sampling with chances proportional to `importance`, capped at 1.
Sample draw(const Vector& importance, Index budget) {
  double rate = budget / importance.sum();
  for (int round = 0; round < 8; ++round) {  // spends what the cap left over
    const double shortfall = budget / (rate * importance).cwiseMin(1).sum();
    if (!(shortfall > 1.1)) break;
    rate *= shortfall * shortfall;
  }
  Sample drawn;
  double owed = 0.5;
  for (Index i = 0; i < importance.size() && std::isfinite(rate); ++i) {
    const double chance = std::min(1.0, rate * importance[i]);
    if (chance > 0 && ((owed += chance) >= 1 || chance == 1)) {
      owed -= 1;
      drawn.positions.push_back(i);
      drawn.factors.push_back(1 / chance);
    }
  }
  return drawn;
}

bool survives_rounding(const Matrix& products) {
  constexpr double kSmallest = 3e-5;
  return all_finite(flat(products)) && products.diagonal().minCoeff() > 1e-20 &&
         Cholesky(products, kSmallest).clears(kSmallest);
}

// Entry (j, l) of the matrix for classes a < b is the sum of p_a p_b x_j x_l. Where the classes
// outnumber the columns, it is quicker to find as entry (a, b) of a matrix for those columns.
bool by_column_pairs(Index columns, Index classes) {
  return classes > std::max<Index>(columns + 1, 8);
}

std::vector<Matrix> class_pair_products(const Matrix& x, const Matrix& p) {
  constexpr Index kRows = 256;
  const Index width = x.cols(), classes = p.cols();
  std::vector<Matrix> result(classes * (classes - 1) / 2, Matrix(width, width));
  parallel_for(width * width, [&](Index pair) {
    const Index j = pair / width, l = pair % width;
    if (l < j) return;
    Matrix sum = Matrix::Zero(classes, classes), scaled;
    for (Index at = 0; at < x.rows(); at += kRows) {
      check_interrupt();
      const Index n = std::min(kRows, x.rows() - at);
      const Vector product = x.col(j).segment(at, n).cwiseProduct(x.col(l).segment(at, n));
      scaled = product.asDiagonal() * p.middleRows(at, n);
      add_dots<double>(columns_of(sum), read_columns(scaled), {&p(at, 0), classes, p.rows()}, n,
                       {.upper = true});
    }
    for (Index a = 0, set = 0; a < classes; ++a) {
      for (Index b = a + 1; b < classes; ++b, ++set)
        result[set](j, l) = result[set](l, j) = sum(b, a);
    }
  });
  return result;
}

}  // namespace

void curvature_factors(const Loss& loss, Tile tile, Coupling coupling, double damping) {
  const Index outputs = tile.scores.count;
  const Lines<double> spare{tile.scores[outputs], outputs, tile.scores.stride};
  if (coupling == Coupling::kEachOutput) {
    const Eigen::Map<Eigen::ArrayXd> scores(tile.scores.data, damping > 0 ? tile.rows.count : 0);
    const Eigen::Map<const Eigen::ArrayXd> weights(tile.weights, scores.size());
    const Eigen::ArrayXd least =
        (weights / (4 + 2 * scores.abs())).min(damping / (1 + scores.square()));
    tile.curvature.data = spare.data;
    loss.derive(tile);
    std::copy_n(spare.data, outputs * spare.stride, tile.scores.data);
    for (Index i = 0; i < least.size(); ++i)
      tile.scores[0][i] = std::max(tile.scores[0][i], least[i]);
    return;
  }
  if (damping > 0) std::copy_n(tile.scores.data, outputs * spare.stride, spare.data);
  for (Index i = 0; i < tile.rows.count; i += kLanes) {
    const auto [top, others] = exponentiate(tile.scores, i, true);
    const Doubles weight = load(tile.weights + i), root = xsimd::sqrt(weight),
                  share = root / (1.0 + others);
    for (Index k = 0; k < outputs; ++k) {
      Doubles factor = load(tile.scores[k] + i) * share;
      if (damping > 0) {
        const Doubles margin = top - load(spare[k] + i);
        const Doubles least = xsimd::min(1.0 / (double(outputs) + 2.0 * margin),
                                         damping / (weight + 1e-300) / (1.0 + margin * margin));
        factor = xsimd::max(factor, root * least);
      }
      factor.store_unaligned(tile.scores[k] + i);
    }
  }
}

double LocalObjective::curvature_cost(Index columns, Coupling coupling) const {
  if (coupling == Coupling::kEachPair && by_column_pairs(columns, outputs())) {
    return dense_gram_cycles(double(outputs()), (columns + 1) * (columns + 2) / 2) * cycle_cost();
  }
  return gram_cycles(*data_.x, columns, nonzeros_, sets(coupling)) * cycle_cost();
}

std::vector<Matrix> LocalObjective::cross_products(const Matrix& theta, Selection columns,
                                                   Coupling coupling, Index budget) {
  const Index classes = outputs();
  const bool pairs = coupling == Coupling::kEachPair, quadratic = loss->is_quadratic();
  // Candidates are worth scoring while that costs less than their cross-products.
  const double choice =
      quadratic ? 1 : std::clamp(curvature_cost(columns.count, coupling) * rows / 3, 1.0, 64.0);
  const Dataset pool = choice * budget < 0.7 * rows ? data_.sample(Index(choice * budget)) : data_;
  const double stands_for = double(rows) / double(pool.rows.count);
  passes += (quadratic ? 0 : 1 / stands_for) + std::min(1.0, double(budget) / rows);

  Matrix c(pool.rows.count, classes);
  if (quadratic) {
    for (Index i = 0; i < pool.rows.count; ++i) c.row(i).setConstant(pool.weight(pool.rows[i]));
  } else {
    PassSums unused;
    Pass(pool, shift, classes, pass_->single())
        .run(
            theta, Pass::kScores,
            [&](const Tile& tile) {
              curvature_factors(*loss, tile, coupling, damping);
              tile.store_scores(c);
            },
            unused);
  }

  // Set s weighs a row by c(row, a), or for pairs by c(row, a) c(row, b).
  std::vector<std::pair<Index, Index>> terms;
  for (Index a = 0; a < classes; ++a) {
    if (!pairs) terms.emplace_back(a, -1);
    for (Index b = a + 1; pairs && b < classes; ++b) terms.emplace_back(a, b);
  }
  const bool all = budget >= pool.rows.count;
  last_sample = pool;
  // Rounding may cost a pass, unless the products are only a sample's anyway.
  const bool rough =
      budget < rows || (quadratic && curvature_cost(columns.count, coupling) * rows > 3);
  const bool may_round = rough && !needs_double_ && !pairs && columns.count > 128 &&
                         !data_.x->sparse() && nonzeros_ > cols / 2.0;
  const auto products = [&](Index first, Index count, const Vector& importance) {
    const Sample sample = all ? Sample{} : draw(importance, budget);
    Indices drawn_rows = sample.positions;
    for (Index& row : drawn_rows) row = pool.rows[row];
    const Dataset chosen = all ? pool : pool.with_rows(std::move(drawn_rows));
    if (count == sets(coupling)) last_sample = chosen;
    if (count > 1 && pairs && by_column_pairs(columns.count, classes)) {
      const Index n = chosen.rows.count;
      Matrix x(n, columns.count + 1), p(n, classes);
      x << gather(*data_.x, chosen.rows, columns, data_or_null(shift)), Vector::Ones(n);
      for (Index i = 0; i < n; ++i) {
        p.row(i) = std::sqrt(stands_for * (all ? 1 : sample.factors[i])) *
                   c.row(all ? i : sample.positions[i]);
      }
      return class_pair_products(x, p);
    }
    const auto weigh = [&](Index at, Index n, Lines<double> out) {
      for (Index s = 0; s < count; ++s) {
        const auto [a, b] = terms[first + s];
        for (Index i = 0; i < n; ++i) {
          const Index row = all ? at + i : sample.positions[at + i];
          out[s][i] =
              stands_for * (all ? 1 : sample.factors[at + i]) * c(row, a) * (pairs ? c(row, b) : 1);
        }
      }
    };
    GramRequest request{.columns = columns,
                        .x_shift = data_or_null(shift),
                        .nonzeros = nonzeros_,
                        .single = pass_->single() && classes > 1 && !pairs,
                        .sets = count,
                        .weigh = weigh};
    // A sample's own error is far beyond that of float32, unless columns are nearly dependent.
    if (may_round && !request.single) {
      request.single = true;
      std::vector<Matrix> rounded = gram(chosen, request);
      if (survives_rounding(rounded[0])) return rounded;
      request.single = false;
      needs_double_ = true;
    }
    return gram(chosen, request);
  };
  if (all) return products(0, sets(coupling), {});
  if (pairs && !draws_each_set(columns.count, coupling)) {
    return products(0, sets(coupling),
                    (c.rowwise().sum().cwiseAbs2() - c.rowwise().squaredNorm()).cwiseMax(0));
  }
  std::vector<Matrix> result(terms.size());
  parallel_for(Index(terms.size()), [&](Index s) {
    const auto [a, b] = terms[s];
    result[s] = std::move(
        products(s, 1, pairs ? Vector(c.col(a).cwiseProduct(c.col(b))) : Vector(c.col(a)))[0]);
  });
  return result;
}

}  // namespace lineal
