// Scores as products of features in the type B, and which of them are too small to be trusted.
#if defined(GAUSSKL_BANK_PRODUCT_SCORES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_BANK_PRODUCT_SCORES_INL_H
#undef GAUSSKL_BANK_PRODUCT_SCORES_INL_H
#else
#define GAUSSKL_BANK_PRODUCT_SCORES_INL_H
#endif

#include "bank/describer.h"
#include "bank/product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// Holds a block of queries and a tile of items.
template <class B>
class ProductScores {
 public:
  static constexpr size_t N = kLanes<B>;
  static constexpr size_t kQueries = RealProduct<B>::kQueries;
  static constexpr size_t kVectors = RealProduct<B>::kVectors;
  static constexpr size_t kPanel = kVectors * N;

  ProductScores(const AllPairs& pairs, const Frame& frame)
      : pairs_(pairs),
        describer_(frame, pairs.score.divergence),
        floor_(pairs, describer_.features(), std::is_same_v<B, double>),
        folded_features_(
            directions_of(pairs.score.divergence).size() == 2 ? frame.features_per_half() : 0),
        block_size_(describer_.block_rows() * N) {}

  [[nodiscard]] size_t bytes_per_item() const { return describer_.block_rows() * sizeof(B); }
  [[nodiscard]] bool met_invalid() const { return describer_.met_invalid(); }

  // These three return false if memory runs out.
  [[nodiscard]] bool allocate(size_t most_items) {
    panels_ = divide_up(most_items, kPanel);
    return blocks_.allocate((divide_up(most_items, N) + 1) * block_size_) &&
           unsure_.allocate(kQueries * panels_);
  }

  [[nodiscard]] bool load_items(Range items) {
    items_ = items.size();
    plain_items_ = true;
    for (size_t first = items.begin; first < items.end; first += N) {
      B* block = item_block(first - items.begin);
      if (!describer_.describe(pairs_.items, pairs_.score.item(),
                               {first, std::min(items.end, first + N)}, block))
        return false;
      plain_items_ &= prepare(block);
    }
    return true;
  }

  // Up to N of them.
  [[nodiscard]] bool load_queries(Range queries) {
    if (!describer_.describe(pairs_.queries, pairs_.score.query, queries, blocks_.get()))
      return false;
    plain_queries_ = prepare(blocks_.get());
    return true;
  }

  // Scores the queries in up to kQueries lanes, from a multiple of that. Row r goes to outs[r].
  // Returns a bit for each row that has unsure scores.
  template <class T>
  unsigned score(Range lanes, T* const* outs) {
    return plain_queries_ && plain_items_ ? score_rows<true>(lanes, outs)
                                          : score_rows<false>(lanes, outs);
  }

  // Lists the items whose scores in row r may miss the contract, and returns their number.
  size_t list_unsure(size_t r, uint32_t* HWY_RESTRICT items) const {
    size_t count = 0;
    for (size_t panel = 0; panel * kPanel < items_; ++panel) {
      for (uint64_t bits = unsure_[r * panels_ + panel]; bits != 0; bits &= bits - 1)
        items[count++] =
            static_cast<uint32_t>(panel * kPanel) + static_cast<uint32_t>(std::countr_zero(bits));
    }
    return count;
  }

 private:
  using V = Vec<B>;
  // What `prepare` leaves in the rows kNorm and kError. A score meets the contract from its floor,
  // which is weight·weight + slack + slack.
  static constexpr BlockRow kWeight = kNorm;
  static constexpr BlockRow kSlack = kError;

  [[nodiscard]] B* item_block(size_t item) const { return &blocks_[(1 + item / N) * block_size_]; }

  // Returns whether the block is plain: valid, with no zero variance, and too small to overflow.
  HWY_NOINLINE bool prepare(B* block) const {
    const Tag<B> d;
    const auto row = [&](size_t index) GAUSSKL_INLINE { return hn::Load(d, block + index * N); };
    const V weight = row(kNorm) * splat<V>(floor_.weight_per_norm);
    const V own = row(kError) * splat<V>(floor_.slack_per_error);
    const V root = splat<V>(floor_.root);
    // The slack gains ScoreFloor's root·h(share) + root²/2. The second bound cannot overflow.
    const V share = hn::MulAdd(weight * splat<V>(0.5), weight, own);
    const V reach = hn::Min(hn::Sqrt(hn::MulAdd(root * splat<V>(0.25), root, share)),
                            hn::Sqrt(own) + weight + root);
    // A Gaussian that is one point has no features, and its scores are exact.
    const V slack = hn::IfThenElseZero(row(kNorm) != hn::Zero(d), hn::MulAdd(root, reach, own));
    const V size = hn::Max(row(kNorm), hn::Sqrt(hn::Abs(row(kOffset))));
    const auto small = size < splat<V>(std::is_same_v<B, float> ? 0x1p60 : 0x1p500);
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

  template <bool kPlain, class T>
  HWY_NOINLINE unsigned score_rows(Range lanes, T* const* outs) {
    const size_t items = items_;
    const size_t panels = panels_;
    uint64_t* HWY_RESTRICT unsure = unsure_.get();
    uint64_t any[kQueries] = {};
    size_t column = 0;
    for (; column + kPanel <= items; column += kPanel, ++unsure) {
      score_vectors<kPlain, kVectors>(lanes, column, outs,
                                      [&](size_t r, uint64_t bits)
                                          GAUSSKL_INLINE { any[r] |= unsure[r * panels] = bits; });
    }
    for (size_t shift = 0; column + shift < items; shift += N) {
      score_vectors<false, 1>(
          lanes, column + shift, outs, [&](size_t r, uint64_t bits) GAUSSKL_INLINE {
            any[r] |= unsure[r * panels] = (shift == 0 ? 0 : unsure[r * panels]) | bits << shift;
          });
    }
    unsigned rows = 0;
    for (size_t r = 0; r < kQueries; ++r) rows |= (any[r] != 0 ? 1U : 0U) << r;
    return rows;
  }

  // Gives each row's unsure items to done(r, bits). Only a single vector may be partly in use.
  template <bool kPlain, size_t kWidth, class T, class Done>
  HWY_INLINE void score_vectors(Range lanes, size_t column, T* const* outs, Done done) const {
    const Tag<B> d;
    const hn::Rebind<T, Tag<B>> of_out;
    const size_t block_size = block_size_;
    const size_t features = describer_.features();
    const size_t per_run = features_per_run(features);
    const B* queries = &blocks_[lanes.begin];
    const B* items = item_block(column);
    alignas(kCacheLine) B sums[kQueries][kWidth * N];
    const auto run = [&](size_t f, auto add) GAUSSKL_INLINE {
      const size_t start = (kFirstFeature + f) * N;
      multiply<RealProduct<B>, kWidth>(
          queries + start, items + start, block_size, std::min(features - f, per_run),
          [&](size_t r, size_t c, V sum)
              GAUSSKL_INLINE { put(sums[r] + c * N, add(sum, sums[r] + c * N)); });
    };
    run(0, [](V sum, const B*) GAUSSKL_INLINE { return sum; });
    for (size_t f = per_run; f < features; f += per_run)
      run(f, [d](V sum, const B* so_far) GAUSSKL_INLINE { return sum + hn::Load(d, so_far); });

    const V share = splat<V>(folded_features_ != 0 ? 0.5 : 1);
    const size_t width = kWidth == 1 ? std::min(items_ - column, N) : kWidth * N;
    for (size_t r = 0; r < lanes.size(); ++r) {
      T* out = outs[r] + column;
      const auto query = [&](BlockRow row)
                             GAUSSKL_INLINE { return hn::Set(d, queries[row * N + r]); };
      uint64_t sure_bits = 0;
      repeat<kWidth>([&](size_t c) GAUSSKL_INLINE {
        const auto item = [&](BlockRow row) GAUSSKL_INLINE {
          return hn::Load(d, items + c * block_size + row * N);
        };
        V score = hn::MulAdd(hn::Load(d, sums[r] + c * N), share, query(kOffset) + item(kOffset));
        auto sure =
            score >= hn::MulAdd(query(kWeight), item(kWeight), query(kSlack) + item(kSlack));
        if constexpr (!kPlain) {
          const auto same = query(kSupport) == item(kSupport);
          sure = hn::Or(hn::And(sure, score < hn::Inf(d)), hn::Not(same));
          // Arithmetic on two NaNs would keep the bits of whichever the compiler put first.
          const V apart = hn::IfThenElse(hn::IsEitherNaN(query(kSupport), item(kSupport)),
                                         splat<V>(kNaN<B>), hn::Inf(d));
          score = hn::IfThenElse(same, score, apart);
        }
        sure_bits |= hn::BitsFromMask(d, sure) << (c * N);
        hn::Vec<decltype(of_out)> result;
        if constexpr (std::is_same_v<B, T>) {
          result = score;
        } else {
          result = hn::DemoteTo(of_out, score);
        }
        if (kWidth == 1 && width < N) return hn::StoreN(result, of_out, out, width);
        hn::StoreU(result, of_out, out + c * N);
        prefetch(out + c * N, 2 * kPanel * sizeof(T));
      });
      done(r, ~sure_bits & ((uint64_t{1} << width) - 1));
    }
  }

  const AllPairs& pairs_;
  Describer describer_;
  ScoreFloor floor_;
  size_t folded_features_;  // in each half, if the divergence is symmetric
  size_t block_size_;
  size_t panels_ = 0;
  size_t items_ = 0;
  bool plain_queries_ = false;
  bool plain_items_ = false;
  Buffer<B> blocks_;         // the queries', and then the items'
  Buffer<uint64_t> unsure_;  // by row and panel, a bit for each item
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
