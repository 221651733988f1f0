// Copies of an array in the other orders that users keep them in.
#pragma once

#include "support/checks.h"

namespace gausskl::test {

enum class Order : uint8_t { kRows, kFortran, kChannelFirst, kEveryOther, kBackwards, kCount };

/// The gaps hold NaN, and there is nothing past the last element.
template <class T>
class Rearranged {
 public:
  Rearranged(const std::vector<T>& values, size_t length, Order order, size_t group = 19)
      : count_(values.size() / length), length_(length) {
    const auto rows = static_cast<ptrdiff_t>(count_);
    const auto columns = static_cast<ptrdiff_t>(length);
    const auto pixels = static_cast<ptrdiff_t>(group);
    strides_ = {columns, 1};
    if (order == Order::kFortran) strides_ = {1, rows};
    if (order == Order::kChannelFirst)
      strides_ = {
          .row = 1, .element = pixels, .group = group, .group_stride = 2 * columns * pixels};
    if (order == Order::kEveryOther) strides_ = {2 * columns + 1, 2};
    if (order == Order::kBackwards) strides_ = {-1, -rows};
    first_ = order == Order::kBackwards ? values.size() - 1 : 0;
    memory_.assign(std::max(first_, place(values.size() - 1)) + 1, NAN);
    for (size_t i = 0; i < values.size(); ++i) memory_[place(i)] = values[i];
  }

  [[nodiscard]] Array<const T> view() const {
    return strided(memory_.data() + first_, count_, strides_);
  }
  [[nodiscard]] Array<T> output() { return strided(memory_.data() + first_, count_, strides_); }
  [[nodiscard]] std::vector<T> contents() const {
    std::vector<T> values(count_ * length_);
    for (size_t i = 0; i < values.size(); ++i) values[i] = memory_[place(i)];
    return values;
  }

 private:
  [[nodiscard]] size_t place(size_t i) const {
    const size_t group = strides_.group != 0 ? strides_.group : count_;
    const auto times = [](size_t n, ptrdiff_t stride) { return n * static_cast<size_t>(stride); };
    return first_ + times(i / length_ / group, strides_.group_stride) +
           times(i / length_ % group, strides_.row) + times(i % length_, strides_.element);
  }

  size_t count_;
  size_t length_;
  size_t first_;
  Strides strides_{};
  std::vector<T> memory_;
};

}  // namespace gausskl::test
