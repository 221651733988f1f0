// Checks the caller's structs and resolves broadcasting. Nothing past this layer checks again.
// It is inline because it is a large share of a one-pair call.
#pragma once

#include <gausskl/direct.hpp>

#include <algorithm>

#include "core/batch.h"
#include "core/report.h"

namespace gausskl::impl {

inline constexpr size_t kMaxFullDim = 4096;
// No array can span more than the address space of a process.
inline constexpr size_t kMaxBytes = size_t{1} << 47;

// Whether a·b is at most kMaxBytes.
inline bool fits(size_t a, size_t b) {
  size_t product = 0;
  return !__builtin_mul_overflow(a, b, &product) && product <= kMaxBytes;
}

inline size_t magnitude(ptrdiff_t stride) {
  return stride < 0 ? 0 - static_cast<size_t>(stride) : static_cast<size_t>(stride);
}

inline bool extent_fits(size_t rows, size_t row_bytes, ptrdiff_t stride) {
  return fits(rows, row_bytes) && (rows == 0 || fits(rows - 1, magnitude(stride)));
}

// The least size of each struct that callers may give: what it was when it was first released.
template <class Struct>
inline constexpr size_t kFirstSize = 0;
template <>
inline constexpr size_t kFirstSize<gausskl_batch> = 152;
template <>
inline constexpr size_t kFirstSize<gausskl_options> = 40;
template <>
inline constexpr size_t kFirstSize<gausskl_gradients> = 136;
template <>
inline constexpr size_t kFirstSize<gausskl_tangents> = 264;

// Copies a struct from another version of the header over `known` bytes. The fields that an earlier
// one lacks become zero, and those that a later one adds must be.
bool copy_other_version(const void* given, size_t size, void* out, size_t known);

// The caller's struct as this version has it, which may be in `spare`. Null if it is malformed.
template <class Struct>
[[gnu::always_inline]] inline const Struct* as_current(const Struct& given, Struct& spare) {
  static_assert(kFirstSize<Struct> != 0 && kFirstSize<Struct> <= sizeof(Struct));
  if (given.size < kFirstSize<Struct> || given.flags != 0) return nullptr;
  if (given.size == sizeof(Struct)) [[likely]]
    return &given;
  return copy_other_version(&given, given.size, &spare, sizeof spare) ? &spare : nullptr;
}

// A row is `lines` runs of `length` elements. Only a matrix has more than one.
struct RowShape {
  size_t length;
  size_t lines = 1;

  [[nodiscard]] size_t size() const { return length * lines; }
};

// Reads the gausskl_strides that out.data points to, and replaces that with the elements.
// An output that `sums` may have strides of 0, but not within a matrix.
template <class Byte>
int32_t resolve_strides(size_t rows, RowShape shape, BasicRows<Byte>& out, bool sums = false);

// Checks `array`'s indices against `rows` and attaches them to `out`.
int32_t resolve_indices(const gausskl_array& array, size_t rows, size_t row_bytes, Rows& out);

inline constexpr size_t kAnyCount = SIZE_MAX;

inline bool is_broadcast(const gausskl_array& array) {
  return array.layout == GAUSSKL_SHARED || array.layout == GAUSSKL_CONSTANT;
}

// `out` starts empty. `count` gets the number of rows, or kAnyCount for a broadcast array.
[[gnu::always_inline]] inline int32_t resolve_rows(const gausskl_array& array, RowShape shape,
                                                   Rows& out, size_t& count) {
  const size_t length = shape.size();
  if (array.type < GAUSSKL_FLOAT32 || array.type > GAUSSKL_BFLOAT16) return GAUSSKL_BAD_ENUM;
  const size_t row_bytes = length * bytes_of(array.type);
  out.data = static_cast<const std::byte*>(array.data);
  out.type = array.type;
  size_t rows = 1;
  if (array.layout == GAUSSKL_PACKED) [[likely]] {
    if (array.count != length) {
      rows = array.count / length;
      if (rows * length != array.count) return GAUSSKL_PARTIAL_ROW;
      if (!fits(rows, row_bytes)) return GAUSSKL_TOO_LARGE;
    }
    out.stride = static_cast<ptrdiff_t>(row_bytes);
  } else if (array.layout == GAUSSKL_STRIDED) {
    rows = array.count;
    out.stride = array.stride;
    if (const int32_t code = resolve_strides(rows, shape, out)) return code;
  } else if (array.layout == GAUSSKL_ROWS) {
    rows = array.count;
    if (!extent_fits(rows, row_bytes, array.stride)) return GAUSSKL_TOO_LARGE;
    out.stride = rows > 1 ? array.stride : static_cast<ptrdiff_t>(row_bytes);
  } else if (array.layout == GAUSSKL_SHARED) {
    if (array.count != length) return GAUSSKL_PARTIAL_ROW;
  } else if (array.layout == GAUSSKL_CONSTANT) {
    out.data = nullptr;
    out.constant =
        array.type == GAUSSKL_FLOAT64 ? array.constant : static_cast<float>(array.constant);
  } else {
    return GAUSSKL_BAD_ENUM;
  }
  if (array.data == nullptr && rows != 0 && array.layout != GAUSSKL_CONSTANT) {
    return GAUSSKL_NULL_POINTER;
  }
  if (array.index_type != 0) [[unlikely]] {
    count = array.index_count;
    return resolve_indices(array, rows, row_bytes, out);
  }
  count = is_broadcast(array) ? kAnyCount : rows;
  return array.indices == nullptr ? GAUSSKL_OK : GAUSSKL_BAD_ENUM;
}

inline RowShape spread_shape(const Batch& batch) {
  return {batch.dim, batch.is_full() ? batch.dim : 1};
}

// The standard normal is left with only `is_standard` set, for check_compatible to complete.
[[gnu::always_inline]] inline int32_t resolve_batch(const gausskl_batch* given, Batch& out) {
  if (given == nullptr) return GAUSSKL_NULL_POINTER;
  gausskl_batch spare;
  given = as_current(*given, spare);
  if (given == nullptr) return GAUSSKL_BAD_STRUCT;
  if (!is_form(given->form) && given->form != GAUSSKL_STANDARD_NORMAL) return GAUSSKL_BAD_ENUM;
  out.form = given->form;
  out.is_standard = given->form == GAUSSKL_STANDARD_NORMAL;
  if (out.is_standard) return GAUSSKL_OK;
  out.dim = given->dim;
  if (out.dim == 0 || (out.is_full() && out.dim > kMaxFullDim)) return GAUSSKL_BAD_DIM;
  if (out.dim > kMaxBytes / sizeof(double)) return GAUSSKL_TOO_LARGE;

  size_t means = 0;
  size_t spreads = 0;
  if (const int32_t code = resolve_rows(given->mean, {out.dim}, out.mean, means)) return code;
  if (const int32_t code = resolve_rows(given->spread, spread_shape(out), out.spread, spreads)) {
    return code;
  }
  out.in_double = out.mean.type == GAUSSKL_FLOAT64 || out.spread.type == GAUSSKL_FLOAT64;
  if (means != spreads && means != kAnyCount && spreads != kAnyCount) return GAUSSKL_COUNT_MISMATCH;
  out.count = std::min(means, spreads) == kAnyCount ? 1 : std::min(means, spreads);
  return GAUSSKL_OK;
}

inline Fault check_compatible(Batch& p, Batch& q) {
  if (p.is_standard && q.is_standard) return {GAUSSKL_BAD_DIM};
  if (p.is_standard) p = standard_normal_for(q);
  if (q.is_standard) q = standard_normal_for(p);
  if (p.dim != q.dim) return {GAUSSKL_DIM_MISMATCH};
  p.in_double = q.in_double = p.in_double || q.in_double;
  return {};
}

[[gnu::always_inline]] inline Fault resolve_operands(const gausskl_batch* given_p,
                                                     const gausskl_batch* given_q, Batch& p,
                                                     Batch& q) {
  if (const int32_t code = resolve_batch(given_p, p)) return {code, GAUSSKL_P};
  if (const int32_t code = resolve_batch(given_q, q)) return {code, GAUSSKL_Q};
  return check_compatible(p, q);
}

[[gnu::always_inline]] inline Fault resolve_pairs(const gausskl_batch* p, const gausskl_batch* q,
                                                  Pairs& out) {
  if (const Fault fault = resolve_operands(p, q, out.p, out.q)) return fault;
  out.count = out.p.count == 1 ? out.q.count : out.p.count;
  if (out.p.count != out.q.count) {
    if (out.p.count != 1 && out.q.count != 1) return {GAUSSKL_COUNT_MISMATCH};
    (out.p.count == 1 ? out.p : out.q).fix_at(0);
  }
  return {};
}

inline int32_t resolve_output(const gausskl_output* given, int32_t type, size_t rows,
                              RowShape shape, Sink& out, bool sums = false) {
  const size_t length = shape.size();
  if (given == nullptr) return GAUSSKL_NULL_POINTER;
  if (given->type != type) return GAUSSKL_TYPE_MISMATCH;
  if (!fits(length, bytes_of(type))) return GAUSSKL_TOO_LARGE;
  const size_t row_bytes = length * bytes_of(type);
  out = {.data = static_cast<std::byte*>(given->data),
         .stride = static_cast<ptrdiff_t>(row_bytes),
         .type = type};
  if (!fits(rows, row_bytes)) return GAUSSKL_TOO_LARGE;
  if (given->layout == GAUSSKL_PACKED) {
    if (given->count != rows * length) return GAUSSKL_OUTPUT_SIZE;
  } else if (given->layout == GAUSSKL_STRIDED) {
    if (given->count != rows) return GAUSSKL_OUTPUT_SIZE;
    out.stride = given->stride;
    if (const int32_t code = resolve_strides(rows, shape, out, sums)) return code;
  } else if (given->layout == GAUSSKL_ROWS) {
    if (given->count != rows) return GAUSSKL_OUTPUT_SIZE;
    if (rows > 1) out.stride = given->stride;
    if (magnitude(out.stride) < row_bytes) return GAUSSKL_OUTPUT_SIZE;
    if (!extent_fits(rows, row_bytes, out.stride)) return GAUSSKL_TOO_LARGE;
  } else {
    return GAUSSKL_BAD_ENUM;
  }
  return out.data == nullptr && rows * length != 0 ? GAUSSKL_NULL_POINTER : GAUSSKL_OK;
}

// A null pointer gives the defaults.
inline int32_t resolve_options(const gausskl_options* given, gausskl_options& out) {
  out = {};
  if (given == nullptr) return GAUSSKL_OK;
  given = as_current(*given, out);
  if (given == nullptr) return GAUSSKL_BAD_STRUCT;
  out.threads = given->threads;
  if (given->executor.parallel_for != nullptr) out.executor = given->executor;
  return detail::are_sound(out.threads, out.executor) ? GAUSSKL_OK : GAUSSKL_BAD_THREADS;
}

// Calls body(T{}) with the type in which a batch is computed.
template <class Body>
auto with_computed_type(const Batch& batch, Body body) {
  return batch.computed_type() == GAUSSKL_FLOAT64 ? body(double{}) : body(float{});
}

}  // namespace gausskl::impl
