// One workload's contenders, timed in turn so that noise falls on all of them alike.
#pragma once

#include <benchmark/benchmark.h>

#include <functional>
#include <memory>
#include <optional>

#include "core/isa.h"
#include "workload.h"

namespace gausskl::bench {

using Repeated = std::function<void(size_t calls)>;

// Yardsticks that are gausskl itself.
inline constexpr const char* kOneThread = "gausskl, one thread";
inline constexpr const char* kCleanData = "gausskl, clean data";

struct Contender {
  enum class Role : uint8_t {
    kOurs,
    kPeer,      // competes for "fastest peer"
    kYardstick  // is shown, but is not the same job or not what people write
  };

  std::string name;
  Role role;
  Repeated run;
  std::optional<double> error{};  // the worst relative error
  size_t calls_per_sample = 1;
  std::vector<double> seconds_per_call{};
};

// Loops inside the std::function, so that calling it is no part of a short call's time.
template <class Call>
Repeated repeated(const Call& call) {
  // As in a program that writes the call in its loop, no view passes through memory.
  return [call](size_t calls) __attribute__((flatten)) {
    for (size_t i = 0; i < calls; ++i) {
      call();
      benchmark::ClobberMemory();
    }
  };
}

struct Trial {
  std::vector<Contender> contenders;  // gausskl first
  double bytes = 0;                   // of input and output, per call
  double pairs = 0;
};

struct Setting {
  impl::Isa isa;
  int threads;  // for gausskl; 0 is its default
  int peer_threads;
  bool has_peers = true;
};

// These throw std::runtime_error if gausskl refuses the workload. The first adds gausskl's
// own yardsticks to one of the others.
Trial make_trial(const Workload& workload, Setting setting);
Trial paired_trial(const Workload& workload, Setting setting);
Trial scoring_trial(const Workload& workload, Setting setting);

// Runs one Google Benchmark repetition. The time is gausskl's, and the rest goes into counters.
// `bytes_per_second` is memory's, or 0 if it was not measured.
void measure(benchmark::State& state, const Workload& workload, Trial& trial,
             double bytes_per_second);

// How fast this many threads read main memory.
double memory_bandwidth(Setting setting);

// Gives each thread an equal share of [0, count), as a peer's user would with OpenMP.
template <class Body>
void share_out(int threads, size_t count, Body body) {
  if (threads <= 1 || count == 1) return body(size_t{0}, count);
  const auto shares = static_cast<size_t>(threads);
#ifdef _OPENMP
#pragma omp parallel for schedule(static) num_threads(threads)
#endif
  for (size_t i = 0; i < shares; ++i) body(count * i / shares, count * (i + 1) / shares);
}

}  // namespace gausskl::bench
