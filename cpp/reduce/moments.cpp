#include "reduce/moments.hpp"

#include "core/errors.hpp"
#include "linalg/multiply.hpp"
#include "linalg/orthogonal.hpp"
#include "linalg/triangular.hpp"

namespace lineal {
namespace {

// Cholesky's root is accurate to rounding above this least eigenvalue of the correlation matrix,
// and usable above the next. Below that its errors grow without bound, as it does not pivot.
constexpr double kFitForRoot = 1e-5, kFitForCholesky = 1e-10;
constexpr double kScatterResolution = 2e-7;  // about the root of the cross-products' rounding

// From R, and R'^-1 times the products with the targets.
void set_root(Moments& m, const Matrix& r, const Matrix& explained) {
  m.root = large_zeros(m.cols + 1, m.origin.size());
  m.root.topRows(m.cols) << r, explained;
  m.root.bottomRightCorner(1, m.targets()) =
      (m.target_squares.transpose() - explained.colwise().squaredNorm()).cwiseMax(0).cwiseSqrt();
}

// Returns whether the scatter is at least that well conditioned.
bool root_by_cholesky(Moments& m, double least_eigenvalue) {
  const Cholesky factor(m.scatter.leftCols(m.cols), 1e-13);
  const double eigenvalue = factor.smallest_eigenvalue();
  if (eigenvalue < least_eigenvalue) return false;
  set_root(m, factor.root(), factor.solve_transposed_root(m.scatter.rightCols(m.targets())));
  const auto unexplained = m.root.row(m.cols).tail(m.targets()).transpose().array().square();
  const bool accurate = factor.dependent().empty() && eigenvalue > kFitForRoot &&
                        (unexplained >= kFitForRoot * m.target_squares.array()).all();
  m.resolution = accurate ? 0 : kScatterResolution;
  return true;
}

void root_by_eigenvectors(Moments& m) {
  const Vector scale = m.scatter.diagonal().cwiseMax(0).cwiseSqrt();
  const Matrix scaled = inverse_or_zero(scale).asDiagonal() * m.scatter;
  const Svd parts = svd(scaled.leftCols(m.cols) * inverse_or_zero(scale).asDiagonal());
  const Index rank = (parts.values.array() > kScatterResolution * kScatterResolution).count();
  Matrix rows = parts.values.head(rank).cwiseSqrt().cwiseInverse().asDiagonal() *
                inner_products(parts.v.leftCols(rank), scaled);
  Matrix r = Matrix::Zero(m.cols, m.origin.size());
  absorb_rows(r, rows);
  set_root(m, r.leftCols(m.cols), r.rightCols(m.targets()));
  m.resolution = kScatterResolution;
}

}  // namespace

void absorb_with_targets(MatrixRef root, MatrixRef rows) {
  const Index cols = root.rows() - 1;
  absorb_rows(root.topRows(cols), rows);
  for (Index j = cols; j < root.cols(); ++j) {
    root(cols, j) = std::sqrt(root(cols, j) * root(cols, j) + rows.col(j).squaredNorm());
  }
}

Matrix Moments::products(bool centred) const {
  const Vector centre = mean();
  if (!centred) {
    return large_copy(scatter + (weight * centre.head(cols)).lazyProduct(centre.transpose()));
  }
  Matrix result = large_copy(scatter);
  for (Index j = 0; j < result.cols(); ++j) {
    if (!is_constant(j)) continue;
    if (j < cols) result.row(j).setZero();
    result.col(j).setZero();
  }
  return result;
}

Vector Moments::squares(bool centred) const {
  Vector result(origin.size());
  result << scatter.diagonal(), target_squares;
  if (!centred) return result + weight * mean().cwiseAbs2();
  for (Index j = 0; j < result.size(); ++j) result[j] *= !is_constant(j);
  return result;
}

Matrix Moments::factor(bool centred) const {
  Matrix result = root;
  if (!centred) {
    Matrix row = std::sqrt(weight) * mean().transpose();
    absorb_with_targets(result, row);
    return result;
  }
  Indices freed;  // the rows of constant columns, whose other entries must go elsewhere
  for (Index j = 0; j < result.cols(); ++j) {
    if (!is_constant(j)) continue;
    result.col(j).setZero();
    if (j < cols && !result.row(j).isZero(0)) freed.push_back(j);
  }
  Matrix rows_freed = result(freed, Eigen::all);
  result(freed, Eigen::all).setZero();
  absorb_with_targets(result, rows_freed);
  return result;
}

Rounding Moments::rounding(bool centred) const {
  return {squares(centred).head(cols).cwiseSqrt(),
          squares(false).head(cols).cwiseSqrt().cwiseProduct(roundoff),
          std::max(sums_roundoff(rows), resolution), coupled_errors};
}

Vector Moments::sizes() const {
  const Vector norms = squares(false).head(cols).cwiseSqrt();
  if (coupled_errors.size() == 0) return norms;
  return norms + coupled_errors.diagonal().cwiseAbs().cwiseSqrt().cwiseQuotient(roundoff);
}

Vector Moments::squared_errors(const Matrix& thetas) const {
  const Matrix w = thetas.leftCols(cols).transpose();
  const Matrix product = multiply((root.size() ? root : scatter).leftCols(cols), w);
  const Vector centre = mean();
  return Vector::NullaryExpr(w.cols(), [&](Index i) {
    const Index t = i % targets();
    const double spread =
        root.size() ? (product.col(i) - root.col(cols + t)).squaredNorm()
                    : w.col(i).dot(product.col(i) - 2 * scatter.col(cols + t)) + target_squares[t];
    const double bias = thetas(i, cols) + w.col(i).dot(centre.head(cols)) - centre[cols + t];
    return std::max(spread, 0.0) / weight + bias * bias;
  });
}

bool Moments::is_constant(Index j) const {
  const bool target = j >= cols;
  const double squares = target ? target_squares[j - cols] : scatter(j, j);
  if (!target && coupled_errors.size() && squares <= 4 * coupled_errors(j, j)) return true;
  return significant_variance(squares / weight, origin[j] + offset[j],
                              target ? kEpsilon : roundoff[j]) == 0;
}

void Moments::root_from_scatter() {
  if (!root_by_cholesky(*this, kFitForCholesky)) root_by_eigenvectors(*this);
}

bool try_root_from_scatter(Moments& moments) {
  return root_by_cholesky(moments, kFitForRoot) && moments.resolution == 0;
}

void Moments::scatter_from_root() {
  scatter.resize(cols, origin.size());
  scatter << inner_products(root.leftCols(cols)),
      inner_products(root.leftCols(cols), root.rightCols(targets()));
  target_squares = root.rightCols(targets()).colwise().squaredNorm();
}

void Moments::merge(const Moments& other) {
  if (other.weight == 0 && origin.size()) return;
  if (weight == 0) {
    *this = other;
    return;
  }
  const double total = weight + other.weight;
  const Vector step = (other.origin - origin) + (other.offset - offset);
  const Vector between = std::sqrt(weight / total * other.weight) * step;
  scatter += other.scatter + between.head(cols).lazyProduct(between.transpose());
  target_squares += other.target_squares + between.tail(targets()).cwiseAbs2();
  if (root.size() && other.root.size()) {
    Indices used;  // a batch of few rows has a root of few rows
    for (Index i = 0; i < root.rows(); ++i) {
      if (!other.root.row(i).isZero(0)) used.push_back(i);
    }
    Matrix added(used.size() + 1, root.cols());
    added << other.root(used, Eigen::all), between.transpose();
    absorb_with_targets(root, added);
  } else {
    root.resize(0, 0);
  }
  if (coupled_errors.size() == 0) {
    coupled_errors = other.coupled_errors;
  } else if (other.coupled_errors.size()) {
    coupled_errors += other.coupled_errors;
  }
  offset += other.weight / total * step;
  weight = total;
  rows += other.rows;
  roundoff = roundoff.cwiseMax(other.roundoff);
  resolution = std::max(resolution, other.resolution);
  single_products |= other.single_products;
  if (!is_finite()) throw NonFinite();
}

ColumnStatistics column_statistics(const Moments& moments) {
  return {moments.weight, moments.mean().head(moments.cols),
          moments.squares(true).head(moments.cols) / moments.weight};
}

}  // namespace lineal
