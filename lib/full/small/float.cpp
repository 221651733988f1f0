// The unrolled float kernels. Each precision has a file of its own so that they compile side by
// side.
#include "core/isa.h"
#include "full/small/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "full/small/float.cpp"
#include <hwy/foreach_target.h>

#include "full/small/direct-inl.h"

#if HWY_ONCE
namespace gausskl::impl {

bool small_pass(const DirectedPairs& pairs, float* out) {
  return GAUSSKL_DISPATCH(small::pass<float>)(pairs, out);
}

template <>
DirectKernel<float> small_direct_kernel(const DirectKey& key) {
  return GAUSSKL_DISPATCH(small::direct_kernel<float>)(key);
}

}  // namespace gausskl::impl
#endif
