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
    if (count > PTRDIFF_MAX / sizeof(T)) return false;
    data_.reset(static_cast<T*>(::operator new(count * sizeof(T), kAlignment, std::nothrow)));
    return data_ != nullptr;
  }

  [[nodiscard]] T* get() const { return data_.get(); }
  T& operator[](size_t i) const { return get()[i]; }

 private:
  static constexpr std::align_val_t kAlignment{kCacheLine};
  struct Release {
    void operator()(T* data) const { ::operator delete(data, kAlignment); }
  };
  std::unique_ptr<T, Release> data_;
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
