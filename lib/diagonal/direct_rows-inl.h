// The parts of the direct kernels that do not depend on the form.
#if defined(GAUSSKL_DIAGONAL_DIRECT_ROWS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_DIAGONAL_DIRECT_ROWS_INL_H
#undef GAUSSKL_DIAGONAL_DIRECT_ROWS_INL_H
#else
#define GAUSSKL_DIAGONAL_DIRECT_ROWS_INL_H
#endif

#include "diagonal/one_run-inl.h"
#include "diagonal/row_loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

HWY_INLINE Stream stream_of(const gausskl_pairs& pairs, size_t input) {
  const gausskl_rows& rows = rows_of(pairs, input);
  return {static_cast<const std::byte*>(rows.data), rows.stride};
}

// The arrays that a kernel reads.
template <class T, Sharing kSharing>
struct Layouts {
  static constexpr size_t kRead = kSharing == Sharing::kStandard ? 2 : kInputCount;

  static HWY_INLINE Addresses row(const gausskl_pairs& pairs, size_t i) {
    Addresses at{};
    repeat<kRead>([&](size_t input) GAUSSKL_INLINE { at[input] = stream_of(pairs, input).at(i); });
    return at;
  }

  static HWY_INLINE void advance(const gausskl_pairs& pairs, Addresses& at) {
    repeat<kRead>([&](size_t input) GAUSSKL_INLINE { at[input] += rows_of(pairs, input).stride; });
  }

  static HWY_INLINE bool are_packed(const gausskl_pairs& pairs) {
    size_t gaps = 0;
    repeat<kRead>([&](size_t input) GAUSSKL_INLINE {
      gaps |= static_cast<size_t>(stream_of(pairs, input).stride) ^ (pairs.dim * sizeof(T));
    });
    return gaps == 0;
  }
};

// By dim. Each row's sum needs a slot whose width is a power of two.
template <class T>
inline constexpr auto kRowsInVector = [] {
  std::array<uint8_t, kLanes<T> + 1> rows{};
  for (size_t dim = 1; dim < rows.size(); ++dim)
    rows[dim] = static_cast<uint8_t>(kLanes<T> / std::bit_ceil(dim));
  return rows;
}();

// Sums each row's terms, which are packed from the first lane, and writes the sums.
template <class T, size_t kWidth = kLanes<T> / 2>
HWY_INLINE void write_sums(Vec<T> terms, size_t count, size_t dim, T* out) {
  using U = Bits<Vec<T>>;
  const Tag<T> d;
  if constexpr (kWidth > 1) {
    if (dim <= kWidth / 2) return write_sums<T, kWidth / 2>(terms, count, dim, out);
  }
  if (kWidth > 2 && dim != kWidth) {
    const U lane = hn::Iota(hn::DFromV<U>(), 0);
    const U column = hn::And(lane, splat<U>(kWidth - 1));
    const U slot = hn::ShiftRight<std::countr_zero(kWidth)>(lane);
    const auto source = hn::IndicesFromVec(d, slot * splat<U>(dim) + column);
    terms = hn::IfThenElseZero(hn::RebindMask(d, column < splat<U>(dim)),
                               hn::TableLookupLanes(terms, source));
  }
  store_few(hn::ResizeBitCast(hn::CappedTag<T, kLanes<T> / kWidth>(), fold_slots<kWidth>(terms)),
            count, out);
}

enum class FirstTier : uint8_t { kOnlyExact, kExact, kRough };

// The lanes of up to a vector's worth of rows.
template <class T>
struct alignas(kCacheLine) RowLanes {
  T sums[kLanes<T> * kLanes<T>];
  T products[kLanes<T> * kLanes<T>];
};

// Writes the values of some rows, and returns a bit for each that their tier cannot settle.
template <class T>
HWY_NOINLINE uint64_t finish_rows(const RowLanes<T>& lanes, size_t rows, size_t dim, FirstTier tier,
                                  int logarithms, T* out) {
  using V = Vec<T>;
  const RoughLimits<T> limits(dim);
  V values = fold_rows<Add>(lanes.sums, rows);
  if (tier == FirstTier::kRough)
    values = rough_value(
        values, logarithms != 0 ? fold_rows<Multiply>(lanes.products, rows) : values, logarithms);
  store_few(values, rows, out);
  const auto kept =
      tier == FirstTier::kRough
          ? values >= splat<V>(limits.least)
          : values < splat<V>(tier == FirstTier::kExact ? limits.refused : kInfinity<T>);
  return ~hn::BitsFromMask(Tag<T>(), kept) & ((uint64_t{1} << rows) - 1);
}

// Takes row `first + i` alone for each bit i of `rows`.
template <class T>
HWY_NOINLINE bool take_alone(DirectKernel<T> single, const gausskl_pairs& given, size_t first,
                             uint64_t rows, T* out) {
  gausskl_pairs pair;
  pair.dim = given.dim;
  for (size_t row = first; rows != 0; rows >>= 1, ++row) {
    if ((rows & 1) == 0) continue;
    repeat<kInputCount>([&](size_t input) GAUSSKL_INLINE {
      rows_of(pair, input).data = stream_of(given, input).at(row);
    });
    if (!single(pair, out + row)) return false;
  }
  return true;
}

// Takes rows of over a vector by the planned loop of one tier, and the rest by `single`.
template <class T>
HWY_NOINLINE bool by_tier(const gausskl_pairs& pairs, const LoopKey& key, FirstTier first_tier,
                          DirectKernel<T> single, T* out) {
  constexpr size_t N = kLanes<T>;
  const RowTier<T> tier =
      first_tier == FirstTier::kRough ? choose_rough_tier<T>(key) : choose_exact_tier<T>(key);
  const Strand strand = along_row<T>(pairs.dim, sizeof(T));
  Runs runs{{}, nullptr, 0, pairs.dim, 0};
  repeat<kInputCount>([&](size_t input)
                          GAUSSKL_INLINE { runs.streams[input] = stream_of(pairs, input); });
  Room<T> rooms[2];
  const Hoisted<T> parts{key.sharing == Sharing::kParts ? rooms[0].elements : nullptr,
                         rooms[1].elements};
  if (key.sharing == Sharing::kParts || key.sharing == Sharing::kWeights)
    tier.hoist(runs, pairs.dim, parts);
  RowLanes<T> lanes;
  for (size_t first = 0;; first += N) {
    runs.count = std::min(N, pairs.count - first);
    tier.loop(runs, strand, parts, lanes.sums, lanes.products);
    const uint64_t open =
        finish_rows(lanes, runs.count, pairs.dim, first_tier, tier.logarithms, out + first);
    if (HWY_UNLIKELY(open != 0) && !take_alone(single, pairs, first, open, out)) return false;
    if (first + N >= pairs.count) return true;
    for (Stream& stream : runs.streams) stream.first = stream.at(N);
  }
}

// Copies the first `read` arrays where they are not packed, for a kernel that needs them so.
template <class T>
HWY_NOINLINE bool on_packed_copies(DirectKernel<T> kernel, const gausskl_pairs& given, size_t read,
                                   T* out) {
  if (given.count * given.dim > kPieceSize<T>) return false;
  const auto row_bytes = static_cast<ptrdiff_t>(given.dim * sizeof(T));
  Room<T> rooms[kInputCount];
  gausskl_pairs pairs;
  pairs.dim = given.dim;
  pairs.count = given.count;
  repeat<kInputCount>([&](size_t input) GAUSSKL_INLINE {
    const Stream stream = stream_of(given, input);
    rows_of(pairs, input) = {stream.first, row_bytes};
    if (input >= read || stream.stride == row_bytes) return;
    stage_run({.data = stream.first, .stride = stream.stride, .type = kTypeOf<T>}, {0, given.count},
              given.dim, rooms[input]);
    rows_of(pairs, input).data = rooms[input].elements;
  });
  return kernel(pairs, out);
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
