#include "model/predict.hpp"

#include "core/errors.hpp"
#include "core/parallel.hpp"
#include "data/sparse.hpp"
#include "kernels/softmax.hpp"

namespace lineal {
namespace {

LINEAL_INLINE Doubles log_sigmoid(Doubles z) {
  return xsimd::min(z, Doubles(0.0)) - xsimd::log1p(exp_negative(-xsimd::abs(z)));
}

void require_finite(const Tile& tile) {
  Doubles poison = 0.0;
  for (Index k = 0; k < tile.scores.count; ++k) {
    for (Index i = 0; i < tile.rows.count; i += kLanes) poison += 0.0 * load(tile.scores[k] + i);
  }
  if (xsimd::any(xsimd::isnan(poison))) throw NonFinite();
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
      const Doubles e = exp_negative(-xsimd::abs(z)), larger = 1.0 / (1.0 + e),
                    smaller = e * larger;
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

// Scores of a CSC matrix, one column for each output, without transposing it.
Matrix scores_by_columns(const SparseSource& x, const Predictor& predictor) {
  Matrix scores = Matrix::Zero(x.rows, predictor.outputs);
  const Compressed& columns = x.by_column();
  const double cycles = 2 * x.entries() * predictor.outputs + x.cols;
  const Index tasks = std::min(task_count(cycles), 1 + Index(cycles) / (8 * scores.size()));
  std::vector<Matrix> parts(tasks - 1, scores);
  parallel_for(tasks, [&](Index t) {
    const Index begin = columns.boundary(t, tasks), end = columns.boundary(t + 1, tasks);
    double* const sum = (t ? parts[t - 1] : scores).data();
    const auto add = [&, w = predictor.coefficients](auto outputs) {
      for_each_entry(columns, begin, end, [=, rows = x.rows](Index j, Index i, double value) {
        for (Index k = 0; k < outputs; ++k) sum[k * rows + i] += value * w(k, j);
      });
    };
    predictor.outputs == 1 ? add(One()) : add(predictor.outputs);
  });
  for (const Matrix& part : parts) scores += part;
  return scores;
}

}  // namespace

template <class Out>
void predict(const Dataset& data, const Predictor& predictor, Out* out) {
  const Index width = predictor.width();
  const auto write = [&](const Tile& tile) {
    require_finite(tile);
    const Lines<double> result = respond(tile, predictor);
    Out* to = out + tile.position * width;
    for (Index k = 0; k < width; ++k) {
      const double* from = result[k];
      for (Index i = 0; i < tile.rows.count; ++i) to[i * width + k] = Out(from[i]);
    }
  };
  const SparseSource* sparse = data.x->sparse();
  // Each output costs a scattered write for every entry, and a transposition about four.
  if (sparse && sparse->by_columns && data.rows.count == sparse->rows && data.rows.is_range() &&
      (predictor.outputs <= 4 || sparse->rows * predictor.outputs < 65536)) {
    const Matrix scores = scores_by_columns(*sparse, predictor);
    for_each_tile(data, scores, predictor.intercept, false, write);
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
