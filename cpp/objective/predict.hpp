// Scores, probabilities and classes of new rows.
#pragma once

#include "reduce/pass.hpp"

namespace lineal {

// With one output, the probabilities are those of two classes whose scores are 0 and that output.
enum class Response {
  kScores,
  kProbabilities,
  kLogProbabilities,
  kClass,  // the number of the best output; with one output, whether it is positive
};

struct Predictor {
  Coefficients coefficients;
  const double* intercept;
  Index outputs;
  Response response = Response::kScores;
  bool one_vs_rest = false;  // normalise the outputs' sigmoids rather than their exponentials

  Index width() const {
    if (response == Response::kClass) return 1;
    return response != Response::kScores && outputs == 1 ? 2 : outputs;
  }
};

// Writes rows x width() numbers in row order. Throws NonFinite if a score is not finite.
template <class Out>
void predict(const Dataset& data, const Predictor& predictor, Out* out);

}  // namespace lineal
