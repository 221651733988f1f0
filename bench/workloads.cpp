#include "workload.h"

namespace gausskl::bench {

std::vector<Workload> named_workloads(bool /*quick*/) {
  return {
      {.name = "vae-latents",
       .form = "log_variance",
       .operands = "standard",
       .dim = 128,
       .count = 256},
      {.name = "embeddings", .dim = 128, .count = 256},
      {.name = "acoustic-states", .dim = 39, .count = 1000},
      {.name = "ppo-batch", .form = "log_stddev", .data = "close", .dim = 12, .count = 24576},
      {.name = "past-cache", .dim = 128, .count = 262144},
      {.name = "one-pair", .call = "latency", .dim = 128, .count = 1},
  };
}

}  // namespace gausskl::bench
