// Gradients, and their derivatives along tangents.
#pragma once

#include "calls.h"

namespace gausskl::python {

// `tangents` is None for the gradient, and else has an array or None for each input. `wanted` has
// a bit for each of p's mean, p's spread, q's mean and q's spread.
nb::list derivatives(const Divergence& divergence, nb::handle p, nb::handle q, nb::handle upstream,
                     nb::handle tangents, bool per_term, unsigned wanted, int threads, bool raises);

}  // namespace gausskl::python
