// Seeded random numbers that are the same on every platform.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/index.hpp"

namespace lineal {

// SplitMix64 (Steele, Lea and Flood, 2014).
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::uint64_t bits() {
    std::uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }
  double uniform() { return double(std::int64_t(bits() >> 11)) * 0x1p-53; }
  Index below(Index n) { return std::min(n - 1, Index(uniform() * double(n))); }

  void shuffle(Index* items, Index count) {
    Index i = count - 1;
    for (; i >= 65536; --i) std::swap(items[i], items[below(i + 1)]);
    for (; i > 0; i -= 2) {  // half the bits choose evenly enough among so few
      const std::uint64_t both = bits();
      std::swap(items[i], items[(both >> 32) * (i + 1) >> 32]);
      std::swap(items[i - 1], items[(both & 0xffffffff) * i >> 32]);
    }
  }

 private:
  std::uint64_t state_;
};

// One random member from each of `count` equal stretches: sorted or periodic data cannot bias it.
// Or, from fewer stretches, a `run` of neighbours.
inline Indices spread_sample(Selection from, Index count, Index run = 1) {
  count = std::min(count, from.count);
  Indices sample(count);
  Random random(count);
  for (Index i = 0; i < count; i += run) {
    const Index length = std::min(run, count - i), begin = i * from.count / count;
    const Index slack = (i + length) * from.count / count - begin - length;
    const Index first = begin + random.below(slack + 1);
    for (Index k = 0; k < length; ++k) sample[i + k] = from[first + k];
  }
  return sample;
}

}  // namespace lineal
