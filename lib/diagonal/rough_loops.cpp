// The row loops of the rough tiers.
#include "core/isa.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "diagonal/rough_loops.cpp"
#include <hwy/foreach_target.h>

#include "diagonal/row_loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {
template <class T>
RowTier<T> choose_rough_tier(const LoopKey& key) {
  return with_policies<T>(
      key.divergence, key.form, [&key]<class D, class Form>(D, Form) GAUSSKL_INLINE -> RowTier<T> {
        if constexpr (least_rough_length_of<D, T>(Form::kLogarithmic) != SIZE_MAX) {
          using Tier = typename D::template Rough<Form, Vec<T>>;
          return with_variant<T, D, Form>(
              key, []<class S>(auto sharing, std::type_identity<S>) -> RowTier<T> {
                return {row_loop<Tier, sharing, S, T>, column_loop<Tier, sharing, S, T>(),
                        hoist_loop<Tier, T>, close_runs<Tier, sharing, S, T>, Tier::kLogarithms};
              });
        } else {
          return {};
        }
      });
}

template RowTier<float> choose_rough_tier<float>(const LoopKey&);
template RowTier<double> choose_rough_tier<double>(const LoopKey&);

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
