// Checks one Gaussian entry by entry, and scales each dimension to about unit variance.
#pragma once

#include "core/batch.h"

namespace gausskl::impl {

// Fills `matrix` (dim × dim) with the scaled spread, which has the form that scaled_form gives.
// `log_scale[i]` gets the logarithm of the factor that restores dimension i's deviation: −∞ for a
// diagonal variance of zero. Returns GAUSSKL_OK, or a cause that shows without factoring.
int32_t equilibrate(const Batch& batch, size_t row, double* matrix, long double* log_scale);

constexpr int32_t scaled_form(int32_t form) {
  return form == GAUSSKL_COVARIANCE || form == GAUSSKL_PRECISION_MATRIX ? form : GAUSSKL_CHOLESKY;
}

}  // namespace gausskl::impl
