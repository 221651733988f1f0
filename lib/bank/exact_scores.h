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

// Scores queries against items. Rows are numbered as in the caller's batches.
template <class T>
class ExactScores {
 public:
  ExactScores(const AllPairs& pairs, Report& report)
      : queries_(pairs.queries),
        items_(pairs.items),
        call_{.p = {}, .q = {}, .divergence = pairs.score.divergence},
        call_queries_(pairs.score.query == Argument::kP ? call_.p : call_.q),
        call_items_(pairs.score.query == Argument::kP ? call_.q : call_.p),
        report_(report) {}
  ExactScores(const ExactScores&) = delete;

  // With these, scattered Gaussians are packed, and only the last runs loaded may be scored.
  [[nodiscard]] PackedRun<T>& queries() { return queries_; }
  [[nodiscard]] PackedRun<T>& items() { return items_; }

  void score_run(size_t query, Range items, T* out) {
    choose_query(query);
    call_items_ = items_.view();
    call({items.begin - items_.first(), items.end - items_.first()}, out);
  }

  void score_column(Range queries, size_t item, T* out) {
    call_queries_ = queries_.view();
    call_items_ = items_.view();
    call_items_.fix_at(item - items_.first());
    call({queries.begin - queries_.first(), queries.end - queries_.first()}, out);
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
      choose_query(query);
      lists.items.view(
          items_.view(), count, [&](size_t i) { return base + offsets[i]; }, call_items_);
      call({0, count}, lists.scores.data());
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
    const std::span<const Pair> waiting(lists_[0].waiting.data(), std::exchange(waiting_count_, 0));
    if (waiting.empty()) return;
    score_waiting(waiting);
    for (size_t i = 0; i < waiting.size(); ++i)
      take(waiting[i].query, waiting[i].item, lists_[0].scores[i]);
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

  void choose_query(size_t query) {
    call_queries_ = queries_.view();
    call_queries_.fix_at(query - queries_.first());
  }

  void call(Range rows, T* out) {
    call_.count = rows.end;
    pair_values(call_, rows, out, report_);
  }

  void score_waiting(std::span<const Pair> waiting) {
    Lists& lists = lists_[0];
    const size_t first_item = items_.first();
    const size_t first_query = queries_.first();
    lists.items.view(
        items_.view(), waiting.size(), [=](size_t i) { return waiting[i].item - first_item; },
        call_items_);
    if (std::ranges::all_of(waiting, [&](Pair pair) { return pair.query == waiting[0].query; })) {
      choose_query(waiting[0].query);
    } else {
      lists.queries.view(
          queries_.view(), waiting.size(), [=](size_t i) { return waiting[i].query - first_query; },
          call_queries_);
    }
    call({0, waiting.size()}, lists.scores.data());
  }

  PackedRun<T> queries_;
  PackedRun<T> items_;
  Pairs call_;
  Batch& call_queries_;
  Batch& call_items_;
  Report& report_;
  Buffer<Lists> lists_;  // off the stack, which the paired kernels need
  size_t waiting_count_ = 0;
};

}  // namespace gausskl::impl
