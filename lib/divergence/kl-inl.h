// KL(p‖q). divergences-inl.h explains the members.
#if defined(GAUSSKL_DIVERGENCE_KL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_DIVERGENCE_KL_INL_H
#undef GAUSSKL_DIVERGENCE_KL_INL_H
#else
#define GAUSSKL_DIVERGENCE_KL_INL_H
#endif

#include "divergence/rough_kl-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

struct Kl {
  static constexpr std::array kDirections{Direction::kForward};

  static constexpr bool kWeightIsOfQ = true;

  template <class Form, class V>
  using Rough = RoughKl<Form, V>;
  template <class T>
  static constexpr size_t least_rough_length(bool logarithmic) {
    return HWY_NAMESPACE::least_rough_length<T>(logarithmic);
  }

  template <class Form, class V>
  static HWY_INLINE V spread_part(V p, V q, Bits<V>& doubt) {
    return Form::gap(p, q, doubt);
  }
  template <class Form, class V>
  static HWY_INLINE TermParts<V> parts(V p, V q, Bits<V>& doubt) {
    return {Form::gap(p, q, doubt), Form::weight(q, doubt)};
  }

  template <class Pair>
  static HWY_INLINE auto value(Pair&& pair) {
    return pair.kl(Forward());
  }

  template <class Pair>
  static HWY_INLINE void gradient(Pair&& pair) {
    pair.add_kl_gradient(Forward());
  }
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
