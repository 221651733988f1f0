#include "support/scenes.h"

namespace gausskl::test {
namespace {

// The reference is slow, so it checks a seeded sample and each row's smallest and least agreeing
// scores.
template <class T>
double worst_score_excess(const Gaussians<T>& queries, const Gaussians<T>& items, Score score,
                          const std::vector<T>& matrix) {
  Random random(1);
  double worst = 0;
  for (size_t query = 0; query < queries.count(); query += 1 + queries.count() / 12) {
    const T* row = &matrix[query * items.count()];
    const std::vector<T> paired = paired_row(queries.view(), query, items.view(), score);
    const auto gap = [&](size_t i) {
      return row[i] == paired[i]  ? 0
             : std::isnan(row[i]) ? INFINITY
                                  : std::abs(row[i] / paired[i] - 1);
    };
    size_t furthest = 0;
    for (size_t i = 0; i < items.count(); ++i) furthest = gap(i) > gap(furthest) ? i : furthest;
    const auto smallest = static_cast<size_t>(std::min_element(row, row + items.count()) - row);
    for (const size_t item : {furthest, smallest, random.below(items.count())}) {
      Exact exact = score == Score::item_to_query
                        ? exact_kl(items, item, queries, query)
                        : exact_kl(queries, query, items, item, score == Score::symmetric);
      exact.bound = std::max(exact.bound, 256 * std::numeric_limits<T>::epsilon() * exact.value);
      // A point against a full Gaussian has no dense reference.
      if (!(std::isinf(paired[item]) && row[item] == paired[item]))
        worst = std::max(worst, exact.excess(row[item]));
    }
  }
  return worst;
}

TEST_CASE_TEMPLATE("all-pairs scores meet their bound, with any threads", T, float, double) {
  each_scene<T>(301, 35, [](const Gaussians<T>& queries, const Gaussians<T>& items, Score score) {
    std::vector<T> matrix(queries.count() * items.count(), -1);
    REQUIRE(
        make_bank(items.view(), score).value.scores(queries.view(), matrix, {.threads = 1}).ok());
    CHECK(worst_score_excess(queries, items, score, matrix) <= 1);
    if (score == Score::item_to_query) return;
    const Guarded<T> out(std::vector<T>(matrix.size()), items.count(), 3, true);
    REQUIRE((score == Score::symmetric
                 ? pairwise_symmetric_kl(queries.view(), items.view(), out.view(), {.threads = 3})
                 : pairwise_kl(queries.view(), items.view(), out.view(), {.threads = 3}))
                .ok());
    CHECK(same_bits(out.contents(), matrix));
  });
}

TEST_CASE_TEMPLATE("long rows of equal terms do not drift", T, float, double) {
  Random random(2);
  for (const size_t dim : {100, 512, 2000}) {
    const Moments one = Moments(1, 96).moved(random, 1, 1);
    Moments repeated(dim, 96);
    for (size_t i = 0; i < dim * 96; ++i) {
      repeated.mean[i] = one.mean[i / dim];
      repeated.log_variance[i] = one.log_variance[i / dim];
    }
    const Gaussians<T> g = repeated.as<T>(dim == 512 ? GAUSSKL_LOG_VARIANCE : GAUSSKL_VARIANCE);
    std::vector<T> matrix(96 * 96);
    REQUIRE(pairwise_kl(g.view(), g.view(), matrix).ok());
    CHECK(worst_score_excess(g, g, Score::query_to_item, matrix) <= 1);
    for (size_t i = 0; i < 96; ++i) CHECK(matrix[i * 97] == 0);
  }
}

TEST_CASE("near neighbours far from the rest do not cancel") {
  std::vector<float> means(4 * 200);
  means[0] = 10000;
  means[4] = 10001;
  const auto g = diagonal(4, means, variance(constant(1.0F)));
  std::vector<float> matrix(200 * 200);
  REQUIRE(pairwise_kl(g, g, matrix).ok());
  CHECK(matrix[1] == 0.5F);
}

TEST_CASE("any shape of matrix, with NaN for the rows and columns of invalid Gaussians") {
  Random random(3);
  for (const auto& [rows, columns] :
       {std::pair<size_t, size_t>{2, 300}, {300, 2}, {9, 9}, {130, 1700}, {1700, 50}}) {
    auto p = ordinary<float>(random, GAUSSKL_STDDEV, 40, rows);
    auto q = ordinary<float>(random, GAUSSKL_STDDEV, 40, columns);
    std::vector<float> matrix(rows * columns, -1);
    REQUIRE(pairwise_kl(p.view(), q.view(), matrix).ok());
    CHECK(worst_score_excess(p, q, Score::query_to_item, matrix) <= 1);
    p.spread.back() = -1;
    q.mean[0] = NAN;
    const Status status = pairwise_kl(p.view(), q.view(), matrix);
    CHECK(status.code == GAUSSKL_NEGATIVE_SPREAD);
    CHECK(status.first_invalid == rows - 1);
    CHECK(status.invalid_count == 2);
    size_t wrong = 0;
    for (size_t i = 0; i < matrix.size(); ++i)
      wrong += std::isnan(matrix[i]) != (i / columns == rows - 1 || i % columns == 0);
    CHECK(wrong == 0);
  }
}

}  // namespace
}  // namespace gausskl::test
