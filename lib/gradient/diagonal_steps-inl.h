// The steps that the kernels for diagonal derivatives share.
#if defined(GAUSSKL_GRADIENT_DIAGONAL_STEPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_GRADIENT_DIAGONAL_STEPS_INL_H
#undef GAUSSKL_GRADIENT_DIAGONAL_STEPS_INL_H
#else
#define GAUSSKL_GRADIENT_DIAGONAL_STEPS_INL_H
#endif

#include "diagonal/loops-inl.h"
#include "gradient/tile_delivery-inl.h"
#include "math/few-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// Repeats each row's one element for every column.
inline Rows along_rows(Rows array, gausskl_strides& strides) {
  strides = array.strides != nullptr ? *array.strides : gausskl_strides{};
  strides.element = 0;
  array.strides = &strides;
  array.scattered = true;
  return array;
}

// Gives each element its row's number. `out` needs a vector of slack.
template <class T>
HWY_NOINLINE void spread_over_rows(const std::byte* first, ptrdiff_t stride, size_t rows,
                                   size_t dim, T* HWY_RESTRICT out) {
  constexpr size_t N = kLanes<T>;
  const auto each_row = [&](auto d, size_t stores) GAUSSKL_INLINE {
    for (size_t row = 0; row < rows; ++row, first += stride, out += dim) {
      const auto weight = hn::Set(d, read<T>(first));
      loop<false>(0, stores, 1,
                  [&](size_t i) GAUSSKL_INLINE { hn::StoreU(weight, d, out + i * N); });
    }
  };
  if (dim > N || rows * dim < N) return each_row(Tag<T>(), divide_up(dim, N));
  with_width<T>(dim, [&](auto width) GAUSSKL_INLINE { each_row(hn::CappedTag<T, width>(), 1); });
}

// Calls body(divergence, form, standard, converts) with the constants of the loops for some pairs.
template <class T, class Body>
HWY_INLINE auto with_loop_variant(const Pairs& pairs, int32_t form, Body body) {
  return with_policies<T>(
      pairs.divergence, form, [&]<class D, class Form>(D divergence, Form policy) GAUSSKL_INLINE {
        const auto with = [&](auto converts) GAUSSKL_INLINE {
          return pairs.q.is_standard
                     ? body(divergence, policy, std::bool_constant<D::kWeightIsOfQ>(), converts)
                     : body(divergence, policy, std::false_type(), converts);
        };
        // Only variances are converted to.
        using MayConvert = std::bool_constant<!Form::kLogarithmic && Form::kVariancePower == 1>;
        return pairs.p.form != form || pairs.q.form != form ? with(MayConvert())
                                                            : with(std::false_type());
      });
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
