// Order statistics by vector comparisons.
#if defined(GAUSSKL_BANK_SELECT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_BANK_SELECT_INL_H
#undef GAUSSKL_BANK_SELECT_INL_H
#else
#define GAUSSKL_BANK_SELECT_INL_H
#endif

#include <bit>

#include "math/loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// Up to 64 numbers, in whole aligned vectors. NaN stands for a missing one.
template <class T>
class FewNumbers {
 public:
  static constexpr size_t kMost = 64;

  FewNumbers(const T* values, size_t count)
      : values_(values),
        count_(count),
        present_(where([](Vec<T> v) GAUSSKL_INLINE { return hn::Not(hn::IsNaN(v)); })) {}

  // The number with `rank` before it in order, or the largest. It is NaN if there is none.
  // This is quickselect on bit masks, whose steps do not branch.
  [[nodiscard]] T at_rank(size_t rank) const {
    T found = kNaN<T>;
    for (uint64_t left = present_; left != 0;) {
      const T pivot = values_[std::countr_zero(left)];
      const uint64_t below =
          where([&](Vec<T> v) GAUSSKL_INLINE { return v < splat<Vec<T>>(pivot); });
      const uint64_t above =
          where([&](Vec<T> v) GAUSSKL_INLINE { return v > splat<Vec<T>>(pivot); });
      const bool too_high = hwy::PopCount(below) > rank;
      found = too_high ? found : pivot;
      left &= too_high ? below : above;
    }
    return found;
  }

  [[nodiscard]] T quantile_or(double share, T fallback) const {
    const auto rank = static_cast<size_t>(share * static_cast<double>(hwy::PopCount(present_)));
    return present_ != 0 ? at_rank(rank) : fallback;
  }

 private:
  template <class Test>
  [[nodiscard]] HWY_INLINE uint64_t where(Test test) const {
    uint64_t bits = 0;
    for (size_t i = 0; i < count_; i += kLanes<T>)
      bits |= hn::BitsFromMask(Tag<T>(), test(hn::Load(Tag<T>(), values_ + i))) << i;
    return bits;
  }

  const T* values_;
  size_t count_;
  uint64_t present_;
};

// A number that k of the values do not exceed, and few more: the k-th among the least of each of 2k
// groups, for which `spare` has room. NaN is left out, and pads the values to whole vectors.
template <class T>
HWY_INLINE T bar_for_least(const T* values, size_t count, size_t k, T* spare) {
  const Tag<T> d;
  const size_t groups = round_up(k == 1 ? 1 : 2 * k, kLanes<T>);
  for (size_t group = 0; group < groups; group += kLanes<T>) {
    Vec<T> least = hn::Inf(d);
    for (size_t i = group; i < count; i += groups) {
      const Vec<T> value = hn::Load(d, values + i);
      least = hn::IfThenElse(value < least, value, least);
    }
    if (k == 1) return hn::ReduceMin(d, least);
    put(spare + group, least);
  }
  if (groups <= FewNumbers<T>::kMost) return FewNumbers<T>(spare, groups).at_rank(k - 1);
  std::nth_element(spare, spare + k - 1, spare + groups);
  return spare[k - 1];
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
