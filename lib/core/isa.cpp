#include "core/isa.h"

#include <gausskl/gausskl.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/isa.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

namespace gausskl::impl::HWY_NAMESPACE {
namespace {

// Compiled like the kernels, so the name is that of the code that really runs.
const char* target_name() {
  if (HWY_TARGET == HWY_AVX3) return "avx512";
  if (HWY_TARGET == HWY_AVX2) return "avx2";
  return (HWY_TARGET & HWY_ALL_NEON) != 0 ? "neon" : "baseline";
}

}  // namespace
}  // namespace gausskl::impl::HWY_NAMESPACE

#if HWY_ONCE
namespace gausskl::impl {
namespace {

// hwy::SupportedTargets() would reset a host's own choice of target.
Isa best_isa() {
#if HWY_ARCH_X86
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi2")) {
    const bool avx512 = __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512cd");
    return avx512 ? Isa::avx512 : Isa::avx2;
  }
#endif
  return Isa::baseline;
}

Isa requested_cap() {
  const char* text = std::getenv("GAUSSKL_ISA");
  const std::string_view name = text != nullptr ? text : "";
  if (name == "avx2") return Isa::avx2;
  return name == "baseline" || name == "neon" ? Isa::baseline : Isa::avx512;
}

}  // namespace

Isa detect_isa() { return std::max(best_isa(), requested_cap()); }

}  // namespace gausskl::impl

const char* gausskl_active_isa() {
  using namespace gausskl::impl;
  return GAUSSKL_DISPATCH(target_name)();
}
#endif
