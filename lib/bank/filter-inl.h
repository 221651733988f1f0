// Marks the items that a query cannot rule out, one tile at a time.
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

class Filter {
 public:
  static constexpr size_t N = kLanes<float>;
  static constexpr size_t kQueries = CodeProduct::kQueries;
  static constexpr size_t kPanel = CodeProduct::kVectors * N;

  explicit Filter(const Codes& codes)
      : codes_(codes),
        describer_(*codes.frame),
        features_(codes.frame->features()),
        block_words_(features_ / 2 * N) {}

  // The most items in a tile: their words take a quarter of a typical L2 cache.
  [[nodiscard]] size_t tile_items() const {
    return round_up(std::min<size_t>(256 * 1024 / (2 * features_), 4096), kPanel);
  }

  // Returns false if memory runs out.
  [[nodiscard]] bool prepare(const Batch& batch, Range queries) {
    const size_t blocks = divide_up(queries.size(), N);
    const size_t tile = streams(queries.size()) ? 0 : tile_items();
    if (!describer_.allocate() || !described_.allocate(codes_.frame->block_rows() * N) ||
        !query_words_.allocate(blocks * block_words_) ||
        !query_rows_.allocate(blocks * kQueryRows * N) ||
        !item_words_.allocate(tile / N * block_words_) ||
        !item_bounds_.allocate(tile * Codes::kBoundsPerItem)) {
      return false;
    }
    for (size_t block = 0; block < blocks; ++block) {
      describer_.describe(batch, Party::kQuery, queries.begin + block * N,
                          std::min(N, queries.size() - block * N), described_.get());
      encode_query_block(described_.get(), features_, &query_words_[block * block_words_],
                         &query_rows_[block * kQueryRows * N]);
    }
    return true;
  }

  // With so few queries memory is the limit, and each scans the stored bytes by itself.
  [[nodiscard]] bool streams(size_t queries) const { return codes_.high != nullptr && queries < 3; }

  // Reads a block's low bytes only if its high bytes leave a candidate. An item is ruled out if its
  // score surely exceeds `limit`.
  HWY_NOINLINE void stream(size_t query, float limit, Range items, Marks* marks) const {
    const Tag<int32_t> d;
    const size_t rows = features_ / 4;
    const int32_t* words = words_of(query);
    const Query bounds = bounds_of(query, limit);
    for (size_t block = items.begin / N; block * N < items.end; ++block) {
      const auto sum_with = [&](auto low_bytes) GAUSSKL_INLINE {
        auto first = CodeProduct::zero();
        auto second = CodeProduct::zero();
        for (size_t i = 0; i < rows * N; i += N) {
          const size_t at = block * rows * N + i;
          const WordPair pair = join_bytes(hn::Load(d, codes_.high + at), low_bytes(at));
          CodeProduct::add(first, hn::Set(d, words[2 * i]), pair.first);
          CodeProduct::add(second, hn::Set(d, words[2 * i + N]), pair.second);
        }
        return CodeProduct::value(first) + CodeProduct::value(second);
      };
      const float* item_bounds = codes_.bounds + block * N * Codes::kBoundsPerItem;
      const Words coarse = sum_with([&](size_t at) GAUSSKL_INLINE {
        prefetch(codes_.high + at, kPrefetchBytes);
        return splat<Words>(0x80808080U);
      });
      Marks left = candidates(coarse, bounds, bounds.coarse_error, item_bounds);
      if (left != 0) {
        const Words fine =
            sum_with([&](size_t at) GAUSSKL_INLINE { return hn::Load(d, codes_.low + at); });
        left &= candidates(fine, bounds, bounds.fine_error, item_bounds);
      }
      *marks++ = left;
    }
  }

  // Gets a tile's words ready for `scan`, from the stored codes or else from the items.
  HWY_NOINLINE void load_tile(const Batch& batch, Range items) {
    const Tag<int32_t> d;
    const size_t last_block = (items.end - 1) / N;
    for (size_t i = 0; i < round_up(items.size(), kPanel) / N; ++i) {
      const size_t block = std::min(items.begin / N + i, last_block);
      int32_t* words = &item_words_[i * block_words_];
      float* bounds = &item_bounds_[i * N * Codes::kBoundsPerItem];
      if (codes_.high == nullptr) {
        describer_.describe(batch, Party::kItem, block * N, std::min(N, items.end - block * N),
                            described_.get());
        encode_item_block(described_.get(), features_, words, bounds);
        continue;
      }
      std::copy_n(codes_.bounds + block * N * Codes::kBoundsPerItem, N * Codes::kBoundsPerItem,
                  bounds);
      for (size_t j = 0; j < block_words_ / 2; j += N) {
        const size_t at = block * block_words_ / 2 + j;
        const WordPair pair =
            join_bytes(hn::Load(d, codes_.high + at), hn::Load(d, codes_.low + at));
        put(words + 2 * j, pair.first);
        put(words + 2 * j + N, pair.second);
      }
    }
  }

  // kQueries queries at once. Each one's marks start `marks_apart` after the last one's.
  HWY_NOINLINE void scan(size_t first_query, const float* limits, size_t items,
                         Marks* HWY_RESTRICT marks, size_t marks_apart) const {
    Query bounds[kQueries];
    for (size_t r = 0; r < kQueries; ++r) bounds[r] = bounds_of(first_query + r, limits[r]);
    const int32_t* words = words_of(first_query);
    for (size_t block = 0; block * N < items; block += CodeProduct::kVectors) {
      const float* item_bounds = &item_bounds_[block * N * Codes::kBoundsPerItem];
      multiply<CodeProduct>(words, &item_words_[block * block_words_], block_words_, features_ / 2,
                            [&](size_t r, size_t c, Words sum) GAUSSKL_INLINE {
                              marks[r * marks_apart + block + c] =
                                  candidates(sum, bounds[r], bounds[r].fine_error,
                                             item_bounds + c * N * Codes::kBoundsPerItem);
                            });
    }
  }

 private:
  static constexpr size_t kPrefetchBytes = 4096;

  struct Query {
    float room;  // the limit less the query's least offset
    float scale;
    float fine_error;
    float coarse_error;
  };

  [[nodiscard]] const int32_t* words_of(size_t query) const {
    return &query_words_[query / N * block_words_ + query % N];
  }

  [[nodiscard]] Query bounds_of(size_t query, float limit) const {
    const float* rows = &query_rows_[query / N * kQueryRows * N + query % N];
    return {limit - rows[kLeastOffset * N], rows[kScale * N], rows[kFineError * N],
            rows[kCoarseError * N]};
  }

  static HWY_INLINE Marks candidates(Words sum, const Query& query, float error,
                                     const float* item_bounds) {
    const Tag<float> d;
    const Floats product =
        hn::MulSub(hn::ConvertTo(d, sum), hn::Set(d, query.scale), hn::Set(d, error));
    const Floats least =
        hn::MulAdd(product, hn::Load(d, item_bounds + N), hn::Load(d, item_bounds));
    return static_cast<Marks>(hn::BitsFromMask(d, hn::Not(least > hn::Set(d, query.room))));
  }

  Codes codes_;
  Describer describer_;
  size_t features_;
  size_t block_words_;
  Buffer<float> described_;
  Buffer<int32_t> query_words_;
  Buffer<float> query_rows_;
  Buffer<int32_t> item_words_;
  Buffer<float> item_bounds_;
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
