// Serial kernels that score queries against items.
#pragma once

#include "bank/frame.h"
#include "bank/scorer.h"
#include "bank/top_k.h"

namespace gausskl::impl {

// The items' features as 16-bit codes, in blocks of one item per lane.
// The high and low bytes lie apart, so that a first scan reads half of them.
struct Codes {
  const Frame* frame = nullptr;  // null to score every item exactly
  // These are null to encode the items as they are met.
  int32_t* high = nullptr;
  int32_t* low = nullptr;
  float* bounds = nullptr;

  static constexpr size_t kBoundsPerItem = 2;
};

// Failures go to `report`, as does a sign that some Gaussian was invalid.
template <class T>
struct BankKernels {
  // Writes the scores into the same rows and columns of `out`.
  static void scores(const Scoring<T>& scoring, const Frame& frame, Range queries, Range items,
                     Sink out, Report& report);

  // Offers each query's best items to best[query − queries.begin]. `items` starts at a block.
  static void search(const Scoring<T>& scoring, const Codes& codes, Range queries, Range items,
                     TopK<T>* best, Report& report);
};

// `rows` starts at a block. Returns false if memory runs out.
bool encode_items(const Batch& items, Range rows, const Codes& codes);

}  // namespace gausskl::impl
