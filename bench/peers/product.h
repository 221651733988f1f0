// The peer for scoring: a bare matrix product of precomputed features.
#pragma once

#include <cstddef>

#include "core/isa.h"

namespace gausskl::bench {

// out = a·bᵀ, all row-major.
template <impl::Isa, class T>
void eigen_product(const T* a, size_t rows, const T* b, size_t columns, size_t depth, T* out);

}  // namespace gausskl::bench
