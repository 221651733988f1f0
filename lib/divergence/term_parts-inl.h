// What the divergence policies share.
#if defined(GAUSSKL_DIVERGENCE_TERM_PARTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_DIVERGENCE_TERM_PARTS_INL_H
#undef GAUSSKL_DIVERGENCE_TERM_PARTS_INL_H
#else
#define GAUSSKL_DIVERGENCE_TERM_PARTS_INL_H
#endif

#include "diagonal/forms-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// A diagonal term is spread + weight·(mean_p − mean_q)². Neither part depends on the means.
template <class V>
struct TermParts {
  V spread;
  V weight;
};

template <class V>
HWY_INLINE V term_of(TermParts<V> parts, V delta) {
  // In this order, because delta² may underflow or overflow where the term does not.
  return hn::MulAdd(delta * parts.weight, delta, parts.spread);
}

// A Direction that is known when compiling. It converts to the enum.
using Forward = std::integral_constant<Direction, Direction::kForward>;
using Backward = std::integral_constant<Direction, Direction::kBackward>;

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
