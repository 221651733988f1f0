// The rules of validity.h, on vectors.
#if defined(GAUSSKL_DIAGONAL_VALIDITY_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_DIAGONAL_VALIDITY_INL_H
#undef GAUSSKL_DIAGONAL_VALIDITY_INL_H
#else
#define GAUSSKL_DIAGONAL_VALIDITY_INL_H
#endif

#include "diagonal/validity.h"
#include "math/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

template <class V>
class DomainTest {
 public:
  explicit HWY_INLINE DomainTest(Domain<hn::TFromV<V>> domain)
      : lowest_(splat<V>(domain.lowest)),
        highest_(splat<V>(domain.highest)),
        point_(splat<V>(domain.point)) {}
  explicit HWY_INLINE DomainTest(int32_t form)
      : DomainTest(domain_of<hn::TFromV<V>>(form_info(form))) {}

  [[nodiscard]] HWY_INLINE MaskOf<V> is_valid(V mean, V spread) const {
    // The product turns an infinite mean into NaN.
    const V tested = hn::MulAdd(mean, splat<V>(0), spread);
    return hn::Min(hn::Max(spread, lowest_), highest_) == tested;
  }
  [[nodiscard]] HWY_INLINE MaskOf<V> is_point(V spread) const { return spread == point_; }

 private:
  V lowest_;
  V highest_;
  V point_;
};

// Gives a point the other side's spread, or both the standard one. A formula that then trusts the
// two has shown the rest of the element to be valid.
template <class Form, class V>
HWY_INLINE std::array<V, 2> without_points(const std::array<MaskOf<V>, 2>& points, V p, V q) {
  q = hn::IfThenElse(points[1], hn::IfThenElse(points[0], splat<V>(Form::kUnit), p), q);
  return {hn::IfThenElse(points[0], q, p), q};
}

// For each of `rows`, from marks[0]: NaN if either Gaussian is invalid in `columns`, and else
// finite.
template <class T>
void mark_pairs(const Pairs& pairs, Range rows, Range columns, T* marks);

// Reports the rows whose mark or value is NaN, with a cause from `columns`.
template <class T>
void report_nan_rows(const Pairs& pairs, Range rows, Range columns, const T* values,
                     Report& report);

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
