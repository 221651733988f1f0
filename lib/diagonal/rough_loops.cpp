// The row loops of the rough tiers.
#include "core/isa.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "diagonal/rough_loops.cpp"
#include <hwy/foreach_target.h>

#include "diagonal/row_loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {
template <class T>
RowTier<T> choose_rough_tier(LoopKey key) {
  return with_policies<T>(
      key.divergence, key.form, [key]<class D, class Form>(D, Form) GAUSSKL_INLINE -> RowTier<T> {
        if constexpr (HasRoughTier<D>) {
          using Tier = typename D::template Rough<Form, Vec<T>>;
          return with_variant<T, D, Form>(
              key, []<class S>(auto sharing, std::type_identity<S>) -> RowTier<T> {
                return {row_loop<Tier, sharing, S, T>, hoist_loop<Tier, T>, Tier::kLogarithms};
              });
        } else {
          return {};
        }
      });
}

template RowTier<float> choose_rough_tier<float>(LoopKey);
template RowTier<double> choose_rough_tier<double>(LoopKey);

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
