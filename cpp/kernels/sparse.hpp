// Products of one sparse line with many outputs at once.
#pragma once

#include <bit>

#include "kernels/vectors.hpp"

namespace lineal {

// out[k] = sum of value * w[index * outputs + k].
template <class W>
void sparse_dots(Line x, const W* w, Index outputs, double* out);

// g[index * outputs + k] += value * r[k].
void sparse_add_outer(Line x, const double* r, Index outputs, double* g);

// For entries a <= b of x: g[(index_a * width + index_b) * sets + s] += weight[s] value_a value_b.
// The indices need not be sorted: a pair lands on one side of the diagonal or the other.
// `sets` is 1 or a multiple of kSetsAtOnce.
constexpr Index kSetsAtOnce = 4;
void sparse_add_pairs(Line x, const double* weight, Index sets, Index width, double* g);

// Calls found(i) for each non-zero (or NaN) x[i].
template <class Found>
LINEAL_INLINE void for_each_nonzero(const double* x, Index count, Found&& found) {
  Index i = 0;
  for (; i + 8 * kLanes <= count; i += 8 * kLanes) {
    std::uint64_t mask = 0;
    unroll<8>([&](int u) LINEAL_INLINE_LAMBDA {
      mask |= std::uint64_t((~(load(x + i + u * kLanes) == Doubles(0.0))).mask()) << (u * kLanes);
    });
    for (; mask; mask &= mask - 1) found(i + std::countr_zero(mask));
  }
  for (; i + kLanes <= count; i += kLanes) {
    std::uint64_t mask = (~(load(x + i) == Doubles(0.0))).mask();
    for (; mask; mask &= mask - 1) found(i + std::countr_zero(mask));
  }
  for (; i < count; ++i) {
    if (x[i] != 0) found(i);
  }
}

}  // namespace lineal
