// Scores from the paired kernels. The report shows that some Gaussian was invalid, but not which.
#pragma once

#include <span>

#include "bank/all_pairs.h"
#include "bank/views.h"
#include "core/report.h"
#include "pairs/values.h"

namespace gausskl::impl {

// Past this share of a run of items, scoring them all is faster than gathering.
constexpr bool is_dense(size_t chosen, size_t all) { return 4 * chosen > all; }

// How many items stay in cache while every query meets them.
inline size_t cached_items(const AllPairs& pairs) {
  constexpr size_t kElements = 65536;
  const size_t fitting = kElements / (pairs.dim() + pairs.items.spread_length());
  return std::clamp<size_t>(fitting / 16 * 16, 16, 4096);
}

// Leaves the same sign as the paired kernels do. Which Gaussians, and why, is found afterwards.
inline void note_invalid(Report& report) { report.add_invalid(0, {GAUSSKL_NAN_INPUT}); }

// Pair i is row i of both views.
template <class T>
void score_pairs(Score score, const Batch& queries, const Batch& items, Range rows, T* out,
                 Report& report) {
  const bool query_is_p = score.query == Argument::kP;
  const Pairs pairs{query_is_p ? queries : items, query_is_p ? items : queries, rows.end,
                    score.divergence};
  pair_values(pairs, rows, out, report);
}

// Scores queries against a tile of items. Rows are numbered as in the caller's batches.
template <class T>
class ExactScores {
 public:
  ExactScores(const AllPairs& pairs, Report& report)
      : score_(pairs.score), queries_(pairs.queries), items_(pairs.items), report_(report) {}

  // With these, scattered Gaussians are packed, and only the last runs loaded may be scored.
  [[nodiscard]] PackedRun<T>& queries() { return queries_; }
  [[nodiscard]] PackedRun<T>& items() { return items_; }

  void score_run(size_t query, Range items, T* out) const {
    score_pairs(score_, one_query(query), items_.view(),
                {items.begin - items_.first(), items.end - items_.first()}, out, report_);
  }

  // Needed for `score_some`. Returns false if memory runs out.
  [[nodiscard]] bool allocate_lists() { return lists_.allocate(1); }

  // Gives the score of each item first + offset to take(query, item, score), now or in a later
  // call. A query's few items wait for those of others, to share the cost of a call.
  template <class Take>
  void score_some(size_t query, size_t first, std::span<const uint32_t> offsets, Take take) {
    Lists& lists = lists_[0];
    while (offsets.size() >= kLeastAlone) {
      const size_t count = std::min(Picks::kMost, offsets.size());
      const size_t base = first - items_.first();
      const Batch items =
          lists.items.of(items_.view(), count, [&](size_t i) { return base + offsets[i]; });
      score_pairs(score_, one_query(query), items, {0, count}, lists.scores.data(), report_);
      for (size_t i = 0; i < count; ++i) take(query, first + offsets[i], lists.scores[i]);
      offsets = offsets.subspan(count);
    }
    for (const uint32_t offset : offsets) {
      lists.waiting[waiting_count_++] = {query, first + offset};
      if (waiting_count_ == Picks::kMost) finish(take);
    }
  }

  // Scores the pairs that are waiting.
  template <class Take>
  void finish(Take take) {
    const size_t count = std::exchange(waiting_count_, 0);
    if (count == 0) return;
    Lists& lists = lists_[0];
    const auto& waiting = lists.waiting;
    const Batch items = lists.items.of(items_.view(), count,
                                       [&](size_t i) { return waiting[i].item - items_.first(); });
    const auto query_of = [&](size_t i) { return waiting[i].query - queries_.first(); };
    const bool alone = std::all_of(waiting.data(), waiting.data() + count,
                                   [&](Pair pair) { return pair.query == waiting[0].query; });
    score_pairs(
        score_,
        alone ? one_query(waiting[0].query) : lists.queries.of(queries_.view(), count, query_of),
        items, {0, count}, lists.scores.data(), report_);
    for (size_t i = 0; i < count; ++i) take(waiting[i].query, waiting[i].item, lists.scores[i]);
  }

 private:
  // This many repay a call in which the query is prepared once.
  static constexpr size_t kLeastAlone = 24;

  struct Pair {
    size_t query;
    size_t item;
  };
  struct Lists {
    Picks queries;
    Picks items;
    std::array<Pair, Picks::kMost> waiting;
    std::array<T, Picks::kMost> scores;
  };

  [[nodiscard]] Batch one_query(size_t query) const {
    Batch one = queries_.view();
    one.fix_at(query - queries_.first());
    return one;
  }

  Score score_;
  PackedRun<T> queries_;
  PackedRun<T> items_;
  Report& report_;
  Buffer<Lists> lists_;  // off the stack, which the paired kernels need
  size_t waiting_count_ = 0;
};

}  // namespace gausskl::impl
