// Which diagonal Gaussians are valid, and why the others are not.
#pragma once

#include "core/batch.h"
#include "core/report.h"
#include "math/scalar.h"

namespace gausskl::impl {

// An element is valid if its mean is finite and its spread is in this closed range.
template <class T>
struct Domain {
  T lowest;
  T highest;
  T point;  // the spread that means a variance of zero
};

template <class T>
constexpr Domain<T> domain_of(const FormInfo& form) {
  using Limits = std::numeric_limits<T>;
  if (form.logarithmic || form.power == 0) return {-kInfinity<T>, Limits::max(), -kInfinity<T>};
  if (form.power < 0) return {Limits::denorm_min(), kInfinity<T>, kInfinity<T>};
  return {0, Limits::max(), 0};
}

// GAUSSKL_OK, or why one element is invalid.
int32_t diagonal_cause(int32_t form, double mean, double spread);

// GAUSSKL_OK, or the cause of a Gaussian's first invalid element.
int32_t diagonal_cause(const Batch& batch, size_t row);

// The same for a pair's p, or else its q, among some columns.
Fault diagonal_fault(const Pairs& pairs, size_t row, Range columns);

enum class Health : uint8_t { kProper, kHasPoint, kInvalid };

// The health of each of `rows`, from out[0]. It is far quicker than finding their causes.
void find_diagonal_health(const Batch& batch, Range rows, Health* out);

}  // namespace gausskl::impl
