#include <benchmark/benchmark.h>
#include <gausskl/gausskl.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <sstream>
#include <stdexcept>

#include "workload.h"

namespace gausskl::bench {
namespace {

using Words = std::vector<std::string>;

Words split(const std::string& text) {
  Words words;
  std::istringstream stream(text);
  for (std::string word; std::getline(stream, word, ',');) words.push_back(word);
  return words;
}

struct Choice {
  const char* flag;
  std::string Workload::* field;
  const char* values;
};

struct Size {
  const char* flag;
  size_t Workload::* field;
};

// In the order of gausskl_form, which has the standard normal between diagonal and full.
constexpr const char* kForms =
    "variance,stddev,log_variance,log_stddev,precision,softplus_stddev,"
    "covariance,precision_matrix,cholesky,upper_cholesky";
constexpr Choice kChoices[]{
    {"--call", &Workload::call,
     "kl,symmetric,terms,sum,latency,gradient,pairwise,nearest,make_bank"},
    {"--form", &Workload::form, kForms},
    {"--type", &Workload::type, "float,double,float16,bfloat16"},
    {"--operands", &Workload::operands,
     "paired,standard,one_to_many,shared_spread,strided,gathered"},
    {"--data", &Workload::data, "far,close,degenerate,invalid,clustered,heavy,identical"}};
constexpr Size kSizes[]{
    {"--dim", &Workload::dim}, {"--count", &Workload::count}, {"--queries", &Workload::queries}};
constexpr const char* kIsas = "avx512,avx2,neon,baseline";
constexpr size_t kLargestSize = 1'000'000'000;

std::string chosen(const std::string& flag, const std::string& word, const std::string& values) {
  if (std::ranges::count(split(values), word) != 0) return word;
  throw std::invalid_argument(flag + " takes " + values + ", not '" + word + "'");
}

size_t number(const std::string& flag, const std::string& word, size_t least, size_t most) {
  size_t value = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  if (error == std::errc() && *end == '\0' && value >= least && value <= most) return value;
  throw std::invalid_argument(flag + " takes whole numbers from " + std::to_string(least) + " to " +
                              std::to_string(most) + ", not '" + word + "'");
}

Workload with(Workload workload, const std::string& flag, const std::string& word) {
  for (const Choice& choice : kChoices) {
    if (flag != choice.flag) continue;
    workload.*choice.field = chosen(flag, word, choice.values);
    return workload;
  }
  for (const Size& size : kSizes) {
    if (flag != size.flag) continue;
    workload.*size.field = number(flag, word, 1, kLargestSize);
    return workload;
  }
  throw std::invalid_argument("unknown flag " + flag + "; see --help");
}

}  // namespace

int32_t Workload::form_code() const {
  const Words forms = split(kForms);
  const auto code = static_cast<int32_t>(std::ranges::find(forms, form) - forms.begin()) + 1;
  return code < GAUSSKL_STANDARD_NORMAL ? code : code + 1;
}

std::string Workload::label() const {
  if (!name.empty()) return name;
  return call + "/" + form + "/" + type + (operands != "paired" ? "/" + operands : "") +
         (data != "far" ? "/" + data : "") + "/" +
         (is_scoring() ? std::to_string(queries) + "x" : "") + std::to_string(count) + "x" +
         std::to_string(dim);
}

Plan parse_flags(const Words& arguments) {
  Plan plan;
  for (const std::string& argument : arguments) {
    if (argument == "--quick" || argument == "--peers") {
      (argument == "--quick" ? plan.quick : plan.every_peer) = true;
      continue;
    }
    const size_t equals = argument.find('=');
    const std::string flag = argument.substr(0, equals);
    Words words = split(equals == std::string::npos ? "" : argument.substr(equals + 1));
    if (words.empty()) words.emplace_back();
    if (flag == "--isa") {
      for (const std::string& word : words) plan.isas.push_back(chosen(flag, word, kIsas));
    } else if (flag == "--threads") {
      for (const std::string& word : words) plan.threads.push_back(number(flag, word, 0, 4096));
    } else {
      if (plan.workloads.empty()) plan.workloads.emplace_back();
      std::vector<Workload> product;
      for (const Workload& workload : plan.workloads) {
        for (const std::string& word : words) product.push_back(with(workload, flag, word));
      }
      plan.workloads = product;
    }
  }
  if (plan.workloads.empty()) plan.workloads = named_workloads(plan.quick);
  return plan;
}

void print_usage() {
  std::printf(
      "gausskl-bench times gausskl beside the code that people write without it.\n"
      "With no flags it runs named workloads on every instruction set, from one thread to all.\n\n"
      "  --quick      shorter runs and smaller banks\n"
      "  --peers      show every peer's time and error, not only the fastest's\n"
      "  --isa=       %s\n"
      "  --threads=   thread counts; 0 is the library's default\n\n"
      "These describe your own workloads. Each takes a list, and every combination runs.\n\n"
      "  --dim=128 --count=256 --queries=1\n",
      kIsas);
  for (const Choice& choice : kChoices) std::printf("  %s=%s\n", choice.flag, choice.values);
  std::printf("\nGoogle Benchmark's flags work too:\n\n");
  benchmark::PrintDefaultHelp();
}

}  // namespace gausskl::bench
