// The textbook recurrence, in the user's own coordinates:
//   theta <- soft_threshold(theta - eta (gradient over the batch + l2 theta), eta l1).
#pragma once

#include <span>

#include "descent/batches.hpp"
#include "descent/sgd_weights.hpp"

namespace lineal {

// One step for each of `rates`, on the batches from `first` on.
struct Steps {
  Index first;
  std::span<const double> rates;
  double mean_weight;        // rows count by their weight over this
  double* path = nullptr;    // gets theta after each step
  SgdMemory* sgd = nullptr;  // asks for scikit-learn's flavour: one row a step, and no path
};

// Returns the weighted loss that the steps met, summed over rows.
double textbook_steps(const Batches& batches, const Steps& steps, const Penalty& penalty,
                      Parameters theta);

}  // namespace lineal
