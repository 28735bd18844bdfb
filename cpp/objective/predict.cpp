#include "objective/predict.hpp"

#include "core/errors.hpp"
#include "core/parallel.hpp"
#include "design/sparse.hpp"
#include "kernels/softmax.hpp"

namespace lineal {
namespace {

LINEAL_INLINE Doubles log_sigmoid(Doubles z) {
  return xsimd::min(z, Doubles(0.0)) - xsimd::log1p(exponential(-xsimd::abs(z)));
}

void require_finite(const Tile& tile) {
  auto finite = Doubles(0.0) == 0.0;
  for (Index k = 0; k < tile.scores.count; ++k) {
    for (Index i = 0; i < tile.rows.count; i += kLanes) {
      finite = finite && xsimd::abs(load(tile.scores[k] + i)) < kInfinity;
    }
  }
  if (!xsimd::all(finite)) throw NonFinite();
}

// Turns the scores into the response, in the tile's own space: it has room for twice the outputs.
Lines<double> respond(const Tile& tile, const Predictor& predictor) {
  const Lines<double> s = tile.scores, result{s.data, predictor.width(), s.stride};
  const bool logarithms = predictor.response == Response::kLogProbabilities;
  for (Index i = 0; predictor.response != Response::kScores && i < tile.rows.count; i += kLanes) {
    const Doubles z = load(s[0] + i);
    if (predictor.response == Response::kClass) {
      Doubles top = z, best = 0.0;
      if (s.count == 1) best = xsimd::select(z > 0.0, Doubles(1.0), best);
      for (Index k = 1; k < s.count; ++k) {
        best = xsimd::select(load(s[k] + i) > top, Doubles(double(k)), best);
        top = xsimd::max(top, load(s[k] + i));
      }
      best.store_unaligned(s[0] + i);
    } else if (s.count == 1 && logarithms) {
      log_sigmoid(-z).store_unaligned(result[0] + i);
      log_sigmoid(z).store_unaligned(result[1] + i);
    } else if (s.count == 1) {
      const Doubles e = exponential(-xsimd::abs(z)), larger = 1.0 / (1.0 + e), smaller = e * larger;
      xsimd::select(z > 0.0, smaller, larger).store_unaligned(result[0] + i);
      xsimd::select(z > 0.0, larger, smaller).store_unaligned(result[1] + i);
    } else {
      for (Index k = 0; predictor.one_vs_rest && k < s.count; ++k) {
        log_sigmoid(load(s[k] + i)).store_unaligned(s[k] + i);
      }
      const auto [top, others] = exponentiate(s, i, !logarithms);
      const Doubles norm = logarithms ? xsimd::log1p(others) : 1.0 / (1.0 + others);
      for (Index k = 0; k < s.count; ++k) {
        const Doubles value = load(s[k] + i);
        (logarithms ? value - top - norm : value * norm).store_unaligned(s[k] + i);
      }
    }
  }
  return result;
}

constexpr Index kOutputsAtOnce = 8;

// Scores of a CSC matrix, outputs x rows, without transposing it.
Matrix scores_by_columns(const SparseSource& x, const Predictor& predictor) {
  const Index outputs = predictor.outputs;
  const Compressed& columns = x.by_column();
  const double cycles = x.entries() * (2 + outputs) + x.cols;
  const Index tasks = std::min(task_count(cycles), 1 + Index(cycles) / (2 * x.rows * outputs));
  std::vector<Matrix> parts(tasks);
  parallel_for(tasks, [&](Index t) {
    parts[t] = large_zeros(outputs, x.rows);
    for (Index first = 0; first < outputs; first += kOutputsAtOnce) {
      with_constant<kOutputsAtOnce>(std::min(kOutputsAtOnce, outputs - first), [&]<int N>() {
        using Scores = Eigen::Array<double, N, 1>;
        const auto open = [=, w = predictor.coefficients, sum = &parts[t](first, 0)](Index j) {
          const Scores own = Scores::NullaryExpr([&](Index k) { return w(first + k, j); });
          return
              [=](Index i, double value) { Eigen::Map<Scores>(sum + outputs * i) += value * own; };
        };
        for_each_line(columns, columns.boundary(t, tasks), columns.boundary(t + 1, tasks), open);
      });
    }
  });
  parallel_segments(x.rows, 2.0 * outputs * (tasks - 1), [&](Index at, Index n) {
    for (Index t = 1; t < tasks; ++t) parts[0].middleCols(at, n) += parts[t].middleCols(at, n);
  });
  return std::move(parts[0]);
}

}  // namespace

template <class Out>
void predict(const Dataset& data, const Predictor& predictor, Out* out) {
  const Index width = predictor.width();
  const auto write = [&](const Tile& tile) {
    require_finite(tile);
    const Lines<double> result = respond(tile, predictor);
    Out* to = out + tile.position * width;
    if (width == 1) return void(std::copy_n(result[0], tile.rows.count, to));
    for (Index k = 0; k < width; ++k) {
      const double* from = result[k];
      for (Index i = 0; i < tile.rows.count; ++i) to[i * width + k] = Out(from[i]);
    }
  };
  const SparseSource* sparse = data.x->sparse();
  // Unless the scores are many beside the entries, or need more sweeps than a transposition.
  if (sparse && sparse->by_columns && data.is_whole() &&
      (predictor.outputs <= kOutputsAtOnce ||
       (predictor.outputs <= 4 * kOutputsAtOnce &&
        sparse->rows * predictor.outputs < 2 * sparse->entries()) ||
       sparse->rows * predictor.outputs < 65536)) {
    const Matrix scores = scores_by_columns(*sparse, predictor);
    for_each_tile(data, predictor.outputs, predictor.intercept, [&](const Tile& tile) {
      for (Index k = 0; k < predictor.outputs; ++k) {
        Eigen::Map<Vector>(tile.scores[k], tile.rows.count) +=
            scores.row(k).segment(tile.position, tile.rows.count).transpose();
      }
      write(tile);
    });
    return;
  }
  PassSums unused;
  Pass(data, {}, predictor.outputs, data.x->single && predictor.coefficients.single)
      .run(&predictor.coefficients, predictor.intercept, Pass::kScores, write, unused);
}

template void predict(const Dataset&, const Predictor&, double*);
template void predict(const Dataset&, const Predictor&, float*);
template void predict(const Dataset&, const Predictor&, Index*);

}  // namespace lineal
