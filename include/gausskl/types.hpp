// The element types that gausskl reads. Include gausskl.hpp instead.
#pragma once

#include <gausskl/gausskl.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace gausskl {

/// IEEE half precision, as stored bits. Input only: it is computed and returned as float.
struct float16 {
  std::uint16_t bits;
};

/// The upper half of a float, as stored bits. Input only, like float16.
struct bfloat16 {
  std::uint16_t bits;
};

namespace detail {

template <class T>
inline constexpr std::int32_t type_of =
    !std::is_integral_v<T> ? 0
    : sizeof(T) == 8       ? (std::is_signed_v<T> ? GAUSSKL_INT64 : GAUSSKL_UINT64)
    : sizeof(T) == 4       ? (std::is_signed_v<T> ? GAUSSKL_INT32 : GAUSSKL_UINT32)
                           : 0;
template <>
inline constexpr std::int32_t type_of<float> = GAUSSKL_FLOAT32;
template <>
inline constexpr std::int32_t type_of<double> = GAUSSKL_FLOAT64;
template <>
inline constexpr std::int32_t type_of<float16> = GAUSSKL_FLOAT16;
template <>
inline constexpr std::int32_t type_of<bfloat16> = GAUSSKL_BFLOAT16;

constexpr std::size_t bytes_of(std::int32_t type) noexcept {
  if (type == GAUSSKL_FLOAT16 || type == GAUSSKL_BFLOAT16) return 2;
  return type == GAUSSKL_FLOAT64 || type == GAUSSKL_INT64 || type == GAUSSKL_UINT64 ? 8 : 4;
}

}  // namespace detail
}  // namespace gausskl
