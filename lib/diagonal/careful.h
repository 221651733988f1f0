// Scalar code for the elements that the vector kernels doubt: extreme, degenerate or invalid ones.
// It works with logarithms of variances in a wider type, so nothing overflows on the way.
#pragma once

#include "core/batch.h"
#include "core/report.h"

namespace gausskl::impl {

template <class T>
using Wider = std::conditional_t<std::is_same_v<T, float>, double, long double>;

// GAUSSKL_OK, or why one dimension of a diagonal Gaussian is invalid.
int32_t check_element(int32_t form, double mean, double spread);

// −∞ for a variance of zero.
template <class W>
W log_variance_of(int32_t form, W spread);

// ½·(eˣ − 1 − x)
template <class W>
W half_exp_gap(W x);

// One dimension of one pair.
template <class W>
struct Element {
  Element(const Pairs& pairs, size_t row, size_t column);

  bool valid;
  W delta;  // mean_p − mean_q
  W spread_p;
  W spread_q;
  W log_p;  // of the variances
  W log_q;
  W log_ratio;  // log_p − log_q, without cancellation where the forms are the same
};

// The term, or NaN if the element is invalid.
template <class T>
T careful_term(const Pairs& pairs, size_t row, size_t column);

// GAUSSKL_OK, or the first cause that makes a diagonal Gaussian invalid.
int32_t check_diagonal(const Batch& batch, size_t row);

Fault diagnose(const Pairs& pairs, size_t row);

}  // namespace gausskl::impl
