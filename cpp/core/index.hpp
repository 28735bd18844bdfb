// Indices and subsets of them.
#pragma once

#include <cstddef>
#include <type_traits>
#include <vector>

namespace lineal {

using Index = std::ptrdiff_t;
using Indices = std::vector<Index>;
using One = std::integral_constant<Index, 1>;  // a count that the compiler knows

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index b) { return ceil_div(a, b) * b; }

// Some rows or columns: a range, or a list that the caller keeps alive.
struct Selection {
  Index count = 0;
  Index first = 0;
  const Index* list = nullptr;

  static Selection all(Index count) { return {count, 0, nullptr}; }
  static Selection of(const Indices& list) { return {Index(list.size()), 0, list.data()}; }

  Index operator[](Index i) const { return list ? list[i] : first + i; }
  bool is_range() const { return list == nullptr; }

  // A listed run of consecutive indices becomes a range, which can be read in place.
  Selection slice(Index start, Index length) const {
    if (!list) return {length, first + start, nullptr};
    if (length == 0) return {};
    for (Index i = 1; i < length; ++i) {
      if (list[start + i] != list[start] + i) return {length, 0, list + start};
    }
    return {length, list[start], nullptr};
  }
};

}  // namespace lineal
