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

// Transposes one block of each lane's row, and gives it to store(column, vector).
template <class D, class Piece, class Store>
HWY_INLINE void transpose_block(D d, Piece piece, Store store) {
  using T = hn::TFromD<D>;
  const auto a = join_blocks(d, 0, kBlockColumns<T>, piece);
  const auto b = join_blocks(d, 1, kBlockColumns<T>, piece);
  const auto lower_ab = hn::InterleaveLower(d, a, b);
  const auto upper_ab = hn::InterleaveUpper(d, a, b);
  if constexpr (kBlockColumns<T> == 2) {
    store(0, lower_ab);
    store(1, upper_ab);
  } else {
    const auto c = join_blocks(d, 2, 4, piece);
    const auto e = join_blocks(d, 3, 4, piece);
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

// Reads `length` elements stored as S from each row_of(lane), and stores column j at out + j·step.
template <class S, class T, class RowOf>
HWY_INLINE void transpose_rows(RowOf row_of, size_t length, T* HWY_RESTRICT out, size_t step) {
  const Tag<T> d;
  const hn::Full128<T> block;
  constexpr size_t kWidth = kBlockColumns<T>;
  if (length < kWidth) {
    transpose_block(
        d, [&](size_t lane) GAUSSKL_INLINE { return load_first<S>(block, row_of(lane), length); },
        [&](size_t j, Vec<T> v) GAUSSKL_INLINE {
          if (j < length) hn::Store(v, d, out + j * step);
        });
    return;
  }
  for (size_t next = 0; next < length; next += kWidth) {
    const size_t column = std::min(next, length - kWidth);
    transpose_block(
        d,
        [&](size_t lane)
            GAUSSKL_INLINE { return load<S>(block, row_of(lane) + column * sizeof(S)); },
        [&](size_t j, Vec<T> v) GAUSSKL_INLINE { hn::Store(v, d, out + (column + j) * step); });
  }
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
  } else if constexpr (kLength <= 4 || (kLength == 16 && N == 16)) {
    hn::Vec<D> packed[kLength];
    GAUSSKL_UNROLL
    for (size_t i = 0; i < kLength; ++i) packed[i] = in_register(load<S>(d, rows + i * N));
    deinterleave<kLength>(d, packed, out);
  } else {
    const hn::Full128<T> block;
    constexpr size_t kWidth = kBlockColumns<T>;
    GAUSSKL_UNROLL
    for (size_t next = 0; next < kLength; next += kWidth) {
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
