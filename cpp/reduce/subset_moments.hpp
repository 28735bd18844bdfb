// The moments of many overlapping subsets of rows, from one read of the data.
#pragma once

#include "reduce/moments.hpp"

namespace lineal {

// Rows that belong to the same subsets form a cell. Each cell is summarised once, and a subset's
// moments are the merge of its cells': nothing is ever subtracted. Where the cells are too many to
// pay, or a subset repeats a row, each subset is read on its own.
std::vector<Moments> subset_moments(const Dataset& data, const std::vector<Selection>& subsets);

}  // namespace lineal
