#include "bank/top_k.h"

#include <bit>

namespace gausskl::impl {

template <class T>
void BucketSorter<T>::sort(std::span<Neighbour<T>> neighbours) const {
  if (neighbours.size() < 2) return;
  // The bits of a number that is not negative rise with it.
  using Bits = std::conditional_t<std::is_same_v<T, float>, uint32_t, uint64_t>;
  const auto bits_of = [](const Neighbour<T>& neighbour) {
    return std::bit_cast<Bits>(std::abs(neighbour.value));
  };
  // Zeros and infinities join the buckets at the ends, lest they stretch the range.
  Bits lowest = std::bit_cast<Bits>(kInfinity<T>);
  Bits highest = 0;
  for (const Neighbour<T>& neighbour : neighbours) {
    lowest = std::min(lowest, neighbour.value > 0 ? bits_of(neighbour) : lowest);
    highest = std::max(highest, neighbour.value < kInfinity<T> ? bits_of(neighbour) : highest);
  }
  highest = std::max(highest, lowest);
  const auto shift = std::bit_width((highest - lowest) / static_cast<Bits>(2 * neighbours.size()));
  const auto bucket_of = [&](const Neighbour<T>& neighbour) -> size_t {
    return (std::clamp(bits_of(neighbour), lowest, highest) - lowest) >> shift;
  };
  const size_t buckets = ((highest - lowest) >> shift) + 1;

  uint32_t* starts = starts_.get();
  std::fill_n(starts, buckets + 1, 0);
  for (const Neighbour<T>& neighbour : neighbours) ++starts[bucket_of(neighbour) + 1];
  uint32_t fullest = 0;
  for (size_t i = 1; i <= buckets; ++i) {
    fullest = std::max(fullest, starts[i]);
    starts[i] += starts[i - 1];
  }
  Neighbour<T>* copy = copy_.get();
  for (const Neighbour<T>& neighbour : neighbours) copy[starts[bucket_of(neighbour)]++] = neighbour;

  // Each start is now its bucket's end. Inserting is quick only within small buckets.
  constexpr uint32_t kSmall = 24;
  for (size_t i = 0, begin = 0; fullest > kSmall && i < buckets; begin = starts[i++]) {
    if (starts[i] - begin > kSmall) std::sort(copy + begin, copy + starts[i]);
  }
  for (size_t i = 0; i < neighbours.size(); ++i) {
    size_t place = i;
    for (; place > 0 && copy[i] < neighbours[place - 1]; --place)
      neighbours[place] = neighbours[place - 1];
    neighbours[place] = copy[i];
  }
}

template class BucketSorter<float>;
template class BucketSorter<double>;

}  // namespace gausskl::impl
