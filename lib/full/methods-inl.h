// KL for each pairing of forms, on any geometry.
//
// With both covariances factored as L·diag(d)·Lᵀ, M = Lq⁻¹·(Lp − Lq) and z = Lq⁻¹·(mp − mq),
//
//     2·KL = Σj [ f(dp[j]/dq[j]) + dp[j]·Σi>j M[i][j]²/dq[i] ] + Σi z[i]²/dq[i],
//
// where f(r) = r − 1 − ln r. No term is negative, and equal operands give exact zeros.
//
// A method names one side its "base", which it only reads once it is ready, so that a shared
// matrix is factored once. It has
//     kBaseIsP
//     ready(g, base, spelling)                     the base's Condition
//     compare(g, other, base, spellings, known)    the spreads' part of 2·KL, and the other's
//                                                  Condition. Its squared_condition is that for κ
//                                                  = 1.
//     means(g, other, base)                        the means' part, from the other's kMean
//     are_within(g, other, base, question)         where both sides are well enough conditioned
//     are_apart(g, other, base)                    optional: whether `ready` on the other side and
//                                                  compare_apart give compare's bits
#if defined(GAUSSKL_FULL_METHODS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_FULL_METHODS_INL_H
#undef GAUSSKL_FULL_METHODS_INL_H
#else
#define GAUSSKL_FULL_METHODS_INL_H
#endif

#include "full/comparison-inl.h"
#include "full/forms-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// Σj f(dp[j]/dq[j]) + squares(j), from p's kPivot and kPivotChange.
template <class G, class T, class Squares>
HWY_INLINE TwiceKl<typename G::V> sum_with_gaps(G g, T* p, T* q, Squares squares) {
  using V = typename G::V;
  each_chunk(g, [&](size_t j) GAUSSKL_INLINE { put(g.at(p, kTerms, j), squares(j)); });
  const auto over_q = [&](SideArray array, size_t j) GAUSSKL_INLINE {
    return G::entry(g.at(p, array, j)) * G::entry(g.at(q, kReciprocal, j));
  };
  constexpr size_t kMost = RatioGaps<V>::kMost;
  const auto gaps_from = [&](size_t first) GAUSSKL_INLINE {
    RatioGaps<V> gaps(over_q(kPivot, first), over_q(kPivotChange, first));
    repeat<kMost - 1>([&](size_t i) GAUSSKL_INLINE {
      const size_t j = first + 1 + i;
      if (j < g.dim()) gaps.add(over_q(kPivot, j), over_q(kPivotChange, j));
    });
    return gaps;
  };
  const size_t last = (g.dim() - 1) / kMost * kMost;
  if constexpr (G::kAlongRows) {
    // Each lane takes one group, and its total joins the group's first term.
    const typename G::Tag d;
    loop<false>(0, last, kMost * G::N, [&](size_t first) GAUSSKL_INLINE {
      const auto split = [&](T* side, SideArray array) GAUSSKL_INLINE {
        std::array<V, kMost> x;
        hn::LoadInterleaved4(d, g.at(side, array, first), x[0], x[1], x[2], x[3]);
        return x;
      };
      const auto pivot = split(p, kPivot);
      const auto change = split(p, kPivotChange);
      const auto over = split(q, kReciprocal);
      RatioGaps<V> gaps(pivot[0] * over[0], change[0] * over[0]);
      loop<true>(1, kMost, 1, [&](size_t i) GAUSSKL_INLINE {
        gaps.add(pivot[i] * over[i], change[i] * over[i]);
      });
      alignas(kCacheLine) T halves[G::N];
      put(halves, gaps.half_total());
      for (size_t j = first; j < std::min(last, first + kMost * G::N); j += kMost)
        *g.at(p, kTerms, j) += 2 * halves[(j - first) / kMost];
    });
  } else {
    loop<false>(0, last, kMost, [&](size_t first) GAUSSKL_INLINE {
      T* term = g.at(p, kTerms, first);
      G::set_entry(term, hn::MulAdd(gaps_from(first).half_total(), splat<V>(2), G::entry(term)));
    });
  }
  return {sum_of_terms(g, p), gaps_from(last)};
}

template <class G, class T>
HWY_INLINE void subtract_pivots(G g, T* p, T* q) {
  each_chunk(g, [&](size_t i) GAUSSKL_INLINE {
    put(g.at(p, kPivotChange, i), get<G>(g.at(p, kPivot, i)) - get<G>(g.at(q, kPivot, i)));
  });
}

// The spreads' part of 2·KL, once whiten_columns has solved a triangle of `source` with q's L.
template <class G, class T>
HWY_INLINE TwiceKl<typename G::V> spreads_part(G g, T* p, T* q, T* source) {
  return as_step<G>([=]() GAUSSKL_INLINE {
    return sum_with_gaps(g, p, q, [&](size_t j) GAUSSKL_INLINE {
      return get<G>(g.at(source, kTerms, j)) * get<G>(g.at(p, kPivot, j));
    });
  });
}

// For sides that each have their own factor. It leaves both factors whole.
template <class G, class T>
HWY_INLINE Comparison<typename G::V> compare_apart(G g, T* p, T* q) {
  // Otherwise GCC keeps a path on which the solve finds it null.
  [[assume(q != nullptr)]];
  subtract_pivots(g, p, q);
  whiten_columns(g, q, p, kLower, false, q);
  const auto one = splat<typename G::V>(1);
  return {spreads_part(g, p, q, p), one, one};
}

struct Spellings {
  Spelling other;
  Spelling base;
};

template <class V>
struct Conditions {
  // An implicit constructor would not get the target's attribute.
  HWY_INLINE Conditions() {}  // NOLINT(modernize-use-equals-default)

  Condition<V> other;
  Condition<V> base;
};

// What the guard asks of a pair's sides once its KL is known.
template <class V>
struct Question {
  Condition<V>& other;
  Condition<V>& base;
  V largest;  // κ that may be kept
  V kl;
  V spreads;  // their part of it
  V apart;
};

// Factoring p by itself changes 2·KL by at most ‖δH‖·(tr H⁻¹ + Σ Sp[i][i]·Sq⁻¹[i][i]), and a trace
// takes fewer steps to estimate than a norm. This gives the largest trace that is kept, from a
// bound on that sum.
template <class G, class V>
HWY_INLINE V largest_trace(G g, const Question<V>& ask, V sum) {
  const NormWeights weights(g.dim());
  const V over_weight =
      splat<V>(1) / hn::MulAdd(ask.other.norm, splat<V>(weights.per_norm), splat<V>(weights.fixed));
  return hn::Min(splat<V>(kLargestTraceCondition) * over_weight,
                 hn::MulSub((ask.kl + ask.kl) * ask.largest, over_weight, sum));
}

// Most methods' errors grow with the larger κ of the two sides.
struct EitherCondition {
  template <class G, class T, class V>
  static HWY_INLINE auto are_within(G g, T* other, T* base, const Question<V>& ask) {
    const auto of_base = is_within(g, base, ask.base, ask.largest);
    if (hn::AllFalse(typename G::Tag(), of_base)) return of_base;
    return hn::And(of_base, is_within(g, other, ask.other, ask.largest));
  }
};

// In most, the base is q, and gives the means' metric through its factor.
template <class Form>
struct FactoredBase : EitherCondition {
  static constexpr bool kBaseIsP = false;

  template <class G, class T>
  static HWY_INLINE auto ready(G g, T* base, Spelling spelling) {
    return Form::factor(g, base, spelling);
  }
  template <class G, class T>
  static HWY_INLINE auto means(G g, T* other, T* base) {
    return whitened_square(g, base, other);
  }
};

struct Covariances : FactoredBase<CovarianceForm> {
  // The contract for double leaves room for factoring apart, which saves a pass.
  template <class G, class T>
  static HWY_INLINE bool are_apart(G g, T* p, T* q) {
    if constexpr (std::is_same_v<T, double>) return true;
    return hn::AllTrue(typename G::Tag(), share_of_q(g, p, q) == splat<typename G::V>(0));
  }

  template <class G, class T, class V>
  static HWY_INLINE Comparison<V> compare(G g, T* p, T* q, Spellings spellings,
                                          Conditions<V>& known) {
    if constexpr (std::is_same_v<T, double>) {
      known.other = ready(g, p, spellings.other);
      return compare_apart(g, p, q);
    } else {
      const V norm = check_symmetry(g, p, spellings.other);
      const V share = share_of_q(g, p, q);
      factor_difference(g, p, q, share);
      const V shrunk = shrinkage(g, p, q) * splat<V>(1 / kHarmlessShrinkage);
      const V growth = hn::Max(
          splat<V>(1), share * hn::Max(shrunk, splat<V>(kDifferenceWeight * kDifferenceWeight)));
      known.other = first_condition(g, p, norm);
      whiten_columns(g, q, p, kDifference);
      return {spreads_part(g, p, q, p), growth, splat<V>(1) - share};
    }
  }

  // With s = √(4·KL), the eigenvalues of Sq⁻¹·Sp lie between 1 − s and its reciprocal, and so do
  // the ratios of the variances. So where p is close, its κ is at most q's over (1 − s)⁴.
  template <class G, class T, class V>
  static HWY_INLINE auto are_within(G g, T* p, T* q, const Question<V>& ask) {
    const V least = splat<V>(1) - hn::Sqrt(splat<V>(4) * ask.spreads);
    const V for_both = least * least * (least * least) * ask.largest;
    const auto is_close = hn::And(least > splat<V>(0.9), hn::Not(hn::IsNaN(ask.other.bound)));
    const auto by_q = is_within(g, q, ask.base, hn::IfThenElseZero(is_close, for_both));
    if (hn::AllTrue(typename G::Tag(), by_q)) return by_q;
    if (is_large(g) && std::is_same_v<T, float> && hn::GetLane(ask.apart) != 0 &&
        ask.base.first > hn::GetLane(ask.largest)) {
      const auto of_q = is_within(g, q, ask.base, ask.largest);
      if (hn::AllFalse(typename G::Tag(), of_q)) return of_q;
      const V squares = sum_over_dimensions(g, [&](auto of) GAUSSKL_INLINE {
        const V ratio = of(p, kDiagonal) / of(q, kDiagonal);
        return ratio * ratio;
      });
      const V sum = hn::Sqrt(squares) * splat<V>(ask.base.frobenius);
      return is_within(g, p, ask.other, ask.largest, largest_trace(g, ask, sum));
    }
    return hn::Or(by_q, EitherCondition::are_within(g, p, q, ask));
  }

 private:
  // 1 where the difference is to be factored. It is 0 where a variance of p would be lost beside
  // q's, and where the two are plainly unrelated.
  template <class G, class T>
  static HWY_INLINE auto share_of_q(G g, T* p, T* q) {
    using V = typename G::V;
    V signs = fold(
        g, 0,
        [&](auto of) GAUSSKL_INLINE {
          return hn::NegMulAdd(splat<V>(0.5), of(q, kDiagonal), of(p, kDiagonal));
        },
        [](auto a, auto b) GAUSSKL_INLINE { return hn::Or(a, b); });
    const V distance = sum_over_dimensions(g, [&](auto of) GAUSSKL_INLINE {
      return hn::AbsDiff(of(p, kDiagonal), of(q, kDiagonal)) * of(q, kReciprocal);
    });
    signs = hn::Or(signs, splat<V>(0.25 * static_cast<double>(g.dim())) - distance);
    return hn::IfThenZeroElse(hn::IsNegative(signs), splat<V>(1));
  }

  // The largest dq/dp.
  template <class G, class T>
  static HWY_INLINE auto shrinkage(G g, T* p, T* q) {
    return largest_over_dimensions(
        g, [&](auto of) GAUSSKL_INLINE { return of(q, kPivot) * of(p, kReciprocal); });
  }
};

// tr(Sq⁻¹·Sp) = tr(Pp⁻¹·Pq), so precisions compare as covariances with the sides exchanged.
struct Precisions : Covariances {
  static constexpr bool kBaseIsP = true;

  template <class G, class T>
  static HWY_INLINE auto means(G g, T* q, T* /*p*/) {
    return quadratic_form(g, q, q);
  }
};

// With factors C, column j of Lp − Lq, times Cp[j][j], is Cp − Cq − Lq·(Cp − Cq)[j][j]. Nothing is
// factored, so errors grow only with the square root of q's κ, and not with p's.
struct CholeskyFactors : FactoredBase<CholeskyForm> {
  template <class G, class T>
  static HWY_INLINE auto ready(G g, T* q, Spelling spelling) {
    if constexpr (std::is_same_v<T, double>) {
      // A factor is valid however thin it is.
      CholeskyForm::check(g, q, spelling);
      CholeskyForm::normalise(g, q);
      return Condition(if_in_range(g, q, splat<typename G::V>(1)));
    } else {
      return CholeskyForm::factor(g, q, spelling);
    }
  }

  template <class G, class T, class V>
  static HWY_INLINE auto are_within(G g, T* /*p*/, T* q, const Question<V>& ask) {
    const V root = ask.largest * splat<V>(factoring_error(g.dim()) / solving_error(g.dim()));
    return hn::And(ask.other.bound <= ask.largest, is_within(g, q, ask.base, root * root));
  }

  template <class G, class T, class V>
  static HWY_INLINE Comparison<V> compare(G g, T* p, T* q, Spellings spellings,
                                          Conditions<V>& known) {
    CholeskyForm::check(g, p, spellings.other);
    as_step<G>([=]() GAUSSKL_INLINE {
      each_chunk(g, [&](size_t j) GAUSSKL_INLINE {
        const V root = get<G>(g.at(p, kDiagonal, j));
        const V root_q = get<G>(g.at(q, kRoot, j));
        // A column and its negative give the same covariance.
        const V sign = hn::CopySignToAbs(splat<V>(1), hn::Xor(root, root_q));
        put(g.at(p, kColumnSign, j), sign);
        put(g.at(p, kRootChange, j), hn::MulSub(sign, root, root_q));
        put(g.at(p, kPivot, j), root * root);
        put(g.at(p, kPivotChange, j),
            get<G>(g.at(p, kRootChange, j)) * hn::MulAdd(sign, root, root_q));
      });
      each_row_chunk(g, [&](size_t i) GAUSSKL_INLINE {
        each_column(g, i, [&](size_t j) GAUSSKL_INLINE {
          const V change =
              hn::MulSub(get<G>(g.at(p, kGivenLower, i, j)), G::entry(g.at(p, kColumnSign, j)),
                         get<G>(g.at(q, kSavedLower, i, j)));
          put(g.at(p, kLower, i, j), hn::NegMulAdd(get<G>(g.at(q, kLower, i, j)),
                                                   G::entry(g.at(p, kRootChange, j)), change));
        });
      });
    });
    whiten_columns(g, q, p, kLower);
    known.other = Condition(if_in_range(g, p, splat<V>(0)));
    return as_step<G>([=]() GAUSSKL_INLINE {
      const TwiceKl<V> spreads = sum_with_gaps(
          g, p, q, [&](size_t j) GAUSSKL_INLINE { return get<G>(g.at(p, kTerms, j)); });
      return Comparison<V>{spreads, splat<V>(1), splat<V>(0)};
    });
  }
};

// A diagonal q has L = I, so M is p's own triangle and no solve is left.
struct DiagonalBase : EitherCondition {
  static constexpr bool kBaseIsP = false;

  template <class G, class T>
  static HWY_INLINE auto ready(G g, T* q, Spelling spelling) {
    return Condition(as_step<G>(
        [=]() GAUSSKL_INLINE { return DiagonalMatrixForm::set_pivots(g, q, spelling); }));
  }
  template <class G, class T>
  static HWY_INLINE auto means(G g, T* p, T* q) {
    return weighted_square(g, p, q, kReciprocal);
  }

  // With the rows' squares in p's kTerms.
  template <class G, class T>
  static HWY_INLINE auto spreads(G g, T* p, T* q) {
    return sum_with_gaps(g, p, q, [&](size_t i) GAUSSKL_INLINE {
      return get<G>(g.at(p, kTerms, i)) * get<G>(g.at(q, kReciprocal, i));
    });
  }
};

struct CovarianceAndDiagonal : DiagonalBase {
  template <class G, class T, class V>
  static HWY_INLINE Comparison<V> compare(G g, T* p, T* q, Spellings spellings,
                                          Conditions<V>& known) {
    known.other = CovarianceForm::factor(g, p, spellings.other);
    return as_step<G>([=]() GAUSSKL_INLINE {
      each_row_chunk(g, [&](size_t i) GAUSSKL_INLINE {
        const V squares =
            row_squares(g, p, i, is_large(g), [&](V entry, Place place) GAUSSKL_INLINE {
              return entry * G::entry(in_block(g, p, kPivot, place));
            });
        put(g.at(p, kTerms, i), squares);
        // The pivot is the diagonal less those squares.
        put(g.at(p, kPivotChange, i),
            get<G>(g.at(p, kDiagonal, i)) - get<G>(g.at(q, kPivot, i)) - squares);
      });
      return Comparison<V>{spreads(g, p, q), splat<V>(1),
                           splat<V>(spellings.base.form == GAUSSKL_VARIANCE ? 0 : 1)};
    });
  }

  template <class G, class T, class V>
  static HWY_INLINE auto are_within(G g, T* p, T* q, const Question<V>& ask) {
    const auto of_q = ask.base.bound <= ask.largest;
    if constexpr (std::is_same_v<T, double>)
      return hn::And(of_q, is_within(g, p, ask.other, ask.largest));
    const V ratios = sum_over_dimensions(
        g, [&](auto of) GAUSSKL_INLINE { return of(p, kDiagonal) * of(q, kReciprocal); });
    const V enough_trace = largest_trace(g, ask, ratios);
    auto of_p = is_within(g, p, ask.other, ask.largest, enough_trace);
    // Where only the probes' margin may be in the way, a pass costs less than starting again.
    if (is_large(g) && hn::AllFalse(typename G::Tag(), of_p) &&
        ask.other.probed_trace <= Moments::kTraceMargin * hn::GetLane(enough_trace)) {
      if (hn::GetLane(ask.other.trace) == kInfinity<T>)
        ask.other.trace = total_inflation(g, p, false);
      of_p = ask.other.trace <= enough_trace;
    }
    return hn::And(of_q, of_p);
  }
};

struct CholeskyAndDiagonal : DiagonalBase {
  template <class G, class T, class V>
  static HWY_INLINE Comparison<V> compare(G g, T* p, T* q, Spellings spellings,
                                          Conditions<V>& known) {
    CholeskyForm::check(g, p, spellings.other);
    return as_step<G>([=, &known]() GAUSSKL_INLINE {
      each_row_chunk(g, [&](size_t i) GAUSSKL_INLINE {
        put(g.at(p, kTerms, i),
            row_squares(g, p, i, false, [](V entry, Place) GAUSSKL_INLINE { return entry; }));
      });
      return finish(g, p, q, spellings, known);
    });
  }

  // From p's kDiagonal, and the rows' squares in its kTerms.
  template <class G, class T, class V>
  static HWY_INLINE Comparison<V> finish(G g, T* p, T* q, Spellings spellings,
                                         Conditions<V>& known) {
    each_chunk(g, [&](size_t i) GAUSSKL_INLINE {
      const V root = get<G>(g.at(p, kDiagonal, i));
      put(g.at(p, kPivot, i), root * root);
      put(g.at(p, kPivotChange, i), hn::MulSub(root, root, get<G>(g.at(q, kPivot, i))));
    });
    const bool exact = HWY_NATIVE_FMA && spellings.base.form == GAUSSKL_VARIANCE;
    known.other = Condition(if_in_range(g, p, splat<V>(0)));
    return {spreads(g, p, q), splat<V>(1), splat<V>(exact ? 0 : 1)};
  }
};

// As Precisions, where q's factor is I and so the difference is −Lp.
struct PrecisionAndDiagonal : FactoredBase<CovarianceForm> {
  static constexpr bool kBaseIsP = true;

  template <class G, class T, class V>
  static HWY_INLINE Comparison<V> compare(G g, T* q, T* p, Spellings spellings,
                                          Conditions<V>& known) {
    const V bound = as_step<G>([=]() GAUSSKL_INLINE {
      const V of_variances = DiagonalMatrixForm::set_pivots(g, q, spellings.other);
      each_chunk(g, [&](size_t i) GAUSSKL_INLINE {
        put(g.at(q, kPivot, i), get<G>(g.at(q, kReciprocal, i)));
      });
      subtract_pivots(g, q, p);
      return of_variances;
    });
    known.other = Condition(bound);
    whiten_columns(g, p, p, kLower);
    const V trace = inflation_from_terms(g, p);
    const TwiceKl<V> spreads = spreads_part(g, q, p, p);
    if constexpr (std::is_same_v<T, float>) tighten_by_trace(g, p, known.base, trace);
    return {spreads, splat<V>(1), splat<V>(1)};
  }
  template <class G, class T>
  static HWY_INLINE auto means(G g, T* q, T* /*p*/) {
    return weighted_square(g, q, q, kPivot);
  }
};

// Each side is factored by its own form's policy.
struct AnyForm {
  template <class G, class T>
  static HWY_NOINLINE auto factor(G g, T* side, Spelling spelling) {
    return with_matrix_form(spelling.form, [&]<class Form>(Form) GAUSSKL_INLINE {
      return Form::factor(g, side, spelling);
    });
  }
};
struct MixedForms : FactoredBase<AnyForm> {
  template <class G, class T>
  static HWY_INLINE bool are_apart(G /*g*/, T* /*p*/, T* /*q*/) {
    return true;
  }

  template <class G, class T, class V>
  static HWY_INLINE Comparison<V> compare(G g, T* p, T* q, Spellings spellings,
                                          Conditions<V>& known) {
    known.other = ready(g, p, spellings.other);
    return compare_apart(g, p, q);
  }
};

// Adds the part from both sides' kMean to the spreads'. Gives KL where it is sure to meet the
// contract, and NaN elsewhere.
template <class Method, class G, class T, class V>
HWY_INLINE V guarded_kl(G g, T* other, T* base, const Comparison<V>& spreads,
                        Conditions<V>& known) {
  each_chunk(g, [&](size_t i) GAUSSKL_INLINE {
    put(g.at(other, kMean, i), get<G>(g.at(other, kMean, i)) - get<G>(g.at(base, kMean, i)));
  });
  const V half = splat<V>(0.5);
  const V pending = spreads.twice.pending.half_total();
  const V kl = hn::MulAdd(spreads.twice.sum + Method::means(g, other, base), half, pending);
  const Question<V> question{known.other,
                             known.base,
                             largest_kept(spreads, kl, g.dim()),
                             kl,
                             hn::MulAdd(spreads.twice.sum, half, pending),
                             spreads.apart};
  const auto kept = hn::And(question.largest > splat<V>(0), kl < splat<V>(kInfinity<T>));
  return hn::IfThenElse(hn::And(kept, Method::are_within(g, other, base, question)), kl,
                        hn::NaN(typename G::Tag()));
}

template <class Body>
HWY_INLINE auto with_method(int32_t form_p, int32_t form_q, Body body) {
  switch (pairing_of(form_p, form_q)) {
    case Pairing::kCovariances:
      return body(Covariances());
    case Pairing::kPrecisions:
      return body(Precisions());
    case Pairing::kFactors:
      return body(CholeskyFactors());
    case Pairing::kCovarianceAndDiagonal:
      return body(CovarianceAndDiagonal());
    case Pairing::kPrecisionAndDiagonal:
      return body(PrecisionAndDiagonal());
    case Pairing::kFactorAndDiagonal:
      return body(CholeskyAndDiagonal());
    case Pairing::kMixed:
      break;
  }
  return body(MixedForms());
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
