// Non-owning views of the arrays that gausskl reads and writes. Include gausskl.hpp instead.
#pragma once

#include <gausskl/types.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <ranges>
#include <type_traits>
#include <utility>

namespace gausskl {

namespace detail {

template <class T>
concept Number = type_of<T> != 0 && !std::is_integral_v<T>;

template <class T>
using Computed = std::conditional_t<std::same_as<std::remove_cv_t<T>, double>, double, float>;

template <class C>
using Pointee = std::remove_pointer_t<decltype(std::data(std::declval<C&>()))>;

template <class C>
using Element = std::remove_cv_t<Pointee<C>>;

// Eigen's matrices, maps and blocks, whose data() and size() say nothing of their order or gaps.
template <class C>
concept Matrix = requires(C& matrix) {
  std::data(matrix);
  matrix.rowStride();
  matrix.colStride();
};

template <class C>
concept Gapless =
    !Matrix<C> ||
    (int{C::InnerStrideAtCompileTime} == 1 &&
     (int{C::IsVectorAtCompileTime} != 0 || std::same_as<C, typename C::PlainObject>));

template <class C>
concept Contiguous = requires(C& container) {
  std::data(container);
  std::size(container);
} && Gapless<std::remove_cvref_t<C>>;

template <class C>
concept ColumnMajorTensor = int{C::NumIndices} > 1 && int{C::Layout} == 0;

// Temporaries that own nothing: spans, and Eigen's maps and blocks.
template <class C>
concept Borrowed =
    std::ranges::borrowed_range<C> ||
    (requires { typename C::PlainObject; } && !std::derived_from<C, typename C::PlainObject>);

/// Whether its elements outlive the expression that names it.
template <class C>
concept Outlives = std::is_lvalue_reference_v<C> || Borrowed<std::remove_cv_t<C>>;

template <class C>
concept Lasting = Contiguous<C> && Outlives<C>;

struct Elements {
  std::ptrdiff_t count;
};
struct Bytes {
  std::ptrdiff_t count;
};

inline constexpr std::ptrdiff_t kLinesFollowOn = PTRDIFF_MIN;

// It saturates, so that the call reports the overflow.
constexpr std::ptrdiff_t times(std::ptrdiff_t distance, std::size_t count) noexcept {
  std::ptrdiff_t product = 0;
  return __builtin_mul_overflow(distance, count, &product) ? PTRDIFF_MAX : product;
}

/// What a GAUSSKL_STRIDED view has beside its gausskl_array.
struct Layout {
  gausskl_strides strides;
  std::size_t columns;  // of a matrix type, or 0
  bool column_major;

  /// Completes the view for rows of `lines` × `length` elements. False if a matrix's shape is
  /// wrong.
  constexpr bool fit(gausskl_array& raw, std::size_t length, std::size_t lines) noexcept {
    const bool fits = columns == 0 || columns == length * lines || regroup(raw, length, lines);
    if (strides.line == kLinesFollowOn) strides.line = times(strides.element, length);
    return fits;
  }

  // For a matrix whose rows are not the Gaussians: a vector, whole matrices, or single numbers.
  constexpr bool regroup(gausskl_array& raw, std::size_t length, std::size_t lines) noexcept {
    const std::size_t size = raw.count * columns;
    if (length * lines == 0 || size % (length * lines) != 0) return false;
    if (columns == 1 || raw.count == 1) {
      if (columns == 1) strides.element = raw.stride;
      raw.stride = times(strides.element, length * lines);
    } else if (lines > 1 && columns == length && (raw.count == lines || !column_major)) {
      // In storage order, which is what makes a column-major L an upper factor.
      strides.line = column_major ? std::exchange(strides.element, raw.stride) : raw.stride;
      raw.stride = times(strides.line, lines);
    } else if (length == 1) {
      strides.group = columns;
      strides.group_stride = std::exchange(raw.stride, strides.element);
    } else {
      return false;
    }
    raw.count = size / (length * lines);
    return true;
  }
};

/// It stays unset for other layouts, since clearing or copying it would double a small call's time.
union MaybeLayout {
  constexpr MaybeLayout() noexcept : unset() {}

  struct {
  } unset;
  Layout value;
};

// Field by field, since a wider load would wait for the stores that have just filled them.
constexpr gausskl_array copy_of(const gausskl_array& a) noexcept {
  return {a.data,     a.type,       a.layout,  a.count,      a.stride,
          a.constant, a.index_type, a.indices, a.index_count};
}

struct UntypedArray {
  constexpr UntypedArray() noexcept : raw() {}
  constexpr explicit UntypedArray(const gausskl_array& array) noexcept : raw(copy_of(array)) {}
  constexpr UntypedArray(const UntypedArray& other) noexcept : raw(copy_of(other.raw)) {
    copy_layout(other);
  }
  constexpr UntypedArray& operator=(const UntypedArray& other) noexcept {
    if (this == &other) return *this;
    raw = other.raw;
    copy_layout(other);
    return *this;
  }
  ~UntypedArray() = default;

  /// Copies it for rows of `lines` × `length` elements. False if a matrix's shape is wrong.
  [[gnu::always_inline]] constexpr bool fit_into(gausskl_array& array, MaybeLayout& fitted,
                                                 std::size_t length,
                                                 std::size_t lines) const noexcept {
    array = copy_of(raw);
    if (raw.layout != GAUSSKL_STRIDED) return true;
    fitted.value = layout.value;
    return fitted.value.fit(array, length, lines);
  }

  gausskl_array raw;
  MaybeLayout layout;

 private:
  constexpr void copy_layout(const UntypedArray& other) noexcept {
    if (raw.layout == GAUSSKL_STRIDED) layout.value = other.layout.value;
  }
};

}  // namespace detail

/// A view of an array of T, which is const unless the view may serve as an output.
template <class T>
struct Array : detail::UntypedArray {
  using UntypedArray::UntypedArray;
};

/// Distances in elements. They may be negative, or 0 in an input or a gradient.
struct Strides {
  std::ptrdiff_t row;          ///< between Gaussians
  std::ptrdiff_t element = 1;  ///< between neighbouring elements of one
  /// Between the rows of its matrix; by default, dim × `element`.
  std::ptrdiff_t line = detail::kLinesFollowOn;
  /// Unless it is 0, Gaussians come in groups of this many, which start `group_stride` apart.
  std::size_t group = 0;
  std::ptrdiff_t group_stride = 0;
};

/// `count` rows in any order: Fortran's, a channel-first tensor's, or a struct of arrays.
template <class T>
constexpr Array<T> strided(T* first, std::size_t count, Strides strides) noexcept {
  const auto in_bytes = [](std::ptrdiff_t distance) { return detail::times(distance, sizeof(T)); };
  Array<T> array({nullptr, detail::type_of<std::remove_cv_t<T>>, GAUSSKL_STRIDED, count,
                  in_bytes(strides.row), 0, 0, nullptr, 0});
  const std::ptrdiff_t line =
      strides.line == detail::kLinesFollowOn ? strides.line : in_bytes(strides.line);
  array.layout.value = {
      {first, in_bytes(strides.element), line, strides.group, in_bytes(strides.group_stride), 0},
      0,
      false};
  return array;
}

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
  return Array<T>(
      {data, type_of<std::remove_cv_t<T>>, layout, count, stride, constant, 0, nullptr, 0});
}

template <class T>
constexpr Array<T> view(const Array<T>& array) noexcept {
  return array;
}
template <class C>
  requires Contiguous<C> || Matrix<C>
constexpr auto view(C&& container) noexcept {
  using Plain = std::remove_cvref_t<C>;
  static_assert(!ColumnMajorTensor<Plain>,
                "gausskl takes a column-major tensor only through gausskl::strided");
  const auto size = static_cast<std::size_t>(std::size(container));
  if constexpr (Matrix<C>) {
    if (size != 0 && !(Contiguous<C> && (container.rows() == 1 || container.cols() == 1))) {
      auto matrix = strided(std::data(container), static_cast<std::size_t>(container.rows()),
                            {container.rowStride(), container.colStride()});
      matrix.layout.value.columns = static_cast<std::size_t>(container.cols());
      matrix.layout.value.column_major = int{Plain::IsRowMajor} == 0;
      return matrix;
    }
  }
  return array(std::data(container), GAUSSKL_PACKED, size);
}

template <class T>
std::remove_cv_t<T> stored_in(Array<T>);
template <class A>
using Stored = decltype(stored_in(view(std::declval<A&>())));

template <class A>
concept Viewable =
    Lasting<A> || (Matrix<A> && Outlives<A>) || requires(A& array) { stored_in(array); };

template <class A>
concept Input = Viewable<A> && Number<Stored<A>>;

template <class A, class T>
concept Output = Viewable<A> && std::same_as<decltype(view(std::declval<A&>())), Array<T>>;

}  // namespace detail

/// `count` rows that start `stride` apart: halves of a tensor, or a field in an array of structs.
template <class T>
constexpr Array<T> rows(T* first, std::size_t count, detail::Bytes stride) noexcept {
  return detail::array(first, GAUSSKL_ROWS, count, stride.count);
}
template <class T>
constexpr Array<T> rows(T* first, std::size_t count, detail::Elements stride) noexcept {
  return rows(first, count, bytes(detail::times(stride.count, sizeof(T))));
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
