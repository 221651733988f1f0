#include "table.h"

#include <gausskl/gausskl.hpp>

#include <cstdio>
#include <fstream>
#include <map>
#include <print>

#include "trial.h"

namespace gausskl::bench {
namespace {

// Arm's /proc/cpuinfo has no name, only the numbers of the maker and the part.
std::string cpu_name() {
  std::ifstream info("/proc/cpuinfo");
  std::string name;
  for (std::string line; std::getline(info, line) && !line.empty();) {
    const std::string key = line.substr(0, line.find_first_of("\t:"));
    const std::string value = line.substr(std::min(line.size(), line.find(':') + 2));
    if (key == "model name") name.insert(0, value);
    if (key == "cpu family" || key == "model" || key == "CPU implementer" || key == "CPU part") {
      name.append(", ").append(key).append(" ").append(value);
    }
  }
  return name.starts_with(", ") ? name.substr(2) : name;
}

std::map<std::string, std::string> machine() {
  return {{"cpu", cpu_name()},
          {"compiler", BENCH_COMPILER},
          {"gausskl", version()},
          {"libraries", BENCH_LIBRARIES}};
}

std::string duration(double seconds) {
  if (seconds < 1e-6) return std::format("{:.1f} ns", seconds * 1e9);
  if (seconds < 1e-3) return std::format("{:.2f} us", seconds * 1e6);
  return std::format("{:.2f} ms", seconds * 1e3);
}

void print_row(int name_width, std::string_view name, const auto&... cells) {
  std::println("{:{}} {:>10} {:>7} {:>7} {:>8} {:>8} {:>8} {:>10}  {}", name, name_width, cells...);
}

}  // namespace

void describe_machine() {
  for (const auto& [key, value] : machine()) benchmark::AddCustomContext(key, value);
}

bool Table::ReportContext(const Context& /*context*/) {
  for (const auto& [key, value] : machine()) std::println("{:10} {}", key, value);
  std::print(
      "\nTimes are medians of interleaved samples. Errors are the worst relative ones.\n"
      "memory is GB/s as a share of this machine's main memory, so over 100% is cache.\n"
      "slowdown is the time over gausskl's own on clean data of the same shape.\n\n");
  print_row(name_width_, "workload", "time", "GB/s", "memory", "slowdown", "speedup", "error",
            "peer error", "fastest peer");
  return true;
}

void Table::ReportRuns(const std::vector<Run>& runs) {
  for (const Run& run : runs) {
    if (run.run_type != Run::RT_Iteration && run.aggregate_name != "median") continue;
    if (!run.counters.contains("seconds:gausskl")) continue;
    const auto cell = [&](const std::string& key, std::format_string<double> format,
                          double scale = 1) {
      return run.counters.contains(key) ? std::format(format, scale * run.counters.at(key)) : "-";
    };
    const double ours = run.counters.at("seconds:gausskl");
    print_row(name_width_, run.run_name.function_name, duration(ours), cell("GB/s", "{:.1f}"),
              cell("bandwidth_share", "{:.0f}%", 100), cell("slowdown", "{:.2f}x"),
              cell("speedup", "{:.2f}x"), cell("error:gausskl", "{:.0e}"),
              cell("error:" + run.report_label, "{:.0e}"), run.report_label);
    for (const std::string name : {"gausskl", kOneThread}) {
      if (!run.counters.contains("mean:" + name)) continue;
      std::print("    {}, with the cost of reading the clock:", name);
      for (const char* statistic : {"mean", "p50", "p99", "p99.9"}) {
        const double seconds = run.counters.at(std::string(statistic).append(":").append(name));
        std::print("  {} {}", statistic, duration(seconds));
      }
      std::println();
    }
    for (const auto& [key, seconds] : run.counters) {
      const std::string name = key.substr(key.find(':') + 1);
      if (!every_peer_ || !key.starts_with("seconds:") || name == "gausskl") continue;
      std::println("    {:{}} {:>10} {:32.2f}x {:>19}", name, name_width_ - 4, duration(seconds),
                   seconds / ours, cell("error:" + name, "{:.0e}"));
    }
  }
  std::fflush(stdout);
}

}  // namespace gausskl::bench
