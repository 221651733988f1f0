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

}  // namespace gausskl::python
