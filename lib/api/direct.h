// The cheap case of a paired call: it checks a few pairs and hands them to a direct kernel.
// It never reports anything. What it does not recognise or trust is left for the planned path.
#pragma once

#include <atomic>
#include <bit>

#include "core/direct.h"
#include "core/float_mode.h"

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

// Whether some rows exist, and lie wholly before or after `count` results.
template <bool kSingle, class T>
[[gnu::always_inline]] inline bool are_apart(const gausskl_rows& rows, size_t count, size_t length,
                                             const T* out) {
  const size_t stride = kSingle ? 0 : static_cast<size_t>(rows.stride);
  const size_t written = count * sizeof(T) - 1;
  const uintptr_t past =
      reinterpret_cast<uintptr_t>(out) + written - reinterpret_cast<uintptr_t>(rows.data);
  // A long or negative stride takes the planned path, which looks for overflow.
  return rows.data != nullptr && stride <= INT32_MAX &&
         past >= (count - 1) * stride + length * sizeof(T) + written;
}

template <Divergence kDivergence, class T>
[[gnu::noinline]] bool try_kernel_slowly(const gausskl_pairs& pairs, T* out) {
  const DirectKey key = key_of<kDivergence>(pairs, pairs.count == 1);
  auto& known = known_kernels<T>[index_of(key)];
  DirectKernel<T> kernel = known.load(std::memory_order_relaxed);
  if (kernel == nullptr)
    known.store(kernel = choose_direct_kernel<T>(key), std::memory_order_relaxed);
  const DefaultFloatMode mode;
  return kernel(pairs, out);
}

// A kernel refuses a dim of 0, and any that is too large for these sums.
template <Divergence kDivergence, bool kSingle, class T>
[[gnu::always_inline]] inline bool try_kernel(const gausskl_pairs& pairs, T* out) {
  const size_t count = kSingle ? 1 : pairs.count;
  const size_t dim = pairs.dim;
  const auto p_form = static_cast<uint32_t>(pairs.p_form);
  const auto q_form = static_cast<uint32_t>(pairs.q_form);
  const auto can_read = [&](int32_t form, const gausskl_rows& mean, const gausskl_rows& spread)
                            __attribute__((always_inline)) {
                              if (form == GAUSSKL_STANDARD_NORMAL) [[unlikely]]
                                return true;
                              const size_t length = detail::spread_length(form, dim);
                              return (kSingle || count * length <= kMostDirectElements) &&
                                     are_apart<kSingle>(mean, count, dim, out) &&
                                     are_apart<kSingle>(spread, count, length, out);
                            };
  if ((p_form | q_form) >= kFormIds || count - 1 >= kMostDirectPairs ||
      !can_read(pairs.p_form, pairs.p_mean, pairs.p_spread) ||
      !can_read(pairs.q_form, pairs.q_mean, pairs.q_spread)) [[unlikely]]
    return false;
  const DirectKernel<T> kernel =
      known_kernels<T>[index_of(key_of<kDivergence>(pairs, kSingle))].load(
          std::memory_order_relaxed);
  if (kernel == nullptr || !DefaultFloatMode::is_set()) [[unlikely]]
    return try_kernel_slowly<kDivergence>(pairs, out);
  return kernel(pairs, out);
}

// Returns whether it wrote the values. `out` is not null.
template <Divergence kDivergence, class T>
[[gnu::always_inline]] inline bool try_direct(const gausskl_pairs& pairs, T* out) {
  return pairs.count == 1 ? try_kernel<kDivergence, true>(pairs, out)
                          : try_kernel<kDivergence, false>(pairs, out);
}

}  // namespace gausskl::impl
