// The rough tier of KL, which gives a row, not each term, its accuracy:
//
//     2·KL = Σ (r − 1 + Δ²/vq) − ln Π r
//
// docs/mathematics.md shows that this keeps 32 ε for a result between the limits below.
#if defined(GAUSSKL_DIVERGENCE_ROUGH_KL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_DIVERGENCE_ROUGH_KL_INL_H
#undef GAUSSKL_DIVERGENCE_ROUGH_KL_INL_H
#else
#define GAUSSKL_DIVERGENCE_ROUGH_KL_INL_H
#endif

#include "divergence/term_parts-inl.h"
#include "math/short_exp-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// The lowest KL for each element of a row.
inline constexpr double kLeastRoughKl = HWY_NATIVE_FMA ? 1.0 / 8 : 1.0 / 4;
// Below it no log-variances are 64 apart, where their difference would round by over 16 ε.
inline constexpr double kLargestRoughKl = 3e27;

// A plain spread below this has a normal reciprocal.
template <class V>
inline constexpr uint64_t kRatioDoubt = (2 * kExponentBias<V> - 1) * kBinade<V>;

// Trusts half the exponent range. A partial product that left the whole range came back by a ratio
// so large that the loss does not count.
template <class V>
HWY_INLINE void check_product(V product, Bits<V>& doubt) {
  using Half = Scales<V, (kExponentBias<V> + 1) / 2>;
  raise_doubt(doubt,
              bits_of(product) + splat<Bits<V>>(kRatioDoubt<V> - Half::kLowest - Half::kLimit),
              splat<Bits<V>>(kRatioDoubt<V> + Half::kLowest) - bits_of(product));
}

template <class Form, class V>
struct RoughKl {
  static constexpr uint64_t kDoubt = [] {
    if constexpr (Form::kLogarithmic) return ShortExp<V, 2>::kDoubt;
    return kRatioDoubt<V>;
  }();
  static constexpr bool kIsRough = true;
  static constexpr int kUnit = Form::kUnit;
  static constexpr double kUnitWeight = 1;
  // The logarithm of the product of the ratios is subtracted this many times.
  static constexpr int kLogarithms = Form::kLogarithmic ? 0 : Form::kVariancePower == 2 ? 2 : 1;

  // For a logarithmic form these are eˣ − 1 − x and 1/σq.
  static HWY_INLINE V spread(V p, V q, Bits<V>& doubt) {
    if constexpr (Form::kLogarithmic) {
      const V x = p - q;
      const ShortExp<V, 2 * Form::kVariancePower> ratio(x, doubt);
      return hn::MulAdd(ratio.power, ratio.rest, splat<V>(-1) - Form::log_variance(x));
    } else {
      // A zero shows in the product, but two negative spreads would not.
      raise_doubt(doubt, bits_of(p), bits_of(q));
      return Form::kVariancePower < 0 ? q / p : p * weight(q, doubt);
    }
  }
  // For the others they are the ratio of the spreads, and 1/vq or its root.
  static HWY_INLINE V weight(V q, Bits<V>& doubt) {
    if constexpr (Form::kLogarithmic) {
      const ShortExp<V, -Form::kVariancePower, true> inverse(q, doubt);
      return inverse.power * inverse.rest;
    } else {
      return Form::kVariancePower < 0 ? q : splat<V>(1) / q;
    }
  }
  static HWY_INLINE TermParts<V> parts(V p, V q, Bits<V>& doubt) {
    return {spread(p, q, doubt), weight(q, doubt)};
  }

  // A cheap guess from one vector that the row is too close for this tier.
  static HWY_INLINE bool looks_close(V p, V q, V delta) {
    const V half = splat<V>(0.5);
    const V size = Form::kLogarithmic ? splat<V>(1) : q;
    const V square = Form::kVariancePower < 0 ? delta * delta * q * q : delta * delta;
    const V variance = Form::kVariancePower == 2 ? size * size : size;
    return hn::AllTrue(hn::DFromV<V>(),
                       hn::And(hn::Abs(p - q) < half * size, square < half * variance));
  }

  static HWY_INLINE V term(TermParts<V> parts, V delta) {
    const V one = splat<V>(1);
    const V z = delta * parts.weight;
    if constexpr (kLogarithms == 1) return hn::MulAdd(z, delta, parts.spread - one);
    return hn::MulAdd(
        z, z, kLogarithms == 2 ? hn::MulSub(parts.spread, parts.spread, one) : parts.spread);
  }
};

template <class T>
constexpr bool has_rough_kl(bool logarithmic) {
  return !logarithmic || kExpSteps<T> != 0;
}

// Then a loop with polynomials spills its constants, and pays for that at the start of each row.
inline constexpr bool kHasFewRegisters = HWY_REGISTERS < 32;

// On shorter rows it gains nothing, and for a plain form its bound does not hold.
template <class T>
constexpr size_t least_rough_length(bool logarithmic) {
  const size_t vectors = !logarithmic ? 4 : kHasFewRegisters ? 8 : 3;
  return has_rough_kl<T>(logarithmic) ? std::max<size_t>(vectors * kLanes<T>, 24) : SIZE_MAX;
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
