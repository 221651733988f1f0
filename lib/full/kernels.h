// Serial kernels for pairs with a full Gaussian on either side.
#pragma once

#include "core/batch.h"
#include "core/direct.h"
#include "core/report.h"
#include "full/row_set.h"

namespace gausskl::impl {

template <class T>
struct FullKernels {
  // One value for each of `rows`, from out[0].
  static void values(const Pairs& pairs, Range rows, T* out, Report& report);

  // A kernel for small calls, or null.
  static DirectKernel<T> direct(const DirectKey& key);
};

// These write NaN where they cannot vouch for a result, and return false if memory runs out.
bool pass_in_float(const Pairs& pairs, Range rows, float* out);
bool pass_in_double(const Pairs& pairs, Range rows, double* out);
// Changes only the results of `open`.
bool redo_in_double(const Pairs& pairs, Range rows, float* out, const RowSet& open);

}  // namespace gausskl::impl
