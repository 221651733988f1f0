// The row loops of the exact tier.
#include "core/isa.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "diagonal/exact_loops.cpp"
#include <hwy/foreach_target.h>

#include "diagonal/row_loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {
template <class T>
RowTier<T> choose_exact_tier(const LoopKey& key) {
  return with_policies<T>(
      key.divergence, key.form, [&key]<class D, class Form>(D, Form) GAUSSKL_INLINE {
        return with_variant<T, D, Form>(
            key, []<class S>(auto sharing, std::type_identity<S>) -> RowTier<T> {
              if constexpr (std::is_same_v<S, T>) {
                using Tier = ExactTierFor<D, Form, sharing, Vec<T>>;
                return {row_loop<Tier, sharing, T, T>, nullptr, column_loop<Tier, sharing, T, T>(),
                        hoist_loop<ExactTier<D, Form, Vec<T>>, T>};
              } else {
                return {};
              }
            });
      });
}

template RowTier<float> choose_exact_tier<float>(const LoopKey&);
template RowTier<double> choose_exact_tier<double>(const LoopKey&);

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
