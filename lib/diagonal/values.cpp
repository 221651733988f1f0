// The values of diagonal pairs.
#include "core/isa.h"
#include "diagonal/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "diagonal/values.cpp"
#include <hwy/foreach_target.h>

#include "diagonal/column_values-inl.h"
#include "diagonal/validity-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {
namespace {

// These give the sums over at most a piece of some rows. They return false if one is NaN, which
// here means invalid.
template <class T>
HWY_NOINLINE bool sums_by_tiles(const Pairs& pairs, const Demand& demand, Range rows, Range columns,
                                T* out) {
  TermTiles<T> tiles(pairs, demand);
  bool valid = true;
  const auto each_tile = [&](auto body) GAUSSKL_INLINE {
    for (size_t row = rows.begin; row < rows.end;) {
      const Range tile = tiles.next_rows(row, rows.end);
      tiles.load(tile, columns);
      body(tile.size(), out + (row - rows.begin));
      row = tile.end;
    }
  };
  if (tiles.plan().walk == Walk::kRows) {
    RowValues<T> values(tiles, demand);
    each_tile([&](size_t, T* sums) GAUSSKL_INLINE { valid &= values.compute(sums); });
  } else {
    each_tile([&](size_t count, T* sums) GAUSSKL_INLINE {
      const bool terms_are_sums = columns.size() == 1 && count >= kLanes<T>;
      valid &= tiles.all_terms(tiles.packed(terms_are_sums ? sums : tiles.terms()));
      if (!terms_are_sums) sum_rows(tiles.terms(), count, columns.size(), sums);
    });
  }
  return valid;
}

template <class T>
HWY_NOINLINE bool sums_by_columns(const Pairs& pairs, const Demand& demand, Range rows,
                                  Range columns, T* out) {
  return ColumnValues<T>(pairs, demand, columns).compute(rows, out);
}

// Fills in the NaNs that a walk by columns has left, a few rows around each.
template <class T>
HWY_NOINLINE bool settle_by_tiles(const Pairs& pairs, Demand demand, Range rows, Range columns,
                                  T* out) {
  bool valid = true;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (!std::isnan(read<T>(out, i))) continue;
    size_t last = i;
    for (size_t next = i + 1; next < std::min(rows.size(), last + kLanes<T>); ++next) {
      if (std::isnan(read<T>(out, next))) last = next;
    }
    demand.rows = last + 1 - i;
    valid &=
        sums_by_tiles(pairs, demand, {rows.begin + i, rows.begin + last + 1}, columns, out + i);
    i = last;
  }
  return valid;
}

template <class T>
HWY_INLINE bool sums_of_piece(const Pairs& pairs, bool past_cache, Range rows, Range columns,
                              T* out) {
  Demand demand = demand_for<T>(pairs, rows.size(), columns.size(), true);
  demand.past_cache = past_cache;
  if (HWY_LIKELY(!ColumnValues<T>::serves(pairs, demand)))
    return sums_by_tiles(pairs, demand, rows, columns, out);
  return sums_by_columns(pairs, demand, rows, columns, out) ||
         settle_by_tiles(pairs, demand, rows, columns, out);
}

// Some whole pieces of one row, as rows of their own.
template <class T>
Pairs pieces_as_rows(Pairs pairs, size_t row, size_t column) {
  for (Batch* side : {&pairs.p, &pairs.q}) {
    side->dim = kPieceSize<T>;
    for (Rows* array : {&side->mean, &side->spread}) {
      if (array->is_constant()) continue;
      array->fix_at(row);
      array->data += array->offset(column);
      array->stride = array->offset(kPieceSize<T>);
    }
  }
  return pairs;
}

inline constexpr size_t kLongRowsAtOnce = 64;

// Adds the pieces of a part in order, taking either the rows or the pieces together.
template <class T>
void sum_part(const Pairs& pairs, Range rows, Range part, CompensatedSum* sums) {
  constexpr size_t kPiece = kPieceSize<T>;
  const bool past_cache = is_past_cache(pairs);
  const size_t pieces = part.size() / kPiece;
  T values[kLongRowsAtOnce];
  size_t column = part.begin;
  const auto follows_on = [&](const Rows& array) {
    return array.is_constant() || array.is_plain(pieces * kPiece);
  };
  const bool is_one_run = pieces != 0 && follows_on(pairs.p.mean) && follows_on(pairs.p.spread) &&
                          follows_on(pairs.q.mean) && follows_on(pairs.q.spread);
  if (is_one_run || pieces > rows.size() || (past_cache && !pairs.p.mean.has_packed_columns())) {
    const size_t together = is_one_run ? rows.size() : 1;
    for (size_t row = 0; row < rows.size(); row += together) {
      const Pairs reshaped = pieces_as_rows<T>(pairs, rows.begin + row, column);
      for (size_t first = 0; first < together * pieces; first += kLongRowsAtOnce) {
        const Range some{first, std::min(together * pieces, first + kLongRowsAtOnce)};
        sums_of_piece(reshaped, past_cache, some, {0, kPiece}, values);
        for (size_t i = 0; i < some.size(); ++i)
          sums[row + static_cast<uint32_t>(first + i) / pieces].add(values[i]);
      }
    }
    column += pieces * kPiece;
  }
  for (; column < part.end; column += kPiece) {
    sums_of_piece(pairs, past_cache, rows, {column, std::min(part.end, column + kPiece)}, values);
    for (size_t i = 0; i < rows.size(); ++i) sums[i].add(values[i]);
  }
}

template <class T>
double sum_of_part(const Pairs& pairs, size_t row, Range part) {
  CompensatedSum sum;
  sum_part<T>(pairs, {row, row + 1}, part, &sum);
  return sum.value();
}

template <class T>
HWY_NOINLINE void long_values(const Pairs& pairs, Range rows, T* out) {
  const Parts parts = parts_of_row<T>(pairs.dim());
  for (size_t row = rows.begin; row < rows.end; row += kLongRowsAtOnce) {
    const Range block{row, std::min(rows.end, row + kLongRowsAtOnce)};
    std::array<CompensatedSum, kLongRowsAtOnce> totals;
    for (size_t part = 0; part < parts.count(); ++part) {
      std::array<CompensatedSum, kLongRowsAtOnce> sums;
      sum_part<T>(pairs, block, parts[part], sums.data());
      for (size_t i = 0; i < block.size(); ++i) totals[i].add(sums[i].value());
    }
    for (size_t i = 0; i < block.size(); ++i)
      write(static_cast<T>(totals[i].value()), out, row - rows.begin + i);
  }
}

template <class T>
void values(const Pairs& pairs, Range rows, T* out, Report& report) {
  const Range columns{0, pairs.dim()};
  if (rows.size() == 0) return;
  if (columns.size() > kPieceSize<T>) {
    long_values(pairs, rows, out);
  } else if (HWY_LIKELY(sums_of_piece(pairs, is_past_cache(pairs), rows, columns, out))) {
    return;
  }
  report_nan_rows(pairs, rows, columns, out, report);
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
double DiagonalKernels<T>::sum_of_part(const Pairs& pairs, size_t row, Range part) {
  return GAUSSKL_DISPATCH(sum_of_part<T>)(pairs, row, part);
}

template <class T>
double DiagonalKernels<T>::total(const T* values, size_t count) {
  return GAUSSKL_DISPATCH(total<T>)(values, count);
}

template struct DiagonalKernels<float>;
template struct DiagonalKernels<double>;

}  // namespace gausskl::impl
#endif
