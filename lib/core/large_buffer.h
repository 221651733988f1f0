// Heap memory that may be large.
#pragma once

#include <sys/mman.h>

#include "core/buffer.h"

namespace gausskl::impl {

// Huge pages make a large buffer several times faster to fill, and faster to scan.
template <class T>
[[nodiscard]] bool allocate_large(Buffer<T>& buffer, size_t count) {
  if (!buffer.allocate(count)) return false;
#ifdef MADV_HUGEPAGE
  constexpr size_t kHugePage = size_t{2} << 20;
  size_t bytes = count * sizeof(T);
  void* first = buffer.get();
  if (std::align(kHugePage, kHugePage, first, bytes) != nullptr) {
    madvise(first, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
#endif
  return true;
}

}  // namespace gausskl::impl
