// One direction of KL over some pairs, as the kernels take it.
#pragma once

#include "core/batch.h"
#include "full/row_set.h"

namespace gausskl::impl {

struct DirectedPairs {
  const Batch& p;
  const Batch& q;
  Range rows;
  // If not null, only these rows need results. It counts from `first_of_set`.
  const RowSet* set = nullptr;
  size_t first_of_set = 0;

  [[nodiscard]] size_t dim() const { return p.dim; }
  [[nodiscard]] bool wants(size_t row) const {
    return set == nullptr || set->contains(row - first_of_set);
  }
  [[nodiscard]] size_t wanted() const {
    return set == nullptr ? rows.size()
                          : set->count(rows.begin - first_of_set, rows.end - first_of_set);
  }
};

// The pairs of a small call, as a plan would give them. p is not the standard normal.
template <class T>
Pairs pairs_of(const gausskl_pairs& given, Divergence divergence) {
  const auto batch_of = [&](const gausskl_rows& mean, const gausskl_rows& spread, int32_t form) {
    const auto rows = [](const gausskl_rows& from) {
      return Rows{.data = static_cast<const std::byte*>(from.data),
                  .stride = from.stride,
                  .type = kTypeOf<T>};
    };
    return Batch{
        rows(mean), rows(spread), given.dim, given.count, form, false, std::is_same_v<T, double>};
  };
  const Batch p = batch_of(given.p_mean, given.p_spread, given.p_form);
  return {p,
          given.q_form == GAUSSKL_STANDARD_NORMAL
              ? standard_normal_for(p)
              : batch_of(given.q_mean, given.q_spread, given.q_form),
          given.count, divergence};
}

}  // namespace gausskl::impl
