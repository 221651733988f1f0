#include "support/checks.h"

namespace gausskl::test {
namespace {

TEST_CASE("an output that overlaps an input, an index or another output is refused") {
  for (const size_t count : {1, 3, 40}) {
    std::vector<float> memory(8 * count, 1);
    const std::vector<float> before = memory;
    const auto part = [&](size_t first, size_t size) {
      return std::span(memory).subspan(first, size);
    };
    const auto p = diagonal(2, part(0, 2 * count), variance(part(2 * count, 2 * count)));
    const auto free = part(4 * count, 2 * count);
    CHECK(kl(p, standard_normal, part(0, count)).code == GAUSSKL_OVERLAP);
    CHECK(symmetric_kl(standard_normal, p, part(4 * count - 1, count)).code == GAUSSKL_OVERLAP);
    CHECK(kl_terms(p, standard_normal, part(1, 2 * count)).code == GAUSSKL_OVERLAP);
    CHECK(kl_gradient(p, standard_normal, {.p_mean = part(0, 2 * count)}).code == GAUSSKL_OVERLAP);
    CHECK(kl_gradient(p, standard_normal, {.p_mean = free, .p_spread = free}).code ==
          GAUSSKL_OVERLAP);
    CHECK(kl_gradient(p, standard_normal, free.first(count), {.p_mean = free}).code ==
          GAUSSKL_OVERLAP);
    if (count > 1) CHECK(kl_terms(p, p.slice(0, 1), part(0, 2 * count)).code == GAUSSKL_OVERLAP);
    CHECK(memory == before);
    CHECK(kl(p, standard_normal, free.first(count)).ok());

    std::vector<uint32_t> indices(count);
    const auto over_indices = rows(reinterpret_cast<float*>(indices.data()), count, elements(1));
    CHECK(kl(p.gather(indices), standard_normal, over_indices).code == GAUSSKL_OVERLAP);
  }
}

TEST_CASE("fields of one array of structs overlap only if they share a byte") {
  constexpr size_t kFields = 7;
  for (const ptrdiff_t step : {7, -7}) {
    for (size_t field = 0; field < kFields; ++field) {
      std::vector<float> structs(kFields * 5, 1);
      const auto at = [&](size_t first) {
        return rows(&structs[first + (step < 0 ? 4 * kFields : 0)], 5, elements(step));
      };
      const Status status = kl(diagonal(2, at(1), variance(at(4))), standard_normal, at(field));
      CHECK(status.code == (field % 3 == 0 ? GAUSSKL_OK : GAUSSKL_OVERLAP));
    }
  }
}

TEST_CASE("columns of one matrix overlap only if they are the same") {
  std::vector<float> matrix(5 * 20, 1);
  const auto columns = [&](size_t first) { return strided(&matrix[first * 20], 20, {1, 20}); };
  const auto p = diagonal(2, columns(0), variance(columns(2)));
  CHECK(kl(p, standard_normal, columns(3)).code == GAUSSKL_OVERLAP);
  CHECK(kl(p, standard_normal, columns(4)).ok());
  CHECK(kl_terms(p, standard_normal, columns(2)).ok());
  CHECK(matrix[45] == 0.5);
}

TEST_CASE("terms written over an input report the cause, wherever in a long row it is") {
  for (const int threads : {1, 3}) {
    for (const size_t dim : {100, 5000, 300'000}) {
      // The first term is infinite, which as a mean would be a cause of its own.
      std::vector<float> mean(dim, 1);
      std::vector<float> spread(dim, 1);
      spread.front() = 0;
      spread.back() = -1;
      const Status status = kl_terms(diagonal(dim, mean, variance(spread)), standard_normal, mean,
                                     {.threads = threads});
      CHECK(status.code == GAUSSKL_NEGATIVE_SPREAD);
      CHECK(status.invalid_count == 1);
      CHECK(std::ranges::all_of(mean, [](float term) { return std::isnan(term); }));
    }
  }
}

}  // namespace
}  // namespace gausskl::test
