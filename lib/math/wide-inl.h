// Numbers with an exponent of their own, in which nothing overflows or underflows.
#if defined(GAUSSKL_MATH_WIDE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_MATH_WIDE_INL_H
#undef GAUSSKL_MATH_WIDE_INL_H
#else
#define GAUSSKL_MATH_WIDE_INL_H
#endif

#include "math/gaps-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// fraction·2^exponent. Each operation rounds once, as it would in range. A fraction stays near 1 in
// size, unless it is zero, infinite or NaN.
template <class V>
struct Wide {
  V fraction;
  V exponent;  // a whole number
};

// An exponent for limits: it outweighs any product of finite numbers, and cancels exactly.
inline constexpr double kUnbounded = 0x1p16;

// 2ᵉ for a whole e that makes it normal.
template <class V>
HWY_INLINE V power_of_two(V e) {
  return from_bits<V>(
      hn::ShiftLeft<kMantissaBits<V>>(bits_of(e + splat<V>(kRounder<V> + kExponentBias<V>))));
}

// Exact. The fraction is in [2/3, 4/3) in size.
template <class V>
HWY_INLINE Wide<V> widened(V x) {
  constexpr int kLift = kMantissaBits<V> + 1;
  const auto small = hn::Abs(x) < splat<V>(1);
  const V normal = x * hn::IfThenElse(small, splat<V>(uint64_t{1} << kLift), splat<V>(1));
  const auto binades = Binades<V>::of(hn::Abs(normal));
  const V exponent = hn::MulSub(binades.in_units(), splat<V>(Binades<V>::kUnit),
                                hn::IfThenElseZero(small, splat<V>(kLift)));
  const auto zero = x == splat<V>(0);
  return {hn::IfThenElse(hn::AndNot(zero, hn::IsFinite(x)), binades.remove_from(normal), x),
          hn::IfThenElse(zero, splat<V>(-32 * kUnbounded), exponent)};
}

// The nearest number, or infinity. It is right for any fraction if the exponent is within twice the
// type's range.
template <class V>
HWY_INLINE V narrowed(Wide<V> x) {
  const V most = splat<V>(2 * (kExponentBias<V> - 1));
  const V exponent = hn::Min(hn::Max(x.exponent, hn::Neg(most)), most);
  const V half = hn::MulAdd(exponent, splat<V>(0.5), splat<V>(kRounder<V>)) - splat<V>(kRounder<V>);
  return x.fraction * power_of_two(half) * power_of_two(exponent - half);
}

template <class V>
HWY_INLINE Wide<V> normalised(Wide<V> x) {
  const Wide<V> fraction = widened(x.fraction);
  return {fraction.fraction, fraction.exponent + x.exponent};
}

template <class V>
HWY_INLINE Wide<V> select(MaskOf<V> mask, Wide<V> yes, Wide<V> no) {
  return {hn::IfThenElse(mask, yes.fraction, no.fraction),
          hn::IfThenElse(mask, yes.exponent, no.exponent)};
}

template <class V>
HWY_INLINE Wide<V> operator-(Wide<V> a) {
  return {hn::Neg(a.fraction), a.exponent};
}
template <class V>
HWY_INLINE Wide<V> operator*(Wide<V> a, Wide<V> b) {
  return {a.fraction * b.fraction, a.exponent + b.exponent};
}
// For a constant near 1.
template <class V>
HWY_INLINE Wide<V> operator*(Wide<V> a, double factor) {
  return {a.fraction * splat<V>(factor), a.exponent};
}
template <class V>
HWY_INLINE Wide<V> operator/(Wide<V> a, Wide<V> b) {
  return {a.fraction / b.fraction, a.exponent - b.exponent};
}
template <class V>
HWY_INLINE Wide<V> operator+(Wide<V> a, Wide<V> b) {
  const V exponent = hn::Max(a.exponent, b.exponent);
  const auto aligned = [exponent](Wide<V> x) GAUSSKL_INLINE {
    return x.fraction * power_of_two(hn::Max(x.exponent - exponent, splat<V>(-100)));
  };
  return normalised<V>({aligned(a) + aligned(b), exponent});
}

// a − b, where that may overflow.
template <class V>
HWY_INLINE Wide<V> wide_difference(V a, V b) {
  const auto fits = hn::IsFinite(a - b);
  const V scale = hn::IfThenElse(fits, splat<V>(1), splat<V>(0.5));
  const Wide<V> difference = widened(a * scale - b * scale);
  return {difference.fraction, difference.exponent + hn::IfThenZeroElse(fits, splat<V>(1))};
}

// Past this in size, an exponential outweighs the few other factors that any formula here has.
template <class V>
inline constexpr double kWidestExponent = 8 * kExponentBias<V>;

// e^(x + rest) for a tiny `rest`, with x cut off at ±kWidestExponent. Under 1.5 ε.
template <class V>
HWY_INLINE Wide<V> wide_exp(V x, V rest) {
  x = hn::Min(hn::Max(x, splat<V>(-kWidestExponent<V>)), splat<V>(kWidestExponent<V>));
  const V k =
      hn::MulAdd(x, splat<V>(std::numbers::log2e), splat<V>(kRounder<V>)) - splat<V>(kRounder<V>);
  const V z = minus_ln2_times(k, x) + rest;
  const V one = splat<V>(1);
  return {
      hn::MulAdd(hn::MulAdd(z, polynomial(z, Polynomials<hn::TFromV<V>>::kExpTail), one), z, one),
      k};
}

// For a positive x. Under 2 ε, near x = 1.35.
template <class V>
HWY_INLINE V wide_log(Wide<V> x) {
  x = normalised(x);
  return hn::MulAdd(x.exponent, splat<V>(std::numbers::ln2),
                    log1p_near_zero(x.fraction - splat<V>(1)));
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
