// Gives each pair to the cheapest code that can vouch for it: float, double, then the careful code.
#include "full/kernels.h"

#include <algorithm>

#include "full/careful.h"
#include "full/small/kernels.h"

namespace gausskl::impl {
namespace {

template <class T>
void fill_block(const Pairs& pairs, Range rows, T* out, Report& report) {
  constexpr bool kFloat = std::is_same_v<T, float>;
  if (pairs.divergence == Divergence::kKl && are_small(pairs.p, pairs.q)) {
    // Searching the results would add a twentieth to the smallest pairs.
    if (small_pass({pairs.p, pairs.q, rows}, out)) return;
  } else if constexpr (kFloat) {
    if (!pass_in_float(pairs, rows, out)) return report.merge(Report::out_of_memory());
  } else {
    if (!pass_in_double(pairs, rows, out)) return report.merge(Report::out_of_memory());
  }
  RowSet open = open_rows(pairs, rows, out, report);
  if constexpr (kFloat) {
    if (!open.empty()) {
      if (!redo_in_double(pairs, rows, out, open)) return report.merge(Report::out_of_memory());
      keep_open_rows(open, out, rows.size());
    }
  }
  if (!open.empty()) settle_carefully(pairs, rows, open, out, report);
  if (report.code != GAUSSKL_OK) make_nans_alike(out, rows.size());
}

// Above the small dims, only one pair is quick enough for planning to show.
template <class T, Divergence kDivergence>
bool without_plan(const gausskl_pairs& given, T* out) {
  const Pairs pairs = pairs_of<T>(given, kDivergence);
  Report report;
  fill_block(pairs, {0, given.count}, out, report);
  return report.code == GAUSSKL_OK;
}

}  // namespace

template <class T>
void FullKernels<T>::values(const Pairs& pairs, Range rows, T* out, Report& report) {
  // A block's inputs are likely to be in cache still if some of its pairs are redone.
  constexpr size_t kBlock = RowSet::kMostRows;
  for (size_t row = rows.begin; row < rows.end && !report.failed(); row += kBlock) {
    fill_block(pairs, {row, std::min(rows.end, row + kBlock)}, out + (row - rows.begin), report);
  }
}

template <class T>
DirectKernel<T> FullKernels<T>::direct(const DirectKey& key) {
  if (key.dim <= kLargestSmallDim) return small_direct_kernel<T>(key);
  if (!key.single) return nullptr;
  return key.divergence == Divergence::kKl ? without_plan<T, Divergence::kKl>
                                           : without_plan<T, Divergence::kSymmetricKl>;
}

template struct FullKernels<float>;
template struct FullKernels<double>;

}  // namespace gausskl::impl
