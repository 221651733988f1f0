// Turns a row per lane into a vector per column, in registers.
#if defined(GAUSSKL_MATH_TRANSPOSE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_MATH_TRANSPOSE_INL_H
#undef GAUSSKL_MATH_TRANSPOSE_INL_H
#else
#define GAUSSKL_MATH_TRANSPOSE_INL_H
#endif

#include "math/loops-inl.h"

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
  // Highway's InterleaveEvenBlocks and InterleaveOddBlocks take two instructions each.
  const auto interleave = [&](hn::Vec<D> a, hn::Vec<D> b, size_t block) GAUSSKL_INLINE {
    const hn::RebindToUnsigned<D> du;
    hn::TFromD<decltype(du)> lanes[4 * kWidth];
    GAUSSKL_UNROLL
    for (size_t i = 0; i < 4 * kWidth; ++i)
      lanes[i] = static_cast<uint8_t>(i + block * kWidth + i / kWidth % 2 * 3 * kWidth);
    return hn::TwoTablesLookupLanes(d, a, b, hn::SetTableIndices(d, lanes));
  };
  hn::Vec<D> earlier[kWidth];
  transpose_within_blocks(d, rows_from(0),
                          [&](size_t j, auto v) GAUSSKL_INLINE { earlier[j] = v; });
  transpose_within_blocks(d, rows_from(kWidth), [&](size_t j, auto later) GAUSSKL_INLINE {
    store(j, interleave(earlier[j], later, 0));
    store(j + kWidth, interleave(earlier[j], later, 1));
  });
}

// Whichever of the two suits the pieces' tag.
template <class D, class Piece, class Store>
HWY_INLINE void transpose_pieces(D /*d*/, Piece piece, Store store) {
  using T = hn::TFromD<D>;
  if constexpr (hn::MaxLanes(D()) == kBlockColumns<T>) {
    transpose_block(Tag<T>(), piece, store);
  } else {
    transpose_two_blocks(Tag<T>(), piece, store);
  }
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

// transpose_rows for evenly spaced rows. The lanes go in fours, so that few registers address them.
template <class S, class T, class Store>
HWY_INLINE void transpose_strided(const std::byte* first, ptrdiff_t stride, size_t length,
                                  Store store) {
  constexpr size_t kRun = std::min<size_t>(4, kLanes<T>);
  constexpr size_t kWidth = kBlockColumns<T>;
  const auto at = [=](size_t lane) { return static_cast<ptrdiff_t>(lane) * stride; };
  if (length < kWidth)
    return transpose_rows<S, T>([=](size_t lane) { return first + at(lane); }, length, store);
  const auto move = [&](auto piece, size_t column) GAUSSKL_INLINE {
    const std::byte* runs[kLanes<T> / kRun];
    repeat<kLanes<T> / kRun>([&](size_t i) GAUSSKL_INLINE {
      runs[i] = opaque(first + column * sizeof(S)) + at(i * kRun);
      runs[i] = opaque(runs[i]);
    });
    transpose_pieces(
        piece,
        [&](size_t lane)
            GAUSSKL_INLINE { return load<S>(piece, runs[lane / kRun] + at(lane % kRun)); },
        [&](size_t j, Vec<T> v) GAUSSKL_INLINE { store(column + j, v); });
  };
  size_t next = 0;
  if constexpr (kMovesTwoBlocks<Tag<T>>) {
    if (length >= 2 * kWidth) {
      next = round_up(length - kWidth, 2 * kWidth);
      loop<false>(0, next, 2 * kWidth, [&](size_t column) GAUSSKL_INLINE {
        move(hn::Half<Tag<T>>(), std::min(column, length - 2 * kWidth));
      });
    }
  }
  loop<false>(next, length, kWidth, [&](size_t column) GAUSSKL_INLINE {
    move(hn::Full128<T>(), std::min(column, length - kWidth));
  });
}

// Splits kCount vectors, which hold rows of kCount elements, into one vector per column.
template <size_t kCount, size_t kStep = 1, class D, class Store>
HWY_INLINE void deinterleave(D d, const hn::Vec<D> (&packed)[kCount], size_t first, Store store) {
  if constexpr (kCount == 1) {
    store(first, packed[0]);
  } else {
    hn::Vec<D> even[kCount / 2];
    hn::Vec<D> odd[kCount / 2];
    GAUSSKL_UNROLL
    for (size_t i = 0; i < kCount / 2; ++i) {
      even[i] = hn::ConcatEven(d, packed[2 * i + 1], packed[2 * i]);
      odd[i] = hn::ConcatOdd(d, packed[2 * i + 1], packed[2 * i]);
    }
    deinterleave<kCount / 2, 2 * kStep>(d, even, first, store);
    deinterleave<kCount / 2, 2 * kStep>(d, odd, first + kStep, store);
  }
}

// transpose_rows for rows that lie one after another, with a length known when compiling.
template <size_t kLength, class T, class Store>
HWY_INLINE void transpose_packed(const T* rows, Store store) {
  const Tag<T> d;
  constexpr size_t kWidth = kBlockColumns<T>;
  constexpr bool kInTwos = kMovesTwoBlocks<Tag<T>>;
  if constexpr (kLength == 3) {
    Vec<T> column[3];
    hn::LoadInterleaved3(d, rows, column[0], column[1], column[2]);
    GAUSSKL_UNROLL
    for (size_t j = 0; j < 3; ++j) store(j, column[j]);
  } else if constexpr (kLength < kWidth || (kInTwos && kLength <= 4)) {
    Vec<T> packed[kLength];
    GAUSSKL_UNROLL
    for (size_t i = 0; i < kLength; ++i) packed[i] = in_register(load<T>(d, rows + i * kLanes<T>));
    deinterleave<kLength>(d, packed, 0, store);
  } else {
    // The last piece may overlap the one before.
    const auto move = [&](auto piece, size_t next) GAUSSKL_INLINE {
      const size_t first = std::min(next, kLength - hn::MaxLanes(piece));
      const auto of_lane = [&](size_t lane) GAUSSKL_INLINE {
        return load<T>(piece, rows + lane * kLength + first);
      };
      const auto store_new = [&](size_t j, Vec<T> v) GAUSSKL_INLINE {
        if (first + j >= next) store(first + j, v);
      };
      transpose_pieces(piece, of_lane, store_new);
    };
    constexpr size_t kPaired =
        kInTwos && kLength >= 2 * kWidth ? round_up(kLength - kWidth, 2 * kWidth) : 0;
    if constexpr (kPaired > 0) {
      loop<true>(0, kPaired, 16 * kWidth, [&](size_t first) GAUSSKL_INLINE {
        loop<true>(first, std::min(kPaired, first + 16 * kWidth), 2 * kWidth,
                   [&](size_t next) GAUSSKL_INLINE { move(hn::Half<Tag<T>>(), next); });
      });
    }
    // One loop would be too long for the compiler to unroll.
    loop<true>(kPaired, kLength, 8 * kWidth, [&](size_t first) GAUSSKL_INLINE {
      loop<true>(first, std::min(kLength, first + 8 * kWidth), kWidth,
                 [&](size_t next) GAUSSKL_INLINE { move(hn::Full128<T>(), next); });
    });
  }
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
