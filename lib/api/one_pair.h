// A shortcut for the commonest small call: one valid pair of one form, in plain arrays.
// It never reports anything. What it does not recognise or trust takes the general path.
#pragma once

#include "api/arguments.h"
#include "core/float_mode.h"
#include "diagonal/kernels.h"
#include "full/kernels.h"
#include "math/scalar.h"

namespace gausskl::impl {

template <class T>
[[gnu::always_inline]] inline bool is_one_plain_row(const gausskl_array& array, size_t length) {
  return array.type == kTypeOf<T> && array.count == length && array.layout == GAUSSKL_PACKED &&
         array.index_type == 0 && array.indices == nullptr && array.data != nullptr;
}

[[gnu::always_inline]] inline bool is_current(const gausskl_batch* batch) {
  return batch != nullptr && batch->size == sizeof *batch && batch->flags == 0;
}

// Computes in T and writes an Out. Returns whether it did.
template <class T, class Out>
[[gnu::always_inline]] inline bool try_one_pair(const gausskl_batch* p, const gausskl_batch* q,
                                                void* out, const gausskl_options* options) {
  if (!is_current(p) || !is_current(q)) return false;
  const size_t dim = p->dim;
  const int32_t form = p->form;
  const bool diagonal =
      form >= GAUSSKL_VARIANCE && form <= GAUSSKL_PRECISION && dim - 1 < kTileSize<T>;
  const bool full = form == GAUSSKL_COVARIANCE && dim - 1 < kLargestFusedDim;
  if (!diagonal && !full) return false;
  const auto is_plain = [&](const gausskl_batch& side) {
    return is_one_plain_row<T>(side.mean, dim) &&
           is_one_plain_row<T>(side.spread, full ? dim * dim : dim);
  };
  if (!is_plain(*p) || resolve_options(options) != GAUSSKL_OK) return false;
  OnePair pair{p->mean.data, p->spread.data, nullptr, nullptr, dim, form};
  if (q->form == form && q->dim == dim && is_plain(*q)) {
    pair.mean_q = q->mean.data;
    pair.spread_q = q->spread.data;
  } else if (q->form != GAUSSKL_STANDARD_NORMAL || full) {
    return false;
  }
  const DefaultFloatMode mode;
  const T value = full ? FullKernels<T>::one_pair(pair) : DiagonalKernels<T>::one_pair(pair);
  if (!std::isfinite(value)) return false;
  write<Out>(value, out);
  return true;
}

}  // namespace gausskl::impl
