// A shortcut for the commonest small calls: a few valid pairs of one form, in plain arrays.
// It never reports anything. What it does not recognise or trust takes the general path.
#pragma once

#include "api/arguments.h"
#include "core/float_mode.h"
#include "diagonal/kernels.h"
#include "full/kernels.h"
#include "math/scalar.h"

namespace gausskl::impl {

// Up to here, taking pairs one by one costs less than setting up the general path.
inline constexpr size_t kFewPairs = 4;

template <class T>
[[gnu::always_inline]] inline bool is_plain(const gausskl_array& array, size_t elements) {
  return array.type == kTypeOf<T> && array.count == elements && array.layout == GAUSSKL_PACKED &&
         array.index_type == 0 && array.indices == nullptr && array.data != nullptr;
}

[[gnu::always_inline]] inline bool is_current(const gausskl_batch* batch) {
  return batch != nullptr && batch->size == sizeof *batch && batch->flags == 0;
}

[[gnu::always_inline]] inline bool are_ordinary(const gausskl_options* options) {
  return options == nullptr ||
         (options->size == sizeof *options && options->flags == 0 && are_sound(*options));
}

// Computes `count` values in T and writes them as Out. Returns whether it did.
template <class T, class Out>
[[gnu::always_inline]] inline bool try_few_pairs(const gausskl_batch* p, const gausskl_batch* q,
                                                 size_t count, void* out,
                                                 const gausskl_options* options) {
  if (!is_current(p) || !is_current(q)) return false;
  const size_t dim = p->dim;
  const int32_t form = p->form;
  const bool diagonal =
      is_form(form) && compares_exactly(form_info(form)) && dim - 1 < kPieceSize<T>;
  const bool full = form == GAUSSKL_COVARIANCE && dim - 1 < kLargestFusedDim;
  if (!diagonal && !full) return false;
  const size_t length = full ? dim * dim : dim;
  const auto holds = [=](const gausskl_batch& side, size_t rows) {
    const auto is_apart = [=](const gausskl_array& array) {
      const size_t written = count * sizeof(Out);
      const uintptr_t past =
          reinterpret_cast<uintptr_t>(out) + written - 1 - reinterpret_cast<uintptr_t>(array.data);
      return past >= array.count * sizeof(T) + written - 1;
    };
    return is_plain<T>(side.mean, rows * dim) && is_plain<T>(side.spread, rows * length) &&
           is_apart(side.mean) && is_apart(side.spread);
  };
  if (!holds(*p, count) || !are_ordinary(options)) return false;
  OnePair pair{p->mean.data, p->spread.data, nullptr, nullptr, dim, form};
  bool moves_q = false;
  if (q->form == form && q->dim == dim) {
    moves_q = q->mean.count != dim;
    if (!holds(*q, moves_q ? count : 1)) return false;
    pair.mean_q = q->mean.data;
    pair.spread_q = q->spread.data;
  } else if (q->form != GAUSSKL_STANDARD_NORMAL || full) {
    return false;
  }
  const auto advance = [=](const void*& mean, const void*& spread) {
    mean = static_cast<const T*>(mean) + dim;
    spread = static_cast<const T*>(spread) + length;
  };
  const bool in_one_run = std::is_same_v<T, Out> && diagonal && count > 2 &&
                          (moves_q || pair.mean_q == nullptr) &&
                          count * dim <= kMostShortElements<T>;
  if (count > kFewPairs && !in_one_run) return false;
  const DefaultFloatMode mode;
  if (in_one_run && DiagonalKernels<T>::short_pairs(pair, count, static_cast<T*>(out))) return true;
  if (count > kFewPairs) return false;
  // Written last, since a masked load waits for any store within its vector's reach.
  T values[kFewPairs];
  for (size_t i = 0;;) {
    values[i] = full ? FullKernels<T>::one_pair(pair) : DiagonalKernels<T>::one_pair(pair);
    if (!std::isfinite(values[i])) return false;
    if (++i == count) break;
    advance(pair.mean_p, pair.spread_p);
    if (moves_q) advance(pair.mean_q, pair.spread_q);
  }
  for (size_t i = 0; i < kFewPairs; ++i) {
    if (i < count) write<Out>(values[i], out, i);
  }
  return true;
}

}  // namespace gausskl::impl
