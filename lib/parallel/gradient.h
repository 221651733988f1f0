// Divides a gradient among threads, and sums it over broadcast inputs in a fixed order.
#pragma once

#include "gradient/kernels.h"

namespace gausskl::impl {

enum class Reduction : uint8_t {
  kNone,
  kOverPairs,       // into one row
  kOverEverything,  // into one number
  kByStrides        // wherever the output's strides of 0 lead
};

constexpr bool is_into_one_row(Reduction reduction) {
  return reduction == Reduction::kOverPairs || reduction == Reduction::kOverEverything;
}

using Reductions = std::array<Reduction, kInputCount>;

// A target's `rows` is the caller's output, which holds the sums where it is reduced.
template <class T>
Report gradient(const GradientJob& job, const Reductions& reductions,
                const gausskl_options& options);

}  // namespace gausskl::impl
