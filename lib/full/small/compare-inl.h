// 2·KL of two sides that are loaded and checked.
#if defined(GAUSSKL_FULL_SMALL_COMPARE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_FULL_SMALL_COMPARE_INL_H
#undef GAUSSKL_FULL_SMALL_COMPARE_INL_H
#else
#define GAUSSKL_FULL_SMALL_COMPARE_INL_H
#endif

#include "full/small/sweep-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE::small {

// The means' part of 2·KL. Two precisions need the other side as given, and the rest need the sweep
// to have run.
template <class Method, class L>
inline constexpr bool kMeansComeFirst =
    Method::kBaseIsP && Method::template Steps<L>::kOther == Kind::kSymmetric;

template <class Method, class L>
HWY_INLINE typename L::V means_part(L l, Sides<L> sides) {
  using V = typename L::V;
  constexpr bool kWhitens =
      !Method::kBaseIsP && Method::template Steps<L>::kBase != Kind::kDiagonal;
  V known[L::kCapacity];
  V sum = splat<V>(0);
  l.template each_panel<!L::kFixed>([&](size_t top) GAUSSKL_INLINE {
    V x = sides.other().mean(top) - sides.base().mean(top);
    V runs[2] = {splat<V>(0), splat<V>(0)};
    l.each(top, 0, top + L::kRows, [&](size_t k) GAUSSKL_INLINE {
      if (k >= top) {
        const V z = known[k] = L::of_row(x, k);
        V weighted = z * (Method::kBaseIsP ? sides.weight(k) : sides.base().reciprocal(k));
        if constexpr (kMeansComeFirst<Method, L>) {
          const V left = L::of_row(k > kLongestRun ? runs[0] + runs[1] : runs[0], k);
          weighted = hn::MulAdd(left, splat<V>(2), z * sides.other().diagonal(k));
        }
        sum = k == 0 ? weighted * z : hn::MulAdd(weighted, z, sum);
      }
      if (k + 1 == top + L::kRows) return;
      if constexpr (kWhitens) x = hn::NegMulAdd(sides.base().lower(top, k), known[k], x);
      if constexpr (kMeansComeFirst<Method, L>)
        runs[k / kLongestRun] =
            hn::MulAdd(sides.other().lower(top, k), known[k], runs[k / kLongestRun]);
    });
  });
  return sum;
}

// For two symmetric matrices of dim 2, the u are the eigenvalues of X = C⁻¹·E·C⁻ᵀ, with C the
// base's Cholesky factor. RatioGaps needs only their sum and product, which are X's trace and
// determinant.
template <class L, class V = typename L::V>
HWY_INLINE Comparison<V> compare_in_plane(Sides<L> sides) {
  const Side<L> base = sides.base();
  const Side<L> other = sides.other();
  const auto change = [&](size_t i, size_t j)
                          GAUSSKL_INLINE { return other.lower(i, j) - base.lower(i, j); };
  const V over_first = base.reciprocal(0) = splat<V>(1) / base.diagonal(0);
  const V lower = base.lower(1, 0) * over_first;
  const V pivot = hn::NegMulAdd(base.lower(1, 0), lower, base.diagonal(1));
  const V over_second = base.reciprocal(1) = splat<V>(1) / pivot;
  const V other_pivot =
      hn::NegMulAdd(other.lower(1, 0), other.lower(1, 0) / other.diagonal(0), other.diagonal(1));

  const V first = change(0, 0) * over_first;
  const V across = hn::NegMulAdd(lower, change(0, 0), change(1, 0));
  const V second = hn::NegMulAdd(lower, across + change(1, 0), change(1, 1)) * over_second;
  const V trace = first + second;
  const V determinant = hn::NegMulAdd(across * over_first, across * over_second, first * second);
  const V squares = hn::MulSub(trace, trace, determinant + determinant);
  const V product = (other.diagonal(0) * over_first) * (other_pivot * over_second);
  base.lower(1, 0) = lower;

  const V least =
      hn::Min(hn::Min(base.diagonal(0), other.diagonal(0)), hn::Min(pivot, other_pivot));
  const auto in_range =
      hn::MaskedLt(least > splat<V>(PivotScales<V>::kLeast), hn::Max(base.diagonal(0), pivot),
                   splat<V>(1 / PivotScales<V>::kLeast));
  const V bound = hn::Max(base.diagonal(1) * over_second, other.diagonal(1) / other_pivot);
  // Small eigenvalues are all relative to the difference, and large ones make KL large.
  return {{splat<V>(-0.0), {product, trace, squares, determinant}},
          hn::IfThenElse(in_range, bound * bound * splat<V>(16), hn::NaN(typename L::Tag())),
          hn::IfThenZeroElse(squares < splat<V>(RatioGaps<V>::kSmallSquares), splat<V>(1))};
}

template <class Steps, class L>
HWY_INLINE Comparison<typename L::V> spreads_part(L l, Sides<L> sides, bool exact) {
  if constexpr (L::kCapacity == 2 && Steps::kBase == Kind::kSymmetric &&
                Steps::kOther == Kind::kSymmetric) {
    return compare_in_plane(sides);
  } else {
    return Sweep<Steps, L>(l, sides, exact).run();
  }
}

template <class Method, class L>
HWY_INLINE Comparison<typename L::V> compare(L l, Sides<L> sides, bool exact) {
  typename L::V means;
  if constexpr (kMeansComeFirst<Method, L>) means = means_part<Method>(l, sides);
  auto comparison = spreads_part<typename Method::template Steps<L>>(l, sides, exact);
  if constexpr (!kMeansComeFirst<Method, L>) means = means_part<Method>(l, sides);
  comparison.twice.sum += means;
  return comparison;
}

}  // namespace gausskl::impl::HWY_NAMESPACE::small
HWY_AFTER_NAMESPACE();

#endif
