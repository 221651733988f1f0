// Serial kernels for diagonal Gaussians.
#pragma once

#include "core/batch.h"
#include "core/report.h"

namespace gausskl::impl {

// Rows up to this long are short: whole ones fit in a tile.
template <class T>
inline constexpr size_t kTileSize = 8192 / sizeof(T);

template <class T>
struct DiagonalKernels {
  // Short rows: one value each, from out[0].
  static void values(const Pairs& pairs, Range rows, T* out, Report& report);

  // Short rows: their terms, into the same rows of `out`.
  static void terms(const Pairs& pairs, Range rows, Sink out, Report& report);

  // The sum over some columns of one row, NaN if one is invalid. A non-null `terms` is the row.
  static double part_of_row(const Pairs& pairs, size_t row, Range columns, std::byte* terms);

  // A shortcut that gives the bits that `values` would, where its result is finite.
  static T one_pair(const OnePair& pair);

  static double total(const T* values, size_t count);
};

}  // namespace gausskl::impl
