#include "bank/checks.h"

namespace gausskl::test {
namespace {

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

template <class T>
void check_symmetry(const Gaussians<T>& g) {
  const size_t count = g.count();
  const std::vector<T> matrix = all_pairs(g.view(), g.view(), Score::symmetric, {.threads = 1});
  CHECK(same_bits(matrix, transposed(matrix, count)));
  size_t nonzero = 0;
  for (size_t i = 0; i < count; ++i) nonzero += matrix[i * (count + 1)] != 0 ? 1 : 0;
  CHECK(nonzero == 0);

  const Guarded<T> means(g.mean, g.dim, 5);
  CHECK(same_bits(matrix, all_pairs(g.view(), batch(g.form, g.dim, means.view(), g.spread),
                                    Score::symmetric, {.threads = 3})));
  std::vector<T> own(matrix.size());
  REQUIRE(make_bank(g.view(), Score::symmetric).value.scores(g.view(), own).ok());
  CHECK(same_bits(matrix, own));
}

TEST_CASE_TEMPLATE("the symmetric scores of a batch with itself are exactly symmetric", T, float,
                   double) {
  each_scene<T>(261, 9, [](const Gaussians<T>& few, const Gaussians<T>& many, Score score) {
    check_symmetry(score == Score::symmetric ? few : many);
  });
}

// Each Gaussian is a few steps, of any size, from one of a few others. So many scores lie just
// above their floors, where a product has the least accuracy to spare.
template <class Source>
Source graded_clusters(Random& random, Source centres) {
  repeat_rows(centres, 4);
  Source source = centres;
  for (int level = 0; level < 8; ++level) {
    const double step = std::pow(0.6, level);
    Source moved = centres.moved(random, step, step / 2);
    for (size_t array = 0; array < 2; ++array) {
      const size_t length = source.arrays()[array]->size() / 8;
      std::copy_n(moved.arrays()[array]->data() + level * length, length,
                  source.arrays()[array]->data() + level * length);
    }
  }
  return source;
}

TEST_CASE_TEMPLATE("scores near their floors meet the bound", T, float, double) {
  const char* given = std::getenv("GAUSSKL_TEST_ROUNDS");
  const int rounds = 12 * (given != nullptr ? std::atoi(given) : 1);
  Random random(6);
  double worst = 0;
  for (int round = 0; round < rounds; ++round) {
    const bool full = round % 2 == 1;
    const size_t dim = full ? 2 + random.below(7) : 4 + random.below(60);
    const double mean_step = std::pow(10, random.uniform(-2, 2));
    const double spread_step = std::pow(10, random.uniform(-2, 0.4));
    Gaussians<T> g;
    if (full) {
      // What every matrix shares makes them ill-conditioned alike, so that their features are
      // small.
      Factors common = Factors(dim, 128).moved(random, 0, random.uniform(0, 2.5));
      repeat_rows(common, 1);
      g = graded_clusters(random, common.moved(random, mean_step, spread_step / 4))
              .as<T>(kFullForms[random.below(4)]);
    } else {
      g = graded_clusters(random, Moments(dim, 128).moved(random, mean_step, spread_step))
              .as<T>(kDiagonalForms[random.below(6)]);
    }
    const Score score = round % 4 < 2 ? Score::query_to_item : Score::symmetric;
    std::vector<T> self(g.count());
    // Rounding to float may have left a matrix that is not positive definite.
    if (!kl(g.view(), g.view(), self).ok()) continue;
    worst = std::max(worst, worst_score_excess(g, g, score, all_pairs(g.view(), g.view(), score)));
  }
  if (given != nullptr) MESSAGE("worst share of the bound: ", worst);
  CHECK(worst > 0);
  CHECK(worst <= 0.5);
}

// Calls this large try a product in float on a sample, and these scenes make them choose double.
TEST_CASE("large clustered and heavy-tailed batches meet the bound, symmetrically") {
  Random random(7);
  for (const Scene scene : {Scene::kFarClusters, Scene::kTightCluster, Scene::kHeavyTails}) {
    for (const Gaussians<float>& g :
         {draw_scene<Moments>(random, scene, 9, 371).as<float>(GAUSSKL_LOG_VARIANCE),
          draw_scene<Factors>(random, scene, 3, 371).as<float>(GAUSSKL_CHOLESKY)}) {
      CHECK(worst_score_excess(g, g, Score::query_to_item,
                               all_pairs(g.view(), g.view(), Score::query_to_item)) <= 1);
      check_symmetry(g);
    }
  }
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

TEST_CASE("a few large matrices agree with the paired call") {
  Random random(8);
  const auto g = ordinary<float>(random, GAUSSKL_CHOLESKY, 64, 33);
  const std::vector<float> matrix = all_pairs(g.view(), g.view(), Score::query_to_item);
  const std::vector<float> paired = paired_row(g.view(), 32, g.view(), Score::query_to_item);
  for (size_t i = 0; i < 33; ++i)
    CHECK(std::abs(matrix[32 * 33 + i] - paired[i]) <= 2e-4 * paired[i]);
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
