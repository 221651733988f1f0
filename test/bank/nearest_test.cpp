#include <numeric>
#include <thread>

#include "bank/checks.h"

namespace gausskl::test {
namespace {

// By every route: with a bank and without, for one query and for many, on one thread and several.
template <class P, class Q>
void check_routes(const P& queries, const Q& items, Score score, size_t k) {
  const Result<Bank> bank = make_bank(items, score);
  REQUIRE(bank.status.ok());
  const auto expected = brute_force(queries, items, score, k);
  CHECK(from_bank(bank.value, queries, k, {.threads = 1}) == expected);
  auto found = expected;
  std::ranges::fill(found.indices, -7);
  CHECK(nearest(queries, items, score, k, found.values, found.indices).ok());
  CHECK(found == expected);
  for (const size_t query : {size_t{0}, queries.count() - 1}) {
    const auto one = queries.slice(query, query + 1);
    CHECK(from_bank(bank.value, one, k) == brute_force(one, items, score, k));
  }
}

TEST_CASE_TEMPLATE("nearest equals brute force", T, float, double) {
  each_scene<T>(1500, 11, [](const Gaussians<T>& queries, const Gaussians<T>& items, Score score) {
    check_routes(queries.view(), items.view(), score, 10);
  });
}

TEST_CASE_TEMPLATE("nearest equals brute force on a large bank, with any threads", T, float,
                   double) {
  Random random(1);
  const Gaussians<T> items = ordinary<T>(random, GAUSSKL_LOG_VARIANCE, 13, 50'001);
  const Gaussians<T> queries = ordinary<T>(random, GAUSSKL_STDDEV, 13, 53);
  const Result<Bank> bank = make_bank(items.view(), Score::query_to_item, {.threads = 3});
  const auto expected = brute_force(queries.view(), items.view(), Score::query_to_item, 5);
  CHECK(from_bank(bank.value, queries.view(), 5, {.threads = 3}) == expected);
  for (const size_t count : {2, 7}) {
    const auto few = queries.view().slice(0, count);
    CHECK(from_bank(bank.value, few, 5, {.threads = 3}) ==
          brute_force(few, items.view(), Score::query_to_item, 5));
  }

  std::vector<Found<T>> results(4, Found<T>(0));
  {
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (Found<T>& result : results)
      threads.emplace_back([&] { result = from_bank(bank.value, queries.view(), 5); });
  }
  CHECK(std::ranges::count(results, expected) == 4);

  // The filter cannot thin these out, so it rests.
  const Gaussians<T> same = items.repeat(0, 50'001);
  check_routes(queries.view().slice(0, 2), same.view(), Score::symmetric, 3);
}

TEST_CASE("a query in the bank is its own neighbour at exactly zero") {
  Random random(2);
  for (const int32_t form : {GAUSSKL_VARIANCE, GAUSSKL_CHOLESKY}) {
    const auto items = ordinary<float>(random, form, 8, 700);
    const Found<float> found =
        from_bank(make_bank(items.view(), Score::symmetric).value, items.view(), 1);
    std::vector<int64_t> own(700);
    std::iota(own.begin(), own.end(), 0);
    CHECK(found.indices == own);
    CHECK(same_bits(found.values, std::vector<float>(700)));
  }
}

TEST_CASE("any k, any count and any layout") {
  Random random(3);
  const auto items = ordinary<float>(random, GAUSSKL_VARIANCE, 6, 1000);
  const auto queries = ordinary<float>(random, GAUSSKL_VARIANCE, 6, 20);
  for (const size_t k : {0, 1, 33, 250, 999, 1000, 1003})
    check_routes(queries.view(), items.view(), Score::item_to_query, k);
  for (const size_t count : {0, 1, 7, 17, 255, 257})
    check_routes(queries.view(), items.view().slice(0, count), Score::symmetric, 3);
  const std::vector<int64_t> picked = random.indices(900, 1000);
  check_routes(queries.view(), items.view().gather(picked), Score::query_to_item, 4);
  const Guarded<float> means(items.mean, 6, 3);
  const std::span<const float> row(items.spread.data(), 6);
  check_routes(queries.view(), diagonal(6, means.view(), stddev(shared(row))), Score::query_to_item,
               4);
  check_routes(queries.view(), diagonal(6, items.mean, stddev(constant(2.0F))), Score::symmetric,
               4);
  check_routes(ordinary<float>(random, GAUSSKL_COVARIANCE, 6, 20).view(), items.view(),
               Score::query_to_item, 4);
}

TEST_CASE_TEMPLATE("items sorted from worst to best, in runs of ties", T, float, double) {
  for (const size_t dim : {1, 4}) {
    Gaussians<T> items{GAUSSKL_VARIANCE, dim, {}, std::vector<T>(9000 * dim, 1)};
    for (size_t i = 0; i < 9000 * dim; ++i)
      items.mean.push_back(static_cast<T>(300 - static_cast<int>(i / dim / 30)));
    const Gaussians<T> queries = items.take({8999, 0, 4500, 8000, 8500, 8900, 100});
    for (const size_t k : {1, 10, 45})
      check_routes(queries.view(), items.view(), Score::query_to_item, k);
  }
}

TEST_CASE("invalid queries and items are reported and never returned") {
  Random random(4);
  auto items = ordinary<float>(random, GAUSSKL_VARIANCE, 8, 2000);
  auto queries = ordinary<float>(random, GAUSSKL_VARIANCE, 8, 12);
  const Result<Bank> bank = make_bank(items.view(), Score::query_to_item);
  queries.spread[5 * 8 + 2] = -1;
  Found<float> found(12 * 3);
  Status status = bank.value.nearest(queries.view(), 3, found.values, found.indices);
  CHECK(found == brute_force(queries.view(), items.view(), Score::query_to_item, 3));
  CHECK(found.indices[5 * 3] == -1);
  CHECK(status.code == GAUSSKL_NEGATIVE_SPREAD);
  CHECK(status.first_invalid == 5);
  CHECK(status.invalid_count == 1);

  items.mean[1900 * 8] = NAN;
  status =
      nearest(queries.view(), items.view(), Score::query_to_item, 3, found.values, found.indices);
  CHECK(found == brute_force(queries.view(), items.view(), Score::query_to_item, 3));
  CHECK(status.operand == GAUSSKL_P);
  CHECK(status.invalid_count == 2);

  const Result<Bank> failed = make_bank(items.view(), Score::query_to_item);
  CHECK(failed.status.code == GAUSSKL_NAN_INPUT);
  CHECK(failed.status.first_invalid == 1900);
  CHECK(failed.value.nearest(queries.view(), 3, found.values, found.indices).code ==
        GAUSSKL_NULL_POINTER);
}

TEST_CASE("shards merge to the result on the whole") {
  Random random(5);
  auto items = ordinary<float>(random, GAUSSKL_PRECISION, 16, 1000);
  items = items.take(random.indices(3000, 1000));
  const auto query = ordinary<float>(random, GAUSSKL_PRECISION, 16, 1);
  std::vector<std::pair<float, int64_t>> merged;
  for (const auto& [begin, end] : {std::pair<size_t, size_t>{0, 7}, {7, 1234}, {1234, 3000}}) {
    const Found<float> part = from_bank(
        make_bank(items.view().slice(begin, end), Score::symmetric).value, query.view(), 7);
    for (size_t i = 0; i < 7; ++i)
      merged.emplace_back(part.values[i], part.indices[i] + static_cast<int64_t>(begin));
  }
  std::ranges::sort(merged);
  const Found<float> whole =
      from_bank(make_bank(items.view(), Score::symmetric).value, query.view(), 7);
  for (size_t i = 0; i < 7; ++i) CHECK(merged[i] == std::pair(whole.values[i], whole.indices[i]));
}

}  // namespace
}  // namespace gausskl::test
