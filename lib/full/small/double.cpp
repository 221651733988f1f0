// The unrolled double kernels. Each precision has a file of its own so that they compile side by
// side.
#include "core/isa.h"
#include "full/small/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "full/small/double.cpp"
#include <hwy/foreach_target.h>

#include "full/small/direct-inl.h"

#if HWY_ONCE
namespace gausskl::impl {

bool small_pass(const DirectedPairs& pairs, double* out) {
  return GAUSSKL_DISPATCH(small::pass<double>)(pairs, out);
}

template <>
DirectKernel<double> small_direct_kernel(const DirectKey& key) {
  return GAUSSKL_DISPATCH(small::direct_kernel<double>)(key);
}

}  // namespace gausskl::impl
#endif
