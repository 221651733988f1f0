// Non-owning views of the arrays that gausskl reads and writes. Include gausskl.hpp instead.
#pragma once

#include <gausskl/gausskl.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <ranges>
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

template <class T>
concept Number = type_of<T> != 0 && !std::is_integral_v<T>;

template <class T>
using Computed = std::conditional_t<std::same_as<std::remove_cv_t<T>, double>, double, float>;

template <class C>
using Pointee = std::remove_pointer_t<decltype(std::data(std::declval<C&>()))>;

template <class C>
using Element = std::remove_cv_t<Pointee<C>>;

// Eigen offers data() and size() on strided blocks and maps too, which are not contiguous.
template <class C>
concept Unstrided =
    !requires { C::InnerStrideAtCompileTime; } ||
    (int{C::InnerStrideAtCompileTime} == 1 &&
     (int{C::IsVectorAtCompileTime} != 0 || std::same_as<C, typename C::PlainObject>));

template <class C>
concept Contiguous = requires(C& container) {
  std::data(container);
  std::size(container);
} && Unstrided<std::remove_cvref_t<C>>;

// Temporaries that own nothing: spans, and Eigen's maps and blocks.
template <class C>
concept Borrowed =
    std::ranges::borrowed_range<C> ||
    (requires { typename C::PlainObject; } && !std::derived_from<C, typename C::PlainObject>);

/// A contiguous container whose elements outlive the expression that names it.
template <class C>
concept Lasting = Contiguous<C> && (std::is_lvalue_reference_v<C> || Borrowed<std::remove_cv_t<C>>);

struct Elements {
  std::ptrdiff_t count;
};
struct Bytes {
  std::ptrdiff_t count;
};

}  // namespace detail

/// A view of an array of T, which is const unless the view may serve as an output.
template <class T>
struct Array {
  gausskl_array raw;
};

/// The distance between the starts of successive rows.
template <std::integral N>
constexpr detail::Elements elements(N count) noexcept {
  return {static_cast<std::ptrdiff_t>(count)};
}
template <std::integral N>
constexpr detail::Bytes bytes(N count) noexcept {
  return {static_cast<std::ptrdiff_t>(count)};
}

namespace detail {

template <class T>
constexpr Array<T> array(T* data, std::int32_t layout, std::size_t count, std::ptrdiff_t stride = 0,
                         double constant = 0) noexcept {
  return {{data, type_of<std::remove_cv_t<T>>, layout, count, stride, constant, 0, nullptr, 0}};
}

template <class T>
constexpr Array<T> view(Array<T> array) noexcept {
  return array;
}
template <Contiguous C>
constexpr auto view(C&& container) noexcept {
  return array(std::data(container), GAUSSKL_PACKED,
               static_cast<std::size_t>(std::size(container)));
}

template <class T>
std::remove_cv_t<T> stored_in(Array<T>);
template <class A>
using Stored = decltype(stored_in(view(std::declval<A&>())));

template <class A>
concept Viewable = Lasting<A> || requires(A& array) { stored_in(array); };

template <class A>
concept Input = Viewable<A> && Number<Stored<A>>;

template <class A, class T>
concept Output = Viewable<A> && std::same_as<decltype(view(std::declval<A&>())), Array<T>>;

template <class A>
constexpr gausskl_output output(A& array) noexcept {
  const gausskl_array raw = view(array).raw;
  return {const_cast<void*>(raw.data), raw.type, raw.layout, raw.count, raw.stride};
}

}  // namespace detail

/// `count` rows that start `stride` apart: halves of a tensor, or a field in an array of structs.
template <class T>
constexpr Array<T> rows(T* first, std::size_t count, detail::Bytes stride) noexcept {
  return detail::array(first, GAUSSKL_ROWS, count, stride.count);
}
template <class T>
constexpr Array<T> rows(T* first, std::size_t count, detail::Elements stride) noexcept {
  std::ptrdiff_t distance = 0;
  // Saturates, so that the call reports the overflow.
  if (__builtin_mul_overflow(stride.count, sizeof(T), &distance)) distance = PTRDIFF_MAX;
  return rows(first, count, bytes(distance));
}

/// One row that serves every Gaussian of the batch.
template <detail::Lasting C>
constexpr auto shared(C&& row) noexcept {
  return detail::array<const detail::Element<C>>(std::data(row), GAUSSKL_SHARED,
                                                 static_cast<std::size_t>(std::size(row)));
}

/// One number that serves every element of the batch.
template <class T>
  requires std::same_as<T, float> || std::same_as<T, double>
constexpr Array<const T> constant(T value) noexcept {
  return detail::array<const T>(nullptr, GAUSSKL_CONSTANT, 1, 0, value);
}

}  // namespace gausskl
