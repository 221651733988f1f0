// Brings each form to the factored one that algorithm-inl.h takes.
//
// A loaded matrix has its lower triangle in kLower, its upper one mirrored in kInverse, and its
// diagonal in kDiagonal. A check that fails makes that row of kDiagonal NaN.
#if defined(GAUSSKL_FULL_FORMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_FULL_FORMS_INL_H
#undef GAUSSKL_FULL_FORMS_INL_H
#else
#define GAUSSKL_FULL_FORMS_INL_H
#endif

#include "diagonal/forms-inl.h"
#include "full/algorithm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// Applies is_fine(lower, upper, i, k) below the diagonal.
template <class G, class T, class Check>
HWY_INLINE void check_triangles(G g, T* side, Check is_fine) {
  const typename G::Tag d;
  each_chunk(g, [&](size_t i) GAUSSKL_INLINE {
    auto fine = hn::FirstN(d, G::N);
    each_column(g, i, [&](size_t k) GAUSSKL_INLINE {
      auto entry_is_fine =
          is_fine(get<G>(g.at(side, kLower, i, k)), get<G>(g.at(side, kInverse, i, k)), i, k);
      if (G::kAlongRows && k >= i) entry_is_fine = hn::Or(entry_is_fine, hn::FirstN(d, k + 1 - i));
      fine = k == 0 ? entry_is_fine : hn::And(fine, entry_is_fine);
    });
    if (!G::kAlongRows && i == 0) return;
    put(g.at(side, kDiagonal, i),
        hn::IfThenElse(fine, get<G>(g.at(side, kDiagonal, i)), hn::NaN(d)));
  });
}

// A little stricter than the contract's 1e-3, whose very edge the careful code decides.
template <class G, class T>
HWY_INLINE void check_symmetry(G g, T* side) {
  using V = typename G::V;
  check_triangles(g, side, [&](V lower, V upper, size_t i, size_t k) GAUSSKL_INLINE {
    const V limit = get<G>(g.at(side, kDiagonal, i)) * splat<V>(0.99e-6);
    return (lower - upper) * (lower - upper) < limit * G::entry(g.at(side, kDiagonal, k));
  });
}

template <class G, class T>
HWY_INLINE Conditioning<typename G::V> prepare_covariance(G g, T* HWY_RESTRICT side) {
  check_symmetry(g, side);
  factor(g, side);
  return invert(g, side);
}

// The looped code is large, so it is compiled once.
template <class G, class T>
HWY_NOINLINE void factor_once(G g, T* side) {
  factor(g, side);
}
template <class G, class T>
HWY_NOINLINE Conditioning<typename G::V> invert_once(G g, T* side) {
  return invert(g, side);
}

template <class G, class T>
HWY_INLINE void swap_entries(T* a, T* b) {
  const auto first = G::entry(a);
  G::set_entry(a, G::entry(b));
  G::set_entry(b, first);
}

// Numbers the dimensions backwards, and transposes so that the triangle stays a lower one.
template <class G, class T>
void reverse(G g, T* side, Triangle triangle) {
  const size_t last = g.dim() - 1;
  for (size_t i = 1; i < last; ++i) {
    for (size_t k = 0; k < std::min(i, last - i); ++k) {
      swap_entries<G>(g.at(side, triangle, i, k), g.at(side, triangle, last - k, last - i));
    }
  }
}

template <class G, class T>
void reverse(G g, T* side, SideArray array) {
  for (size_t i = 0; i < g.dim() / 2; ++i)
    swap_entries<G>(g.at(side, array, i), g.at(side, array, g.dim() - 1 - i));
}

// Exchanges the two triangles, times `sign`.
template <class G, class T>
void swap_triangles(G g, T* side, T sign) {
  const auto scale = splat<typename G::V>(sign);
  each_chunk(g, [&](size_t i) GAUSSKL_INLINE {
    each_column(g, i, [&](size_t k) GAUSSKL_INLINE {
      const auto lower = get<G>(g.at(side, kLower, i, k));
      put(g.at(side, kLower, i, k), get<G>(g.at(side, kInverse, i, k)) * scale);
      put(g.at(side, kInverse, i, k), lower * scale);
    });
  });
}

// S⁻¹ = L⁻ᵀ·diag(1/pivot)·L⁻¹ is the same factorisation, taken from the last dimension first.
template <class G, class T>
Conditioning<typename G::V> prepare_precision(G g, T* side) {
  check_symmetry(g, side);
  reverse(g, side, kLower);
  reverse(g, side, kDiagonal);
  factor_once(g, side);
  const auto conditioning = invert_once(g, side);
  reverse(g, side, kLower);
  reverse(g, side, kInverse);
  swap_triangles(g, side, T{-1});
  for (size_t i = 0; i < g.dim(); ++i)
    swap_entries<G>(g.at(side, kPivot, i), g.at(side, kReciprocal, g.dim() - 1 - i));
  return conditioning;
}

// Divides each column of a lower Cholesky factor by its diagonal entry.
template <class G, class T>
HWY_INLINE void normalise_factor(G g, T* side) {
  using V = typename G::V;
  check_triangles(g, side,
                  [](V, V upper, size_t, size_t) GAUSSKL_INLINE { return upper == splat<V>(0); });
  each_chunk(g, [&](size_t i) GAUSSKL_INLINE {
    const V root = get<G>(g.at(side, kDiagonal, i));
    const V inverse_root = splat<V>(1) / root;
    put(g.at(side, kRowTotal, i), inverse_root);
    put(g.at(side, kPivot, i), root * root);
    put(g.at(side, kReciprocal, i), splat<V>(1) / (root * root));
  });
  each_chunk(g, [&](size_t i) GAUSSKL_INLINE {
    V variance = get<G>(g.at(side, kPivot, i));
    each_column(g, i, [&](size_t k) GAUSSKL_INLINE {
      const V entry = get<G>(g.at(side, kLower, i, k));
      const V below = G::below_diagonal(entry, i, k);
      variance = hn::MulAdd(below, below, variance);
      put(g.at(side, kLower, i, k),
          G::below_diagonal(entry * G::entry(g.at(side, kRowTotal, k)), i, k));
    });
    put(g.at(side, kDiagonal, i), variance);
  });
}

// The spreads of a diagonal Gaussian are loaded into kDiagonal.
template <class G, class T>
Conditioning<typename G::V> prepare_diagonal(G g, T* side, int32_t form) {
  using V = typename G::V;
  to_variances(form, g.at(side, kDiagonal, 0), round_up(g.dim(), G::kPanelRows) * G::kPairs);
  each_chunk(g, [&](size_t i) GAUSSKL_INLINE {
    const V variance = get<G>(g.at(side, kDiagonal, i));
    put(g.at(side, kPivot, i), variance);
    put(g.at(side, kReciprocal, i), splat<V>(1) / variance);
    each_column(g, i, [&](size_t k) GAUSSKL_INLINE {
      put(g.at(side, kLower, i, k), splat<V>(0));
      put(g.at(side, kInverse, i, k), splat<V>(0));
    });
  });
  return {splat<V>(g.dim()), splat<V>(1)};
}

template <class G, class T>
HWY_NOINLINE Conditioning<typename G::V> prepare(G g, T* side, int32_t form) {
  if (form < GAUSSKL_COVARIANCE) return prepare_diagonal(g, side, form);
  if (form == GAUSSKL_PRECISION_MATRIX) return prepare_precision(g, side);
  if (form == GAUSSKL_COVARIANCE) {
    check_symmetry(g, side);
    factor_once(g, side);
  } else {
    if (form == GAUSSKL_UPPER_CHOLESKY) swap_triangles(g, side, T{1});
    normalise_factor(g, side);
  }
  return invert_once(g, side);
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
