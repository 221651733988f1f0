// Unrolled kernels for small matrices, of any pairing but a mixed one.
#pragma once

#include "core/direct.h"
#include "full/direction.h"

namespace gausskl::impl {

inline constexpr size_t kLargestSmallDim = 16;

// KL in one direction, from out[0]. Results that it cannot vouch for are NaN.
void small_pass(const DirectedPairs& pairs, float* out);
void small_pass(const DirectedPairs& pairs, double* out);

// Null where there is none.
template <class T>
DirectKernel<T> small_direct_kernel(const DirectKey& key);
template <>
DirectKernel<float> small_direct_kernel(const DirectKey& key);
template <>
DirectKernel<double> small_direct_kernel(const DirectKey& key);

}  // namespace gausskl::impl
