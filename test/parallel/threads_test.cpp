#include "support/checks.h"

namespace gausskl::test {
namespace {

TEST_CASE_TEMPLATE("no result changes with the number of threads", T, float, double) {
  Random random(1);
  for (const auto& [dim, count] : {std::pair<size_t, size_t>{1, 150'001},
                                   {13, 12'000},
                                   {3000, 51},
                                   {140'000, 1},
                                   {70'001, 3}}) {
    CAPTURE(dim);
    Gaussians<T> p = ordinary(random, dim, count).template as<T>(GAUSSKL_LOG_VARIANCE);
    const Gaussians<T> q = ordinary(random, dim, count).template as<T>(GAUSSKL_LOG_VARIANCE);
    std::vector<T> expected_terms(p.mean.size());
    REQUIRE(kl_terms(p.view(), q.view(), expected_terms, {.threads = 1}).ok());
    for (const int threads : {0, 2, 3, 1'000'000}) {
      const Options options{.threads = threads};
      CHECK(same_bits(values_of(p.view(), q.view(), false, options),
                      values_of(p.view(), q.view(), false, {.threads = 1})));
      CHECK(kl_sum(p.view(), q.view(), options).value ==
            kl_sum(p.view(), q.view(), {.threads = 1}).value);
      std::vector<T> terms(p.mean.size());
      REQUIRE(kl_terms(p.view(), q.view(), terms, options).ok());
      CHECK(same_bits(terms, expected_terms));
    }
    p.mean.back() = NAN;
    p.mean[count / 3 * dim] = INFINITY;
    const Status status = kl_sum(p.view(), q.view(), {.threads = 3}).status;
    CHECK(status.code == GAUSSKL_INFINITE_MEAN);
    CHECK(status.first_invalid == count / 3);
    CHECK(status.invalid_count == std::min<size_t>(count, 2));
  }
}

}  // namespace
}  // namespace gausskl::test
