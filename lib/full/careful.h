// For the pairs that the vector passes leave: badly scaled, nearly singular or invalid ones.
#pragma once

#include "core/batch.h"
#include "core/report.h"

namespace gausskl::impl {

// NaN if it sets `fault`, which may also be GAUSSKL_OUT_OF_MEMORY.
double careful_full(const Pairs& pairs, size_t row, Fault& fault);

}  // namespace gausskl::impl
