// Arrays with gaps between their elements, or of two types, give the bits of packed ones.
#include "support/gradients.h"
#include "support/rearranged.h"

namespace gausskl::test {
namespace {

TEST_CASE_TEMPLATE("every order of inputs and outputs gives the same values, terms and gradients",
                   T, float, double) {
  Random random(1);
  for (int trial = 0; trial < 260; ++trial) {
    const bool full = trial % 6 == 5;
    const size_t dim = 1 + random.below(full              ? 18
                                        : trial % 13 == 0 ? 2500
                                        : trial % 2 == 0  ? 20
                                                          : 140);
    const size_t count = 1 + random.below(full || dim > 140 ? 40 : trial % 5 == 0 ? 700 : 70);
    const int32_t form = full ? kFullForms[random.below(4)] : kDiagonalForms[random.below(6)];
    std::array sides{
        ordinary<T>(random, form, dim, count),
        ordinary<T>(random, random.below(5) == 0 ? kDiagonalForms[random.below(6)] : form, dim,
                    count)};
    if (trial % 3 == 0)
      sides[0].spread[random.below(sides[0].spread.size())] = trial % 2 == 0 ? NAN : 0;
    CAPTURE(trial);
    const bool is_uniform = trial % 4 != 0;
    const auto common = static_cast<Order>(1 + random.below(4));
    const size_t group = 1 + random.below(60);
    const auto rearranged = [&](const std::vector<T>& values) {
      return Rearranged<T>(values, values.size() / count,
                           is_uniform ? common : static_cast<Order>(random.below(5)), group);
    };
    const std::array in{rearranged(sides[0].mean), rearranged(sides[0].spread),
                        rearranged(sides[1].mean), rearranged(sides[1].spread)};
    const auto p = batch(sides[0].form, dim, in[0].view(), in[1].view());
    const auto q = batch(sides[1].form, dim, in[2].view(), in[3].view());

    const auto agree = [&](size_t size, auto call) {
      std::vector<T> expected(size);
      Rearranged<T> out = rearranged(expected);
      const Status plain = call(sides[0].view(), sides[1].view(), expected);
      const Status status = call(p, q, out.output());
      return plain.written() && status.code == plain.code &&
             status.invalid_count == plain.invalid_count &&
             status.first_invalid == plain.first_invalid && same_bits(out.contents(), expected);
    };
    CHECK(agree(count, [](auto a, auto b, auto&& out) { return kl(a, b, out); }));
    CHECK(agree(count, [](auto a, auto, auto&& out) { return kl(a, standard_normal, out); }));
    CHECK(agree(count, [](auto a, auto b, auto&& out) { return symmetric_kl(a, b, out); }));
    CHECK(agree(count,
                [&](auto a, auto b, auto&& out) { return kl(a, b.slice(count - 1, count), out); }));
    CHECK(agree(count, [](auto a, auto b, auto&& out) { return kl(a.slice(0, 1), b, out); }));
    if (!full)
      CHECK(agree(count * dim, [](auto a, auto b, auto&& out) { return kl_terms(a, b, out); }));
    const std::vector<T> weights(sides[1].mean.begin(),
                                 sides[1].mean.begin() + static_cast<ptrdiff_t>(count));
    CHECK(agree(sides[0].spread.size(), [&](auto a, auto b, auto&& out) {
      return kl_gradient(a, b, weights, {.p_spread = out});
    }));
    CHECK(agree(count * dim, [&](auto a, auto b, auto&& out) {
      return symmetric_kl_gradient(a, b.slice(0, 1), {.p_mean = out});
    }));

    const size_t cut = random.below(count);
    const std::vector<int64_t> picks = random.indices(25, count);
    const auto sum = [](const auto& a, const auto& b) { return std::vector{kl_sum(a, b).value}; };
    const auto summed_gradient = [&](const auto& a, const auto& b) {
      std::vector<T> out(dim);
      CHECK(kl_gradient(a, b.slice(0, 1), {.q_mean = out}).written());
      return out;
    };
    CHECK(same_bits(sum(p.slice(cut, count), q.slice(cut, count)),
                    sum(sides[0].view().slice(cut, count), sides[1].view().slice(cut, count))));
    CHECK(same_bits(sum(p.gather(picks), q.gather(picks)),
                    sum(sides[0].take(picks).view(), sides[1].take(picks).view())));
    CHECK(same_bits(summed_gradient(p, q), summed_gradient(sides[0].view(), sides[1].view())));
  }
}

TEST_CASE("one variance for each Gaussian is read with an element stride of 0") {
  const std::vector<float> mean{1, 0, 3, 4, 0, 2};
  const std::vector<float> stddevs{1, 5, 2};
  const auto q = diagonal(2, constant(0.0F), stddev(strided(stddevs.data(), 3, {1, 0})));
  const auto p = diagonal(2, mean, stddev(strided(stddevs.data(), 3, {1, 0})));
  CHECK(values_of(p, q) == std::vector<float>{0.5, 0.5, 0.5});
  std::vector<float> out(6);
  CHECK(kl_terms(p, q, strided(out.data(), 3, {2, 0})).code == GAUSSKL_OUTPUT_SIZE);
  CHECK(kl_terms(p, q, strided(out.data(), 3, {1, 1})).code == GAUSSKL_OUTPUT_SIZE);
  CHECK(kl_terms(p, q, strided(out.data(), 3, {1, PTRDIFF_MAX / 2})).code == GAUSSKL_TOO_LARGE);
}

TEST_CASE("in C, float arrays beside double ones are computed in double") {
  Random random(2);
  for (const auto& [form, dim] : {std::pair<int32_t, size_t>{GAUSSKL_STDDEV, 5},
                                  {GAUSSKL_LOG_VARIANCE, 90},
                                  {GAUSSKL_COVARIANCE, 3}}) {
    const auto p = ordinary<float>(random, form, dim, 50);
    const auto q = ordinary<double>(random, form, dim, 50);
    const Gaussians<double> wide{
        form, dim, {p.mean.begin(), p.mean.end()}, {p.spread.begin(), p.spread.end()}};
    std::vector<double> values(50);
    const std::array sides{p.view().raw(), q.view().raw()};
    const gausskl_output out{values.data(), GAUSSKL_FLOAT64, GAUSSKL_PACKED, 50, 0};
    REQUIRE(gausskl_kl(&sides[0], &sides[1], &out, nullptr).code == GAUSSKL_OK);
    CHECK(same_bits(values, values_of(wide.view(), q.view())));
  }
}

}  // namespace
}  // namespace gausskl::test
