// Queries and items of the kinds that break a score computed as an inner product.
#pragma once

#include <numeric>

#include "support/checks.h"

namespace gausskl::test {

inline constexpr std::array kScores{Score::query_to_item, Score::item_to_query, Score::symmetric};

/// The paired call over all items, with NaN for invalid ones.
template <class P, class Q>
auto paired_row(const P& queries, size_t query, const Q& items, Score score) {
  std::vector<typename P::value_type> row(items.count());
  const P one = queries.slice(query, query + 1);
  const Status status = score == Score::symmetric       ? symmetric_kl(one, items, row)
                        : score == Score::query_to_item ? kl(one, items, row)
                                                        : kl(items, one, row);
  REQUIRE(status.written());
  return row;
}

enum class Scene : uint8_t {
  kOrdinary,
  kFarClusters,
  kTightCluster,
  kHeavyTails,
  kDuplicates,
  kOutliers,
  kCorrelated,
  kCount
};

template <class Source>
Source draw_scene(Random& random, Scene scene, size_t dim, size_t count) {
  Source source(dim, count);
  if (scene == Scene::kHeavyTails)
    return source.moved(random, 2, std::is_same_v<Source, Moments> ? 3 : 1);
  source = source.moved(random, 1, scene == Scene::kCorrelated ? 1.5 : 0.5);
  if (scene == Scene::kOrdinary) return source;
  if (scene == Scene::kOutliers) {
    for (size_t i = 0; i < count; i += 5 + i / 2)
      source.mean[i * dim] *= std::pow(10, random.uniform(2, 17));
    return source;
  }
  if (scene == Scene::kFarClusters) {
    for (double& mean : source.mean) mean *= 1e4;
  }
  repeat_rows(source, scene == Scene::kDuplicates ? 37 : scene == Scene::kFarClusters ? 5 : 1);
  const double step = scene == Scene::kDuplicates ? 0 : scene == Scene::kTightCluster ? 1e-3 : 0.2;
  return source.moved(random, step, step);
}

/// Calls check(queries, items, score) on each scene, diagonal and full, in seeded forms and dims.
template <class T, class Check>
void each_scene(size_t items, size_t queries, Check check) {
  Random random(99);
  for (int number = 0; number < 6 * static_cast<int>(Scene::kCount); ++number) {
    const auto scene = static_cast<Scene>(number / 6);
    const Score score = kScores[static_cast<size_t>(number % 3)];
    const bool full = number % 2 == 1;
    const size_t dim =
        full ? 2 + random.below(5) : 1 + random.below(random.below(4) == 0 ? 150 : 30);
    const int32_t form = full ? kFullForms[random.below(4)] : kDiagonalForms[random.below(6)];
    const int32_t query_form = random.below(4) == 0 ? kDiagonalForms[random.below(6)] : form;
    CAPTURE(number);
    CAPTURE(dim);
    CAPTURE(form);
    const auto run = [&](const auto& source) {
      std::vector<int64_t> rows(items + queries);
      std::iota(rows.begin(), rows.end(), 0);
      const auto cut = rows.begin() + static_cast<ptrdiff_t>(queries);
      Gaussians<T> asked = source.template as<T>(query_form).take({rows.begin(), cut});
      Gaussians<T> stored = source.template as<T>(form).take({cut, rows.end()});
      if (scene == Scene::kOutliers && !full) {
        asked.spread.back() = static_cast<T>(spread_for(query_form, -HUGE_VAL));
        for (size_t i = 0; i < items; i += 41)
          stored.spread[i * dim] = static_cast<T>(spread_for(form, i % 2 != 0 ? -34 : -HUGE_VAL));
      }
      check(asked, stored, score);
    };
    if (full) {
      run(draw_scene<Factors>(random, scene, dim, items + queries));
    } else {
      run(draw_scene<Moments>(random, scene, dim, items + queries));
    }
  }
}

}  // namespace gausskl::test
