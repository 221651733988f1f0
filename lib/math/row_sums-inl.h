// Sums the rows of a tile, in an order that depends on the row length alone.
#if defined(GAUSSKL_MATH_ROW_SUMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_MATH_ROW_SUMS_INL_H
#undef GAUSSKL_MATH_ROW_SUMS_INL_H
#else
#define GAUSSKL_MATH_ROW_SUMS_INL_H
#endif

#include <bit>

#include "math/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// Adds neighbouring lanes: those of `first` fill the lower half of the result.
template <class V>
HWY_INLINE V add_neighbours(V first, V second) {
  const hn::DFromV<V> d;
  return hn::ConcatEven(d, second, first) + hn::ConcatOdd(d, second, first);
}

// Folds the vectors leaf(first) to leaf(first + kCount − 1) into one, keeping their order.
template <size_t kCount, class Leaf>
HWY_INLINE auto fold_leaves(size_t first, Leaf leaf) {
  if constexpr (kCount == 1) {
    return leaf(first);
  } else {
    return add_neighbours(fold_leaves<kCount / 2>(first, leaf),
                          fold_leaves<kCount / 2>(first + kCount / 2, leaf));
  }
}

// Lane by lane, over at least one vector's length. No lane adds more than 8 terms in sequence
// before they are combined, since equal terms round the same way every time.
template <class T>
HWY_INLINE Vec<T> lane_sums(const T* row, size_t length) {
  const Tag<T> d;
  constexpr size_t N = kLanes<T>;
  const size_t whole = length / N * N;
  Vec<T> sum = hn::IfThenElseZero(hn::FirstN(d, length - whole), hn::LoadU(d, row + whole));
  const auto two = [&](size_t i) GAUSSKL_INLINE {
    return hn::LoadU(d, row + i) + hn::LoadU(d, row + i + N);
  };
  const auto eight = [&](size_t i) GAUSSKL_INLINE {
    return (two(i) + two(i + 2 * N)) + (two(i + 4 * N) + two(i + 6 * N));
  };
  size_t i = 0;
  for (; i + 64 * N <= whole; i += 64 * N) {
    Vec<T> block = eight(i);
    for (size_t j = 8 * N; j < 64 * N; j += 8 * N) block += eight(i + j);
    sum += block;
  }
  for (; i + 8 * N <= whole; i += 8 * N) sum += eight(i);
  if (i + 4 * N <= whole) {
    sum += two(i) + two(i + 2 * N);
    i += 4 * N;
  }
  if (i + 2 * N <= whole) {
    sum += two(i);
    i += 2 * N;
  }
  return i < whole ? sum + hn::LoadU(d, row + i) : sum;
}

template <class T>
HWY_INLINE T sum_lanes(Vec<T> v) {
  for (size_t n = kLanes<T>; n > 1; n /= 2) v = add_neighbours(v, v);
  return hn::GetLane(v);
}

// Rows no longer than a vector. Each load spreads several of them into slots of kWidth lanes.
template <size_t kWidth, class T>
HWY_INLINE void sum_short_rows(const T* tile, size_t rows, size_t length, T* out) {
  const Tag<T> d;
  constexpr size_t N = kLanes<T>;
  if constexpr (kWidth < N) {
    if (length > kWidth) return sum_short_rows<kWidth * 2>(tile, rows, length, out);
  }
  const auto each_group = [&](auto arrange) GAUSSKL_INLINE {
    for (size_t row = 0; row < rows; row += N) {
      const T* group = tile + row * length;
      const Vec<T> sums = fold_leaves<kWidth>(0, [&](size_t leaf) GAUSSKL_INLINE {
        return arrange(hn::LoadU(d, group + leaf * (N / kWidth) * length));
      });
      if (HWY_LIKELY(row + N <= rows)) {
        hn::StoreU(sums, d, out + row);
      } else {
        hn::StoreN(sums, d, out + row, rows - row);
      }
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

// How far past its last row sum_rows reads. Those values do not reach any result.
template <class T>
inline constexpr size_t kRowSumSlack = kLanes<T> * kLanes<T>;

template <class T>
HWY_NOINLINE void sum_rows(const T* tile, size_t rows, size_t length, T* out) {
  const Tag<T> d;
  constexpr size_t N = kLanes<T>;
  if (length <= N && rows > 1) return sum_short_rows<1>(tile, rows, length, out);
  size_t row = 0;
  alignas(kCacheLine) T partial[N * N];
  for (; row + N <= rows; row += N) {
    for (size_t i = 0; i < N; ++i) {
      hn::Store(lane_sums(tile + (row + i) * length, length), d, partial + i * N);
    }
    const auto leaf = [&](size_t i) GAUSSKL_INLINE { return hn::Load(d, partial + i * N); };
    hn::StoreU(fold_leaves<N>(0, leaf), d, out + row);
  }
  for (; row < rows; ++row) write(sum_lanes<T>(lane_sums(tile + row * length, length)), out, row);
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
