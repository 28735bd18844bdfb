// The textbook recurrence, in the user's own coordinates:
//   theta <- soft_threshold(theta - eta (gradient over the batch + l2 theta), eta l1).
#pragma once

#include <span>

#include "descent/batches.hpp"
#include "model/penalty.hpp"

namespace lineal {

// One step for each of `rates`, on the batches from `first` on. Rows count by their weight over
// `mean_weight`. Writes theta after each step to `path`, unless that is null. Returns the weighted
// loss that the steps met, summed over rows.
double textbook_steps(const Batches& batches, Index first, std::span<const double> rates,
                      const Penalty& penalty, double mean_weight, Matrix& theta, double* path);

}  // namespace lineal
