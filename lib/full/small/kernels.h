// Unrolled kernels for small matrices, of any pairing but a mixed one.
#pragma once

#include "core/direct.h"
#include "full/direction.h"
#include "full/pairing.h"

namespace gausskl::impl {

inline constexpr size_t kLargestSmallDim = 16;

inline bool are_small(const Batch& p, const Batch& q) {
  return p.dim <= kLargestSmallDim && pairing_of(p.form, q.form) != Pairing::kMixed;
}

// KL in one direction, from out[0]. Results that it cannot vouch for are NaN, and it returns
// whether there were none.
bool small_pass(const DirectedPairs& pairs, float* out);
bool small_pass(const DirectedPairs& pairs, double* out);

// Null where there is none.
template <class T>
DirectKernel<T> small_direct_kernel(const DirectKey& key);
template <>
DirectKernel<float> small_direct_kernel(const DirectKey& key);
template <>
DirectKernel<double> small_direct_kernel(const DirectKey& key);

}  // namespace gausskl::impl
