// Divides calls that score every query against every item among threads.
#pragma once

#include "bank/kernels.h"
#include "parallel/team.h"

namespace gausskl::impl {

// Every share of the items starts at a multiple of this, and so at a block of codes.
inline constexpr size_t kItemGrain = 64;

// Whether inner products of features can beat the paired kernels on such Gaussians.
bool features_pay(size_t dim, bool full);

// Finds the invalid Gaussians of a batch.
Report validate(const Batch& batch, int32_t operand, const gausskl_options& options);

template <class T>
struct Scored {
  static Report scores(const Batch& queries, const Batch& items, int32_t score, Sink out,
                       const gausskl_options& options);

  // `stored` is a bank's codes, and null without a bank.
  static Report nearest(const Batch& queries, const Batch& items, int32_t score,
                        const Codes* stored, size_t k, Sink values, Sink indices,
                        const gausskl_options& options);
};

}  // namespace gausskl::impl
