// Finds the policy of a Divergence. A policy has:
//
//   parts        its diagonal term's parts, for two trusted spreads of a form that compares exactly
//   kWeightIsOfQ if so, the weight is the form's own for q, and the other part is `spread_part`
//   Rough        optionally, a rough tier for rows from `least_rough_length`
//   value        its formula, in the primitives of any kernel's pair: full, careful or wide
//   gradient     likewise
//   kDirections  the KL divergences whose features a bank joins for it
#if defined(GAUSSKL_DIVERGENCE_DIVERGENCES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_DIVERGENCE_DIVERGENCES_INL_H
#undef GAUSSKL_DIVERGENCE_DIVERGENCES_INL_H
#else
#define GAUSSKL_DIVERGENCE_DIVERGENCES_INL_H
#endif

#include "divergence/kl-inl.h"
#include "divergence/symmetric_kl-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

template <class D>
concept HasRoughTier = requires { D::template least_rough_length<float>(false); };

template <class D, class T>
constexpr size_t least_rough_length_of(bool logarithmic) {
  if constexpr (HasRoughTier<D>) return D::template least_rough_length<T>(logarithmic);
  return SIZE_MAX;
}

// Calls body(policy).
template <class Body>
HWY_INLINE auto with_divergence(Divergence divergence, Body body) {
  switch (divergence) {
    case Divergence::kKl:
      return body(Kl());
    case Divergence::kSymmetricKl:
      return body(SymmetricKl());
  }
  std::unreachable();
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
