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

}  // namespace gausskl::impl
