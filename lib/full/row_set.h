// Some of a block's rows, a bit each.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <span>

#include "math/scalar.h"

namespace gausskl::impl {

class RowSet {
 public:
  static constexpr size_t kMostRows = 4096;
  static constexpr size_t kWordRows = 64;

  // The caller fills words().
  explicit RowSet(size_t rows) : used_(divide_up(rows, kWordRows)) {}

  [[nodiscard]] std::span<uint64_t> words() { return {words_.data(), used_}; }

  // Offsets count from the block's first row.
  [[nodiscard]] bool contains(size_t offset) const {
    return (words_[offset / kWordRows] >> offset % kWordRows & 1) != 0;
  }

  [[nodiscard]] bool empty() const {
    uint64_t any = 0;
    for (size_t i = 0; i < used_; ++i) any |= words_[i];
    return any == 0;
  }

  [[nodiscard]] size_t count() const {
    size_t total = 0;
    for (size_t i = 0; i < used_; ++i) {
      total += static_cast<size_t>(std::popcount(words_[i]));
    }
    return total;
  }

  // How many of the offsets from `begin` to `end` it contains.
  [[nodiscard]] size_t count(size_t begin, size_t end) const {
    size_t total = 0;
    for (size_t at = begin; at < end; at = round_up(at + 1, kWordRows)) {
      const uint64_t from_here = words_[at / kWordRows] >> at % kWordRows;
      const size_t beyond = kWordRows - std::min(kWordRows, end - at);
      total += static_cast<size_t>(std::popcount(from_here << beyond));
    }
    return total;
  }

 private:
  size_t used_;
  std::array<uint64_t, kMostRows / kWordRows> words_;
};

}  // namespace gausskl::impl
