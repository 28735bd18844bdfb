// Sums and products carried in two doubles (Ogita, Rump and Oishi, "Accurate sum and dot product").
#pragma once

#include <cmath>

#include "kernels/simd.hpp"

namespace lineal {

// The rounding error of `product`, which is a * b rounded.
inline double product_error(double a, double b, double product) { return std::fma(a, b, -product); }

inline Doubles product_error(Doubles a, Doubles b, Doubles product) {
#if defined(__FMA__) || defined(__aarch64__)
  return xsimd::fms(a, b, product);
#else
  const auto upper_half = [](Doubles x) {  // Dekker's split
    const Doubles scaled = x * 134217729.0;
    return scaled - (scaled - x);
  };
  const Doubles a1 = upper_half(a), b1 = upper_half(b), a2 = a - a1, b2 = b - b1;
  return ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2;
#endif
}

// V is double or Doubles.
template <class V>
struct Compensated {
  V high = 0.0, low = 0.0;

  void add(V x) {
    const V sum = high + x, part = sum - high;
    low += (high - (sum - part)) + (x - part);
    high = sum;
  }
  void add_product(V a, V b) {
    const V product = a * b;
    add(product);
    low += product_error(a, b, product);
  }
  void add_product(V a, Compensated b) {
    add_product(a, b.high);
    low += a * b.low;
  }
  Compensated normalised() const {
    Compensated result{high};
    result.add(low);
    return result;
  }
  V value() const { return high + low; }
};

}  // namespace lineal
