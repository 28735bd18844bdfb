// The element types that are read without conversion in Python.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>

namespace lineal {

enum class Dtype { f64, f32, f16, extended, i8, i16, i32, i64, u8, u16, u32, u64 };

constexpr std::ptrdiff_t size_of(Dtype dtype) {
  constexpr std::uint8_t kSizes[] = {8, 4, 2, sizeof(long double), 1, 2, 4, 8, 1, 2, 4, 8};
  return kSizes[int(dtype)];
}

// Every type but float32 counts as exact to the rounding of a double.
constexpr double roundoff_of(Dtype dtype) { return dtype == Dtype::f32 ? 0x1p-24 : 0x1p-52; }

struct Half {
  std::uint16_t bits;

  explicit operator double() const {
    // Moved into a float's fields, the number is too small by 2^112, subnormals included.
    const std::uint32_t moved = std::uint32_t(bits & 0x8000) << 16 | std::uint32_t(bits & 0x7fff)
                                                                         << 13;
    float value;
    std::memcpy(&value, &moved, sizeof value);
    if ((bits & 0x7c00) != 0x7c00) return double(value) * 0x1p112;
    return bits & 0x3ff ? std::numeric_limits<double>::quiet_NaN()
                        : value * std::numeric_limits<double>::infinity();
  }
};

// Calls body with a value of the C++ type for `dtype`.
template <class Body>
void with_type(Dtype dtype, Body&& body) {
  using Extended = long double;
  switch (dtype) {
    case Dtype::f64:
      return body(double{});
    case Dtype::f32:
      return body(float{});
    case Dtype::f16:
      return body(Half{});
    case Dtype::extended:
      return body(Extended{});
    case Dtype::i8:
      return body(std::int8_t{});
    case Dtype::i16:
      return body(std::int16_t{});
    case Dtype::i32:
      return body(std::int32_t{});
    case Dtype::i64:
      return body(std::int64_t{});
    case Dtype::u8:
      return body(std::uint8_t{});
    case Dtype::u16:
      return body(std::uint16_t{});
    case Dtype::u32:
      return body(std::uint32_t{});
    case Dtype::u64:
      return body(std::uint64_t{});
  }
}

// Reads a T that need not be aligned.
template <class T>
T read(const char* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

}  // namespace lineal
