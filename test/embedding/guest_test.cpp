// gausskl inside a host that has its own threads, stacks and floating-point settings.
#ifdef HAS_HIGHWAY_LIBRARY
#include <hwy/targets.h>
#endif
#include <pthread.h>
#include <sys/wait.h>

#include <atomic>
#include <cfenv>
#include <string>
#include <thread>

#include "support/every_call.h"

namespace gausskl::test {
namespace {

// Runs the tasks backwards, each on a thread of its own.
struct HostPool {
  size_t calls = 0;
  size_t most_tasks = 0;

  Executor executor(int concurrency) { return {this, parallel_for, concurrency}; }

  static void parallel_for(void* context, size_t count, gausskl_task task, void* argument) {
    auto& pool = *static_cast<HostPool*>(context);
    ++pool.calls;
    pool.most_tasks = std::max(pool.most_tasks, count);
    std::vector<std::jthread> threads;
    for (size_t i = count; i > 0; --i) threads.emplace_back(task, argument, i - 1);
  }
};

TEST_CASE("executor: it gives the same bits, and `threads` caps it") {
  HostPool pool;
  CHECK(EveryCall::gives_the_same_bits({.executor = pool.executor(5)}));
  CHECK(pool.calls > 20);
  CHECK(pool.most_tasks == 5);
  pool = {};
  CHECK(EveryCall::gives_the_same_bits({.threads = 2, .executor = pool.executor(5)}));
  CHECK(pool.most_tasks == 2);
}

TEST_CASE("executor: small calls never reach it") {
  HostPool pool;
  const std::vector<float> ones(1024, 1);
  CHECK(kl_sum(diagonal(8, ones, variance(ones)), standard_normal, {.executor = pool.executor(4)})
            .value == 512);
  CHECK(pool.calls == 0);
}

TEST_CASE("executor: many threads may call at once") {
  std::atomic<int> right = 0;
  {
    std::array<std::jthread, 3> threads;
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        HostPool pool;
        right += EveryCall::gives_the_same_bits({.executor = pool.executor(2)}) ? 1 : 0;
      });
    }
  }
  CHECK(right == 3);
}

TEST_CASE("OpenMP gives the same bits, also inside the host's own region") {
  CHECK(EveryCall::gives_the_same_bits());
  std::atomic<int> wrong = 0;
#ifdef _OPENMP
#pragma omp parallel num_threads(2)
#endif
  wrong += EveryCall::gives_the_same_bits({.threads = 2}) ? 0 : 1;
  CHECK(wrong == 0);
}

TEST_CASE("a child forked after a parallel call does not hang") {
  REQUIRE(EveryCall::gives_the_same_bits({.threads = 2}));
  const pid_t child = fork();
  if (child == 0) {
    alarm(300);
    _exit(EveryCall::gives_the_same_bits({.threads = 2}) ? 0 : 1);
  }
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
}

// The control bits alone, with flush-to-zero as they would have it.
uint64_t float_mode(bool set_flush = false) {
#ifdef __x86_64__
  if (set_flush) __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
  return __builtin_ia32_stmxcsr() & ~0x3FU;
#else
  if (set_flush) __builtin_aarch64_set_fpcr(__builtin_aarch64_get_fpcr() | 1U << 24);
  return __builtin_aarch64_get_fpcr();
#endif
}

TEST_CASE("flush-to-zero, directed rounding and traps change no result, and stay set") {
  EveryCall::shared();
  std::thread([] {
    std::fesetround(FE_UPWARD);
    feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
    const uint64_t before = float_mode(true);
    HostPool pool;
    const bool same = EveryCall::gives_the_same_bits({.executor = pool.executor(2)});
    const uint64_t after = float_mode();
    std::fesetenv(FE_DFL_ENV);
    CHECK(same);
    CHECK(after == before);
  }).join();
}

#ifdef HAS_HIGHWAY_LIBRARY
TEST_CASE("a host's cap on its own Highway targets is left alone") {
  const std::string isa = active_isa();
  hwy::GetChosenTarget().Update(HWY_STATIC_TARGET);
  const size_t chosen = hwy::GetChosenTarget().GetIndex();
  CHECK(EveryCall::gives_the_same_bits());
  CHECK(active_isa() == isa);
  CHECK(hwy::GetChosenTarget().GetIndex() == chosen);
}

#endif

TEST_CASE("stack: every call runs on 64 KiB") {
  EveryCall::shared();
  // glibc's least thread stack is larger than that on Arm, so the test has a stack of its own,
  // whose pattern shows how deep the calls went.
  constexpr size_t kSize = size_t{1} << 20;
  std::vector<unsigned char> stack(kSize, 0xA5);
  static const unsigned char* top = nullptr;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  REQUIRE(pthread_attr_setstack(&attributes, stack.data(), kSize) == 0);
  bool same = false;
  pthread_t thread{};
  REQUIRE(pthread_create(
              &thread, &attributes,
              [](void* result) -> void* {
                top = static_cast<const unsigned char*>(__builtin_frame_address(0));
                const auto wide =
                    Gaussians<double>{GAUSSKL_VARIANCE, 3, {1, 2, 3}, {0, 1, 2}}.repeat(0, 2000);
                *static_cast<bool*>(result) =
                    EveryCall::gives_the_same_bits({.threads = 1}) &&
                    kl_sum(wide.view(), wide.view(), {.threads = 1}).value == 0;
                return nullptr;
              },
              &same) == 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  CHECK(same);
  const auto deepest = std::ranges::find_if(stack, [](unsigned char byte) { return byte != 0xA5; });
  // The rest is for the thread's own records and the host's frames.
  CHECK(top - &*deepest < 58 * 1024);
}

}  // namespace
}  // namespace gausskl::test
