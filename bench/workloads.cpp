#include "workload.h"

namespace gausskl::bench {

std::vector<Workload> named_workloads(bool quick) {
  const size_t large = quick ? 100'000 : 1'000'000;
  return {
      {.name = "vae-latents",
       .form = "log_variance",
       .operands = "standard",
       .dim = 128,
       .count = 256},
      {.name = "embeddings", .dim = 128, .count = 256},
      {.name = "acoustic-states", .dim = 39, .count = 1000},
      {.name = "ppo-batch", .form = "log_stddev", .data = "close", .dim = 12, .count = 24576},
      {.name = "past-cache", .dim = 64, .count = large / 2},
      {.name = "rotated-boxes", .form = "covariance", .dim = 2, .count = 4096},
      {.name = "splats", .form = "covariance", .dim = 3, .count = 4096},
      {.name = "tracker-states", .form = "covariance", .dim = 8, .count = 1024},
      {.name = "timbre-models", .form = "covariance", .dim = 20, .count = 256},
      {.name = "top-10-one-query", .call = "nearest", .dim = 32, .count = large},
      {.name = "top-10-256-queries",
       .call = "nearest",
       .dim = 32,
       .count = large / 10,
       .queries = 256},
      {.name = "one-pair", .call = "latency", .dim = 128, .count = 1},
  };
}

}  // namespace gausskl::bench
