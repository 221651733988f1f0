// Exact nearest neighbours: a filter rules most items out, and the paired kernels score the rest.
#include "bank/kernels.h"
#include "core/isa.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bank/search.cpp"
#include <hwy/foreach_target.h>

#include "bank/filter-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {
namespace {

template <class T>
class Search {
 public:
  Search(const Scoring<T>& scoring, Range queries, TopK<T>* best, Report& report)
      : scoring_(scoring), scorer_(scoring, report), queries_(queries), best_(best) {}

  // Returns false if memory runs out.
  [[nodiscard]] bool run(const Codes& codes, Range items) {
    if (!exact_.allocate(kMostItems + N)) return false;
    if (codes.frame == nullptr) {
      // The items of a tile stay in cache while every query meets them.
      const size_t fitting = 65536 / (scoring_.items.dim + scoring_.items.spread_length());
      const size_t tile =
          queries_.size() == 1 ? kMostItems : std::clamp<size_t>(fitting / N * N, N, kMostItems);
      for (size_t item = items.begin; item < items.end; item += tile) {
        for (size_t query = 0; query < queries_.size(); ++query)
          score_all(query, {item, std::min(items.end, item + tile)});
      }
      return true;
    }
    Filter filter(codes);
    if (!filter.prepare(scoring_.queries, queries_) ||
        !marks_.allocate(Filter::kQueries * kMarksApart) || !chosen_.allocate(kMostItems)) {
      return false;
    }
    const bool streams = filter.streams(queries_.size());
    const size_t most = streams ? kMostItems : filter.tile_items();
    for (size_t item = items.begin; item < items.end;) {
      // Tiles grow, so that a limit is never far staler than the items behind it.
      const size_t size = std::clamp(item - items.begin, Filter::kPanel, most);
      const Range tile{item, std::min(items.end, item + size)};
      streams ? stream_tile(filter, tile) : scan_tile(filter, tile);
      item = tile.end;
    }
    return true;
  }

 private:
  static constexpr size_t N = Filter::N;
  static constexpr size_t kMostItems = 4096;
  static constexpr size_t kMarksApart = kMostItems / N;
  // After a tile that the filter did not thin out, it rests for this many.
  static constexpr size_t kRestingTiles = 7;

  // An item whose true score exceeds this cannot get in, whatever the paired kernel's own error.
  [[nodiscard]] float limit_of(size_t query) const {
    const double worst = best_[query].worst().value;
    const auto dim = static_cast<double>(scoring_.items.dim);
    return static_cast<float>(worst * (1 + 3e-4) + 4e-6 * std::sqrt(dim * worst) + 1e-11 * dim);
  }

  void stream_tile(const Filter& filter, Range tile) {
    if (resting_ > 0) {
      --resting_;
      for (size_t query = 0; query < queries_.size(); ++query) score_all(query, tile);
      return;
    }
    bool thinned = tile.size() < kMostItems;
    for (size_t query = 0; query < queries_.size(); ++query) {
      filter.stream(query, limit_of(query), tile, marks_.get());
      thinned |= score_marked(query, tile, marks_.get());
    }
    if (!thinned) resting_ = kRestingTiles;
  }

  void scan_tile(Filter& filter, Range tile) {
    filter.load_tile(scoring_.items, tile);
    for (size_t first = 0; first < queries_.size(); first += Filter::kQueries) {
      const size_t count = std::min(Filter::kQueries, queries_.size() - first);
      float limits[Filter::kQueries] = {};
      for (size_t r = 0; r < count; ++r) limits[r] = limit_of(first + r);
      filter.scan(first, limits, tile.size(), marks_.get(), kMarksApart);
      for (size_t r = 0; r < count; ++r) score_marked(first + r, tile, &marks_[r * kMarksApart]);
    }
  }

  // Returns whether few enough items were marked to score only those.
  bool score_marked(size_t query, Range tile, const Marks* marks) {
    const size_t blocks = divide_up(tile.size(), N);
    Marks any = 0;
    for (size_t block = 0; block < blocks; ++block) any |= marks[block];
    if (HWY_LIKELY(any == 0)) return true;
    size_t count = 0;
    for (size_t block = 0; block < blocks; ++block) {
      for (unsigned bits = marks[block]; bits != 0; bits &= bits - 1) {
        const size_t offset = block * N + static_cast<size_t>(std::countr_zero(bits));
        if (offset < tile.size()) chosen_[count++] = static_cast<uint32_t>(offset);
      }
      // A first guess from the front of the tile spares the listing of all the rest.
      if (Scorer<T>::is_dense(count, std::min(tile.size(), block * N + 256))) {
        score_all(query, tile);
        return false;
      }
    }
    scorer_.score(queries_.begin + query, tile.begin, chosen_.get(), count, exact_.get());
    for (size_t i = 0; i < count; ++i) best_[query].offer({exact_[i], tile.begin + chosen_[i]});
    return true;
  }

  void score_all(size_t query, Range tile) {
    const Tag<T> d;
    constexpr size_t kStep = kLanes<T>;
    scorer_.score(queries_.begin + query, tile, exact_.get());
    hn::StoreU(hn::NaN(d), d, &exact_[tile.size()]);
    TopK<T>& best = best_[query];
    // Backwards, so that items sorted from worst to best do not each get in.
    for (size_t i = round_up(tile.size(), kStep); i > 0;) {
      i -= kStep;
      const Neighbour<T> worst = best.worst();
      const auto values = hn::Load(d, &exact_[i]);
      const auto bar = hn::Set(d, worst.value);
      uint64_t bits = hn::BitsFromMask(d, worst.index < tile.begin ? values < bar : values <= bar);
      for (; bits != 0; bits &= bits - 1) {
        const size_t offset = i + static_cast<size_t>(std::countr_zero(bits));
        best.offer({exact_[offset], tile.begin + offset});
      }
    }
  }

  const Scoring<T>& scoring_;
  Scorer<T> scorer_;
  Range queries_;
  TopK<T>* best_;
  size_t resting_ = 0;
  Buffer<T> exact_;
  Buffer<Marks> marks_;
  Buffer<uint32_t> chosen_;
};

template <class T>
void search(const Scoring<T>& scoring, const Codes& codes, Range queries, Range items,
            TopK<T>* best, Report& report) {
  if (!Search<T>(scoring, queries, best, report).run(codes, items))
    report.merge(Report::out_of_memory());
}

bool encode_items(const Batch& items, Range rows, const Codes& codes) {
  constexpr size_t N = kLanes<float>;
  const size_t features = codes.frame->features();
  Describer describer(*codes.frame);
  Buffer<float> described;
  Buffer<int32_t> words;
  if (!describer.allocate() || !described.allocate(codes.frame->block_rows() * N) ||
      !words.allocate(features / 2 * N)) {
    return false;
  }
  for (size_t item = rows.begin; item < rows.end; item += N) {
    describer.describe(items, Party::kItem, item, std::min(N, rows.end - item), described.get());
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
  return true;
}

}  // namespace
}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gausskl::impl {

template <class T>
void BankKernels<T>::search(const Scoring<T>& scoring, const Codes& codes, Range queries,
                            Range items, TopK<T>* best, Report& report) {
  GAUSSKL_DISPATCH(search<T>)(scoring, codes, queries, items, best, report);
}

template void BankKernels<float>::search(const Scoring<float>&, const Codes&, Range, Range,
                                         TopK<float>*, Report&);
template void BankKernels<double>::search(const Scoring<double>&, const Codes&, Range, Range,
                                          TopK<double>*, Report&);

bool encode_items(const Batch& items, Range rows, const Codes& codes) {
  return GAUSSKL_DISPATCH(encode_items)(items, rows, codes);
}

}  // namespace gausskl::impl
#endif
