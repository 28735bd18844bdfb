// The softmax of one vector of rows.
#pragma once

#include "kernels/exponential.hpp"
#include "kernels/products.hpp"

namespace lineal {

struct SoftmaxTerms {
  Doubles top;     // the largest score
  Doubles others;  // the sum of the exponentials less 1, exact even when it is tiny
};

// Replaces scores[k][i ...] with exp(score - top) if `replace`.
LINEAL_INLINE SoftmaxTerms exponentiate(Lines<double> scores, Index i, bool replace) {
  Doubles top = load(scores[0] + i), below = 0.0, ties = -1.0;
  for (Index k = 1; k < scores.count; ++k) top = xsimd::max(top, load(scores[k] + i));
  for (Index k = 0; k < scores.count; ++k) {
    const Doubles gap = load(scores[k] + i) - top, e = exponential(gap);
    const Doubles tie = xsimd::select(gap == 0.0, Doubles(1.0), Doubles(0.0));
    ties += tie;
    below += e - tie;
    if (replace) e.store_unaligned(scores[k] + i);
  }
  return {top, below + ties};
}

}  // namespace lineal
