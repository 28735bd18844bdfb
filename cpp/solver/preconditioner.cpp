#include "solver/preconditioner.hpp"

#include "solver/long_vectors.hpp"

namespace lineal {

Preconditioner::Preconditioner(Objective& objective, const Plan& plan, const Matrix& theta,
                               const PassSums& sums, bool intercept,
                               std::shared_ptr<HeavyColumns> heavy, double least_curvature)
    : plan(plan),
      outputs_(objective.outputs()),
      cols_(objective.cols),
      intercept_(intercept),
      softmax_(objective.loss->is_softmax()),
      heavy_(std::move(heavy)),
      bound_(objective, sums, intercept, plan.structure == Structure::kFull ? 0 : kLeastCurvature,
             heavy_) {
  if (plan.structure == Structure::kDiagonal) {
    const double total = sums.curvature.sum();
    curvature_ =
        sums.curvature.cwiseMax(std::max(1e-2 * total, least_curvature) / outputs_ + 1e-300);
    spread_ = bound_.columns.squares / (total + 1e-300);
    return;
  }
  const bool full = plan.structure == Structure::kFull;
  const Coupling coupling = full ? objective.exact_coupling() : Coupling::kEachOutput;
  const Selection columns = Selection::all(cols_);
  hessians_ = objective.curvature(theta, columns, coupling, plan.rows);
  sample = std::exchange(objective.last_sample, {});
  if (plan.rows < objective.rows) added_ = mend_rare_columns(hessians_, coupling, columns, sums);
  rounding_ = {bound_.columns.squares.cwiseSqrt(), bound_.sizes.cwiseProduct(objective.roundoff),
               kSumsRoundoff};
  if (full && outputs_ > 1) {
    std::vector<Coordinate> all;
    for (Index j = 0; j <= cols_; ++j) {
      for (Index k = 0; k < outputs_; ++k) all.push_back({k, j});
    }
    Matrix hessian = assemble_hessian(hessians_, coupling, outputs_, all);
    hessians_.clear();
    hessians_.push_back(std::move(hessian));
  }
}

void Preconditioner::set_penalty(const Vector& l2) {
  l2_ = l2;
  if (heavy_) heavy_->set_penalty(l2);
  if (plan.structure == Structure::kDiagonal && outputs_ == 1) {
    inverse_ = inverse_or_zero(curvature_[0] * spread_ + l2);
    if (heavy_) inverse_(heavy_->columns).setZero();
  }
  factors_.resize(hessians_.size());
  const auto factorise = [&](Index b) {
    Matrix hessian = hessians_[b];
    const Index per_column = hessian.rows() / (cols_ + 1);
    for (Index j = 0; j <= cols_; ++j) {
      auto block = hessian.block(j * per_column, j * per_column, per_column, per_column);
      if (j < cols_) block.diagonal().array() += l2[j];
      // Softmax ignores what all classes share, and the iterates never move that way. Curvature
      // there is free to choose: in proportion to each class's own, it keeps the scaling.
      if (per_column > 1 && (j == cols_ || l2[j] == 0) && block.trace() > 0) {
        const Vector own = block.diagonal();
        block += (own / own.sum()).lazyProduct(own.transpose());
      }
    }
    if (!intercept_) {
      hessian.bottomRows(per_column).setZero();
      hessian.rightCols(per_column).setZero();
    }
    factors_[b] = Cholesky::regularised(hessian, 1e-13);
  };
  if (cols_ > 64) return parallel_for(Index(hessians_.size()), factorise);
  for (Index b = 0; b < Index(hessians_.size()); ++b) factorise(b);
}

double Preconditioner::overstatement() const {
  constexpr double kResolved = 1e-11;  // a hundred times the jitter
  if (plan.structure != Structure::kFull) return kInfinity;
  const double eigenvalue = factors_[0].smallest_eigenvalue();
  Rounding penalised = rounding_;
  penalised.scale = (rounding_.scale.cwiseAbs2() + l2_).cwiseSqrt();
  if (!(eigenvalue > kResolved && penalised.clears(std::sqrt(eigenvalue)))) return kInfinity;
  double most = 0;
  for (Index j = 0; j < added_.size(); ++j) {
    if (added_[j] > 0) most = std::max(most, std::min(added_[j] / l2_[j], 1 / kResolved));
  }
  return 1 + most;
}

void Preconditioner::apply(const Matrix& gradient, Matrix& step) const {
  if (plan.structure == Structure::kDiagonal) return apply_diagonal(gradient, step);
  if (plan.structure == Structure::kFull && outputs_ > 1) {
    step = gradient;
    factors_[0].solve_in_place(flat(step));
  } else {
    Matrix by_output = gradient.transpose();
    if (factors_.size() == 1) {
      factors_[0].solve_in_place(by_output);
    } else {
      parallel_segments(outputs_, double(cols_ * cols_), [&](Index first, Index count) {
        for (Index k = first; k < first + count; ++k) factors_[k].solve_in_place(by_output.col(k));
      });
    }
    step = by_output.transpose();
  }
  if (softmax_) step.rowwise() -= step.colwise().mean().eval();
}

// In centred columns the intercept is decoupled: w takes (g - mean g_b) / diagonal, and the
// intercept makes up for what that does to the mean score.
void Preconditioner::apply_diagonal(const Matrix& gradient, Matrix& step) const {
  const Index outputs = gradient.rows();
  step.resize(outputs, cols_ + 1);
  const Vector pull = gradient.col(cols_);
  const Vector& mean = bound_.columns.mean;
  Vector drift =
      sum_segments(cols_, 3.0 * outputs, Vector(Vector::Zero(outputs)), [&](Index at, Index n) {
        Vector sum = Vector::Zero(outputs), inverse(outputs);
        if (outputs == 1) {
          auto out = flat(step).segment(at, n);
          out = (flat(gradient).segment(at, n) - pull[0] * mean.segment(at, n))
                    .cwiseProduct(inverse_.segment(at, n));
          sum[0] = out.dot(mean.segment(at, n));
          return sum;
        }
        for (Index j = at; j < at + n; ++j) {
          if (outputs_ == 1) {
            step.col(j) = (gradient.col(j) - mean[j] * pull) * inverse_[j];
          } else if (spread_[j] + l2_[j] > 0 &&
                     !(heavy_ && std::ranges::binary_search(heavy_->columns, j))) {
            inverse = (spread_[j] * curvature_.array() + l2_[j]).inverse();
            step.col(j) = (gradient.col(j) - mean[j] * pull).cwiseProduct(inverse);
            if (softmax_) step.col(j) -= step.col(j).sum() / inverse.sum() * inverse;
          } else {
            step.col(j).setZero();
          }
          sum += mean[j] * step.col(j);
        }
        return sum;
      });
  if (heavy_) {
    const Indices& heavy = heavy_->columns;
    Matrix block = heavy_->solve(gradient(Eigen::all, heavy) - pull * mean(heavy).transpose());
    if (softmax_) block.rowwise() -= block.colwise().mean().eval();
    step(Eigen::all, heavy) = block;
    drift += block * mean(heavy);
  }
  for (Index k = 0; k < outputs; ++k) {
    step(k, cols_) = intercept_ ? pull[k] / curvature_[outputs_ == 1 ? 0 : k] - drift[k] : 0;
  }
}

}  // namespace lineal
