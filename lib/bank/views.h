// Views of some Gaussians of a batch: those picked by index, and a run of them in packed memory.
#pragma once

#include <array>

#include "core/batch.h"
#include "core/buffer.h"

namespace gausskl::impl {

// Holds the indices of a gathered view. The batch may itself be gathered.
class Picks {
 public:
  static constexpr size_t kMost = 64;

  // Makes Gaussian i of `out` row_of(i) of the batch. That view lasts until the next one is made.
  template <class RowOf>
  void view(const Batch& batch, size_t count, RowOf row_of, Batch& out) {
    out = batch;
    out.count = count;
    const auto pick = [&](const Rows array, uint64_t* indices, Rows& picked) {
      if (array.is_fixed()) return;
      for (size_t i = 0; i < count; ++i) {
        indices[i] = array.source_row(row_of(i));
        if (!array.grouped)
          __builtin_prefetch(array.data + static_cast<ptrdiff_t>(indices[i]) * array.stride);
      }
      picked.indices = indices;
      picked.wide_indices = true;
    };
    pick(batch.mean, mean_.data(), out.mean);
    pick(batch.spread, spread_.data(), out.spread);
  }

  // Up to `most` Gaussians: one from each equal stretch, at a place that no period in the data
  // falls in step with.
  Batch sample(const Batch& batch, size_t most) {
    const size_t count = std::min(most, batch.count);
    const auto row_of = [&](size_t i) {
      return i * batch.count / count + (i * i * 0x9E3779B97F4A7C15U >> 16) % (batch.count / count);
    };
    Batch out;
    view(batch, count, row_of, out);
    return out;
  }

 private:
  std::array<uint64_t, kMost> mean_;
  std::array<uint64_t, kMost> spread_;
};

inline bool is_scattered(const Batch& batch) {
  return batch.mean.scattered || batch.spread.scattered;
}

// A run of Gaussians that will be read many times. It is copied if its elements are scattered,
// since each would then cost a cache line, unless the matrices are large enough to hide that.
template <class T>
class PackedRun {
 public:
  explicit PackedRun(const Batch& source) : source_(source), view_(source) {}

  // For runs of up to `most` Gaussians. Returns false if memory runs out.
  [[nodiscard]] bool allocate(size_t most);

  void load(Range rows);
  // Views the source itself again.
  void unload() {
    view_ = source_;
    first_ = 0;
  }

  [[nodiscard]] const Batch& view() const { return view_; }
  // The source's row that is row 0 of the view.
  [[nodiscard]] size_t first() const { return first_; }

 private:
  const Batch& source_;
  Batch view_;
  size_t first_ = 0;
  Buffer<T> copy_;
};

}  // namespace gausskl::impl
