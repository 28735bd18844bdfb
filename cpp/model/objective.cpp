#include "model/objective.hpp"

#include "core/random.hpp"
#include "data/gram.hpp"
#include "kernels/softmax.hpp"

namespace lineal {
namespace {

// Systematic sampling with probabilities proportional to `importance`, capped at 1. Returns the
// positions drawn, and the inverse of each one's probability.
std::pair<Indices, std::vector<double>> draw(const Vector& importance, Index budget) {
  double rate = budget / importance.sum();
  for (int round = 0; round < 3; ++round) {  // spends what the cap left over
    rate *= budget / (rate * importance).cwiseMin(1).sum();
  }
  std::pair<Indices, std::vector<double>> drawn;
  double owed = 0.5;
  for (Index i = 0; i < importance.size() && std::isfinite(rate); ++i) {
    const double chance = std::min(1.0, rate * importance[i]);
    if (chance > 0 && ((owed += chance) >= 1 || chance == 1)) {
      owed -= 1;
      drawn.first.push_back(i);
      drawn.second.push_back(1 / chance);
    }
  }
  return drawn;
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
  return class_weight.unaryExpr([&](double w) { return w > 0 ? w * std::log(total / w) : 0.0; }).sum();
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
  pass_->run(theta, want, [&](const Tile& tile) { loss->derive(tile); }, sums);
  ++passes;
}

const ColumnStatistics& LocalObjective::statistics() {
  if (!statistics_) {
    statistics_ = column_statistics(data_);
    ++passes;
  }
  return *statistics_;
}

double LocalObjective::curvature_cost(Index columns, Coupling coupling) const {
  return gram_cycles(*data_.x, columns, nonzeros_, sets(coupling)) * cycle_cost();
}

std::vector<Matrix> LocalObjective::curvature(const Matrix& theta, Selection columns,
                                              Coupling coupling, Index budget) {
  const Index classes = outputs();
  const bool pairs = coupling == Coupling::kEachPair, quadratic = loss->is_quadratic();
  // Candidates are worth scoring while that costs less than their cross-products.
  const double choice = quadratic ? 1 : std::clamp(curvature_cost(columns.count, coupling) * rows / 3, 1.0, 16.0);
  const Dataset pool =
      choice * budget < 0.7 * rows ? data_.with_rows(spread_sample(data_.rows, Index(choice * budget))) : data_;
  const double stands_for = double(rows) / double(pool.rows.count);
  passes += (quadratic ? 0 : 1 / stands_for) + std::min(1.0, double(budget) / rows);

  Matrix c(pool.rows.count, classes);
  if (quadratic) {
    for (Index i = 0; i < pool.rows.count; ++i) c.row(i).setConstant(pool.weight(pool.rows[i]));
  } else {
    PassSums unused;
    Pass(pool, shift, classes, pass_->single()).run(theta, Pass::kScores, [&](const Tile& tile) {
      curvature_factors(*loss, tile, coupling);
      for (Index k = 0; k < classes; ++k) {
        std::copy_n(tile.scores[k], tile.rows.count, &c(tile.position, k));
      }
    }, unused);
  }

  // Outputs [first, first + count) of c, over the rows drawn for them.
  const auto products = [&](Index first, Index count, const Vector& importance) {
    const bool all = budget >= pool.rows.count;
    const auto [positions, factors] = all ? decltype(draw(importance, 0)){} : draw(importance, budget);
    Indices drawn_rows = positions;
    for (Index& row : drawn_rows) row = pool.rows[row];
    const auto weigh = [&, &positions = positions, &factors = factors](Index at, Index n, Lines<double> out) {
      for (Index i = 0; i < n; ++i) {
        const Index row = all ? at + i : positions[at + i];
        const double factor = all ? stands_for : stands_for * factors[at + i];
        for (Index a = 0, set = 0; a < count; ++a) {
          const double own = factor * c(row, first + a);
          if (!pairs) out[set++][i] = own;
          for (Index b = a + 1; pairs && b < count; ++b) out[set++][i] = own * c(row, b);
        }
      }
    };
    return gram(all ? pool : pool.with_rows(std::move(drawn_rows)),
                {.columns = columns,
                 .x_shift = data_or_null(shift),
                 .nonzeros = nonzeros_,
                 .single = pass_->single() && classes > 1 && !pairs,
                 .sets = pairs ? sets(coupling) : count,
                 .weigh = weigh});
  };
  if (budget >= pool.rows.count) return products(0, classes, {});
  if (pairs) {
    return products(0, classes, (c.rowwise().sum().cwiseAbs2() - c.rowwise().squaredNorm()).cwiseMax(0));
  }
  std::vector<Matrix> result;
  for (Index k = 0; k < classes; ++k) result.push_back(std::move(products(k, 1, c.col(k))[0]));
  return result;
}

Matrix assemble_hessian(const std::vector<Matrix>& products, Coupling coupling, Index outputs,
                        const std::vector<Coordinate>& coordinates) {
  // diag(p) - p p' is the sum over pairs of p_a p_b (e_a - e_b) (e_a - e_b)'.
  const bool pairs = coupling == Coupling::kEachPair;
  std::vector<Matrix> own(pairs ? outputs : 0, Matrix::Zero(products[0].rows(), products[0].cols()));
  std::vector<const Matrix*> block(outputs * outputs);
  for (Index a = 0, set = 0; a < outputs; ++a) {
    block[a * outputs + a] = pairs ? &own[a] : &products[a];
    for (Index b = a + 1; pairs && b < outputs; ++b, ++set) {
      block[a * outputs + b] = block[b * outputs + a] = &products[set];
      own[a] += products[set];
      own[b] += products[set];
    }
  }
  Matrix hessian(coordinates.size(), coordinates.size());
  for (Index j = 0; const Coordinate& right : coordinates) {
    for (Index i = 0; const Coordinate& left : coordinates) {
      const Matrix* from = block[right.output * outputs + left.output];
      const double value = from ? (*from)(left.column, right.column) : 0;
      hessian(i++, j) = left.output == right.output ? value : -value;
    }
    ++j;
  }
  return hessian;
}

void mend_rare_columns(std::vector<Matrix>& products, Coupling coupling, Selection columns,
                       const PassSums& all_rows) {
  const Index last = columns.count;
  const double total = all_rows.curvature.sum(), copies = coupling == Coupling::kEachPair ? 2 : 1;
  double sampled_total = 0;
  for (const Matrix& m : products) sampled_total += copies * m(last, last);
  if (!(total > 0 && sampled_total > 0)) return;
  for (Index j = 0; j < last; ++j) {
    const double mean = all_rows.first(0, columns[j]) / total;
    const double spread = all_rows.second(0, columns[j]) - total * mean * mean;
    double sampled = 0;
    for (const Matrix& m : products) {
      sampled += copies * (m(j, j) - 2 * mean * m(last, j) + mean * mean * m(last, last));
    }
    for (Matrix& m : products) {
      if (sampled < spread / 2) {
        m(j, j) += (spread - sampled) * m(last, last) / sampled_total;
      } else if (sampled > 3 * spread && spread > 0) {  // shrinks the column towards its mean
        const double keep = std::sqrt(2 * spread / sampled);
        m.col(j) = keep * m.col(j) + (1 - keep) * mean * m.col(last);
        m.row(j) = keep * m.row(j) + (1 - keep) * mean * m.row(last);
      }
    }
  }
}

void move_origin(Matrix& theta, const Vector& shift, double sign) {
  for (Index j = 0; j < shift.size(); ++j) {
    if (shift[j] != 0) theta.col(shift.size()) += sign * shift[j] * theta.col(j);
  }
}

}  // namespace lineal
