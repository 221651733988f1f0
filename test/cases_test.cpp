#include "support/cases.h"

#include "support/checks.h"

namespace gausskl::test {
namespace {

template <class T>
Gaussians<T> rounded(const Side& side) {
  return {side.form,
          side.mean.size(),
          {side.mean.begin(), side.mean.end()},
          {side.spread.begin(), side.spread.end()}};
}

TEST_CASE_TEMPLATE("known hard cases are within their bounds, alone and in a batch", T, float,
                   double) {
  for (const ValidCase& c : valid_cases()) {
    INFO(doctest::String(c.name));
    const Gaussians<T> p = rounded<T>(c.p);
    const Gaussians<T> q = rounded<T>(c.q);
    const Expected expected = sizeof(T) == 4 ? c.in_float : c.in_double;
    const T value = values_of(p.view(), q.view())[0];
    CHECK(Exact{expected.kl, expected.allowed_error}.excess(value) <= 1);
    CHECK(kl_sum(p.view(), q.view()).value == value);
    CHECK(values_of(p.repeat(0, 37).view(), q.view()) == std::vector<T>(37, value));

    // The reference is held to the same independent values, far more tightly.
    const auto reference = static_cast<double>(exact_kl(p, 0, q, 0).value);
    CHECK(Exact{expected.kl, 3e-16 * expected.kl + 1e-30}.excess(std::abs(reference)) <= 1);
  }
}

TEST_CASE_TEMPLATE("known invalid cases give NaN and their cause", T, float, double) {
  for (const InvalidCase& c : invalid_cases()) {
    INFO(doctest::String(c.name));
    const Result<double> result = kl_sum(rounded<T>(c.p).view(), rounded<T>(c.q).view());
    CHECK(std::isnan(result.value));
    CHECK(result.status.code == c.code);
    CHECK(result.status.invalid_count == 1);
    CHECK(result.status.written());
  }
}

}  // namespace
}  // namespace gausskl::test
