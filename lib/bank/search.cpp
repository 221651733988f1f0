// Exact nearest neighbours: a filter rules most items out, and the paired kernels score the rest.
#include "bank/exact_scores.h"
#include "bank/kernels.h"
#include "core/isa.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bank/search.cpp"
#include <hwy/foreach_target.h>

#include "bank/filter-inl.h"
#include "bank/select-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {
namespace {

// Each query meets the items in rising order, tile by tile. So a later tile can only offer what is
// strictly better than the query's bar.
template <class T>
class Search {
 public:
  Search(const AllPairs& pairs, Range queries, TopK<T>* best, Report& report)
      : pairs_(pairs),
        exact_(pairs, report),
        limits_(pairs),
        queries_(queries),
        best_(best),
        report_(report) {}

  // These return false if memory runs out.
  [[nodiscard]] bool score_every_item(Range items) {
    if (items.size() < std::min(kLeastRow, queries_.size())) {
      if (!allocate(queries_.size(), false)) return false;
      for (size_t item = items.begin; item < items.end; ++item) {
        exact_.score_column(queries_, item, scores_.get());
        for (size_t query = 0; query < queries_.size(); ++query)
          best_[query].offer({scores_[query], item});
      }
      return true;
    }
    const size_t most =
        std::min(items.size(), queries_.size() == 1 ? kMostItems : cached_items(pairs_));
    if (!allocate(most, queries_.size() > 1)) return false;
    for (size_t first = items.begin; first < items.end; first += most) {
      load({first, std::min(items.end, first + most)});
      for (size_t query = 0; query < queries_.size(); ++query) score_tile(query, nullptr);
    }
    return true;
  }

  [[nodiscard]] bool filter_items(const Codes& codes, Range items) {
    Filter filter(codes, pairs_.score, queries_.size());
    const size_t most = std::min(filter.tile_items(), round_up(items.size(), Filter::kPanel));
    const size_t k = best_[0].k();
    const size_t first_tile =
        std::min({most, filter.cached_items(),
                  round_up(std::max(kLeastGuessingTile, 8 * k), Filter::kPanel)});
    const bool guesses = !is_dense(k, std::min(first_tile, items.size()));
    const size_t guessing = std::min(kGuessesAtOnce, round_up(queries_.size(), Filter::kQueries));
    if (!allocate(most, true) || !filter.load_queries(pairs_.queries, queries_, most) ||
        !marks_.allocate(Filter::kQueries * kMarksApart) || !chosen_.allocate(most) ||
        !exact_.allocate_lists() || (guesses && !bounds_.allocate((guessing + 1) * first_tile))) {
      return false;
    }
    for (size_t first = items.begin; first < items.end; first = tile_.end) {
      // Tiles grow, so that a limit is never far staler than the items behind it.
      const size_t size =
          std::clamp(first - items.begin, guesses ? first_tile : Filter::kPanel, most);
      load({first, std::min(items.end, first + size)});
      const PackedRun<T>& run = exact_.items();
      if (!filter.load_tile(tile_, run.view(),
                            {tile_.begin - run.first(), tile_.end - run.first()}))
        return false;
      if (guesses && first == items.begin) {
        guess_in_tile(filter);
      } else if (filter.streams()) {
        stream_tile(filter);
      } else {
        scan_tile(filter);
      }
      exact_.finish(offer());
    }
    if (filter.met_invalid()) note_invalid(report_);
    return true;
  }

 private:
  static constexpr size_t N = Filter::N;
  static constexpr size_t kMostItems = Filter::kMostItems;
  static constexpr size_t kMarksApart = kMostItems / N;
  // After a tile that the filter did not thin out, it rests for this many.
  static constexpr size_t kRestingTiles = 7;
  // Fewer items than this do not repay a call for each query.
  static constexpr size_t kLeastRow = 16;

  static constexpr size_t kLeastGuessingTile = 1024;
  // Their best guesses share calls to the paired kernels.
  static constexpr size_t kGuessesAtOnce = 32;

  [[nodiscard]] bool allocate(size_t most_scores, bool packs_items) {
    // The scores are followed by padding, and by room for `bar_for_least`.
    if (!scores_.allocate(most_scores + std::min(most_scores, 2 * best_[0].k()) + 2 * N) ||
        !exact_.queries().allocate(queries_.size()) ||
        (packs_items && !exact_.items().allocate(most_scores))) {
      return false;
    }
    exact_.queries().load(queries_);
    return true;
  }

  void load(Range tile) {
    tile_ = tile;
    exact_.items().load(tile);
  }

  [[nodiscard]] size_t blocks() const { return divide_up(tile_.size(), N); }

  [[nodiscard]] auto offer() const {
    return [this](size_t query, size_t item, T score) {
      best_[query - queries_.begin].offer({score, item});
    };
  }

  [[nodiscard]] float room_of(const Filter& filter, size_t query) const {
    best_[query].tighten();
    return filter.room_under(query, limits_.to_beat(best_[query].bar().value));
  }

  // Offers what the supports alone decide, and returns whether the tile may hold more for the
  // query. This comes before any other offer from the tile.
  [[nodiscard]] bool offer_by_support(const Filter& filter, size_t query) const {
    TopK<T>& best = best_[query];
    const auto offer_first = [&](T score, auto marks_of_block) GAUSSKL_INLINE {
      for (size_t block = 0; block < blocks(); ++block) {
        for (unsigned bits = marks_of_block(block); bits != 0; bits &= bits - 1) {
          const Neighbour<T> next{
              score, tile_.begin + block * N + static_cast<size_t>(std::countr_zero(bits))};
          if (next.index >= tile_.end || best.bar() < next) return;
          best.offer(next);
        }
      }
    };
    // No score is below zero, so a bar of zero is final.
    if (!filter.is_valid(query) || best.bar().value == 0) return false;
    if (!best.is_full() && filter.supports_matter(query))
      offer_first(kInfinity<T>,
                  [&](size_t block) GAUSSKL_INLINE { return filter.infinitely_far(query, block); });
    if (!filter.is_common_point(query)) return true;
    offer_first(0, [&](size_t block)
                       GAUSSKL_INLINE { return marks_of(filter.shares_support(query, block)); });
    return false;
  }

  void stream_tile(const Filter& filter) {
    const bool rests = resting_ > 0;
    size_t swamped = 0;
    for (size_t query = 0; query < queries_.size(); ++query) {
      if (rests) {
        score_tile(query, nullptr);
        continue;
      }
      if (!offer_by_support(filter, query)) continue;
      filter.stream(query, room_of(filter, query), marks_.get());
      swamped += score_marked(query, marks_.get()) ? 0 : 1;
    }
    if (rests) --resting_;
    if (swamped == queries_.size() && tile_.size() == kMostItems) resting_ = kRestingTiles;
  }

  void scan_tile(const Filter& filter) {
    for (size_t first = 0; first < queries_.size(); first += Filter::kQueries) {
      const size_t count = std::min(Filter::kQueries, queries_.size() - first);
      std::array<float, Filter::kQueries> rooms{};
      for (size_t r = 0; r < count; ++r) rooms[r] = room_of(filter, first + r);
      filter.scan(first, [rooms, marks = marks_.get()](size_t r, size_t block,
                                                       Floats bound) GAUSSKL_INLINE {
        marks[r * kMarksApart + block] = marks_of(hn::Not(bound > splat<Floats>(rooms[r])));
      });
      for (size_t query = first; query < first + count; ++query) {
        if (!offer_by_support(filter, query)) continue;
        Marks* marks = &marks_[(query - first) * kMarksApart];
        if (filter.supports_matter(query)) {
          for (size_t block = 0, end = blocks(); block < end; ++block)
            marks[block] &= marks_of(filter.shares_support(query, block));
        }
        score_marked(query, marks);
      }
    }
  }

  // Nothing is ruled out at first. So the items with the k lowest bounds are scored first, and
  // their scores then rule out nearly all the rest.
  void guess_in_tile(const Filter& filter) {
    const size_t apart = blocks() * N;
    const auto mark = [&](size_t query, const float* bounds, auto is_wanted) GAUSSKL_INLINE {
      Marks* marks = marks_.get();
      for (size_t block = 0, end = blocks(); block < end; ++block)
        marks[block] = marks_of(is_wanted(hn::Load(Tag<float>(), bounds + block * N)));
      score_marked(query, marks);
    };
    for (size_t first = 0; first < queries_.size(); first += kGuessesAtOnce) {
      const size_t end = std::min(queries_.size(), first + kGuessesAtOnce);
      const auto bounds_of = [&](size_t query) { return &bounds_[(1 + query - first) * apart]; };
      std::array<float, kGuessesAtOnce> guessed{};
      for (size_t query = first; query < end; ++query) {
        float* bounds = bounds_of(query);
        filter.store_bounds(query, bounds, apart);
        guessed[query - first] = kNaN<float>;
        if (!offer_by_support(filter, query)) continue;
        strike_out(filter, query, bounds);
        const float bar = guessed[query - first] =
            bar_for_least(bounds, tile_.size(), best_[query].k(), bounds_.get());
        mark(query, bounds,
             [&](Floats bound) GAUSSKL_INLINE { return bound <= splat<Floats>(bar); });
      }
      exact_.finish(offer());
      for (size_t query = first; query < end; ++query) {
        if (std::isnan(guessed[query - first])) continue;
        const Floats bar = splat<Floats>(guessed[query - first]);
        const Floats room = splat<Floats>(room_of(filter, query));
        mark(query, bounds_of(query),
             [&](Floats bound) GAUSSKL_INLINE { return hn::And(bound > bar, bound <= room); });
      }
    }
  }

  // Makes NaN stand for the lanes that are not to be scored, and for nothing else.
  void strike_out(const Filter& filter, size_t query, float* bounds) const {
    const Tag<float> d;
    if (!HWY_NATIVE_FMA || filter.supports_matter(query)) {
      for (size_t block = 0, end = blocks(); block < end; ++block) {
        // Without fused arithmetic, a product that overflows may have met an offset of −∞.
        const Floats bound = hn::Load(d, bounds + block * N);
        put(bounds + block * N,
            hn::IfThenElse(filter.shares_support(query, block),
                           hn::IfThenElse(hn::IsNaN(bound), hn::Neg(hn::Inf(d)), bound),
                           hn::NaN(d)));
      }
    }
    std::fill(bounds + tile_.size(), bounds + blocks() * N, kNaN<float>);
  }

  // Returns whether few enough items were marked to score only those.
  bool score_marked(size_t query, const Marks* marks) {
    const size_t end = blocks();
    Marks any = 0;
    for (size_t block = 0; block < end; ++block) any |= marks[block];
    if (HWY_LIKELY(any == 0)) return true;
    size_t count = 0;
    for (size_t block = 0; block < end; ++block) {
      for (unsigned bits = marks[block]; bits != 0; bits &= bits - 1) {
        const size_t offset = block * N + static_cast<size_t>(std::countr_zero(bits));
        if (offset < tile_.size()) chosen_[count++] = static_cast<uint32_t>(offset);
      }
      // A first guess from the front of the tile spares the listing of all the rest.
      if (is_dense(count, std::min(tile_.size(), block * N + 256))) {
        score_tile(query, marks);
        return false;
      }
    }
    exact_.score_some(queries_.begin + query, tile_.begin, {chosen_.get(), count}, offer());
    return true;
  }

  // Offers the marked items, or all if there are no marks.
  void score_tile(size_t query, const Marks* marks) {
    const Tag<T> d;
    constexpr size_t kStep = kLanes<T>;
    const Range tile = tile_;
    exact_.score_run(queries_.begin + query, tile, scores_.get());
    hn::StoreU(hn::NaN(d), d, &scores_[tile.size()]);
    TopK<T>& best = best_[query];
    // Where many would get in, as at the start or if they are sorted from worst to best, the
    // tile's own k-th best is estimated first.
    const size_t patience = 2 * best.k() + kStep;
    size_t offered = best.is_full() ? 0 : patience;
    bool may_estimate = 2 * best.k() <= tile.size();
    auto useful = hn::Inf(d);
    for (size_t i = 0; i < tile.size(); i += kStep) {
      if (offered >= patience && std::exchange(may_estimate, false))
        useful = hn::Set(d, bar_for_least(scores_.get(), tile.size(), best.k(),
                                          &scores_[round_up(tile.size(), N)]));
      const Neighbour<T> worst = best.bar();
      const auto values = hn::Load(d, &scores_[i]);
      const auto bar = hn::Set(d, worst.value);
      uint64_t bits =
          hn::BitsFromMask(d, worst.index < tile.begin + i ? values < bar : values <= bar);
      if (HWY_LIKELY(bits == 0)) continue;
      bits &= hn::BitsFromMask(d, values <= useful);
      if (marks != nullptr) bits &= static_cast<uint64_t>(marks[i / N]) >> (i % N);
      for (; bits != 0; bits &= bits - 1, ++offered) {
        const size_t offset = i + static_cast<size_t>(std::countr_zero(bits));
        best.offer({scores_[offset], tile.begin + offset});
      }
    }
  }

  const AllPairs& pairs_;
  ExactScores<T> exact_;
  SearchLimits limits_;
  Range queries_;
  TopK<T>* best_;
  Report& report_;
  Range tile_{};
  size_t resting_ = 0;
  Buffer<T> scores_;
  Buffer<Marks> marks_;
  Buffer<uint32_t> chosen_;
  Buffer<float> bounds_;  // a spare row, and then one for each query that is guessing
};

template <class T>
void search(const AllPairs& pairs, const Codes& codes, Range queries, Range items, TopK<T>* best,
            Report& report) {
  Search<T> search(pairs, queries, best, report);
  if (!(codes.frame != nullptr ? search.filter_items(codes, items)
                               : search.score_every_item(items)))
    report.merge(Report::out_of_memory());
}

void encode_items(const Batch& items, Score score, Range rows, const Codes& codes, Report& report) {
  constexpr size_t N = kLanes<float>;
  Describer describer(*codes.frame, score.divergence);
  const size_t features = describer.features();
  Buffer<float> described;
  Buffer<int32_t> words;
  if (!described.allocate(describer.block_rows() * N) || !words.allocate(features / 2 * N))
    return report.merge(Report::out_of_memory());
  for (size_t item = rows.begin; item < rows.end; item += N) {
    if (!describer.describe(items, score.item(), {item, std::min(rows.end, item + N)},
                            described.get()))
      return report.merge(Report::out_of_memory());
    encode_item_block(described.get(), features, words.get(),
                      codes.bounds + item * Codes::kBoundsPerItem);
    for (size_t j = 0; j < features / 4 * N; j += N) {
      const Tag<int32_t> d;
      const WordPair bytes =
          split_bytes({hn::Load(d, &words[2 * j]), hn::Load(d, &words[2 * j + N])});
      put(codes.high + item * (features / 4) + j, bytes.first);
      put(codes.low + item * (features / 4) + j, bytes.second);
    }
  }
  if (describer.met_invalid()) note_invalid(report);
}

}  // namespace
}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gausskl::impl {

template <class T>
void BankKernels<T>::search(const AllPairs& pairs, const Codes& codes, Range queries, Range items,
                            TopK<T>* best, Report& report) {
  GAUSSKL_DISPATCH(search<T>)(pairs, codes, queries, items, best, report);
}

template void BankKernels<float>::search(const AllPairs&, const Codes&, Range, Range, TopK<float>*,
                                         Report&);
template void BankKernels<double>::search(const AllPairs&, const Codes&, Range, Range,
                                          TopK<double>*, Report&);

void encode_items(const Batch& items, Score score, Range rows, const Codes& codes, Report& report) {
  GAUSSKL_DISPATCH(encode_items)(items, score, rows, codes, report);
}

}  // namespace gausskl::impl
#endif
