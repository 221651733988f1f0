// Sums the rows of a tile, in an order that depends on the row length alone.
#if defined(GAUSSKL_MATH_ROW_SUMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_MATH_ROW_SUMS_INL_H
#undef GAUSSKL_MATH_ROW_SUMS_INL_H
#else
#define GAUSSKL_MATH_ROW_SUMS_INL_H
#endif

#include <bit>
#include <utility>

#include "math/few-inl.h"
#include "math/loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

struct Add {
  template <class V>
  HWY_INLINE V operator()(V a, V b) const {
    return a + b;
  }
};
struct Multiply {
  template <class V>
  HWY_INLINE V operator()(V a, V b) const {
    return a * b;
  }
};

// Joins the lanes of each of leaf(first) to leaf(first + kCount − 1), neighbours first, and packs
// the results into one vector in that order.
template <size_t kCount, class Join = Add, class Leaf>
HWY_INLINE auto fold_leaves(size_t first, Leaf leaf) {
  if constexpr (kCount == 1) {
    return leaf(first);
  } else {
    const auto low = fold_leaves<kCount / 2, Join>(first, leaf);
    const auto high = fold_leaves<kCount / 2, Join>(first + kCount / 2, leaf);
    const hn::DFromV<std::remove_const_t<decltype(low)>> d;
    return Join()(hn::ConcatEven(d, high, low), hn::ConcatOdd(d, high, low));
  }
}

// Packs the sums, or products, of each kWidth lanes into the first lanes.
template <size_t kWidth, class Join = Add, class V>
HWY_INLINE V fold_slots(V v) {
  if constexpr (kWidth == 1) {
    return v;
  } else {
    return fold_slots<kWidth / 2, Join>(
        fold_leaves<2, Join>(0, [v](size_t) GAUSSKL_INLINE { return v; }));
  }
}

// Joins the lanes of each of up to kMost rows.
template <class Join, class T, size_t kMost = kLanes<T>>
HWY_INLINE Vec<T> fold_rows(const T* lanes, size_t rows) {
  if constexpr (kMost > 2) {
    if (rows <= kMost / 2) return fold_rows<Join, T, kMost / 2>(lanes, rows);
  }
  return fold_slots<kLanes<T> / kMost, Join>(
      fold_leaves<kMost, Join>(0, [&](size_t i) GAUSSKL_INLINE {
        return hn::Load(
            Tag<T>(),
            lanes + (i <= kMost / 2 && kMost > 2 ? i : std::min(i, rows - 1)) * kLanes<T>);
      }));
}

// Joins the lanes of one vector, with less latency. Every lane gets the result.
template <class Join = Add, class V>
HWY_INLINE V fold_lanes(V v) {
  const hn::DFromV<V> d;
  constexpr size_t N = hn::MaxLanes(d);
  v = Join()(v, hn::Reverse2(d, v));
  if constexpr (N >= 4) v = Join()(v, hn::Reverse4(d, v));
  if constexpr (N >= 8) v = Join()(v, hn::Reverse8(d, v));
  if constexpr (N >= 16) v = Join()(v, hn::Reverse(d, v));
  return v;
}

template <class T>
HWY_INLINE T sum_lanes(Vec<T> v) {
  return hn::GetLane(fold_lanes(v));
}

// Kahan's sum, since equal terms would otherwise round the same way every time.
template <class V, bool kMayBeInfinite = false>
struct LaneTotal {
  // An implicit constructor would not get the target's attribute.
  HWY_INLINE LaneTotal() : sum(splat<V>(0)), lost(splat<V>(0)) {}

  HWY_INLINE void add(V term) {
    const V corrected = term - lost;
    const V next = sum + corrected;
    lost = (next - sum) - corrected;
    if constexpr (kMayBeInfinite) lost = hn::IfThenElseZero(hn::IsFinite(lost), lost);
    sum = next;
  }

  V sum;
  V lost;
};

inline constexpr size_t kBlockVectors = 4;

enum class Unroll : uint8_t { kNothing, kBlocks, kEverything };

// The order in which a row of at least one vector is summed. Its `whole` vectors come from next(),
// and then last() gives any that is left: the row's last lanes, with the repeated ones neutral.
// They are added one after another into blocks, which go to done(block) for a LaneTotal.
template <Unroll kUnroll, class Term, class Next, class Last, class Done>
HWY_INLINE void each_block_of_row(size_t whole, bool has_last, Term neutral, Next next, Last last,
                                  Done done) {
  const bool has_rest = whole % kBlockVectors + has_last != 0;
#pragma GCC unroll 1
  for (; whole >= kBlockVectors; whole -= kBlockVectors) {
    Term block = kUnroll == Unroll::kNothing ? neutral : next();
    loop<kUnroll != Unroll::kNothing>(kUnroll == Unroll::kNothing ? 0 : 1, kBlockVectors, 1,
                                      [&](size_t) GAUSSKL_INLINE { block = block + next(); });
    done(block);
  }
  if (!has_rest) return;
  Term block = neutral;
  loop<kUnroll == Unroll::kEverything>(0, whole, 1,
                                       [&](size_t) GAUSSKL_INLINE { block = block + next(); });
  if (has_last) block = block + last();
  done(block);
}

// Rows no longer than a vector. Each load spreads several of them into slots of kWidth lanes.
template <size_t kWidth, class T>
HWY_NOINLINE void sum_short_rows(const T* tile, size_t rows, size_t length, T* out) {
  const Tag<T> d;
  constexpr size_t N = kLanes<T>;
  if constexpr (kWidth > 1) {
    if (length <= kWidth / 2) return sum_short_rows<kWidth / 2>(tile, rows, length, out);
  }
  const auto each_group = [&](auto arrange) GAUSSKL_INLINE {
    for (size_t row = 0; row < rows; row += N) {
      const T* group = tile + row * length;
      const Vec<T> sums = fold_leaves<kWidth>(0, [&](size_t leaf) GAUSSKL_INLINE {
        return arrange(hn::LoadU(d, group + leaf * (N / kWidth) * length));
      });
      if (HWY_UNLIKELY(row + N > rows)) return store_few(sums, rows - row, out + row);
      hn::StoreU(sums, d, out + row);
    }
  };
  if (length == kWidth) return each_group([](Vec<T> v) GAUSSKL_INLINE { return v; });
  if constexpr (kWidth > 2) {
    using U = Bits<Vec<T>>;
    const U lane = hn::Iota(hn::DFromV<U>(), 0);
    const U column = hn::And(lane, splat<U>(kWidth - 1));
    const U slot = hn::ShiftRight<std::countr_zero(kWidth)>(lane);
    const auto used = hn::RebindMask(d, column < splat<U>(length));
    const auto source = hn::IndicesFromVec(d, slot * splat<U>(length) + column);
    each_group([&](Vec<T> v) GAUSSKL_INLINE {
      return hn::IfThenElseZero(used, kWidth == N ? v : hn::TableLookupLanes(v, source));
    });
  }
}

// Rows of over one vector. Unless kWhole is 0, that is how many come before the last.
template <size_t kWhole, class T>
HWY_NOINLINE void sum_longer_rows(const T* tile, size_t rows, size_t length, T* out) {
  using V = Vec<T>;
  const Tag<T> d;
  constexpr size_t N = kLanes<T>;
  // A last vector that is whole adds in the same order either way.
  const size_t whole = kWhole != 0 ? kWhole : (length - 1) / N;
  const auto repeated = hn::FirstN(d, (whole + 1) * N - length);
  const auto next_row = [&](size_t /*row*/) GAUSSKL_INLINE {
    const T* terms = std::exchange(tile, opaque(tile + length));
    LaneTotal<V, true> total;
    bool first = true;
    each_block_of_row<kWhole != 0 ? Unroll::kEverything : Unroll::kBlocks>(
        whole, true, splat<V>(-0.0),
        [&]() GAUSSKL_INLINE { return hn::LoadU(d, std::exchange(terms, terms + N)); },
        [&]() GAUSSKL_INLINE { return hn::IfThenZeroElse(repeated, hn::LoadU(d, tile - N)); },
        [&](V block) GAUSSKL_INLINE {
          if (kWhole != 0 && std::exchange(first, false)) {
            total.sum = block;
          } else {
            total.add(block);
          }
        });
    return total.sum;
  };
  size_t row = 0;
  if constexpr (kWhole != 0) {
    for (; row + N <= rows; row += N) hn::StoreU(fold_leaves<N>(row, next_row), d, out + row);
  }
  for (; row < rows; ++row) write(sum_lanes<T>(next_row(row)), out, row);
}

// How far past its last row sum_rows reads. Those values do not reach any result.
template <class T>
inline constexpr size_t kRowSumSlack = kLanes<T> * kLanes<T>;

template <class T>
HWY_INLINE void sum_rows(const T* tile, size_t rows, size_t length, T* out) {
  if (length > kLanes<T>) {
    constexpr std::array kByWhole{sum_longer_rows<0, T>, sum_longer_rows<1, T>,
                                  sum_longer_rows<2, T>, sum_longer_rows<3, T>,
                                  sum_longer_rows<4, T>, sum_longer_rows<5, T>};
    const size_t whole = (length - 1) / kLanes<T>;
    return kByWhole[whole < kByWhole.size() ? whole : 0](tile, rows, length, out);
  }
  if (rows > 2) return sum_short_rows<kLanes<T>>(tile, rows, length, out);
  for (size_t row = 0; row < rows; ++row) {
    const auto used = hn::FirstN(Tag<T>(), length);
    write(sum_lanes<T>(hn::IfThenElseZero(used, hn::LoadU(Tag<T>(), tile + row * length))), out,
          row);
  }
}

// The sum of some results, in double. `values` needs no slack.
template <class T>
double total(const T* values, size_t count) {
  const Tag<double> d;
  constexpr size_t N = kLanes<double>;
  const auto at = [&](size_t i) GAUSSKL_INLINE { return load<T>(d, values + i); };
  Vec<double> sum = hn::Zero(d);
  for (size_t i = 0; i < count;) {
    Vec<double> block = hn::Zero(d);
    const size_t end = std::min(count, i + 32 * N);
    for (; i + 4 * N <= end; i += 4 * N) {
      block += (at(i) + at(i + N)) + (at(i + 2 * N) + at(i + 3 * N));
    }
    for (; i < end; i += N) block += load_first<T>(d, values + i, end - i);
    sum += block;
  }
  return sum_lanes<double>(sum);
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
