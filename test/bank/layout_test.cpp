// Strides, mixed types and overlaps in scoring calls.
#include "bank/checks.h"

namespace gausskl::test {
namespace {

// Rows stored by columns within each group, as in a channel-first tensor. One group is Fortran
// order.
template <class T>
struct ByColumns {
  ByColumns(const std::vector<T>& rows, size_t row_length, size_t group_rows)
      : length(row_length),
        count(rows.size() / row_length),
        group(group_rows),
        memory(rows.size()) {
    for (size_t i = 0; i < rows.size(); ++i) memory[place(i)] = rows[i];
  }

  [[nodiscard]] size_t place(size_t i) const {
    const size_t row = i / length;
    return (row / group * length + i % length) * group + row % group;
  }
  [[nodiscard]] Array<T> view() {
    const auto step = static_cast<ptrdiff_t>(group);
    return strided(memory.data(), count,
                   {.row = 1,
                    .element = step,
                    .group = group == count ? 0 : group,
                    .group_stride = step * static_cast<ptrdiff_t>(length)});
  }
  [[nodiscard]] std::vector<T> rows() const {
    std::vector<T> result(memory.size());
    for (size_t i = 0; i < result.size(); ++i) result[i] = memory[place(i)];
    return result;
  }

  size_t length;
  size_t count;
  size_t group;
  std::vector<T> memory;
};

struct Problem {
  int32_t form;
  size_t dim;
  size_t queries;
  size_t items;
};

// Between them these take the product and the paired kernels, along rows and along columns.
constexpr std::array<Problem, 6> kProblems{{{GAUSSKL_LOG_VARIANCE, 19, 42, 1500},
                                            {GAUSSKL_VARIANCE, 3, 9, 5100},
                                            {GAUSSKL_STDDEV, 8, 3, 300},
                                            {GAUSSKL_PRECISION, 8, 300, 3},
                                            {GAUSSKL_COVARIANCE, 3, 33, 300},
                                            {GAUSSKL_CHOLESKY, 5, 6, 30}}};

TEST_CASE_TEMPLATE("scoring gives the same bits in any layout", T, float, double) {
  Random random(1);
  for (const auto& [form, dim, query_count, item_count] : kProblems) {
    const auto queries = ordinary<T>(random, form, dim, query_count);
    auto items = ordinary<T>(random, form, dim, item_count);
    // An exact copy is scored by the paired kernels, even among products.
    std::copy_n(queries.mean.begin(), dim, items.mean.end() - static_cast<ptrdiff_t>(dim));
    std::copy_n(queries.spread.begin(), items.length(),
                items.spread.end() - static_cast<ptrdiff_t>(items.length()));
    const std::vector<T> matrix = all_pairs(queries.view(), items.view(), Score::query_to_item);
    const auto best = brute_force(queries.view(), items.view(), Score::query_to_item, 3);
    for (const size_t groups : {1, 3}) {
      CAPTURE(form);
      CAPTURE(groups);
      const size_t of_queries = query_count / groups;
      ByColumns<T> query_means(queries.mean, dim, of_queries);
      ByColumns<T> query_spreads(queries.spread, queries.length(), of_queries);
      ByColumns<T> item_means(items.mean, dim, item_count / groups);
      ByColumns<T> item_spreads(items.spread, items.length(), item_count / groups);
      const auto p = batch(form, dim, query_means.view(), query_spreads.view());
      const auto q = batch(form, dim, item_means.view(), item_spreads.view());

      ByColumns<T> out(std::vector<T>(matrix.size(), -1), item_count, of_queries);
      REQUIRE(pairwise_kl(p, q, out.view(), {.threads = 3}).ok());
      CHECK(same_bits(out.rows(), matrix));

      Found<T> found(query_count * 3);
      ByColumns<T> values(found.values, 3, of_queries);
      ByColumns<int64_t> indices(found.indices, 3, of_queries);
      REQUIRE(nearest(p, q, Score::query_to_item, 3, values.view(), indices.view()).ok());
      CHECK(same_bits(values.rows(), best.values));
      CHECK(indices.rows() == best.indices);

      const Result<Bank> bank = make_bank(q, Score::query_to_item);
      std::ranges::fill(item_spreads.memory, NAN);
      CHECK(from_bank(bank.value, p, 3) == best);
      // Every other element, backwards.
      std::vector<T> sparse(2 * matrix.size(), -1);
      REQUIRE(bank.value
                  .scores(p, strided(&sparse.back(), query_count,
                                     {-2 * static_cast<ptrdiff_t>(item_count), -2}))
                  .ok());
      std::vector<T> expected(sparse.size(), -1);
      for (size_t i = 0; i < matrix.size(); ++i) expected[sparse.size() - 1 - 2 * i] = matrix[i];
      CHECK(same_bits(sparse, expected));
    }
  }
}

TEST_CASE("floats that meet doubles are scored as doubles") {
  Random random(2);
  const auto as_doubles = [](const Gaussians<float>& g) {
    return Gaussians<double>{
        g.form, g.dim, {g.mean.begin(), g.mean.end()}, {g.spread.begin(), g.spread.end()}};
  };
  for (const auto& [form, dim, query_count, item_count] : kProblems) {
    CAPTURE(form);
    const auto queries = ordinary<float>(random, form, dim, query_count);
    auto items = ordinary<float>(random, form, dim, item_count);
    const Gaussians<double> wide_queries = as_doubles(queries);
    const Gaussians<double> wide_items = as_doubles(items);
    const std::vector<double> matrix =
        all_pairs(wide_queries.view(), wide_items.view(), Score::symmetric);
    const auto best = brute_force(wide_queries.view(), wide_items.view(), Score::symmetric, 3);

    // The C interface, since a C++ bank has one type.
    const auto check = [&](const gausskl_batch& p, const gausskl_batch& q) {
      std::vector<double> scores(matrix.size(), -1);
      const gausskl_output out{scores.data(), GAUSSKL_FLOAT64, GAUSSKL_PACKED, scores.size(), 0};
      REQUIRE(gausskl_pairwise_symmetric_kl(&p, &q, &out, nullptr).code == GAUSSKL_OK);
      CHECK(same_bits(scores, matrix));
      gausskl_bank* bank = nullptr;
      REQUIRE(gausskl_make_bank(&q, GAUSSKL_SYMMETRIC, &bank, nullptr).code == GAUSSKL_OK);
      std::ranges::fill(scores, -1);
      CHECK(gausskl_bank_scores(bank, &p, &out, nullptr).code == GAUSSKL_OK);
      CHECK(same_bits(scores, matrix));
      for (const bool stored : {true, false}) {
        Found<double> found(best.values.size());
        const gausskl_output values{found.values.data(), GAUSSKL_FLOAT64, GAUSSKL_PACKED,
                                    found.values.size(), 0};
        const gausskl_output indices{found.indices.data(), GAUSSKL_INT64, GAUSSKL_PACKED,
                                     found.indices.size(), 0};
        CHECK((stored ? gausskl_bank_nearest(bank, &p, 3, &values, &indices, nullptr)
                      : gausskl_nearest(&p, &q, GAUSSKL_SYMMETRIC, 3, &values, &indices, nullptr))
                  .code == GAUSSKL_OK);
        CHECK(found == best);
      }
      gausskl_free_bank(bank);
    };
    check(queries.view().raw(), wide_items.view().raw());
    check(wide_queries.view().raw(), items.view().raw());
    check(queries.view().raw(), batch(form, dim, wide_items.mean, items.spread).raw());
  }
}

TEST_CASE("a scoring call refuses an output that overlaps an input or its other output") {
  std::vector<double> memory(16, 1);
  std::vector<double> apart(16, 1);
  std::vector<int64_t> indices(4);
  const auto g = diagonal(2, std::span(memory).first(4), variance(std::span(memory).subspan(4, 4)));
  const auto other = diagonal(2, std::span(apart).first(4), variance(constant(1.0)));
  const Result<Bank> bank = make_bank(g, Score::symmetric);
  const auto over_spread = std::span(memory).subspan(7, 4);
  CHECK(pairwise_kl(g, other, over_spread).code == GAUSSKL_OVERLAP);
  CHECK(pairwise_symmetric_kl(other, g, over_spread).code == GAUSSKL_OVERLAP);
  CHECK(bank.value.scores(g, over_spread).code == GAUSSKL_OVERLAP);
  CHECK(nearest(other, g, Score::symmetric, 2, over_spread, indices).code == GAUSSKL_OVERLAP);
  CHECK(bank.value.nearest(g, 2, over_spread, indices).code == GAUSSKL_OVERLAP);
  const auto values = std::span(apart).last(4);
  CHECK(bank.value.nearest(g, 2, values, std::span(reinterpret_cast<int64_t*>(values.data()), 4))
            .code == GAUSSKL_OVERLAP);
  CHECK(bank.value.nearest(g.gather(std::span(indices).first(2)), 2, values, indices).code ==
        GAUSSKL_OVERLAP);
  CHECK(std::ranges::count(memory, 1) == 16);

  // A bank has its own copy of the items, and fields of one array of structs are apart.
  CHECK(bank.value.scores(other, over_spread).ok());
  struct Match {
    double value;
    int64_t index;
  } matches[2] = {{-1, -1}, {-1, -1}};
  REQUIRE(bank.value
              .nearest(other, 1, rows(&matches[0].value, 2, bytes(sizeof(Match))),
                       rows(&matches[0].index, 2, bytes(sizeof(Match))))
              .ok());
  CHECK(matches[1].value == 0);
  CHECK(matches[1].index == 0);
}

}  // namespace
}  // namespace gausskl::test
