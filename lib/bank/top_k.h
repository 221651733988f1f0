// The k best items that one query has met.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "core/buffer.h"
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

// Sorts up to kMost neighbours by spreading them over buckets. That takes a few steps each, where
// comparing takes many and mispredicts half.
template <class T>
class BucketSorter {
 public:
  static constexpr size_t kMost = 32768;

  [[nodiscard]] bool allocate(size_t most) {
    return copy_.allocate(most) && starts_.allocate(2 * most + 1);
  }

  void sort(std::span<Neighbour<T>> neighbours) const;

 private:
  Buffer<Neighbour<T>> copy_;
  Buffer<uint32_t> starts_;
};

// It borrows its memory. What it ends with does not depend on the order of offers.
//
// Without a sorter it is a max-heap. With one it collects up to 2k, and then keeps the best k.
template <class T>
class TopK {
 public:
  TopK(Neighbour<T>* memory, size_t k, const BucketSorter<T>* sorter)
      : kept_(memory), k_(k), sorter_(sorter) {}

  static constexpr bool wants_sorter(size_t k) {
    return k >= 24 && 2 * k <= BucketSorter<T>::kMost;
  }

  [[nodiscard]] size_t k() const { return k_; }
  [[nodiscard]] bool is_full() const { return size_ >= k_; }
  // Only what is better than this can be among the best.
  [[nodiscard]] Neighbour<T> bar() const { return bar_; }

  // Ignores NaN.
  void offer(Neighbour<T> candidate) {
    if (!(candidate < bar_)) return;
    if (sorter_ != nullptr) {
      kept_[size_++] = candidate;
      if (size_ == k_ || size_ == 2 * k_) keep_best();
      return;
    }
    if (is_full()) std::pop_heap(kept_, kept_ + size_--);
    kept_[size_++] = candidate;
    std::push_heap(kept_, kept_ + size_);
    if (is_full()) bar_ = kept_[0];
  }

  // Lowers the bar, if enough has come in to repay that.
  void tighten() {
    if (2 * size_ > 3 * k_) keep_best();
  }

  // The best, in order. No offer may follow.
  [[nodiscard]] std::span<const Neighbour<T>> finish() {
    sorter_ != nullptr ? keep_best() : std::sort(kept_, kept_ + size_);
    return {kept_, size_};
  }

 private:
  void keep_best() {
    sorter_->sort({kept_, size_});
    size_ = std::min(size_, k_);
    if (is_full()) bar_ = kept_[k_ - 1];
  }

  Neighbour<T>* kept_;
  size_t k_;
  const BucketSorter<T>* sorter_;
  size_t size_ = 0;
  Neighbour<T> bar_{kInfinity<T>, SIZE_MAX};
};

// A TopK for each of some queries, for one thread at a time.
template <class T>
class TopKs {
 public:
  static constexpr size_t entries_each(size_t k) { return TopK<T>::wants_sorter(k) ? 2 * k : k; }

  [[nodiscard]] bool allocate(size_t queries, size_t k) {
    const bool sorts = TopK<T>::wants_sorter(k);
    if (!entries_.allocate(queries * entries_each(k)) || !each_.allocate(queries) ||
        (sorts && !sorter_.allocate(2 * k)))
      return false;
    for (size_t i = 0; i < queries; ++i)
      std::construct_at(&each_[i], &entries_[i * entries_each(k)], k, sorts ? &sorter_ : nullptr);
    return true;
  }
  [[nodiscard]] TopK<T>* get() const { return each_.get(); }

 private:
  Buffer<Neighbour<T>> entries_;
  Buffer<TopK<T>> each_;
  BucketSorter<T> sorter_;
};

}  // namespace gausskl::impl
