// Checks that a loaded matrix is symmetric, or that a factor is triangular.
#if defined(GAUSSKL_FULL_SMALL_CHECK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_FULL_SMALL_CHECK_INL_H
#undef GAUSSKL_FULL_SMALL_CHECK_INL_H
#else
#define GAUSSKL_FULL_SMALL_CHECK_INL_H
#endif

#include "full/small/layout-inl.h"
#include "full/validity.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE::small {

// Of a side.
enum class Kind : uint8_t { kDiagonal, kSymmetric, kFactor };

// For a side with one row to a panel.
template <class L>
HWY_INLINE void swap_triangles(L l, Side<L> side) {
  each_below_diagonal(l, [&](size_t i, size_t j) GAUSSKL_INLINE {
    const auto lower = side.lower(i, j);
    side.lower(i, j) = side.upper(i, j);
    side.upper(i, j) = lower;
  });
}

// Bits that are all 0 if the upper triangle is exactly what a side of this kind should have.
template <Kind kKind, class L>
HWY_INLINE typename L::V strays_of(L l, Side<L> side) {
  using V = typename L::V;
  V found = splat<V>(0);
  if constexpr (kKind != Kind::kDiagonal) {
    l.template each_panel<!L::kFixed>([&](size_t top) GAUSSKL_INLINE {
      V in_panel = splat<V>(0);
      l.each(top, 0, top + L::kRows - 1, [&](size_t k) GAUSSKL_INLINE {
        const V upper = side.upper(top, k);
        const V stray = kKind == Kind::kFactor ? upper : hn::Xor(upper, side.lower(top, k));
        in_panel = hn::Or(in_panel, L::below_diagonal(stray, top, k));
      });
      if constexpr (L::kRows > 1)
        in_panel = hn::IfThenElseZero(hn::FirstN(typename L::Tag(), l.dim() - top), in_panel);
      found = hn::Or(found, in_panel);
    });
  }
  return found;
}

template <class V>
HWY_INLINE bool has_no_bits(V v) {
  return hn::AllTrue(hn::DFromV<Bits<V>>(), bits_of(v) == splat<Bits<V>>(0));
}

// Fails a factor whose upper triangle is not zero, and a matrix that is not nearly symmetric. That
// is a little stricter than the contract, whose very edge the careful tier decides.
template <Kind kKind, class L>
HWY_INLINE void check_closely(L l, Side<L> side, int32_t storage) {
  using V = typename L::V;
  const typename L::Tag d;
  if constexpr (kKind != Kind::kDiagonal) {
    V scale[L::kCapacity];
    l.each_dimension([&](size_t i) GAUSSKL_INLINE {
      scale[i] = splat<V>(1 / (0.99 * most_asymmetry(storage))) / side.diagonal(i);
    });
    auto fine = hn::FirstN(d, L::N);
    l.each_dimension([&](size_t i) GAUSSKL_INLINE {
      loop<L::kFixed>(0, i, 1, [&](size_t k) GAUSSKL_INLINE {
        const V upper = L::of_stored_row(side.upper(i, k), i);
        const V gap = upper - L::of_stored_row(side.lower(i, k), i);
        fine = hn::And(fine, kKind == Kind::kFactor
                                 ? upper == splat<V>(0)
                                 : (gap * scale[i]) * (gap * scale[k]) < splat<V>(1));
      });
    });
    side.diagonal(0) = hn::IfThenElse(fine, side.diagonal(0), hn::NaN(d));
    if constexpr (L::kRows > 1)
      side.lower(0, 0) = hn::IfThenElse(fine, side.lower(0, 0), hn::NaN(d));
  }
}

template <Kind kKind, class L>
HWY_INLINE void check(L l, Side<L> side, const int32_t& storage) {
  if (HWY_LIKELY(has_no_bits(strays_of<kKind>(l, side)))) return;
  as_step<L>([](L a, Side<L> b, int32_t c) GAUSSKL_INLINE { check_closely<kKind>(a, b, c); }, l,
             side, storage);
}

}  // namespace gausskl::impl::HWY_NAMESPACE::small
HWY_AFTER_NAMESPACE();

#endif
