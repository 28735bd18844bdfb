#include "solver/least_squares/normal_equations.hpp"

#include "linalg/multiply.hpp"
#include "linalg/orthogonal.hpp"
#include "linalg/triangular.hpp"
#include "reduce/read_moments.hpp"
#include "solver/least_squares/refinement.hpp"
#include "solver/null_space.hpp"

namespace lineal {
namespace {

// Smallest eigenvalues of the equilibrated matrix.
constexpr double kExact = 1e-4, kExactFromSingle = 5e-2, kPredicts = 1e-8, kRefinable = 1e-10;

// A penalty shares a fit among dependent columns to five digits while it is this far above noise.
constexpr double kPenaltyClearance = 1e5;

class TallProblem {
 public:
  TallProblem(Moments& moments, const Dataset* data, const Vector& l2, const Matrix& basis,
              const Options& options, bool safely)
      : m_(moments),
        data_(data),
        l2_(l2),
        basis_(basis),
        options_(options),
        safely_(safely),
        p_(moments.cols),
        targets_(moments.targets()),
        penalised_(!l2.isZero(0)),
        squares_(moments.squares(options.intercept)),
        rounding_(moments.rounding(options.intercept)) {}

  Fit solve() {
    const bool plain = options_.route != Route::kSvd && !safely_;
    if (!(plain && by_cholesky())) by_factor(plain);
    fit_.theta.resize(targets_, p_ + 1);
    fit_.theta << x_.w.transpose(), x_.intercept;
    fit_.passes += x_.passes;
    return std::move(fit_);
  }

 private:
  Matrix measured(const Matrix& w) const {
    return basis_.size() ? multiply(basis_, w) : penalised_ ? l2_.cwiseSqrt().asDiagonal() * w : w;
  }

  LeastNorm least_norm(Lengths lengths) const {
    return {[this](const Matrix& w) { return measured(w); },
            std::move(lengths),
            rounding_,
            m_.rows,
            x_.objective.head(targets_),
            squares_.tail(targets_) / 2};
  }

  // With a basis, a constant column is a null vector like any other.
  Matrix with_constant_columns(Matrix null) const {
    for (Index j = 0; j < p_ && basis_.size(); ++j) {
      if (rounding_.scale[j] > 0) continue;
      null.conservativeResize(p_, null.cols() + 1);
      null.rightCols(1) = Vector::Unit(p_, j);
    }
    return null;
  }

  // Starts from the solutions `w`, whose objectives a factorisation gave.
  void adopt(Matrix w, const Vector& objective) {
    x_.w = std::move(w);
    x_.objective = objective.cwiseMax(0);
    x_.gap.resize(0);
    x_.intercept.setZero(x_.w.cols());
    if (!options_.intercept) return;
    x_.intercept -= x_.w.transpose().lazyProduct(m_.mean().head(p_));
    x_.intercept.head(targets_) += m_.mean().tail(targets_);
  }

  void refine_by(const std::function<Matrix(const Matrix&)>& solve, double eigenvalue) {
    refine(x_, *data_, m_, l2_, options_.intercept, worth_compensating(eigenvalue), solve);
  }

  bool worth_compensating(double eigenvalue) const {
    return data_->rows.count * x_.w.size() < 100000 || eigenvalue < 1e-8;
  }

  // Ends at `w`, whose scores are within `moved` of the solution's. Returns whether refinement,
  // if there was any, reached the minimum.
  bool finish(const char* solver, Index rank, const Matrix& w, const Vector& moved) {
    x_.intercept.conservativeResize(targets_);
    if (options_.intercept) {
      // Moving the refined intercept keeps its digits, unless the move dwarfs what remains.
      const Matrix move = w - x_.w.leftCols(targets_);
      const Vector mean = m_.mean().head(p_);
      const Vector excess = (move.cwiseAbs() - 4 * w.cwiseAbs()).transpose() * mean.cwiseAbs();
      x_.intercept = (excess.array() > 0)
                         .select(m_.mean().tail(targets_) - w.transpose().lazyProduct(mean),
                                 x_.intercept - move.transpose().lazyProduct(mean))
                         .eval();
    }
    x_.w = w;
    fit_.solver = solver;
    fit_.rank = rank;
    fit_.converged = true;
    fit_.claims.clear();
    const Vector sizes = m_.sizes();
    for (Index t = 0; t < targets_; ++t) {
      const double total = squares_[p_ + t], terms = w.col(t).cwiseAbs2().dot(squares_.head(p_));
      Claim& claim =
          fit_.claims.emplace_back(Claim{.objective = x_.objective[t],
                                         .doubt = error_of_products(m_) * (total + terms) / 2,
                                         .null_loss = total / 2,
                                         .magnitude = w.col(t).cwiseAbs().dot(sizes)});
      if (x_.gap.size()) claim.doubt = claim.gap = x_.gap[t];
      claim.doubt += rounding_cost(moved[t], claim.objective, m_.rows);
      if (claim.gap == 0) continue;
      fit_.converged &= claim.gap <= Options().allowed_gap(claim.objective, claim.null_loss) +
                                         rounding_cost(rounding_.noise(w.col(t)), 0, m_.rows);
    }
    return fit_.converged;
  }

  bool by_cholesky() {
    const Matrix products = m_.products(options_.intercept);
    Matrix system = large_copy(products.leftCols(p_));
    system.diagonal() += (rounding_.scale.array() > 0).select(l2_, 0).matrix();
    const Cholesky factor(std::move(system), kRefinable / 10);
    const Indices& dependent = factor.dependent();
    const Index nulls = Index(dependent.size());
    const double eigenvalue = factor.smallest_eigenvalue();
    const bool single_data = m_.roundoff[0] > kEpsilon;
    const double exact = m_.single_products ? (single_data ? kExactFromSingle : kInfinity)
                                            : (options_.refine ? kExact : kPredicts);
    const bool accurate = nulls == 0 && eigenvalue > exact;
    if (eigenvalue < kRefinable || (nulls && penalised_) || (!accurate && !data_) ||
        !rounding_.clears(std::sqrt(eigenvalue))) {
      return false;
    }
    Matrix right(p_, targets_ + nulls);
    right << products.rightCols(targets_), -products(Eigen::all, dependent);
    Matrix w = factor.solve(right);
    const Vector total = squares_.tail(targets_) / 2;
    const Vector objective =
        total - right.cwiseProduct(w).leftCols(targets_).colwise().sum().transpose() / 2;
    for (Index n = 0; n < nulls; ++n) w(dependent[n], targets_ + n) = 1;
    adopt(std::move(w), objective);
    const double resolved = m_.single_products ? 1e-3 : 1e-6;  // share of the target's spread
    const bool cancels = (objective.array() < resolved * total.array()).any() && options_.refine;
    if (cancels && !data_ && m_.root.size()) return false;
    if (data_ &&
        (!accurate || cancels || (basis_.size() && options_.refine && worth_compensating(1)))) {
      refine_by([&](const Matrix& g) { return factor.solve(g); }, eigenvalue);
    }

    const Matrix basic = x_.w.leftCols(targets_);
    Matrix null = x_.w.rightCols(nulls);
    Vector residuals(nulls);  // of the null vectors, on the data
    for (Index n = 0; n < nulls; ++n) {
      residuals[n] = std::sqrt(2 * x_.objective[targets_ + n]);
      if (!(residuals[n] <= rounding_.noise(null.col(n)))) return false;
    }
    residuals += clean_null_vectors(null, rounding_, [&](const Matrix& v) {
      const Vector squares = multiply(products.leftCols(p_), v).cwiseProduct(v).colwise().sum();
      const Vector sizes = v.cwiseAbs().transpose() * rounding_.scale;
      return Vector((squares.cwiseAbs() + 4 * kEpsilon * sizes.cwiseAbs2()).cwiseSqrt());
    });
    const LeastNorm norm = least_norm([&](const Matrix& move) {
      return Vector(Matrix(move(dependent, Eigen::all)).cwiseAbs().transpose() * residuals);
    });
    null = with_constant_columns(std::move(null));
    const Matrix shortest = norm.along(null, basic);
    return (null.cols() == 0 || norm.is_harmless(basic, shortest)) &&
           finish("cholesky", factor.rank(), shortest, norm.lengths(shortest - basic));
  }

  void by_factor(bool try_triangular) {
    if (data_) {
      fit_.passes += double(add_root(m_, *data_));
    } else if (m_.root.size() == 0) {
      m_.root_from_scatter();
    }
    rounding_ = m_.rounding(options_.intercept);
    root_ = m_.factor(options_.intercept);
    if (!(try_triangular && by_triangular())) by_svd();
  }

  Vector objective_on_root(const Matrix& w) const {
    const Matrix residuals = multiply(root_.leftCols(p_), w) - root_.rightCols(targets_);
    return (residuals.colwise().squaredNorm().transpose() + w.cwiseAbs2().transpose() * l2_) / 2;
  }

  // The root loses a few roundings of each column, where the cross-products lose their squares.
  Vector error_on_root(const Matrix& w) const {
    const Vector sizes = w.cwiseAbs().transpose() * rounding_.scale;
    return 4 * kEpsilon * (sizes + squares_.tail(targets_).cwiseSqrt());
  }

  void adopt_from_root(const Matrix& w) {
    adopt(w, objective_on_root(w));
    x_.gap.setZero(targets_);
  }

  bool refines() const { return data_ && options_.refine && !safely_; }

  bool by_triangular() {
    Matrix r = root_.topRows(p_);
    if (penalised_) {
      Matrix rows = Matrix::Zero(p_, p_ + targets_);
      rows.diagonal() = (rounding_.scale.array() > 0).select(l2_.cwiseSqrt(), 0);
      absorb_rows(r, rows);
    }
    const Cholesky factor = Cholesky::from_root(r.leftCols(p_));
    const double sigma = std::sqrt(factor.smallest_eigenvalue());
    if (!factor.dependent().empty() || !rounding_.clears(sigma) ||
        (penalised_ && sigma < kPenaltyClearance * rounding_.sums * std::sqrt(double(p_))) ||
        (basis_.size() && factor.rank() < p_)) {
      return false;
    }
    adopt_from_root(factor.solve_root(r.rightCols(targets_)));
    if (refines()) refine_by([&](const Matrix& g) { return factor.solve(g); }, sigma * sigma);
    return finish("qr", factor.rank(), Matrix(x_.w), double(!refines()) * error_on_root(x_.w));
  }

  void by_svd() {
    const Spectrum spectrum(root_.leftCols(p_), rounding_);
    const Matrix projected = inner_products(spectrum.u, root_.rightCols(targets_));
    if (penalised_) return ridge_by_svd(spectrum, projected);
    const Matrix& z = spectrum.whitening;
    adopt_from_root(multiply(z, projected));
    if (refines()) {
      refine_by([&](const Matrix& g) { return multiply(z, inner_products(z, g)); },
                spectrum.sigma * spectrum.sigma);
    }
    const LeastNorm norm = least_norm([&](const Matrix& move) {
      return Vector(multiply(root_.leftCols(p_), move).colwise().norm());
    });
    const Matrix w =
        safely_ ? x_.w : norm.harmless_along(with_constant_columns(spectrum.null), x_.w);
    finish("svd", spectrum.rank(), w, norm.lengths(w - x_.w) + error_on_root(w));
  }

  // Exactly, the penalty chooses among the solutions that differ by null vectors. Where those are
  // only nearly null it would choose far too freely, and is raised to the level of rounding.
  void ridge_by_svd(const Spectrum& spectrum, const Matrix& projected) {
    const Index rank = spectrum.rank();
    Matrix r(p_, p_ + targets_), rows = Matrix::Zero(rank + p_, p_ + targets_);
    r << rounding_.as_rows(), Matrix::Zero(p_, targets_);
    rows.topRows(rank) << spectrum.resolved, projected;
    rows.bottomRows(p_).diagonal() = l2_.cwiseSqrt();
    absorb_rows(r, rows);
    const Matrix damped = Cholesky::from_root(r.leftCols(p_)).solve_root(r.rightCols(targets_));
    adopt_from_root(damped);
    if (rank > 0 && !safely_) {
      const LeastNorm norm = least_norm({});
      Matrix z = norm.along(spectrum.null, spectrum.whitening), stacked(rank + p_, rank);
      stacked << Matrix::Identity(rank, rank), measured(z);
      const PivotedQr qr(stacked);
      z = multiply(z, qr.solve(qr.q, rank));
      const Matrix exact = multiply(z, inner_products(qr.q.topRows(rank), projected));
      const Vector excess = objective_on_root(exact) - x_.objective;
      bool harmless = true;
      for (Index t = 0; t < targets_; ++t) {
        harmless &=
            excess[t] + norm.cost_of_rounding(exact.col(t), t) <= norm.budget(damped.col(t), t);
      }
      if (harmless) adopt_from_root(exact);
      if (harmless && refines()) {
        refine_by([&](const Matrix& g) { return multiply(z, inner_products(z, g)); },
                  spectrum.sigma * spectrum.sigma);
      }
    }
    finish("svd", rank, Matrix(x_.w), error_on_root(x_.w));
  }

  Moments& m_;
  const Dataset* data_;
  const Vector& l2_;
  const Matrix& basis_;
  const Options& options_;
  const bool safely_;
  const Index p_, targets_;
  const bool penalised_;
  const Vector squares_;
  Rounding rounding_;
  Matrix root_;
  Solution x_;
  Fit fit_;
};

}  // namespace

Fit solve_normal_equations(Moments& moments, const Dataset* data, const Vector& l2,
                           const Matrix& basis, const Options& options, bool safely) {
  return TallProblem(moments, data, l2, basis, options, safely).solve();
}

}  // namespace lineal
