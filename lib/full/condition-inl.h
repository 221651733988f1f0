// Upper bounds on κ, the condition number of a factored matrix once it is scaled to a unit diagonal
// H. A cheap bound serves most matrices, and a dearer one is formed only where that is too loose.
// docs/full-covariance.md derives them.
#if defined(GAUSSKL_FULL_CONDITION_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_FULL_CONDITION_INL_H
#undef GAUSSKL_FULL_CONDITION_INL_H
#else
#define GAUSSKL_FULL_CONDITION_INL_H
#endif

#include <cmath>
#include <numbers>

#include "full/solve-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// Between this and its reciprocal, pivots keep underflow far below any error bound.
template <class T>
inline constexpr T kSmallestScale = static_cast<T>(std::is_same_v<T, float> ? 0x1p-88 : 0x1p-900);

// `bound`, or NaN where a pivot is not positive or is out of range.
template <class G, class T, class V>
HWY_INLINE V if_in_range(G g, T* side, V bound) {
  V smallest = G::entry(g.at(side, kPivot, 0));
  V largest = smallest;
  loop<G::kFixed>(1, g.dim(), 1, [&](size_t i) GAUSSKL_INLINE {
    smallest = hn::Min(smallest, G::entry(g.at(side, kPivot, i)));
    largest = hn::Max(largest, G::entry(g.at(side, kPivot, i)));
  });
  const auto fine =
      hn::And(smallest > splat<V>(kSmallestScale<T>), largest < splat<V>(1 / kSmallestScale<T>));
  return hn::IfThenElse(fine, bound, hn::NaN(typename G::Tag()));
}

// ‖H‖ ≤ 1 + ‖H − I‖F, from a matrix as given. Only large dims in float need so close a bound, and
// for the rest this is the dim.
template <class G, class T>
HWY_INLINE typename G::V norm_from_entries(G g, T* side) {
  using V = typename G::V;
  if constexpr (!G::kUnrolled && std::is_same_v<T, float>) {
    if (g.dim() > kLargestDimOnStack) {
      return as_step<G>([=]() GAUSSKL_INLINE {
        each_chunk(g, [&](size_t i) GAUSSKL_INLINE {
          put(g.at(side, kInverseDiagonal, i), splat<V>(1) / get<G>(g.at(side, kDiagonal, i)));
        });
        each_chunk(g, [&](size_t i) GAUSSKL_INLINE {
          V sum = splat<V>(0);
          each_column(g, i, [&](size_t k) GAUSSKL_INLINE {
            const V entry = G::below_diagonal(get<G>(g.at(side, kGivenLower, i, k)), i, k);
            sum = hn::MulAdd(entry * G::entry(g.at(side, kInverseDiagonal, k)), entry, sum);
          });
          put(g.at(side, kTerms, i), sum * get<G>(g.at(side, kInverseDiagonal, i)));
        });
        return splat<V>(1) + hn::Sqrt(splat<V>(2) * sum_of_terms(g, side));
      });
    }
  }
  return splat<V>(g.dim());
}

// ‖H‖ ≤ (1 + √Σ(1 − d[i]/S[i][i]))², as that sum is the square of all that lies below the diagonal
// of H's Cholesky factor.
template <class G, class T>
HWY_INLINE typename G::V norm_from_pivots(G g, T* side) {
  using V = typename G::V;
  each_chunk(g, [&](size_t i) GAUSSKL_INLINE {
    put(g.at(side, kTerms, i),
        splat<V>(1) - get<G>(g.at(side, kPivot, i)) / get<G>(g.at(side, kDiagonal, i)));
  });
  const V root = splat<V>(1) + hn::Sqrt(hn::Abs(sum_of_terms(g, side)));
  return root * root;
}

// Estimates ‖H⁻¹‖ from above in O(dim²), by (tr H⁻ᵏ)^(1/k). Each solve with fixed pseudo-random
// vectors raises k by one, until the estimate is below `enough`.
template <class T>
HWY_NOINLINE double estimate_inverse_norm(AlongRows<T> g, T* side, double enough) {
  using G = AlongRows<T>;
  using V = Vec<T>;
  constexpr size_t kChunks = G::N >= 8 * 8 / sizeof(T) ? 1 : 2;
  constexpr size_t kProbes = kChunks * G::N;
  constexpr int kMostSolves = 8;
  // Allows for the scatter of so few samples.
  constexpr double kSamplingMargin = 2;
  const size_t last = g.dim() - 1;
  const auto probe = [=](size_t i, size_t c) {
    return workspace(g, side) + i * kProbes + c * G::N;
  };

  const hn::Repartition<uint32_t, Tag<T>> words;
  for (size_t i = 0; i <= last; ++i) {
    for (size_t c = 0; c < kChunks; ++c) {
      auto hash = hn::Iota(words, static_cast<uint32_t>(64 * i + 32 * c + 1));
      for (const uint32_t odd : {0x9E3779B1U, 0x85EBCA77U, 0xC2B2AE3DU})
        hash = hn::Xor(hash, hn::ShiftRight<15>(hash)) * hn::Set(words, odd);
      // Uniform with variance 1, in the units that the first solve's weights then undo.
      const V uniform = hn::ConvertTo(Tag<T>(), hn::BitCast(hn::RebindToSigned<Tag<T>>(), hash)) *
                        splat<V>(std::numbers::sqrt3 / hwy::SignMask<T>());
      put(probe(i, c), uniform / hn::Sqrt(G::entry(g.at(side, kDiagonal, i))));
    }
  }
  double estimate = kInfinity<double>;
  for (int k = 1; k <= kMostSolves && !(estimate <= enough); ++k) {
    V squares = splat<V>(0);
    const auto solve = [&](auto index, SideArray before, SideArray after, auto a) GAUSSKL_INLINE {
      const auto weight = [&](SideArray array, size_t i)
                              GAUSSKL_INLINE { return G::entry(g.at(side, array, index(i))); };
      substitute<G, kChunks>(
          0, g.dim(), false, [&](size_t i, size_t c) GAUSSKL_INLINE { return probe(index(i), c); },
          [&](size_t i, size_t c)
              GAUSSKL_INLINE { return get<G>(probe(index(i), c)) * weight(before, i); },
          a,
          [&](size_t i, size_t, V x)
              GAUSSKL_INLINE { squares = hn::MulAdd(x * weight(after, i), x, squares); });
    };
    if (k % 2 == 1) {
      solve([](size_t i) { return i; }, kDiagonal, kReciprocal,
            [&](size_t first, size_t r, size_t j)
                GAUSSKL_INLINE { return block_entry(g, side, kLower, first, r, j); });
    } else {
      // Numbered backwards, Lᵀ is lower triangular too.
      solve([=](size_t i) { return last - i; }, kReciprocal, kDiagonal,
            [&](size_t first, size_t r, size_t j) GAUSSKL_INLINE {
              return G::entry(g.at(side, kLower, last - j, last - first) - r * G::kPanelRows);
            });
    }
    const double trace = hn::ReduceSum(Tag<T>(), squares) / static_cast<double>(kProbes);
    estimate = std::pow(kSamplingMargin * trace, 1.0 / k);
  }
  return estimate;
}

// κ is ‖H‖·‖H⁻¹‖, but a run of like roundings is not multiplied by all of ‖H‖.
template <class G, class T, class V>
HWY_INLINE V condition_from_norms(G g, T* side, V norm, T enough) {
  const double whole = factoring_error(g.dim());
  const V weight =
      hn::MulAdd(hn::Min(norm, norm_from_pivots(g, side)), splat<V>(entry_error(g.dim()) / whole),
                 splat<V>(2 * run_error(g.dim()) / whole));
  if constexpr (G::kAlongRows) {
    if (g.dim() > kLargestLaneDim)
      return weight * splat<V>(estimate_inverse_norm(g, side, enough / hn::GetLane(weight)));
  }
  // Each of the other eigenvalues λ adds λ + 1/λ − 2 ≥ 0 to this.
  return weight * (total_inflation(g, side, false) - splat<V>(static_cast<double>(g.dim()) - 2));
}

// The bound on κ that the guards use, or NaN if the side is invalid or out of range. It depends on
// the matrix alone: the dearer bound is taken exactly where the cheap one exceeds `enough`.
// `norm` is any bound on ‖H‖.
template <class G, class T, class V>
HWY_INLINE V condition_bound(G g, T* side, V norm, T enough) {
  return as_step<G>([=]() GAUSSKL_INLINE {
    // κ ≤ 4/det H, which is close up to dim 2.
    V bound = splat<V>(4);
    loop<G::kFixed>(1, g.dim(), 1, [&](size_t i) GAUSSKL_INLINE {
      bound *= G::entry(g.at(side, kDiagonal, i)) * G::entry(g.at(side, kReciprocal, i));
    });
    bound = if_in_range(g, side, bound);
    const auto loose = bound > splat<V>(enough);
    if (HWY_LIKELY(g.dim() <= 2 || hn::AllFalse(typename G::Tag(), loose))) return bound;
    const V tighter = condition_from_norms(g, side, norm, enough);
    return hn::IfThenElse(hn::And(loose, tighter < bound), tighter, bound);
  });
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
