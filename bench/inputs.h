// Seeded operands for a workload.
#pragma once

#include <stdexcept>

#include "support/full_gaussians.h"
#include "workload.h"

namespace gausskl::bench {

using test::Gaussians;

template <class T>
struct Inputs {
  Gaussians<T> p;
  Gaussians<T> q;
};

// `count` Gaussians on each side. Scoring takes its items from p and its queries from q.
template <class T>
Inputs<T> make_inputs(const Workload& workload);

inline void require_written(const Status& status) {
  if (!status.written()) throw std::runtime_error(status.message());
}

}  // namespace gausskl::bench
