#include "trial.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <map>
#include <numeric>

#include "busy_core.h"
#include "peer_list.h"

namespace gausskl::bench {
namespace {

constexpr double kSecondsPerSample = 5e-4;
constexpr size_t kLeastSamples = 3;
// A peer that is this much slower than another after the least samples is not timed further.
constexpr double kOutOfTheRace = 1.5;
constexpr int kTurnsBesideBusyCore = 8;
constexpr double kSecondsPerTurn = 0.25;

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

// Writes over the first two levels of cache.
void disturb_caches() {
  static std::vector<uint64_t> memory(size_t{1} << 20);
  for (size_t i = 0; i < memory.size(); i += 8) ++memory[i];
  benchmark::ClobberMemory();
}

double fastest_sample(const Contender& contender) {
  return std::ranges::min(contender.seconds_per_call);
}

// Returns gausskl's time, with that of disturbing the caches.
double sample_each(Trial& trial, bool cold) {
  const bool settled = trial.contenders[0].seconds_per_call.size() >= kLeastSamples;
  double best_peer = INFINITY;
  for (const Contender& contender : trial.contenders) {
    if (settled && contender.role == Contender::Role::kPeer)
      best_peer = std::min(best_peer, fastest_sample(contender));
  }
  double preparing = 0;
  for (Contender& contender : trial.contenders) {
    if (settled && contender.role == Contender::Role::kPeer &&
        fastest_sample(contender) > kOutOfTheRace * best_peer)
      continue;
    const size_t calls = contender.calls_per_sample;
    // Reloads the caches, and wakes any threads, after the other contenders.
    if (calls > 1) contender.run(1);
    if (cold) preparing = seconds_of(disturb_caches);
    const double seconds = seconds_of([&] { contender.run(calls); });
    contender.seconds_per_call.push_back(seconds / static_cast<double>(calls));
  }
  const Contender& ours = trial.contenders[0];
  return preparing + ours.seconds_per_call.back() * static_cast<double>(ours.calls_per_sample);
}

// Single calls, each between two readings of the clock, whose own cost is included.
double single_call(const Contender& contender) {
  return seconds_of([&] { contender.run(1); });
}

void add_distribution(benchmark::State& state, const std::string& name,
                      const std::vector<double>& seconds) {
  state.counters["mean:" + name] =
      std::reduce(seconds.begin(), seconds.end()) / static_cast<double>(seconds.size());
  state.counters["p50:" + name] = quantile(seconds, 0.5);
  state.counters["p99:" + name] = quantile(seconds, 0.99);
  state.counters["p99.9:" + name] = quantile(seconds, 0.999);
}

void add_percentiles(benchmark::State& state, const Contender& ours) {
  std::vector<double> seconds(std::clamp<size_t>(100 * ours.calls_per_sample, 1000, 100'000));
  for (double& each : seconds) each = single_call(ours);
  add_distribution(state, ours.name, seconds);
}

// The turns are long beside the scheduler's slices, so that each contender meets its own stalls.
void measure_beside_busy_core(benchmark::State& state, Trial& trial) {
  if (trial.contenders[0].seconds_per_call.empty()) {
    const BusyCore neighbour;
    for (int turn = 0; turn < kTurnsBesideBusyCore; ++turn) {
      for (Contender& contender : trial.contenders) {
        for (double spent = 0; spent < kSecondsPerTurn;)
          spent += contender.seconds_per_call.emplace_back(single_call(contender));
      }
    }
  }
  while (state.KeepRunningBatch(state.max_iterations))
    state.SetIterationTime(quantile(trial.contenders[0].seconds_per_call, 0.5) *
                           static_cast<double>(state.max_iterations));
  for (const Contender& contender : trial.contenders)
    add_distribution(state, contender.name, contender.seconds_per_call);
}

void measure_in_turn(benchmark::State& state, Trial& trial, bool cold) {
  const Contender& ours = trial.contenders[0];
  if (ours.seconds_per_call.empty() && !cold) std::ranges::for_each(trial.contenders, calibrate);
  while (state.KeepRunningBatch(static_cast<benchmark::IterationCount>(ours.calls_per_sample))) {
    state.SetIterationTime(sample_each(trial, cold));
  }
  while (ours.seconds_per_call.size() < kLeastSamples) sample_each(trial, cold);
}

}  // namespace

Trial make_trial(const Workload& workload, Setting setting) {
  const auto make = workload.is_scoring() ? scoring_trial : paired_trial;
  if (workload.timing == "busy_core") setting.has_peers = false;
  Trial trial = make(workload, setting);
  setting.has_peers = false;
  const auto add_yardstick = [&](const char* name, const Workload& other, int threads) {
    Setting changed = setting;
    changed.threads = threads;
    trial.contenders.push_back(
        {name, Contender::Role::kYardstick, make(other, changed).contenders[0].run});
  };
  if (setting.threads != 1) add_yardstick(kOneThread, workload, 1);
  if (const std::optional<Workload> clean = workload.clean())
    add_yardstick(kCleanData, *clean, setting.threads);
  if (workload.type.ends_with("16")) {
    Workload wide = workload;
    wide.type = "float";
    add_yardstick("gausskl, float", wide, setting.threads);
  }
  return trial;
}

void measure(benchmark::State& state, const Workload& workload, Trial& trial,
             double bytes_per_second) {
  if (workload.timing == "busy_core") {
    measure_beside_busy_core(state, trial);
  } else {
    measure_in_turn(state, trial, workload.timing == "cold");
  }
  const Contender& ours = trial.contenders[0];
  const double our_seconds = quantile(ours.seconds_per_call, 0.5);
  double best = 0;
  for (const Contender& contender : trial.contenders) {
    const double seconds = quantile(contender.seconds_per_call, 0.5);
    state.counters["seconds:" + contender.name] = seconds;
    if (contender.error) state.counters["error:" + contender.name] = *contender.error;
    if (contender.name == kCleanData) state.counters["slowdown"] = our_seconds / seconds;
    if (contender.role == Contender::Role::kPeer && (best == 0 || seconds < best)) {
      best = seconds;
      state.SetLabel(contender.name);
      state.counters["speedup"] = seconds / our_seconds;
    }
  }
  state.counters["pairs"] = trial.pairs;
  state.counters["GB/s"] = trial.bytes / our_seconds / 1e9;
  if (bytes_per_second != 0)
    state.counters["bandwidth_share"] = trial.bytes / our_seconds / bytes_per_second;
  if (workload.call == "latency" && workload.timing == "throughput") add_percentiles(state, ours);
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
    benchmark::DoNotOptimize(active_reader()(streams, kStreams, end - begin));
  };
  for (int pass = 0; pass < 4; ++pass) {
    best = std::max(best, static_cast<double>(bytes) / seconds_of([&] {
                            share_out(setting.peer_threads, bytes / kStreams, read);
                          }));
  }
  return best;
}

}  // namespace gausskl::bench
