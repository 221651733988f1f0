// Loads and stores of less than a vector, which do not wait for the caller's neighbouring arrays.
#if defined(GAUSSKL_MATH_FEW_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_MATH_FEW_INL_H
#undef GAUSSKL_MATH_FEW_INL_H
#else
#define GAUSSKL_MATH_FEW_INL_H
#endif

#include <utility>

#include "math/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// The first `count` elements, which are at most kMost, and zeros. A masked load waits for any store
// within its vector's reach, so it is no wider than it must be.
template <size_t kMost, class T>
HWY_INLINE Vec<T> load_few(const std::byte* from, size_t count) {
  const hn::CappedTag<T, kMost> narrow;
  return hn::ZeroExtendResizeBitCast(
      Tag<T>(), narrow,
      kMost <= 2 && kMost == count ? load<T>(narrow, from) : load_first<T>(narrow, from, count));
}

// Calls body(kMost) with the narrowest vector that holds `count` elements.
template <class T, size_t kMost = kLanes<T>, class Body>
HWY_INLINE auto with_width(size_t count, Body body) {
  if constexpr (kMost * sizeof(T) > 16) {
    if (count <= kMost / 2) return with_width<T, kMost / 2>(count, body);
  }
  if (count > kMost) std::unreachable();
  return body(std::integral_constant<size_t, kMost>());
}

template <class T>
HWY_INLINE Vec<T> load_any_few(const std::byte* from, size_t count) {
  return with_width<T>(count,
                       [&](auto width) GAUSSKL_INLINE { return load_few<width, T>(from, count); });
}

// Likewise a masked store would hold up the loads of whatever lies beside `out`.
template <class V, class T>
HWY_INLINE void store_few(V v, size_t count, T* out) {
  const hn::DFromV<V> d;
  constexpr size_t N = hn::MaxLanes(d);
  if (count == N) return hn::StoreU(v, d, out);
  if constexpr (N > 1) {
    const hn::Half<decltype(d)> half;
    auto rest = hn::LowerHalf(half, v);
    if (count > N / 2) {
      hn::StoreU(rest, half, std::exchange(out, out + N / 2));
      rest = hn::UpperHalf(half, v);
      count -= N / 2;
    }
    store_few(rest, count, out);
  }
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
