// All pairs as a matrix product. Scores below their floor are recomputed by the paired kernels.
#include "bank/kernels.h"
#include "core/isa.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bank/scores.cpp"
#include <hwy/foreach_target.h>

#include "bank/product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {
namespace {

template <class T>
class ScoreTiles {
 public:
  ScoreTiles(const Scoring<T>& scoring, const Frame& frame, Sink out, Report& report)
      : scoring_(scoring),
        describer_(frame),
        scorer_(scoring, report),
        out_(out),
        features_(frame.features()),
        block_size_(frame.block_rows() * N) {}

  [[nodiscard]] bool run(Range queries, Range items) {
    const size_t fitting =
        std::clamp<size_t>(kTileBytes / (block_size_ / N * sizeof(T)), kPanel, kMostItems);
    const size_t tile = round_up(divide_up(items.size(), divide_up(items.size(), fitting)), kPanel);
    if (!describer_.allocate() || !blocks_.allocate((tile / N + 1) * block_size_) ||
        !exact_.allocate(tile) || !chosen_.allocate(tile + N)) {
      return false;
    }
    for (size_t first = items.begin; first < items.end; first += tile) {
      const Range columns{first, std::min(items.end, first + tile)};
      for (size_t i = 0; i < round_up(columns.size(), kPanel); i += N) {
        const size_t item = std::min(first + i, columns.end - 1);
        describer_.describe(scoring_.items, Party::kItem, item, std::min(N, columns.end - item),
                            item_block(i));
      }
      for (size_t query = queries.begin; query < queries.end; query += N) {
        const size_t count = std::min(N, queries.end - query);
        describer_.describe(scoring_.queries, Party::kQuery, query, count, blocks_.get());
        for (size_t lane = 0; lane < count; lane += kQueries) {
          score_rows(blocks_.get() + lane, {query + lane, query + std::min(count, lane + kQueries)},
                     columns);
        }
      }
    }
    return true;
  }

 private:
  using Product = RealProduct<T>;
  using V = Vec<T>;
  static constexpr size_t N = kLanes<T>;
  static constexpr size_t kQueries = Product::kQueries;
  static constexpr size_t kVectors = Product::kVectors;
  static constexpr size_t kPanel = kVectors * N;
  // Half of a typical L2 cache.
  static constexpr size_t kTileBytes = 512 * 1024;
  static constexpr size_t kMostItems = 4096;
  // A longer running sum drifts: by 882 ε at 2048 features.
  static constexpr size_t kFeaturesPerSum = 32;

  [[nodiscard]] T* item_block(size_t item) const { return &blocks_[(1 + item / N) * block_size_]; }
  [[nodiscard]] T* out_at(size_t query, size_t item) const {
    return reinterpret_cast<T*>(out_.row(query)) + item;
  }

  HWY_NOINLINE void score_rows(const T* queries, Range rows, Range columns) {
    const Tag<T> d;
    const size_t block_size = block_size_;
    const size_t features = features_;
    bool unsure[kQueries] = {};
    for (size_t column = 0; column < columns.size(); column += kPanel) {
      const T* items = item_block(column);
      alignas(kCacheLine) T sums[kQueries][kPanel];
      multiply<Product>(queries + kFirstFeature * N, items + kFirstFeature * N, block_size,
                        std::min(features, kFeaturesPerSum),
                        [&](size_t r, size_t c, V sum)
                            GAUSSKL_INLINE { put(sums[r] + c * N, sum); });
      for (size_t f = kFeaturesPerSum; f < features; f += kFeaturesPerSum) {
        const size_t start = (kFirstFeature + f) * N;
        multiply<Product>(
            queries + start, items + start, block_size, std::min(features - f, kFeaturesPerSum),
            [&](size_t r, size_t c, V sum)
                GAUSSKL_INLINE { put(sums[r] + c * N, sum + hn::Load(d, sums[r] + c * N)); });
      }
      const size_t width = columns.size() - column;
      for (size_t r = 0; r < rows.size(); ++r) {
        T* out = out_at(rows.begin + r, columns.begin + column);
        const auto query = [&](BlockRow row)
                               GAUSSKL_INLINE { return hn::Set(d, queries[row * N + r]); };
        auto all_sure = hn::FirstN(d, N);
        repeat<kVectors>([&](size_t c) GAUSSKL_INLINE {
          const auto item = [&](BlockRow row) GAUSSKL_INLINE {
            return hn::Load(d, items + c * block_size + row * N);
          };
          const V score = (query(kOffset) + item(kOffset)) + hn::Load(d, sums[r] + c * N);
          const auto sure =
              score >= hn::MulAdd(query(kWeight), item(kWeight), query(kSlack) + item(kSlack));
          all_sure = hn::And(all_sure, sure);
          const V result = hn::IfThenElse(sure, score, hn::NaN(d));
          if (HWY_LIKELY(width >= kPanel)) {
            hn::StoreU(result, d, out + c * N);
            prefetch(out + c * N, 2 * kPanel * sizeof(T));
          } else if (width > c * N) {
            hn::StoreN(result, d, out + c * N, width - c * N);
          }
        });
        unsure[r] |= !hn::AllTrue(d, all_sure);
      }
    }
    for (size_t r = 0; r < rows.size(); ++r) {
      if (unsure[r]) recompute(rows.begin + r, columns);
    }
  }

  // Replaces the NaNs in one row of a tile.
  HWY_NOINLINE void recompute(size_t query, Range columns) {
    const Tag<T> d;
    T* out = out_at(query, columns.begin);
    size_t count = 0;
    for (size_t i = 0; i < columns.size(); i += N) {
      const size_t left = columns.size() - i;
      const auto missing =
          hn::IsNaN(left >= N ? hn::LoadU(d, out + i) : load_first<T>(d, out + i, left));
      for (uint64_t bits = hn::BitsFromMask(d, missing); bits != 0; bits &= bits - 1) {
        chosen_[count++] = static_cast<uint32_t>(i) + static_cast<uint32_t>(std::countr_zero(bits));
      }
    }
    const bool dense = Scorer<T>::is_dense(count, columns.size());
    if (dense) {
      scorer_.score(query, columns, exact_.get());
    } else {
      scorer_.score(query, columns.begin, chosen_.get(), count, exact_.get());
    }
    for (size_t i = 0; i < count; ++i) write(exact_[dense ? chosen_[i] : i], out, chosen_[i]);
  }

  const Scoring<T>& scoring_;
  Describer describer_;
  Scorer<T> scorer_;
  Sink out_;
  size_t features_;
  size_t block_size_;
  Buffer<T> blocks_;  // one of queries, then a tile of items
  Buffer<T> exact_;
  Buffer<uint32_t> chosen_;
};

template <class T>
void scores(const Scoring<T>& scoring, const Frame& frame, Range queries, Range items, Sink out,
            Report& report) {
  if (!ScoreTiles<T>(scoring, frame, out, report).run(queries, items))
    report.merge(Report::out_of_memory());
}

}  // namespace
}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gausskl::impl {

template <class T>
void BankKernels<T>::scores(const Scoring<T>& scoring, const Frame& frame, Range queries,
                            Range items, Sink out, Report& report) {
  GAUSSKL_DISPATCH(scores<T>)(scoring, frame, queries, items, out, report);
}

template void BankKernels<float>::scores(const Scoring<float>&, const Frame&, Range, Range, Sink,
                                         Report&);
template void BankKernels<double>::scores(const Scoring<double>&, const Frame&, Range, Range, Sink,
                                          Report&);

}  // namespace gausskl::impl
#endif
