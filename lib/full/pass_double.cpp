// The double kernels. Each precision has a file of its own so that they compile side by side.
#include "core/isa.h"
#include "full/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "full/pass_double.cpp"
#include <hwy/foreach_target.h>

#include "full/pass-inl.h"

#if HWY_ONCE
namespace gausskl::impl {

bool pass_in_double(const Pairs& pairs, Range rows, double* out) {
  return GAUSSKL_DISPATCH(pass<double>)(pairs, rows, out);
}

bool redo_in_double(const Pairs& pairs, Range rows, float* out, const RowSet& open) {
  return GAUSSKL_DISPATCH(redo<float>)(pairs, rows, out, open);
}

}  // namespace gausskl::impl
#endif
