// Loops whose unrolling the caller decides.
#if defined(GAUSSKL_MATH_LOOPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_MATH_LOOPS_INL_H
#undef GAUSSKL_MATH_LOOPS_INL_H
#else
#define GAUSSKL_MATH_LOOPS_INL_H
#endif

#include "math/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

template <bool kUnrolled, class Body>
HWY_INLINE void loop(size_t begin, size_t end, size_t step, Body body) {
  if constexpr (kUnrolled) {
    GAUSSKL_UNROLL
    for (size_t i = begin; i < end; i += step) body(i);
  } else {
#pragma GCC unroll 1
    for (size_t i = begin; i < end; i += step) body(i);
  }
}

// Keeps GCC from giving each unrolled use of an address a register, and then spilling them.
template <class T>
HWY_INLINE T opaque(T address) {
  asm("" : "+r"(address));
  return address;
}

template <size_t kCount, class Body>
HWY_INLINE void repeat(Body body) {
  loop<true>(0, kCount, 1, body);
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
