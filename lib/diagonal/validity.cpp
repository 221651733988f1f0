#include "diagonal/validity.h"

#include "core/isa.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "diagonal/validity.cpp"
#include <hwy/foreach_target.h>

#include "diagonal/runs-inl.h"
#include "diagonal/validity-inl.h"
#include "math/row_sums-inl.h"
#include "math/staging-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {
namespace {

// Adds to each row's mark: at least 1 if an element is a point, and NaN if one is invalid.
template <class T>
void mark_rows(const Batch& batch, Range rows, Range columns, T* out) {
  using V = Vec<T>;
  const Tag<T> d;
  constexpr size_t N = kLanes<T>;
  constexpr size_t kTile = 1024 / sizeof(T);
  alignas(kCacheLine) T means[kTile + N];
  alignas(kCacheLine) T spreads[kTile + N];
  alignas(kCacheLine) T marks[kTile + kRowSumSlack<T>];
  const DomainTest<V> test(batch.form);
  const auto elements = [](const Rows& array, Range tile, Range part, T* spare)
                            GAUSSKL_INLINE -> const T* {
    const bool one_run = tile.size() == 1 ? array.has_packed_rows() : array.is_plain(part.size());
    if (one_run && array.type == kTypeOf<T> && tile.size() * part.size() >= N) {
      return reinterpret_cast<const T*>(array.row(tile.begin)) + part.begin;
    }
    stage_rows(array, tile, part, spare);
    return spare;
  };
  // Few columns of many rows, where that is how they lie.
  const size_t width =
      std::min(columns.size(),
               batch.mean.has_packed_columns() || batch.spread.has_packed_columns() ? N : kTile);
  const auto is_in_place = [width](const Rows& array) {
    return array.is_plain(width) && array.type == kTypeOf<T>;
  };
  const size_t at_once =
      kTile / (is_in_place(batch.mean) && is_in_place(batch.spread) ? std::min(width, N) : width);
  for (size_t row = rows.begin; row < rows.end; row += at_once) {
    const Range tile{row, std::min(rows.end, row + at_once)};
    for (size_t column = columns.begin; column < columns.end; column += width) {
      const Range part{column, std::min(columns.end, column + width)};
      const T* mean = elements(batch.mean, tile, part, means);
      const T* spread = elements(batch.spread, tile, part, spreads);
      const auto mark = [&](size_t i) GAUSSKL_INLINE {
        const V value = hn::LoadU(d, spread + i);
        return hn::IfThenElse(test.is_valid(hn::LoadU(d, mean + i), value),
                              hn::IfThenElseZero(test.is_point(value), splat<V>(1)), hn::NaN(d));
      };
      const size_t length = part.size();
      if (length < N) {
        each_vector<T>(std::max(tile.size() * length, N),
                       [&](size_t i) GAUSSKL_INLINE { hn::StoreU(mark(i), d, marks + i); });
      }
      for (size_t i = 0; length >= N && i < tile.size(); ++i) {
        V sum = hn::Zero(d);
        each_vector<T>(length, [&](size_t j) GAUSSKL_INLINE { sum += mark(i * length + j); });
        put(marks + i * N, sum);
      }
      sum_rows(marks, tile.size(), std::min(length, N), means);
      for (size_t i = 0; i < tile.size(); ++i) out[row - rows.begin + i] += means[i];
    }
  }
}

}  // namespace

template <class T>
void mark_pairs(const Pairs& pairs, Range rows, Range columns, T* marks) {
  std::fill_n(marks, rows.size(), 0);
  for (const Batch* side : {&pairs.p, &pairs.q}) {
    if (!side->is_standard) mark_rows(*side, rows, columns, marks);
  }
}

template <class T>
void report_nan_rows(const Pairs& pairs, Range rows, Range columns, const T* values,
                     Report& report) {
  const Tag<T> d;
  size_t count = 0;
  size_t first = 0;
  for (size_t i = 0; i < rows.size(); i += kLanes<T>) {
    const auto nan = hn::IsNaN(load_first<T>(d, values + i, rows.size() - i));
    if (count == 0 && !hn::AllFalse(d, nan))
      first = rows.begin + i + hn::FindKnownFirstTrue(d, nan);
    count += hn::CountTrue(d, nan);
  }
  if (count == 0) return;
  // A cause is slow to find, and only the first one's is kept.
  if (report.code != GAUSSKL_OK && report.first_invalid <= first) {
    report.invalid_count += report.failed() ? 0 : count;
  } else {
    const Fault fault = diagonal_fault(pairs, first, columns);
    report.merge({fault.code, fault.operand, count, first});
  }
}

template void mark_pairs(const Pairs&, Range, Range, float*);
template void mark_pairs(const Pairs&, Range, Range, double*);
template void report_nan_rows(const Pairs&, Range, Range, const float*, Report&);
template void report_nan_rows(const Pairs&, Range, Range, const double*, Report&);

namespace {

template <class T>
void find_health(const Batch& batch, Range rows, Health* out) {
  std::array<T, 256> marks;
  for (size_t row = rows.begin; row < rows.end; row += marks.size()) {
    const Range block{row, std::min(rows.end, row + marks.size())};
    std::fill_n(marks.begin(), block.size(), 0);
    mark_rows(batch, block, {0, batch.dim}, marks.data());
    out = std::transform(marks.begin(), marks.begin() + block.size(), out, [](T mark) {
      return std::isnan(mark) ? Health::kInvalid : mark > 0 ? Health::kHasPoint : Health::kProper;
    });
  }
}

}  // namespace
}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gausskl::impl {

int32_t diagonal_cause(int32_t form, double mean, double spread) {
  const Domain<double> domain = domain_of<double>(form_info(form));
  if (std::isnan(mean) || std::isnan(spread)) return GAUSSKL_NAN_INPUT;
  if (std::isinf(mean)) return GAUSSKL_INFINITE_MEAN;
  if (spread >= domain.lowest && spread <= domain.highest) return GAUSSKL_OK;
  return spread < 0 ? GAUSSKL_NEGATIVE_SPREAD : GAUSSKL_INFINITE_VARIANCE;
}

namespace {

int32_t first_cause(const Batch& batch, size_t row, Range columns) {
  int32_t code = GAUSSKL_OK;
  for (size_t i = columns.begin; i < columns.end && code == GAUSSKL_OK; ++i) {
    code = diagonal_cause(batch.form, batch.mean.at(row, i), batch.spread.at(row, i));
  }
  return code;
}

}  // namespace

int32_t diagonal_cause(const Batch& batch, size_t row) {
  return first_cause(batch, row, {0, batch.dim});
}

Fault diagonal_fault(const Pairs& pairs, size_t row, Range columns) {
  if (const int32_t code = first_cause(pairs.p, row, columns)) return {code, GAUSSKL_P};
  return {first_cause(pairs.q, row, columns), GAUSSKL_Q};
}

void find_diagonal_health(const Batch& batch, Range rows, Health* out) {
  (batch.in_double ? GAUSSKL_DISPATCH(find_health<double>) : GAUSSKL_DISPATCH(find_health<float>))(
      batch, rows, out);
}

}  // namespace gausskl::impl
#endif
