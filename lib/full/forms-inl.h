// A policy for each form, which checks a loaded side and brings it to L and the pivots.
//
// A loaded matrix is in kGivenLower, kGivenUpper and kDiagonal, and a diagonal spread in kDiagonal.
// A check that fails makes that row of kDiagonal NaN.
#if defined(GAUSSKL_FULL_FORMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_FULL_FORMS_INL_H
#undef GAUSSKL_FULL_FORMS_INL_H
#else
#define GAUSSKL_FULL_FORMS_INL_H
#endif

#include "diagonal/forms-inl.h"
#include "full/condition-inl.h"
#include "full/factor-inl.h"
#include "full/pairing.h"
#include "full/validity.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// What a policy needs to know of a side's batch.
struct Spelling {
  int32_t form;
  int32_t storage;          // the type in which the spread was stored
  bool is_saved = false;    // whether another matrix may be subtracted from it
  double checked_norm = 0;  // not 0 if loading checked the matrix, and found this bound on ‖H‖
};

// Whether bits(lower, upper) is 0 everywhere below the diagonal, which spares a closer check. It
// calls beside(i) on each chunk of rows, while that is in cache.
template <class G, class T, class BitsOf, class Beside>
HWY_INLINE bool is_plainly_fine(G g, T* side, BitsOf bits, Beside beside) {
  using V = typename G::V;
  const typename G::Tag d;
  V found = hn::Zero(d);
  each_row_chunk(g, [&](size_t i) GAUSSKL_INLINE {
    V in_row = hn::Zero(d);
    const auto steps = [](size_t count, auto step)
                           GAUSSKL_INLINE { loop<false>(0, count, 1, step); };
    each_place<std::min<size_t>(2, G::N)>(g, i, steps, [&](Place place, auto below) GAUSSKL_INLINE {
      in_row = hn::Or(in_row, below(bits(get<G>(in_block(g, side, kGivenLower, place)),
                                         get<G>(in_block(g, side, kGivenUpper, place)))));
    });
    if constexpr (G::kAlongRows)
      in_row = hn::IfThenElseZero(hn::FirstN(d, std::min(G::N, g.dim() - i)), in_row);
    found = hn::Or(found, in_row);
    beside(i);
  });
  return hn::AllTrue(hn::DFromV<Bits<V>>(), bits_of(found) == splat<Bits<V>>(0));
}

// Fails the rows in which is_fine(lower, upper, i, k) does not hold below the diagonal.
template <class G, class T, class Check>
HWY_INLINE void check_triangles(G g, T* side, Check is_fine) {
  const typename G::Tag d;
  each_chunk(g, [&](size_t i) GAUSSKL_INLINE {
    auto fine = hn::FirstN(d, G::N);
    each_column<G::kFixed>(g, i, [&](size_t k) GAUSSKL_INLINE {
      auto entry_is_fine = is_fine(get<G>(g.at(side, kGivenLower, i, k)),
                                   get<G>(g.at(side, kGivenUpper, i, k)), i, k);
      if (G::kAlongRows && k >= i) entry_is_fine = hn::Or(entry_is_fine, hn::FirstN(d, k + 1 - i));
      fine = hn::And(fine, entry_is_fine);
    });
    put(g.at(side, kDiagonal, i),
        hn::IfThenElse(fine, get<G>(g.at(side, kDiagonal, i)), hn::NaN(d)));
  });
}

// A little stricter than the contract, whose very edge the careful tier decides. Returns a bound on
// ‖H‖.
template <class G, class T>
HWY_INLINE typename G::V check_symmetry(G g, T* side, Spelling spelling) {
  using V = typename G::V;
  if (G::kAlongRows && spelling.checked_norm != 0) return splat<V>(spelling.checked_norm);
  return as_step<G>([=, storage = spelling.storage]() GAUSSKL_INLINE {
    const auto differences = [](V lower, V upper) GAUSSKL_INLINE { return hn::Xor(lower, upper); };
    const bool is_exact = is_plainly_fine(g, side, differences, [&](size_t i) GAUSSKL_INLINE {
      if constexpr (kSumsEntries<G>) sum_scaled_squares(g, side, i);
    });
    const V norm = kSumsEntries<G> ? norm_from_squares(g, side) : splat<V>(g.dim());
    if (HWY_LIKELY(is_exact)) return norm;
    const V tolerance = splat<V>(1 / (0.99 * most_asymmetry(storage)));
    each_row_chunk(g, [&](size_t i) GAUSSKL_INLINE {
      put(g.at(side, kInverseDiagonal, i), tolerance / get<G>(g.at(side, kDiagonal, i)));
    });
    check_triangles(g, side, [&](V lower, V upper, size_t i, size_t k) GAUSSKL_INLINE {
      const V gap = lower - upper;
      const V by_row = gap * get<G>(g.at(side, kInverseDiagonal, i));
      return hn::Or(lower == upper,
                    by_row * (gap * G::entry(g.at(side, kInverseDiagonal, k))) < splat<V>(1));
    });
    return norm;
  });
}

// Each policy has
//     factor(g, side, spelling)   kLower, kPivot and kReciprocal for the covariance, and its
//     Condition invert(g, side, spelling)   those and kInverse, and Σ Sii·(S⁻¹)ii

struct CovarianceForm {
  template <class G, class T>
  static HWY_INLINE auto factor(G g, T* side, Spelling spelling) {
    const auto norm = check_symmetry(g, side, spelling);
    HWY_NAMESPACE::factor(g, side, spelling.is_saved);
    return first_condition(g, side, norm);
  }

  template <class G, class T>
  static HWY_INLINE auto invert(G g, T* side, Spelling spelling) {
    check_symmetry(g, side, spelling);
    HWY_NAMESPACE::factor(g, side);
    return total_inflation(g, side, true);
  }
};

// S⁻¹ = L⁻ᵀ·diag(1/pivot)·L⁻¹ is the same factorisation, taken from the last dimension first.
class PrecisionMatrixForm {
 public:
  template <class G, class T>
  static HWY_INLINE auto factor(G g, T* side, Spelling spelling) {
    using V = typename G::V;
    const V norm = factor_backwards(g, side, spelling);
    // The factor is about to be replaced, so its bound must already serve most pairs.
    const V enough = splat<V>(0.65 * largest_condition<T>(g.dim()));
    const auto condition = settled(g, side, first_condition(g, side, norm), enough);
    whiten_columns(g, side, side, kLower, true);
    turn_into_covariance(g, side);
    return condition;
  }

  template <class G, class T>
  static HWY_INLINE auto invert(G g, T* side, Spelling spelling) {
    factor_backwards(g, side, spelling);
    const auto total = total_inflation(g, side, true);
    turn_into_covariance(g, side);
    return total;
  }

 private:
  template <class G, class T>
  static HWY_INLINE void swap_entries(T* a, T* b) {
    const auto first = G::entry(a);
    G::set_entry(a, G::entry(b));
    G::set_entry(b, first);
  }

  // Numbers the dimensions backwards, and transposes so that the triangle stays a lower one.
  template <class G, class T>
  static void reverse(G g, T* side, Triangle triangle) {
    const size_t last = g.dim() - 1;
    for (size_t i = 1; i < last; ++i) {
      for (size_t k = 0; k < std::min(i, last - i); ++k)
        swap_entries<G>(g.at(side, triangle, i, k), g.at(side, triangle, last - k, last - i));
    }
  }

  template <class G, class T>
  static HWY_INLINE auto factor_backwards(G g, T* side, Spelling spelling) {
    const auto norm = check_symmetry(g, side, spelling);
    reverse(g, side, kGivenLower);
    for (size_t i = 0; i < g.dim() / 2; ++i)
      swap_entries<G>(g.at(side, kDiagonal, i), g.at(side, kDiagonal, g.dim() - 1 - i));
    HWY_NAMESPACE::factor(g, side);
    return norm;
  }

  template <class G, class T>
  static void turn_into_covariance(G g, T* side) {
    reverse(g, side, kLower);
    reverse(g, side, kInverse);
    swap_triangles(g, side, T{-1});
    for (size_t i = 0; i < g.dim(); ++i)
      swap_entries<G>(g.at(side, kPivot, i), g.at(side, kReciprocal, g.dim() - 1 - i));
  }
};

struct CholeskyForm {
  // The factor C, with S = C·Cᵀ, must be in kGivenLower: an upper one is transposed beforehand.
  template <class G, class T>
  static HWY_INLINE void check(G g, T* side, Spelling spelling) {
    using V = typename G::V;
    if (G::kAlongRows && spelling.checked_norm != 0) return;
    as_step<G>([=]() GAUSSKL_INLINE {
      const auto uppers = [](V, V upper) GAUSSKL_INLINE { return upper; };
      if (HWY_LIKELY(is_plainly_fine(g, side, uppers, [](size_t) {}))) return;
      check_triangles(
          g, side, [](V, V upper, size_t, size_t) GAUSSKL_INLINE { return upper == splat<V>(0); });
    });
  }

  // Divides each column by its diagonal entry, and keeps C in kSavedLower and kRoot.
  template <class G, class T>
  static HWY_INLINE void normalise(G g, T* side) {
    using V = typename G::V;
    as_step<G>([=]() GAUSSKL_INLINE {
      each_chunk(g, [&](size_t i) GAUSSKL_INLINE {
        const V root = get<G>(g.at(side, kDiagonal, i));
        const V inverse_root = splat<V>(1) / root;
        put(g.at(side, kRoot, i), root);
        put(g.at(side, kInverseRoot, i), inverse_root);
        put(g.at(side, kPivot, i), root * root);
        put(g.at(side, kReciprocal, i), inverse_root * inverse_root);
      });
      each_row_chunk(g, [&](size_t i) GAUSSKL_INLINE {
        V variance = get<G>(g.at(side, kPivot, i));
        each_column(g, i, [&](size_t k) GAUSSKL_INLINE {
          const V entry = G::below_diagonal(get<G>(g.at(side, kGivenLower, i, k)), i, k);
          variance = hn::MulAdd(entry, entry, variance);
          put(g.at(side, kSavedLower, i, k), entry);
          put(g.at(side, kLower, i, k),
              G::below_diagonal(entry * G::entry(g.at(side, kInverseRoot, k)), i, k));
        });
        put(g.at(side, kDiagonal, i), variance);
      });
    });
  }

  template <class G, class T>
  static HWY_INLINE auto factor(G g, T* side, Spelling spelling) {
    check(g, side, spelling);
    normalise(g, side);
    return first_condition(g, side, splat<typename G::V>(g.dim()));
  }

  template <class G, class T>
  static HWY_INLINE auto invert(G g, T* side, Spelling spelling) {
    if (form_info(spelling.form).factor == Factor::upper) swap_triangles(g, side, T{1});
    check(g, side, spelling);
    normalise(g, side);
    return total_inflation(g, side, true);
  }
};

struct DiagonalMatrixForm {
  // kPivot and kReciprocal alone.
  template <class G, class T>
  static HWY_INLINE auto set_pivots(G g, T* side, Spelling spelling) {
    using V = typename G::V;
    if (spelling.form != GAUSSKL_VARIANCE) {
      to_variances(spelling.form, g.at(side, kDiagonal, 0),
                   round_up(g.dim(), G::kPanelRows) * G::kPairs);
    }
    each_chunk(g, [&](size_t i) GAUSSKL_INLINE {
      const V variance = get<G>(g.at(side, kDiagonal, i));
      put(g.at(side, kPivot, i), variance);
      put(g.at(side, kReciprocal, i), splat<V>(1) / variance);
    });
    // The κ at which factoring, where the two sides are apart, would err as much.
    const double condition = 2 * kVarianceError / factoring_error(g.dim());
    return if_in_range(g, side, splat<V>(condition));
  }

  template <class G, class T>
  static HWY_INLINE auto factor(G g, T* side, Spelling spelling) {
    each_chunk(g, [&](size_t i) GAUSSKL_INLINE {
      each_column<false>(g, i, [&](size_t k) GAUSSKL_INLINE {
        put(g.at(side, kLower, i, k), splat<typename G::V>(0));
        put(g.at(side, kInverse, i, k), splat<typename G::V>(0));
      });
    });
    return Condition(set_pivots(g, side, spelling));
  }

  template <class G, class T>
  static HWY_INLINE auto invert(G g, T* side, Spelling spelling) {
    factor(g, side, spelling);
    return splat<typename G::V>(g.dim());
  }
};

template <class Body>
HWY_INLINE auto with_matrix_form(int32_t form, Body body) {
  switch (form_kind(form)) {
    case FormKind::kDiagonal:
      return body(DiagonalMatrixForm());
    case FormKind::kCovariance:
      return body(CovarianceForm());
    case FormKind::kPrecision:
      return body(PrecisionMatrixForm());
    case FormKind::kCholesky:
      return body(CholeskyForm());
  }
  std::unreachable();
}

template <class V>
struct Conditioning {
  V total;  // Σ Sii·(S⁻¹)ii, or NaN if a check failed
};

// Factors and inverts one side of any form.
template <class G, class T>
HWY_NOINLINE Conditioning<typename G::V> prepare(G g, T* side, int32_t form,
                                                 int32_t storage = kTypeOf<T>) {
  return {with_matrix_form(form, [&]<class Form>(Form) GAUSSKL_INLINE {
    return Form::invert(g, side, {form, storage});
  })};
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
