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

// Adds at(i) lane by lane over a row of at least one vector, whose last vector may overlap the one
// before. Equal terms round the same way every time, so no lane adds over 16 in sequence.
// Also calls keep(i, vectors...) on the one or two that it adds in each step.
template <class T, class At, class Keep>
HWY_INLINE Vec<T> lane_sums(size_t length, At at, Keep keep) {
  const Tag<T> d;
  constexpr size_t N = kLanes<T>;
  const size_t paired = length / (2 * N) * (2 * N);
  Vec<T> sum = hn::Zero(d);
  size_t i = 0;
  while (i < paired) {
    Vec<T> block = hn::Zero(d);
    const size_t end = std::min(paired, i + 32 * N);
    for (; i < end; i += 2 * N) {
      const Vec<T> first = at(i);
      const Vec<T> second = at(i + N);
      block += first + second;
      keep(i, first, second);
    }
    sum += block;
  }
#pragma GCC unroll 1
  for (; i < length; i += N) {
    const size_t start = std::min(i, length - N);
    const Vec<T> last = at(start);
    keep(start, last);
    sum += hn::IfThenZeroElse(hn::FirstN(d, i - start), last);
  }
  return sum;
}

// In the order of fold_leaves, but with less latency.
template <class T>
HWY_INLINE T sum_lanes(Vec<T> v) {
  const Tag<T> d;
  v += hn::Reverse2(d, v);
  if constexpr (kLanes<T> >= 4) v += hn::Reverse4(d, v);
  if constexpr (kLanes<T> >= 8) v += hn::Reverse8(d, v);
  if constexpr (kLanes<T> >= 16) v += hn::Reverse(d, v);
  return hn::GetLane(v);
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

// Rows of two to kMostVectors vectors, the last of which may be partly filled.
template <size_t kMostVectors, class T>
HWY_NOINLINE void sum_medium_rows(const T* tile, size_t rows, size_t length, T* out) {
  const Tag<T> d;
  constexpr size_t N = kLanes<T>;
  constexpr size_t kWhole = (kMostVectors - 1) * N;
  if constexpr (kMostVectors > 2) {
    if (length <= kWhole) return sum_medium_rows<kMostVectors - 1>(tile, rows, length, out);
  }
  const auto used = hn::FirstN(d, length - kWhole);
  const auto in_sequence = [&](size_t row) GAUSSKL_INLINE {
    const T* terms = tile + row * length;
    Vec<T> sum = hn::LoadU(d, terms);
    for (size_t i = N; i < kWhole; i += N) sum += hn::LoadU(d, terms + i);
    return sum + hn::IfThenElseZero(used, hn::LoadU(d, terms + kWhole));
  };
  size_t row = 0;
  for (; row + N <= rows; row += N) hn::StoreU(fold_leaves<N>(row, in_sequence), d, out + row);
  for (; row < rows; ++row) write(sum_lanes<T>(in_sequence(row)), out, row);
}

// How far past its last row sum_rows reads. Those values do not reach any result.
template <class T>
inline constexpr size_t kRowSumSlack = kLanes<T> * kLanes<T>;

// For rows of at most one vector.
template <class T>
HWY_INLINE void sum_rows(const T* tile, size_t rows, size_t length, T* out) {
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
