// Divides the building of a bank among threads.
#pragma once

#include "bank/bank.h"

namespace gausskl::impl {

// Anything but success leaves the bank unusable.
Report build_bank(const Batch& source, Score score, const gausskl_options& options, Bank& bank);

}  // namespace gausskl::impl
