// The passes that find a data set's moments.
#pragma once

#include "reduce/moments.hpp"

namespace lineal {

// How precise products must be. Those in float32 take half the time.
enum class Precision {
  kDouble,
  kAsStored,
  kLooseResidual,  // as stored, but a residual that is small beside the target may be lost
  kRough,          // the solution will be refined on the data
};

// One pass, or two if the first finds its origin or float32 products too coarse.
// Throws NonFinite.
Moments compute_moments(const Dataset& data, Precision precision);

// Gives `moments`, which are of `data`, a root that is accurate to rounding: from the scatter if
// that is well conditioned, else by Householder QR in another pass. Returns the passes taken.
Index add_root(Moments& moments, const Dataset& data);

}  // namespace lineal
