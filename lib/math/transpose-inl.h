// Turns a row per lane into a vector per column, in registers.
#if defined(GAUSSKL_MATH_TRANSPOSE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_MATH_TRANSPOSE_INL_H
#undef GAUSSKL_MATH_TRANSPOSE_INL_H
#else
#define GAUSSKL_MATH_TRANSPOSE_INL_H
#endif

#include "math/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// Columns move in blocks of 16 bytes, within which every target shuffles cheaply.
template <class T>
inline constexpr size_t kBlockColumns = 16 / sizeof(T);

// A vector whose block b is piece(first + b·step).
template <class D, class Piece>
HWY_INLINE hn::Vec<D> join_blocks(D d, size_t first, size_t step, Piece piece) {
  constexpr size_t kBlocks = hn::MaxLanes(d) / kBlockColumns<hn::TFromD<D>>;
  if constexpr (kBlocks == 1) {
    return piece(first);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, join_blocks(half, first + kBlocks / 2 * step, step, piece),
                       join_blocks(half, first, step, piece));
  }
}

// Transposes within each block of the vectors row(0), row(1), ..., and gives the results to
// store(column, vector).
template <class D, class Row, class Store>
HWY_INLINE void transpose_within_blocks(D d, Row row, Store store) {
  const auto a = row(0);
  const auto b = row(1);
  const auto lower_ab = hn::InterleaveLower(d, a, b);
  const auto upper_ab = hn::InterleaveUpper(d, a, b);
  if constexpr (kBlockColumns<hn::TFromD<D>> == 2) {
    store(0, lower_ab);
    store(1, upper_ab);
  } else {
    const auto c = row(2);
    const auto e = row(3);
    const hn::Repartition<double, D> pairs;
    const auto store_two = [&](size_t column, auto left, auto right) GAUSSKL_INLINE {
      const auto x = hn::BitCast(pairs, left);
      const auto y = hn::BitCast(pairs, right);
      store(column, hn::BitCast(d, hn::InterleaveLower(pairs, x, y)));
      store(column + 1, hn::BitCast(d, hn::InterleaveUpper(pairs, x, y)));
    };
    store_two(0, lower_ab, hn::InterleaveLower(d, c, e));
    store_two(2, upper_ab, hn::InterleaveUpper(d, c, e));
  }
}

// Transposes one block of each lane's row, and gives it to store(column, vector).
template <class D, class Piece, class Store>
HWY_INLINE void transpose_block(D d, Piece piece, Store store) {
  transpose_within_blocks(
      d,
      [&](size_t i)
          GAUSSKL_INLINE { return join_blocks(d, i, kBlockColumns<hn::TFromD<D>>, piece); },
      store);
}

// Where a vector has four blocks, loading them one by one is the bound, so two move at a time.
template <class D>
inline constexpr bool kMovesTwoBlocks = hn::MaxLanes(D()) * sizeof(hn::TFromD<D>) == 64;

// As transpose_block, with piece(lane) half a vector.
template <class D, class Piece, class Store>
HWY_INLINE void transpose_two_blocks(D d, Piece piece, Store store) {
  constexpr size_t kWidth = kBlockColumns<hn::TFromD<D>>;
  const auto rows_from = [&](size_t first) GAUSSKL_INLINE {
    return [&, first](size_t i) GAUSSKL_INLINE {
      return hn::Combine(d, piece(first + i + 2 * kWidth), piece(first + i));
    };
  };
  hn::Vec<D> earlier[kWidth];
  transpose_within_blocks(d, rows_from(0),
                          [&](size_t j, auto v) GAUSSKL_INLINE { earlier[j] = v; });
  transpose_within_blocks(d, rows_from(kWidth), [&](size_t j, auto later) GAUSSKL_INLINE {
    store(j, hn::InterleaveEvenBlocks(d, earlier[j], later));
    store(j + kWidth, hn::InterleaveOddBlocks(d, earlier[j], later));
  });
}

// Reads `length` elements stored as S from each row_of(lane), and gives column j to
// store(j, vector).
template <class S, class T, class RowOf, class Store>
HWY_INLINE void transpose_rows(RowOf row_of, size_t length, Store store) {
  const Tag<T> d;
  const hn::Full128<T> block;
  constexpr size_t kWidth = kBlockColumns<T>;
  if (length < kWidth) {
    transpose_block(
        d, [&](size_t lane) GAUSSKL_INLINE { return load_first<S>(block, row_of(lane), length); },
        [&](size_t j, Vec<T> v) GAUSSKL_INLINE {
          if (j < length) store(j, v);
        });
    return;
  }
  size_t next = 0;
  if constexpr (kMovesTwoBlocks<Tag<T>> && std::is_same_v<S, T>) {
    for (; next + 2 * kWidth <= length; next += 2 * kWidth) {
      transpose_two_blocks(
          d,
          [&](size_t lane) GAUSSKL_INLINE {
            return load<S>(hn::Half<Tag<T>>(), row_of(lane) + next * sizeof(S));
          },
          [&](size_t j, Vec<T> v) GAUSSKL_INLINE { store(next + j, v); });
    }
  }
  for (; next < length; next += kWidth) {
    const size_t column = std::min(next, length - kWidth);
    transpose_block(
        d,
        [&](size_t lane)
            GAUSSKL_INLINE { return load<S>(block, row_of(lane) + column * sizeof(S)); },
        [&](size_t j, Vec<T> v) GAUSSKL_INLINE { store(column + j, v); });
  }
}

// The same, storing column j at out + j·step.
template <class S, class T, class RowOf>
HWY_INLINE void transpose_rows(RowOf row_of, size_t length, T* HWY_RESTRICT out, size_t step) {
  transpose_rows<S, T>(row_of, length,
                       [=](size_t j, Vec<T> v) GAUSSKL_INLINE { put(out + j * step, v); });
}

// Splits kCount vectors, which hold rows of kCount elements, into one vector per column.
template <size_t kCount, size_t kStep = 1, class D, class T>
HWY_INLINE void deinterleave(D d, const hn::Vec<D> (&packed)[kCount], T* HWY_RESTRICT out) {
  constexpr size_t N = hn::MaxLanes(d);
  if constexpr (kCount == 1) {
    hn::Store(packed[0], d, out);
  } else {
    hn::Vec<D> even[kCount / 2];
    hn::Vec<D> odd[kCount / 2];
    GAUSSKL_UNROLL
    for (size_t i = 0; i < kCount / 2; ++i) {
      even[i] = hn::ConcatEven(d, packed[2 * i + 1], packed[2 * i]);
      odd[i] = hn::ConcatOdd(d, packed[2 * i + 1], packed[2 * i]);
    }
    deinterleave<kCount / 2, 2 * kStep>(d, even, out);
    deinterleave<kCount / 2, 2 * kStep>(d, odd, out + kStep * N);
  }
}

// transpose_rows for rows that lie one after another, with a length known when compiling.
template <class S, size_t kLength, class D, class T>
HWY_INLINE void transpose_packed(D d, const S* rows, T* HWY_RESTRICT out) {
  constexpr size_t N = hn::MaxLanes(d);
  if constexpr (N == 1) {
    GAUSSKL_UNROLL
    for (size_t j = 0; j < kLength; ++j) hn::Store(load<S>(d, rows + j), d, out + j);
  } else if constexpr (kLength == 3) {
    hn::Vec<hn::Rebind<S, D>> column[3];
    hn::LoadInterleaved3(hn::Rebind<S, D>(), rows, column[0], column[1], column[2]);
    GAUSSKL_UNROLL
    for (size_t j = 0; j < 3; ++j) hn::Store(widen(d, column[j]), d, out + j * N);
  } else if constexpr (kLength <= 4) {
    hn::Vec<D> packed[kLength];
    GAUSSKL_UNROLL
    for (size_t i = 0; i < kLength; ++i) packed[i] = in_register(load<S>(d, rows + i * N));
    deinterleave<kLength>(d, packed, out);
  } else {
    const hn::Full128<T> block;
    constexpr size_t kWidth = kBlockColumns<T>;
    constexpr size_t kInTwos = kMovesTwoBlocks<D> ? kLength - kLength % (2 * kWidth) : 0;
    if constexpr (kInTwos > 0) {
      GAUSSKL_UNROLL
      for (size_t next = 0; next < kInTwos; next += 2 * kWidth) {
        transpose_two_blocks(
            d,
            [&](size_t lane)
                GAUSSKL_INLINE { return load<S>(hn::Half<D>(), rows + lane * kLength + next); },
            [&](size_t j, Vec<T> v) GAUSSKL_INLINE { put(out + (next + j) * N, v); });
      }
    }
    GAUSSKL_UNROLL
    for (size_t next = kInTwos; next < kLength; next += kWidth) {
      const size_t column = std::min(next, kLength - kWidth);
      transpose_block(
          d,
          [&](size_t lane)
              GAUSSKL_INLINE { return load<S>(block, rows + lane * kLength + column); },
          [&](size_t j, Vec<T> v) GAUSSKL_INLINE { hn::Store(v, d, out + (column + j) * N); });
    }
  }
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
