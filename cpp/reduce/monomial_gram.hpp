// The cross-products of monomials, each distinct one summed once.
//
// A product of two terms is a monomial of at most twice the degree, and many pairs give the same
// one: 8,008 of the 41,041 products of cubics in 10 variables are distinct. Split after its lowest
// variables, each is a term times a top-degree term that starts no lower than the first one ends.
#pragma once

#include "design/dataset.hpp"

namespace lineal {

// Whether the data's x is a polynomial source for which this beats gram().
bool has_repeated_products(const Dataset& data);

// As gram() of every column with no shift of x.
Matrix monomial_gram(const Dataset& data, const double* y_shift);

}  // namespace lineal
