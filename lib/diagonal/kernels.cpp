#include "diagonal/kernels.h"

#include "core/isa.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "diagonal/kernels.cpp"
#include <hwy/foreach_target.h>

#include "diagonal/term_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {
namespace {

// Reports the rows of a tile that hold a NaN term, and makes all their terms NaN.
template <class T>
HWY_NOINLINE void reject_invalid_rows(const Pairs& pairs, Range rows, T* terms, Report& report) {
  const Tag<T> d;
  const size_t dim = pairs.dim();
  const size_t count = rows.size() * dim;
  for (size_t i = 0; i < count;) {
    const intptr_t lane = hn::FindFirstTrue(d, hn::IsNaN(hn::LoadU(d, terms + i)));
    i += lane < 0 ? kLanes<T> : static_cast<size_t>(lane);
    if (lane < 0 || i >= count) continue;
    const size_t row = i / dim;
    report.add_invalid(rows.begin + row, diagnose(pairs, rows.begin + row));
    std::fill_n(terms + row * dim, dim, kNaN<T>);
    i = (row + 1) * dim;
  }
}

template <class T, class Consume>
HWY_INLINE void each_tile(const Pairs& pairs, Range rows, Report& report, Consume consume) {
  TermTiles<T> tiles(pairs, rows.size(), {0, pairs.dim()});
  for (size_t row = rows.begin; row < rows.end;) {
    const Range tile = tiles.next_tile(row, rows.end);
    if (HWY_UNLIKELY(!tiles.compute(tile))) reject_invalid_rows(pairs, tile, tiles.terms(), report);
    consume(tile, tiles.terms());
    row = tile.end;
  }
}

template <class T>
void values(const Pairs& pairs, Range rows, T* out, Report& report) {
  each_tile<T>(pairs, rows, report, [&](Range tile, const T* terms) GAUSSKL_INLINE {
    sum_rows(terms, tile.size(), pairs.dim(), out + (tile.begin - rows.begin));
  });
}

template <class T>
void terms(const Pairs& pairs, Range rows, Sink out, Report& report) {
  const size_t row_bytes = pairs.dim() * sizeof(T);
  each_tile<T>(pairs, rows, report, [&](Range tile, const T* terms) GAUSSKL_INLINE {
    if (out.stride == static_cast<ptrdiff_t>(row_bytes)) {
      std::memcpy(out.row(tile.begin), terms, tile.size() * row_bytes);
      return;
    }
    for (size_t i = 0; i < tile.size(); ++i) {
      std::memcpy(out.row(tile.begin + i), terms + i * pairs.dim(), row_bytes);
    }
  });
}

template <class T>
double part_of_row(const Pairs& pairs, size_t row, Range columns, std::byte* terms) {
  CompensatedSum sum;
  for (size_t column = columns.begin; column < columns.end; column += kTileSize<T>) {
    const Range tile{column, std::min(columns.end, column + kTileSize<T>)};
    TermTiles<T> tiles(pairs, 1, tile);
    // The row is left unwritten here so that its inputs, which may be the same memory, keep the cause.
    if (!tiles.compute({row, row + 1})) return kNaN<double>;
    if (terms != nullptr) {
      std::memcpy(terms + column * sizeof(T), tiles.terms(), tile.size() * sizeof(T));
    } else {
      sum.add(sum_lanes<T>(lane_sums(tiles.terms(), tile.size())));
    }
  }
  return sum.value();
}

}  // namespace
}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gausskl::impl {

template <class T>
void DiagonalKernels<T>::values(const Pairs& pairs, Range rows, T* out, Report& report) {
  GAUSSKL_DISPATCH(values<T>)(pairs, rows, out, report);
}

template <class T>
void DiagonalKernels<T>::terms(const Pairs& pairs, Range rows, Sink out, Report& report) {
  GAUSSKL_DISPATCH(terms<T>)(pairs, rows, out, report);
}

template <class T>
double DiagonalKernels<T>::part_of_row(const Pairs& pairs, size_t row, Range columns,
                                       std::byte* terms) {
  return GAUSSKL_DISPATCH(part_of_row<T>)(pairs, row, columns, terms);
}

template <class T>
double DiagonalKernels<T>::total(const T* values, size_t count) {
  return GAUSSKL_DISPATCH(total<T>)(values, count);
}

template struct DiagonalKernels<float>;
template struct DiagonalKernels<double>;

}  // namespace gausskl::impl
#endif
