// The errors of the diagonal kernels, in ε, from which the budgets of other code derive.
#pragma once

#include <gausskl/forms.hpp>

namespace gausskl::impl {

// The bound of docs/accuracy.md is relative·ε·KL + root·ε·√(D·KL) + absolute·ε²·D.
inline constexpr double kDiagonalRelativeError = 32;
inline constexpr double kDiagonalRootError = 8;
inline constexpr double kDiagonalAbsoluteError = 16;

// Of half_log_gap. Its worst case is where the exponent first steps.
inline constexpr double kLogGapError = 20;

// Of the variance that a form's policy gives. In float, reducing a large exponent costs up to 2.
constexpr double variance_error(const FormInfo& form, bool in_double) {
  if (form.power == 0) return 4;
  if (form.logarithmic) return in_double ? 1 : 3;
  return form.power == 1 ? 0 : 0.5;
}

}  // namespace gausskl::impl
