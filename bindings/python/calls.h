// Calls the C interface, and words its errors.
#pragma once

#include "arrays.h"

namespace gausskl::python {

struct Derivatives {
  decltype(&gausskl_kl_gradient) gradient;
  decltype(&gausskl_kl_hessian_product) hessian_product;
};

// The entry points of one divergence.
struct Divergence {
  decltype(&gausskl_kl) values;
  decltype(&gausskl_kl_terms) terms;
  decltype(&gausskl_kl_sum) sum;
  Derivatives of_values;
  Derivatives of_terms;
  decltype(&gausskl_pairwise_kl) pairwise;
};

template <class Entry, class... Arguments>
gausskl_status call_with_gil(Entry entry, int threads, Arguments... arguments) {
  const gausskl_options options{sizeof options, 0, threads, {}};
  return entry(arguments..., &options);
}

template <class... Arguments>
gausskl_status call(Arguments... arguments) {
  const nb::gil_scoped_release released;
  return call_with_gil(arguments...);
}

// `shape` is that of the batch in which the status counts positions. If that batch is the caller's
// with its axes in another `order`, the message gives the caller's index.
[[noreturn]] void raise_error(const gausskl_status& status, const char* operand, Dims shape,
                              Dims order);

inline void check(const gausskl_status& status, bool raises, const char* operand, Dims shape,
                  Dims order = {}) {
  if (status.code != GAUSSKL_OK && (raises || status.code >= GAUSSKL_FIRST_FAILURE))
    raise_error(status, operand, shape, order);
}

}  // namespace gausskl::python
