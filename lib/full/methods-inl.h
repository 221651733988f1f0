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
//     kBaseIsP, kDiagonalQ
//     ready(g, base, spelling)                          a bound on the base's κ
//     compare(g, other, base, spellings, that bound)    the spreads' part of 2·KL
//     means(g, other, base)                             the means' part, from the other's kMean
//     are_apart(g, other, base)                         optional: whether `ready` on the other side
//                                                       and compare_apart give compare's bits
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
  loop<G::kFixed>(0, last, kMost, [&](size_t first) GAUSSKL_INLINE {
    T* term = g.at(p, kTerms, first);
    G::set_entry(term, hn::MulAdd(gaps_from(first).half_total(), splat<V>(2), G::entry(term)));
  });
  return {sum_of_terms(g, p), gaps_from(last)};
}

template <class G, class T>
HWY_INLINE void subtract_pivots(G g, T* p, T* q) {
  each_chunk(g, [&](size_t i) GAUSSKL_INLINE {
    put(g.at(p, kPivotChange, i), get<G>(g.at(p, kPivot, i)) - get<G>(g.at(q, kPivot, i)));
  });
}

// For sides that were factored apart.
template <class G, class T>
HWY_INLINE void subtract_factors(G g, T* p, T* q) {
  as_step<G>([=]() GAUSSKL_INLINE {
    each_row_chunk(g, [&](size_t i) GAUSSKL_INLINE {
      each_column(g, i, [&](size_t k) GAUSSKL_INLINE {
        put(g.at(p, kDifference, i, k),
            get<G>(g.at(p, kLower, i, k)) - get<G>(g.at(q, kLower, i, k)));
      });
    });
    subtract_pivots(g, p, q);
  });
}

// The spreads' part of 2·KL, from the columns of q's L⁻¹ times a triangle of `source`.
template <class G, class T>
HWY_INLINE TwiceKl<typename G::V> spreads_part(G g, T* p, T* q, T* source, Triangle triangle) {
  whiten_columns(g, q, source, triangle);
  return as_step<G>([=]() GAUSSKL_INLINE {
    return sum_with_gaps(g, p, q, [&](size_t j) GAUSSKL_INLINE {
      return get<G>(g.at(source, kTerms, j)) * get<G>(g.at(p, kPivot, j));
    });
  });
}

// For sides that each have their own factor and bound on κ. It leaves both factors whole.
template <class G, class T, class V>
HWY_INLINE Comparison<V> compare_apart(G g, T* p, T* q, V of_p, V of_q) {
  subtract_factors(g, p, q);
  return {spreads_part(g, p, q, p, kDifference), larger_squared(of_p, of_q), splat<V>(1)};
}

// Σ x[i]²·weight[i], with x the kMean of `side`.
template <class G, class T>
HWY_INLINE typename G::V weighted_square(G g, T* side, T* weights, SideArray array) {
  each_chunk(g, [&](size_t i) GAUSSKL_INLINE {
    const auto x = get<G>(g.at(side, kMean, i));
    put(g.at(side, kTerms, i), x * get<G>(g.at(weights, array, i)) * x);
  });
  return sum_of_terms(g, side);
}

struct Spellings {
  Spelling other;
  Spelling base;
};

// What most methods have: the base is q, and gives the means' metric through its factor.
template <class Form>
struct FactoredBase {
  static constexpr bool kBaseIsP = false;
  static constexpr bool kDiagonalQ = false;

  template <class G, class T>
  static HWY_INLINE auto ready(G g, T* base, Spelling spelling) {
    return Form::factor(g, base, spelling, good_condition<T>(g.dim()));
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
    return !G::kFixed &&
           hn::AllTrue(typename G::Tag(), share_of_q(g, p, q) == splat<typename G::V>(0));
  }

  template <class G, class T, class V>
  static HWY_INLINE Comparison<V> compare(G g, T* p, T* q, Spellings spellings, V of_q) {
    if constexpr (G::kFixed && G::kCapacity == 2) {
      return compare_in_plane(g, p, q, spellings, of_q);
    } else if constexpr (std::is_same_v<T, double>) {
      return compare_apart(g, p, q, ready(g, p, spellings.other), of_q);
    } else {
      check_symmetry(g, p, spellings.other.storage);
      const V norm = norm_from_entries(g, p);
      const V share = share_of_q(g, p, q);
      factor_difference(g, p, q, share);
      const V shrunk = shrinkage(g, p, q) * splat<V>(1 / kHarmlessShrinkage);
      const V growth = hn::Max(
          splat<V>(1), share * hn::Max(shrunk, splat<V>(kDifferenceWeight * kDifferenceWeight)));
      const V of_p = condition_bound(g, p, norm, good_condition<T>(g.dim()));
      return {spreads_part(g, p, q, p, kDifference), larger_squared(of_p, of_q) * growth,
              splat<V>(1) - share};
    }
  }

 private:
  // At dim 2, the two u are the eigenvalues of X = Cq⁻¹·(Sp − Sq)·Cq⁻ᵀ, with Cq the Cholesky factor
  // of Sq. RatioGaps needs only their sum and product, which are X's trace and determinant.
  template <class G, class T, class V>
  static HWY_INLINE Comparison<V> compare_in_plane(G g, T* p, T* q, Spellings spellings, V of_q) {
    const auto at = [&](T* side, SideArray array, size_t i)
                        GAUSSKL_INLINE { return G::entry(g.at(side, array, i)); };
    const V first = at(p, kDiagonal, 0) - at(q, kDiagonal, 0);
    const V second = at(p, kDiagonal, 1) - at(q, kDiagonal, 1);
    const V mixed = G::entry(g.at(p, kGivenLower, 1, 0)) - G::entry(g.at(q, kSavedLower, 1, 0));
    const V lower = G::entry(g.at(q, kLower, 1, 0));
    const V across = hn::NegMulAdd(lower, first, mixed);
    const V x00 = first * at(q, kReciprocal, 0);
    const V x11 = hn::NegMulAdd(lower, across + mixed, second) * at(q, kReciprocal, 1);
    const V x10_squared = (across * at(q, kReciprocal, 0)) * (across * at(q, kReciprocal, 1));
    const V trace = x00 + x11;
    const V determinant = hn::MulSub(x00, x11, x10_squared);
    const V squares = hn::NegMulAdd(splat<V>(2), determinant, trace * trace);
    const V of_p = CovarianceForm::factor(g, p, spellings.other, good_condition<T>(2));
    const V product =
        (at(p, kPivot, 0) * at(q, kReciprocal, 0)) * (at(p, kPivot, 1) * at(q, kReciprocal, 1));
    // Small eigenvalues are all relative to the difference, and large ones make KL large.
    return {{splat<V>(0), {product, trace, squares, determinant}},
            larger_squared(of_p, of_q),
            hn::IfThenZeroElse(squares < splat<V>(RatioGaps<V>::kSmallSquares), splat<V>(1))};
  }

  // 1 where the difference is to be factored. It is 0 where a variance of p would be lost beside
  // q's, and at larger dims where the two are plainly unrelated.
  template <class G, class T>
  static HWY_INLINE auto share_of_q(G g, T* p, T* q) {
    using V = typename G::V;
    V signs = splat<V>(0);
    V distance = splat<V>(0);
    each_dimension(g, [&](size_t i) GAUSSKL_INLINE {
      const V of_p = G::entry(g.at(p, kDiagonal, i));
      const V of_q = G::entry(g.at(q, kDiagonal, i));
      signs = hn::Or(signs, hn::NegMulAdd(splat<V>(0.5), of_q, of_p));
      distance = hn::MulAdd(hn::AbsDiff(of_p, of_q), G::entry(g.at(q, kReciprocal, i)), distance);
    });
    if (g.dim() > 8)
      signs = hn::Or(signs, splat<V>(0.25 * static_cast<double>(g.dim())) - distance);
    return hn::IfThenZeroElse(hn::IsNegative(signs), splat<V>(1));
  }

  // The largest dq/dp, but for the first, which is a ratio of variances, and the last, which
  // reaches no other column.
  template <class G, class T>
  static HWY_INLINE auto shrinkage(G g, T* p, T* q) {
    auto largest = splat<typename G::V>(0);
    loop<G::kFixed>(1, g.dim() - 1, 1, [&](size_t j) GAUSSKL_INLINE {
      largest = hn::Max(largest, G::entry(g.at(q, kPivot, j)) * G::entry(g.at(p, kReciprocal, j)));
    });
    return largest;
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
  // Times κ, this is the square of the κ at which factoring would err as much.
  template <class T>
  static constexpr T weight(size_t dim) {
    const double ratio = solving_error(dim) / factoring_error(dim);
    return static_cast<T>(ratio * ratio);
  }

  template <class G, class T>
  static HWY_INLINE auto ready(G g, T* q, Spelling spelling) {
    const T good = good_condition<T>(g.dim());
    if constexpr (std::is_same_v<T, double>) {
      // A factor is valid however thin it is.
      CholeskyForm::check(g, q);
      CholeskyForm::normalise(g, q);
      return if_in_range(g, q, splat<typename G::V>(1));
    } else {
      return CholeskyForm::factor(g, q, spelling, good * good / weight<T>(g.dim()));
    }
  }

  template <class G, class T, class V>
  static HWY_INLINE Comparison<V> compare(G g, T* p, T* q, Spellings /*spellings*/, V of_q) {
    CholeskyForm::check(g, p);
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
          put(g.at(p, kDifference, i, j), hn::NegMulAdd(get<G>(g.at(q, kLower, i, j)),
                                                        G::entry(g.at(p, kRootChange, j)), change));
        });
      });
    });
    whiten_columns(g, q, p, kDifference);
    return as_step<G>([=]() GAUSSKL_INLINE {
      const TwiceKl<V> spreads = sum_with_gaps(
          g, p, q, [&](size_t j) GAUSSKL_INLINE { return get<G>(g.at(p, kTerms, j)); });
      return Comparison<V>{spreads, if_in_range(g, p, of_q * splat<V>(weight<T>(g.dim()))),
                           splat<V>(0)};
    });
  }
};

// A diagonal q has L = I, so M is p's own triangle and no solve is left.
struct DiagonalBase {
  static constexpr bool kBaseIsP = false;
  static constexpr bool kDiagonalQ = true;

  template <class G, class T>
  static HWY_INLINE auto ready(G g, T* q, Spelling spelling) {
    return as_step<G>(
        [=]() GAUSSKL_INLINE { return DiagonalMatrixForm::set_pivots(g, q, spelling); });
  }
  template <class G, class T>
  static HWY_INLINE auto means(G g, T* p, T* q) {
    return weighted_square(g, p, q, kReciprocal);
  }

  // Σk<i term(entry (i, k), k) for the chunk at row i.
  template <class G, class T, class Weighted>
  static HWY_INLINE auto row_squares(G g, T* p, size_t i, Weighted weighted) {
    using V = typename G::V;
    Block<V, 1, 1> sum;
    sum(0, 0) = splat<V>(0);
    const auto add = [&](size_t k) GAUSSKL_INLINE {
      const V entry = G::below_diagonal(get<G>(g.at(p, kLower, i, k)), i, k);
      sum(0, 0) = hn::MulAdd(weighted(entry, k), entry, sum(0, 0));
    };
    if constexpr (G::kAlongRows) {
      sum.accumulate(0, std::min(g.dim(), i + G::N) - 1, g.dim() > kLargestLaneDim, add);
    } else {
      each_column(g, i, add);
    }
    return sum(0, 0);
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
  static HWY_INLINE Comparison<V> compare(G g, T* p, T* q, Spellings spellings, V of_q) {
    const V of_p = CovarianceForm::factor(g, p, spellings.other, good_condition<T>(g.dim()));
    return as_step<G>([=]() GAUSSKL_INLINE {
      each_row_chunk(g, [&](size_t i) GAUSSKL_INLINE {
        const V squares = row_squares(g, p, i, [&](V entry, size_t k) GAUSSKL_INLINE {
          return entry * G::entry(g.at(p, kPivot, k));
        });
        put(g.at(p, kTerms, i), squares);
        // The pivot is the diagonal less those squares.
        put(g.at(p, kPivotChange, i),
            get<G>(g.at(p, kDiagonal, i)) - get<G>(g.at(q, kPivot, i)) - squares);
      });
      return Comparison<V>{spreads(g, p, q), larger_squared(of_p, of_q),
                           splat<V>(spellings.base.form == GAUSSKL_VARIANCE ? 0 : 1)};
    });
  }
};

struct CholeskyAndDiagonal : DiagonalBase {
  template <class G, class T, class V>
  static HWY_INLINE Comparison<V> compare(G g, T* p, T* q, Spellings spellings, V of_q) {
    CholeskyForm::check(g, p);
    return as_step<G>([=]() GAUSSKL_INLINE {
      each_row_chunk(g, [&](size_t i) GAUSSKL_INLINE {
        put(g.at(p, kTerms, i),
            row_squares(g, p, i, [](V entry, size_t) GAUSSKL_INLINE { return entry; }));
      });
      return finish(g, p, q, spellings, of_q);
    });
  }

  // From p's kDiagonal, and the rows' squares in its kTerms.
  template <class G, class T, class V>
  static HWY_INLINE Comparison<V> finish(G g, T* p, T* q, Spellings spellings, V of_q) {
    each_chunk(g, [&](size_t i) GAUSSKL_INLINE {
      const V root = get<G>(g.at(p, kDiagonal, i));
      put(g.at(p, kPivot, i), root * root);
      put(g.at(p, kPivotChange, i), hn::MulSub(root, root, get<G>(g.at(q, kPivot, i))));
    });
    const bool exact = HWY_NATIVE_FMA && spellings.base.form == GAUSSKL_VARIANCE;
    return {spreads(g, p, q), if_in_range(g, p, of_q * of_q), splat<V>(exact ? 0 : 1)};
  }
};

// As Precisions, where q's factor is I and so the difference is −Lp.
struct PrecisionAndDiagonal : FactoredBase<CovarianceForm> {
  static constexpr bool kBaseIsP = true;
  static constexpr bool kDiagonalQ = true;

  template <class G, class T, class V>
  static HWY_INLINE Comparison<V> compare(G g, T* q, T* p, Spellings spellings, V of_p) {
    const V of_q = as_step<G>([=]() GAUSSKL_INLINE {
      const V bound = DiagonalMatrixForm::set_pivots(g, q, spellings.other);
      each_chunk(g, [&](size_t i) GAUSSKL_INLINE {
        put(g.at(q, kPivot, i), get<G>(g.at(q, kReciprocal, i)));
      });
      subtract_pivots(g, q, p);
      return bound;
    });
    return {spreads_part(g, q, p, p, kLower), larger_squared(of_p, of_q), splat<V>(1)};
  }
  template <class G, class T>
  static HWY_INLINE auto means(G g, T* q, T* /*p*/) {
    return weighted_square(g, q, q, kPivot);
  }
};

// Each side is factored by its own form's policy.
struct AnyForm {
  template <class G, class T>
  static HWY_NOINLINE auto factor(G g, T* side, Spelling spelling, T enough) {
    return with_matrix_form(spelling.form, [&]<class Form>(Form) GAUSSKL_INLINE {
      return Form::factor(g, side, spelling, enough);
    });
  }
};
struct MixedForms : FactoredBase<AnyForm> {
  template <class G, class T>
  static HWY_INLINE bool are_apart(G /*g*/, T* /*p*/, T* /*q*/) {
    return true;
  }

  template <class G, class T, class V>
  static HWY_INLINE Comparison<V> compare(G g, T* p, T* q, Spellings spellings, V of_q) {
    return compare_apart(g, p, q, ready(g, p, spellings.other), of_q);
  }
};

// Adds the part from both sides' kMean.
template <class Method, class G, class T, class V>
HWY_INLINE Comparison<V> with_means(G g, T* other, T* base, Comparison<V> comparison) {
  each_chunk(g, [&](size_t i) GAUSSKL_INLINE {
    put(g.at(other, kMean, i), get<G>(g.at(other, kMean, i)) - get<G>(g.at(base, kMean, i)));
  });
  comparison.twice.sum += Method::means(g, other, base);
  return comparison;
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
