// The weight of each of two classes above every cut of their scores.
#pragma once

#include <cstdint>

#include "core/index.hpp"

namespace lineal {

// Writes the distinct scores of the rows of positive weight, falling, and returns their number n.
// Entry i <= n of `positives` and `negatives` is the weight of the class's rows that have one of
// the first i. The scores must be finite; `weights` may be null.
Index count_above(Index rows, const double* scores, const std::int32_t* is_positive,
                  const double* weights, double* distinct, double* positives, double* negatives);

}  // namespace lineal
