// The calls that take Gaussians pair by pair.
#pragma once

#include "calls.h"

namespace gausskl::python {

nb::object paired_values(const Divergence& divergence, nb::handle p, nb::handle q, int threads,
                         bool raises);
nb::object paired_terms(const Divergence& divergence, nb::handle p, nb::handle q, int threads,
                        bool raises);
double paired_sum(const Divergence& divergence, nb::handle p, nb::handle q, int threads,
                  bool raises);

// `wanted` has a bit for each of p's mean, p's spread, q's mean and q's spread.
nb::list paired_gradient(const Divergence& divergence, nb::handle p, nb::handle q,
                         nb::handle upstream, bool per_term, unsigned wanted, int threads,
                         bool raises);

}  // namespace gausskl::python
