#include "kernels/sparse.hpp"

#include "kernels/prefetch.hpp"

namespace lineal {
namespace {

constexpr Index kEntriesAhead = 8;

// Runs block<V>(first) over [0, outputs) in whole vectors, and rest<N>(first) on the last N.
template <class Block, class Rest>
LINEAL_INLINE void over_outputs(Index outputs, Block&& block, Rest&& rest) {
  Index k = 0;
  for (; k + 6 * kLanes <= outputs; k += 6 * kLanes) block.template operator()<6>(k);
  with_constant<5>((outputs - k) / kLanes, [&]<int V>() { block.template operator()<V>(k); });
  with_constant<kLanes - 1>(outputs % kLanes,
                            [&]<int N>() { rest.template operator()<N>(outputs - N); });
}

}  // namespace

template <class W>
void sparse_dots(Line x, const W* w, Index outputs, double* out) {
  over_outputs(
      outputs,
      [&]<int V>(Index k) {
        Doubles sum[V];
        unroll<V>([&](int v) LINEAL_INLINE_LAMBDA { sum[v] = 0.0; });
        for (Index e = 0; e < x.count; ++e) {
          if (e + kEntriesAhead < x.count) {
            prefetch(w + x.index[e + kEntriesAhead] * outputs + k, V * kLanes * sizeof(W));
          }
          const W* line = w + x.index[e] * outputs + k;
          unroll<V>([&](int v) LINEAL_INLINE_LAMBDA {
            sum[v] = xsimd::fma(Doubles(x.value[e]), load_as<double>(line + v * kLanes), sum[v]);
          });
        }
        unroll<V>([&](int v)
                      LINEAL_INLINE_LAMBDA { sum[v].store_unaligned(out + k + v * kLanes); });
      },
      [&]<int N>(Index k) {
        double sum[N] = {};
        for (Index e = 0; e < x.count; ++e) {
          const W* line = w + x.index[e] * outputs + k;
          unroll<N>([&](int u) LINEAL_INLINE_LAMBDA { sum[u] += x.value[e] * line[u]; });
        }
        unroll<N>([&](int u) LINEAL_INLINE_LAMBDA { out[k + u] = sum[u]; });
      });
}

template void sparse_dots(Line, const double*, Index, double*);
template void sparse_dots(Line, const float*, Index, double*);

void sparse_add_outer(Line x, const double* r, Index outputs, double* g) {
  over_outputs(
      outputs,
      [&]<int V>(Index k) {
        Doubles factor[V];
        unroll<V>([&](int v) LINEAL_INLINE_LAMBDA { factor[v] = load(r + k + v * kLanes); });
        for (Index e = 0; e < x.count; ++e) {
          if (e + kEntriesAhead < x.count) {
            prefetch(g + x.index[e + kEntriesAhead] * outputs + k, V * sizeof(Doubles));
          }
          double* line = g + x.index[e] * outputs + k;
          const Doubles value(x.value[e]);
          unroll<V>([&](int v) LINEAL_INLINE_LAMBDA {
            xsimd::fma(value, factor[v], load(line + v * kLanes))
                .store_unaligned(line + v * kLanes);
          });
        }
      },
      [&]<int N>(Index k) {
        double factor[N];
        unroll<N>([&](int u) LINEAL_INLINE_LAMBDA { factor[u] = r[k + u]; });
        for (Index e = 0; e < x.count; ++e) {
          double* line = g + x.index[e] * outputs + k;
          const double value = x.value[e];
          unroll<N>([&](int u) LINEAL_INLINE_LAMBDA { line[u] += value * factor[u]; });
        }
      });
}

void sparse_add_pairs(Line x, const double* weight, Index sets, Index width, double* g) {
  for (Index a = 0; a < x.count; ++a) {
    double* row = g + x.index[a] * width * sets;
    if (sets == 1) {
      const double factor = weight[0] * x.value[a];
      for (Index b = a; b < x.count; ++b) row[x.index[b]] += factor * x.value[b];
    } else {
      for (Index b = a; b < x.count; ++b) {
        add_scaled(row + x.index[b] * sets, x.value[a] * x.value[b], weight, sets);
      }
    }
  }
}

}  // namespace lineal
