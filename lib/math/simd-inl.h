// Vector types, and loads from each storage type.
#if defined(GAUSSKL_MATH_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_MATH_SIMD_INL_H
#undef GAUSSKL_MATH_SIMD_INL_H
#else
#define GAUSSKL_MATH_SIMD_INL_H
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>
#include <algorithm>
#include <utility>

#include "core/batch.h"
#include "core/buffer.h"
#include "math/scalar.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Lambdas do not inherit the target of the function around them. With a sanitizer, forcing them
// all inline takes the compiler more than 10 GB.
#undef GAUSSKL_INLINE
#if HWY_IS_ASAN || HWY_IS_TSAN
#define GAUSSKL_INLINE HWY_ATTR
#else
#define GAUSSKL_INLINE HWY_ATTR __attribute__((always_inline))
#endif

// Unrolls a loop whose count is known once it is inlined. Clang takes GCC's pragma as an order to
// unroll at once, with a remainder. Unrolled code takes minutes to compile with a sanitizer.
#undef GAUSSKL_UNROLL
#if HWY_IS_ASAN || HWY_IS_TSAN
#define GAUSSKL_UNROLL
#elif HWY_COMPILER_CLANG
#define GAUSSKL_UNROLL _Pragma("clang loop unroll(full)")
#else
#define GAUSSKL_UNROLL _Pragma("GCC unroll 16")
#endif

template <class T>
using Tag = hn::ScalableTag<T>;
template <class T>
using Vec = hn::Vec<Tag<T>>;
template <class T>
inline constexpr size_t kLanes = hn::MaxLanes(Tag<T>());

template <class V>
using MaskOf = hn::Mask<hn::DFromV<V>>;
template <class V>
using Bits = hn::Vec<hn::RebindToUnsigned<hn::DFromV<V>>>;

template <class V>
HWY_INLINE Bits<V> bits_of(V v) {
  return hn::BitCast(hn::DFromV<Bits<V>>(), v);
}
template <class V>
HWY_INLINE V from_bits(Bits<V> bits) {
  return hn::BitCast(hn::DFromV<V>(), bits);
}
template <class V, class Number>
HWY_INLINE V splat(Number value) {
  return hn::Set(hn::DFromV<V>(), static_cast<hn::TFromV<V>>(value));
}

// Stores to an aligned address.
template <class V, class T>
HWY_INLINE void put(T* to, V value) {
  hn::Store(value, hn::DFromV<V>(), to);
}

template <class D, class V>
HWY_INLINE hn::Vec<D> widen(D d, V stored) {
  using S = hn::TFromV<V>;
  if constexpr (std::is_same_v<S, hn::TFromD<D>>) {
    return stored;
  } else if constexpr (sizeof(S) * 2 != sizeof(hn::TFromD<D>)) {
    return hn::PromoteTo(d, widen(hn::Rebind<float, D>(), stored));
  } else if constexpr (std::is_same_v<S, hwy::float16_t> && HWY_TARGET == HWY_SSE2) {
    // Without F16C, Highway reads infinities and NaNs as numbers from 65536 up.
    const auto value = hn::PromoteTo(d, stored);
    return hn::Or(value, hn::IfThenElseZero(hn::Abs(value) >= hn::Set(d, 65536), hn::Inf(d)));
  } else {
    return hn::PromoteTo(d, stored);
  }
}

// A vector of elements stored as S, from any address.
template <class S, class D>
HWY_INLINE hn::Vec<D> load(D d, const void* from) {
  return widen(d, hn::LoadU(hn::Rebind<S, D>(), static_cast<const S*>(from)));
}

// GCC folds a load into every instruction that uses it, and misaligned ones cost double each time.
template <class V>
HWY_INLINE V in_register(V v) {
#if HWY_ARCH_X86
  asm("" : "+v"(v.raw));
#endif
  return v;
}

// Reads only the first `count` elements. The other lanes are zero.
template <class S, class D>
HWY_INLINE hn::Vec<D> load_first(D d, const void* from, size_t count) {
  const hn::Rebind<S, D> stored;
  const hn::RebindToUnsigned<decltype(stored)> raw;
  const auto* elements = static_cast<const hn::TFromD<decltype(raw)>*>(from);
  return widen(d, hn::BitCast(stored, hn::LoadN(raw, elements, count)));
}

// Calls body(std::type_identity<S>) with the type S that a gausskl_type names. Doubles are never
// computed as floats, so that copy of the body is not compiled.
template <class T, class Body>
HWY_INLINE auto with_storage(int32_t type, Body body) {
  if constexpr (std::is_same_v<T, double>) {
    if (type == GAUSSKL_FLOAT64) return body(std::type_identity<double>());
  }
  if (type == GAUSSKL_FLOAT16) return body(std::type_identity<hwy::float16_t>());
  if (type == GAUSSKL_BFLOAT16) return body(std::type_identity<hwy::bfloat16_t>());
  return body(std::type_identity<float>());
}

// Asks for memory that may lie past the array, where pointer arithmetic would be undefined.
HWY_INLINE void prefetch(const void* at, size_t ahead) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(at) + ahead));
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
