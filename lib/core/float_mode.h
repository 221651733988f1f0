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

  static bool is_set() { return is_default(get()); }

 private:
#if defined(__x86_64__)
  static constexpr uint64_t kDefault = 0x1F80;
  static constexpr uint64_t kStatusFlags = 0x3F;
  static uint64_t get() { return _mm_getcsr(); }
  static void set(uint64_t mode) {
    const auto control = static_cast<uint32_t>(mode);
    // The clobber keeps the call's loads and stores, and so its arithmetic, between the two
    // changes.
    asm volatile("ldmxcsr %0" : : "m"(control) : "memory");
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

  static bool is_default(uint64_t mode) { return (mode & ~kStatusFlags) == kDefault; }
  [[nodiscard]] bool differs() const { return !is_default(found_); }

  uint64_t found_;
};

}  // namespace gausskl::impl
