// What comparing two factored Gaussians gives, and the guard that keeps or refuses it.
#if defined(GAUSSKL_FULL_COMPARISON_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_FULL_COMPARISON_INL_H
#undef GAUSSKL_FULL_COMPARISON_INL_H
#else
#define GAUSSKL_FULL_COMPARISON_INL_H
#endif

#include "full/error_model.h"
#include "full/validity.h"
#include "math/gaps-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// Within this range, pivots keep underflow far below any error bound.
template <class V>
struct PivotScales : Scales<V, sizeof(hn::TFromV<V>) == 4 ? 88 : 900> {
  static constexpr auto kLeast =
      std::bit_cast<hn::TFromV<V>>(static_cast<hn::TFromV<Bits<V>>>(PivotScales::kLowest));
};

// Σ f(r) for up to kMost ratios, with one logarithm. Each comes with u = r − 1, free of
// cancellation.
//
// The sum is Σu − ln Π r. Where that would cancel it is f(Π r) − c, with c = Π(1 + u) − 1 − Σu
// built up from products of the u alone.
template <class V>
class RatioGaps {
 public:
  // More would lose accuracy where Π r first leaves [2/3, 4/3].
  static constexpr size_t kMost = 4;

  // Below this Σu², the product is taken from the u.
  static constexpr double kSmallSquares = 0.5;

  RatioGaps() = default;
  HWY_INLINE RatioGaps(V ratio, V u)
      : product_(ratio), sum_(u), squares_(u * u), cross_(splat<V>(-0.0)) {}

  // From Π r, Σu, Σu² and c themselves.
  HWY_INLINE RatioGaps(V product, V sum, V squares, V cross)
      : product_(product), sum_(sum), squares_(squares), cross_(cross) {}

  HWY_INLINE void add(V ratio, V u) {
    cross_ = hn::MulAdd(sum_ + cross_, u, cross_);
    product_ *= ratio;
    sum_ += u;
    squares_ = hn::MulAdd(u, u, squares_);
  }

  // The sum, or NaN if the product underflowed. Where it overflows, Σu is all that counts.
  [[nodiscard]] HWY_INLINE V total() const {
    return hn::IfThenElse(is_normal(), unchecked_total(), hn::NaN(hn::DFromV<V>()));
  }
  [[nodiscard]] HWY_INLINE V half_total() const { return total() * splat<V>(0.5); }

  [[nodiscard]] HWY_INLINE MaskOf<V> is_normal() const {
    return product_ >= splat<V>(std::numeric_limits<hn::TFromV<V>>::min());
  }
  [[nodiscard]] HWY_INLINE V unchecked_total() const {
    const V one = splat<V>(1);
    const auto small = squares_ < splat<V>(kSmallSquares);
    const V excess = sum_ + cross_;
    const V product = hn::IfThenElse(small, one + excess, product_);
    const auto binades = Binades<V>::of(product);
    const V scale = binades.remove_from(one);
    const auto close = hn::MaskedEq(small, scale, one);
    const V step = hn::IfThenElse(small, hn::MulAdd(excess, scale, scale - one),
                                  binades.remove_from(product) - one);
    const V rest = hn::MulAdd(binades.in_units(), splat<V>(Binades<V>::kUnit * std::numbers::ln2),
                              step - sum_);
    // As half_gap_near_one, but whole.
    const V s = step / (step + splat<V>(2));
    const V tail = polynomial(s * s, Polynomials<hn::TFromV<V>>::kAtanhTail);
    return hn::MulSub(hn::NegMulAdd(s * s, tail, step), s, hn::IfThenElse(close, cross_, rest));
  }

 private:
  V product_;
  V sum_;
  V squares_;
  V cross_;
};

// 2·KL, or part of it. The last logarithm is left pending, so that other work can go beside it.
template <class V>
struct TwiceKl {
  V sum;
  RatioGaps<V> pending;
};

template <class V>
struct Comparison {
  TwiceKl<V> twice;
  V squared_condition;  // of the κ that multiplies the rounding errors; NaN if a check failed
  V apart;              // 1 where the two spreads were rounded independently, or else 0
};

// κ is ‖H‖·‖H⁻¹‖, but a run of like roundings is not multiplied by all of ‖H‖. So ‖H⁻¹‖ is
// multiplied by per_norm·‖H‖ + fixed.
struct NormWeights {
  explicit constexpr NormWeights(size_t dim)
      : per_norm(entry_error(dim) / factoring_error(dim)),
        fixed(2 * run_error(dim) / factoring_error(dim)) {}

  [[nodiscard]] constexpr double of(double norm) const { return per_norm * norm + fixed; }

  double per_norm;
  double fixed;
};

// ‖H‖ ≤ (1 + √Σ(1 − d[i]/S[i][i]))², as that sum is the square of all that lies below the diagonal
// of H's Cholesky factor.
template <class V>
HWY_INLINE V norm_from_explained(V sum) {
  const V root = splat<V>(1) + hn::Sqrt(hn::Abs(sum));
  return root * root;
}

// A bound on κ, from tr H⁻¹, 1/det H and a bound on ‖H‖.
template <class V>
HWY_INLINE V condition_from_trace(size_t dim, V trace, V over_determinant, V norm) {
  // Each eigenvalue μ of H⁻¹ adds μ + 1/μ − 2 ≥ 0 to the excess, and μ − 1 − ln μ ≥ 0 to the excess
  // plus ln det H.
  const V excess = trace - splat<V>(static_cast<double>(dim));
  V inverse_norm = excess + splat<V>(2);
  if constexpr (std::is_same_v<hn::TFromV<V>, float>) {
    // The logarithm lies above its chords between powers of two, and below its tangent here.
    constexpr double kTangent = 16;
    const hn::RebindToSigned<hn::DFromV<V>> integers;
    const auto steps =
        hn::BitCast(integers, over_determinant) - hn::BitCast(integers, splat<V>(kTangent));
    const V rest = hn::NegMulAdd(hn::ConvertTo(hn::DFromV<V>(), steps),
                                 splat<V>(0x1p-23 * std::numbers::ln2), excess);
    inverse_norm = hn::Min(inverse_norm, rest * splat<V>(kTangent / (kTangent - 1)));
  }
  const NormWeights weights(dim);
  return hn::MulAdd(norm, splat<V>(weights.per_norm), splat<V>(weights.fixed)) * inverse_norm;
}

// The largest bound on κ at which a result is kept.
template <class T>
constexpr T largest_condition(size_t dim) {
  if constexpr (std::is_same_v<T, float>) return static_cast<T>(largest_float_condition(dim));
  // In double the contract grows with κ, so this only keeps clear of singular matrices. It is
  // further off where κ is an estimate.
  return dim <= kLargestLaneDim ? kSingularConditioning / 4 : 0x1p32;
}

// KL where it is sure to meet the contract, and NaN elsewhere.
template <class V>
HWY_INLINE V if_accurate(const Comparison<V>& comparison, size_t dim) {
  using T = hn::TFromV<V>;
  const V twice = comparison.twice.sum + comparison.twice.pending.unchecked_total();
  const T limit = largest_condition<T>(dim);
  const V room = splat<V>(limit * limit) - comparison.squared_condition;
  auto accurate = hn::MaskedGt(comparison.twice.pending.is_normal(), room, splat<V>(0));
  if constexpr (std::is_same_v<T, float>) {
    const auto size = static_cast<T>(dim);
    const auto least = static_cast<T>(least_float_kl(dim));
    const V needed = hn::MulAdd(comparison.squared_condition * comparison.apart,
                                splat<V>(kApartWeight * size), splat<V>(2 * least * limit * limit));
    accurate = hn::MaskedGt(accurate, twice * room, needed);
  }
  return hn::MaskedMulOr(hn::NaN(hn::DFromV<V>()),
                         hn::MaskedLt(accurate, twice, splat<V>(kInfinity<T>)), twice,
                         splat<V>(0.5));
}

// The κ at which if_accurate stops keeping `kl`, given the comparison for κ = 1.
template <class V>
HWY_INLINE V largest_kept(const Comparison<V>& comparison, V kl, size_t dim) {
  using T = hn::TFromV<V>;
  V share = splat<V>(1);
  if constexpr (std::is_same_v<T, float>) {
    const V independent = splat<V>(kApartWeight / 2 * static_cast<double>(dim));
    share = hn::ZeroIfNegative(kl - splat<V>(least_float_kl(dim))) /
            hn::MulAdd(comparison.apart, independent, kl);
  }
  return splat<V>(largest_condition<T>(dim)) * hn::Sqrt(share / comparison.squared_condition);
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
