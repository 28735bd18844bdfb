// Weighted cross-products of the rows [x y 1], in one read of the data.
#pragma once

#include <functional>

#include "design/dataset.hpp"
#include "kernels/products.hpp"

namespace lineal {

struct GramRequest {
  Selection columns;                // of x
  const double* x_shift = nullptr;  // subtracted first
  const double* y_shift = nullptr;  // y is left out if this is null
  double nonzeros = kInfinity;      // in a shifted row of x, as Profile estimates
  bool single = false;              // multiply in float32 within a tile

  // Fills one line of non-negative weights for each of `sets` matrices, given a tile's position
  // among the dataset's rows. If empty, there is one set: the dataset's weights.
  Index sets = 1;
  std::function<void(Index position, Index count, Lines<double> weights)> weigh{};
};

// One full, symmetric matrix for each set of weights.
std::vector<Matrix> gram(const Dataset& data, const GramRequest& request);

// A rough count of the CPU cycles that gram() spends on a row.
double gram_cycles(const Source& source, Index columns, double nonzeros, Index sets);
double dense_gram_cycles(double width, Index sets);

}  // namespace lineal
