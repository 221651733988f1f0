#include "support/scenes.h"

namespace gausskl::test {
namespace {

TEST_CASE_TEMPLATE("half-precision inputs give the bits of the same values in float, in every call",
                   Half, float16, bfloat16) {
  Random random(1);
  for (int32_t form = GAUSSKL_VARIANCE; form <= GAUSSKL_UPPER_CHOLESKY; ++form) {
    if (form == GAUSSKL_STANDARD_NORMAL) continue;
    for (const size_t dim : is_full(form) ? std::vector<size_t>{1, 3, 9, 34}
                                          : std::vector<size_t>{1, 7, 32, 101, 2100}) {
      CAPTURE(form);
      CAPTURE(dim);
      const size_t count = dim > 32 ? 3 : 401;
      Gaussians<float> p = ordinary<float>(random, form, dim, count);
      Gaussians<float> q = ordinary<float>(random, form, dim, count);
      p.mean[0] = 1e-6F;
      if (form < GAUSSKL_PRECISION) p.spread[1] = 0;
      const Guarded<Half> mean_p(to_halves<Half>(p.mean), dim, dim % 2);
      const Guarded<Half> spread_p(to_halves<Half>(p.spread), p.length());
      const std::vector<Half> mean_q = to_halves<Half>(q.mean);
      const std::vector<Half> spread_q = to_halves<Half>(q.spread);
      const auto a = batch(form, dim, mean_p.view(), spread_p.view());
      const auto b = batch(form, dim, mean_q, spread_q);

      // Gives the results of `call` on halves, on a mix with float, and on float.
      const auto agree = [&](size_t size, auto call) {
        std::array<std::vector<float>, 3> results;
        results.fill(std::vector<float>(size, -1));
        const bool ok = call(a, b, results[0]).ok() &&
                        call(batch(form, dim, p.mean, spread_p.view()), b, results[1]).ok() &&
                        call(p.view(), q.view(), results[2]).ok();
        return ok && same_bits(results[0], results[2]) && same_bits(results[1], results[2]);
      };
      CHECK(agree(count, [](auto x, auto y, auto& out) { return kl(x, y, out); }));
      CHECK(agree(count, [](auto, auto y, auto& out) { return kl(y, standard_normal, out); }));
      CHECK(agree(count, [](auto x, auto y, auto& out) { return kl(y, x.slice(2, 3), out); }));
      CHECK(agree(count, [](auto x, auto y, auto& out) { return symmetric_kl(x, y, out); }));
      CHECK(agree(p.spread.size(),
                  [](auto x, auto y, auto& out) { return kl_gradient(x, y, {.q_spread = out}); }));
      const size_t few = std::min<size_t>(count, 30);
      CHECK(agree(few * count,
                  [=](auto x, auto y, auto& out) { return pairwise_kl(x.slice(0, few), y, out); }));
      CHECK(agree(few * 2, [=](auto x, auto y, auto& out) {
        std::vector<int64_t> indices(out.size());
        return make_bank(y, Score::item_to_query).value.nearest(x.slice(0, few), 2, out, indices);
      }));
      if (!is_full(form))
        CHECK(agree(count * dim, [](auto x, auto y, auto& out) { return kl_terms(x, y, out); }));
    }
  }
}

TEST_CASE("a float16 log-variance of 12 is finite, and its infinity and NaN are invalid") {
  const std::vector<float16> spreads{{0x4A00}, {0x7C00}, {0x7E00}};
  std::vector<float> out(3);
  const Status status =
      kl(diagonal(1, constant(0.0F), log_variance(spreads)), standard_normal, out);
  CHECK(out[0] == doctest::Approx((std::exp(12.0) - 13) / 2).epsilon(1e-6));
  CHECK(status.code == GAUSSKL_INFINITE_VARIANCE);
  CHECK(status.invalid_count == 2);
  CHECK(kl(diagonal(1, spreads, variance(constant(1.0F))), standard_normal, out).invalid_count ==
        2);
  CHECK(kl(diagonal(1, constant(0.0F), variance(spreads)), standard_normal, out).invalid_count ==
        2);
}

}  // namespace
}  // namespace gausskl::test
