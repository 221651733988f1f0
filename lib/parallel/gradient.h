// Divides a gradient among threads, and sums it over broadcast inputs in a fixed order.
#pragma once

#include "gradient/kernels.h"

namespace gausskl::impl {

enum class Reduction : uint8_t {
  kNone,
  kOverPairs,      // into one row
  kOverEverything  // into one number
};

// Where a gradient is reduced, the target's `rows` is that one row or number.
template <class T>
Report gradient(const GradientJob& job, const std::array<Reduction, kInputCount>& reductions,
                const gausskl_options& options);

}  // namespace gausskl::impl
