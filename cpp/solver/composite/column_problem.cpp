#include "solver/composite/column_problem.hpp"

#include "kernels/sparse.hpp"
#include "linalg/multiply.hpp"
#include "reduce/gram.hpp"
#include "solver/composite/residual_model.hpp"
#include "solver/composite/tall_problems.hpp"

namespace lineal {
namespace {

constexpr Index kLargestGram = 6000;

class ColumnProblem final : public CompositeProblem {
 public:
  ColumnProblem(std::shared_ptr<Columns> columns, std::shared_ptr<const Source> y,
                std::shared_ptr<const Loss> loss, bool has_intercept)
      : x_(std::move(columns)), data_(x_->data()), loss_(std::move(loss)) {
    data_.y = std::move(y);
    const ColumnStatistics& statistics = x_->statistics();
    cols = data_.cols();
    quadratic = loss_->is_quadratic();
    intercept = has_intercept;
    may_screen = x_->skips_columns() && quadratic;
    shift = x_->shift();
    first_entrants = std::clamp<Index>(data_.rows.count / 4, 64, x_->is_sparse() ? 400 : 200);
    cheap = pass_cycles(data_, loss_->outputs) < kSmallJob;
    mean = double(intercept) * (statistics.mean - shift);
    const Loss::Constant best = loss_->best_constant(loss_->totals(data_), intercept);
    curvature = curvature_bounds(statistics, quadratic ? 1 : best.curvature, intercept);
    total_curvature = curvature[cols];
    roundoff = roundoffs(*data_.x);
    rows_.rows = data_.rows.count;
    rows_.outputs = loss_->outputs;
    rows_.softmax = loss_->is_softmax();
    if (quadratic) {
      set_null_regression(*this, data_);
      if (data_.weights) rows_.h = Eigen::Map<const Vector>(data_.weights, rows_.rows);
    } else {
      name = "proximal-newton";
      null_model = constant_model(best, cols);
      null_loss = best.loss;
    }
  }

  double evaluate(const Matrix& theta, Selection columns, Matrix& gradient) override {
    if (!std::exchange(scores_known_, false)) compute_scores(theta);
    residuals_.resize(rows_.rows, rows_.outputs);
    const Vector totals = for_each_tile(data_, scores_, &theta(0, cols), [&](const Tile& tile) {
      loss_->derive(tile);
      tile.store_scores(residuals_);
    });
    x_->correlate(residuals_, columns, gradient);
    if (!intercept) gradient.col(cols).setZero();
    passes += double(columns.count) / double(cols);
    return totals.sum();
  }

  Matrix products(const Matrix& theta, const Indices& columns) override {
    LocalObjective objective(data_, loss_, shift.isZero(0) ? Vector() : shift);
    ++passes;
    return pooled_curvature(objective, theta, columns);
  }

  double hessian_cycles(Index size) const override {
    const double columns = std::min<double>(size, cols), per_row = data_.entries_per_row();
    const Index sets = std::max<Index>(1, rows_.outputs * (rows_.outputs - 1) / 2);
    return rows_.rows * gram_cycles(*data_.x, Index(columns), per_row, sets) +
           4 * pass_cycles(data_, rows_.outputs);
  }

  void arrange(std::vector<Coordinate>& set) override {
    Indices wanted;
    for (const Coordinate& at : set) {
      if (wanted.empty() || wanted.back() != at.column) wanted.push_back(at.column);
    }
    hold(wanted);
    if (has_dense_gram(Index(set.size()))) {
      for (Index s = 0; Coordinate& at : set) at.column = x_->held()[s++];
    }
  }

  Descent improve(const Matrix& theta, const Matrix& gradient, const std::vector<Coordinate>& set,
                  Subproblem& subproblem, Vector& intercepts) override {
    const Index n = Index(set.size());
    const Vector start = subproblem.w;
    const bool dear_gram = subproblem.rough && n - gram_size_ > 200;
    if (quadratic && has_dense_gram(n) &&
        !dear_gram) {  // centred columns are orthogonal to the intercept
      extend_gram();
      GramModel model(gram_.topLeftCorner(n, n), start, pick(gradient, set));
      intercepts -= gradient.col(cols) / x_->statistics().weight;
      return descend(model, subproblem);
    }
    if (!quadratic) update_curvature(theta);
    std::vector<ResidualModel::Term> terms;
    for (const auto [k, j] : set) {
      ResidualModel::Term& term = terms.emplace_back(ResidualModel::Term{x_->line(x_->slot(j)), k});
      if (!quadratic) continue;
      term.sum = x_->statistics().weight * mean[j];
      term.squares = curvature[j] + term.sum * mean[j];
    }
    ResidualModel model(std::move(terms), rows_, start, pick(gradient, set),
                        intercept ? Vector(gradient.col(cols)) : Vector());
    if (!quadratic)
      damp_long_steps(model, subproblem, [&](Index i) { return size_of(set[i].column); });

    // Epochs on the data until they have cost as much as the Hessian, which then finishes.
    const double pass = pass_cycles(data_, rows_.outputs) * 0.7 + 2e5;
    const Index allowed =
        subproblem.rough
            ? std::min(subproblem.max_epochs, std::max(Index{1}, Index(pass / model.epoch_cycles)))
            : subproblem.max_epochs;
    double worth = n > kLargestGram ? kInfinity : has_dense_gram(n) ? n / 24.0 : n / 6.0 + 4;
    const bool small_hessian =
        x_->is_sparse() && n <= kLargestGram && 2.0 * n * n < model.epoch_cycles;
    if (small_hessian) worth = std::min(worth, model.epochs_of_sparse_hessian());
    const Index most = small_hessian ? subproblem.max_epochs : allowed;
    subproblem.max_epochs = prefers_gram_ && n <= kLargestGram && allowed > worth
                                ? 0
                                : Index(std::min<double>(allowed, worth));
    Descent descent = descend(model, subproblem);
    if (!descent.reached && descent.epochs < allowed) {
      const Matrix hessian = has_dense_gram(n) ? dense_hessian(model) : model.hessian();
      GramModel exact(hessian, subproblem.w, Vector::NullaryExpr(n, [&](Index i) {
                        return model.gradient(i, model.state);
                      }));
      subproblem.max_epochs = most - descent.epochs;
      const Descent rest = descend(exact, subproblem);
      descent = {descent.epochs + rest.epochs, rest.reached,
                 descent.cycles + rest.cycles + worth * model.epoch_cycles};
      prefers_gram_ = rest.epochs > worth / 2;
    } else if (quadratic && !rows_.h.size() && subproblem.rough) {
      scores_ += model.state.head(rows_.rows);
      scores_known_ = true;
    }
    intercepts += model.intercepts().step(subproblem.w - start);
    return descent;
  }

 private:
  bool has_dense_gram(Index size) const {
    return !x_->is_sparse() && rows_.outputs == 1 &&
           size <= std::min(kLargestGram, 3 * rows_.rows + 200);
  }

  // Of a held column's values, with the large ones counting most.
  double size_of(Index column) {
    if (sizes_.size() == 0) sizes_.setZero(cols);
    if (sizes_[column] == 0) {
      const Line line = x_->line(x_->slot(column));
      const Eigen::Map<const Vector> values(line.value, line.count);
      sizes_[column] = values.squaredNorm() / (values.lpNorm<1>() + 1e-300);
    }
    return sizes_[column];
  }

  // Keeps the cached Gram matrix in step with the slots.
  void hold(const Indices& wanted) {
    if (x_->held() != gram_columns_) gram_size_ = 0;
    const Indices earlier = x_->hold(wanted);
    Index kept = 0;
    while (kept < Index(earlier.size()) && earlier[kept] < gram_size_) ++kept;
    for (Index s = 0; s < kept; ++s) {
      if (earlier[s] != s) gram_.col(s).head(gram_size_) = gram_.col(earlier[s]).head(gram_size_);
    }
    for (Index s = 0; s < kept; ++s) {
      if (earlier[s] != s) gram_.row(s).head(kept) = gram_.row(earlier[s]).head(kept);
    }
    gram_size_ = kept;
    gram_columns_ = x_->held();
  }

  void extend_gram() {
    const auto x = x_->dense();
    const Index n = x.cols(), old = gram_size_;
    if (n == old) return;
    if (n > gram_.cols()) {
      Matrix larger(round_up(2 * n, 16) + 8, 2 * n);
      larger.topLeftCorner(old, old) = gram_.topLeftCorner(old, old);
      gram_ = std::move(larger);
    }
    const auto fresh = x.rightCols(n - old);
    const auto h = flat(rows_.h);
    auto across = gram_.block(0, old, old, n - old);
    across = h.size() ? inner_products(x.leftCols(old), h.asDiagonal() * fresh)
                      : inner_products(x.leftCols(old), fresh);
    gram_.block(old, 0, n - old, old) = across.transpose();
    gram_.block(old, old, n - old, n - old) =
        h.size() ? inner_products(h.cwiseSqrt().asDiagonal() * fresh) : inner_products(fresh);
    gram_size_ = n;
  }

  Matrix dense_hessian(const ResidualModel& model) const {
    Matrix hessian = inner_products(flat(rows_.h).cwiseSqrt().asDiagonal() * x_->dense());
    hessian -= inner_products(model.intercepts().coupling);
    for (Index i = 0; i < hessian.rows(); ++i) hessian(i, i) = model.curvature(i);
    return hessian;
  }

  void compute_scores(const Matrix& theta) {
    Indices support;
    bool held = true;
    for_each_nonzero(theta.data(), rows_.outputs * cols, [&](Index at) {
      const Index j = at / rows_.outputs;
      if (support.empty() || support.back() != j) support.push_back(j);
      held &= x_->slot(j) >= 0;
    });
    if (!held) hold(support);
    if (!x_->is_sparse()) {
      scores_ = multiply(x_->dense(), theta(Eigen::all, x_->held()).transpose());
      return;
    }
    double entries = 0;
    for (Index j : support) entries += double(x_->line(x_->slot(j)).count);
    const Index tasks = std::min(task_count(2 * entries), 1 + Index(entries) / (4 * rows_.rows));
    std::vector<Matrix> parts(tasks);
    parallel_for(tasks, [&](Index task) {
      parts[task].setZero(rows_.rows, rows_.outputs);
      for (Index s = task; s < Index(support.size()); s += tasks) {
        for (Index k = 0, j = support[s]; k < rows_.outputs; ++k) {
          if (theta(k, j) != 0) add_scaled(&parts[task](0, k), theta(k, j), x_->line(x_->slot(j)));
        }
      }
    });
    scores_ = std::move(parts[0]);
    for (Index task = 1; task < tasks; ++task) scores_ += parts[task];
  }

  void update_curvature(const Matrix& theta) {
    rows_.h.resize(rows_.rows, rows_.outputs);
    for_each_tile(data_, scores_, &theta(0, cols), [&](const Tile& tile) {
      curvature_factors(*loss_, tile, rows_.softmax ? Coupling::kEachPair : Coupling::kEachOutput);
      tile.store_scores(rows_.h);
    });
    if (!rows_.softmax || !data_.weights) return;
    const Vector root_weight = rows_.h.rowwise().sum();
    rows_.unweighted = inverse_or_zero(root_weight).asDiagonal() * rows_.h;
    rows_.h.array().colwise() *= root_weight.array();
  }

  std::shared_ptr<Columns> x_;
  Dataset data_;
  std::shared_ptr<const Loss> loss_;
  Matrix scores_, residuals_;  // at the last point evaluated; the scores lack the intercept
  RowCurvature rows_;
  Vector sizes_;
  Matrix gram_;  // of the first gram_size_ slots, as they were when they held gram_columns_
  Index gram_size_ = 0;
  Indices gram_columns_;
  bool prefers_gram_ = false;
  bool scores_known_ = false;  // at the point about to be evaluated
};

}  // namespace

std::unique_ptr<CompositeProblem> column_problem(std::shared_ptr<Columns> columns,
                                                 std::shared_ptr<const Source> y,
                                                 std::shared_ptr<const Loss> loss, bool intercept) {
  return std::make_unique<ColumnProblem>(std::move(columns), std::move(y), std::move(loss),
                                         intercept);
}

}  // namespace lineal
