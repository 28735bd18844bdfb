// A counting sort in two rounds: first into bands of lines that fit the cache, then within each.
// One round would miss the cache at every entry, and threads would share the cache lines they
// write.
#include <atomic>
#include <numeric>

#include "core/parallel.hpp"
#include "design/sparse.hpp"

namespace lineal {

Transposed::Transposed(const Compressed& given) : starts_(given.width + 1) {
  const Index stored = given.stored(), width = given.width;
  require_memory(14.0 * stored, "The transposed copy of the sparse matrix");
  const Index tasks = std::min(task_count(10.0 * stored), 1 + stored / (width + 1));

  std::vector<std::vector<std::uint32_t>> counts(tasks);
  parallel_for(tasks, [&](Index task) {
    counts[task].resize(width);
    given.index.visit([&, count = counts[task].data()](const auto* index) {
      const Index end = given.starts[given.boundary(task + 1, tasks)];
      for (Index e = given.starts[given.boundary(task, tasks)]; e < end; ++e) ++count[index[e]];
    });
  });

  // A band has about `most` entries, or is a single line.
  const Index most = std::max<Index>(32768, stored / 256);
  Indices firsts, places;  // of each band: its first line, and where each task writes in it
  Buffer<std::int32_t> band_of(width);
  for (Index j = 0; j < width; ++j) {
    starts_[j + 1] = starts_[j];
    for (const auto& count : counts) starts_[j + 1] += count[j];
    if (j == 0 || starts_[j + 1] - starts_[firsts.back()] > most || j - firsts.back() > 65535) {
      firsts.push_back(j);
      places.resize(places.size() + tasks);
    }
    band_of[j] = std::int32_t(firsts.size() - 1);
    for (Index task = 0; task < tasks; ++task) places[band_of[j] * tasks + task] += counts[task][j];
  }
  counts.clear();
  std::exclusive_scan(places.begin(), places.end(), places.begin(), Index{0});
  const Index bands = Index(firsts.size());
  firsts.push_back(width);

  std::int32_t* const index = index_.reserve(stored);
  double* const value = value_.reserve(stored);
  const Buffer<std::uint16_t> low_bits(stored);  // of each entry's line, which tell it in its band
  parallel_for(tasks, [&](Index task) {
    Indices next(bands);
    for (Index band = 0; band < bands; ++band) next[band] = places[band * tasks + task];
    for_each_entry(given, given.boundary(task, tasks), given.boundary(task + 1, tasks),
                   [=, next = next.data(), band = band_of.data(), low = low_bits.data()](
                       Index i, std::int32_t j, double x) {
                     const Index at = next[band[j]]++;
                     index[at] = std::int32_t(i);
                     value[at] = x;
                     low[at] = std::uint16_t(j);
                   });
  });

  std::atomic<Index> taken = 0;
  parallel_for(task_count(5.0 * stored), [&](Index) {
    std::vector<std::int32_t> next, from_index;
    std::vector<double> from_value;
    for (Index band; (band = taken++) < bands;) {
      check_interrupt();
      const Index first = firsts[band], lines = firsts[band + 1] - first;
      const Index begin = starts_[first], end = starts_[first + lines];
      if (lines == 1) continue;
      next.resize(lines);
      for (Index j = 0; j < lines; ++j) next[j] = std::int32_t(starts_[first + j] - begin);
      from_index.assign(index + begin, index + end);
      from_value.assign(value + begin, value + end);
      for (Index e = 0; e < end - begin; ++e) {
        const Index at = begin + next[std::uint16_t(low_bits[begin + e] - first)]++;
        index[at] = from_index[e];
        value[at] = from_value[e];
      }
    }
  });
  matrix = {width,
            given.lines,
            {starts_.data(), sizeof(Index) == 8},
            {index, false},
            reinterpret_cast<char*>(value)};
}

}  // namespace lineal
