// The row loops of the rough tiers.
#include "core/isa.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "diagonal/rough_loops.cpp"
#include <hwy/foreach_target.h>

#include "diagonal/row_loop-inl.h"
#include "diagonal/validity-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {
namespace {

template <int32_t kForm, class V>
constexpr int32_t id_of(DiagonalForm<kForm, V> /*form*/) {
  return kForm;
}

// Reads the same point on both sides as the same standard normal.
template <class Tier, class Form, class S, class T>
struct PointReader : RunReader<Tier, Sharing::kNothing, S, T> {
  using V = Vec<T>;

  HWY_INLINE TermParts<V> parts(ptrdiff_t i, Bits<V>& doubt) const {
    const DomainTest<V> test(id_of(Form()));
    const V p = this->input(kSpreadP, i);
    const V q = this->input(kSpreadQ, i);
    const auto same = hn::And(hn::And(test.is_point(p), p == q), this->delta(i) == splat<V>(0));
    const V unit = splat<V>(Form::kUnit);
    return Tier::parts(hn::IfThenElse(same, unit, p), hn::IfThenElse(same, unit, q), doubt);
  }
};

template <class Tier, class Form, Sharing kSharing, class S, class T>
constexpr RowLoop<T> loop_past_points() {
  if constexpr (kSharing == Sharing::kStandard) return nullptr;
  return row_loop<Tier, Sharing::kNothing, S, T, PointReader<Tier, Form, S, T>>;
}

}  // namespace

template <class T>
RowTier<T> choose_rough_tier(const LoopKey& key) {
  return with_policies<T>(
      key.divergence, key.form, [&key]<class D, class Form>(D, Form) GAUSSKL_INLINE -> RowTier<T> {
        if constexpr (least_rough_length_of<D, T>(Form::kLogarithmic) != SIZE_MAX) {
          using Tier = typename D::template Rough<Form, Vec<T>>;
          return with_variant<T, D, Form>(
              key, []<class S>(auto sharing, std::type_identity<S>) -> RowTier<T> {
                return {row_loop<Tier, sharing, S, T>,
                        loop_past_points<Tier, Form, sharing, S, T>(),
                        column_loop<Tier, sharing, S, T>(),
                        hoist_loop<Tier, T>,
                        close_runs<Tier, sharing, S, T>,
                        Tier::kLogarithms};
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
