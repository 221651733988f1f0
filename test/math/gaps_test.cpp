// Measures the worst error of each function in lib/math, and holds it to the figure in its comment.
// With -s it prints what it found and where. GAUSSKL_TEST_ROUNDS lengthens the search.
#include <string>

#include "core/isa.h"
#include "diagonal/error_model.h"
#include "support/checks.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "math/gaps_test.cpp"
#include <hwy/foreach_target.h>

#include "diagonal/forms-inl.h"
#include "math/short_exp-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {
namespace {

// NaN where this instruction set has no such function.
template <class T>
T evaluate(const std::string& name, T a, T b) {
  using V = Vec<T>;
  const V x = splat<V>(a);
  const V y = splat<V>(b);
  auto doubt = splat<Bits<V>>(0);
  V out = hn::NaN(Tag<T>());
  if (name == "half_log_gap") out = half_log_gap(x, y, splat<V>(0.5) / y, doubt);
  if (name == "log1p_near_zero") out = log1p_near_zero(x);
  if (name == "log1p_of_fraction") out = log1p_of_fraction(x);
  if (name == "exponential") out = exponential(x);
  if (name == "loose_half_exp") out = loose_half_exp(x);
  if (name == "half_expm1") out = PowerSplit<V>(x).half_expm1();
  if (name == "half_exp_gap") out = PowerSplit<V>(x).half_exp_gap(x);
  if (name == "wide_exp") out = narrowed(wide_exp(x, splat<V>(0)) / widened(y) / widened(y));
  if (name == "wide_log") out = wide_log(widened(x));
  if (name == "softplus") out = DiagonalForm<GAUSSKL_SOFTPLUS_STDDEV, V>::variance(x, doubt);
  if constexpr (kExpSteps<T> != 0) {
    const ShortExp<V, 2> parts(x, doubt);
    if (name == "ShortExp") out = parts.power * parts.rest;
  }
  return hn::GetLane(out);
}

}  // namespace
}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gausskl::impl {

// The library's own is sealed inside it.
Isa detect_isa() {
  const std::string name = gausskl_active_isa();
  return name == "avx512" ? Isa::avx512 : name == "avx2" ? Isa::avx2 : Isa::baseline;
}

namespace {

using namespace test;

struct Subject {
  const char* name;
  double low;
  double high;
  double bound;  // in ε
  Quad (*exact)(Quad a, Quad b);
};

Quad exact_gap(Quad x) { return quad_abs(x) < 1e-10 ? x * x / 2 * (1 + x / 3) : quad_expm1(x) - x; }

TEST_CASE_TEMPLATE("each function keeps the error that its comment gives", T, float, double) {
  const double reach = sizeof(T) == 4 ? 86 : 704;
  const Subject subjects[] = {
      {"half_log_gap", 0.1, 8, kLogGapError,
       [](Quad a, Quad b) { return exact_gap(quad_log(a / b)) / 2; }},
      {"log1p_near_zero", -1.0 / 3, 0.5, 1, [](Quad a, Quad) { return quad_log1p(a); }},
      {"log1p_of_fraction", 0, 1, 1, [](Quad a, Quad) { return quad_log1p(a); }},
      {"exponential", -reach, reach,
       variance_error(form_info(GAUSSKL_LOG_VARIANCE), sizeof(T) == 8),
       [](Quad a, Quad) { return quad_exp(a); }},
      {"loose_half_exp", -reach, reach, 6, [](Quad a, Quad) { return quad_exp(a) / 2; }},
      {"half_expm1", -54, 32, 2.5, [](Quad a, Quad) { return quad_expm1(a) / 2; }},
      {"half_exp_gap", -54, 32, 10, [](Quad a, Quad) { return exact_gap(a) / 2; }},
      {"wide_exp", -reach, reach, 1.5, [](Quad a, Quad b) { return quad_exp(a) / b / b; }},
      {"wide_log", 0.01, 100, 2, [](Quad a, Quad) { return quad_log(a); }},
      {"softplus", -41.9, 50, variance_error(form_info(GAUSSKL_SOFTPLUS_STDDEV), sizeof(T) == 8),
       [](Quad a, Quad) { return quad_exp(exact_log_variance(GAUSSKL_SOFTPLUS_STDDEV, a)); }},
      {"ShortExp", -32, 32, 3, [](Quad a, Quad) { return quad_exp(a); }}};
  const auto function = GAUSSKL_DISPATCH(evaluate<T>);
  const char* extended = std::getenv("GAUSSKL_TEST_ROUNDS");
  const int trials = 3000 * (extended != nullptr ? std::stoi(extended) : 1);
  Random random(1);
  for (const Subject& subject : subjects) {
    const std::string name = subject.name;
    if (name == "ShortExp" && std::isnan(function(name, 1, 1))) continue;
    double worst = 0;
    std::array<T, 2> at{};
    for (int trial = 0; trial < trials; ++trial) {
      // The whole range, then ever nearer its middle, and then around the worst so far.
      const double scale = trial % 3 == 1 ? std::exp(random.uniform(-8, 0)) : 1;
      double a = random.uniform(subject.low, subject.high);
      a = name == "half_log_gap" || name == "wide_log" ? std::pow(a, scale) : a * scale;
      double b = name == "half_log_gap" ? random.uniform(1, 2) : 1;
      if (trial % 3 == 2) {
        b = at[1] * (b == 1 ? 1 : 1 + 1e-2 * random.bell());
        a = std::clamp(at[0] / at[1] * (1 + 1e-3 * random.bell()), subject.low, subject.high);
      }
      const std::array input{static_cast<T>(a * b), static_cast<T>(b)};
      const Quad exact = subject.exact(input[0], input[1]);
      const T value = function(name, input[0], input[1]);
      const double error =
          value == exact ? 0 : static_cast<double>(quad_abs(value / exact - 1) / kEpsilon<T>);
      if (!(error <= worst))
        std::tie(worst, at) = std::pair(std::isnan(error) ? INFINITY : error, input);
    }
    INFO(doctest::String(subject.name), " at ", at[0] / at[1]);
    CHECK(worst <= subject.bound);
  }
}

}  // namespace
}  // namespace gausskl::impl
#endif
