#include "model/objective.hpp"

#include "core/parallel.hpp"
#include "core/random.hpp"
#include "data/gram.hpp"
#include "kernels/softmax.hpp"
#include "kernels/vectors.hpp"
#include "linalg/multiply.hpp"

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

void curvature_factors(const Loss& loss, Tile tile, Coupling coupling) {
  if (coupling == Coupling::kEachOutput) {
    tile.curvature.data = tile.scores[tile.scores.count];
    loss.derive(tile);
    std::copy_n(tile.curvature.data, tile.scores.count * tile.scores.stride, tile.scores.data);
    return;
  }
  for (Index i = 0; i < tile.rows.count; i += kLanes) {
    const Doubles others = exponentiate(tile.scores, i, true).others;
    const Doubles share = xsimd::sqrt(load(tile.weights + i)) / (1.0 + others);
    for (Index k = 0; k < tile.scores.count; ++k) {
      (load(tile.scores[k] + i) * share).store_unaligned(tile.scores[k] + i);
    }
  }
}

Matrix null_classifier(const Vector& class_weight, Index outputs, Index cols, bool intercept) {
  Matrix theta = Matrix::Zero(outputs, cols + 1);
  if (!intercept) return theta;
  const Vector logs = class_weight.cwiseMax(1e-30 * class_weight.sum()).array().log();
  if (outputs == 1) {
    theta(0, cols) = logs[1] - logs[0];
  } else {
    theta.col(cols) = logs.array() - logs.maxCoeff();
  }
  return theta;
}

double null_cross_entropy(const Vector& class_weight, bool intercept) {
  const double total = class_weight.sum();
  if (!intercept) return total * std::log(double(class_weight.size()));
  // The floor is the rounding error of data that has one class only.
  return 1e-12 * total +
         class_weight.unaryExpr([&](double w) { return w > 0 ? w * std::log(total / w) : 0.0; })
             .sum();
}

Vector class_totals(const Dataset& data, const Loss& loss) {
  constexpr Index kRows = 512, kCopies = 4;  // separate sums do not wait on each other
  Matrix totals = Matrix::Zero(kCopies, std::max<Index>(loss.outputs, 2));
  const Index positive = loss.first_class;
  const bool softmax = loss.is_softmax();
  double labels[kRows];
  for (Index at = 0; at < data.rows.count; at += kRows) {
    const Selection rows = data.rows.slice(at, std::min(kRows, data.rows.count - at));
    data.y->copy(rows, Selection::all(1), nullptr, Block<double>{labels, 1, kRows});
    for (Index i = 0; i < rows.count; ++i) {
      const Index label = Index(labels[i]);
      totals(i % kCopies, softmax ? label : label == positive) += data.weight(rows[i]);
    }
  }
  return totals.colwise().sum().transpose();
}

LocalObjective::LocalObjective(Dataset data, std::shared_ptr<const Loss> loss, Vector shift)
    : data_(std::move(data)) {
  const Profile profile(*data_.x, data_);
  this->loss = std::move(loss);
  rows = data_.rows.count;
  cols = data_.cols();
  this->shift = std::move(shift);
  near_origin_ = profile.shift.size() == 0;
  nonzeros_ = profile.nonzeros;
  if (!data_.x->sparse()) nonzeros_ += double((profile.median.array() != 0).count()) / 2;
  if (!this->loss->is_quadratic()) class_weight = class_totals(data_, *this->loss);
  use_single(false);
}

LocalObjective::LocalObjective(Dataset data, std::shared_ptr<const Loss> loss, bool intercept)
    : LocalObjective(data, std::move(loss), intercept ? Profile(*data.x, data).shift : Vector()) {}

bool LocalObjective::use_single(bool wanted) {
  const bool single = wanted && data_.x->single && !data_.x->sparse() &&
                      (near_origin_ || shift.size()) && double(rows) * cols * outputs() > 1e6;
  if (!pass_ || pass_->single() != single) {
    pass_ = std::make_unique<Pass>(data_, shift, outputs(), single);
  }
  return single;
}

void LocalObjective::evaluate(const Matrix& theta, int want, PassSums& sums) {
  const bool keep = keeps_scores();
  if (keep) scores_.resize(rows, outputs());
  pass_->run(
      theta, want,
      [&](const Tile& tile) {
        if (keep) tile.store_scores(scores_);
        loss->derive(tile);
      },
      sums);
  ++passes;
}

bool LocalObjective::keeps_scores() const {
  return !loss->is_quadratic() &&
         (data_.x->sparse()
              ? data_.entries_per_row() > 30
              : cols > 200 && (outputs() > 5 || double(rows) * cols < 2e6 || cols > rows));
}

double LocalObjective::advance(const Matrix& direction, const Slopes& slopes, int want,
                               PassSums& sums) {
  change_.resize(rows, outputs());
  pass_->run(direction, Pass::kScores, [&](const Tile& tile) { tile.store_scores(change_); }, sums);
  const auto slope_at = [&](double length) {
    const Vector loss_slope = for_each_tile(data_, scores_, nullptr, false, [&](const Tile& tile) {
      tile.add_scores(change_, -length);
      const double before = tile.totals[0];
      loss->derive(tile);
      tile.totals[0] = before;
      for (Index k = 0; k < outputs(); ++k) {
        tile.totals[0] -= dot(tile.scores[k], &change_(tile.position, k), tile.rows.count);
      }
    });
    return loss_slope[0] + slopes.penalty + length * slopes.penalty_curvature;
  };
  const auto descends = [&](double length) {
    const Vector losses = for_each_tile(data_, scores_, nullptr, false, [&](const Tile& tile) {
      tile.add_scores(change_, -length);
      loss->derive(tile);
    });
    return losses.sum() + length * (slopes.penalty + length * slopes.penalty_curvature / 2) <=
           slopes.ceiling;
  };
  // Secant steps on the slope, kept well inside a bracket.
  double low = 0, low_slope = slopes.total, high = kInfinity, high_slope = 0, length = 1;
  for (int attempt = 0; attempt < 40; ++attempt) {
    const double slope = slope_at(length);
    if (std::abs(slope) <= -0.03 * slopes.total && (slope <= 0 || descends(length))) break;
    if (slope < 0) {
      low = length;
      low_slope = slope;
    } else {
      high = length;
      high_slope = std::isnan(slope) ? kInfinity : slope;
    }
    if (std::isinf(high)) {
      if (length > 16) break;
      length *= std::clamp(slopes.total / (slopes.total - slope), 1.1, 4.0);
    } else {
      const double margin = attempt < 2 ? 0.05 : 0.3;
      length =
          low + (high - low) * std::clamp(low_slope / (low_slope - high_slope), margin, 1 - margin);
    }
  }
  pass_->run(
      nullptr, nullptr, want,
      [&](const Tile& tile) {
        tile.add_scores(scores_);
        tile.add_scores(change_, -length);
        tile.store_scores(scores_);
        loss->derive(tile);
      },
      sums);
  ++passes;
  return length;
}

const ColumnStatistics& LocalObjective::statistics() {
  if (!statistics_) {
    statistics_ = column_statistics(data_);
    ++passes;
  }
  return *statistics_;
}

double LocalObjective::curvature_cost(Index columns, Coupling coupling) const {
  if (coupling == Coupling::kEachPair && by_column_pairs(columns, outputs())) {
    return dense_gram_cycles(double(outputs()), (columns + 1) * (columns + 2) / 2) * cycle_cost();
  }
  return gram_cycles(*data_.x, columns, nonzeros_, sets(coupling)) * cycle_cost();
}

std::vector<Matrix> LocalObjective::curvature(const Matrix& theta, Selection columns,
                                              Coupling coupling, Index budget) {
  const Index classes = outputs();
  const bool pairs = coupling == Coupling::kEachPair, quadratic = loss->is_quadratic();
  // Candidates are worth scoring while that costs less than their cross-products.
  const double choice =
      quadratic ? 1 : std::clamp(curvature_cost(columns.count, coupling) * rows / 3, 1.0, 64.0);
  const Dataset pool = choice * budget < 0.7 * rows
                           ? data_.with_rows(spread_sample(data_.rows, Index(choice * budget)))
                           : data_;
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
              curvature_factors(*loss, tile, coupling);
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
  const auto products = [&](Index first, Index count, const Vector& importance) {
    const Sample sample = all ? Sample{} : draw(importance, budget);
    Indices drawn_rows = sample.positions;
    for (Index& row : drawn_rows) row = pool.rows[row];
    if (count > 1 && pairs && by_column_pairs(columns.count, classes)) {
      const Selection chosen = all ? pool.rows : Selection::of(drawn_rows);
      Matrix x(chosen.count, columns.count + 1), p(chosen.count, classes);
      x << gather(*data_.x, chosen, columns, data_or_null(shift)), Vector::Ones(chosen.count);
      for (Index i = 0; i < chosen.count; ++i) {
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
    return gram(all ? pool : pool.with_rows(std::move(drawn_rows)),
                {.columns = columns,
                 .x_shift = data_or_null(shift),
                 .nonzeros = nonzeros_,
                 .single = pass_->single() && classes > 1 && !pairs,
                 .sets = count,
                 .weigh = weigh});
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

void move_origin(Matrix& theta, const Vector& shift, double sign) {
  if (shift.size() && theta.rows() == 1) {
    theta(0, shift.size()) += sign * dot(theta.data(), shift.data(), shift.size());
    return;
  }
  for (Index j = 0; j < shift.size(); ++j) {
    if (shift[j] != 0) theta.col(shift.size()) += sign * shift[j] * theta.col(j);
  }
}

}  // namespace lineal
