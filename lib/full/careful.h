// For the pairs that the fast passes leave as NaN: badly scaled, nearly singular or invalid ones.
#pragma once

#include "core/batch.h"
#include "core/report.h"
#include "full/row_set.h"

namespace gausskl::impl {

// The rows whose result, from out[0], is NaN. Most that one element shows to be invalid, as
// padding is, go to the report instead. So may a lack of memory.
template <class T>
RowSet open_rows(const Pairs& pairs, Range rows, const T* out, Report& report);

// Drops the rows that have a result by now.
void keep_open_rows(RowSet& open, const float* out, size_t count);

// Gives every NaN the same bits, whichever code left it.
template <class T>
void make_nans_alike(T* out, size_t count);

// Gives a result or a cause to each row of `open`.
template <class T>
void settle_carefully(const Pairs& pairs, Range rows, const RowSet& open, T* out, Report& report);

}  // namespace gausskl::impl
