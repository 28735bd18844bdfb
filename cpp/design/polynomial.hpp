// The monomials of another source's columns, expanded a tile at a time.
#pragma once

#include <memory>

#include "core/types.hpp"
#include "design/source.hpp"

namespace lineal {

// Monomials by degree, and in lexicographic order within a degree; the constant is left out.
class Monomials {
 public:
  Monomials(Index variables, Index degree, bool distinct);

  const Index variables, degree;
  const bool distinct;  // no variable appears twice

  Index size() const { return Index(parent_.size()); }

  // A term is its parent, or 1 if that is -1, times its last variable.
  Index parent(Index term) const { return parent_[term]; }
  Index last(Index term) const { return last_[term]; }

  Indices factors(Index term) const;  // its variables, rising

  // The term with those rising variables; -1 for none.
  Index find(const Index* factors, Index count) const;

  // Entry (a, b) is the coefficient of x^a in the term b of z = (x - centre) * scale. Row 0 and
  // column 0 stand for the constant.
  Matrix expand(const Vector& centre, const Vector& scale) const;

 private:
  Indices parent_, last_, first_child_;
};

class PolynomialSource final : public SourceOf<PolynomialSource> {
 public:
  // Of z = (x - centre) * scale.
  PolynomialSource(std::shared_ptr<const Source> x, std::shared_ptr<const Monomials> terms,
                   Vector centre, Vector scale);

  template <class T>
  void copy_as(Selection rows, Selection cols, const double* shift, Block<T> out) const;

  void locate(Selection rows, Selection, Prefetcher& ahead) const override {
    x_->locate(rows, Selection::all(x_->cols), ahead);
  }
  const PolynomialSource* polynomial() const override { return this; }
  const Monomials& terms() const { return *terms_; }

  // Of raw monomials. Those of centred variables have errors that go together: see below.
  double roundoff(Index term) const override;

  // The cross-products of the terms' errors that rounding of the variables causes, given those of
  // [terms 1] about zero. Empty if they are no more than the rounding of our own sums.
  Matrix error_products(const Matrix& products) const;

 private:
  void expand(Selection rows, Block<double> out) const;

  std::shared_ptr<const Source> x_;
  std::shared_ptr<const Monomials> terms_;
  Vector centre_, scale_;
  bool raw_;
};

}  // namespace lineal
