#include "parallel/team.h"

#ifdef _OPENMP
#include <omp.h>
#include <pthread.h>

#include <ctime>

#include "parallel/backoff.h"
#include "parallel/process.h"
#endif

namespace gausskl::impl {
namespace {

#ifdef _OPENMP
// GNU OpenMP hangs in a child that was forked after any parallel region, the host's included.
bool in_forked_child = false;

// At load, since a fork may come before the first call, and ahead of the host's own constructors.
[[gnu::constructor(101)]] void prepare_for_openmp() {
  const auto* runtime = reinterpret_cast<const void*>(&omp_get_max_threads);
  in_forked_child = may_be_inherited(runtime);
  pthread_atfork(nullptr, nullptr, [] { in_forked_child = true; });
  // Its idle threads outlive us, and would crash if our dlclose took their code away.
  keep_loaded(runtime);
}

int openmp_threads(int requested) {
  // Even inside a region of one thread, GNU OpenMP would start new threads for every call.
  if (in_forked_child || omp_get_level() != 0) return 1;
  if (requested == 0) return omp_get_max_threads();
  return std::min(requested, std::max(omp_get_max_threads(), omp_get_num_procs()));
}

double seconds_on(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

double now() { return seconds_on(CLOCK_MONOTONIC); }

// How long a task takes, less any time for which its thread had no core.
double busy_seconds(gausskl_task task, void* argument) {
  // This clock is a system call. Its first reading overlaps the waking of the other threads, and
  // only a task that is long enough to hide a stall gets a second.
  constexpr double kShortestStall = 200e-6;
  const double used = seconds_on(CLOCK_THREAD_CPUTIME_ID);
  const double start = now();
  task(argument, 0);
  const double elapsed = now() - start;
  return elapsed < kShortestStall ? elapsed : seconds_on(CLOCK_THREAD_CPUTIME_ID) - used;
}

// What we know of the threads that OpenMP keeps for one calling thread.
class Pool {
 public:
  // False if the caller had better run the tasks itself. `alone` is a guess at how long that takes.
  bool run(int requested, size_t count, double alone, gausskl_task task, void* argument) {
    const double start = now();
    if (!backoff_.allows_team(start, alone)) return false;
    const int size_before = size_;
    resize(requested, start);
    if (size_ == 1) return false;
    double first_task = 0;
#pragma omp parallel num_threads(size_)
    {
      const auto step = static_cast<size_t>(omp_get_num_threads());
      for (auto i = static_cast<size_t>(omp_get_thread_num()); i < count; i += step) {
        if (i == 0) first_task = busy_seconds(task, argument);
        if (i != 0) task(argument, i);
      }
    }
    // Starting threads is slow, but says nothing of the next call.
    if (size_ <= size_before)
      backoff_.record(start, now(), first_task * static_cast<double>(count));
    return true;
  }

 private:
  // GNU OpenMP ends the threads that a region leaves out. So the size never follows the work: it is
  // the host's own by default, and a smaller request leaves threads idle.
  void resize(int requested, double time) {
    constexpr double kSecondsBetweenTries = 1;
    const int wanted =
        requested == 0 ? omp_get_max_threads() : std::max(size_, openmp_threads(requested));
    if (wanted <= size_) {
      size_ = wanted;
    } else if (time >= next_try_) {
      // OpenMP ends the process if it cannot start a thread, so we try first.
      size_ += startable_threads(wanted - size_);
      if (size_ < wanted) next_try_ = time + kSecondsBetweenTries;
    }
  }

  Backoff backoff_;
  int size_ = 1;
  double next_try_ = 0;
};

bool run_with_openmp(int requested, size_t count, double alone, gausskl_task task, void* argument) {
  constinit thread_local Pool pool;
  return pool.run(requested, count, alone, task, argument);
}
#else
int openmp_threads(int /*requested*/) { return 1; }
bool run_with_openmp(int, size_t, double, gausskl_task, void*) { return false; }
#endif

}  // namespace

size_t Team::size_for(double work) const {
  const int requested = options_->threads;
  const int concurrency = options_->executor.concurrency;
  const int offered = options_->executor.parallel_for == nullptr ? openmp_threads(requested)
                      : requested == 0                           ? concurrency
                                                                 : std::min(requested, concurrency);
  return static_cast<size_t>(std::min<double>(offered, work / kWorkPerThread));
}

void Team::run(size_t count, gausskl_task task, void* argument) const {
  if (options_->executor.parallel_for != nullptr) {
    options_->executor.parallel_for(options_->executor.context, count, task, argument);
  } else if (!run_with_openmp(options_->threads, count, work_ * kSecondsPerWork, task, argument)) {
    for (size_t i = 0; i < count; ++i) task(argument, i);
  }
}

}  // namespace gausskl::impl
