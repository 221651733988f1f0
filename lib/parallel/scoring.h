// Divides calls that score every query against every item among threads.
#pragma once

#include "bank/bank.h"
#include "parallel/team.h"

namespace gausskl::impl {

// Reports the invalid Gaussians of a batch.
Report find_invalid(const Batch& batch, int32_t operand, const gausskl_options& options);

// In both, `bank` is the one that holds the items, or null.
Report score_all_pairs(const AllPairs& pairs, const Bank* bank, const Sink& out,
                       const gausskl_options& options);

Report find_nearest(const AllPairs& pairs, const Bank* bank, size_t k, const Sink& values,
                    const Sink& indices, const gausskl_options& options);

}  // namespace gausskl::impl
