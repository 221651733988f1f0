// One policy per diagonal form: its share of a term, and its variance.
#if defined(GAUSSKL_DIAGONAL_FORMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_DIAGONAL_FORMS_INL_H
#undef GAUSSKL_DIAGONAL_FORMS_INL_H
#else
#define GAUSSKL_DIAGONAL_FORMS_INL_H
#endif

#include "math/gaps-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// A term is spread + weight·(mean_p − mean_q)². Neither part depends on the means.
template <class V>
struct TermParts {
  V spread;
  V weight;
};

template <class V>
HWY_INLINE V term_of(TermParts<V> parts, V mean_p, V mean_q) {
  const V delta = mean_p - mean_q;
  // In this order, because delta² may underflow or overflow where the term does not.
  return hn::MulAdd(delta * parts.weight, delta, parts.spread);
}

// A policy has:
//   kDoubt        the bits of `doubt` that count
//   kUnit         the spread of the standard normal
//   weight        ½/variance
//   gap           the spread part of KL(p‖q) for two spreads of this form
//   symmetric     both parts of KL(p‖q) + KL(q‖p), the same bits whichever comes first
//   half_excess   ½·(variance_p/variance_q − 1), without cancellation
//   slope         the derivative of ln(variance) with respect to the spread
//   variance      within 4 ε, or outside the trusted scales, or doubted

template <class V>
struct Variance {
  static constexpr uint64_t kDoubt = kScaleDoubt<V>;
  static constexpr int kUnit = 1;

  static HWY_INLINE V weight(V q, Bits<V>& /*doubt*/) { return splat<V>(0.5) / q; }
  static HWY_INLINE V gap(V p, V q, Bits<V>& doubt) {
    return half_log_gap(p, q, weight(q, doubt), doubt);
  }
  static HWY_INLINE TermParts<V> symmetric(V p, V q, Bits<V>& doubt) {
    check_scale(p, doubt);
    check_scale(q, doubt);
    const V weight_p = weight(p, doubt);
    const V weight_q = weight(q, doubt);
    const V twice = (p - q) + (p - q);
    return {(twice * hn::Max(weight_p, weight_q)) * ((p - q) * hn::Min(weight_p, weight_q)),
            weight_p + weight_q};
  }
  static HWY_INLINE V half_excess(V p, V q, Bits<V>& doubt) {
    check_scale(p, doubt);
    check_scale(q, doubt);
    return (p - q) * weight(q, doubt);
  }
  static HWY_INLINE V slope(V spread) { return splat<V>(1) / spread; }
  static HWY_INLINE V variance(V spread, Bits<V>& /*doubt*/) { return spread; }
};

template <class V>
struct Precision {
  static constexpr uint64_t kDoubt = kScaleDoubt<V>;
  static constexpr int kUnit = 1;

  static HWY_INLINE V weight(V q, Bits<V>& /*doubt*/) { return splat<V>(0.5) * q; }
  static HWY_INLINE V gap(V p, V q, Bits<V>& doubt) { return Variance<V>::gap(q, p, doubt); }
  static HWY_INLINE TermParts<V> symmetric(V p, V q, Bits<V>& doubt) {
    return {Variance<V>::symmetric(p, q, doubt).spread, weight(p + q, doubt)};
  }
  static HWY_INLINE V half_excess(V p, V q, Bits<V>& doubt) {
    return Variance<V>::half_excess(q, p, doubt);
  }
  static HWY_INLINE V slope(V spread) { return splat<V>(-1) / spread; }
  static HWY_INLINE V variance(V spread, Bits<V>& /*doubt*/) { return splat<V>(1) / spread; }
};

template <class V>
struct Stddev {
  static constexpr uint64_t kDoubt = kScaleDoubt<V>;
  static constexpr int kUnit = 1;

  static HWY_INLINE V weight(V q, Bits<V>& /*doubt*/) {
    const V half_inverse = splat<V>(0.5) / q;
    return half_inverse * (half_inverse + half_inverse);
  }
  // With ρ = p/q, ½·(ρ² − 1 − ln ρ²) = ½·(ρ − 1)² + (ρ − 1 − ln ρ), and both are non-negative.
  static HWY_INLINE V gap(V p, V q, Bits<V>& doubt) {
    const V half = Variance<V>::gap(p, q, doubt);
    return term_of<V>({half + half, weight(q, doubt)}, p, q);
  }
  // ½·(ρ − 1/ρ)²
  static HWY_INLINE TermParts<V> symmetric(V p, V q, Bits<V>& doubt) {
    check_scale(p, doubt);
    check_scale(q, doubt);
    const V half = splat<V>(0.5);
    const V root = (p - q) * (half / p + half / q);
    return {root * (root + root), weight(p, doubt) + weight(q, doubt)};
  }
  static HWY_INLINE V half_excess(V p, V q, Bits<V>& doubt) {
    const V half = Variance<V>::half_excess(p, q, doubt);
    return hn::MulAdd(half + half, half, half + half);
  }
  static HWY_INLINE V slope(V spread) { return splat<V>(2) / spread; }
  static HWY_INLINE V variance(V spread, Bits<V>& /*doubt*/) { return spread * hn::Abs(spread); }
};

// ln(variance) = kPower·spread
template <class V, int kPower>
struct Logarithmic {
  static constexpr uint64_t kDoubt = kPowerDoubt;
  static constexpr int kUnit = 0;
  // Past 2³¹ the rounding of the difference of two logarithms would cost over 8 ε.
  using Ratio = PowerSplit<V, 31>;

  static HWY_INLINE V log_variance(V spread) { return kPower == 1 ? spread : spread + spread; }

  static HWY_INLINE V weight(V q, Bits<V>& doubt) {
    return PowerSplit<V>(hn::Neg(log_variance(q)), doubt).rough_half_exp();
  }
  static HWY_INLINE V gap(V p, V q, Bits<V>& doubt) {
    const V x = log_variance(p - q);
    return Ratio(x, doubt).half_exp_gap(x);
  }
  // ½·(eˣ − 1)²/eˣ
  static HWY_INLINE TermParts<V> symmetric(V p, V q, Bits<V>& doubt) {
    const V half = splat<V>(0.5);
    const V excess = Ratio(log_variance(hn::Abs(p - q)), doubt).half_expm1();
    const V inverse_ratio = half / (excess + half);
    const V larger = weight(hn::Min(p, q), doubt);
    return {(excess + excess) * (excess * inverse_ratio),
            hn::MulAdd(larger, inverse_ratio, larger)};
  }
  static HWY_INLINE V half_excess(V p, V q, Bits<V>& doubt) {
    return Ratio(log_variance(p - q), doubt).half_expm1();
  }
  static HWY_INLINE V slope(V /*spread*/) { return splat<V>(kPower); }
  static HWY_INLINE V variance(V spread, Bits<V>& doubt) {
    const V half = PowerSplit<V>(log_variance(spread), doubt).half_exp();
    return half + half;
  }
};

// It has no exact difference to offer, so it always goes through its variance.
template <class V>
struct SoftplusStddev {
  static constexpr uint64_t kDoubt = kPowerDoubt;

  // e^−|spread|, cut off where it no longer changes a positive spread's deviation.
  static HWY_INLINE V decay(V spread, Bits<V>& doubt) {
    const V cut = hn::IfThenElse(spread > splat<V>(40), splat<V>(40), spread);
    return Logarithmic<V, 1>::variance(hn::Neg(hn::Abs(cut)), doubt);
  }
  static HWY_INLINE V stddev(V spread, Bits<V>& doubt) {
    return hn::ZeroIfNegative(spread) + log1p_of_fraction(decay(spread, doubt));
  }
  // Whatever this would doubt, `variance` has.
  static HWY_INLINE V slope(V spread) {
    auto unused = splat<Bits<V>>(0);
    const V small = decay(spread, unused);
    const V rise = hn::IfThenElse(spread < splat<V>(0), small, splat<V>(1));
    return (rise + rise) / ((splat<V>(1) + small) * stddev(spread, unused));
  }
  static HWY_INLINE V variance(V spread, Bits<V>& doubt) {
    return Stddev<V>::variance(stddev(spread, doubt), doubt);
  }
};

// Calls body(policy) for any diagonal form but softplus_stddev.
template <class V, class Body>
HWY_INLINE auto with_paired_form(int32_t form, Body body) {
  switch (form) {
    case GAUSSKL_VARIANCE:
      return body(Variance<V>());
    case GAUSSKL_STDDEV:
      return body(Stddev<V>());
    case GAUSSKL_LOG_VARIANCE:
      return body(Logarithmic<V, 1>());
    case GAUSSKL_LOG_STDDEV:
      return body(Logarithmic<V, 2>());
    default:
      return body(Precision<V>());
  }
}

template <class V, class Body>
HWY_INLINE auto with_form(int32_t form, Body body) {
  return form == GAUSSKL_SOFTPLUS_STDDEV ? body(SoftplusStddev<V>())
                                         : with_paired_form<V>(form, body);
}

// Converts spreads in place, rounding `count` up to whole vectors. Doubted ones become NaN.
template <class T>
HWY_NOINLINE void to_variances(int32_t form, T* spreads, size_t count) {
  using V = Vec<T>;
  with_form<V>(form, [&]<class Form>(Form) GAUSSKL_INLINE {
    for (size_t i = 0; i < count; i += kLanes<T>) {
      auto doubt = splat<Bits<V>>(0);
      const V variance = Form::variance(hn::LoadU(Tag<T>(), spreads + i), doubt);
      hn::StoreU(nan_where_doubted(variance, doubt, Form::kDoubt), Tag<T>(), spreads + i);
    }
  });
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
