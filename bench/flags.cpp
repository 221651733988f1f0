#include <benchmark/benchmark.h>
#include <gausskl/gausskl.hpp>

#include <algorithm>
#include <charconv>
#include <print>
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
  std::string values;
};

struct Size {
  const char* flag;
  size_t Workload::* field;
};

std::string form_names() {
  std::string names;
  for (const FormInfo& form : forms) names.append(names.empty() ? "" : ",").append(form.name);
  return names;
}

std::vector<Choice> choices() {
  return {{"--call", &Workload::call,
           "kl,symmetric,terms,sum,latency,gradient,pairwise,nearest,search,make_bank"},
          {"--form", &Workload::form, form_names()},
          {"--type", &Workload::type, "float,double,float16,bfloat16"},
          {"--operands", &Workload::operands,
           "paired,standard,diagonal_q,one_to_many,shared_spread,strided,gathered,fortran,channel_"
           "first"},
          {"--data", &Workload::data,
           "far,close,mixed,degenerate,invalid,clustered,heavy,identical,tiny,huge,extreme,"
           "collapsed,apart,"
           "nan_padding,zero_padding,zero_column,some_zeros"},
          {"--timing", &Workload::timing, "throughput,dependent,cold,busy_core"}};
}

constexpr Size kSizes[]{{"--dim", &Workload::dim},
                        {"--count", &Workload::count},
                        {"--queries", &Workload::queries},
                        {"--elements", &Workload::elements}};
constexpr const char* kIsas = "avx512,avx2,neon,baseline";
constexpr size_t kLargestSize = 1'000'000'000;

std::string chosen(const std::string& flag, const std::string& word, const std::string& values) {
  if (std::ranges::contains(split(values), word)) return word;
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
  for (const Choice& choice : choices()) {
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

// From one to a million, with each count just past a power of two, where a dip would be.
Words sweep_of_counts() {
  Words counts{"1"};
  for (size_t count = 2; count < 1'000'000; count *= 2)
    counts.insert(counts.end(), {std::to_string(count), std::to_string(count + 1)});
  counts.emplace_back("1000000");
  return counts;
}

// Whole vectors of pairs where there is room, so that no contender has a ragged end.
void count_from_elements(Workload& w) {
  if (w.elements == 0) return;
  const size_t count =
      w.elements / w.dim / (form_info(w.form_id()).shape == Shape::full ? w.dim : 1);
  w.count = count < 16 ? std::max<size_t>(count, 1) : count / 16 * 16;
}

}  // namespace

Plan parse_flags(const Words& arguments) {
  Plan plan;
  for (const std::string& argument : arguments) {
    if (argument == "--no-peers") {
      plan.has_peers = false;
      continue;
    }
    if (argument == "--quick" || argument == "--peers") {
      (argument == "--quick" ? plan.quick : plan.every_peer) = true;
      continue;
    }
    const size_t equals = argument.find('=');
    const std::string flag = argument.substr(0, equals);
    Words words = split(equals == std::string::npos ? "" : argument.substr(equals + 1));
    if (argument == "--count=sweep") words = sweep_of_counts();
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
  for (Workload& workload : plan.workloads) count_from_elements(workload);
  if (plan.workloads.empty()) plan.workloads = named_workloads(plan.quick);
  return plan;
}

void print_usage() {
  std::print(
      "gausskl-bench times gausskl beside the code that people write without it.\n"
      "With no flags it runs named workloads on every instruction set, from one thread to all.\n\n"
      "  --quick      shorter runs and smaller banks\n"
      "  --peers      show every peer's time and error, not only the fastest's\n"
      "  --no-peers   time gausskl alone, and beside itself on clean data\n"
      "  --isa=       %s\n"
      "  --threads=   thread counts; 0 is the library's default\n\n"
      "These describe your own workloads. Each takes a list, and every combination runs.\n\n"
      "  --dim=128 --count=256 --queries=1\n"
      "  --count=sweep runs counts from one to a million\n"
      "  --elements=N sets the count, so that each array of spreads has about N elements\n",
      kIsas);
  for (const Choice& choice : choices()) std::println("  {}={}", choice.flag, choice.values);
  std::print("\nGoogle Benchmark's flags work too:\n\n");
  benchmark::PrintDefaultHelp();
}

}  // namespace gausskl::bench
