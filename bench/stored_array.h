// One array in the layout that a workload asks for.
#pragma once

#include <numeric>

#include "support/gaussians.h"

namespace gausskl::bench {

enum class Layout : uint8_t { packed, shared, spaced, fortran, channel_first };

inline Layout layout_for(const std::string& operands) {
  if (operands == "strided") return Layout::spaced;
  if (operands == "fortran") return Layout::fortran;
  return operands == "channel_first" ? Layout::channel_first : Layout::packed;
}

// gausskl gets its elements as S, and peers always as T.
template <class T, class S = T>
class StoredArray {
 public:
  // `packed` becomes what is stored, so that the reference reads the same numbers.
  StoredArray(std::vector<T>& packed, size_t length, Layout layout)
      : length_(length),
        count_(layout == Layout::shared ? 1 : packed.size() / length),
        layout_(layout) {
    if constexpr (!std::is_same_v<T, S>) test::to_halves<S>(packed);
    // A channel-first tensor is a batch of images, here of at most 16 × 16.
    group_ = layout == Layout::fortran         ? count_
             : layout == Layout::channel_first ? std::gcd(count_, 256)
                                               : 1;
    const size_t span = layout == Layout::spaced ? 2 * length : length;
    values_.resize(count_ * span);
    for (size_t row = 0; row < count_; ++row) {
      T* first = &values_[row / group_ * group_ * span + row % group_];
      for (size_t i = 0; i < length; ++i) first[i * group_] = packed[row * length + i];
    }
    for (size_t i = length; layout == Layout::shared && i < packed.size(); ++i)
      packed[i] = packed[i - length];
    if constexpr (!std::is_same_v<T, S>) halves_ = test::to_halves<S>(values_);
  }

  [[nodiscard]] const T* values() const { return values_.data(); }
  [[nodiscard]] std::vector<S>& stored() {
    if constexpr (std::is_same_v<T, S>) return values_;
    if constexpr (!std::is_same_v<T, S>) return halves_;
  }
  [[nodiscard]] size_t bytes() const { return count_ * length_ * sizeof(S); }
  [[nodiscard]] bool is_transposed() const {
    return layout_ == Layout::fortran || layout_ == Layout::channel_first;
  }
  // In elements, unless it is transposed.
  [[nodiscard]] size_t row_stride() const {
    return layout_ == Layout::shared ? 0 : values_.size() / count_;
  }

  [[nodiscard]] Array<const S> input() {
    if (layout_ == Layout::shared) return shared(stored());
    return view<const S>();
  }
  [[nodiscard]] Array<S> output() { return view<S>(); }

 private:
  template <class Element>
  [[nodiscard]] Array<Element> view() {
    const std::span<Element> all = stored();
    const auto group = static_cast<ptrdiff_t>(group_);
    if (layout_ == Layout::spaced) return rows(all.data(), count_, elements(row_stride()));
    if (layout_ == Layout::fortran)
      return strided(all.data(), count_, {.row = 1, .element = group});
    if (layout_ != Layout::channel_first) return detail::view(all);
    return strided(all.data(), count_,
                   {.row = 1,
                    .element = group,
                    .group = group_,
                    .group_stride = group * static_cast<ptrdiff_t>(length_)});
  }

  size_t length_;
  size_t count_;
  Layout layout_;
  size_t group_;  // of rows that are interleaved
  std::vector<T> values_;
  std::vector<S> halves_;
};

}  // namespace gausskl::bench
