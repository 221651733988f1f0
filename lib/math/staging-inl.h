// Copies part of an array of any layout and type to a packed tile, and back.
#if defined(GAUSSKL_MATH_STAGING_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_MATH_STAGING_INL_H
#undef GAUSSKL_MATH_STAGING_INL_H
#else
#define GAUSSKL_MATH_STAGING_INL_H
#endif

#include <utility>

#include "math/loops-inl.h"
#include "math/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// Evenly spaced rows of evenly spaced elements. Distances are in bytes.
template <class Byte>
struct Grid {
  Byte* first;
  ptrdiff_t down;
  ptrdiff_t across;
  size_t rows;
  size_t columns;

  [[nodiscard]] Byte* at(size_t row, size_t column) const {
    return first + static_cast<ptrdiff_t>(row) * down + static_cast<ptrdiff_t>(column) * across;
  }
  [[nodiscard]] Grid transposed() const { return {first, across, down, columns, rows}; }
};

// Reads line_of(i) for i below `lines`, which is at least a vector's lanes, and gives element j of
// the lines from i on to store(i, j, vector). Each line has `length` elements, at least one block.
template <class S, class T, class LineOf, class Store>
HWY_INLINE void transpose_lines(size_t lines, size_t length, LineOf line_of, Store store) {
  constexpr size_t kWidth = kBlockColumns<T>;
  for (size_t next_line = 0; next_line < lines; next_line += kLanes<T>) {
    const size_t i = std::min(next_line, lines - kLanes<T>);
    for (size_t next = 0; next < length; next += kWidth) {
      const size_t j = std::min(next, length - kWidth);
      transpose_block(
          Tag<T>(),
          [&](size_t lane) GAUSSKL_INLINE {
            return load<S>(hn::Full128<T>(), line_of(i + lane) + j * sizeof(S));
          },
          [&](size_t k, Vec<T> v) GAUSSKL_INLINE { store(i, j + k, v); });
    }
  }
}

template <class S, class T>
HWY_INLINE void copy_row(const std::byte* from, size_t length, T* HWY_RESTRICT out) {
  const Tag<T> d;
  constexpr size_t N = kLanes<T>;
  if (length < N) return hn::StoreU(load_first<S>(d, from, length), d, out);
  loop<false>(0, length - N, N, [&](size_t i) GAUSSKL_INLINE {
    hn::StoreU(load<S>(d, from + i * sizeof(S)), d, out + i);
  });
  hn::StoreU(load<S>(d, from + (length - N) * sizeof(S)), d, out + length - N);
}

// Row r goes to out + r·pitch, converted to T. It may overwrite up to a vector after each row.
// The grid comes field by field, since a wider copy would wait for the stores that made it.
template <class S, class T>
HWY_NOINLINE void stage_grid(const std::byte* first, ptrdiff_t down, ptrdiff_t across, size_t rows,
                             size_t columns, T* HWY_RESTRICT out, size_t pitch) {
  Grid<const std::byte> from{first, down, across, rows, columns};
  const Tag<T> d;
  const hn::CappedTag<T, 1> one;
  constexpr size_t N = kLanes<T>;
  constexpr ptrdiff_t kPacked = sizeof(S);
  if (from.columns == 1 && pitch == 1) from = from.transposed();
  if (from.down == from.across * static_cast<ptrdiff_t>(from.columns) && pitch == from.columns) {
    from.columns *= std::exchange(from.rows, 1);
  }
  const auto each_row = [&](auto body) GAUSSKL_INLINE {
    loop<false>(0, from.rows, 1,
                [&](size_t row) GAUSSKL_INLINE { body(from.at(row, 0), out + row * pitch); });
  };
  if (from.across == kPacked && from.columns < N) {
    each_row([&](const std::byte* row, T* to)
                 GAUSSKL_INLINE { hn::StoreU(load_first<S>(d, row, from.columns), d, to); });
  } else if (from.across == kPacked) {
    each_row([&](const std::byte* row, T* to)
                 GAUSSKL_INLINE { copy_row<S>(row, from.columns, to); });
  } else if (from.across == 0) {
    each_row([&](const std::byte* row, T* to) GAUSSKL_INLINE {
      const Vec<T> value = hn::Set(d, hn::GetLane(load<S>(one, row)));
      loop<false>(0, from.columns, N,
                  [&](size_t i) GAUSSKL_INLINE { hn::StoreU(value, d, to + i); });
    });
  } else if (from.down == kPacked && from.rows >= kBlockColumns<T> && from.columns > 1) {
    // With fewer columns than lanes, each store's excess is overwritten by the next.
    const size_t last = from.columns - 1;
    transpose_lines<S, T>(
        std::max(from.columns, N), from.rows,
        [&](size_t column) { return from.at(0, std::min(column, last)); },
        [&](size_t column, size_t row, Vec<T> v)
            GAUSSKL_INLINE { hn::StoreU(v, d, out + row * pitch + column); });
  } else {
    each_row([&](const std::byte* row, T* to) GAUSSKL_INLINE {
      loop<false>(0, from.columns, 1, [&](size_t i) GAUSSKL_INLINE {
        hn::StoreU(load<S>(one, row + static_cast<ptrdiff_t>(i) * from.across), one, to + i);
      });
    });
  }
}

// Cuts part of an array into grids, and calls body(grid, row, column) with where each starts.
template <class Byte, class Body>
HWY_INLINE void each_grid(const BasicRows<Byte>& array, Range rows, Range columns, Body body) {
  for (size_t row = rows.begin; row < rows.end;) {
    const bool alone = array.indices != nullptr || array.line_length != 0;
    const size_t count = alone ? 1 : std::min(rows.end, array.evenly_spaced_until(row)) - row;
    for (size_t column = columns.begin; column < columns.end;) {
      const size_t line = array.line_length;
      const size_t end =
          line == 0 ? columns.end : std::min(columns.end, round_up(column + 1, line));
      body(Grid<Byte>{array.address(row, column), array.stride, array.step(), count, end - column},
           row - rows.begin, column - columns.begin);
      column = end;
    }
    row += count;
  }
}

// Copies `columns` of some rows to `out`, packed and converted to T. `out` needs a vector of slack.
// With `by_columns`, which is for one grid, it is each column that is packed.
template <class T>
HWY_NOINLINE void stage_rows(const Rows& source, Range rows, Range columns, T* HWY_RESTRICT out,
                             bool by_columns = false) {
  const size_t length = columns.size();
  if (source.is_constant()) {
    for (size_t i = 0; i < rows.size() * length; i += kLanes<T>) {
      hn::StoreU(splat<Vec<T>>(source.constant), Tag<T>(), out + i);
    }
    return;
  }
  with_storage<T>(source.type, [&]<class S>(std::type_identity<S>) GAUSSKL_INLINE {
    if (source.scattered || source.indices == nullptr) {
      each_grid(source, rows, columns,
                [&](Grid<const std::byte> grid, size_t row, size_t column) GAUSSKL_INLINE {
                  const size_t pitch = by_columns ? grid.rows : length;
                  if (by_columns) grid = grid.transposed();
                  stage_grid<S>(grid.first, grid.down, grid.across, grid.rows, grid.columns,
                                out + row * length + column, pitch);
                });
      return;
    }
    // A copy, which the stores below cannot change.
    const Rows gathered = source;
    if (length == 1) {
      const hn::CappedTag<T, 1> one;
      for (size_t row = rows.begin; row < rows.end; ++row) {
        hn::StoreU(load<S>(one, gathered.row(row) + columns.begin * sizeof(S)), one, out++);
      }
    } else {
      for (size_t row = rows.begin; row < rows.end; ++row, out += length) {
        copy_row<S>(gathered.row(row) + columns.begin * sizeof(S), length, out);
      }
    }
  });
}

template <class T>
HWY_INLINE void unstage_grid(const T* tile, size_t pitch, Grid<std::byte> to) {
  constexpr ptrdiff_t kPacked = sizeof(T);
  if (to.across == kPacked && to.columns > 1) {
    if (to.down == static_cast<ptrdiff_t>(pitch * sizeof(T)) && pitch == to.columns)
      to.columns *= std::exchange(to.rows, 1);
    for (size_t row = 0; row < to.rows; ++row)
      std::memcpy(to.at(row, 0), tile + row * pitch, to.columns * sizeof(T));
  } else if (to.down == kPacked && to.rows > 1 && to.columns >= kBlockColumns<T>) {
    transpose_lines<T, T>(
        std::max(to.rows, kLanes<T>), to.columns,
        [&](size_t row) {
          return reinterpret_cast<const std::byte*>(tile + std::min(row, to.rows - 1) * pitch);
        },
        [&](size_t row, size_t column, Vec<T> v) GAUSSKL_INLINE {
          hn::StoreN(v, Tag<T>(), reinterpret_cast<T*>(to.at(row, column)), to.rows);
        });
  } else {
    for (size_t column = 0; column < to.columns; ++column) {
      for (size_t row = 0; row < to.rows; ++row)
        write(tile[row * pitch + column], to.at(row, column));
    }
  }
}

// The reverse of stage_rows, for an output.
template <class T>
HWY_NOINLINE void unstage_rows(const T* tile, Range rows, Range columns, const Sink& out,
                               bool by_columns = false) {
  each_grid(
      out, rows, columns, [&](Grid<std::byte> grid, size_t row, size_t column) GAUSSKL_INLINE {
        unstage_grid(tile + row * columns.size() + column, by_columns ? grid.rows : columns.size(),
                     by_columns ? grid.transposed() : grid);
      });
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
