// What the tests of scoring calls compare them with.
#pragma once

#include "support/scenes.h"

namespace gausskl::test {

template <class T>
struct Found {
  std::vector<T> values;
  std::vector<int64_t> indices;

  explicit Found(size_t size) : values(size, -1), indices(size, -7) {}
  bool operator==(const Found& other) const {
    return same_bits(values, other.values) && indices == other.indices;
  }
};

template <class P, class Q>
auto brute_force(const P& queries, const Q& items, Score score, size_t k) {
  using T = typename P::value_type;
  Found<T> found(0);
  for (size_t query = 0; query < queries.count(); ++query) {
    const std::vector<T> row = paired_row(queries, query, items, score);
    std::vector<std::pair<T, int64_t>> ranked;
    for (size_t i = 0; i < row.size(); ++i) {
      if (!std::isnan(row[i])) ranked.emplace_back(row[i], i);
    }
    const auto kept = static_cast<ptrdiff_t>(std::min(k, ranked.size()));
    std::partial_sort(ranked.begin(), ranked.begin() + kept, ranked.end());
    ranked.resize(k, {std::numeric_limits<T>::infinity(), -1});
    for (const auto& [value, index] : ranked) {
      found.values.push_back(value);
      found.indices.push_back(index);
    }
  }
  return found;
}

template <class P>
auto from_bank(const Bank& bank, const P& queries, size_t k, const Options& options = {}) {
  Found<typename P::value_type> found(queries.count() * k);
  CHECK(bank.nearest(queries, k, found.values, found.indices, options).written());
  return found;
}

/// Into a buffer that shows anything left unwritten. The score is not item_to_query.
template <class P, class Q>
auto all_pairs(const P& queries, const Q& items, Score score, const Options& options = {}) {
  std::vector<detail::Value<P, Q>> matrix(queries.count() * items.count(), -1);
  CHECK((score == Score::symmetric ? pairwise_symmetric_kl(queries, items, matrix, options)
                                   : pairwise_kl(queries, items, matrix, options))
            .written());
  return matrix;
}

template <class T>
std::vector<T> transposed(const std::vector<T>& matrix, size_t columns) {
  std::vector<T> result(matrix.size());
  for (size_t i = 0; i < matrix.size(); ++i)
    result[i % columns * (matrix.size() / columns) + i / columns] = matrix[i];
  return result;
}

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

}  // namespace gausskl::test
