// Gives each pair to the cheapest code that can vouch for it: float, double, then the careful code.
#include "full/kernels.h"

#include <algorithm>

#include "core/isa.h"
#include "full/careful.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "full/kernels.cpp"
#include <hwy/foreach_target.h>

#include "math/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {
namespace {

template <class T>
size_t count_nan(const T* values, size_t count) {
  const Tag<T> d;
  size_t found = 0;
  size_t i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>)
    found += hn::CountTrue(d, hn::IsNaN(hn::LoadU(d, values + i)));
  for (; i < count; ++i) found += std::isnan(read<T>(values, i)) ? 1 : 0;
  return found;
}

}  // namespace
}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gausskl::impl {
namespace {

// Returns false if memory runs out.
template <class T>
bool fill_block(const Pairs& pairs, Range rows, T* out, Report& report) {
  const auto missing = [&] { return GAUSSKL_DISPATCH(count_nan<T>)(out, rows.size()); };
  if constexpr (std::is_same_v<T, float>) {
    if (!pass_in_float(pairs, rows, out)) return false;
    const size_t unsure = missing();
    if (unsure == 0) return true;
    if (!redo_in_double(pairs, rows, out, unsure)) return false;
  } else if (!pass_in_double(pairs, rows, out)) {
    return false;
  }
  for (size_t i = 0, left = missing(); left > 0; ++i) {
    if (!std::isnan(read<T>(out, i))) continue;
    --left;
    Fault fault;
    write(static_cast<T>(careful_full(pairs, rows.begin + i, fault)), out, i);
    if (fault.code == GAUSSKL_OUT_OF_MEMORY) return false;
    if (fault) report.add_invalid(rows.begin + i, fault);
  }
  return true;
}

}  // namespace

template <class T>
void FullKernels<T>::values(const Pairs& pairs, Range rows, T* out, Report& report) {
  // A block's inputs are likely to be in cache still if some of its pairs are redone.
  constexpr size_t kBlock = 4096;
  for (size_t row = rows.begin; row < rows.end; row += kBlock) {
    if (!fill_block(pairs, {row, std::min(rows.end, row + kBlock)}, out + (row - rows.begin),
                    report)) {
      return report.merge(Report::out_of_memory());
    }
  }
}

template struct FullKernels<float>;
template struct FullKernels<double>;

}  // namespace gausskl::impl
#endif
