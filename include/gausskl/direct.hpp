// Recognises the calls that a gausskl_pairs can describe. Include gausskl.hpp instead.
//
// It is inline so that the compiler drops every test of a type or layout that it knows.
#pragma once

#include <gausskl/forms.hpp>
#include <gausskl/types.hpp>

namespace gausskl::detail {

// Larger calls may repay a plan, or threads.
inline constexpr std::size_t kMostDirectPairs = 128;
inline constexpr std::size_t kLongestDirectRow = 1024;
inline constexpr std::size_t kMostDirectElements = 16384;

/// The elements of one Gaussian's spread. `form` may be anything.
[[gnu::always_inline]] constexpr std::size_t spread_length(std::int32_t form,
                                                           std::size_t dim) noexcept {
  constexpr std::uint32_t kFullForms = [] {
    std::uint32_t bits = 0;
    for (const FormInfo& info : forms) bits |= std::uint32_t{info.shape == Shape::full} << info.id;
    return bits;
  }();
  return (kFullForms >> (form & 31) & 1) != 0 ? dim * dim : dim;
}

[[gnu::always_inline]] constexpr bool is_small(std::size_t count, std::size_t dim,
                                               std::size_t longest_row) noexcept {
  return count - 1 < kMostDirectPairs && dim - 1 < kLongestDirectRow &&
         longest_row <= kLongestDirectRow && count * longest_row <= kMostDirectElements;
}

constexpr bool are_sound(int threads, const gausskl_executor& executor) noexcept {
  return threads >= 0 && (executor.parallel_for == nullptr || executor.concurrency >= 1);
}

/// False unless `array` is shared, or has `count` rows of `length` elements of T.
template <class T>
[[gnu::always_inline]] constexpr bool as_rows(const gausskl_array& array, std::size_t count,
                                              std::size_t length, gausskl_rows& rows) noexcept {
  if (array.type != type_of<T> || array.index_type != 0 || array.indices != nullptr) return false;
  rows.data = array.data;
  if (array.layout == GAUSSKL_PACKED) [[likely]] {
    rows.stride = static_cast<std::ptrdiff_t>(length * sizeof(T));
    return array.count == count * length;
  }
  rows.stride = array.layout == GAUSSKL_ROWS ? array.stride : 0;
  return array.layout == GAUSSKL_ROWS ? array.count == count
                                      : array.layout == GAUSSKL_SHARED && array.count == length;
}

/// How many Gaussians a batch has: `count`, or 1, or 0 for anything that rows cannot describe.
template <class T>
[[gnu::always_inline]] constexpr std::size_t as_rows(const gausskl_batch& batch, std::size_t count,
                                                     std::size_t dim, gausskl_rows& mean,
                                                     gausskl_rows& spread) noexcept {
  if (batch.form == GAUSSKL_STANDARD_NORMAL) {
    mean = spread = {};
    return 1;
  }
  if (batch.dim != dim) return 0;
  const std::size_t length = spread_length(batch.form, dim);
  if (as_rows<T>(batch.mean, count, dim, mean) && as_rows<T>(batch.spread, count, length, spread))
      [[likely]] {
    return batch.mean.layout == GAUSSKL_SHARED && batch.spread.layout == GAUSSKL_SHARED ? 1 : count;
  }
  if (!as_rows<T>(batch.mean, 1, dim, mean) || !as_rows<T>(batch.spread, 1, length, spread))
    return 0;
  mean.stride = spread.stride = 0;
  return 1;
}

/// False unless the batches make a small call of exactly `count` pairs.
template <class T>
[[gnu::always_inline]] constexpr bool as_pairs(const gausskl_batch& p, const gausskl_batch& q,
                                               std::size_t count, gausskl_pairs& pairs) noexcept {
  if (p.form == GAUSSKL_STANDARD_NORMAL && q.form == p.form) return false;
  const std::size_t dim = p.form == GAUSSKL_STANDARD_NORMAL ? q.dim : p.dim;
  const std::size_t p_length = spread_length(p.form, dim);
  const std::size_t q_length = spread_length(q.form, dim);
  if (!is_small(count, dim, p_length > q_length ? p_length : q_length)) return false;
  pairs.type = type_of<T>;
  pairs.p_form = p.form;
  pairs.q_form = q.form;
  pairs.dim = dim;
  pairs.count = count;
  const std::size_t p_count = as_rows<T>(p, count, dim, pairs.p_mean, pairs.p_spread);
  if (p_count == 0) return false;
  const std::size_t q_count = as_rows<T>(q, count, dim, pairs.q_mean, pairs.q_spread);
  return q_count != 0 && (p_count == count || q_count == count);
}

/// A guess at the count for as_pairs, where no output gives it.
[[gnu::always_inline]] constexpr std::size_t likely_count(const gausskl_batch& p,
                                                          const gausskl_batch& q) noexcept {
  const auto count_of = [](const gausskl_batch& batch)
                            __attribute__((always_inline)) -> std::size_t {
    const gausskl_array& mean = batch.mean;
    if (batch.form == GAUSSKL_STANDARD_NORMAL) return 1;
    if (mean.layout == GAUSSKL_ROWS) return mean.count;
    return mean.count == batch.dim || batch.dim == 0 ? 1 : mean.count / batch.dim;
  };
  const std::size_t count = count_of(p);
  return count != 1 ? count : count_of(q);
}

}  // namespace gausskl::detail
