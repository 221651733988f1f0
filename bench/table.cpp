#include "table.h"

#include <gausskl/gausskl.hpp>

#include <cstdio>
#include <fstream>
#include <map>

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

std::string formatted(const char* format, double value) {
  char text[32];
  std::snprintf(text, sizeof text, format, value);
  return text;
}

std::string duration(double seconds) {
  if (seconds < 1e-6) return formatted("%.1f ns", seconds * 1e9);
  if (seconds < 1e-3) return formatted("%.2f us", seconds * 1e6);
  return formatted("%.2f ms", seconds * 1e3);
}

}  // namespace

void describe_machine() {
  for (const auto& [key, value] : machine()) benchmark::AddCustomContext(key, value);
}

bool Table::ReportContext(const Context& /*context*/) {
  for (const auto& [key, value] : machine()) std::printf("%-10s %s\n", key.c_str(), value.c_str());
  std::printf(
      "\nTimes are medians of interleaved samples. Errors are the worst relative ones.\n"
      "memory is GB/s as a share of this machine's main memory, so over 100%% is cache.\n"
      "slowdown is the time over gausskl's own on clean data of the same shape.\n\n");
  std::printf("%-*s %10s %7s %7s %8s %8s %8s %10s  %s\n", name_width_, "workload", "time", "GB/s",
              "memory", "slowdown", "speedup", "error", "peer error", "fastest peer");
  return true;
}

void Table::ReportRuns(const std::vector<Run>& runs) {
  for (const Run& run : runs) {
    if (run.run_type != Run::RT_Iteration && run.aggregate_name != "median") continue;
    if (!run.counters.contains("seconds:gausskl")) continue;
    std::printf("%-*s ", name_width_, run.run_name.function_name.c_str());
    const auto cell = [&](const std::string& key, const char* format, double scale = 1) {
      return run.counters.contains(key) ? formatted(format, scale * run.counters.at(key)) : "-";
    };
    const double ours = run.counters.at("seconds:gausskl");
    std::printf("%10s %7.1f %7s %8s %8s %8s %10s  %s\n", duration(ours).c_str(),
                run.counters.at("GB/s").value, cell("bandwidth_share", "%.0f%%", 100).c_str(),
                cell("slowdown", "%.2fx").c_str(), cell("speedup", "%.2fx").c_str(),
                cell("error:gausskl", "%.0e").c_str(),
                cell("error:" + run.report_label, "%.0e").c_str(), run.report_label.c_str());
    for (const std::string name : {"gausskl", kOneThread}) {
      if (!run.counters.contains("mean:" + name)) continue;
      std::printf("    %s, with the cost of reading the clock:", name.c_str());
      for (const char* statistic : {"mean", "p50", "p99", "p99.9"}) {
        const double seconds = run.counters.at(std::string(statistic).append(":").append(name));
        std::printf("  %s %s", statistic, duration(seconds).c_str());
      }
      std::printf("\n");
    }
    for (const auto& [key, seconds] : run.counters) {
      const std::string name = key.substr(key.find(':') + 1);
      if (!every_peer_ || !key.starts_with("seconds:") || name == "gausskl") continue;
      std::printf("    %-*s %10s %32.2fx %19s\n", name_width_ - 4, name.c_str(),
                  duration(seconds).c_str(), seconds / ours, cell("error:" + name, "%.0e").c_str());
    }
  }
  std::fflush(stdout);
}

}  // namespace gausskl::bench
