// Loads and checks one large matrix in a single read, if it is packed and either exactly symmetric
// or exactly triangular. Only the lower triangle is stored. Other matrices take load-inl.h's way.
#if defined(GAUSSKL_FULL_PLAIN_LOAD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_FULL_PLAIN_LOAD_INL_H
#undef GAUSSKL_FULL_PLAIN_LOAD_INL_H
#else
#define GAUSSKL_FULL_PLAIN_LOAD_INL_H
#endif

#include "full/condition-inl.h"
#include "full/load-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// Takes the chunk of rows from `top` of a row-major matrix that is symmetric, or a factor of this
// kind. Returns bits that are set in the lanes of rows which are not so.
template <Factor kFactor, class T>
HWY_INLINE Vec<T> load_plain_rows(AlongRows<T> g, T* side, const T* matrix, size_t top) {
  using G = AlongRows<T>;
  using V = Vec<T>;
  constexpr size_t N = G::N;
  const Tag<T> d;
  const size_t dim = g.dim();
  const size_t count = std::min(N, dim - top);
  V faults = hn::Zero(d);
  // The tile's rows are `line` apart, from `rows` for itself and from `mirror` for its transpose.
  const auto tile = [&](size_t left, const T* rows, const T* mirror, size_t line,
                        size_t last_row) GAUSSKL_INLINE {
    T* const out = opaque(g.at(side, kGivenLower, top, left));
    const auto piece = [&](auto part, size_t i, size_t k) GAUSSKL_INLINE {
      return hn::LoadU(part, rows + std::min(i, last_row) * line + k);
    };
    transpose_tile<T>(left == top ? last_row + 1 : N, piece, [&](size_t k, V lower) GAUSSKL_INLINE {
      const V upper = hn::LoadU(d, mirror + k * line);
      const V fault = kFactor == Factor::none    ? hn::Xor(lower, upper)
                      : kFactor == Factor::lower ? upper
                                                 : lower;
      // The diagonal tile holds a factor's entries on both sides.
      faults = hn::Or(
          faults, kFactor != Factor::none && left == top ? G::below_diagonal(fault, 0, k) : fault);
      put(out + k * G::kPanelRows, kFactor == Factor::upper ? upper : lower);
    });
  };
  const T* const rows = matrix + top * dim;
  // A mirror's lanes past the last column fall in the next row.
  if (count == N) {
    loop<false>(0, top + N, N, [&](size_t left) GAUSSKL_INLINE {
      tile(left, opaque(rows + left), opaque(matrix + left * dim + top), dim, N - 1);
    });
    return faults;
  }
  alignas(kCacheLine) T last[N * N];
  for (size_t i = 0; i < N; ++i)
    put(last + i * N, i < count ? load_first<T>(d, rows + i * dim + top, count) : hn::Zero(d));
  loop<false>(0, top + N, N, [&](size_t left) GAUSSKL_INLINE {
    const bool is_last = left == top;
    tile(left, opaque(is_last ? last : rows + left),
         opaque(is_last ? last : matrix + left * dim + top), is_last ? N : dim, count - 1);
  });
  return hn::IfThenElseZero(hn::FirstN(d, count), faults);
}

// The diagonal entries of the chunk at row `top`, with 1 in the padding.
template <class T>
HWY_INLINE Vec<T> diagonal_of_tile(AlongRows<T> g, T* side, size_t top) {
  const Tag<T> d;
  const T* const tile = opaque(g.at(side, kGivenLower, top, top));
  Vec<T> diagonal = hn::Load(d, tile);
  loop<true>(1, kLanes<T>, 1, [&](size_t k) GAUSSKL_INLINE {
    diagonal = hn::IfThenElse(hn::FirstN(d, k), diagonal, hn::Load(d, tile + k * g.kPanelRows));
  });
  return hn::IfThenElse(hn::FirstN(d, std::min(kLanes<T>, g.dim() - top)), diagonal, hn::Set(d, 1));
}

template <Factor kFactor, class T>
HWY_NOINLINE double load_plain_matrix(AlongRows<T> g, T* side, const T* matrix) {
  using V = Vec<T>;
  constexpr bool kSums = kFactor == Factor::none && kSumsEntries<AlongRows<T>>;
  T* const diagonal = g.at(side, kDiagonal, 0);
  for (size_t top = 0; top < g.dim(); top += kLanes<T>) {
    const V faults = load_plain_rows<kFactor>(g, side, matrix, top);
    if (!hn::AllTrue(hn::DFromV<Bits<V>>(), bits_of(faults) == splat<Bits<V>>(0))) return 0;
    put(diagonal + top, diagonal_of_tile(g, side, top));
    if constexpr (kSums) sum_scaled_squares(g, side, top);
  }
  return kSums ? hn::GetLane(norm_from_squares(g, side)) : static_cast<double>(g.dim());
}

// Fills kGivenLower and kDiagonal, with a factor made a lower one. Returns what check_symmetry
// would, or 0 if the matrix is not of this kind.
template <class T>
HWY_INLINE double load_plain(AlongRows<T> g, T* side, const Batch& batch, size_t row) {
  const bool by_columns = is_transposed(batch.spread);
  const Rows& from = batch.spread;
  if (!batch.is_full() || from.type != kTypeOf<T> || !(by_columns || from.has_packed_rows()))
    return 0;
  const auto* matrix = reinterpret_cast<const T*>(from.row(row));
  const Factor factor = batch.info().factor;
  if (factor == Factor::none) return load_plain_matrix<Factor::none>(g, side, matrix);
  if ((factor == Factor::lower) != by_columns)
    return load_plain_matrix<Factor::lower>(g, side, matrix);
  return load_plain_matrix<Factor::upper>(g, side, matrix);
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
