// What the diagonal loops are given to read.
#if defined(GAUSSKL_DIAGONAL_RUNS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_DIAGONAL_RUNS_INL_H
#undef GAUSSKL_DIAGONAL_RUNS_INL_H
#else
#define GAUSSKL_DIAGONAL_RUNS_INL_H
#endif

#include "math/loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

using Addresses = std::array<const std::byte*, kInputCount>;

// Evenly spaced runs of one array.
struct Stream {
  const std::byte* first;
  ptrdiff_t stride;

  [[nodiscard]] const std::byte* at(size_t run) const {
    return first + static_cast<ptrdiff_t>(run) * stride;
  }
};

// Runs of elements of each input, each at least one vector long.
struct Runs {
  std::array<Stream, kInputCount> streams;
  const Addresses* listed;  // if not null, each run's addresses, in place of the streams'
  size_t count;
  size_t length;
  size_t ahead;  // how far to prefetch, or 0

  [[nodiscard]] HWY_INLINE const std::byte* at(size_t run, size_t input) const {
    return listed != nullptr ? listed[run][input] : streams[input].at(run);
  }
  [[nodiscard]] HWY_INLINE Addresses at(size_t run) const {
    if (listed != nullptr) return listed[run];
    return {streams[0].at(run), streams[1].at(run), streams[2].at(run), streams[3].at(run)};
  }
};

// Nearer or further is slower from main memory.
inline constexpr size_t kPrefetchBytes = 2304;

// Calls body(i) on the start of each vector of a run. The last may overlap the one before.
template <class T, class Body>
HWY_INLINE void each_vector(size_t length, Body body) {
  const size_t last = length - kLanes<T>;
  for (size_t i = 0;; i = std::min(i + kLanes<T>, last)) {
    body(i);
    if (i == last) return;
  }
}

template <class T>
HWY_INLINE Vec<T> vector_at(const std::byte* run, size_t i) {
  return in_register(load<T>(Tag<T>(), run + i * sizeof(T)));
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
