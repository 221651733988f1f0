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

}  // namespace gausskl::impl
