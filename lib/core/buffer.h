// Heap memory that reports failure in place of throwing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>

namespace gausskl::impl {

inline constexpr size_t kCacheLine = 64;

// Uninitialised, cache-line aligned storage for trivial types.
template <class T>
class Buffer {
 public:
  [[nodiscard]] bool allocate(size_t count) {
    if (count > (PTRDIFF_MAX - kCacheLine) / sizeof(T)) return false;
    // glibc's aligned allocation seldom reuses a large block, and so faults its pages in anew.
    block_.reset(::operator new(count * sizeof(T) + kCacheLine - 1, std::nothrow));
    return block_ != nullptr;
  }

  [[nodiscard]] T* get() const {
    const size_t skipped = -reinterpret_cast<uintptr_t>(block_.get()) % kCacheLine;
    return reinterpret_cast<T*>(static_cast<std::byte*>(block_.get()) + skipped);
  }
  T& operator[](size_t i) const { return get()[i]; }

 private:
  struct Release {
    void operator()(void* block) const { ::operator delete(block); }
  };
  std::unique_ptr<void, Release> block_;
};

// On the stack up to kOnStack elements. get() is null if memory ran out.
template <class T, size_t kOnStack>
class SmallBuffer {
 public:
  explicit SmallBuffer(size_t count) {
    if (count > kOnStack) data_ = heap_.allocate(count) ? heap_.get() : nullptr;
  }

  [[nodiscard]] T* get() const { return data_; }

 private:
  alignas(kCacheLine) T stack_[kOnStack];
  Buffer<T> heap_;
  T* data_ = stack_;
};

}  // namespace gausskl::impl
