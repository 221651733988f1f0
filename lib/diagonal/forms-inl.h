// One policy for each diagonal form in the table.
#if defined(GAUSSKL_DIAGONAL_FORMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_DIAGONAL_FORMS_INL_H
#undef GAUSSKL_DIAGONAL_FORMS_INL_H
#else
#define GAUSSKL_DIAGONAL_FORMS_INL_H
#endif

#include "math/wide-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// A spread anywhere in its range. The variance is scale·exp(2·half_log), since one form's exponent
// may be too large to hold exactly. A variance of zero has an exponent of −kUnbounded or so.
template <class V>
struct WideSpread {
  Wide<V> scale;
  V half_log;
  Wide<V> slope;

  [[nodiscard]] HWY_INLINE Wide<V> variance() const {
    return scale * wide_exp(half_log + half_log, splat<V>(0));
  }
};

// Every policy has:
//   kDoubt       the limit for its doubts
//   variance     within 4 ε or infinite, unless it is doubted
//   slope        the derivative of ln(variance) with respect to the spread, if that is trusted
//   wide         both of those for any valid spread
//   bend         the slope's derivative over its square, for any valid spread
// One whose formula is long has `decay`, its first half, which `variance` and `slope` then take
// too. One that `compares_exactly` also has:
//   kUnit        the spread of the standard normal
//   weight       ½/variance, which `gap` and `half_excess` check
//   gap          ½·(r − 1 − ln r) for the ratio r of two variances
//   near_gap     optionally, the same bits for less, which doubts all but close spreads
//   half_excess  ½·(r − 1), without cancellation
template <int32_t kForm, class V>
struct DiagonalForm;

// The variance is the spread to the power kPower.
template <int kPower, class V>
struct PowerForm {
  using Trusted = std::conditional_t<kPower == 2, RootScales<V>, WideScales<V>>;
  static constexpr uint64_t kDoubt = Trusted::kLimit;
  static constexpr int kUnit = 1;
  static constexpr int kVariancePower = kPower;
  static constexpr bool kLogarithmic = false;

  static HWY_INLINE V slope(V spread) { return splat<V>(kPower) / spread; }
  static HWY_INLINE V bend(V /*spread*/) { return splat<V>(-1.0 / kPower); }

  static HWY_INLINE WideSpread<V> wide(V spread) {
    const Wide<V> one{splat<V>(1), splat<V>(0)};
    const Wide<V> base =
        select(spread == splat<V>(kPower > 0 ? 0 : kInfinity<double>),
               {splat<V>(1), splat<V>(kPower > 0 ? -kUnbounded : kUnbounded)}, widened(spread));
    return {kPower == 1   ? base
            : kPower == 2 ? base * base
                          : one / base,
            splat<V>(0), one * kPower / base};
  }

  // ½·(a/b − 1)
  static HWY_INLINE V half_step(V a, V b, Bits<V>& doubt) {
    Trusted::check(a, b, doubt);
    return (a - b) * (splat<V>(0.5) / b);
  }
};

template <class V>
struct DiagonalForm<GAUSSKL_VARIANCE, V> : PowerForm<1, V> {
  static HWY_INLINE V variance(V spread, Bits<V>& /*doubt*/) { return spread; }
  static HWY_INLINE V weight(V q, Bits<V>& /*doubt*/) { return splat<V>(0.5) / q; }
  static HWY_INLINE V gap(V p, V q, Bits<V>& doubt) {
    return half_log_gap(p, q, weight(q, doubt), doubt);
  }
  static HWY_INLINE V half_excess(V p, V q, Bits<V>& doubt) {
    return PowerForm<1, V>::half_step(p, q, doubt);
  }
};

template <class V>
struct DiagonalForm<GAUSSKL_PRECISION, V> : PowerForm<-1, V> {
  static HWY_INLINE V variance(V spread, Bits<V>& doubt) {
    WideScales<V>::check(spread, doubt);
    return splat<V>(1) / spread;
  }
  static HWY_INLINE V weight(V q, Bits<V>& /*doubt*/) { return splat<V>(0.5) * q; }
  static HWY_INLINE V gap(V p, V q, Bits<V>& doubt) {
    return half_log_gap(q, p, splat<V>(0.5) / p, doubt);
  }
  static HWY_INLINE V half_excess(V p, V q, Bits<V>& doubt) {
    return PowerForm<-1, V>::half_step(q, p, doubt);
  }
};

template <class V>
struct DiagonalForm<GAUSSKL_STDDEV, V> : PowerForm<2, V> {
  static HWY_INLINE V variance(V spread, Bits<V>& doubt) {
    RootScales<V>::check(spread, doubt);
    return spread * spread;
  }
  static HWY_INLINE V weight(V q, Bits<V>& /*doubt*/) {
    const V half_inverse = splat<V>(0.5) / q;
    return half_inverse * (half_inverse + half_inverse);
  }
  // With ρ = p/q, ½·(ρ² − 1 − ln ρ²) = ½·(ρ − 1)² + (ρ − 1 − ln ρ), and both are non-negative.
  static HWY_INLINE V gap(V p, V q, Bits<V>& doubt) {
    const V half = half_log_gap<V, RootScales<V>>(p, q, splat<V>(0.5) / q, doubt);
    return hn::MulAdd((p - q) * weight(q, doubt), p - q, half + half);
  }
  static HWY_INLINE V half_excess(V p, V q, Bits<V>& doubt) {
    const V half = PowerForm<2, V>::half_step(p, q, doubt);
    return hn::MulAdd(half + half, half, half + half);
  }
};

// ln(variance) = kPower·spread
template <int kPower, class V>
struct LogarithmicForm {
  static constexpr uint64_t kDoubt = kExponentDoubt<V>;
  static constexpr int kUnit = 0;
  static constexpr int kVariancePower = kPower;
  static constexpr bool kLogarithmic = true;
  // From here, the rounding of the difference of two log-variances would cost over 8 ε.
  static constexpr int kLargestLogRatio = 32;

  static HWY_INLINE V log_variance(V spread) { return kPower == 1 ? spread : spread + spread; }

  // For a difference x of log-variances. A very negative one is cut off, as only eˣ − 1 is needed.
  // The cut may hide a NaN or −∞, which the caller must still doubt.
  static HWY_INLINE PowerSplit<V> split_ratio(V x, Bits<V>& doubt) {
    constexpr auto kShift = kLargestExponent<V> - kLargestLogRatio;
    x = hn::Max(x, splat<V>(-kShift));
    raise_doubt(doubt, bits_of(x + splat<V>(kShift)));
    return PowerSplit<V>(x);
  }

  static HWY_INLINE V variance(V spread, Bits<V>& doubt) {
    check_exponent(log_variance(spread), doubt);
    return exponential(log_variance(spread));
  }
  static HWY_INLINE V weight(V q, Bits<V>& doubt) {
    check_exponent(log_variance(q), doubt);
    return loose_half_exp(hn::Neg(log_variance(q)));
  }
  static HWY_INLINE V gap(V p, V q, Bits<V>& doubt) {
    const V x = log_variance(p - q);
    return split_ratio(x, doubt).half_exp_gap(x);
  }
  static HWY_INLINE V near_gap(V p, V q, Bits<V>& doubt) {
    const V x = log_variance(p - q);
    const auto headroom = splat<Bits<V>>(kDoubt) - bits_of(splat<V>(kUnsplitExponent));
    raise_doubt(doubt, bits_of(hn::Abs(x)) + headroom);
    return half_exp_gap_near_zero(x);
  }
  static HWY_INLINE V half_excess(V p, V q, Bits<V>& doubt) {
    check_finite(p - q, doubt);
    return split_ratio(log_variance(p - q), doubt).half_expm1();
  }
  static HWY_INLINE V slope(V /*spread*/) { return splat<V>(kPower); }
  static HWY_INLINE V bend(V /*spread*/) { return splat<V>(0); }

  static HWY_INLINE WideSpread<V> wide(V spread) {
    const auto point = spread == splat<V>(-kInfinity<double>);
    return {{splat<V>(1), hn::IfThenElseZero(point, splat<V>(-kUnbounded))},
            hn::IfThenZeroElse(point, spread * splat<V>(0.5 * kPower)),
            {slope(spread), splat<V>(0)}};
  }
};

template <class V>
struct DiagonalForm<GAUSSKL_LOG_VARIANCE, V> : LogarithmicForm<1, V> {};
template <class V>
struct DiagonalForm<GAUSSKL_LOG_STDDEV, V> : LogarithmicForm<2, V> {};

template <class V>
struct DiagonalForm<GAUSSKL_SOFTPLUS_STDDEV, V> {
  // Below minus this, the variance nears the subnormal numbers.
  static constexpr hn::TFromV<V> kReach = sizeof(hn::TFromV<V>) == 4 ? 42 : 352;
  static constexpr uint64_t kDoubt = std::bit_cast<hn::TFromV<Bits<V>>>(kReach);
  // Past this in size, the deviation is the spread or its exponential.
  static constexpr int kStraight = 40;

  static HWY_INLINE V positive_part(V spread) { return hn::Max(spread, splat<V>(0)); }
  // e^−|spread|, cut off at the reach.
  static HWY_INLINE V decay(V spread) {
    return exponential(hn::Max(hn::Or(spread, splat<V>(-0.0)), splat<V>(-kReach)));
  }
  static HWY_INLINE V stddev(V spread, V decayed) {
    return positive_part(spread) + log1p_of_fraction(decayed);
  }
  // The deviation's derivative is this over 1 + decayed.
  static HWY_INLINE V rise(V spread, V decayed) {
    return hn::IfThenElse(spread < splat<V>(0), decayed, splat<V>(1));
  }

  static HWY_INLINE V variance(V spread, V decayed, Bits<V>& doubt) {
    raise_doubt(doubt, bits_of(positive_part(spread) - spread));
    const V root = stddev(spread, decayed);
    return root * root;
  }
  static HWY_INLINE V slope(V spread, V decayed) {
    const V root = stddev(spread, decayed);
    return splat<V>(2) * rise(spread, decayed) / hn::MulAdd(root, decayed, root);
  }
  // ½·(deviation·e^−spread − 1)
  static HWY_INLINE V bend(V spread) {
    const V decayed = decay(spread);
    const V root = stddev(hn::Min(spread, splat<V>(kReach)), decayed);
    const V share = hn::IfThenElse(spread < splat<V>(0), root / decayed, root * decayed);
    return hn::MulSub(share, splat<V>(0.5), splat<V>(0.5));
  }
  static HWY_INLINE V variance(V spread, Bits<V>& doubt) {
    return variance(spread, decay(spread), doubt);
  }
  static HWY_INLINE WideSpread<V> wide(V spread) {
    const auto low = spread < splat<V>(-kStraight);
    const WideSpread<V> tail = LogarithmicForm<2, V>::wide(spread);
    const V decayed = decay(spread);
    const Wide<V> root = widened(stddev(spread, decayed));
    const V twice_derivative = splat<V>(2) * rise(spread, decayed) / (decayed + splat<V>(1));
    return {select(low, tail.scale, root * root), hn::IfThenElseZero(low, tail.half_log),
            select(low, tail.slope, widened(twice_derivative) / root)};
  }
};

// Calls body(policy) for the form among the table's rows that pass kAccepts.
template <class V, bool (*kAccepts)(const FormInfo&), size_t kRow = 0, class Body>
HWY_INLINE auto with_form_among(int32_t form, Body body) {
  constexpr auto kNext = static_cast<size_t>(
      std::find_if(forms.begin() + kRow, forms.end(), kAccepts) - forms.begin());
  if constexpr (std::any_of(forms.begin() + kNext + 1, forms.end(), kAccepts)) {
    if (form != forms[kNext].id) return with_form_among<V, kAccepts, kNext + 1>(form, body);
  }
  return body(DiagonalForm<forms[kNext].id, V>());
}

// For any diagonal form.
template <class V, class Body>
HWY_INLINE auto with_form(int32_t form, Body body) {
  return with_form_among<V, is_diagonal>(form, body);
}

// For one that compares exactly.
template <class V, class Body>
HWY_INLINE auto with_paired_form(int32_t form, Body body) {
  return with_form_among<V, compares_exactly>(form, body);
}

template <class V>
HWY_NOINLINE void wide_spread(int32_t form, const V& spread, WideSpread<V>& out) {
  out = with_form<V>(form, [&]<class Form>(Form) GAUSSKL_INLINE { return Form::wide(spread); });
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
