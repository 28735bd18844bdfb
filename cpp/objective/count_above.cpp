#include "objective/count_above.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/memory.hpp"
#include "core/parallel.hpp"

namespace lineal {
namespace {

struct Scored {
  std::uint64_t key;  // rises as the score falls
  double weight;      // negated for the negative class
};

// Its own inverse.
std::uint64_t reordered(std::uint64_t bits) { return bits >> 63 ? bits : bits ^ (~0ull >> 1); }

// A stable radix sort on the leading bits in which the keys differ. `spare` is as long as `rows`;
// the result ends in `spare` if `moves`.
void sort_scored(Scored* rows, Scored* spare, Index count, bool moves) {
  std::uint64_t low = ~0ull, high = 0;
  for (Index i = 0; i < count; ++i) {
    low = std::min(low, rows[i].key);
    high = std::max(high, rows[i].key);
  }
  if (count <= 24 || low == high) {
    Scored* out = moves ? spare : rows;
    for (Index i = 0; i < count; ++i) {
      const Scored next = rows[i];
      Index at = i;
      for (; at > 0 && out[at - 1].key > next.key; --at) out[at] = out[at - 1];
      out[at] = next;
    }
    return;
  }
  const int bits = std::min(11, int(std::bit_width(std::uint64_t(count))));
  const int shift = std::max(0, int(std::bit_width(high - low)) - bits);
  Indices ends(((high - low) >> shift) + 2);
  for (Index i = 0; i < count; ++i) ++ends[((rows[i].key - low) >> shift) + 1];
  for (std::size_t b = 1; b < ends.size(); ++b) ends[b] += ends[b - 1];
  for (Index i = 0; i < count; ++i) spare[ends[(rows[i].key - low) >> shift]++] = rows[i];
  const auto finish = [&](Index bucket) {
    const Index first = bucket ? ends[bucket - 1] : 0, length = ends[bucket] - first;
    if (length > 1) {
      sort_scored(spare + first, rows + first, length, !moves);
    } else if (length && !moves) {
      rows[first] = spare[first];
    }
  };
  if (count > 4096) check_interrupt();
  if (task_count(10.0 * count) > 1) return parallel_for(Index(ends.size()) - 1, finish);
  for (Index bucket = 0; bucket + 1 < Index(ends.size()); ++bucket) finish(bucket);
}

}  // namespace

Index count_above(Index rows, const double* scores, const std::int32_t* is_positive,
                  const double* weights, double* distinct, double* positives, double* negatives) {
  Buffer<Scored> sorted(rows), spare(rows);
  Index count = 0, n = 0;
  for (Index i = 0; i < rows; ++i) {
    const double weight = weights ? weights[i] : 1, score = scores[i] + 0.0;  // never -0
    sorted[count] = {reordered(std::bit_cast<std::uint64_t>(score)),
                     (2 * is_positive[i] - 1) * weight};
    count += weight > 0;
  }
  sort_scored(sorted.data(), spare.data(), count, false);
  double above[2] = {positives[0] = 0, negatives[0] = 0};
  for (Index i = 0; i < count; ++i) {
    const auto [key, weight] = sorted[i];
    distinct[n] = std::bit_cast<double>(reordered(key));
    positives[n + 1] = above[0] += (std::abs(weight) + weight) / 2;
    negatives[n + 1] = above[1] += (std::abs(weight) - weight) / 2;
    n += i + 1 == count || sorted[i + 1].key != key;
  }
  return n;
}

}  // namespace lineal
