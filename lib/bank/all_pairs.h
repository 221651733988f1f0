// The operands and the output of a call that scores every query against every item.
#pragma once

#include <ranges>

#include "core/batch.h"

namespace gausskl::impl {

// The two arguments of a divergence.
enum class Argument : uint8_t { kP, kQ };

constexpr Argument other(Argument argument) {
  return argument == Argument::kP ? Argument::kQ : Argument::kP;
}

// A divergence, and which of its arguments the query is.
struct Score {
  Divergence divergence = Divergence::kKl;
  Argument query = Argument::kP;

  [[nodiscard]] Argument item() const { return other(query); }
};

// Two batches of one dim and computed type.
struct AllPairs {
  Batch queries;
  Batch items;
  Score score;

  [[nodiscard]] size_t dim() const { return items.dim; }
  [[nodiscard]] bool is_full() const { return queries.is_full() || items.is_full(); }

  // The same scores, with the items as the queries.
  [[nodiscard]] AllPairs transposed() const {
    return {items, queries, {score.divergence, score.item()}};
  }
};

// An output with a row for each query and a column for each item.
template <class T>
class ScoreMatrix {
 public:
  explicit ScoreMatrix(const Sink& sink, bool transposed = false)
      : sink_(sink), transposed_(transposed) {}

  [[nodiscard]] ScoreMatrix transposed() const { return ScoreMatrix(sink_, !transposed_); }

  [[nodiscard]] bool has_packed_rows() const {
    return transposed_ ? sink_.is_evenly_spaced() && sink_.stride == sizeof(T)
                       : sink_.has_packed_rows();
  }

  // It may be misaligned.
  [[nodiscard]] T* at(size_t query, size_t item) const {
    return reinterpret_cast<T*>(transposed_ ? sink_.address(item, query)
                                            : sink_.address(query, item));
  }

  void store(size_t query, Range items, const T* values) const {
    store_some(query, items.begin, std::views::iota(size_t{0}, items.size()), values);
  }

  // Stores values[offset] for the item first + offset.
  template <class Offsets>
  void store_some(size_t query, size_t first, const Offsets& offsets, const T* values) const {
    if (transposed_ && !sink_.is_evenly_spaced()) {
      for (const size_t i : offsets) write(values[i], at(query, first + i));
      return;
    }
    auto* start = reinterpret_cast<std::byte*>(at(query, first));
    const ptrdiff_t step = transposed_ ? sink_.stride : sink_.step();
    for (const size_t i : offsets) write(values[i], start + static_cast<ptrdiff_t>(i) * step);
  }

 private:
  Sink sink_;
  bool transposed_;
};

}  // namespace gausskl::impl
