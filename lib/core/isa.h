// Chooses the instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gausskl::impl {

// Best first. On Arm the baseline is NEON.
enum class Isa : uint8_t { avx512, avx2, baseline };

Isa detect_isa();

// Only gausskl-bench, which links these objects directly, ever assigns to it.
inline Isa& active_isa() {
  static Isa isa = detect_isa();
  return isa;
}

template <class Function>
Function* for_active_isa(Function* avx512, Function* avx2, Function* baseline) {
  const Isa isa = active_isa();
  Function* chosen = isa == Isa::avx512 ? avx512 : isa == Isa::avx2 ? avx2 : baseline;
  // A build for a newer baseline compiles nothing below it.
  return chosen != nullptr ? chosen : baseline;
}

}  // namespace gausskl::impl

// The active target's copy of a function. HWY_DYNAMIC_DISPATCH is not used because its choice is
// process-wide: a host that also uses Highway would change ours, and GAUSSKL_ISA would change its.
#define GAUSSKL_DISPATCH(function)                                          \
  ::gausskl::impl::for_active_isa<decltype(HWY_STATIC_DISPATCH(function))>( \
      HWY_CHOOSE_AVX3(function), HWY_CHOOSE_AVX2(function), &HWY_STATIC_DISPATCH(function))
