// The k best items that one query has met.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "math/scalar.h"

namespace gausskl::impl {

template <class T>
struct Neighbour {
  T value;
  size_t index;

  // Ties go to the lower index.
  bool operator<(const Neighbour& other) const {
    return value < other.value || (value == other.value && index < other.index);
  }
};

// A max-heap in borrowed memory. What it ends with does not depend on the order of offers.
template <class T>
class TopK {
 public:
  TopK(Neighbour<T>* memory, size_t k) : heap_(memory), k_(k) {}

  [[nodiscard]] size_t capacity() const { return k_; }
  [[nodiscard]] bool is_full() const { return size_ == k_; }
  [[nodiscard]] Neighbour<T> worst() const {
    return is_full() ? heap_[0] : Neighbour<T>{kInfinity<T>, SIZE_MAX};
  }
  [[nodiscard]] std::span<Neighbour<T>> found() const { return {heap_, size_}; }

  // Ignores NaN.
  void offer(Neighbour<T> candidate) {
    if (!(candidate < worst())) return;
    if (is_full()) std::pop_heap(heap_, heap_ + size_--);
    heap_[size_++] = candidate;
    std::push_heap(heap_, heap_ + size_);
  }

 private:
  Neighbour<T>* heap_;
  size_t k_;
  size_t size_ = 0;
};

}  // namespace gausskl::impl
