// Online descent: one pass over each batch of rows, in memory independent of the rows seen.
#pragma once

#include "descent/automatic.hpp"
#include "descent/textbook.hpp"

namespace lineal {

struct Stream {
  double rows = 0, weight = 0;
  double visits = 0;     // of rows, which the automatic step decays with
  double zero_loss = 0;  // summed over the rows, at theta = 0
  std::optional<ColumnStatistics> statistics{};

  struct Outcome {
    double loss;     // the mean that was met
    double penalty;  // at the end
    double rate;
    double growth;  // of the loss after the steps, over the loss at theta = 0
  };

  // Automatic steps if there are no rates. `normalise` divides the weights by their mean so far.
  Outcome advance(const Batches& batches, const PenaltySpec& spec, Steps steps, bool normalise,
                  Matrix& theta);
};

}  // namespace lineal
