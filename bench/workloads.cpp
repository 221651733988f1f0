#include <gausskl/gausskl.hpp>

#include <algorithm>

#include "workload.h"

namespace gausskl::bench {

int32_t Workload::form_id() const { return std::ranges::find(forms, form, &FormInfo::name)->id; }

std::string Workload::label() const {
  if (!name.empty()) return name;
  const Workload usual;
  std::string text = call + "/" + form + "/" + type + "/";
  for (const auto field : {&Workload::operands, &Workload::data, &Workload::timing}) {
    if (this->*field != usual.*field) text += this->*field + "/";
  }
  return text + (is_scoring() ? std::to_string(queries) + "x" : "") + std::to_string(count) + "x" +
         std::to_string(dim);
}

std::optional<Workload> Workload::clean() const {
  Workload tidy = *this;
  tidy.data = "far";
  if (operands == "fortran" || operands == "channel_first") tidy.operands = "paired";
  if (tidy.data != data || tidy.operands != operands) return tidy;
  // Clean data in a form that takes more work is timed against the form that it leads to.
  if (form == "softplus_stddev") tidy.form = "stddev";
  if (form == "precision_matrix") tidy.form = "covariance";
  return tidy.form != form ? std::optional(tidy) : std::nullopt;
}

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
      {.name = "padded-sequences", .data = "nan_padding", .dim = 32, .count = 1024},
      {.name = "past-cache", .dim = 64, .count = large / 2},
      {.name = "rotated-boxes", .form = "covariance", .dim = 2, .count = 4096},
      {.name = "splats", .form = "covariance", .dim = 3, .count = 4096},
      {.name = "tracker-states", .form = "covariance", .data = "close", .dim = 8, .count = 1024},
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
