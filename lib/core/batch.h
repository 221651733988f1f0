// The checked form of the caller's arrays, which is all that the kernels see.
#pragma once

#include <gausskl/forms.hpp>
#include <gausskl/types.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

namespace gausskl::impl {

template <class T>
inline constexpr int32_t kTypeOf = std::is_same_v<T, double> ? GAUSSKL_FLOAT64 : GAUSSKL_FLOAT32;

using detail::bytes_of;

// The caller's arrays may be misaligned, so scalars move by memcpy.
template <class T>
T read(const void* array, size_t index = 0) {
  T value;
  std::memcpy(&value, static_cast<const std::byte*>(array) + index * sizeof(T), sizeof(T));
  return value;
}

template <class T>
void write(T value, void* array, size_t index = 0) {
  std::memcpy(static_cast<std::byte*>(array) + index * sizeof(T), &value, sizeof(T));
}

// `type` is one of the floating-point ones.
double read_number(const void* from, int32_t type);

struct Range {
  size_t begin;
  size_t end;

  [[nodiscard]] size_t size() const { return end - begin; }
};

// An array with one row per Gaussian. A row that is a matrix holds its lines one after another.
template <class Byte>
struct BasicRows {
  Byte* data = nullptr;  // null for a constant
  ptrdiff_t stride = 0;  // between rows, or between those of a group
  const void* indices = nullptr;
  double constant = 0;
  int32_t type = 0;
  bool wide_indices = false;
  bool grouped = false;      // whether strides->group applies
  bool scattered = false;    // whether strides->element does
  uint16_t line_length = 0;  // if not 0, strides->line applies after this many elements
  const gausskl_strides* strides = nullptr;  // the caller's, so it lasts for the call alone

  [[nodiscard]] bool is_constant() const { return data == nullptr; }
  // Whether one row serves every Gaussian.
  [[nodiscard]] bool is_fixed() const { return stride == 0 && !grouped; }
  // Whether row(i) is data + i·stride.
  [[nodiscard]] bool is_evenly_spaced() const { return indices == nullptr && !grouped; }
  // Whether each row's elements lie side by side in memory.
  [[nodiscard]] bool has_packed_rows() const { return !scattered && !is_constant(); }
  // Whether it is one run of memory, for rows of `length`.
  [[nodiscard]] bool is_plain(size_t length) const {
    return has_packed_rows() && is_evenly_spaced() &&
           stride == static_cast<ptrdiff_t>(length * bytes_of(type));
  }
  // Whether each column's elements lie side by side in memory, as far as `evenly_spaced_until`.
  [[nodiscard]] bool has_packed_columns() const {
    return scattered && indices == nullptr && stride == static_cast<ptrdiff_t>(bytes_of(type));
  }
  // The end of row i's group.
  [[nodiscard]] size_t evenly_spaced_until(size_t i) const {
    return grouped ? i + strides->group - (strides->first + i) % strides->group : SIZE_MAX;
  }

  [[nodiscard]] size_t source_row(size_t i) const {
    if (indices == nullptr) return i;
    return wide_indices ? read<uint64_t>(indices, i) : read<uint32_t>(indices, i);
  }
  [[nodiscard]] Byte* row(size_t i) const {
    i = source_row(i);
    if (!grouped) [[likely]]
      return data + static_cast<ptrdiff_t>(i) * stride;
    i += strides->first;
    return data + static_cast<ptrdiff_t>(i / strides->group) * strides->group_stride +
           static_cast<ptrdiff_t>(i % strides->group) * stride;
  }

  // Between neighbouring elements of a row, or of a line.
  [[nodiscard]] ptrdiff_t step() const {
    return scattered ? strides->element : static_cast<ptrdiff_t>(bytes_of(type));
  }
  // From the start of a row to one of its elements.
  [[nodiscard]] ptrdiff_t offset(size_t column) const {
    if (line_length == 0) return static_cast<ptrdiff_t>(column) * step();
    return static_cast<ptrdiff_t>(column / line_length) * strides->line +
           static_cast<ptrdiff_t>(column % line_length) * step();
  }
  [[nodiscard]] Byte* address(size_t i, size_t column) const { return row(i) + offset(column); }

  // One element, exactly. For rare paths only.
  [[nodiscard]] double at(size_t i, size_t column) const {
    return is_constant() ? constant : read_number(address(i, column), type);
  }

  // Makes row i the row of every Gaussian.
  void fix_at(size_t i) {
    data = row(i);
    stride = 0;
    indices = nullptr;
    grouped = false;
  }
};

using Rows = BasicRows<const std::byte>;
using Sink = BasicRows<std::byte>;

// Packed rows of `length`, as an array in which the first of them is row `first`.
template <class Byte, class T>
BasicRows<Byte> rows_from(size_t first, T* rows, size_t length) {
  const size_t stride = length * sizeof(T);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): row 0 lies outside the allocation.
  return {.data = reinterpret_cast<Byte*>(reinterpret_cast<uintptr_t>(rows) - first * stride),
          .stride = static_cast<ptrdiff_t>(stride),
          .type = kTypeOf<T>};
}

struct Batch {
  Rows mean;
  Rows spread;
  size_t dim = 0;
  size_t count = 0;
  int32_t form = 0;
  // The standard normal also has constant arrays and a diagonal form, so this is only a hint.
  bool is_standard = false;
  // Whether the call computes in double, as it does if any of its arrays is.
  bool in_double = false;

  [[nodiscard]] const FormInfo& info() const { return form_info(form); }
  [[nodiscard]] bool is_full() const { return info().shape == Shape::full; }
  [[nodiscard]] size_t spread_length() const { return is_full() ? dim * dim : dim; }
  [[nodiscard]] int32_t computed_type() const {
    return in_double ? GAUSSKL_FLOAT64 : GAUSSKL_FLOAT32;
  }

  void fix_at(size_t i) {
    mean.fix_at(i);
    spread.fix_at(i);
  }
};

constexpr bool is_diagonal(const FormInfo& form) { return form.shape == Shape::diagonal; }

// Whether two diagonal spreads of this form are compared as they are, without being rounded first.
constexpr bool compares_exactly(const FormInfo& form) {
  return is_diagonal(form) && form.power != 0;
}

// Spells N(0, I) in the other side's form, so that the same-form kernels and bounds apply.
inline Batch standard_normal_for(const Batch& other) {
  const int32_t form = compares_exactly(other.info()) ? other.form : GAUSSKL_VARIANCE;
  const int32_t type = other.computed_type();
  return {{.constant = 0, .type = type},
          {.constant = form_info(form).logarithmic ? 0.0 : 1.0, .type = type},
          other.dim,
          1,
          form,
          true,
          other.in_double};
}

// Each has a policy in lib/divergence.
enum class Divergence : uint8_t { kKl, kSymmetricKl };

// KL(p‖q) or KL(q‖p).
enum class Direction : uint8_t { kForward, kBackward };

// The four arrays of a pair.
enum Input : uint8_t { kMeanP, kSpreadP, kMeanQ, kSpreadQ, kInputCount };

// The form in which two diagonal batches are compared. A side in any other is converted to it.
constexpr int32_t compared_form(int32_t p, int32_t q) {
  return p == q && compares_exactly(form_info(p)) ? p : GAUSSKL_VARIANCE;
}

// Two batches of one dim and computed type. Pair i is row i of both.
struct Pairs {
  Batch p;
  Batch q;
  size_t count = 0;
  Divergence divergence = Divergence::kKl;

  [[nodiscard]] size_t dim() const { return p.dim; }
  [[nodiscard]] bool is_full() const { return p.is_full() || q.is_full(); }

  static constexpr bool is_mean(size_t input) { return input == kMeanP || input == kMeanQ; }
  static constexpr int32_t operand_of(size_t input) {
    return input == kMeanP || input == kSpreadP ? GAUSSKL_P : GAUSSKL_Q;
  }
  [[nodiscard]] const Batch& side_of(size_t input) const {
    return operand_of(input) == GAUSSKL_P ? p : q;
  }
  [[nodiscard]] const Rows& array(size_t input) const {
    return is_mean(input) ? side_of(input).mean : side_of(input).spread;
  }

  [[nodiscard]] int32_t common_form() const { return compared_form(p.form, q.form); }
};

}  // namespace gausskl::impl
