// Values at the ends of the exponent range.
#include "support/checks.h"
#include "support/units.h"

namespace gausskl::test {
namespace {

TEST_CASE("badly scaled pairs have the same bits alone, shared and swapped") {
  Random random(1);
  for (const FormInfo& form_p : forms) {
    for (const int32_t form_q : kFullForms) {
      const size_t dim = 1 + random.below(random.below(3) == 0 ? 40 : 8);
      CAPTURE(form_p.id);
      CAPTURE(form_q);
      CAPTURE(dim);
      std::vector<int> units = any_units<double>(random, dim);
      // Subnormal variances, or precisions near the largest number.
      units[0] = form_p.power < 0 || form_q == GAUSSKL_PRECISION_MATRIX ? -507 : -515;
      const Gaussians<double> p = in_units(ordinary<double>(random, form_p.id, dim, 11), units);
      const Gaussians<double> q = in_units(ordinary<double>(random, form_q, dim, 11), units);
      const std::vector<double> values = values_of(p.view(), q.view());
      CHECK(exact_kl(p, 10, q, 10).excess(values[10]) <= 1);
      CHECK(values_of(p.view().slice(10, 11), q.view().slice(10, 11))[0] == values[10]);
      CHECK(values_of(p.view(), q.view().slice(10, 11))[10] == values[10]);
      const std::vector<double> both_ways = values_of(p.view(), q.view().slice(3, 4), true);
      CHECK(exact_kl(p, 10, q, 3, true).excess(both_ways[10]) <= 1);
      CHECK(same_bits(both_ways, values_of(q.view().slice(3, 4), p.view(), true)));
    }
  }
}

TEST_CASE("log-variances past any exponent meet a full Gaussian") {
  const Gaussians<double> full{GAUSSKL_COVARIANCE, 2, {0, 0}, {2, 1, 1, 3}};
  for (const double size : {1e4, 1e30, 1e308}) {
    CAPTURE(size);
    const Gaussians<double> narrow{GAUSSKL_LOG_VARIANCE, 2, {0, 0}, {0, -size}};
    const Gaussians<double> broad{GAUSSKL_LOG_STDDEV, 2, {0, 0}, {0, size}};
    CHECK(values_of(narrow.view(), full.view())[0] ==
          doctest::Approx((size + std::log(5) - 1.4) / 2).epsilon(1e-14));
    CHECK(values_of(full.view(), broad.view())[0] ==
          doctest::Approx(size - std::log(5) / 2).epsilon(1e-14));
    CHECK(values_of(full.view(), narrow.view())[0] == INFINITY);
    CHECK(values_of(broad.view(), full.view())[0] == INFINITY);
  }
}

TEST_CASE("a factor too thin for its square has its divergence from a round Gaussian") {
  const Gaussians<double> thin{
      GAUSSKL_CHOLESKY, 3, {0, 0, 0}, {1, 0, 0, 1, 1e-250, 0, 1, 1, 1e-300}};
  CHECK(kl_sum(thin.view(), standard_normal).value ==
        doctest::Approx(0.5 + 550 * std::log(10)).epsilon(1e-14));
  const Gaussians<double> long_and_thin{
      GAUSSKL_CHOLESKY, 3, {0, 0, 0}, {1, 0, 0, 1, 1e-250, 0, 0, 1e100, 1}};
  CHECK(kl_sum(long_and_thin.view(), standard_normal).value == doctest::Approx(5e199));
}

}  // namespace
}  // namespace gausskl::test
