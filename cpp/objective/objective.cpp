#include "objective/objective.hpp"

#include <mutex>

#include "kernels/vectors.hpp"

namespace lineal {

Matrix constant_model(const Loss::Constant& best, Index cols) {
  Matrix theta = Matrix::Zero(best.scores.size(), cols + 1);
  theta.col(cols) = best.scores;
  return theta;
}

void Objective::evaluate(const Matrix& theta, int want, PassSums& sums) {
  sum_rows(theta, want, sums);
  ignore_constant_columns(theta, want, sums);
}

Vector Objective::sizes(const PassSums& sums) const {
  const auto first = flat(sums.first).head(cols), second = flat(sums.second).head(cols);
  if (shift.size() == 0) return second.cwiseSqrt();
  return (second + shift.cwiseProduct(2 * first + sums.second(0, cols) * shift))
      .cwiseMax(0)
      .cwiseSqrt();
}

// The diagonal's weights can hide a column's variation, so it only names suspects.
void Objective::ignore_constant_columns(const Matrix& theta, int want, PassSums& sums) {
  const bool diagonal = want & Pass::kDiagonal;
  if (diagonal && !std::exchange(knows_constant, true)) {
    const double total = sums.second(0, cols);
    for (Index j = 0; j < cols; ++j) {
      const double squares = sums.second(0, j), s = j < shift.size() ? shift[j] : 0;
      const double offset = sums.first(0, j) / total;
      const bool suspect = squares == 0
                               ? !theta.col(j).isZero(0)
                               : s != 0 && significant_variance(squares / total - offset * offset,
                                                                s, 4 * roundoff[j]) == 0;
      if (suspect && statistics().variance[j] == 0 && (s != 0 || statistics().mean[j] == 0)) {
        constant.push_back(j);
      }
    }
  }
  for (Index j : constant) {
    if (want & Pass::kGradient) sums.gradient.col(j).setZero();
    if (diagonal) sums.first(0, j) = sums.second(0, j) = 0;
  }
}

std::vector<Matrix> Objective::curvature(const Matrix& theta, Selection columns, Coupling coupling,
                                         Index budget) {
  std::vector<Matrix> products = cross_products(theta, columns, coupling, budget);
  for (Index c = 0; c < columns.count && !constant.empty(); ++c) {
    if (!std::ranges::binary_search(constant, columns[c])) continue;
    for (Matrix& m : products) {
      m.row(c).setZero();
      m.col(c).setZero();
    }
  }
  return products;
}

// By the Cauchy-Schwarz inequality.
double Objective::reach_bound(const Matrix& step) const {
  if (!std::isfinite(longest_row)) return kInfinity;
  const Vector lengths =
      (step.leftCols(cols).cwiseAbs2() * inverse_or_zero(row_metric)).cwiseSqrt();
  return (outputs() > 1 ? 2 : 1) * (longest_row * lengths + step.col(cols).cwiseAbs()).maxCoeff();
}

LocalObjective::LocalObjective(Dataset data, std::shared_ptr<const Loss> loss, Vector shift)
    : data_(std::move(data)) {
  const Profile profile(*data_.x, data_);
  this->loss = std::move(loss);
  rows = data_.rows.count;
  cols = data_.cols();
  this->shift = std::move(shift);
  roundoff = roundoffs(*data_.x);
  row_metric =
      profile.range.unaryExpr([](double r) { return r > 1e-15 && r < 1e15 ? 1 / (r * r) : 1; });
  near_origin_ = profile.shift.size() == 0;
  nonzeros_ = profile.nonzeros;
  if (!data_.x->sparse()) nonzeros_ += double((profile.median.array() != 0).count()) / 2;
  totals = this->loss->totals(data_);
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

void LocalObjective::sum_rows(const Matrix& theta, int want, PassSums& sums) {
  const bool keep = keeps_scores(),
             measure = std::exchange(measures_rows, false) && row_metric.size();
  if (keep) scores_.resize(rows, outputs());
  std::mutex mutex;
  double longest = 0;
  pass_->run(
      theta, want,
      [&](const Tile& tile) {
        if (keep) tile.store_scores(scores_);
        if (measure) {
          Eigen::Map<Vector> squares(tile.scores[outputs()], tile.padded());
          tile.x->add_square_norms(row_metric.data(), squares.setZero().data());
          const double own = squares.head(tile.rows.count).maxCoeff();
          const std::lock_guard lock(mutex);
          longest = std::max(longest, own);
        }
        loss->derive(tile);
      },
      sums);
  if (measure) longest_row = std::sqrt(longest);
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
    const Vector loss_slope = for_each_tile(data_, scores_, nullptr, [&](const Tile& tile) {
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
    const Vector losses = for_each_tile(data_, scores_, nullptr, [&](const Tile& tile) {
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
  ignore_constant_columns(direction, want, sums);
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

Vector losses_at(const Dataset& data, const Loss& loss, Matrix theta) {
  const Vector shift = Profile(*data.x, data).shift;
  move_origin(theta, shift, 1);
  PassSums sums;
  Pass(data, shift, loss.outputs)
      .run(theta, Pass::kScores, [&](const Tile& tile) { loss.derive(tile); }, sums);
  return sums.totals;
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
