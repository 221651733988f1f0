#include "api/arguments.h"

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

}  // namespace

bool unknown_fields_are_zero(const void* fields, size_t known, size_t size) {
  constexpr size_t kLargestPlausibleStruct = 1024;
  if (size > kLargestPlausibleStruct) return false;
  const auto* bytes = static_cast<const std::byte*>(fields);
  return std::all_of(bytes + known, bytes + size, [](std::byte b) { return b == std::byte{0}; });
}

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
