// Small calls take no plan, yet give what the same pairs give in a large batch.
#include <numeric>

#include "support/checks.h"
#include "support/full_gaussians.h"

namespace gausskl::test {
namespace {

constexpr size_t kLarge = detail::kMostDirectPairs + 2;

// Every third pair is close, so that neighbours take different tiers.
template <class T>
std::array<Gaussians<T>, 2> far_and_close(int32_t p_form, int32_t q_form, size_t dim) {
  Random random(dim);
  const auto from = [&](const auto& start) {
    const auto p = start.moved(random, 1, 0.5);
    auto q = p.moved(random, 1, 0.5);
    auto close = p.moved(random, 1e-3, 1e-3);
    for (size_t i = 0; i < 2; ++i) {
      const size_t length = q.arrays()[i]->size() / kLarge;
      for (size_t row = 1; row < kLarge; row += 3)
        std::copy_n(&(*close.arrays()[i])[row * length], length, &(*q.arrays()[i])[row * length]);
    }
    return std::array{p.template as<T>(p_form), q.template as<T>(q_form)};
  };
  return is_full(p_form) || is_full(q_form) ? from(Factors(dim, kLarge))
                                            : from(Moments(dim, kLarge));
}

template <class B>
B last(const B& batch, size_t count) {
  if constexpr (std::is_same_v<B, StandardNormal>) {
    return batch;
  } else {
    return batch.count() == 1 ? batch : batch.slice(kLarge - count, kLarge);
  }
}

// Returns the first count from 1 to 64 whose results or status differ, or 0.
template <class P, class Q>
size_t first_wrong_count(const P& p, const Q& q, bool symmetric) {
  using T = detail::Value<P, Q>;
  const auto run = [&](size_t count, std::vector<T>& out) {
    out.assign(count, -1);
    return symmetric ? symmetric_kl(last(p, count), last(q, count), out)
                     : kl(last(p, count), last(q, count), out);
  };
  std::vector<T> all;
  std::vector<T> some;
  REQUIRE(run(kLarge, all).written());
  for (size_t count = 1; count <= 64; ++count) {
    const std::vector<T> expected(all.end() - static_cast<ptrdiff_t>(count), all.end());
    const Status status = run(count, some);
    const auto invalid = std::ranges::count_if(expected, [](T value) { return std::isnan(value); });
    if (!same_bits(some, expected) || status.invalid_count != static_cast<size_t>(invalid))
      return count;
    if (count > 3 && count % 15 != 0) continue;
    const Result<double> sum = symmetric ? symmetric_kl_sum(last(p, count), last(q, count))
                                         : kl_sum(last(p, count), last(q, count));
    const double added = std::accumulate(expected.begin(), expected.end(), 0.0);
    const bool agrees = invalid != 0
                            ? std::isnan(sum.value)
                            : sum.value == added || std::abs(sum.value - added) < 1e-14 * added;
    if (!agrees || sum.status.code != status.code) return count;
  }
  return 0;
}

template <class T>
void check_every_layout(const Gaussians<T>& p, const Gaussians<T>& q) {
  CAPTURE(p.form);
  CAPTURE(q.form);
  CAPTURE(p.dim);
  // Packed up to an unreadable page, and then as misaligned fields of structs.
  for (const size_t gap : {0, 5}) {
    const std::array<Guarded<T>, 4> arrays{{{p.mean, p.dim, gap},
                                            {p.spread, p.length(), gap},
                                            {q.mean, q.dim, gap},
                                            {q.spread, q.length(), gap}}};
    const auto p_view = batch(p.form, p.dim, arrays[0].view(), arrays[1].view());
    const auto q_view = batch(q.form, q.dim, arrays[2].view(), arrays[3].view());
    const std::vector<T> one_spread = q.take({0}).spread;
    const std::vector<T> one_p_spread = p.take({0}).spread;
    const std::vector<int64_t> indices = Random(1).indices(kLarge, kLarge);
    for (const bool symmetric : {false, true}) {
      CAPTURE(gap);
      CAPTURE(symmetric);
      CHECK(first_wrong_count(p_view, q_view, symmetric) == 0);
      CHECK(first_wrong_count(p_view, q_view.slice(kLarge - 1, kLarge), symmetric) == 0);
      CHECK(first_wrong_count(p_view, standard_normal, symmetric) == 0);
      if (gap != 0) continue;
      CHECK(first_wrong_count(p_view, q_view.gather(indices), symmetric) == 0);
      CHECK(first_wrong_count(batch(p.form, p.dim, p.mean, shared(one_p_spread)),
                              batch(q.form, q.dim, q.mean, shared(one_spread)), symmetric) == 0);
      CHECK(first_wrong_count(p_view.slice(0, 1), q_view, symmetric) == 0);
      CHECK(first_wrong_count(standard_normal, q_view, symmetric) == 0);
      CHECK(first_wrong_count(p_view, batch(q.form, q.dim, q.mean, shared(one_spread)),
                              symmetric) == 0);
    }
  }
}

template <class T>
void check_forms(int32_t p_form, int32_t q_form, std::initializer_list<size_t> dims) {
  for (const size_t dim : dims) {
    const auto [p, q] = far_and_close<T>(p_form, q_form, dim);
    check_every_layout(p, q);
  }
}

TEST_CASE_TEMPLATE("small calls: diagonal pairs have the bits of a large batch", T, float, double) {
  for (const int32_t form : kDiagonalForms)
    check_forms<T>(form, form,
                   {1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 24, 32, 33, 48, 63, 64, 81, 128, 150});
  check_forms<T>(GAUSSKL_STDDEV, GAUSSKL_LOG_VARIANCE, {1, 3, 16, 21, 64});
  check_forms<T>(GAUSSKL_VARIANCE, GAUSSKL_PRECISION, {2, 13, 70});
  check_forms<T>(GAUSSKL_VARIANCE, GAUSSKL_VARIANCE, {512, 513, 1024, 1025});
}

TEST_CASE_TEMPLATE("small calls: full pairs have the bits of a large batch", T, float, double) {
  for (const int32_t form : kFullForms) check_forms<T>(form, form, {1, 2, 3, 4, 6, 9});
  check_forms<T>(GAUSSKL_COVARIANCE, GAUSSKL_VARIANCE, {3, 8});
  check_forms<T>(GAUSSKL_CHOLESKY, GAUSSKL_PRECISION_MATRIX, {3});
}

TEST_CASE_TEMPLATE("small calls: so do invalid, degenerate and extreme ones", T, float, double) {
  using Limits = std::numeric_limits<T>;
  for (const int32_t form :
       {GAUSSKL_VARIANCE, GAUSSKL_LOG_STDDEV, GAUSSKL_SOFTPLUS_STDDEV, GAUSSKL_COVARIANCE}) {
    for (const size_t dim : {3, is_full(form) ? 2 : 67}) {
      for (const T odd : {Limits::quiet_NaN(), Limits::infinity(), Limits::max(),
                          Limits::denorm_min(), T{0}, T{-1}}) {
        for (size_t input = 0; input < 4; ++input) {
          auto sides = far_and_close<T>(form, form, dim);
          (input % 2 == 0 ? sides[input / 2].mean : sides[input / 2].spread).back() = odd;
          CAPTURE(form);
          CAPTURE(odd);
          CAPTURE(input);
          CHECK(first_wrong_count(sides[0].view(), sides[1].view(), input == 1) == 0);
        }
      }
    }
  }
}

TEST_CASE_TEMPLATE("small calls: so do a few hundred short pairs", T, float, double) {
  std::vector<int64_t> each(kLarge);
  std::iota(each.begin(), each.end(), 0);
  for (const int32_t form : kDiagonalForms) {
    for (const size_t dim : {1, 3, 13, 23}) {
      // Gathering so many takes a plan.
      const auto [p, q] = far_and_close<T>(form, form, dim);
      CHECK(same_bits(values_of(p.view(), q.view()), values_of(p.view().gather(each), q.view())));
      CHECK(same_bits(values_of(p.view(), standard_normal),
                      values_of(p.view().gather(each), standard_normal)));
    }
  }
}

TEST_CASE("small calls: so do half-precision ones") {
  for (const int32_t form : {GAUSSKL_STDDEV, GAUSSKL_LOG_VARIANCE, GAUSSKL_SOFTPLUS_STDDEV}) {
    for (const size_t dim : {1, 5, 20, 70}) {
      auto [p, q] = far_and_close<float>(form, form, dim);
      const std::array halves{to_halves<bfloat16>(p.mean), to_halves<bfloat16>(p.spread),
                              to_halves<bfloat16>(q.mean), to_halves<bfloat16>(q.spread)};
      const auto half_p = batch(form, dim, halves[0], halves[1]);
      for (const bool symmetric : {false, true}) {
        CHECK(first_wrong_count(half_p, batch(form, dim, halves[2], halves[3]), symmetric) == 0);
        CHECK(first_wrong_count(half_p, q.view(), symmetric) == 0);
        CHECK(first_wrong_count(half_p, standard_normal, symmetric) == 0);
      }
    }
  }
}

TEST_CASE_TEMPLATE("small calls: so do terms and gradients", T, float, double) {
  for (const int32_t form : kDiagonalForms) {
    for (const size_t dim : {1, 3, 8, 21}) {
      const auto sides = far_and_close<T>(form, form, dim);
      // So many that no instruction set takes them as one run.
      const std::vector<int64_t> repeats = Random(2).indices(1100, kLarge);
      const Gaussians<T> p = sides[0].take(repeats);
      const Gaussians<T> q = sides[1].take(repeats);
      const std::vector<T> weights(repeats.begin(), repeats.end());
      const auto results = [&](size_t count, const auto& other) {
        std::vector<std::vector<T>> out(3, std::vector<T>(count * dim, -1));
        const auto some = p.view().slice(0, count);
        CHECK(kl_terms(some, other, out[0]).ok());
        CHECK(kl_gradient(some, other, std::span(weights).first(count),
                          {.p_mean = out[1], .p_spread = out[2]})
                  .ok());
        return out;
      };
      const std::array all{results(p.count(), q.view()), results(p.count(), standard_normal)};
      for (const size_t count : {1, 2, 5, 16, 23}) {
        const std::array few{results(count, q.view().slice(0, count)),
                             results(count, standard_normal)};
        for (size_t i = 0; i < 6; ++i) {
          const T* first = all[i / 3][i % 3].data();
          CHECK(same_bits(few[i / 3][i % 3], {first, first + count * dim}));
        }
      }
    }
  }
}

// Three pairs of dim 2, against the standard normal.
struct DirectCall {
  std::array<float, 15> memory{1, 0, 3, 4, 0, 2, 1, 1, 1, 1, 1, 1};
  gausskl_pairs pairs{GAUSSKL_FLOAT32,
                      GAUSSKL_STDDEV,
                      GAUSSKL_STANDARD_NORMAL,
                      2,
                      3,
                      {memory.data(), 8},
                      {&memory[6], 8},
                      {},
                      {}};
  float* out = &memory[12];
};

TEST_CASE("the direct C calls compute, at any count and stride") {
  DirectCall call;
  REQUIRE(gausskl_direct_kl(&call.pairs, call.out).code == GAUSSKL_OK);
  CHECK(std::ranges::equal(std::span(call.out, 3), std::array{0.5F, 12.5F, 2.0F}));
  call.pairs.p_mean = {&call.memory[4], -8};
  REQUIRE(gausskl_direct_symmetric_kl(&call.pairs, call.out).code == GAUSSKL_OK);
  CHECK(std::ranges::equal(std::span(call.out, 3), std::array{4.0F, 25.0F, 1.0F}));

  double sum = -1;
  call.pairs.p_mean.stride = call.pairs.p_spread.stride = 0;
  for (const size_t count : {0, 1, 100, 100'000}) {
    call.pairs.count = count;
    CHECK(gausskl_direct_kl_sum(&call.pairs, &sum).code == GAUSSKL_OK);
    CHECK(sum == 2.0 * static_cast<double>(count));
    CHECK(gausskl_direct_symmetric_kl_sum(&call.pairs, &sum).code == GAUSSKL_OK);
    CHECK(sum == 4.0 * static_cast<double>(count));
  }
}

TEST_CASE("the direct C calls check what the others do") {
  for (const size_t count : {1, 3}) {
    const auto code_after = [count](auto spoil) {
      DirectCall call;
      call.pairs.count = count;
      spoil(call);
      return gausskl_direct_kl(&call.pairs, call.out).code;
    };
    using Call = DirectCall;
    CHECK(code_after([](Call& c) { c.out = nullptr; }) == GAUSSKL_NULL_POINTER);
    CHECK(code_after([](Call& c) { c.pairs.p_mean.data = nullptr; }) == GAUSSKL_NULL_POINTER);
    CHECK(code_after([](Call& c) { c.pairs.q_form = GAUSSKL_STDDEV; }) == GAUSSKL_NULL_POINTER);
    CHECK(code_after([](Call& c) { c.pairs.type = 0; }) == GAUSSKL_BAD_ENUM);
    CHECK(code_after([](Call& c) { c.pairs.type = GAUSSKL_FLOAT16; }) == GAUSSKL_TYPE_MISMATCH);
    for (const int32_t form : {-1, 0, 12, 16, 33})
      CHECK(code_after([form](Call& c) { c.pairs.p_form = form; }) == GAUSSKL_BAD_ENUM);
    CHECK(code_after([](Call& c) { c.pairs.p_form = GAUSSKL_STANDARD_NORMAL; }) == GAUSSKL_BAD_DIM);
    CHECK(code_after([](Call& c) { c.pairs.dim = 0; }) == GAUSSKL_BAD_DIM);
    CHECK(code_after([](Call& c) { c.pairs.dim = (size_t{1} << 62) + 2; }) == GAUSSKL_TOO_LARGE);
    CHECK(code_after([](Call& c) { c.out = &c.memory[1]; }) == GAUSSKL_OVERLAP);
    CHECK(code_after([count](Call& c) { c.out = &c.memory[5 + 2 * count]; }) == GAUSSKL_OVERLAP);
    CHECK(code_after([](Call& c) { c.memory[7] = -1; }) == GAUSSKL_NEGATIVE_SPREAD);
  }
  DirectCall call;
  call.pairs.p_spread.stride = PTRDIFF_MIN;
  CHECK(gausskl_direct_kl(&call.pairs, call.out).code == GAUSSKL_TOO_LARGE);
  double sum = 0;
  CHECK(gausskl_direct_kl(nullptr, call.out).code == GAUSSKL_NULL_POINTER);
  CHECK(gausskl_direct_kl_sum(&call.pairs, nullptr).code == GAUSSKL_NULL_POINTER);
  CHECK(gausskl_direct_kl_sum(nullptr, &sum).code == GAUSSKL_NULL_POINTER);
  CHECK(std::isnan(sum));
}

}  // namespace
}  // namespace gausskl::test
