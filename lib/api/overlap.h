// Sees whether an output shares memory with an input or with another output.
#pragma once

#include <utility>

#include "core/batch.h"

namespace gausskl::impl {

// Some of an array's bytes: `runs` runs of `length` that start `period` apart.
// It is all of them if the rows or the columns are packed, and the array is not gathered.
struct Footprint {
  uintptr_t start = 0;
  size_t length = 0;
  size_t period = 0;
  size_t runs = 1;

  [[nodiscard]] uintptr_t end() const { return start + (runs - 1) * period + length; }
};

inline Footprint footprint_of(const void* data, size_t bytes) {
  return {reinterpret_cast<uintptr_t>(data), bytes};
}

template <class Byte>
[[gnu::always_inline]] inline Footprint footprint_of(const BasicRows<Byte>& array, size_t rows,
                                                     size_t length) {
  if (array.is_constant() || rows * length == 0) return {};
  size_t packed = array.scattered ? 1 : length;
  size_t runs = array.indices != nullptr ? 1 : std::min(rows, array.evenly_spaced_until(0));
  ptrdiff_t period = array.stride;
  if (array.has_packed_columns()) {
    packed = std::exchange(runs, array.line_length != 0 ? array.line_length : length);
    period = array.step();
  }
  Byte* lowest = array.row(0) + (period < 0 ? period * static_cast<ptrdiff_t>(runs - 1) : 0);
  return {reinterpret_cast<uintptr_t>(lowest), packed * bytes_of(array.type),
          static_cast<size_t>(period < 0 ? -period : period), runs};
}

// True is certain. False is too, if the periods are equal or either has no gaps.
[[gnu::always_inline]] inline bool overlap(const Footprint& a, const Footprint& b) {
  if (a.end() <= b.start || b.end() <= a.start || a.length * b.length == 0) [[likely]]
    return false;
  const auto first_run_hits = [](const Footprint& x, const Footprint& y) {
    const uintptr_t end = x.period <= x.length ? x.end() : x.start + x.length;
    if (x.start < y.start) return y.start < end;
    if (y.period <= y.length) return true;
    const size_t phase = (x.start - y.start) % y.period;
    return phase < y.length || phase + (end - x.start) > y.period;
  };
  return first_run_hits(a, b) || first_run_hits(b, a);
}

// An input's elements, and its indices.
[[gnu::noinline]] inline bool overlap_nearby(const Footprint& out, const Rows& input, size_t rows,
                                             size_t length) {
  return overlap(out, footprint_of(input, rows, length)) ||
         (input.indices != nullptr &&
          overlap(out, footprint_of(input.indices, rows * (input.wide_indices ? 8 : 4))));
}

// Addresses that hold all of an array's footprint. For the rarer layouts that is all addresses.
struct Bounds {
  uintptr_t start = 0;
  uintptr_t end = 0;

  [[nodiscard]] bool meets(Bounds other) const { return start < other.end && other.start < end; }
};

template <class Byte>
[[gnu::always_inline]] inline Bounds bounds_of(const BasicRows<Byte>& array, size_t rows,
                                               size_t length) {
  if (array.strides != nullptr || array.stride < 0) [[unlikely]]
    return {0, UINTPTR_MAX};
  auto start = reinterpret_cast<uintptr_t>(array.data);
  if (array.indices != nullptr && rows != 0) [[unlikely]] {
    start = reinterpret_cast<uintptr_t>(array.row(0));
    rows = 1;
  }
  return {start,
          start + (rows - 1) * static_cast<size_t>(array.stride) + length * bytes_of(array.type)};
}

[[gnu::always_inline]] inline bool meets_indices(Bounds out, const Rows& input, size_t rows) {
  if (input.indices == nullptr) [[likely]]
    return false;
  const auto start = reinterpret_cast<uintptr_t>(input.indices);
  return out.meets({start, start + rows * (input.wide_indices ? 8 : 4)});
}

// A quick test, which is false for the usual arrays.
[[gnu::always_inline]] inline bool may_overlap(Bounds out, const Rows& input, size_t rows,
                                               size_t length) {
  return out.meets(bounds_of(input, rows, length)) || meets_indices(out, input, rows);
}

[[gnu::always_inline]] inline bool may_overlap(Bounds out, const Batch& batch) {
  return may_overlap(out, batch.mean, batch.count, batch.dim) ||
         may_overlap(out, batch.spread, batch.count, batch.spread_length());
}

[[gnu::always_inline]] inline bool may_overlap(Bounds out, const Pairs& pairs) {
  return may_overlap(out, pairs.p) || may_overlap(out, pairs.q);
}

[[gnu::always_inline]] inline bool overlap(const Footprint& out, const Rows& input, size_t rows,
                                           size_t length) {
  return may_overlap({out.start, out.end()}, input, rows, length) &&
         overlap_nearby(out, input, rows, length);
}

[[gnu::always_inline]] inline bool overlap(const Footprint& out, const Batch& batch) {
  return overlap(out, batch.mean, batch.count, batch.dim) ||
         overlap(out, batch.spread, batch.count, batch.spread_length());
}

// Whether each element of `out` is the same one of `input`.
inline bool coincide(const Sink& out, const Rows& input, size_t rows) {
  const bool same_groups =
      out.grouped == input.grouped &&
      (!out.grouped ||
       (out.strides->group == input.strides->group && out.strides->first == input.strides->first &&
        out.strides->group_stride == input.strides->group_stride));
  return out.data == input.data && out.type == input.type && input.indices == nullptr &&
         same_groups && out.step() == input.step() && (rows == 1 || out.stride == input.stride);
}

}  // namespace gausskl::impl
