#include "solver/least_squares/row_space.hpp"

#include "core/errors.hpp"
#include "linalg/multiply.hpp"
#include "linalg/orthogonal.hpp"
#include "linalg/triangular.hpp"
#include "objective/objective.hpp"
#include "reduce/row_products.hpp"
#include "solver/least_squares/row_span.hpp"
#include "solver/null_space.hpp"

namespace lineal {
namespace {

struct WideProblem {
  const Dataset& data;
  const ColumnStatistics& statistics;
  const Vector& l2;
  const Options& options;
  const Index m = data.rows.count, p = data.cols(), targets = data.y->cols;
  const bool penalised = !l2.isZero(0);
  const Vector root = root_weights(data);
  const Vector mean = options.intercept ? statistics.mean : Vector();
  Vector y_mean = Vector::Zero(targets);
  Matrix y{};  // centred and weighted
  Fit fit{};

  // Whether a column can affect the fit.
  bool varies(Index j) const {
    return statistics.variance[j] > 0 || (!options.intercept && statistics.mean[j] != 0);
  }

  // The diagonal of D.
  Vector column_factors() const {
    return Vector::NullaryExpr(p, [&](Index j) {
      return !varies(j) ? 0 : l2[j] > 0 ? 1 / l2[j] : 1;
    });
  }

  void read_targets() {
    if (options.intercept)
      y_mean = column_statistics({data.y, nullptr, data.rows, data.weights}).mean;
    y = root.asDiagonal() * gather(*data.y, data.rows, Selection::all(targets), y_mean.data());
    if (!(y.array().abs() < 1e150).all()) throw NonFinite();
    fit.theta = Matrix::Zero(targets, p + 1);
  }

  // `error` is the relative error of the dual solution, or 0 if the objectives were evaluated.
  void claim(const char* solver, const Vector& objectives, double error) {
    const Vector sizes = magnitudes(fit.theta, statistics.sizes());
    fit.claims.clear();
    for (Index t = 0; t < targets; ++t) {
      const double null_loss = y.col(t).squaredNorm() / 2;
      fit.claims.push_back({.objective = objectives[t],
                            .doubt = error * (objectives[t] + error * null_loss),
                            .null_loss = null_loss,
                            .magnitude = sizes[t]});
    }
    fit.solver = solver;
    fit.converged = true;
  }

  // Whether float32 holds the products' terms, and saves more than refinement costs. Singular
  // values come from the products, and must be as precise as the data.
  bool suits_single(const Vector& factors) const {
    Eigen::ArrayXd terms = statistics.variance.array() * factors.array();
    const double largest = terms.maxCoeff();
    const auto is_moderate = [](double v) { return v > 1e-15 && v < 1e15; };
    return !data.x->sparse() && options.route != Route::kSvd &&
           (data.x->single ? m > 200 : penalised && m > 600) && is_moderate(largest) &&
           is_moderate(factors.maxCoeff()) && statistics.far_means().size() == 0 &&
           share_beyond_rows(terms) > 1e-3;
  }

  // Some direction is orthogonal to the largest m - 1 columns, so the share that the others and the
  // penalty have in the system's diagonal is a hopeful guess at its smallest scaled eigenvalue.
  double share_beyond_rows(Eigen::ArrayXd& terms) const {
    const Index rest = p - m + 1;
    std::nth_element(terms.begin(), terms.begin() + rest - 1, terms.end());
    const double ridge = penalised ? double(m) / statistics.weight : 0;
    return (terms.head(rest).sum() + ridge) / (terms.sum() + ridge);
  }

  bool by_cholesky(const Vector& factors, RowProducts& known, bool single) {
    double multiple = multiple_of(factors, known.factors);
    if (!(multiple > 0) || known.single != single) {
      known = {factors, row_products(data, mean, factors, single), single};
      multiple = 1;
      ++fit.passes;
    }
    Matrix system = large_copy(multiple * known.products);
    if (!penalised) fit.row_products = large_copy(system);
    if (options.route == Route::kSvd) return false;
    if (options.intercept) {  // centring leaves one null vector, to which y is orthogonal
      system += (system.trace() / m / statistics.weight * root).lazyProduct(root.transpose());
    }
    if (penalised) system.diagonal().array() += 1;
    // The factor is of the scaled system, and a short row's error is larger in a long one.
    const double shortest = (root.array() > 0).select(system.diagonal(), kInfinity).minCoeff();
    double error = shortest > 0 ? std::sqrt(system.diagonal().maxCoeff() / shortest) : 1;
    const Cholesky factor(std::move(system), 1e-11);
    const double eigenvalue = factor.smallest_eigenvalue();
    if (!factor.dependent().empty() || eigenvalue < (single ? 1e-4 : 1e-10)) return false;
    fit.rank = std::max<Index>(0, factor.rank() - options.intercept);

    RowSpan span(data, statistics, options.intercept, targets);
    Matrix dual = Matrix::Zero(m, targets), residual = y;
    const double enough = single && data.x->single ? 1e-7 : 1e-11;
    for (;;) {
      const Matrix step = factor.solve(residual);
      dual += step;
      fit.theta += span.combination(root.asDiagonal() * step, factors);
      ++fit.passes;
      if ((error *= (single ? 1e-6 : 4 * kEpsilon) / eigenvalue) < enough) break;
      residual = y - double(penalised) * dual - root.asDiagonal() * span.scores(fit.theta);
      ++fit.passes;
    }
    claim("dual-cholesky", double(penalised) / 2 * dual.cwiseProduct(y).colwise().sum(), error);
    return true;
  }

  Matrix read(const Indices& columns) const {
    return root.asDiagonal() *
           gather(*data.x, data.rows, Selection::of(columns), data_or_null(mean));
  }

  Rounding rounding_of(const Matrix& x, const Indices& columns) const {
    return {x.colwise().norm(), statistics.sizes().cwiseProduct(roundoffs(*data.x))(columns),
            kSumsRoundoff};
  }

  // An orthonormal basis of the span of x's columns, with rank decided on equilibrated columns.
  Matrix column_space(const Matrix& x, const Rounding& rounding) const {
    if (x.cols() == 0) return Matrix(m, 0);
    const Vector unscale = inverse_or_zero(rounding.scale);
    Matrix transposed = unscale.asDiagonal() * x.transpose(), r = Matrix::Zero(m, m);
    for (Index at = 0; at < transposed.rows(); at += 256) {
      absorb_rows(r, transposed.middleRows(at, std::min<Index>(256, transposed.rows() - at)));
    }
    const Svd parts = svd(r);
    Indices kept;
    for (Index i = 0; i < m && parts.values[i] > kSumsRoundoff * std::sqrt(double(x.cols())); ++i) {
      const double sigma = parts.values[i];
      if (!rounding.clears(sigma)) {
        const Vector v = flat(inner_products(x, parts.v.col(i))).cwiseProduct(unscale.cwiseAbs2());
        if (sigma <= rounding.noise(v / sigma)) continue;
      }
      kept.push_back(i);
    }
    return parts.v(Eigen::all, kept);
  }

  // The w of least norm with A' w = c.
  static Matrix least_norm(const Matrix& a, const Matrix& c) {
    if (a.cols() == 0) return Matrix::Zero(a.rows(), c.cols());
    const PivotedQr qr(a);
    Matrix ordered = c(qr.order, Eigen::all);
    qr.r.transpose().triangularView<Eigen::Lower>().solveInPlace(ordered);
    return multiply(qr.q, ordered);
  }

  void by_svd(const Indices& bound, const Indices& free, bool safely) {
    require_memory(48.0 * m * double(bound.size() + free.size()), "The SVD of the data");
    const Matrix x = read(bound), x_free = read(free);
    const Rounding rounding = rounding_of(x, bound), free_rounding = rounding_of(x_free, free);
    // What the free columns can fit is projected out of the others.
    const Matrix free_space = column_space(x_free, free_rounding);
    const auto beyond_free = [&](const Matrix& a) {
      return Matrix(a - multiply(free_space, inner_products(free_space, a)));
    };
    const Matrix rest = beyond_free(x), target = beyond_free(y),
                 space = column_space(rest, rounding);
    const Matrix projected = inner_products(space, target);
    const Vector unexplained = (target - multiply(space, projected)).colwise().squaredNorm() / 2;
    const Index rank = space.cols(), count = Index(bound.size());

    // The least norm in the user's units may lean on the rounding of the largest columns. Then the
    // penalty is raised to the level of rounding, and free columns are equilibrated.
    Vector objectives;
    for (bool damped = safely;; damped = true) {
      const Vector floor = double(damped) * (rounding.sums * rounding.scale + rounding.error);
      const Vector scale = (l2(bound) + floor.cwiseAbs2()).cwiseSqrt().cwiseInverse();
      const Vector free_scale =
          damped ? inverse_or_zero(free_rounding.scale) : Vector::Ones(free.size());
      Matrix a(count + rank, rank);
      a << scale.asDiagonal() * inner_products(rest, space), Matrix::Identity(rank, rank);
      const Matrix shortest = least_norm(a, projected),
                   w = scale.asDiagonal() * shortest.topRows(count);
      Matrix residual = y - multiply(x, w);
      const Matrix w_free = free_scale.asDiagonal() *
                            least_norm(free_scale.asDiagonal() * inner_products(x_free, free_space),
                                       inner_products(free_space, residual));
      residual -= multiply(x_free, w_free);
      fit.theta(Eigen::all, bound) = w.transpose();
      fit.theta(Eigen::all, free) = w_free.transpose();
      objectives =
          (residual.colwise().squaredNorm().transpose() + w.cwiseAbs2().transpose() * l2(bound)) /
          2;
      bool harmless = true;
      for (Index t = 0; t < targets && !damped; ++t) {
        const double least = unexplained[t] + shortest.col(t).squaredNorm() / 2;
        const double noise = rounding.stored(w.col(t)) + free_rounding.stored(w_free.col(t));
        harmless &= objectives[t] - least + rounding_cost(noise, least, m) <=
                    unchanged_fit(least, y.col(t).squaredNorm() / 2, roundoffs(*data.x).maxCoeff());
      }
      if (harmless) break;
    }
    claim("svd", objectives, 0);
    fit.rank = free_space.cols();
    ++fit.passes;
  }
};

}  // namespace

RowProducts ridge_row_products(const Dataset& data, const ColumnStatistics& statistics,
                               const Vector& l2, const Options& options) {
  const WideProblem problem{data, statistics, l2, options};
  const Vector factors = problem.column_factors();
  return {factors, row_products(data, problem.mean, factors)};
}

std::optional<Fit> solve_in_row_space(const Dataset& data, const ColumnStatistics& statistics,
                                      const Vector& l2, const Options& options, RowProducts& known,
                                      bool alone, bool safely) {
  WideProblem problem{data, statistics, l2, options};
  problem.read_targets();
  Indices bound, free;
  const Vector factors = problem.column_factors();
  (problem.penalised ? bound : free).reserve(problem.p);
  for (Index j = 0; j < problem.p; ++j) {
    if (problem.varies(j)) (l2[j] > 0 ? bound : free).push_back(j);
  }
  const bool mixed = problem.penalised && !free.empty();
  const bool single = alone && known.factors.size() == 0 && problem.suits_single(factors);
  if (mixed || safely ||
      !((single && problem.by_cholesky(factors, known, true)) ||
        problem.by_cholesky(factors, known, false))) {
    const double copy = double(problem.m) * double(bound.size() + free.size());
    if (data.x->sparse() && copy > 1e6 && options.route != Route::kSvd && !safely) return {};
    problem.by_svd(bound, free, safely);
  }
  problem.fit.theta.col(problem.p) = problem.y_mean;
  move_origin(problem.fit.theta, problem.mean, -1);
  return std::move(problem.fit);
}

}  // namespace lineal
