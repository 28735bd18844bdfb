// Failures that the Python layer words for the user.
#pragma once

#include <stdexcept>
#include <string>

#include "core/index.hpp"

namespace lineal {

// A pass met NaN or infinity: it is in the data, or the data's squares overflow.
struct NonFinite : std::runtime_error {
  NonFinite() : std::runtime_error("non-finite value") {}
};

// A column varies, but so little that its squares vanish. The message is the column's index.
struct Underflow : std::runtime_error {
  explicit Underflow(Index column) : std::runtime_error(std::to_string(column)) {}
};

struct OutOfMemory : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace lineal
