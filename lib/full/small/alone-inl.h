// Kernels that take pairs one by one, for calls that would leave most lanes idle.
#if defined(GAUSSKL_FULL_SMALL_ALONE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_FULL_SMALL_ALONE_INL_H
#undef GAUSSKL_FULL_SMALL_ALONE_INL_H
#else
#define GAUSSKL_FULL_SMALL_ALONE_INL_H
#endif

#include "full/small/compare-inl.h"
#include "math/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE::small {

// Up to here scalars are faster than a row in each lane.
inline constexpr size_t kLargestScalarDim = HWY_MAX_BYTES >= 32 ? 6 : 4;

template <class T, size_t kDim>
using AloneLayout = std::conditional_t<kDim <= kLargestScalarDim, Layout<hn::CappedTag<T, 1>, kDim>,
                                       Layout<Tag<T>, 0, true>>;

// Narrower vectors lose little by taking a group.
template <class T>
constexpr bool has_alone_kernel(size_t dim) {
  return dim <= kLargestScalarDim || HWY_MAX_BYTES >= 32;
}

template <class T, int kValue>
inline constexpr auto kFilledRow = [] {
  std::array<T, kLargestSmallDim> row{};
  row.fill(kValue);
  return row;
}();

// One side of a small call. Its fields are read one by one, since a wider copy would wait for the
// stores that made them.
struct Operand {
  const gausskl_rows& mean;
  const gausskl_rows& spread;
  int32_t form;

  [[nodiscard]] bool is_upper() const { return form == GAUSSKL_UPPER_CHOLESKY; }
};

inline Operand p_of(const gausskl_pairs& pairs) {
  return {pairs.p_mean, pairs.p_spread, pairs.p_form};
}

// The standard normal becomes a shared row of variances.
template <class T, bool kMayBeStandard>
HWY_INLINE Operand q_of(const gausskl_pairs& pairs) {
  static constexpr gausskl_rows kZeros{kFilledRow<T, 0>.data(), 0};
  static constexpr gausskl_rows kOnes{kFilledRow<T, 1>.data(), 0};
  if (kMayBeStandard && pairs.q_form == GAUSSKL_STANDARD_NORMAL)
    return {kZeros, kOnes, GAUSSKL_VARIANCE};
  return {pairs.q_mean, pairs.q_spread, pairs.q_form};
}

inline const std::byte* row_of(const gausskl_rows& rows, size_t row) {
  return static_cast<const std::byte*>(rows.data) + static_cast<ptrdiff_t>(row) * rows.stride;
}

template <Kind kKind, class L, class T>
HWY_INLINE void read_alone(L l, Side<L> side, const std::byte* mean, const std::byte* spread,
                           bool upper) {
  using V = typename L::V;
  const typename L::Tag d;
  const size_t dim = l.dim();
  const auto element = [&](const std::byte* from, size_t i) GAUSSKL_INLINE {
    return L::N == 1 ? load<T>(d, from + i * sizeof(T)) : splat<V>(read<T>(from, i));
  };
  l.each_dimension([&](size_t i) GAUSSKL_INLINE {
    side.diagonal(i) = element(spread, kKind == Kind::kDiagonal ? i : i * (dim + 1));
  });
  if constexpr (L::kRows == 1) {
    l.each_dimension([&](size_t i) GAUSSKL_INLINE { side.mean(i) = element(mean, i); });
    if constexpr (kKind == Kind::kDiagonal) return;
    each_below_diagonal(l, [&](size_t i, size_t j) GAUSSKL_INLINE {
      side.lower(i, j) = element(spread, i * dim + j);
      side.upper(i, j) = element(spread, j * dim + i);
    });
    if (kKind == Kind::kFactor && upper) swap_triangles(l, side);
  } else {
    const bool swaps = kKind == Kind::kFactor && upper;
    loop<false>(0, dim, L::kRows, [&](size_t top) GAUSSKL_INLINE {
      const size_t rows = std::min(L::kRows, dim - top);
      side.mean(top) = load_first<T>(d, mean + top * sizeof(T), rows);
      if constexpr (kKind == Kind::kDiagonal) return;
      V* const columns = swaps ? &side.upper(top, 0) : &side.lower(top, 0);
      V* const mirrored = swaps ? &side.lower(top, 0) : &side.upper(top, 0);
      const std::byte* starts[L::kRows];
      const std::byte* start = spread + top * dim * sizeof(T);
      repeat<L::kRows>([&](size_t lane) GAUSSKL_INLINE {
        starts[lane] = start;
        start = opaque(start + (lane + 1 < rows ? dim * sizeof(T) : 0));
      });
      transpose_rows<T, T>([&](size_t lane) { return starts[lane]; }, top + rows,
                           [&](size_t j, V v) GAUSSKL_INLINE { columns[j] = v; });
      loop<false>(0, top + rows, 1, [&](size_t j) GAUSSKL_INLINE {
        mirrored[j] = load_first<T>(d, spread + (j * dim + top) * sizeof(T), rows);
      });
    });
  }
  check<kKind>(l, side, kTypeOf<T>);
}

template <class Method, class L>
inline constexpr bool kHasDiagonalQ =
    (Method::kBaseIsP ? Method::template Steps<L>::kOther : Method::template Steps<L>::kBase) ==
    Kind::kDiagonal;

// Writes out[row], and returns whether it vouches for it.
template <class T>
using AloneKernel = bool (*)(const gausskl_pairs& pairs, T* out, size_t row);

template <class Method, class L, class T = typename L::T>
HWY_NOINLINE bool alone_kernel(const gausskl_pairs& pairs, T* out, size_t row) {
  using Steps = typename Method::template Steps<L>;
  const L l{pairs.dim};
  typename Sides<L>::Memory memory;
  const Sides<L> sides(memory);
  const auto p = p_of(pairs);
  const auto q = q_of<T, kHasDiagonalQ<Method, L>>(pairs);
  const auto read_as = [&]<Kind kKind>(Side<L> side, const Operand& from) GAUSSKL_INLINE {
    as_step<L>([](L a, Side<L> b, const std::byte* mean, const std::byte* spread, bool upper)
                   GAUSSKL_INLINE { read_alone<kKind, L, T>(a, b, mean, spread, upper); },
               l, side, row_of(from.mean, row), row_of(from.spread, row), from.is_upper());
  };
  read_as.template operator()<Steps::kOther>(sides.other(), Method::kBaseIsP ? q : p);
  read_as.template operator()<Steps::kBase>(sides.base(), Method::kBaseIsP ? p : q);
  const T result = hn::GetLane(if_accurate(compare<Method>(l, sides, true), l.dim()));
  write(result, out, row);
  return !std::isnan(result);
}

}  // namespace gausskl::impl::HWY_NAMESPACE::small
HWY_AFTER_NAMESPACE();

#endif
