#include "kernels/sparse.hpp"

#include "kernels/prefetch.hpp"

namespace lineal {
namespace {

// Outputs are few, and wider vectors would leave more of them over.
using Outputs = ShortBatch<double>;
constexpr Index kWidth = Outputs::size, kEntriesAhead = 8;

// Runs block<V>(first) over [0, outputs) in whole vectors, and rest<N>(first) on the last N.
template <class Block, class Rest>
LINEAL_INLINE void over_outputs(Index outputs, Block&& block, Rest&& rest) {
  Index k = 0;
  for (; k + 6 * kWidth <= outputs; k += 6 * kWidth) block.template operator()<6>(k);
  with_constant<5>((outputs - k) / kWidth, [&]<int V>() { block.template operator()<V>(k); });
  with_constant<kWidth - 1>(outputs % kWidth,
                            [&]<int N>() { rest.template operator()<N>(outputs - N); });
}

}  // namespace

template <class W>
void sparse_dots(Line x, const W* w, Index outputs, double* out) {
  over_outputs(
      outputs,
      [&]<int V>(Index k) {
        Outputs sum[V];
        unroll<V>([&](int v) LINEAL_INLINE_LAMBDA { sum[v] = 0.0; });
        for (Index e = 0; e < x.count; ++e) {
          if (e + kEntriesAhead < x.count) {
            prefetch(w + x.index[e + kEntriesAhead] * outputs + k, V * kWidth * sizeof(W));
          }
          const W* line = w + x.index[e] * outputs + k;
          unroll<V>([&](int v) LINEAL_INLINE_LAMBDA {
            sum[v] = xsimd::fma(Outputs(x.value[e]), load_as<Outputs>(line + v * kWidth), sum[v]);
          });
        }
        unroll<V>([&](int v)
                      LINEAL_INLINE_LAMBDA { sum[v].store_unaligned(out + k + v * kWidth); });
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
        Outputs factor[V];
        unroll<V>([&](int v) LINEAL_INLINE_LAMBDA {
          factor[v] = Outputs::load_unaligned(r + k + v * kWidth);
        });
        for (Index e = 0; e < x.count; ++e) {
          if (e + kEntriesAhead < x.count) {
            prefetch(g + x.index[e + kEntriesAhead] * outputs + k, V * sizeof(Outputs));
          }
          double* line = g + x.index[e] * outputs + k;
          const Outputs value(x.value[e]);
          unroll<V>([&](int v) LINEAL_INLINE_LAMBDA {
            xsimd::fma(value, factor[v], Outputs::load_unaligned(line + v * kWidth))
                .store_unaligned(line + v * kWidth);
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
        using Short = ShortBatch<double>;
        const Short product = x.value[a] * x.value[b];
        double* cell = row + x.index[b] * sets;
        for (Index s = 0; s < sets; s += Short::size) {
          xsimd::fma(product, Short::load_unaligned(weight + s), Short::load_unaligned(cell + s))
              .store_unaligned(cell + s);
        }
      }
    }
  }
}

}  // namespace lineal
