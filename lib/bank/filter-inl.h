// Lower bounds on scores, and the items that they cannot rule out, one tile at a time.
#if defined(GAUSSKL_BANK_FILTER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_BANK_FILTER_INL_H
#undef GAUSSKL_BANK_FILTER_INL_H
#else
#define GAUSSKL_BANK_FILTER_INL_H
#endif

#include <bit>

#include "bank/codes-inl.h"
#include "bank/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// A bit for each item of a block.
using Marks = uint16_t;

template <class M>
HWY_INLINE Marks marks_of(M mask) {
  return static_cast<Marks>(hn::BitsFromMask(Tag<float>(), hn::RebindMask(Tag<float>(), mask)));
}

// Queries are numbered from 0. A bound leaves out the query's own part, which `room_under` takes
// off the limit instead. An item is ruled out where its bound exceeds that room.
class Filter {
 public:
  static constexpr size_t N = kLanes<float>;
  static constexpr size_t kQueries = CodeProduct::kQueries;
  static constexpr size_t kPanel = CodeProduct::kVectors * N;
  static constexpr size_t kMostItems = 4096;

  Filter(const Codes& codes, Score score, size_t queries)
      : codes_(codes),
        score_(score),
        describer_(*codes.frame, score.divergence),
        features_(describer_.features()),
        block_words_(features_ / 2 * N),
        streams_(codes.high != nullptr && queries < 3) {}

  // With so few queries memory is the limit, and each scans the stored bytes by itself.
  [[nodiscard]] bool streams() const { return streams_; }

  // The words of this many items take a quarter of a typical L2 cache.
  [[nodiscard]] size_t cached_items() const {
    return round_up(std::min<size_t>(256 * 1024 / (2 * features_), kMostItems), kPanel);
  }
  [[nodiscard]] size_t tile_items() const { return streams_ ? kMostItems : cached_items(); }

  [[nodiscard]] bool met_invalid() const { return describer_.met_invalid(); }

  // For tiles of up to `most_items`. Returns false if memory runs out.
  [[nodiscard]] bool load_queries(const Batch& batch, Range queries, size_t most_items) {
    const size_t blocks = divide_up(queries.size(), N);
    const size_t tile = round_up(most_items, N);
    if (!described_.allocate(describer_.block_rows() * N) ||
        !query_words_.allocate(blocks * block_words_) ||
        !query_rows_.allocate(blocks * kQueryRows * N) ||
        (!streams_ && !(item_words_.allocate(tile / N * block_words_) &&
                        item_rows_.allocate(tile * Codes::kBoundsPerItem)))) {
      return false;
    }
    for (size_t block = 0; block < blocks; ++block) {
      const size_t first = queries.begin + block * N;
      if (!describer_.describe(batch, score_.query, {first, std::min(queries.end, first + N)},
                               described_.get(), true))
        return false;
      encode_query_block(described_.get(), features_, &query_words_[block * block_words_],
                         &query_rows_[block * kQueryRows * N]);
    }
    return true;
  }

  // Takes the stored codes of `tile`, or else encodes `rows` of the batch, which are the same
  // items. Returns false if memory runs out.
  [[nodiscard]] HWY_NOINLINE bool load_tile(Range tile, const Batch& batch, Range rows) {
    blocks_ = divide_up(tile.size(), N);
    first_block_ = tile.begin / N;
    tile_rows_ = streams_ ? codes_.bounds + tile.begin * Codes::kBoundsPerItem : item_rows_.get();
    if (streams_) return true;
    auto supports = splat<Supports>(0);
    for (size_t block = 0; block < blocks_; ++block) {
      int32_t* words = &item_words_[block * block_words_];
      float* item_rows = &item_rows_[block * N * Codes::kBoundsPerItem];
      if (codes_.high != nullptr) {
        load_stored(first_block_ + block, words, item_rows);
      } else {
        const size_t first = rows.begin + block * N;
        if (!describer_.describe(batch, score_.item(), {first, std::min(rows.end, first + N)},
                                 described_.get()))
          return false;
        encode_item_block(described_.get(), features_, words, item_rows);
      }
      supports = hn::Or(supports, supports_of(block));
    }
    has_supports_ = marks_of(supports != splat<Supports>(0)) != 0;
    return true;
  }

  [[nodiscard]] bool is_valid(size_t query) const { return support_of(query) != kSupportLimit; }

  // Whether the query is a single point, and every item that shares its support surely is too.
  [[nodiscard]] bool is_common_point(size_t query) const {
    return query_row(query, kIsCommonPoint) != 0;
  }

  // Whether some score in the tile may be +∞ or NaN because of the supports.
  [[nodiscard]] bool supports_matter(size_t query) const {
    return has_supports_ || support_of(query) != 0;
  }
  [[nodiscard]] HWY_INLINE auto shares_support(size_t query, size_t block) const {
    return hn::RebindMask(Tag<float>(), supports_of(block) == splat<Supports>(support_of(query)));
  }
  // The valid items whose score is surely +∞.
  [[nodiscard]] Marks infinitely_far(size_t query, size_t block) const {
    const auto valid =
        hn::RebindMask(Tag<float>(), supports_of(block) != splat<Supports>(kSupportLimit));
    return marks_of(hn::AndNot(shares_support(query, block), valid));
  }

  // What an item's bound may be if its score is at most `limit`.
  [[nodiscard]] float room_under(size_t query, double limit) const {
    const double unit = codes_.frame->float_unit;
    const auto shrinkage = static_cast<int>(query_row(query, kQueryShrinkage));
    limit = limit * unit * unit;
    const double room =
        (shrinkage == 0 ? limit : std::ldexp(limit, -shrinkage)) - query_row(query, kLeastOffset);
    // Below this, a bound that overflows is truly the larger.
    return room < kLargestFloatOffset ? static_cast<float>(room) : kInfinity<float>;
  }

  // Reads a block's low bytes only if its high bytes leave a candidate.
  HWY_NOINLINE void stream(size_t query, float room, Marks* HWY_RESTRICT marks) const {
    const Stream stream = stream_of(query);
    const auto candidates = [&](Floats bounds) GAUSSKL_INLINE {
      return marks_of(hn::Not(bounds > splat<Floats>(room)));
    };
    for (size_t block = 0; block < blocks_; ++block) {
      Marks left = candidates(stream.bounds<false>(block));
      if (left != 0) left &= marks_of(shares_support(query, block));
      if (left != 0) left &= candidates(stream.bounds<true>(block));
      marks[block] = left;
    }
  }

  // Stores a query's bounds, and any others' that come with them, `apart` floats after each other.
  // Queries must come in order.
  void store_bounds(size_t query, float* bounds, size_t apart) const {
    if (streams_) {
      const Stream stream = stream_of(query);
      for (size_t block = 0; block < blocks_; ++block)
        put(bounds + block * N, stream.bounds<true>(block));
    } else if (query % kQueries == 0) {
      scan(query, [=](size_t r, size_t block, Floats bound)
                      GAUSSKL_INLINE { put(bounds + r * apart + block * N, bound); });
    }
  }

  // Gives the bounds of kQueries queries to done(query − first_query, block, vector).
  // They hold where the supports are shared.
  template <class Done>
  HWY_NOINLINE void scan(size_t first_query, Done done) const {
    float scales[kQueries];
    float errors[kQueries];
    for (size_t r = 0; r < kQueries; ++r) {
      scales[r] = query_row(first_query + r, kScale);
      errors[r] = query_row(first_query + r, kFineError);
    }
    const int32_t* words = words_of(first_query);
    const size_t blocks = blocks_;
    const auto scan_blocks = [&](size_t block, auto width) GAUSSKL_INLINE {
      const float* item_rows = rows_of(block);
      multiply<CodeProduct, width>(
          words, &item_words_[block * block_words_], block_words_, features_ / 2,
          [&](size_t r, size_t c, Words sum) GAUSSKL_INLINE {
            done(r, block + c,
                 bound(sum, scales[r], errors[r], item_rows + c * N * Codes::kBoundsPerItem));
          });
    };
    size_t block = 0;
    for (; block + CodeProduct::kVectors <= blocks; block += CodeProduct::kVectors)
      scan_blocks(block, std::integral_constant<size_t, CodeProduct::kVectors>());
    for (; block < blocks; ++block) scan_blocks(block, std::integral_constant<size_t, 1>());
  }

 private:
  static constexpr size_t kPrefetchBytes = 4096;

  // One query against the stored bytes of the tile.
  struct Stream {
    template <bool kFine>
    [[nodiscard]] HWY_INLINE Floats bounds(size_t block) const {
      const Tag<int32_t> d;
      const int32_t* block_high = high + block * block_size;
      auto first = CodeProduct::zero();
      auto second = CodeProduct::zero();
      for (size_t i = 0; i < block_size; i += N) {
        if constexpr (!kFine) prefetch(block_high + i, kPrefetchBytes);
        const WordPair pair = join_bytes(
            hn::Load(d, block_high + i),
            kFine ? hn::Load(d, low + block * block_size + i) : splat<Words>(0x80808080U));
        CodeProduct::add(first, hn::Set(d, words[2 * i]), pair.first);
        CodeProduct::add(second, hn::Set(d, words[2 * i + N]), pair.second);
      }
      return bound(CodeProduct::value(first) + CodeProduct::value(second), scale,
                   kFine ? fine_error : coarse_error,
                   item_rows + block * N * Codes::kBoundsPerItem);
    }

    const int32_t* words;
    const int32_t* high;
    const int32_t* low;
    const float* item_rows;
    size_t block_size;
    float scale;
    float fine_error;
    float coarse_error;
  };

  [[nodiscard]] Stream stream_of(size_t query) const {
    const size_t start = first_block_ * block_words_ / 2;
    return {words_of(query),
            codes_.high + start,
            codes_.low + start,
            tile_rows_,
            block_words_ / 2,
            query_row(query, kScale),
            query_row(query, kFineError),
            query_row(query, kCoarseError)};
  }

  HWY_INLINE void load_stored(size_t block, int32_t* words, float* item_rows) const {
    const Tag<int32_t> d;
    std::copy_n(codes_.bounds + block * N * Codes::kBoundsPerItem, N * Codes::kBoundsPerItem,
                item_rows);
    for (size_t j = 0; j < block_words_ / 2; j += N) {
      const size_t at = block * block_words_ / 2 + j;
      const WordPair pair = join_bytes(hn::Load(d, codes_.high + at), hn::Load(d, codes_.low + at));
      put(words + 2 * j, pair.first);
      put(words + 2 * j + N, pair.second);
    }
  }

  [[nodiscard]] const int32_t* words_of(size_t query) const {
    return &query_words_[query / N * block_words_ + query % N];
  }
  [[nodiscard]] float query_row(size_t query, QueryRow row) const {
    return query_rows_[(query / N * kQueryRows + row) * N + query % N];
  }
  [[nodiscard]] uint32_t support_of(size_t query) const {
    return std::bit_cast<uint32_t>(query_row(query, kScale)) & kSupportLimit;
  }

  [[nodiscard]] const float* rows_of(size_t block) const {
    return tile_rows_ + block * N * Codes::kBoundsPerItem;
  }
  [[nodiscard]] HWY_INLINE Supports supports_of(size_t block) const {
    return supports_in(hn::Load(Tag<float>(), rows_of(block) + kItemScale * N));
  }

  static HWY_INLINE Floats bound(Words sum, float scale, float error, const float* item_rows) {
    const Tag<float> d;
    const Floats product = hn::MulSub(hn::ConvertTo(d, sum), hn::Set(d, scale), hn::Set(d, error));
    return hn::MulAdd(product, hn::Load(d, item_rows + kItemScale * N),
                      hn::Load(d, item_rows + kItemOffset * N));
  }

  Codes codes_;
  Score score_;
  Describer describer_;
  size_t features_;
  size_t block_words_;
  bool streams_;
  Buffer<float> described_;
  Buffer<int32_t> query_words_;
  Buffer<float> query_rows_;
  Buffer<int32_t> item_words_;
  Buffer<float> item_rows_;
  // The loaded tile.
  size_t first_block_ = 0;
  size_t blocks_ = 0;
  const float* tile_rows_ = nullptr;
  bool has_supports_ = true;
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
