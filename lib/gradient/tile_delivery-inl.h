// Hands a tile of results, whose rows are packed, to a gradient's rows or sums.
#if defined(GAUSSKL_GRADIENT_TILE_DELIVERY_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_GRADIENT_TILE_DELIVERY_INL_H
#undef GAUSSKL_GRADIENT_TILE_DELIVERY_INL_H
#else
#define GAUSSKL_GRADIENT_TILE_DELIVERY_INL_H
#endif

#include "gradient/kernels.h"
#include "math/staging-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// Folding the rows in half keeps both the vectors full and the rounding small.
template <class T>
void add_rows(T* tile, size_t rows, size_t length, CompensatedSum* sums) {
  for (size_t left = rows; left > 1; left -= left / 2) {
    const T* HWY_RESTRICT upper = tile + (left - left / 2) * length;
    for (size_t i = 0; i < left / 2 * length; ++i) tile[i] += upper[i];
  }
  for (size_t i = 0; i < length; ++i) sums[i].add(tile[i]);
}

// For a tile of doubles, which it overwrites. It needs a vector of slack.
HWY_INLINE void deliver_tile(double* tile, Range rows, Range columns, const Target& target) {
  if (target.sums != nullptr)
    return add_rows(tile, rows.size(), columns.size(), target.sums + columns.begin);
  if (target.rows.type == GAUSSKL_FLOAT64) return unstage_rows(tile, rows, columns, target.rows);
  const hn::Rebind<float, Tag<double>> narrow;
  for (size_t i = 0; i < rows.size() * columns.size(); i += kLanes<double>) {
    // Bytes may alias the doubles that are yet to be read.
    const auto rounded = hn::DemoteTo(narrow, hn::Load(Tag<double>(), tile + i));
    std::memcpy(reinterpret_cast<std::byte*>(tile) + i * sizeof(float), &rounded,
                kLanes<double> * sizeof(float));
  }
  unstage_rows(reinterpret_cast<const float*>(tile), rows, columns, target.rows);
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
