#include "solver/null_space.hpp"

#include <numeric>

#include "linalg/multiply.hpp"
#include "linalg/orthogonal.hpp"

namespace lineal {

Spectrum::Spectrum(const ConstMatrixRef& root, const Rounding& rounding) {
  constexpr double kSvdError = 16 * kEpsilon;  // of the largest value: twice Eigen's deflation
  const Index p = root.cols();
  Indices varying, kept, dropped;
  for (Index j = 0; j < p; ++j) {
    if (rounding.scale[j] > 0) varying.push_back(j);
  }
  const Vector unscale = inverse_or_zero(rounding.scale)(varying);
  const Svd parts = svd(root(Eigen::all, varying) * unscale.asDiagonal());
  Matrix unit = Matrix::Zero(p, varying.size());
  unit(varying, Eigen::all) = parts.v;
  const Matrix v = inverse_or_zero(rounding.scale).asDiagonal() * unit;
  for (Index i = 0; i < v.cols(); ++i) {
    const double floor = std::max(rounding.noise(v.col(i)), kSvdError * parts.values[0]);
    (parts.values[i] > floor ? kept : dropped).push_back(i);
  }
  const Vector values = parts.values(kept);
  if (!kept.empty()) sigma = values.minCoeff();
  u = parts.u(Eigen::all, kept);
  resolved = values.asDiagonal() * unit(Eigen::all, kept).transpose() * rounding.scale.asDiagonal();
  noise = unit(Eigen::all, dropped).transpose() * rounding.scale.asDiagonal();
  whitening = v(Eigen::all, kept) * values.cwiseInverse().asDiagonal();
  null = v(Eigen::all, dropped);
  if (null.cols() > 1) {
    const PivotedQr pivots(parts.v(Eigen::all, dropped).transpose());
    Matrix echelon = pivots.r;
    pivots.r.leftCols(null.cols()).triangularView<Eigen::Upper>().solveInPlace(echelon);
    for (Index i = 0; i < echelon.cols(); ++i) {
      null.row(varying[pivots.order[i]]) = unscale[pivots.order[i]] * echelon.col(i);
    }
  }
  clean_null_vectors(null, rounding,
                     [&](const Matrix& m) { return Vector(multiply(root, m).colwise().norm()); });
}

Vector clean_null_vectors(Matrix& null, const Rounding& rounding, const Lengths& lengths) {
  Vector removed = Vector::Zero(null.cols());
  Indices waiting(null.cols());
  std::iota(waiting.begin(), waiting.end(), 0);
  for (double share = 1e-2; share > 1e-15 && !waiting.empty(); share *= 1e-3) {
    Matrix small = null(Eigen::all, waiting);
    for (auto v : small.colwise()) {
      const Eigen::ArrayXd scaled = v.cwiseAbs().cwiseProduct(rounding.scale);
      v = (scaled < share * scaled.maxCoeff()).select(v, 0);
    }
    const Vector length = lengths(small);
    Indices failed;
    for (Index w = 0; const Index i : waiting) {
      if (length[w] <= rounding.noise(null.col(i))) {
        null.col(i) -= small.col(w);
        removed[i] = length[w];
      } else {
        failed.push_back(i);
      }
      ++w;
    }
    waiting = std::move(failed);
  }
  return removed;
}

Matrix LeastNorm::along(Matrix null, const Matrix& w) const {
  if (null.cols() == 0) return w;
  null *= inverse_or_zero(measured(null).colwise().stableNorm()).asDiagonal();
  const PivotedQr qr(measured(null));
  Matrix result = w;
  for (int round = 0; round < 2; ++round) {  // the second removes the first's cancellation
    result -= multiply(null, qr.solve(measured(result), qr.rank(1e-100)));
  }
  return result;
}

double LeastNorm::cost_of_rounding(const Vector& w, Index t, double times, double moved) const {
  return rounding_cost(moved + times * rounding.stored(w), losses[t], rows);
}

double LeastNorm::budget(const Vector& w, Index t) const {
  const Vector relative = rounding.error.cwiseProduct(inverse_or_zero(rounding.scale));
  const double roundoff = std::min(relative.maxCoeff(), roundoff_of(Dtype::f32));
  return unchanged_fit(losses[t], null_losses[t], roundoff) + cost_of_rounding(w, t, 4);
}

bool LeastNorm::is_harmless(const Matrix& from, const Matrix& to) const {
  const Vector moved = lengths(to - from);
  for (Index t = 0; t < from.cols(); ++t) {
    if (!(cost_of_rounding(to.col(t), t, 1, moved[t]) <= budget(from.col(t), t))) return false;
  }
  return true;
}

Matrix LeastNorm::harmless_along(const Matrix& null, const Matrix& w) const {
  if (Matrix moved = along(null, w); is_harmless(w, moved)) return moved;
  // An exact dependency has few columns, and one that fades has many. So the sparsest are kept.
  Indices order(null.cols());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](Index i) { return !is_harmless(w, along(null.col(i), w)); });
  std::ranges::stable_sort(order, {}, [&](Index i) { return (null.col(i).array() != 0).count(); });
  for (; !order.empty(); order.resize(order.size() * 2 / 3)) {
    if (Matrix moved = along(null(Eigen::all, order), w); is_harmless(w, moved)) return moved;
  }
  return w;
}

}  // namespace lineal
