// The table that gausskl-bench prints.
#pragma once

#include <benchmark/benchmark.h>

namespace gausskl::bench {

// Names the CPU, the compiler and the libraries, in the table and in JSON reports.
void describe_machine();

class Table : public benchmark::BenchmarkReporter {
 public:
  explicit Table(bool every_peer) : every_peer_(every_peer) {}

  bool ReportContext(const Context& context) override;
  void ReportRuns(const std::vector<Run>& runs) override;

 private:
  bool every_peer_;
  int name_width_ = 0;
};

}  // namespace gausskl::bench
