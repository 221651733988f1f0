// Shields a computation from the host's floating-point control state.
#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace gausskl::impl {

// While it lives, this thread rounds to nearest, keeps subnormals and traps nothing. Threads of one
// host often differ in flush-to-zero, which would make results depend on who computed them.
// It only reads in the usual case; <cfenv> takes longer than a whole small call.
class DefaultFloatMode {
 public:
  DefaultFloatMode() : found_(get()) {
    if (differs()) set(kDefault);
  }
  ~DefaultFloatMode() {
    if (differs()) set(found_);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

 private:
#if defined(__x86_64__)
  // MXCSR, and above it the x87 control word, which governs long double.
  static constexpr uint64_t kDefault = 0x037F'0000'1F80;
  static constexpr uint64_t kStatusFlags = 0x3F;
  static uint64_t get() {
    uint16_t x87 = 0;
    asm volatile("fnstcw %0" : "=m"(x87));
    return uint64_t{x87} << 32 | _mm_getcsr();
  }
  static void set(uint64_t mode) {
    const auto x87 = static_cast<uint16_t>(mode >> 32);
    // An x87 flag left standing would trap as soon as it was unmasked.
    asm volatile("fnclex; fldcw %0" : : "m"(x87) : "memory");
    _mm_setcsr(static_cast<unsigned>(mode));
  }
#elif defined(__aarch64__)
  static constexpr uint64_t kDefault = 0;
  static constexpr uint64_t kStatusFlags = 0;
  static uint64_t get() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void set(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
#error "gausskl supports x86-64 and AArch64"
#endif

  [[nodiscard]] bool differs() const { return (found_ & ~kStatusFlags) != kDefault; }

  uint64_t found_;
};

}  // namespace gausskl::impl
