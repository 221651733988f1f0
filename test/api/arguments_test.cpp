#include <string>

#include "support/checks.h"

namespace gausskl::test {
namespace {

using Floats = std::vector<float>;

template <class A>
concept MakesSpread = requires { variance(std::declval<A>()); };
template <class M, class S>
concept MakesBatch = requires(S spread) { diagonal(1, std::declval<M>(), variance(spread)); };
template <class A>
concept MakesShared = requires { shared(std::declval<A>()); };
template <class P, class Q, class Out>
concept MakesCall = requires(P p, Q q) { kl(p, q, std::declval<Out>()); };
template <class I>
concept Gathers = requires(Batch<float, Shape::diagonal> p) { p.gather(std::declval<I>()); };
using FloatBatch = Batch<float, Shape::diagonal>;

static_assert(MakesSpread<const Floats&> && MakesSpread<std::span<const float>>);
static_assert(!MakesSpread<Floats> && !MakesSpread<std::array<float, 2>> && !MakesShared<Floats>);
static_assert(!MakesSpread<std::vector<int>&> && !MakesBatch<Floats, Floats>);
static_assert(MakesBatch<std::vector<float16>&, Floats> &&
              !MakesBatch<std::vector<double>&, Floats>);
static_assert(MakesCall<FloatBatch, StandardNormal, std::span<float>>);
static_assert(!MakesCall<FloatBatch, Batch<double, Shape::diagonal>, Floats&>);
static_assert(!MakesCall<FloatBatch, FloatBatch, std::vector<double>&>);
static_assert(!MakesCall<FloatBatch, FloatBatch, const Floats&> &&
              !MakesCall<FloatBatch, FloatBatch, Floats>);
static_assert(Gathers<std::vector<int>&> && !Gathers<std::vector<int>> && !Gathers<Floats&>);

TEST_CASE("a bad call names its cause and writes nothing") {
  const Floats six(6, 1);
  const Floats four(4, 1);
  const Floats five(5, 1);
  const auto good = diagonal(2, six, variance(six));
  const auto refuses = [](const auto& p, const auto& q, int32_t code, const Options& options = {}) {
    Floats out(3, -1);
    const Status status = kl(p, q, out, options);
    CHECK(status.code == code);
    CHECK(!status.written());
    CHECK(std::string(status.message()) != gausskl_message(-1));
    CHECK(out == Floats(3, -1));
  };
  refuses(diagonal(0, six, variance(six)), good, GAUSSKL_BAD_DIM);
  refuses(diagonal(3, six, variance(six)), good, GAUSSKL_DIM_MISMATCH);
  refuses(diagonal(2, five, variance(five)), good, GAUSSKL_PARTIAL_ROW);
  refuses(diagonal(2, five, variance(five)).slice(0, 1), good, GAUSSKL_PARTIAL_ROW);
  refuses(diagonal(2, six, variance(shared(four))), good, GAUSSKL_PARTIAL_ROW);
  refuses(diagonal(2, six, variance(four)), good, GAUSSKL_COUNT_MISMATCH);
  refuses(diagonal(2, six, variance(four)).slice(0, 1), good, GAUSSKL_COUNT_MISMATCH);
  refuses(diagonal(2, six, variance(std::span(six).first(2))), good, GAUSSKL_COUNT_MISMATCH);
  refuses(good, good.slice(0, 2), GAUSSKL_COUNT_MISMATCH);
  refuses(good.slice(0, 2), good.slice(0, 2), GAUSSKL_OUTPUT_SIZE);
  refuses(good.slice(1, 4), good, GAUSSKL_INDEX_OUT_OF_RANGE);
  refuses(good, good.slice(2, 1), GAUSSKL_INDEX_OUT_OF_RANGE);
  for (const int index : {-1, 3}) {
    const std::array indices{0, index, 1};
    refuses(good.gather(indices), good, GAUSSKL_INDEX_OUT_OF_RANGE);
    refuses(good.gather(indices).gather(indices), good, GAUSSKL_NESTED_GATHER);
  }
  const float* null = nullptr;
  refuses(diagonal(2, rows(null, 3, elements(2)), variance(six)), good, GAUSSKL_NULL_POINTER);
  refuses(diagonal(2, rows(six.data(), 3, elements(PTRDIFF_MAX / 2)), variance(six)), good,
          GAUSSKL_TOO_LARGE);
  refuses(diagonal(2, rows(six.data(), SIZE_MAX, bytes(0)), variance(six)), good,
          GAUSSKL_TOO_LARGE);
  refuses(full(4097, six, covariance(six)), good, GAUSSKL_BAD_DIM);
  refuses(good, good, GAUSSKL_BAD_THREADS, {.threads = -1});
}

TEST_CASE("no Gaussians is a success") {
  Floats none;
  const Floats one(3, 1);
  const auto empty = diagonal(3, none, variance(none));
  const auto single = diagonal(3, shared(one), variance(constant(1.0F)));
  CHECK(kl(empty, empty, none).ok());
  CHECK(kl(single, empty, none).ok());
  CHECK(kl_terms(single.slice(1, 1), standard_normal, none).ok());
  const Result<double> sum = kl_sum(empty, standard_normal);
  CHECK(sum.status.ok());
  CHECK(sum.value == 0);
}

TEST_CASE("a batch of only broadcast arrays is one Gaussian, which can be gathered") {
  const auto p = diagonal(4, constant(1.0F), variance(constant(1.0F)));
  const std::array<size_t, 3> zeros{};
  const std::array<size_t, 1> one{1};
  CHECK(values_of(p, standard_normal) == Floats{2});
  CHECK(values_of(p.gather(zeros), standard_normal) == Floats{2, 2, 2});
  CHECK(kl_sum(p.gather(one), standard_normal).status.code == GAUSSKL_INDEX_OUT_OF_RANGE);
}

}  // namespace
}  // namespace gausskl::test
