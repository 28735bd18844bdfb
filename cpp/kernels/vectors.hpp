// Dot products and updates of one line of a matrix, dense or sparse.
#pragma once

#include <cstdint>

#include "kernels/prefetch.hpp"
#include "kernels/simd.hpp"

namespace lineal {

// A row or a column. Without `index` it is dense.
struct Line {
  const std::int32_t* index;
  const double* value;
  Index count;

  // Sparse lines follow one another in memory, so this runs on into the next.
  LINEAL_INLINE void fetch_beyond(Index entry) const {
    prefetch(value + entry + 256);
    prefetch(index + entry + 256);
  }

  template <class Body>
  LINEAL_INLINE void for_each(Body&& body) const {
    if (index) {
      for (Index e = 0; e < count; ++e) body(Index(index[e]), value[e]);
    } else {
      for (Index e = 0; e < count; ++e) body(e, value[e]);
    }
  }
};

inline double dot(const double* a, const double* b, Index count) {
  Doubles sum[4] = {0.0, 0.0, 0.0, 0.0};
  Index i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    unroll<4>([&](int u) LINEAL_INLINE_LAMBDA {
      sum[u] = xsimd::fma(load(a + i + u * kLanes), load(b + i + u * kLanes), sum[u]);
    });
  }
  for (; i + kLanes <= count; i += kLanes) sum[0] = xsimd::fma(load(a + i), load(b + i), sum[0]);
  double total = xsimd::reduce_add((sum[0] + sum[1]) + (sum[2] + sum[3]));
  for (; i < count; ++i) total += a[i] * b[i];
  return total;
}

// y += scale * x
inline void add_scaled(double* y, double scale, const double* x, Index count) {
  const auto update = [&](Index at) LINEAL_INLINE_LAMBDA {
    xsimd::fma(Doubles(scale), load(x + at), load(y + at)).store_unaligned(y + at);
  };
  Index i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    unroll<4>([&](int u) LINEAL_INLINE_LAMBDA { update(i + u * kLanes); });
  }
  for (; i + kLanes <= count; i += kLanes) update(i);
  for (; i < count; ++i) y[i] += scale * x[i];
}

// Whether the lines are read in the order in which they are stored.
enum class Order { kStored, kShuffled };

// The sum of value * term(index) over a sparse line.
template <Order kOrder = Order::kStored, class Term>
LINEAL_INLINE double sparse_sum(Line x, Term&& term) {
  double sum[4] = {};
  Index e = 0;
  for (; e + 4 <= x.count; e += 4) {
    if (kOrder == Order::kStored) x.fetch_beyond(e);
    unroll<4>([&](int u) LINEAL_INLINE_LAMBDA { sum[u] += x.value[e + u] * term(x.index[e + u]); });
  }
  for (; e < x.count; ++e) sum[0] += x.value[e] * term(x.index[e]);
  return (sum[0] + sum[1]) + (sum[2] + sum[3]);
}

template <Order kOrder = Order::kStored>
inline double dot(Line x, const double* y) {
  if (!x.index) return dot(x.value, y, x.count);
  return sparse_sum<kOrder>(x, [y](Index i) { return y[i]; });
}

template <Order kOrder = Order::kStored>
inline void add_scaled(double* y, double scale, Line x) {
  if (!x.index) return add_scaled(y, scale, x.value, x.count);
  Index e = 0;
  for (; e + 4 <= x.count; e += 4) {
    if (kOrder == Order::kStored) x.fetch_beyond(e);
    unroll<4>([&](int u) LINEAL_INLINE_LAMBDA { y[x.index[e + u]] += scale * x.value[e + u]; });
  }
  for (; e < x.count; ++e) y[x.index[e]] += scale * x.value[e];
}

}  // namespace lineal
