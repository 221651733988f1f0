// The table that gausskl-bench prints.
#pragma once

#include <benchmark/benchmark.h>

namespace gausskl::bench {

// Names the CPU, the compiler and the libraries, in the table and in JSON reports.
void describe_machine();

class Table : public benchmark::BenchmarkReporter {
 public:
  Table(bool every_peer, size_t name_width)
      : every_peer_(every_peer), name_width_(static_cast<int>(name_width)) {}

  bool ReportContext(const Context& context) override;
  void ReportRuns(const std::vector<Run>& runs) override;

 private:
  bool every_peer_;
  int name_width_;
};

}  // namespace gausskl::bench
