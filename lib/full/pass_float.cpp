// The float kernels. Each precision has a file of its own so that they compile side by side.
#include "core/isa.h"
#include "full/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "full/pass_float.cpp"
#include <hwy/foreach_target.h>

#include "full/pass-inl.h"

#if HWY_ONCE
namespace gausskl::impl {

bool pass_in_float(const Pairs& pairs, Range rows, float* out) {
  return GAUSSKL_DISPATCH(pass<float>)(pairs, rows, out);
}

}  // namespace gausskl::impl
#endif
