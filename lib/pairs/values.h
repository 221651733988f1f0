// The values of some pairs of any shape, on this thread.
#pragma once

#include "diagonal/kernels.h"
#include "full/kernels.h"

namespace gausskl::impl {

// One for each of `rows`, from out[0].
template <class T>
void pair_values(const Pairs& pairs, Range rows, T* out, Report& report) {
  (pairs.is_full() ? FullKernels<T>::values : DiagonalKernels<T>::values)(pairs, rows, out, report);
}

// How a call of at most kMostDirectPairs adds its values. A vector load would wait for their
// stores.
template <class T>
[[gnu::always_inline]] inline double total_of_few(const T* values, size_t count) {
  if (count == 1) return values[0];
  std::array<double, 4> sums{};
  size_t i = 0;
  for (; i + sums.size() <= count; i += sums.size()) {
    for (size_t k = 0; k < sums.size(); ++k) sums[k] += values[i + k];
  }
  double rest = 0;
  for (; i < count; ++i) rest += values[i];
  return ((sums[0] + sums[1]) + (sums[2] + sums[3])) + rest;
}

}  // namespace gausskl::impl
