// Sums a gradient whose output has strides of 0, so that several results meet in one place.
#pragma once

#include "core/batch.h"
#include "core/buffer.h"

namespace gausskl::impl {

// Whether that is so for some rows, or for the elements of each.
inline bool repeats_rows(const Sink& out) {
  return out.stride == 0 || (out.grouped && out.strides->group_stride == 0);
}
inline bool repeats_elements(const Sink& out) { return out.step() == 0; }

// Each place adds its results in the order of the pairs, however they are cut into blocks.
struct StridedSums {
  // Returns false if memory runs out.
  [[nodiscard]] bool start(const Sink& to, size_t pair_count, size_t row_length);

  // `results` has the packed rows of those pairs, and is overwritten.
  template <class T>
  void add(Range pairs, T* results);

  // Returns false if a sum is NaN.
  template <class T>
  [[nodiscard]] bool finish() const;

  // Pairs that share a row of the output share a slot.
  [[nodiscard]] size_t slot_of(size_t pair) const {
    if (!repeats_rows(out)) return pair;
    if (out.stride != 0) return pair % out.strides->group;
    return (pair + out.strides->first % out.strides->group) / out.strides->group;
  }
  [[nodiscard]] size_t first_pair_of(size_t slot) const {
    if (out.stride != 0 || slot == 0) return slot;
    return slot * out.strides->group - out.strides->first % out.strides->group;
  }

  Sink out;
  size_t length = 0;  // of a pair's results
  size_t width = 0;   // of a slot
  size_t slots = 0;
  Buffer<double> sums;  // for a double output, followed by what their rounding has lost
};

}  // namespace gausskl::impl
