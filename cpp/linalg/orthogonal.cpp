#include "linalg/orthogonal.hpp"

#include <Eigen/QR>
#include <Eigen/SVD>
#include <algorithm>
#include <numeric>

#include "linalg/multiply.hpp"
#include "linalg/triangular.hpp"

namespace lineal {

Svd svd(Matrix a) {
  if (a.size() == 0) return {Matrix(a.rows(), 0), Vector(), Matrix(a.cols(), 0)};
  // Eigen's reflections underflow on entries that are far below the rounding of the largest.
  const double negligible = kEpsilon * kEpsilon * a.cwiseAbs().maxCoeff();
  a = (a.array().abs() < negligible).select(0, a);
  constexpr int kThin = Eigen::ComputeThinU | Eigen::ComputeThinV;
  const Eigen::BDCSVD<Matrix> fast(a, kThin);
  Svd result{fast.matrixU(), fast.singularValues(), fast.matrixV()};
  // Eigen 3.4's divide and conquer can lose accuracy on clustered singular values.
  const double error = (multiply(a, result.v) - result.u * result.values.asDiagonal()).norm();
  if (error <= 64 * kEpsilon * std::sqrt(double(a.cols())) * a.norm()) return result;
  const Eigen::JacobiSVD<Matrix> sure(a, kThin);
  return {sure.matrixU(), sure.singularValues(), sure.matrixV()};
}

PivotedQr::PivotedQr(const Matrix& a) {
  const Index size = std::min(a.rows(), a.cols());
  if (const Cholesky first(inner_products(a), 1e-8);
      first.rank() == a.cols() && first.smallest_eigenvalue() > 1e-8) {
    const Matrix identity = Matrix::Identity(size, size);
    q = multiply(a, first.solve_root(identity));
    const Cholesky second(inner_products(q), 0);
    q = multiply(q, second.solve_root(identity));
    r = multiply(second.root(), first.root());
    order.resize(size);
    std::iota(order.begin(), order.end(), 0);
    return;
  }
  const Vector row_size = a.cwiseAbs().rowwise().maxCoeff();
  Indices rows(a.rows());
  std::iota(rows.begin(), rows.end(), 0);
  std::ranges::stable_sort(rows, [&](Index i, Index j) { return row_size[i] > row_size[j]; });
  const Eigen::ColPivHouseholderQR<Matrix> qr(Matrix(a(rows, Eigen::all)));
  Matrix sorted_q = Matrix::Identity(a.rows(), size);
  sorted_q.applyOnTheLeft(qr.householderQ());
  q.resize(a.rows(), size);
  q(rows, Eigen::all) = sorted_q;
  r = qr.matrixQR().topRows(size).triangularView<Eigen::Upper>();
  const auto& pivots = qr.colsPermutation().indices();
  order.assign(pivots.begin(), pivots.end());
}

Matrix PivotedQr::solve(const Matrix& b, Index rank) const {
  Matrix head = inner_products(q.leftCols(rank), b);
  r.topLeftCorner(rank, rank).triangularView<Eigen::Upper>().solveInPlace(head);
  Matrix x = Matrix::Zero(r.cols(), b.cols());
  for (Index i = 0; i < rank; ++i) x.row(order[i]) = head.row(i);
  return x;
}

Index PivotedQr::rank(double threshold) const {
  Index count = 0;
  while (count < r.rows() && std::abs(r(count, count)) > threshold * std::abs(r(0, 0))) ++count;
  return count;
}

}  // namespace lineal
