#include "parallel/team.h"

#ifdef _OPENMP
#include <omp.h>
#include <pthread.h>
#endif

namespace gausskl::impl {
namespace {

#ifdef _OPENMP
// GNU OpenMP hangs in a child that was forked after any parallel region, the host's included.
bool in_forked_child = false;

// Registered at load, since the fork may come before the first call.
[[gnu::constructor]] void watch_for_fork() {
  pthread_atfork(nullptr, nullptr, [] { in_forked_child = true; });
}

int openmp_threads(int requested) {
  if (in_forked_child || omp_in_parallel() != 0) return 1;
  if (requested == 0) return omp_get_max_threads();
  // OpenMP ends the process if it cannot start a thread, so a wild request must not reach it.
  return std::min(requested, std::max(omp_get_max_threads(), omp_get_num_procs()));
}
#else
int openmp_threads(int /*requested*/) { return 1; }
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
    return;
  }
#ifdef _OPENMP
#pragma omp parallel for schedule(static) num_threads(static_cast<int>(count))
#endif
  for (size_t i = 0; i < count; ++i) task(argument, i);
}

}  // namespace gausskl::impl
