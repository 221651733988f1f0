// The two functions that carry every form: r − 1 − ln r, and eˣ − 1 − x.
//
// Each is accurate over a wide range and costs no branch outside it. There it sets bits in `doubt`,
// and the caller sends that element to the careful scalar code.
#if defined(GAUSSKL_MATH_GAPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_MATH_GAPS_INL_H
#undef GAUSSKL_MATH_GAPS_INL_H
#else
#define GAUSSKL_MATH_GAPS_INL_H
#endif

#include <numbers>

#include "math/polynomials.h"
#include "math/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

template <class V>
inline constexpr int kMantissaBits = hwy::MantissaBits<hn::TFromV<V>>();
template <class V>
inline constexpr uint64_t kTopBit = uint64_t{1} << (sizeof(hn::TFromV<V>) * 8 - 1);
template <class V>
inline constexpr int kExponentBias = std::numeric_limits<hn::TFromV<V>>::max_exponent - 1;

// The bits of `doubt` that count after half_log_gap or check_scale, and after PowerSplit.
template <class V>
inline constexpr uint64_t kScaleDoubt = kTopBit<V> | (kTopBit<V> >> 1);
inline constexpr uint64_t kPowerDoubt = ~uint64_t{127};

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

template <class V>
HWY_INLINE auto trusted(Bits<V> doubt, uint64_t doubt_bits) {
  const auto clear = hn::And(doubt, splat<Bits<V>>(doubt_bits)) == splat<Bits<V>>(0);
  return hn::RebindMask(hn::DFromV<V>(), clear);
}

template <class V>
HWY_INLINE V nan_where_doubted(V value, Bits<V> doubt, uint64_t doubt_bits) {
  return hn::IfThenElse(trusted<V>(doubt, doubt_bits), value, hn::NaN(hn::DFromV<V>()));
}

// Doubts lanes that are infinite or NaN, under either set of doubt bits.
template <class V>
HWY_INLINE void check_finite(V x, Bits<V>& doubt) {
  doubt = hn::Or(doubt, bits_of(x - x));  // NOLINT(misc-redundant-expression)
}

// Trusted scales are the 128 (float) or 1024 (double) binades from 2⁻⁶⁶ or 2⁻⁵¹⁴. Less this, their
// bits are exactly the patterns with neither top bit set. Their squares' reciprocals are normal.
template <class V>
inline constexpr uint64_t kLowestScale = (kTopBit<V> >> 2) - (uint64_t{3} << kMantissaBits<V>);

template <class V>
HWY_INLINE void check_scale(V x, Bits<V>& doubt) {
  doubt = hn::Or(doubt, bits_of(x) - splat<Bits<V>>(kLowestScale<V>));
}

// ½·(r − 1 − ln r) for r = a/b, given half_inverse = ½/b. It doubts untrusted scales.
//
// With r = m·2ᵉ, m in [2/3, 3/2] and s = (m − 1)/(m + 1), the gap is
// (r − m) + (m − 1)·s − e·ln 2 − (2·atanh(s) − 2s). Near r = 1, e is 0 and nothing cancels.
// The error peaks where e first steps, near r = 3/4.
template <class V>
HWY_INLINE V half_log_gap(V a, V b, V half_inverse, Bits<V>& doubt) {
  using T = hn::TFromV<V>;
  using U = Bits<V>;
  const hn::DFromV<V> d;
  constexpr uint64_t kBinade = uint64_t{1} << kMantissaBits<V>;
  // The difference of two floats' bits approximates the logarithm of their ratio.
  const U a_place = bits_of(a) - splat<U>(kLowestScale<V> - kBinade / 2);
  const U b_place = bits_of(b) - splat<U>(kLowestScale<V>);
  doubt = hn::Or3(doubt, a_place, b_place);
  const U binades = hn::And(a_place - b_place, splat<U>(~(kBinade - 1)));
  const V near = from_bits<V>(bits_of(a) - binades);
  const V difference = near - b;
  const V s = difference / (near + b);
  const V square = s * s;

  const auto words = hn::BitCast(hn::Repartition<int32_t, decltype(d)>(), binades);
  V logarithm;
  if constexpr (sizeof(T) == 4) {
    logarithm = hn::ConvertTo(d, words) * splat<V>(-0x1p-24 * std::numbers::ln2);
  } else {
    logarithm = hn::PromoteOddTo(d, words) * splat<V>(-0x1p-21 * std::numbers::ln2);
  }
  const V tail = polynomial(square, Polynomials<T>::kAtanhTail, T{0.5});
  const V lead = hn::MulAdd(hn::MulAdd(difference, s, a - near), half_inverse, logarithm);
  return hn::NegMulAdd(s * square, tail, lead);
}

// x = k·ln 2 + z with |z| ≤ ln(2)/2. It doubts k outside [kHighest − 127, kHighest].
template <class V, int kHighest = 63>
struct PowerSplit {
  using T = hn::TFromV<V>;

  HWY_INLINE PowerSplit(V x, Bits<V>& doubt) {
    // Adding this rounds to an integer, and leaves the exponent of 2ᵏ⁻¹ in the low bits.
    constexpr T kRounder = T{1.5} * (uint64_t{1} << kMantissaBits<V>)+(kExponentBias<V> - 1);
    const V rounded = hn::MulAdd(x, splat<V>(std::numbers::log2e), splat<V>(kRounder));
    const V k = rounded - splat<V>(kRounder);
    doubt = hn::Or(doubt, bits_of(splat<V>(kRounder + kHighest)) - bits_of(rounded));
    half_power = from_bits<V>(hn::ShiftLeft<kMantissaBits<V>>(bits_of(rounded)));
    if constexpr (HWY_NATIVE_FMA && sizeof(T) == 4) {
      // A float holds ln 2 to ε/60, so one fused step costs at most 1.5 ε.
      z = hn::NegMulAdd(k, splat<V>(std::numbers::ln2), x);
    } else {
      constexpr double kHead = 0x1.62e4p-1;
      constexpr long double kRest = std::numbers::ln2_v<long double> - kHead;
      z = hn::NegMulAdd(k, splat<V>(kRest), hn::NegMulAdd(k, splat<V>(kHead), x));
    }
    tail = polynomial(z, Polynomials<T>::kExpTail);
  }

  // ½·eˣ
  [[nodiscard]] HWY_INLINE V half_exp() const {
    const V one = splat<V>(1);
    return half_power * hn::MulAdd(hn::MulAdd(z, tail, one), z, one);
  }

  // The same to within 8 ε, in one step less.
  [[nodiscard]] HWY_INLINE V rough_half_exp() const {
    const V one = splat<V>(1);
    return half_power *
           hn::MulAdd(hn::MulAdd(z, polynomial(z, Polynomials<T>::kRoughExpTail), one), z, one);
  }

  // ½·(eˣ − 1)
  [[nodiscard]] HWY_INLINE V half_expm1() const {
    return hn::MulAdd(half_power * z, hn::MulAdd(z, tail, splat<V>(1)), half_power - splat<V>(0.5));
  }

  // ½·(eˣ − 1 − x). When k is 0 the linear parts cancel exactly.
  [[nodiscard]] HWY_INLINE V half_exp_gap(V x) const {
    const V half = splat<V>(0.5);
    const V slope = half_power * z;
    return hn::MulAdd(slope, z * tail, hn::NegMulAdd(x, half, half_power - half) + slope);
  }

  V half_power;  // 2ᵏ⁻¹
  V z;
  V tail;  // (eᶻ − 1 − z)/z²
};

// ln(1 + y) for y in [0, 1].
template <class V>
HWY_INLINE V log1p_of_fraction(V y) {
  const V half = splat<V>(0.5);
  const auto upper = y > half;
  const V u = hn::IfThenElse(upper, hn::MulSub(y, half, half), y);
  const V s = u / (u + splat<V>(2));
  const V tail = polynomial(s * s, Polynomials<hn::TFromV<V>>::kAtanhTail);
  return hn::NegMulAdd(s, hn::NegMulAdd(s * s, tail, u), u) +
         hn::IfThenElseZero(upper, splat<V>(std::numbers::ln2));
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
