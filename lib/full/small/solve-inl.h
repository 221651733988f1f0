// Triangular solves for the unrolled kernels, row by row, and the bound on κ that needs one.
#if defined(GAUSSKL_FULL_SMALL_SOLVE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_FULL_SMALL_SOLVE_INL_H
#undef GAUSSKL_FULL_SMALL_SOLVE_INL_H
#else
#define GAUSSKL_FULL_SMALL_SOLVE_INL_H
#endif

#include "full/comparison-inl.h"
#include "full/small/layout-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE::small {

// Turns columns kFirst to `end` of a panel of B into those of X = L⁻¹·B, with L from `solver`,
// whose upper triangle keeps X. Returns Σj weighted(X[i][j], j)·X[i][j], summed in runs.
template <size_t kFirst, class L, class Source, class Weighted>
HWY_INLINE typename L::V solve_columns(L l, Side<L> solver, Sides<L> sides, size_t top, size_t end,
                                       Source source, Weighted weighted) {
  using V = typename L::V;
  V x[L::kCapacity];
  loop<true>(0, end, 1, [&](size_t j) GAUSSKL_INLINE { x[j] = splat<V>(0); });
  const auto subtract = [&](size_t k, size_t until) GAUSSKL_INLINE {
    const V lower = solver.lower(top, k);
    loop<true>(kFirst, until, 1, [&](size_t j) GAUSSKL_INLINE {
      const V known =
          L::kRows > 1 && k >= top ? L::of_row(x[j], k) : L::of_stored_row(sides.solution(k, j), k);
      x[j] = hn::NegMulAdd(lower, known, x[j]);
    });
  };
  const auto each_column = [&](auto body) GAUSSKL_INLINE {
    l.each(top, kFirst + 1, end + 1, [&](size_t next) GAUSSKL_INLINE { body(next - 1); });
  };
  each_column([&](size_t k) GAUSSKL_INLINE {
    subtract(k, k);
    x[k] = source(top, k);
  });
  loop<false>(end, top, 1, [&](size_t k) GAUSSKL_INLINE { subtract(k, end); });
  V squares = splat<V>(0);
  V run = splat<V>(0);
  each_column([&](size_t j) GAUSSKL_INLINE {
    if (!L::kFixed || top + 1 < L::kCapacity) sides.solution(top, j) = x[j];
    V& sum = j - kFirst < kLongestRun ? squares : run;
    const V product = weighted(x[j], j);
    sum = j % kLongestRun == 0 ? product * x[j] : hn::MulAdd(product, x[j], sum);
  });
  return end - kFirst > kLongestRun ? squares + run : squares;
}

// Solves each panel between fill_head(top) with fill(top, Index<head>), which make its L and B, and
// take(i, squares) for each of its rows but the very first.
template <bool kHot, class L, class FillHead, class Fill, class Source, class Weighted, class Take>
HWY_INLINE void solve(L l, Side<L> solver, Sides<L> sides, FillHead fill_head, Fill fill,
                      Source source, Weighted weighted, Take take) {
  typename L::V squares = splat<typename L::V>(0);
  l.template each_panel<kHot>(
      fill_head,
      [&]<size_t kHead>(size_t top, Index<kHead> head) GAUSSKL_INLINE {
        fill(top, head);
        if (kHead != 0 || top >= L::kBlock) L::fence();
        squares = solve_columns<kHead>(l, solver, sides, top, top + L::kRows - 1, source, weighted);
        if constexpr (kHead == 0) {
          l.each(top, std::max<size_t>(top, 1), top + L::kRows,
                 [&](size_t i) GAUSSKL_INLINE { take(i, L::of_row(squares, i)); });
        }
      },
      [&](size_t top) GAUSSKL_INLINE {
        take(top, solve_columns<0>(l, solver, sides, top, kLongestRun, source, weighted) + squares);
      });
}

// The dearer bound on κ, through tr H⁻¹ = Σ Sii·(S⁻¹)ii.
template <class L>
HWY_INLINE typename L::V condition_from_inverse(L l, Side<L> side, Sides<L> sides) {
  using V = typename L::V;
  V inflation = splat<V>(1);
  V over_determinant = splat<V>(1);
  V explained = splat<V>(0);
  const auto nothing = [](auto... /*place*/) GAUSSKL_INLINE {};
  solve<false>(
      l, side, sides, nothing, nothing,
      [&](size_t i, size_t j) GAUSSKL_INLINE { return side.lower(i, j); },
      [&](V x, size_t j) GAUSSKL_INLINE { return x * side.diagonal(j); },
      [&](size_t i, V squares) GAUSSKL_INLINE {
        inflation = hn::MulAdd(squares + side.diagonal(i), side.reciprocal(i), inflation);
        const V over_share = side.diagonal(i) * side.reciprocal(i);
        over_determinant *= over_share;
        explained += splat<V>(1) - splat<V>(1) / over_share;
      });
  return condition_from_trace(l.dim(), inflation, over_determinant,
                              hn::Min(splat<V>(l.dim()), norm_from_explained(explained)));
}

template <class L>
HWY_INLINE typename L::V tighter_bound(L l, Side<L> side, Sides<L> sides) {
  return as_step<L>([](L a, Side<L> b, Sides<L> c)
                        GAUSSKL_INLINE { return condition_from_inverse(a, b, c); },
                    l, side, sides);
}

}  // namespace gausskl::impl::HWY_NAMESPACE::small
HWY_AFTER_NAMESPACE();

#endif
