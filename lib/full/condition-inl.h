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

#include "full/comparison-inl.h"
#include "full/probes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// `bound`, or NaN where a pivot is not positive or is out of range.
template <class G, class T, class V>
HWY_INLINE V if_in_range(G g, T* side, V bound) {
  const auto pivot = [&](auto of) GAUSSKL_INLINE { return of(side, kPivot); };
  const V smallest = fold(g, kInfinity<double>, pivot,
                          [](auto a, auto b) GAUSSKL_INLINE { return hn::Min(a, b); });
  const V largest = largest_over_dimensions(g, pivot);
  constexpr T kLeast = PivotScales<V>::kLeast;
  const auto fine = hn::And(smallest > splat<V>(kLeast), largest < splat<V>(1 / kLeast));
  return hn::IfThenElse(fine, bound, hn::NaN(typename G::Tag()));
}

// Only large dims in float need a closer bound on ‖H‖ than the dim.
template <class G>
inline constexpr bool kSumsEntries = !G::kUnrolled && std::is_same_v<typename G::T, float>;

// Gives kTerms the Σk<i H[i][k]² of a given matrix's chunk at row i. Earlier chunks come first.
template <class G, class T>
HWY_INLINE void sum_scaled_squares(G g, T* side, size_t i) {
  using V = typename G::V;
  const V inverse = splat<V>(1) / get<G>(g.at(side, kDiagonal, i));
  put(g.at(side, kInverseDiagonal, i), inverse);
  const V squares = row_squares(g, side, i, false, [&](V entry, Place place) GAUSSKL_INLINE {
    return entry * G::entry(in_block(g, side, kInverseDiagonal, place));
  });
  put(g.at(side, kTerms, i), squares * inverse);
}

// ‖H‖ ≤ 1 + ‖H − I‖F, from those sums.
template <class G, class T>
HWY_INLINE typename G::V norm_from_squares(G g, T* side) {
  using V = typename G::V;
  return splat<V>(1) + hn::Sqrt(splat<V>(2) * sum_of_terms(g, side));
}

template <class G, class T>
HWY_INLINE typename G::V norm_from_pivots(G g, T* side) {
  using V = typename G::V;
  const V sum = sum_over_dimensions(g, [&](auto of) GAUSSKL_INLINE {
    return splat<V>(1) - of(side, kPivot) / of(side, kDiagonal);
  });
  return norm_from_explained(sum);
}

// What is known so far of a side's κ.
template <class V>
struct Condition {
  using T = hn::TFromV<V>;

  HWY_INLINE Condition() : Condition(splat<V>(0)) {}
  // A bound that is never tightened.
  HWY_INLINE explicit Condition(V final_bound) : Condition(final_bound, final_bound) {
    failed_at = kInfinity<T>;
  }
  HWY_INLINE Condition(V first_bound, V norm_bound)
      : bound(first_bound), norm(norm_bound), first(hn::GetLane(first_bound)) {}

  V bound;                           // NaN if the side is invalid or out of range
  V norm;                            // a bound on ‖H‖
  V trace = splat<V>(kInfinity<T>);  // tr H⁻¹, once a pass has formed it
  T failed_at = 0;                   // no bound reaches this, so it is not sought again

  // The rest is for one large matrix, on which probes run where `first` is too loose.
  T first;
  T least_norm = 1;
  T probed_trace = kInfinity<T>;  // a bound on tr H⁻¹, after one step
  T frobenius = kInfinity<T>;     // on ‖H⁻¹‖F, after two
};

// Runs through a series of estimates that depends on the matrix alone, until κ is at most `enough`
// or tr H⁻¹ at most `enough_trace`.
template <class T>
HWY_NOINLINE void estimate_condition(AlongRows<T> g, T* side, Condition<Vec<T>>& condition,
                                     double enough, double enough_trace) {
  constexpr int kMostSteps = 8;
  // Once the bounds on ‖H⁻¹‖ are this close, that on ‖H‖ has more to give.
  constexpr double kCloseBounds = 2.2;
  const NormWeights weights(g.dim());
  double norm = hn::GetLane(condition.norm);
  double least_norm = std::min<double>(condition.least_norm, norm);
  double upper = kInfinity<double>;
  double lower = 0;
  const auto is_enough = [&] { return weights.of(norm) * upper <= enough; };
  const auto may_be_enough = [&] { return weights.of(least_norm) * lower <= enough; };
  Probes<T, true> of_inverse(g, side);
  for (int k = 1; k <= kMostSteps && !is_enough() && upper > kCloseBounds * lower; ++k) {
    const Moments& moments = of_inverse.step();
    if (k == 1) condition.probed_trace = static_cast<T>(moments.trace_bound());
    if (k == 2) condition.frobenius = static_cast<T>(std::sqrt(moments.trace_bound()));
    if (condition.probed_trace <= enough_trace) return;
    lower = std::max(moments.lower_bound(), lower);
    upper = std::max(lower, std::min(upper, moments.upper_bound()));
    if (!may_be_enough()) break;
  }
  if (!is_enough() && may_be_enough()) {
    Probes<T, false> of_matrix(g, side);
    for (int k = 1; k <= kMostSteps && !is_enough() && may_be_enough(); ++k) {
      const Moments& moments = of_matrix.step();
      least_norm = std::max(least_norm, moments.lower_bound());
      norm = std::max(std::min(norm, moments.upper_bound()), least_norm);
    }
  }
  if (is_enough()) {
    condition.bound = splat<Vec<T>>(weights.of(norm) * upper);
  } else {
    condition.failed_at = static_cast<T>(enough);
  }
}

// 1/det H.
template <class G, class T>
HWY_INLINE typename G::V over_determinant(G g, T* side) {
  return fold(
      g, 1, [&](auto of) GAUSSKL_INLINE { return of(side, kDiagonal) * of(side, kReciprocal); },
      [](auto a, auto b) GAUSSKL_INLINE { return a * b; });
}

// Takes the bound that follows from the exact tr H⁻¹, where that is lower.
template <class G, class T, class V>
HWY_INLINE void tighten_by_trace(G g, T* side, Condition<V>& condition, V trace) {
  const V tighter = condition_from_trace(g.dim(), trace, over_determinant(g, side),
                                         hn::Min(condition.norm, norm_from_pivots(g, side)));
  const auto is_lower = hn::And(tighter < condition.bound, trace < splat<V>(kInfinity<T>));
  condition.bound = hn::IfThenElse(is_lower, tighter, condition.bound);
  if (!is_large(g)) condition.failed_at = kInfinity<T>;
}

// The cheapest bound, κ ≤ 4/det H. `norm` is any bound on ‖H‖.
template <class G, class T, class V>
HWY_INLINE Condition<V> first_condition(G g, T* side, V norm) {
  const V bound = as_step<G>([=]() GAUSSKL_INLINE {
    return if_in_range(g, side, splat<V>(4) * over_determinant(g, side));
  });
  if (!is_large(g)) return {bound, norm};
  Condition<V> condition(bound, hn::Min(norm, norm_from_pivots(g, side)));
  // A norm under the dim is 1 + ‖H − I‖F, and ‖H‖ ≥ tr H²/tr H.
  const auto size = static_cast<T>(g.dim());
  const T frobenius = hn::GetLane(norm) - 1;
  if (frobenius < size - 1) condition.least_norm = 1 + frobenius * frobenius / size;
  return condition;
}

template <class G, class T, class V>
HWY_NOINLINE void tighten(G g, T* side, Condition<V>& condition, T enough, T enough_trace) {
  if constexpr (G::kAlongRows) {
    if (is_large(g)) return estimate_condition(g, side, condition, enough, enough_trace);
  }
  condition.trace = total_inflation(g, side, false);
  tighten_by_trace(g, side, condition, condition.trace);
}

// Where any bound on the side's κ is at most `enough`, or tr H⁻¹ at most `enough_trace`. Dearer
// bounds are formed only as they are needed, and the answer does not depend on what was asked
// before, or in other lanes. It may change kTerms and the workspace.
template <class G, class T, class V>
HWY_INLINE MaskOf<V> is_within(G g, T* side, Condition<V>& condition, V enough, V enough_trace) {
  const auto by_trace = [&]() GAUSSKL_INLINE {
    return (is_large(g) ? splat<V>(condition.probed_trace) : condition.trace) <= enough_trace;
  };
  const auto open = hn::And(condition.bound > enough, enough > splat<V>(condition.failed_at));
  if (!hn::AllFalse(typename G::Tag(), hn::AndNot(by_trace(), open)))
    tighten(g, side, condition, hn::GetLane(enough), hn::GetLane(enough_trace));
  return hn::Or(hn::AndNot(hn::IsNaN(condition.bound), by_trace()), condition.bound <= enough);
}

template <class G, class T, class V>
HWY_INLINE MaskOf<V> is_within(G g, T* side, Condition<V>& condition, V enough) {
  return is_within(g, side, condition, enough, splat<V>(0));
}

// Whether no guard could keep a result in any lane, so that the other side need not be factored.
template <class G, class T, class V>
HWY_INLINE bool is_hopeless(G g, T* side, Condition<V>& condition) {
  // Probes that find hope would run again for the pair's own limit, so weak correlations skip them.
  if (is_large(g) && condition.least_norm < 2) return false;
  const V most = splat<V>(largest_condition<T>(g.dim()));
  return hn::AllFalse(typename G::Tag(), is_within(g, side, condition, most));
}

// A bound that is final, for a side whose factor will not last.
template <class G, class T, class V>
HWY_INLINE Condition<V> settled(G g, T* side, Condition<V> condition, V enough) {
  const V first = condition.bound;
  is_within(g, side, condition, enough);
  return Condition<V>(hn::IfThenElse(first > enough, condition.bound, first));
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
