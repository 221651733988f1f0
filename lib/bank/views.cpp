#include "bank/views.h"

#include "core/isa.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bank/views.cpp"
#include <hwy/foreach_target.h>

#include "math/staging-inl.h"

#if HWY_ONCE
namespace gausskl::impl {
namespace {

constexpr size_t kMostCopiedBytes = size_t{4} << 20;

// Each array starts at a cache line, and has the vector of slack that staging needs.
template <class T>
size_t room_for(size_t elements) {
  return round_up(elements, kCacheLine / sizeof(T)) + kCacheLine / sizeof(T);
}

}  // namespace

template <class T>
bool PackedRun<T>::allocate(size_t most) {
  if (!is_scattered(source_)) return true;
  const size_t size = room_for<T>(most * source_.dim) + room_for<T>(most * source_.spread_length());
  return size > kMostCopiedBytes / sizeof(T) || copy_.allocate(size);
}

template <class T>
void PackedRun<T>::load(Range rows) {
  T* next = copy_.get();
  if (next == nullptr) return;
  const auto pack = [&](const Rows& from, size_t length) -> Rows {
    if (from.is_constant()) return from;
    const Range copied = from.is_fixed() ? Range{0, 1} : rows;
    T* to = std::exchange(next, next + room_for<T>(copied.size() * length));
    GAUSSKL_DISPATCH(stage_rows<T>)(from, copied, {0, length}, to, false);
    return {.data = reinterpret_cast<const std::byte*>(to),
            .stride = from.is_fixed() ? 0 : static_cast<ptrdiff_t>(length * sizeof(T)),
            .type = kTypeOf<T>};
  };
  view_.mean = pack(source_.mean, source_.dim);
  view_.spread = pack(source_.spread, source_.spread_length());
  view_.count = rows.size();
  first_ = rows.begin;
}

template class PackedRun<float>;
template class PackedRun<double>;

}  // namespace gausskl::impl
#endif
