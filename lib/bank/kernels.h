// Serial kernels that score queries against items.
#pragma once

#include "bank/all_pairs.h"
#include "bank/describer.h"
#include "bank/top_k.h"
#include "core/report.h"

namespace gausskl::impl {

// Every share of the items starts at a multiple of this, and so at a block of codes.
inline constexpr size_t kItemGrain = 64;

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

struct ScoreMethod {
  const Frame* frame = nullptr;  // null to score every pair exactly
  bool in_double = false;        // whether the product is, even for scores in float
};

// Tries a product in float on a sample, and chooses double if too many scores would be computed
// again, as in clustered or heavy-tailed data. Returns false if memory runs out.
[[nodiscard]] bool choose_product_type(const AllPairs& pairs, ScoreMethod& method);

// Failures go to `report`, as does a sign that some Gaussian was invalid.
template <class T>
struct BankKernels {
  // Writes the scores into the same rows and columns of `out`.
  static void scores(const AllPairs& pairs, ScoreMethod method, Range queries, Range items,
                     const ScoreMatrix<T>& out, Report& report);

  // Offers each query's best items to best[query − queries.begin], which must be empty.
  static void search(const AllPairs& pairs, const Codes& codes, Range queries, Range items,
                     TopK<T>* best, Report& report);
};

// It reports as those do.
void encode_items(const Batch& items, Score score, Range rows, const Codes& codes, Report& report);

}  // namespace gausskl::impl
