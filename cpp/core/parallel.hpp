// Threads and interruption.
//
// Work is cut into tasks by size and thread count alone, and each task has its own accumulator,
// so a result has the same bits whichever thread runs which task.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>

#include "core/index.hpp"

namespace lineal {

// The settings of one call from Python. Installs itself on the calling thread while it lives.
class Session {
 public:
  using Progress = std::function<void(double objective, double gap)>;

  // `poll` runs on the calling thread a few times a second, and throws to cancel the call.
  explicit Session(int threads, void (*poll)() = nullptr, Progress progress = {});
  ~Session();
  Session(const Session&) = delete;

  const int threads;
  void (*const poll)();
  const Progress progress;
  std::atomic<bool> cancelled{false};
  std::chrono::steady_clock::time_point last_poll{};

 private:
  Session* outer_;
};

// Throws if the call has been cancelled. Cheap enough to call once a tile.
void check_interrupt();

// Tells the user's progress bar, if there is one, that an iteration has ended.
void report_progress(double objective, double gap);

// How many tasks work of about `cycles` deserves: 1 when it is small or already inside a task.
Index task_count(double cycles);

// Runs task(0) ... task(count - 1) and rethrows the first exception.
void parallel_for(Index count, const std::function<void(Index)>& task);

// Cuts [0, size) into `tasks` even ranges and runs body(task, begin, end) on each.
template <class Body>
void parallel_ranges(Index size, Index tasks, Body&& body) {
  if (tasks <= 1) return body(Index{0}, Index{0}, size);
  parallel_for(tasks, [&](Index t) { body(t, size * t / tasks, size * (t + 1) / tasks); });
}

// Runs body(begin, length) over [0, size), for loops that stream through long vectors.
template <class Body>
void parallel_segments(Index size, double cycles_each, Body&& body) {
  parallel_ranges(size, task_count(size * cycles_each),
                  [&](Index, Index begin, Index end) { body(begin, end - begin); });
}

}  // namespace lineal
