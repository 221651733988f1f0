#include "api/arguments.h"

#include <gausskl/arrays.hpp>

#include <span>

namespace gausskl::impl {
namespace {

// Negative indices read as huge ones. Testing the top bit vectorises where a comparison would not.
template <class Index>
bool all_below(const void* indices, size_t count, size_t limit) {
  uint64_t seen = 0;
  for (size_t i = 0; i < count; ++i) {
    const uint64_t index = read<Index>(indices, i);
    seen |= index | (limit - 1 - index);
  }
  return seen >> 63 == 0;
}

struct Axis {
  size_t stride;
  size_t count;
};

// Whether each axis steps over all that the finer ones span, so that no two elements meet.
bool are_nested(std::array<Axis, 4> axes, size_t element_bytes) {
  std::ranges::sort(axes, {}, &Axis::stride);
  size_t span = element_bytes;
  for (const Axis axis : axes) {
    if (axis.count > 1 && axis.stride < span) return false;
    span += axis.stride * (axis.count - 1);
  }
  return true;
}

}  // namespace

bool copy_other_version(const void* given, size_t size, void* out, size_t known) {
  constexpr size_t kLargestPlausibleStruct = 1024;
  if (size > kLargestPlausibleStruct) return false;
  const auto* bytes = static_cast<const std::byte*>(given);
  const size_t shared = std::min(size, known);
  std::memset(out, 0, known);
  std::memcpy(out, given, shared);
  return std::all_of(bytes + shared, bytes + size, [](std::byte b) { return b == std::byte{0}; });
}

template <class Byte>
int32_t resolve_strides(size_t rows, RowShape shape, BasicRows<Byte>& out, bool sums) {
  if (out.data == nullptr) return GAUSSKL_NULL_POINTER;
  const gausskl_strides& strides = *reinterpret_cast<const gausskl_strides*>(out.data);
  const auto element_bytes = static_cast<ptrdiff_t>(bytes_of(out.type));
  const size_t row_bytes = shape.size() * bytes_of(out.type);
  out.strides = &strides;
  out.data = static_cast<Byte*>(const_cast<void*>(strides.data));
  if (!fits(rows, row_bytes) || strides.first > kMaxBytes) return GAUSSKL_TOO_LARGE;
  if (rows * row_bytes == 0) return GAUSSKL_OK;
  if (out.data == nullptr) return GAUSSKL_NULL_POINTER;

  const size_t group = strides.group;
  const size_t reach = group == 0 ? rows : strides.first + rows;
  std::array<Axis, 4> axes{
      {{magnitude(strides.element), shape.length},
       {magnitude(strides.line), shape.lines},
       {magnitude(out.stride), group == 0 ? rows : std::min(group, reach)},
       {magnitude(strides.group_stride), group == 0 ? 1 : (reach - 1) / group + 1}}};
  for (const Axis axis : axes) {
    if (!fits(axis.count - 1, axis.stride)) return GAUSSKL_TOO_LARGE;
  }
  for (Axis& axis : std::span(axes).subspan(shape.lines > 1 ? 2 : 0)) {
    if (sums && axis.stride == 0) axis.count = 1;
  }
  if (!std::is_const_v<Byte> && !are_nested(axes, bytes_of(out.type))) return GAUSSKL_OUTPUT_SIZE;

  // Strides that change nothing are dropped, so that the kernels see the simplest layout.
  if (shape.lines > 1 && strides.line != detail::times(strides.element, shape.length)) {
    out.line_length = static_cast<uint16_t>(shape.length);
  }
  out.scattered = out.line_length != 0 || (shape.length > 1 && strides.element != element_bytes);
  if (group == 1) out.stride = strides.group_stride;
  out.grouped = group != 0;
  if (out.grouped && (out.evenly_spaced_until(0) >= rows ||
                      strides.group_stride == detail::times(out.stride, group))) {
    out.data = out.row(0);
    out.grouped = false;
  }
  if (rows == 1) out.stride = static_cast<ptrdiff_t>(row_bytes);
  return GAUSSKL_OK;
}

template int32_t resolve_strides(size_t, RowShape, Rows&, bool);
template int32_t resolve_strides(size_t, RowShape, Sink&, bool);

int32_t resolve_indices(const gausskl_array& array, size_t rows, size_t row_bytes, Rows& out) {
  if (array.index_type < GAUSSKL_INT64 || array.index_type > GAUSSKL_UINT32) {
    return GAUSSKL_BAD_ENUM;
  }
  const size_t index_bytes = bytes_of(array.index_type);
  if (!fits(array.index_count, std::max(row_bytes, index_bytes))) return GAUSSKL_TOO_LARGE;
  if (array.indices == nullptr && array.index_count != 0) return GAUSSKL_NULL_POINTER;
  if (array.index_type == GAUSSKL_INT32) rows = std::min(rows, size_t{1} << 31);
  out.wide_indices = index_bytes == sizeof(uint64_t);
  if (!(out.wide_indices ? all_below<uint64_t>(array.indices, array.index_count, rows)
                         : all_below<uint32_t>(array.indices, array.index_count, rows))) {
    return GAUSSKL_INDEX_OUT_OF_RANGE;
  }
  if (!out.is_fixed()) out.indices = array.indices;
  return GAUSSKL_OK;
}

}  // namespace gausskl::impl
