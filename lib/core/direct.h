// What the kernels for small calls have in common. They read the caller's rows with no plan.
#pragma once

#include <gausskl/direct.hpp>

#include "core/batch.h"

namespace gausskl::impl {

using detail::kMostDirectElements;
using detail::kMostDirectPairs;

// Dims from here up share a kernel.
inline constexpr size_t kLargestKeyedDim = 33;

// All that the choice of a kernel depends on.
struct DirectKey {
  Divergence divergence;
  int32_t p_form;
  int32_t q_form;  // may be the standard normal, whose rows must not be read
  size_t dim;      // at most kLargestKeyedDim
  bool single;     // whether the count is 1
};

// Writes to `out` the bits that a large batch would give. It returns false, and may leave anything
// there, if it cannot vouch for every pair or expects a plan to be faster. The arguments are
// checked and within the limits above, and the floating-point mode is the default.
template <class T>
using DirectKernel = bool (*)(const gausskl_pairs& pairs, T* out);

}  // namespace gausskl::impl
