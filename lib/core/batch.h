// The checked form of the caller's arrays, which is all that the kernels see.
#pragma once

#include <gausskl/gausskl.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace gausskl::impl {

template <class T>
inline constexpr int32_t kTypeOf = std::is_same_v<T, double> ? GAUSSKL_FLOAT64 : GAUSSKL_FLOAT32;

constexpr size_t bytes_of(int32_t type) {
  if (type == GAUSSKL_FLOAT16 || type == GAUSSKL_BFLOAT16) return 2;
  return type == GAUSSKL_FLOAT64 || type == GAUSSKL_INT64 || type == GAUSSKL_UINT64 ? 8 : 4;
}

constexpr bool is_logarithmic(int32_t form) {
  return form == GAUSSKL_LOG_VARIANCE || form == GAUSSKL_LOG_STDDEV;
}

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

// An input array with one row per Gaussian.
struct Rows {
  const std::byte* data = nullptr;  // null for a constant
  ptrdiff_t stride = 0;             // 0 where one row serves every Gaussian
  const void* indices = nullptr;
  double constant = 0;
  int32_t type = 0;
  bool wide_indices = false;

  [[nodiscard]] bool is_constant() const { return data == nullptr; }
  [[nodiscard]] bool is_fixed() const { return stride == 0; }

  [[nodiscard]] size_t source_row(size_t i) const {
    if (indices == nullptr) return i;
    return wide_indices ? read<uint64_t>(indices, i) : read<uint32_t>(indices, i);
  }
  [[nodiscard]] const std::byte* row(size_t i) const {
    return data + static_cast<ptrdiff_t>(source_row(i)) * stride;
  }

  // Makes row i the row of every Gaussian.
  void fix_at(size_t i) {
    data = row(i);
    stride = 0;
    indices = nullptr;
  }

  // One element, exactly. For rare paths only.
  [[nodiscard]] double at(size_t i, size_t column) const;
};

struct Batch {
  Rows mean;
  Rows spread;
  size_t dim = 0;
  size_t count = 0;
  int32_t form = 0;
  // The standard normal also has constant arrays and a diagonal form, so this is only a hint.
  bool is_standard = false;

  [[nodiscard]] bool is_full() const { return form >= GAUSSKL_COVARIANCE; }
  [[nodiscard]] size_t spread_length() const { return is_full() ? dim * dim : dim; }
  [[nodiscard]] int32_t computed_type() const {
    return mean.type == GAUSSKL_FLOAT64 ? GAUSSKL_FLOAT64 : GAUSSKL_FLOAT32;
  }

  void fix_at(size_t i) {
    mean.fix_at(i);
    spread.fix_at(i);
  }
};

// Spells N(0, I) in the other side's form, so that the same-form kernels and bounds apply.
inline Batch standard_normal_for(const Batch& other) {
  const int32_t form = other.form < GAUSSKL_SOFTPLUS_STDDEV ? other.form : GAUSSKL_VARIANCE;
  const int32_t type = other.computed_type();
  return {{.constant = 0, .type = type},
          {.constant = is_logarithmic(form) ? 0.0 : 1.0, .type = type},
          other.dim,
          1,
          form,
          true};
}

// Two batches of one dim and computed type. Pair i is row i of both.
struct Pairs {
  Batch p;
  Batch q;
  size_t count = 0;
  bool symmetric = false;

  [[nodiscard]] size_t dim() const { return p.dim; }
  [[nodiscard]] bool is_full() const { return p.is_full() || q.is_full(); }

  // The form in which two diagonal batches are compared. A side in any other is converted to it.
  [[nodiscard]] int32_t common_form() const {
    return p.form == q.form && p.form != GAUSSKL_SOFTPLUS_STDDEV ? p.form : GAUSSKL_VARIANCE;
  }
};

// A single pair of one form, in four plain arrays of the computed type.
struct OnePair {
  const void* mean_p;
  const void* spread_p;
  const void* mean_q;  // both of q's are null for the standard normal
  const void* spread_q;
  size_t dim;
  int32_t form;
};

struct Range {
  size_t begin;
  size_t end;

  [[nodiscard]] size_t size() const { return end - begin; }
};

// An output array with one row per Gaussian.
struct Sink {
  std::byte* data = nullptr;
  ptrdiff_t stride = 0;

  [[nodiscard]] std::byte* row(size_t i) const { return data + static_cast<ptrdiff_t>(i) * stride; }
};

}  // namespace gausskl::impl
