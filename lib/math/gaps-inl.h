// The two functions that carry every form, r − 1 − ln r and eˣ − 1 − x, and their relatives.
//
// Each comment gives the worst relative error that test/math finds on any instruction set.
#if defined(GAUSSKL_MATH_GAPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_MATH_GAPS_INL_H
#undef GAUSSKL_MATH_GAPS_INL_H
#else
#define GAUSSKL_MATH_GAPS_INL_H
#endif

#include <numbers>

#include "math/doubt-inl.h"
#include "math/polynomials.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

template <class V, size_t kCount>
HWY_INLINE V polynomial(V x, const std::array<hn::TFromV<V>, kCount>& coefficients,
                        hn::TFromV<V> scale = 1) {
  V sum = splat<V>(coefficients[kCount - 1] * scale);
  GAUSSKL_UNROLL
  for (size_t i = kCount - 1; i > 0; --i) {
    sum = hn::MulAdd(sum, x, splat<V>(coefficients[i - 1] * scale));
  }
  return sum;
}

// x·2⁻ᵉ and e, given the bits that 2ᵉ adds to a number's.
template <class V>
struct Binades {
  Bits<V> bits;

  [[nodiscard]] HWY_INLINE V remove_from(V x) const { return from_bits<V>(bits_of(x) - bits); }

  // e/kUnit, which spares a shift.
  [[nodiscard]] HWY_INLINE V in_units() const {
    const hn::DFromV<V> d;
    const auto words = hn::BitCast(hn::Repartition<int32_t, decltype(d)>(), bits);
    if constexpr (sizeof(hn::TFromV<V>) == 4) {
      return hn::ConvertTo(d, words);
    } else {
      return hn::PromoteOddTo(d, words);
    }
  }
  static constexpr double kUnit = sizeof(hn::TFromV<V>) == 4 ? 0x1p-23 : 0x1p-20;

  // Those that bring a positive, normal x into [2/3, 4/3).
  static HWY_INLINE Binades of(V x) {
    const Bits<V> above = bits_of(x) - bits_of(splat<V>(2.0 / 3));
    return {hn::And(above, splat<Bits<V>>(~(kBinade<V> - 1)))};
  }
};

// ½·(u − ln(1 + u)) + rest, from ½·u and s = u/(2 + u), for 1 + u in [2/3, 3/2].
// It is ½·(u·s − (2·atanh(s) − 2s)), in which nothing cancels.
template <class V>
HWY_INLINE V half_gap_near_one(V half_u, V s, V rest) {
  const V square = s * s;
  const V tail = polynomial(square, Polynomials<hn::TFromV<V>>::kAtanhTail, 0.5);
  return hn::MulAdd(hn::NegMulAdd(square, tail, half_u), s, rest);
}

// ½·(r − 1 − ln r) for r = a/b, given half_inverse = ½/b. It doubts an a or b outside Trusted.
//
// With r = m·2ᵉ and m in [2/3, 3/2], the gap is (r − m) − e·ln 2 plus that of m. Near r = 1, e is
// 0.
// Under 20 ε, near r = 1.35, where e first steps.
template <class V, class Trusted = WideScales<V>>
HWY_INLINE V half_log_gap(V a, V b, V half_inverse, Bits<V>& doubt) {
  using U = Bits<V>;
  // The difference of two floats' bits approximates the logarithm of their ratio.
  const U a_place = bits_of(a) - splat<U>(Trusted::kLowest - kBinade<V> / 2);
  raise_doubt(doubt, a_place, Trusted::place_of(b));
  // A b of zero, as in padding, must not make `near` subnormal, which is several times slower.
  const U b_place = by_shorts(bits_of(b), splat<U>(Trusted::kLowest),
                              [](auto x, auto y) GAUSSKL_INLINE { return hn::SaturatedSub(x, y); });
  const Binades<V> binades{hn::And(a_place - b_place, splat<U>(~(kBinade<V> - 1)))};
  const V near = binades.remove_from(a);
  const V difference = near - b;
  const V rest =
      hn::MulAdd(binades.in_units(), splat<V>(-0.5 * Binades<V>::kUnit * std::numbers::ln2),
                 (a - near) * half_inverse);
  return half_gap_near_one(difference * half_inverse, difference / (near + b), rest);
}

// ln(1 + u) for 1 + u in [2/3, 3/2]. Under 1 ε, near u = 0.29.
template <class V>
HWY_INLINE V log1p_near_zero(V u) {
  const V s = u / (u + splat<V>(2));
  const V tail = polynomial(s * s, Polynomials<hn::TFromV<V>>::kAtanhTail);
  return hn::NegMulAdd(s, hn::NegMulAdd(s * s, tail, u), u);
}

// ln(1 + y) for y in [0, 1]. Under 1 ε, near y = 0.65.
template <class V>
HWY_INLINE V log1p_of_fraction(V y) {
  const V s = y / (y + splat<V>(2));
  const V tail = polynomial(s * s, Polynomials<hn::TFromV<V>>::kWideAtanhTail);
  return hn::NegMulAdd(s, hn::NegMulAdd(s * s, tail, y), y);
}

// Adding this rounds a number to an integer, which it leaves in the low bits.
template <class V>
inline constexpr hn::TFromV<V> kRounder = hn::TFromV<V>{1.5} * kBinade<V>;

// x − scale·k·ln 2, for a k of up to 14 bits that leaves little. `scale` is a power of two.
template <class V>
HWY_INLINE V minus_ln2_times(V k, V x, double scale = 1) {
  constexpr bool kFloat = sizeof(hn::TFromV<V>) == 4;
  constexpr double kHead = kFloat ? 0x1.63p-1 : 0x1.62e42feep-1;
  constexpr double kRest = (std::numbers::ln2 - kHead) + 2.3190468138462996e-17;
  return hn::NegMulAdd(k, splat<V>(scale * kRest), hn::NegMulAdd(k, splat<V>(scale * kHead), x));
}

// The same for k below 128 in float, which holds ln 2 to ε/60: one fused step costs at most 2 ε.
template <class V>
HWY_INLINE V minus_ln2_times_few(V k, V x, double scale = 1) {
  if constexpr (HWY_NATIVE_FMA && sizeof(hn::TFromV<V>) == 4) {
    return hn::NegMulAdd(k, splat<V>(scale * std::numbers::ln2), x);
  } else {
    return minus_ln2_times(k, x, scale);
  }
}

// 2^kShift·eˣ for |x| up to kLargestExponent, from a polynomial for (eᶻ − 1 − z)/z².
template <int kShift, class V, size_t kCount>
HWY_INLINE V exponential_by(V x, const std::array<hn::TFromV<V>, kCount>& tail) {
  const V one = splat<V>(1);
  const V rounder = splat<V>(kRounder<V> + kShift);
  const V rounded = hn::MulAdd(x, splat<V>(std::numbers::log2e), rounder);
  const V z = minus_ln2_times_few(rounded - rounder, x);
  const V rest = hn::MulAdd(hn::MulAdd(z, polynomial(z, tail), one), z, one);
  return from_bits<V>(bits_of(rest) + hn::ShiftLeft<kMantissaBits<V>>(bits_of(rounded)));
}

// eˣ. Under 3 ε in float, at the largest x, and 1 ε in double.
template <class V>
HWY_INLINE V exponential(V x) {
  return exponential_by<0>(x, Polynomials<hn::TFromV<V>>::kExpTail);
}

// ½·eˣ in one step less. Under 6 ε, at a large x.
template <class V>
HWY_INLINE V loose_half_exp(V x) {
  return exponential_by<-1>(x, Polynomials<hn::TFromV<V>>::kLooseExpTail);
}

// Below this in size, PowerSplit's k is 0.
inline constexpr double kUnsplitExponent = 0.34375;

// The bits of PowerSplit's half_exp_gap, where its k is 0.
template <class V>
HWY_INLINE V half_exp_gap_near_zero(V x) {
  return x * (x * polynomial(x, Polynomials<hn::TFromV<V>>::kExpTail, 0.5));
}

// x = k·ln 2 + z with |z| ≤ ln(2)/2, for |x| up to kLargestExponent.
template <class V>
struct PowerSplit {
  using T = hn::TFromV<V>;

  explicit HWY_INLINE PowerSplit(V x) {
    const V rounder = splat<V>(kRounder<V> + (kExponentBias<V> - 1));
    const V rounded = hn::MulAdd(x, splat<V>(std::numbers::log2e), rounder);
    half_power = from_bits<V>(hn::ShiftLeft<kMantissaBits<V>>(bits_of(rounded)));
    z = minus_ln2_times_few(rounded - rounder, x);
    tail = polynomial(z, Polynomials<T>::kExpTail);
  }

  // ½·(eˣ − 1). Under 2.5 ε, near x = 0.36.
  [[nodiscard]] HWY_INLINE V half_expm1() const {
    return hn::MulAdd(half_power * z, hn::MulAdd(z, tail, splat<V>(1)), half_power - splat<V>(0.5));
  }

  // ½·(eˣ − 1 − x). When k is 0 the linear parts cancel exactly.
  // Under 10 ε, near x = 0.35, where k first steps.
  [[nodiscard]] HWY_INLINE V half_exp_gap(V x) const {
    const V half = splat<V>(0.5);
    const V slope = half_power * z;
    return hn::MulAdd(slope, z * tail, hn::NegMulAdd(x, half, half_power - half) + slope);
  }

  V half_power;  // 2ᵏ⁻¹
  V z;
  V tail;  // (eᶻ − 1 − z)/z²
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
