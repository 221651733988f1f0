// Serial kernels for diagonal Gaussians.
#pragma once

#include "core/direct.h"
#include "core/parts.h"
#include "core/report.h"
#include "diagonal/plan.h"

namespace gausskl::impl {

template <class T>
inline constexpr size_t kPieceSize = kPieceBytes / sizeof(T);

// The most terms that a call without a plan keeps.
template <class T>
inline constexpr size_t kMostKeptTerms = 4 * kPieceSize<T>;

// Whether some rows are diagonal, and few enough to copy for less than a plan would cost.
template <class T>
[[gnu::always_inline]] inline bool is_one_piece(const Pairs& pairs, size_t rows) {
  return rows * pairs.dim() - 1 < kPieceSize<T> && !pairs.is_full();
}

// A row's value is the sum over these of `sum_of_part`.
template <class T>
Parts parts_of_row(size_t dim) {
  return {dim, 8 * kPieceSize<T>};
}

template <class T>
struct DiagonalKernels {
  // One value for each of `rows`, from out[0].
  static void values(const Pairs& pairs, Range rows, T* out, Report& report);

  // NaN if an element is invalid.
  static double sum_of_part(const Pairs& pairs, size_t row, Range part);

  // Writes to the same rows and columns of `out`, which may be one of the inputs. The cause that it
  // reports for a row is from those columns.
  static void terms(const Pairs& pairs, Range rows, Range columns, const Sink& out, Report& report);

  // Either side may be the standard normal.
  static DirectKernel<T> direct(const DirectKey& key);

  // These take all the pairs of a call in any layout: values for up to kMostKeptTerms elements, and
  // terms if it `is_one_piece`. They return false, and leave the inputs alone, if a plan is needed.
  static bool staged_values(const Pairs& pairs, T* out);
  static bool staged_terms(const Pairs& pairs, const Sink& out);

  static double total(const T* values, size_t count);
};

}  // namespace gausskl::impl
