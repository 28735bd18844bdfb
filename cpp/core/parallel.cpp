// A small pool rather than OpenMP: GNU OpenMP hangs in a forked child, and two OpenMP runtimes in
// one process clash.
#include "core/parallel.hpp"

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>

#ifndef _WIN32
#include <pthread.h>
#endif

namespace lineal {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr double kCyclesPerTask = 6e4;
constexpr auto kSpinTime = 300us;
constexpr auto kPollInterval = 50ms;

thread_local Session* current_session = nullptr;
thread_local bool inside_task = false;
thread_local bool is_worker = false;

struct Cancelled {};

struct Job {
  const std::function<void(Index)>& task;
  const Index count;
  Session& session;
  std::atomic<Index> next{0};
  std::exception_ptr error{};

  template <class Work>
  void guard(Work&& work) {
    try {
      work();
    } catch (...) {
      if (!session.cancelled.exchange(true)) error = std::current_exception();
    }
  }

  void drain() {
    inside_task = true;
    guard([&] {
      for (Index i; !session.cancelled && (i = next++) < count;) task(i);
    });
    inside_task = false;
  }
};

class Pool {
 public:
  // The caller works too, so a busy pool or a slow wake-up only costs the speed-up.
  void run(Job& job) {
    const std::unique_lock owner(in_use_, std::try_to_lock);
    if (!owner) return job.drain();
    const int helpers = int(std::min<Index>(job.count, job.session.threads)) - 1;
    for (; workers_ < helpers; ++workers_) std::thread(&Pool::serve, this, workers_).detach();
    helpers_ = helpers;
    job_ = &job;
    {
      const std::lock_guard lock(mutex_);
      ++generation_;
    }
    wake_.notify_all();
    job.drain();
    job_ = nullptr;
    for (const auto start = Clock::now(); visitors_ > 0;) {
      if (Clock::now() - start < 10 * kSpinTime) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(50us);
        job.guard(check_interrupt);
      }
    }
  }

 private:
  void serve(int rank) {
    is_worker = true;
    for (unsigned seen = 0;;) {
      const auto deadline = Clock::now() + kSpinTime;
      while (generation_ == seen && rank < helpers_ && Clock::now() < deadline) {
        std::this_thread::yield();
      }
      if (generation_ == seen) {
        std::unique_lock lock(mutex_);
        wake_.wait(lock, [&] { return generation_ != seen; });
      }
      seen = generation_;
      ++visitors_;
      if (Job* job = job_; job && rank < helpers_) {
        current_session = &job->session;
        job->drain();
      }
      --visitors_;
    }
  }

  std::mutex in_use_, mutex_;
  std::condition_variable wake_;
  std::atomic<Job*> job_{nullptr};
  std::atomic<unsigned> generation_{0};
  std::atomic<int> visitors_{0}, helpers_{0};
  int workers_ = 0;
};

// Never destroyed: its threads are detached. A forked child has none of them, and starts afresh.
Pool* pool = [] {
#ifndef _WIN32
  pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
#endif
  return new Pool;
}();

}  // namespace

Session::Session(int threads, void (*poll)(), Progress progress)
    : threads(std::max(threads, 1)),
      poll(poll),
      progress(std::move(progress)),
      outer_(current_session) {
  current_session = this;
}

Session::~Session() { current_session = outer_; }

void check_interrupt() {
  Session* session = current_session;
  if (!session) return;
  if (session->cancelled.load(std::memory_order_relaxed)) throw Cancelled{};
  if (is_worker || !session->poll) return;
  const auto now = Clock::now();
  if (session->last_poll == Clock::time_point{}) session->last_poll = now;
  if (now - session->last_poll < kPollInterval) return;
  session->last_poll = now;
  session->poll();
}

void report_progress(double objective, double gap) {
  check_interrupt();
  if (current_session && current_session->progress && !inside_task) {
    current_session->progress(objective, gap);
  }
}

Index task_count(double cycles) {
  if (cycles < 2 * kCyclesPerTask || !current_session || inside_task) return 1;
  return Index(std::min<double>(cycles / kCyclesPerTask, current_session->threads));
}

void parallel_for(Index count, const std::function<void(Index)>& task) {
  if (count <= 1 || inside_task || !current_session || current_session->threads == 1) {
    for (Index i = 0; i < count; ++i) task(i);
    return;
  }
  Job job{task, count, *current_session};
  pool->run(job);
  if (job.error) std::rethrow_exception(job.error);
}

}  // namespace lineal
