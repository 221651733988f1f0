// All pairs as a matrix product. A score too small for its rounding error is computed again
// exactly.
#include "bank/budget.h"
#include "bank/exact_scores.h"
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
class ProductTiles {
 public:
  ProductTiles(const AllPairs& pairs, const Frame& frame, const ScoreMatrix<T>& out, Report& report)
      : pairs_(pairs),
        describer_(frame, pairs.score.divergence),
        exact_(pairs, report),
        out_(out),
        report_(report),
        floor_(pairs, describer_.features()),
        folded_features_(
            directions_of(pairs.score.divergence).size() == 2 ? frame.features_per_half() : 0),
        block_size_(describer_.block_rows() * N) {}

  // Returns false if memory runs out.
  [[nodiscard]] bool run(Range queries, Range items) {
    const size_t fitting =
        std::clamp<size_t>(kTileBytes / (block_size_ / N * sizeof(T)), kPanel, kMostItems);
    tile_ = round_up(divide_up(items.size(), divide_up(items.size(), fitting)), kPanel);
    if (!blocks_.allocate((tile_ / N + 1) * block_size_) ||
        !rows_.allocate(tile_ * (out_.has_packed_rows() ? 1 : kQueries)) ||
        !unsure_.allocate(kQueries * kMostPanels) || !chosen_.allocate(tile_) ||
        !exact_.allocate_lists()) {
      return false;
    }
    for (size_t first = items.begin; first < items.end; first += tile_) {
      if (!score_tile(queries, {first, std::min(items.end, first + tile_)})) return false;
    }
    if (describer_.met_invalid()) note_invalid(report_);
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
  static constexpr size_t kMostPanels = divide_up(kMostItems, kPanel);
  // What `prepare` leaves in the rows kNorm and kError. A score meets the contract from its floor,
  // which is weight·weight + slack + slack.
  static constexpr BlockRow kWeight = kNorm;
  static constexpr BlockRow kSlack = kError;

  [[nodiscard]] T* item_block(size_t item) const { return &blocks_[(1 + item / N) * block_size_]; }

  [[nodiscard]] auto store_exact() const {
    return [this](size_t query, size_t item, T score) { write(score, out_.at(query, item)); };
  }

  [[nodiscard]] bool score_tile(Range queries, Range items) {
    bool plain_items = true;
    for (size_t i = 0; i < round_up(items.size(), kPanel); i += N) {
      const size_t first = std::min(items.begin + i, items.end - 1);
      const Range rows{first, std::min(items.end, first + N)};
      if (!describer_.describe(pairs_.items, pairs_.score.item(), rows, item_block(i)))
        return false;
      plain_items &= prepare(item_block(i));
    }
    for (size_t first = queries.begin; first < queries.end; first += N) {
      const Range rows{first, std::min(queries.end, first + N)};
      if (!describer_.describe(pairs_.queries, pairs_.score.query, rows, blocks_.get()))
        return false;
      const bool plain = prepare(blocks_.get()) && plain_items;
      for (size_t lane = 0; lane < rows.size(); lane += kQueries) {
        const Range group{first + lane, std::min(rows.end, first + lane + kQueries)};
        plain ? score_rows<true>(&blocks_[lane], group, items)
              : score_rows<false>(&blocks_[lane], group, items);
      }
    }
    exact_.finish(store_exact());
    return true;
  }

  // Returns whether the block is plain: valid, with no zero variance, and too small to overflow.
  HWY_NOINLINE bool prepare(T* block) const {
    const Tag<T> d;
    const auto row = [&](size_t index) GAUSSKL_INLINE { return hn::Load(d, block + index * N); };
    const V weight = row(kNorm) * splat<V>(floor_.weight_per_norm);
    const V own = row(kError) * splat<V>(floor_.slack_per_error);
    const V root = splat<V>(floor_.root);
    const V reach =
        hn::Sqrt(own) + hn::MulAdd(weight, splat<V>(std::sqrt(0.5)), root * splat<V>(0.5));
    // A Gaussian that is one point has no features, and its scores are exact.
    const V slack = hn::IfThenElseZero(row(kNorm) != hn::Zero(d), hn::MulAdd(root, reach, own));
    const V size = hn::Max(row(kNorm), hn::Sqrt(hn::Abs(row(kOffset))));
    const auto small = size < splat<V>(std::is_same_v<T, float> ? 0x1p60 : 0x1p500);
    put(block + kWeight * N, weight);
    put(block + kSlack * N, hn::IfThenElse(row(kSupport) < hn::Zero(d), hn::Inf(d), slack));

    // x·y' + y·x' = ½·((x + y)·(x' + y') + (x − y)·(y' − x')) for the halves (x, y) of p and
    // (y', x') of q. Each product on the right is the same whichever Gaussian is p, so that the
    // matrix of a batch against itself is exactly symmetric.
    for (size_t f = kFirstFeature; f < kFirstFeature + folded_features_; ++f) {
      const V first = row(f);
      const V second = row(f + folded_features_);
      put(block + f * N, first + second);
      put(block + (f + folded_features_) * N, first - second);
    }
    return hn::AllTrue(d, hn::And(small, row(kSupport) == hn::Zero(d)));
  }

  template <bool kPlain>
  HWY_NOINLINE void score_rows(const T* queries, Range rows, Range columns) {
    const Tag<T> d;
    const size_t block_size = block_size_;
    const size_t features = describer_.features();
    const size_t per_run = features_per_run(features);
    const V share = splat<V>(folded_features_ != 0 ? 0.5 : 1);
    const bool direct = out_.has_packed_rows();
    T* outs[kQueries];
    for (size_t r = 0; r < rows.size(); ++r)
      outs[r] = direct ? out_.at(rows.begin + r, columns.begin) : &rows_[r * tile_];
    uint64_t* const HWY_RESTRICT unsure = unsure_.get();
    uint64_t any_unsure[kQueries] = {};
    for (size_t column = 0, panel = 0; column < columns.size(); column += kPanel, ++panel) {
      const T* items = item_block(column);
      alignas(kCacheLine) T sums[kQueries][kPanel];
      multiply<Product>(queries + kFirstFeature * N, items + kFirstFeature * N, block_size,
                        std::min(features, per_run), [&](size_t r, size_t c, V sum) GAUSSKL_INLINE {
                          put(sums[r] + c * N, sum);
                        });
      for (size_t f = per_run; f < features; f += per_run) {
        const size_t start = (kFirstFeature + f) * N;
        multiply<Product>(
            queries + start, items + start, block_size, std::min(features - f, per_run),
            [&](size_t r, size_t c, V sum)
                GAUSSKL_INLINE { put(sums[r] + c * N, sum + hn::Load(d, sums[r] + c * N)); });
      }
      const size_t width = columns.size() - column;
      const uint64_t in_use = (uint64_t{1} << std::min(width, kPanel)) - 1;
      for (size_t r = 0; r < rows.size(); ++r) {
        T* out = outs[r] + column;
        const auto query = [&](BlockRow row)
                               GAUSSKL_INLINE { return hn::Set(d, queries[row * N + r]); };
        uint64_t sure_bits = 0;
        repeat<kVectors>([&](size_t c) GAUSSKL_INLINE {
          const auto item = [&](BlockRow row) GAUSSKL_INLINE {
            return hn::Load(d, items + c * block_size + row * N);
          };
          V score = hn::MulAdd(hn::Load(d, sums[r] + c * N), share, query(kOffset) + item(kOffset));
          auto sure =
              score >= hn::MulAdd(query(kWeight), item(kWeight), query(kSlack) + item(kSlack));
          if constexpr (!kPlain) {
            const auto same = query(kSupport) == item(kSupport);
            sure = hn::Or(hn::And(sure, score < hn::Inf(d)), hn::Not(same));
            // This is NaN if either is invalid.
            const V apart = query(kSupport) + item(kSupport) + hn::Inf(d);
            score = hn::IfThenElse(same, score, apart);
          }
          sure_bits |= hn::BitsFromMask(d, sure) << (c * N);
          if (HWY_LIKELY(width >= kPanel)) {
            hn::StoreU(score, d, out + c * N);
            prefetch(out + c * N, 2 * kPanel * sizeof(T));
          } else if (width > c * N) {
            hn::StoreN(score, d, out + c * N, width - c * N);
          }
        });
        any_unsure[r] |= unsure[r * kMostPanels + panel] = in_use & ~sure_bits;
      }
    }
    for (size_t r = 0; r < rows.size() && !direct; ++r)
      out_.store(rows.begin + r, columns, outs[r]);
    for (size_t r = 0; r < rows.size(); ++r) {
      if (any_unsure[r] != 0) recompute(rows.begin + r, columns, unsure + r * kMostPanels);
    }
  }

  HWY_NOINLINE void recompute(size_t query, Range columns, const uint64_t* unsure) {
    size_t count = 0;
    for (size_t column = 0; column < columns.size(); column += kPanel) {
      for (uint64_t bits = *unsure++; bits != 0; bits &= bits - 1)
        chosen_[count++] =
            static_cast<uint32_t>(column) + static_cast<uint32_t>(std::countr_zero(bits));
    }
    if (!is_dense(count, columns.size()))
      return exact_.score_some(query, columns.begin, {chosen_.get(), count}, store_exact());
    exact_.score_run(query, columns, rows_.get());
    const ScoreMatrix<T> out = out_;
    for (const uint32_t i : std::span(chosen_.get(), count))
      write(rows_[i], out.at(query, columns.begin + i));
  }

  const AllPairs& pairs_;
  Describer describer_;
  ExactScores<T> exact_;
  const ScoreMatrix<T>& out_;
  Report& report_;
  ScoreFloor floor_;
  size_t folded_features_;  // in each half, if the divergence is symmetric
  size_t block_size_;
  size_t tile_ = 0;
  Buffer<T> blocks_;         // one of queries, then a tile of items
  Buffer<T> rows_;           // scores on their way to the output
  Buffer<uint64_t> unsure_;  // by query and panel, a bit for each score to compute again
  Buffer<uint32_t> chosen_;
};

template <class T>
bool score_by_product(const AllPairs& pairs, const Frame& frame, Range queries, Range items,
                      const ScoreMatrix<T>& out, Report& report) {
  return ProductTiles<T>(pairs, frame, out, report).run(queries, items);
}

}  // namespace
}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gausskl::impl {
namespace {

template <class T>
bool score_exactly(const AllPairs& pairs, Range queries, Range items, const ScoreMatrix<T>& out,
                   Report& report) {
  ExactScores<T> exact(pairs, report);
  const bool direct = out.has_packed_rows();
  const size_t tile =
      direct && queries.size() == 1 ? items.size() : std::min(items.size(), cached_items(pairs));
  SmallBuffer<T, 256> row(direct ? 0 : tile);
  if (row.get() == nullptr || (queries.size() > 1 && !exact.items().allocate(tile))) return false;
  for (size_t first = items.begin; first < items.end; first += tile) {
    const Range columns{first, std::min(items.end, first + tile)};
    exact.items().load(columns);
    for (size_t query = queries.begin; query < queries.end; ++query) {
      exact.score_run(query, columns, direct ? out.at(query, first) : row.get());
      if (!direct) out.store(query, columns, row.get());
    }
  }
  return true;
}

}  // namespace

template <class T>
void BankKernels<T>::scores(const AllPairs& pairs, const Frame* frame, Range queries, Range items,
                            const ScoreMatrix<T>& out, Report& report) {
  const bool done = frame != nullptr ? GAUSSKL_DISPATCH(score_by_product<T>)(pairs, *frame, queries,
                                                                             items, out, report)
                                     : score_exactly(pairs, queries, items, out, report);
  if (!done) report.merge(Report::out_of_memory());
}

template void BankKernels<float>::scores(const AllPairs&, const Frame*, Range, Range,
                                         const ScoreMatrix<float>&, Report&);
template void BankKernels<double>::scores(const AllPairs&, const Frame*, Range, Range,
                                          const ScoreMatrix<double>&, Report&);

}  // namespace gausskl::impl
#endif
