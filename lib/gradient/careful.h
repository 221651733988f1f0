// Scalar gradients for the elements that the vector kernel doubts.
#pragma once

#include "gradient/kernels.h"

namespace gausskl::impl {

// The derivative of ln(variance) with respect to a diagonal spread.
long double log_variance_slope(int32_t form, long double spread);

// By Input, and times the upstream weight. Returns false if the element is invalid.
bool careful_gradient(const GradientJob& job, size_t row, size_t column,
                      std::array<long double, kInputCount>& out);

}  // namespace gausskl::impl
