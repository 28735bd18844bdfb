// Overlaps the memory traffic of the next tile with the arithmetic on this one.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#ifdef _MSC_VER
#include <intrin.h>
#endif

#include "core/index.hpp"

namespace lineal {

constexpr Index kCacheLine = 64;

inline void prefetch(const void* address) {
#ifdef _MSC_VER
  _mm_prefetch(static_cast<const char*>(address), _MM_HINT_T1);
#else
  __builtin_prefetch(address, 0, 2);
#endif
}

inline void prefetch(const void* address, Index bytes) {
  const char* start = static_cast<const char*>(address);
  for (Index at = 0; at < bytes; at += kCacheLine) prefetch(start + at);
  if (bytes > 0) prefetch(start + bytes - 1);
}

// A list of memory spans, fetched a few lines at a time as a kernel reports its work.
class Prefetcher {
 public:
  void clear() {
    spans_.clear();
    next_ = at_ = end_ = 0;
    lines_ = 0;
    credit_ = 0;
  }

  void add(const void* address, Index bytes) {
    const auto start = reinterpret_cast<std::uintptr_t>(address);
    spans_.push_back({start - start % kCacheLine, start + bytes});
    lines_ += ceil_div(bytes + start % kCacheLine, kCacheLine);
  }

  // Spreads the spans evenly over `work` multiply-adds.
  void pace(double work) { rate_ = Index(double(lines_) * kOne / std::max(work, 1.0)) + 1; }

  void advance(Index work) {
    credit_ += work * rate_;
    Index lines = credit_ / kOne;
    credit_ %= kOne;
    std::uintptr_t at = at_;
    for (; lines > 0; --lines, at += kCacheLine) {
      if (at >= end_) {
        if (next_ == spans_.size()) break;
        at = spans_[next_].begin;
        end_ = spans_[next_++].end;
      }
      prefetch(reinterpret_cast<const void*>(at));
    }
    at_ = at;
  }

 private:
  static constexpr Index kOne = 1 << 20;  // fixed point
  struct Span {
    std::uintptr_t begin, end;
  };
  std::vector<Span> spans_;
  std::size_t next_ = 0;
  std::uintptr_t at_ = 0, end_ = 0;
  Index lines_ = 0, rate_ = 0, credit_ = 0;
};

}  // namespace lineal
