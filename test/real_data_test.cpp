// Real models, which are not part of the project. GAUSSKL_TEST_DATA names their folder.
#include <fstream>
#include <string>

#include "support/scenes.h"

namespace gausskl::test {
namespace {

const char* const kFolder = std::getenv("GAUSSKL_TEST_DATA");

std::vector<float> read_floats(const std::string& name) {
  std::ifstream file(std::string(kFolder) + "/" + name, std::ios::binary);
  REQUIRE(file.good());
  std::vector<float> values;
  for (float value = 0; file.read(reinterpret_cast<char*>(&value), sizeof value);)
    values.push_back(value);
  return values;
}

TEST_CASE("the wine classes meet the bound" * doctest::skip(kFolder == nullptr)) {
  const Gaussians<float> wine{GAUSSKL_COVARIANCE, 13, read_floats("wine-13.means.f32"),
                              read_floats("wine-13.covariances.f32")};
  CHECK(worst_excess(wine.take({0, 0, 1, 1, 2, 2}), wine.take({1, 2, 0, 2, 0, 1})) <= 1);
}

TEST_CASE("the acoustic models meet the bound, and search is exact" *
          doctest::skip(kFolder == nullptr)) {
  Random random(1);
  for (const size_t dim : {13, 39}) {
    const std::string name = "acoustic-" + std::to_string(dim);
    const Gaussians<float> model{GAUSSKL_VARIANCE, dim, read_floats(name + ".means.f32"),
                                 read_floats(name + ".variances.f32")};
    std::vector<int64_t> rows = random.indices(300, model.count());
    for (size_t i = 0; i < model.spread.size(); ++i) {
      if (model.spread[i] < 1e-9F && rows.back() != static_cast<int64_t>(i / dim))
        rows.push_back(static_cast<int64_t>(i / dim));
    }
    const Gaussians<float> asked = model.take(rows);
    CHECK(worst_excess(asked, model.take(random.indices(rows.size(), model.count()))) <= 1);
    for (const Score score : kScores) {
      std::vector<float> values(rows.size() * 5);
      std::vector<int64_t> indices(values.size());
      REQUIRE(make_bank(model.view(), score).value.nearest(asked.view(), 5, values, indices).ok());
      size_t wrong = 0;
      for (size_t query = 0; query < rows.size(); ++query) {
        std::vector<float> row = paired_row(asked.view(), query, model.view(), score);
        std::partial_sort(row.begin(), row.begin() + 5, row.end());
        wrong += std::equal(row.begin(), row.begin() + 5, &values[query * 5]) ? 0 : 1;
      }
      CHECK(wrong == 0);
    }
  }
}

}  // namespace
}  // namespace gausskl::test
