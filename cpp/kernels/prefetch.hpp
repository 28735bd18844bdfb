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

enum class Cache { kFirst, kSecond };

template <Cache kLevel = Cache::kSecond>
inline void prefetch(const void* address) {
#ifdef _MSC_VER
  _mm_prefetch(static_cast<const char*>(address),
               kLevel == Cache::kFirst ? _MM_HINT_T0 : _MM_HINT_T1);
#else
  __builtin_prefetch(address, 0, kLevel == Cache::kFirst ? 3 : 2);
  asm volatile("");  // GCC deletes calls of a function whose only effect is to prefetch
#endif
}

template <Cache kLevel = Cache::kSecond>
inline void prefetch(const void* address, Index bytes) {
  const char* start = static_cast<const char*>(address);
  for (Index at = 0; at < bytes; at += kCacheLine) prefetch<kLevel>(start + at);
  if (bytes > 0) prefetch<kLevel>(start + bytes - 1);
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

  // What a kernel fetches itself, one step in each iteration of its inner loop.
  struct Stream {
    const char* next;
    Index step;
  };

  void advance(Index work) { fetch(due(work)); }

  // A burst of requests overflows the CPU's queue, so a long span is left to the kernel.
  Stream advance(Index work, Index iterations, const void* otherwise) {
    const Index lines = due(work);
    if (at_ >= end_ && lines > 0) fetch(1);
    if (at_ + lines * kCacheLine > end_ || lines > iterations) {
      fetch(lines);
      return {static_cast<const char*>(otherwise), 0};
    }
    const Stream stream{reinterpret_cast<const char*>(at_),
                        Index(unsigned(lines * kCacheLine) / unsigned(iterations))};
    at_ += stream.step * iterations / kCacheLine * kCacheLine;
    credit_ += (lines - stream.step * iterations / kCacheLine) * kOne;
    return stream;
  }

 private:
  Index due(Index work) {
    credit_ += work * rate_;
    const Index lines = credit_ / kOne;
    credit_ %= kOne;
    return lines;
  }

  void fetch(Index lines) {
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
