// What to measure.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace gausskl::bench {

// The text fields hold one of the choices listed in flags.cpp.
struct Workload {
  std::string name{};
  std::string call = "kl";
  std::string form = "variance";
  std::string type = "float";
  std::string operands = "paired";
  std::string data = "far";
  std::string timing = "throughput";
  size_t dim = 128;
  size_t count = 256;
  size_t queries = 1;
  size_t elements = 0;  // unless it is 0, `count` is chosen to give each spread about this many

  [[nodiscard]] int32_t form_id() const;
  [[nodiscard]] bool is_scoring() const {
    return call == "pairwise" || call == "nearest" || call == "search" || call == "make_bank";
  }
  [[nodiscard]] std::string label() const;
  // The tidy workload of the same shape to time this one against, if this one is not tidy.
  [[nodiscard]] std::optional<Workload> clean() const;
};

struct Plan {
  std::vector<Workload> workloads;
  std::vector<std::string> isas;  // empty for all that the CPU has
  std::vector<size_t> threads;    // empty for one to all
  bool quick = false;
  bool has_peers = true;
  bool every_peer = false;
};

// Throws std::invalid_argument with a message for the user.
Plan parse_flags(const std::vector<std::string>& arguments);
void print_usage();

std::vector<Workload> named_workloads(bool quick);

}  // namespace gausskl::bench
