// The rows x rows matrix of wide data.
#pragma once

#include "design/dataset.hpp"

namespace lineal {

// X diag(factors) X' of the rows, centred on `mean` unless that is empty, and scaled by the roots
// of their weights. `single` multiplies dense data in float32.
Matrix row_products(const Dataset& data, const Vector& mean, const Vector& factors,
                    bool single = false);

// A rough count of the CPU cycles of row_products() and of its factorisation.
double row_space_cycles(const Dataset& data);

Vector root_weights(const Dataset& data);

// The c for which factors = c * known, or else 0: products then serve again.
double multiple_of(const Vector& factors, const Vector& known);

}  // namespace lineal
