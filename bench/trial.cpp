#include "trial.h"

#include <algorithm>
#include <chrono>
#include <map>

namespace gausskl::bench {
namespace {

constexpr double kSecondsPerSample = 5e-4;
constexpr size_t kLeastSamples = 3;

template <class Work>
double seconds_of(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double quantile(std::vector<double> samples, double share) {
  const auto at =
      samples.begin() + static_cast<ptrdiff_t>(share * static_cast<double>(samples.size()));
  std::ranges::nth_element(samples, at);
  return *at;
}

void calibrate(Contender& contender) {
  size_t& calls = contender.calls_per_sample;
  while (seconds_of([&] { contender.run(calls); }) < kSecondsPerSample / 2) calls *= 2;
}

// Returns gausskl's time.
double sample_each(Trial& trial) {
  for (Contender& contender : trial.contenders) {
    const size_t calls = contender.calls_per_sample;
    // Reloads the caches, and wakes any threads, after the other contenders.
    if (calls > 1) contender.run(1);
    const double seconds = seconds_of([&] { contender.run(calls); });
    contender.seconds_per_call.push_back(seconds / static_cast<double>(calls));
  }
  const Contender& ours = trial.contenders[0];
  return ours.seconds_per_call.back() * static_cast<double>(ours.calls_per_sample);
}

// Single calls, each between two readings of the clock, whose own cost is included.
void add_percentiles(benchmark::State& state, const Contender& ours) {
  const size_t calls = std::clamp<size_t>(100 * ours.calls_per_sample, 1000, 100'000);
  std::vector<double> seconds(calls);
  for (double& each : seconds) each = seconds_of([&] { ours.run(1); });
  state.counters["p50"] = quantile(seconds, 0.5);
  state.counters["p99"] = quantile(seconds, 0.99);
  state.counters["p99.9"] = quantile(seconds, 0.999);
}

}  // namespace

void measure(benchmark::State& state, Trial& trial, double bytes_per_second) {
  Contender& ours = trial.contenders[0];
  if (ours.seconds_per_call.empty()) std::ranges::for_each(trial.contenders, calibrate);
  while (state.KeepRunningBatch(static_cast<benchmark::IterationCount>(ours.calls_per_sample))) {
    state.SetIterationTime(sample_each(trial));
  }
  while (ours.seconds_per_call.size() < kLeastSamples) sample_each(trial);

  const double our_seconds = quantile(ours.seconds_per_call, 0.5);
  double best = 0;
  for (const Contender& contender : trial.contenders) {
    const double seconds = quantile(contender.seconds_per_call, 0.5);
    state.counters["seconds:" + contender.name] = seconds;
    if (contender.error) state.counters["error:" + contender.name] = *contender.error;
    if (contender.role == Contender::Role::kPeer && (best == 0 || seconds < best)) {
      best = seconds;
      state.SetLabel(contender.name);
      state.counters["speedup"] = seconds / our_seconds;
    }
  }
  state.counters["pairs"] = trial.pairs;
  state.counters["GB/s"] = trial.bytes / our_seconds / 1e9;
  state.counters["bandwidth_share"] = trial.bytes / our_seconds / bytes_per_second;
  if (trial.latency) add_percentiles(state, ours);
}

double memory_bandwidth(Setting setting) {
  static std::map<int, double> measured;
  double& best = measured[setting.peer_threads];
  if (best != 0) return best;
  // Four streams, as a paired call reads, and twice the largest cache.
  constexpr size_t kStreams = 4;
  size_t bytes = size_t{512} << 20;
  for (const auto& cache : benchmark::CPUInfo::Get().caches)
    bytes = std::max(bytes, 2 * static_cast<size_t>(cache.size));
  const std::vector<char> memory(bytes, 1);
  const auto read = [&](size_t begin, size_t end) {
    const void* streams[kStreams];
    for (size_t i = 0; i < kStreams; ++i) streams[i] = &memory[i * (bytes / kStreams) + begin];
    with_isa(setting.isa, [&](auto isa) {
      benchmark::DoNotOptimize(read_only<isa()>(streams, kStreams, end - begin));
    });
  };
  for (int pass = 0; pass < 4; ++pass) {
    best = std::max(best, static_cast<double>(bytes) / seconds_of([&] {
                            share_out(setting.peer_threads, bytes / kStreams, read);
                          }));
  }
  return best;
}

}  // namespace gausskl::bench
