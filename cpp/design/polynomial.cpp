#include "design/polynomial.hpp"

#include <algorithm>

#include "core/memory.hpp"
#include "design/rounding.hpp"
#include "design/sparse.hpp"

namespace lineal {

Monomials::Monomials(Index variables, Index degree, bool distinct)
    : variables(variables), degree(degree), distinct(distinct) {
  const auto add_children = [&](Index parent, Index first_variable) {
    for (Index v = first_variable; v < variables; ++v) {
      parent_.push_back(parent);
      last_.push_back(v);
    }
  };
  add_children(-1, 0);
  for (Index reached = 1, term = 0; reached < degree && term < size(); ++reached) {
    for (const Index end = size(); term < end; ++term) {
      first_child_.push_back(size());
      add_children(term, last_[term] + distinct);
    }
  }
}

Indices Monomials::factors(Index term) const {
  Indices result;
  for (; term >= 0; term = parent_[term]) result.push_back(last_[term]);
  std::ranges::reverse(result);
  return result;
}

Index Monomials::find(const Index* factors, Index count) const {
  Index term = count ? factors[0] : -1;
  for (Index i = 1; i < count; ++i)
    term = first_child_[term] + factors[i] - factors[i - 1] - distinct;
  return term;
}

Matrix Monomials::expand(const Vector& centre, const Vector& scale) const {
  Matrix result = Matrix::Zero(size() + 1, size() + 1);
  result(0, 0) = 1;
  for (Index term = 0; term < size(); ++term) {
    const Index v = last_[term], parent = parent_[term];
    for (Index part = -1; part <= parent; ++part) {
      const double value = result(part + 1, parent + 1) * scale[v];
      if (value == 0) continue;
      Indices raised = factors(part);
      raised.push_back(v);
      result(find(raised.data(), Index(raised.size())) + 1, term + 1) += value;
      result(part + 1, term + 1) -= value * centre[v];
    }
  }
  return result;
}

PolynomialSource::PolynomialSource(std::shared_ptr<const Source> x,
                                   std::shared_ptr<const Monomials> terms, Vector centre,
                                   Vector scale)
    : x_(std::move(x)),
      terms_(std::move(terms)),
      centre_(std::move(centre)),
      scale_(std::move(scale)),
      raw_(centre_.isZero(0) && scale_.isOnes(0)) {
  rows = x_->rows;
  cols = terms_->size();
  by_columns = true;
  if (x_->sparse()) x_->sparse()->by_row();
}

double PolynomialSource::roundoff(Index term) const {
  double largest = kEpsilon;
  for (; raw_ && term >= 0; term = terms_->parent(term)) {
    largest = std::max(largest, x_->roundoff(terms_->last(term)));
  }
  return largest;
}

// A relative error e in variable v moves z by e (z + origin), and a term by that times its
// derivative, which is a multiple of a lower term.
Matrix PolynomialSource::error_products(const Matrix& products) const {
  const Eigen::ArrayXd spread =
      (products.diagonal().head(x_->cols) / products(cols, cols)).cwiseSqrt();
  const Eigen::ArrayXd errors = roundoffs(*x_), origin = centre_.cwiseProduct(scale_);
  if (raw_ || !(errors * (origin.abs() + spread) > kSumsRoundoff * spread).any()) return {};
  struct Derivative {
    Index term, lower;
    double factor;
  };
  std::vector<std::vector<Derivative>> derivatives(x_->cols);
  for (Index term = 0; term < cols; ++term) {
    const Indices factors = terms_->factors(term);
    for (Index i = 0; i < std::ssize(factors); ++i) {
      const Index v = factors[i];
      if (i > 0 && v == factors[i - 1]) continue;
      Indices others = factors;
      others.erase(others.begin() + i);
      const Index lower = others.empty() ? cols : terms_->find(others.data(), std::ssize(others));
      derivatives[v].push_back({term, lower, errors[v] * double(std::ranges::count(factors, v))});
    }
  }
  Matrix result = Matrix::Zero(cols, cols);
  for (Index v = 0; v < x_->cols; ++v) {
    for (const Derivative& b : derivatives[v]) {
      const auto with_b = [&](Index term) {
        return products(term, b.term) + origin[v] * products(term, b.lower);
      };
      for (const Derivative& a : derivatives[v]) {
        result(a.term, b.term) +=
            a.factor * b.factor * (with_b(a.term) + origin[v] * with_b(a.lower));
      }
    }
  }
  return result;
}

void PolynomialSource::expand(Selection rows, Block<double> out) const {
  x_->copy(rows, Selection::all(x_->cols), centre_.data(), out);
  for (Index v = 0; v < x_->cols; ++v) Eigen::Map<Vector>(&out(0, v), rows.count) *= scale_[v];
  for (Index term = x_->cols; term < cols; ++term) {
    const double* __restrict parent = &out(0, terms_->parent(term));
    const double* __restrict variable = &out(0, terms_->last(term));
    double* __restrict product = &out(0, term);
    for (Index i = 0; i < rows.count; ++i) product[i] = parent[i] * variable[i];
  }
}

template <class T>
void PolynomialSource::copy_as(Selection rows, Selection picked, const double* shift,
                               Block<T> out) const {
  if constexpr (std::is_same_v<T, double>) {
    if (out.row_stride == 1 && picked.is_range() && picked.count == cols) {
      expand(rows, out);
      for (Index j = 0; shift && j < cols; ++j) {
        if (shift[j] != 0) Eigen::Map<Eigen::ArrayXd>(&out(0, j), rows.count) -= shift[j];
      }
      return;
    }
  }
  // Only the terms asked for, each from its own factors.
  constexpr Index kBand = 64;
  Eigen::ArrayXXd z(kBand, x_->cols);
  Eigen::Array<double, kBand, 1> product;
  std::vector<Indices> factors;
  for (Index j = 0; j < picked.count; ++j) factors.push_back(terms_->factors(picked[j]));
  z.setZero();
  for (Index first = 0; first < rows.count; first += kBand) {
    const Index n = std::min(kBand, rows.count - first);
    x_->copy(rows.slice(first, n), Selection::all(x_->cols), centre_.data(),
             Block<double>{z.data(), 1, kBand});
    z.topRows(n).rowwise() *= scale_.transpose().array();
    for (Index j = 0; j < picked.count; ++j) {
      product.setOnes();
      for (Index v : factors[j]) product *= z.col(v);
      for (Index i = 0; i < n; ++i)
        out(first + i, j) = T(product[i] - (shift ? shift[picked[j]] : 0));
    }
  }
}

template void PolynomialSource::copy_as(Selection, Selection, const double*, Block<float>) const;
template void PolynomialSource::copy_as(Selection, Selection, const double*, Block<double>) const;

}  // namespace lineal
