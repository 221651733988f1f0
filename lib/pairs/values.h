// The values of some pairs of any shape, on this thread.
#pragma once

#include "core/batch.h"
#include "core/report.h"

namespace gausskl::impl {

// One for each of `rows`, from out[0].
template <class T>
void pair_values(const Pairs& pairs, Range rows, T* out, Report& report);

}  // namespace gausskl::impl
