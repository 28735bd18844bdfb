#include "solver/composite/tall_problems.hpp"

#include "core/errors.hpp"
#include "linalg/multiply.hpp"
#include "solver/composite/gram_model.hpp"

namespace lineal {
namespace {

class MomentProblem final : public CompositeProblem {
 public:
  MomentProblem(const Moments& moments, std::shared_ptr<const Matrix> products, Index target,
                bool centred)
      : products_(std::move(products)),
        y_(moments.cols + target),
        error_(error_of_products(moments)) {
    cols = moments.cols;
    intercept = false;
    roundoff = moments.roundoff;
    total_curvature = moments.weight;
    curvature.resize(cols + 1);
    curvature << products_->diagonal(), moments.weight;
    null_model = Matrix::Zero(1, cols + 1);
    null_loss = moments.squares(centred)[y_] / 2;
    if (centred) {
      shift = moments.mean().head(cols);
      null_model(0, cols) = moments.mean()[y_];
    }
  }

  double evaluate(const Matrix& theta, Selection, Matrix& gradient) override {
    const auto with_target = products_->col(y_).head(cols);
    gradient.resize(1, cols + 1);
    flat(gradient) << -with_target, 0;
    for (Index j = 0; j < cols; ++j) {
      if (theta(0, j) != 0) add_scaled(gradient.data(), theta(0, j), &(*products_)(0, j), cols);
    }
    const double change = flat(theta).head(cols).dot(flat(gradient).head(cols) - with_target) / 2;
    return std::max(0.0, null_loss + change);
  }

  Matrix products(const Matrix&, const Indices& columns) override {
    Matrix result = Matrix::Zero(columns.size() + 1, columns.size() + 1);
    result.topLeftCorner(columns.size(), columns.size()) = principal_part(*products_, columns);
    return result;
  }

  double hessian_cycles(Index size) const override { return double(cols) * size * size / 4; }

  double doubt(const Matrix& theta) const override {
    return error_ * (null_loss + flat(theta).head(cols).cwiseAbs2().dot(curvature.head(cols)) / 2);
  }

  // Most of the products are cheaper to use in place than to copy.
  void arrange(std::vector<Coordinate>& set) override {
    if (double(set.size()) < 0.7 * cols) return;
    set.resize(cols);
    for (Index j = 0; j < cols; ++j) set[j] = {0, j};
  }

  Descent improve(const Matrix&, const Matrix& gradient, const std::vector<Coordinate>& set,
                  Subproblem& subproblem, Vector&) override {
    const Index n = Index(set.size());
    Indices columns;
    for (const Coordinate& at : set) columns.push_back(at.column);
    const Matrix part = n < cols ? principal_part(*products_, columns) : Matrix();
    GramModel model((n < cols ? part : *products_).topLeftCorner(n, n), subproblem.w,
                    pick(gradient, set));
    return descend(model, subproblem);
  }

 private:
  std::shared_ptr<const Matrix> products_;
  const Index y_;
  const double error_;
};

class PassProblem final : public CompositeProblem {
 public:
  PassProblem(std::shared_ptr<Objective> objective, bool has_intercept)
      : objective_(std::move(objective)) {
    cols = objective_->cols;
    quadratic = objective_->loss->is_quadratic();
    intercept = has_intercept;
    shift = objective_->shift;
    roundoff = objective_->roundoff;
    first_entrants = 160;
    cheap = 1 / objective_->cycle_cost() < kSmallJob;
    if (quadratic) {
      set_null_regression(*this, *objective_->local());
    } else {
      name = "proximal-newton";
      null_model = objective_->null_model(intercept);
      null_loss = objective_->best_constant(intercept).loss;
    }
  }

  double evaluate(const Matrix& theta, Selection, Matrix& gradient) override {
    const double before = objective_->passes;
    objective_->use_single(false);
    // Away from the null model, cross-entropy's curvature is no bound on what it will be.
    if (curvature.size() == 0 && !quadratic && theta != null_model) bound_curvature();
    const bool first = curvature.size() == 0, diagonal = first || (sampled_ && !quadratic);
    objective_->evaluate(theta, Pass::kGradient | (diagonal ? Pass::kDiagonal : 0), sums_);
    passes += objective_->passes - before;
    if (first) {
      if (!(sums_.second.array() < 1e300).all()) throw NonFinite();
      curvature = flat(sums_.second);
      total_curvature = curvature[cols];
      mean = flat(sums_.first).head(cols) *
             (intercept && curvature[cols] > 0 ? 1 / curvature[cols] : 0);
      curvature.head(cols) = (curvature.head(cols) - curvature[cols] * mean.cwiseAbs2())
                                 .cwiseMax(1e-8 * curvature.head(cols));
    }
    gradient = sums_.gradient;
    if (!intercept) gradient.col(cols).setZero();
    return sums_.totals.sum();
  }

  Descent improve(const Matrix& theta, const Matrix& gradient, const std::vector<Coordinate>& set,
                  Subproblem& subproblem, Vector& intercepts) override {
    const Index n = Index(set.size()), outputs = theta.rows();
    Indices columns;
    std::vector<Coordinate> local;
    for (const Coordinate& at : set) {
      if (columns.empty() || columns.back() != at.column) columns.push_back(at.column);
      local.push_back({at.output, Index(columns.size()) - 1});
    }
    const Selection selected = Selection::of(columns);
    for (Index k = 0; k < outputs; ++k) local.push_back({k, selected.count});
    require_memory(32.0 * n * n, "The Hessian of the working set");

    const Coupling coupling = objective_->exact_coupling();
    const double wanted =
        effort_ *
        std::max(16.0 * (n + outputs), 0.5 / objective_->curvature_cost(selected.count, coupling));
    sampled_ = sampled_ && !quadratic && is_worth_sampling(*objective_, wanted);
    const double before = objective_->passes;
    auto sums = quadratic ? std::vector{constant_products(theta, columns)}
                          : objective_->curvature(theta, selected, coupling,
                                                  sampled_ ? Index(wanted) : objective_->rows);
    passes += objective_->passes - before;
    if (sampled_) mend_rare_columns(sums, coupling, selected, sums_);
    Matrix hessian = assemble_hessian(sums, coupling, outputs, local);
    sums.clear();

    const Intercepts free(double(intercept) * hessian.bottomRightCorner(outputs, outputs),
                          hessian.bottomLeftCorner(outputs, n), gradient.col(cols));
    const Vector uncentred = hessian.diagonal().head(n), start = subproblem.w;
    hessian.topLeftCorner(n, n) -= inner_products(free.coupling);
    hessian.diagonal().head(n) = hessian.diagonal().head(n).cwiseMax(0) + 1e-13 * uncentred;
    GramModel model(hessian.topLeftCorner(n, n), start, free.reduced(pick(gradient, set)));
    if (!quadratic) {
      damp_long_steps(model, subproblem, [&](Index i) {
        return std::sqrt(curvature[set[i].column] / curvature[cols]);
      });
    }
    const Descent descent = descend(model, subproblem);
    intercepts += free.step(subproblem.w - start);
    return descent;
  }

  Matrix products(const Matrix& theta, const Indices& columns) override {
    if (quadratic && known_products_.size() && std::ranges::includes(known_, columns)) {
      return constant_products(theta, columns);
    }
    ++passes;
    return pooled_curvature(*objective_, theta, columns);
  }

  double hessian_cycles(Index size) const override {
    const double per_row =
        objective_->curvature_cost(std::min(size, cols), objective_->exact_coupling());
    return (objective_->local() ? 4 + per_row * objective_->rows : 0) / objective_->cycle_cost();
  }

  void sharpen() override { effort_ *= 3; }

 private:
  void bound_curvature() {
    const ColumnStatistics& statistics = objective_->statistics();
    mean = double(intercept) * (shift.size() ? statistics.mean - shift : statistics.mean);
    curvature =
        curvature_bounds(statistics, objective_->best_constant(intercept).curvature, intercept);
    total_curvature = curvature[cols];
  }

  // Squared loss has one Hessian, which is read again only for new columns: and for all at once
  // when the set is well on its way there.
  Matrix constant_products(const Matrix& theta, const Indices& columns) {
    if (known_products_.size() == 0 || !std::ranges::includes(known_, columns)) {
      known_ = columns;
      if (5 * Index(columns.size()) > 3 * cols && 32.0 * cols * cols < memory_limit()) {
        known_.resize(cols);
        std::iota(known_.begin(), known_.end(), 0);
      }
      const Selection wanted = Selection::of(known_).slice(0, Index(known_.size()));
      known_products_ = std::move(
          objective_->curvature(theta, wanted, Coupling::kEachOutput, objective_->rows)[0]);
    }
    Indices places;
    for (Index j : columns) places.push_back(std::ranges::lower_bound(known_, j) - known_.begin());
    places.push_back(Index(known_.size()));
    return principal_part(known_products_, places);
  }

  std::shared_ptr<Objective> objective_;
  Indices known_;
  Matrix known_products_;
  PassSums sums_;
  double effort_ = 1;
  bool sampled_ = true;
};

}  // namespace

Vector curvature_bounds(const ColumnStatistics& statistics, double per_weight, bool intercept) {
  Vector squares(statistics.mean.size() + 1);
  squares << statistics.variance + double(!intercept) * statistics.mean.cwiseAbs2(), 1;
  return statistics.weight * per_weight * squares;
}

Matrix pooled_curvature(Objective& objective, const Matrix& theta, const Indices& columns) {
  const std::vector<Matrix> parts =
      objective.curvature(theta, Selection::of(columns), Coupling::kEachOutput, objective.rows);
  return std::accumulate(parts.begin() + 1, parts.end(), parts[0],
                         [](Matrix sum, const Matrix& part) { return sum += part; });
}

void set_null_regression(CompositeProblem& problem, const Dataset& data) {
  const ColumnStatistics y = column_statistics({data.y, nullptr, data.rows, data.weights});
  problem.null_model = Matrix::Zero(1, problem.cols + 1);
  problem.null_model(0, problem.cols) = problem.intercept ? y.mean[0] : 0;
  problem.null_loss =
      y.weight / 2 * (y.variance[0] + (problem.intercept ? 0 : y.mean[0] * y.mean[0]));
}

std::unique_ptr<CompositeProblem> moment_problem(const Moments& moments,
                                                 std::shared_ptr<const Matrix> products,
                                                 Index target, bool intercept) {
  return std::make_unique<MomentProblem>(moments, std::move(products), target, intercept);
}

std::unique_ptr<CompositeProblem> pass_problem(std::shared_ptr<Objective> objective,
                                               bool intercept) {
  return std::make_unique<PassProblem>(std::move(objective), intercept);
}

}  // namespace lineal
