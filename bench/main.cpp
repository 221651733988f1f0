#include <sched.h>
#include <unistd.h>

#include <gausskl/gausskl.hpp>

#include <algorithm>
#include <cstdio>
#include <print>
#include <stdexcept>

#include "api/direct.h"
#include "peer_list.h"
#include "table.h"
#include "trial.h"

namespace gausskl::bench {
namespace {

using impl::Isa;

std::vector<size_t> one_to_all_threads(bool quick) {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  const auto all = static_cast<size_t>(CPU_COUNT(&allowed));
  std::vector<size_t> counts;
  for (size_t count = 1; count < all; count *= quick ? all : 2) counts.push_back(count);
  counts.push_back(all);
  return counts;
}

class Runner {
 public:
  // A `min_time` of 0 leaves that to Google Benchmark's flag.
  Runner(const char* progress_end, double min_time)
      : progress_end_(progress_end), min_time_(min_time) {}

  void add(const Workload& workload, Setting setting) {
    const std::string name =
        workload.label() + "/" + active_isa() + "/threads:" + std::to_string(setting.threads);
    const char* text = name.c_str();  // version 1.7 takes no string
    auto* added =
        benchmark::RegisterBenchmark(text, [=, this, number = ++total_](benchmark::State& state) {
          try {
            if (progress_end_ != nullptr && number != current_)
              std::print(stderr, "[{}/{}] {}{}", number, total_, name, progress_end_);
            run(state, number, workload, setting);
          } catch (const std::exception& error) {
            std::println(stderr, "gausskl-bench: {}: {}", name, error.what());
            state.SkipWithError(error.what());
            failed_ = true;
          }
        });
    longest_name_ = std::max(longest_name_, name.size());
    added->UseManualTime();
    if (min_time_ > 0) added->MinTime(min_time_);
  }

  [[nodiscard]] size_t longest_name() const { return longest_name_; }
  [[nodiscard]] bool failed() const { return failed_; }

 private:
  // Google Benchmark calls this several times in a row, so the inputs are kept until the next one.
  void run(benchmark::State& state, size_t number, const Workload& workload, Setting setting) {
    if (std::exchange(impl::active_isa(), setting.isa) != setting.isa)
      impl::forget_direct_kernels();
    if (number != current_) {
      trial_ = {};
      trial_ = make_trial(workload, setting);
      current_ = number;
    }
    measure(state, workload, trial_, setting.has_peers ? memory_bandwidth(setting) : 0);
  }

  const char* progress_end_;  // null to show no progress
  double min_time_;
  bool failed_ = false;
  size_t longest_name_ = 0;
  size_t total_ = 0;
  size_t current_ = 0;
  Trial trial_;
};

void add_plan(Runner& runner, const Plan& plan) {
  std::vector<std::string> missing = plan.isas;
  const auto best = static_cast<int>(impl::active_isa());
  for (const Workload& workload : plan.workloads) {
    for (int isa = best; isa <= static_cast<int>(Isa::baseline); ++isa) {
      impl::active_isa() = static_cast<Isa>(isa);
      if (active_peers().empty()) continue;
      if (!plan.isas.empty() && !std::ranges::contains(plan.isas, active_isa())) continue;
      std::erase(missing, active_isa());
      for (const size_t threads :
           plan.threads.empty() ? one_to_all_threads(plan.quick) : plan.threads) {
        if (workload.call == "latency" && threads > 1 && plan.threads.empty()) continue;
        runner.add(workload,
                   {impl::active_isa(), static_cast<int>(threads),
                    static_cast<int>(threads != 0 ? threads : one_to_all_threads(true).back()),
                    plan.has_peers});
      }
    }
  }
  if (!missing.empty())
    throw std::invalid_argument("this CPU, GAUSSKL_ISA or bench_isas rules out " + missing[0]);
}

int run(std::vector<std::string> arguments) {
  const auto given = [&](const char* start) {
    return std::ranges::any_of(arguments,
                               [&](const std::string& word) { return word.starts_with(start); });
  };
  const bool prints_table = !given("--benchmark_format") || given("--benchmark_format=console");
  std::vector<char*> pointers(arguments.size());
  std::ranges::transform(arguments, pointers.begin(),
                         [](std::string& word) { return word.data(); });
  auto left = static_cast<int>(pointers.size());
  benchmark::Initialize(&left, pointers.data(), print_usage);
  const Plan plan = parse_flags({pointers.begin() + 1, pointers.begin() + left});

  describe_machine();
  // On a terminal each row of the table overwrites the progress line. Elsewhere the rows suffice.
  const char* progress_end = !prints_table ? "\n" : isatty(STDERR_FILENO) != 0 ? "\r" : nullptr;
  Runner runner(progress_end, given("--benchmark_min_time") ? 0 : plan.quick ? 0.003 : 0.03);
  add_plan(runner, plan);
  Table table(plan.every_peer, runner.longest_name());
  const size_t matched = benchmark::RunSpecifiedBenchmarks(prints_table ? &table : nullptr);
  benchmark::Shutdown();
  return runner.failed() || matched == 0 ? 1 : 0;
}

}  // namespace
}  // namespace gausskl::bench

int main(int argc, char** argv) {
  try {
    return gausskl::bench::run({argv, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "gausskl-bench: %s\n", error.what());  // std::println may throw
    return 2;
  }
}
