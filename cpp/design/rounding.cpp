#include "design/rounding.hpp"

#include "linalg/multiply.hpp"
#include "linalg/triangular.hpp"

namespace lineal {

Vector roundoffs(const Source& x) {
  if (x.sparse()) return Vector::Constant(x.cols, x.roundoff(0));
  return Vector::NullaryExpr(x.cols, [&](Index j) { return x.roundoff(j); });
}

double Rounding::stored(const Vector& v) const {
  const double further = coupled.size() ? v.dot(flat(multiply(coupled, v))) : 0;
  return v.cwiseProduct(error).stableNorm() + 2 * std::sqrt(std::max(further, 0.0));
}

// Errors of one rounding each add up as independent ones. Those of computed columns, such as shares
// of a total, may be larger and go together; but that much is never assumed of a direction with a
// fair part of its columns' variation.
double Rounding::noise(const Vector& v) const {
  constexpr double kFairPart = 1e-3;
  const double centred = v.cwiseAbs().dot(scale);
  return sums * centred +
         std::max(stored(v), std::min(2 * v.cwiseAbs().dot(error), kFairPart * centred));
}

bool Rounding::clears(double sigma) const {
  const Vector unscale = inverse_or_zero(scale);
  const double further = coupled.size() ? coupled.diagonal().dot(unscale.cwiseAbs2()) : 0;
  const double most = sums * std::sqrt(double(scale.size())) +
                      2 * error.cwiseProduct(unscale).norm() + 2 * std::sqrt(further);
  return sigma > 2 * most;
}

Matrix Rounding::as_rows() const {
  const Vector own = sums * scale + error;
  if (coupled.size() == 0) return own.asDiagonal();
  Matrix products = coupled;
  products.diagonal() += own.cwiseAbs2();
  return Cholesky::regularised(products, 1e-10).root();
}

}  // namespace lineal
