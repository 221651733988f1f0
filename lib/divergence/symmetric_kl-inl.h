// KL(p‖q) + KL(q‖p), with the same bits whichever comes first. divergences-inl.h explains the
// members.
#if defined(GAUSSKL_DIVERGENCE_SYMMETRIC_KL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_DIVERGENCE_SYMMETRIC_KL_INL_H
#undef GAUSSKL_DIVERGENCE_SYMMETRIC_KL_INL_H
#else
#define GAUSSKL_DIVERGENCE_SYMMETRIC_KL_INL_H
#endif

#include "divergence/term_parts-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

struct SymmetricKl {
  static constexpr std::array kDirections{Direction::kForward, Direction::kBackward};

  static constexpr bool kWeightIsOfQ = false;

  // The logarithms cancel, and the spread part is ½·(r − 1)²/r.
  template <class Form, class V>
  static HWY_INLINE TermParts<V> parts(V p, V q, Bits<V>& doubt) {
    const V half = splat<V>(0.5);
    if constexpr (Form::kLogarithmic) {
      const V x = Form::log_variance(hn::Abs(p - q));
      check_exponent(x + splat<V>(kLargestExponent<V> - Form::kLargestLogRatio), doubt);
      const V excess = PowerSplit<V>(x).half_expm1();
      const V inverse_ratio = half / (excess + half);
      const V larger = Form::weight(hn::Min(p, q), doubt);
      return {(excess + excess) * (excess * inverse_ratio),
              hn::MulAdd(larger, inverse_ratio, larger)};
    } else {
      if constexpr (Form::kVariancePower == 1) {
        // A variance that is too small shows as an infinite weight.
        raise_doubt(doubt, bits_of(p), bits_of(q));
      } else {
        Form::Trusted::check(p, q, doubt);
      }
      const V weight = Form::weight(p, doubt) + Form::weight(q, doubt);
      if constexpr (Form::kVariancePower == 2) {
        const V root = (p - q) * (half / p + half / q);
        return {root * (root + root), weight};
      } else {
        const V quarter = ((p - q) * (half / p)) * ((p - q) * (half / q));
        return {quarter + quarter, weight};
      }
    }
  }

  template <class Pair>
  static HWY_INLINE auto value(Pair&& pair) {
    const auto forward = pair.kl(Forward());
    return forward + pair.kl(Backward());
  }

  template <class Pair>
  static HWY_INLINE void gradient(Pair&& pair) {
    pair.add_kl_gradient(Forward());
    pair.add_kl_gradient(Backward());
  }
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
