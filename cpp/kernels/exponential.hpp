// The exponential and the logarithms of cross-entropy.
#pragma once

#include <cmath>

#include "kernels/simd.hpp"

namespace lineal {

// exp(x) for x <= 708, to about an ulp; 0 below -708, and NaN for NaN.
LINEAL_INLINE Doubles exponential(Doubles x) {
  constexpr double kRounder = 0x1.8p52 + 1023;  // leaves n + 1023 in the lowest bits
  const Doubles shifted = xsimd::fma(x, Doubles(1.4426950408889634), Doubles(kRounder));
  const Doubles n = shifted - kRounder;
  Doubles r = xsimd::fma(n, Doubles(-0x1.62e42feep-1), x);
  r = xsimd::fma(n, Doubles(-0x1.a39ef35793c76p-33), r);
  // Taylor's series to degree 13 on |r| <= ln(2) / 2, in even and odd halves.
  const Doubles r2 = r * r;
  Doubles even = 1.0 / 479001600, odd = 1.0 / 6227020800;
  constexpr double kFactorials[] = {3628800, 39916800, 40320, 362880, 720, 5040, 24, 120, 2, 6};
  unroll<5>([&](int i) LINEAL_INLINE_LAMBDA {
    even = xsimd::fma(even, r2, Doubles(1 / kFactorials[2 * i]));
    odd = xsimd::fma(odd, r2, Doubles(1 / kFactorials[2 * i + 1]));
  });
  const Doubles series = 1.0 + xsimd::fma(xsimd::fma(odd, r, even), r2, r);
  const Doubles power =
      xsimd::bitwise_cast<double>(xsimd::bitwise_cast<std::uint64_t>(shifted) << 52);
  return xsimd::select(x < -708.0, Doubles(0.0), series * power);
}

// The sum of weight * log(1 + x) over vectors with 0 <= x <= `largest`. Without weights it
// multiplies the 1 + x together, less the 1, and so takes few logarithms.
class LogSum {
 public:
  LogSum(bool weighted, double largest)
      : weighted_(weighted), room_(largest <= 1 ? 900 : 900 / (std::ilogb(1 + largest) + 1)) {}

  LINEAL_INLINE void add(Doubles weight, Doubles x) {
    if (weighted_) {
      total_ = xsimd::fma(weight, xsimd::log1p(x), total_);
      return;
    }
    x *= weight;
    product_ = xsimd::fma(product_, x, product_ + x);
    if (++factors_ == room_) flush();
  }

  Doubles total() {
    if (factors_) flush();
    return total_;
  }

 private:
  void flush() {
    total_ += xsimd::log1p(product_);
    product_ = 0.0;
    factors_ = 0;
  }

  Doubles total_ = 0.0, product_ = 0.0;
  bool weighted_;
  int room_, factors_ = 0;
};

}  // namespace lineal
