// The cheap case of a paired call: it checks a few pairs and hands them to a direct kernel.
// It never reports anything. What it does not recognise or trust is left for the planned path.
#pragma once

#include <atomic>
#include <bit>
#include <utility>

#include "core/direct.h"

namespace gausskl::impl {

inline constexpr size_t kFormIds =
    std::bit_ceil(static_cast<size_t>(std::ranges::max(forms, {}, &FormInfo::id).id) + 1);

inline constexpr uint8_t kDivergenceCount = 2;

constexpr size_t index_of(const DirectKey& key) {
  const size_t call = 2 * static_cast<size_t>(key.divergence) + size_t{key.single};
  const auto forms_index =
      static_cast<uint32_t>(key.p_form) * kFormIds + static_cast<uint32_t>(key.q_form);
  return (call * (kLargestKeyedDim + 1) + key.dim) * kFormIds * kFormIds + forms_index;
}

// The kernel for each key that has been met. Pages that no call touches cost nothing.
template <class T>
[[gnu::visibility("hidden")]] inline constinit std::array<
    std::atomic<DirectKernel<T>>, index_of({Divergence{kDivergenceCount}, 0, 0, 0, false})>
    known_kernels{};

template <Divergence kDivergence>
[[gnu::always_inline]] inline DirectKey key_of(const gausskl_pairs& pairs, bool single) {
  static_assert(static_cast<size_t>(kDivergence) < kDivergenceCount);
  return {kDivergence, pairs.p_form, pairs.q_form, std::min(pairs.dim, kLargestKeyedDim), single};
}

// It is never null. Any form below kFormIds will do.
template <class T>
[[gnu::cold]] DirectKernel<T> choose_direct_kernel(const DirectKey& key);

// For gausskl-bench, which changes the instruction set.
void forget_direct_kernels();

// Whether some rows exist, and lie wholly before or after the results, unless `out` is null.
template <bool kSingle, class T>
[[gnu::always_inline]] inline bool are_apart(const gausskl_rows& rows, size_t count, size_t length,
                                             const T* out) {
  if (rows.data == nullptr) [[unlikely]]
    return false;
  const size_t stride = kSingle ? 0 : static_cast<size_t>(rows.stride);
  // A long or negative stride takes the planned path, which looks for overflow.
  if (stride > INT32_MAX) [[unlikely]]
    return false;
  if (out == nullptr) return true;
  const size_t written = count * sizeof(T) - 1;
  const uintptr_t past =
      reinterpret_cast<uintptr_t>(out) + written - reinterpret_cast<uintptr_t>(rows.data);
  return past >= (count - 1) * stride + length * sizeof(T) + written;
}

// A kernel refuses a dim of 0, and any that is large enough to overflow here.
template <bool kSingle, class T>
[[gnu::always_inline]] inline bool can_read(const gausskl_pairs& pairs, const T* out) {
  const size_t count = kSingle ? 1 : pairs.count;
  const size_t dim = pairs.dim;
  const auto side = [&](size_t length, const gausskl_rows& mean, const gausskl_rows& spread)
                        __attribute__((always_inline)) {
                          return (kSingle || count * length <= kMostDirectElements) &&
                                 are_apart<kSingle>(mean, count, dim, out) &&
                                 are_apart<kSingle>(spread, count, length, out);
                        };
  if (static_cast<uint32_t>(pairs.p_form | pairs.q_form) >= kFormIds ||
      count - 1 >= kMostDirectPairs) [[unlikely]]
    return false;
  size_t length = detail::spread_length(pairs.p_form, dim);
  if (pairs.p_form != GAUSSKL_STANDARD_NORMAL && !side(length, pairs.p_mean, pairs.p_spread))
      [[unlikely]]
    return false;
  if (pairs.q_form != pairs.p_form) {
    if (pairs.q_form == GAUSSKL_STANDARD_NORMAL) return true;
    length = detail::spread_length(pairs.q_form, dim);
  }
  return side(length, pairs.q_mean, pairs.q_spread);
}

template <Divergence kDivergence, class T>
[[gnu::noinline]] bool with_new_kernel(const gausskl_pairs& pairs, T* out) {
  const DirectKey key = key_of<kDivergence>(pairs, pairs.count == 1);
  const DirectKernel<T> kernel = choose_direct_kernel<T>(key);
  known_kernels<T>[index_of(key)].store(kernel, std::memory_order_relaxed);
  return kernel(pairs, out);
}

// Returns whether it wrote the values. The floating-point mode is the default. Only
// the caller's own `out` can overlap an input.
template <Divergence kDivergence, bool kSingle, class T>
[[gnu::always_inline]] inline bool try_kernel(const gausskl_pairs& pairs, T* out, bool is_callers) {
  if (out == nullptr) std::unreachable();
  if (!can_read<kSingle>(pairs, is_callers ? out : nullptr)) [[unlikely]]
    return false;
  const DirectKernel<T> kernel =
      known_kernels<T>[index_of(key_of<kDivergence>(pairs, kSingle))].load(
          std::memory_order_relaxed);
  if (kernel == nullptr) [[unlikely]]
    return with_new_kernel<kDivergence>(pairs, out);
  return kernel(pairs, out);
}

}  // namespace gausskl::impl
