#include "diagonal/validity.h"

#include "core/isa.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "diagonal/validity.cpp"
#include <hwy/foreach_target.h>

#include "diagonal/validity-inl.h"
#include "math/row_sums-inl.h"
#include "math/staging-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {
namespace {

// Each element counts 0, 1 if it is a point, or NaN if it is invalid, and each row is summed.
template <class T>
void find_health(const Batch& batch, Range rows, Health* out) {
  using V = Vec<T>;
  const Tag<T> d;
  constexpr size_t N = kLanes<T>;
  constexpr size_t kTile = 1024 / sizeof(T);
  alignas(kCacheLine) T means[kTile + N];
  alignas(kCacheLine) T spreads[kTile + N];
  alignas(kCacheLine) T marks[kTile + kRowSumSlack<T>];
  const DomainTest<V> test(batch.form);
  const auto elements = [](const Rows& array, Range tile, Range columns, T* spare)
                            HWY_ATTR -> const T* {
    const bool one_run =
        tile.size() == 1 ? array.has_packed_rows() : array.is_plain(columns.size());
    if (one_run && array.type == kTypeOf<T> && tile.size() * columns.size() >= N) {
      return reinterpret_cast<const T*>(array.row(tile.begin)) + columns.begin;
    }
    stage_rows(array, tile, columns, spare);
    return spare;
  };
  const auto health_of = [](T sum) {
    return std::isnan(sum) ? Health::kInvalid : sum > 0 ? Health::kHasPoint : Health::kProper;
  };

  const auto each_mark = [&](Range tile, Range columns, auto use) GAUSSKL_INLINE {
    const T* mean = elements(batch.mean, tile, columns, means);
    const T* spread = elements(batch.spread, tile, columns, spreads);
    const size_t count = std::max(tile.size() * columns.size(), N);
    for (size_t next = 0; next < count; next += N) {
      const size_t i = std::min(next, count - N);
      const V value = hn::LoadU(d, spread + i);
      use(i, hn::IfThenElse(test.is_valid(hn::LoadU(d, mean + i), value),
                            hn::IfThenElseZero(test.is_point(value), splat<V>(1)), hn::NaN(d)));
    }
  };

  const size_t dim = batch.dim;
  if (dim < N) {
    for (size_t row = rows.begin; row < rows.end; row += kTile / dim) {
      const Range tile{row, std::min(rows.end, row + kTile / dim)};
      each_mark(tile, {0, dim},
                [&](size_t i, V mark) GAUSSKL_INLINE { hn::StoreU(mark, d, marks + i); });
      sum_rows(marks, tile.size(), dim, means);
      out = std::transform(means, means + tile.size(), out, health_of);
    }
    return;
  }
  for (size_t row = rows.begin; row < rows.end; ++row) {
    V sum = hn::Zero(d);
    for (size_t column = 0; column < dim; column += kTile) {
      each_mark({row, row + 1}, {std::min(column, dim - N), std::min(dim, column + kTile)},
                [&](size_t, V mark) GAUSSKL_INLINE { sum += mark; });
    }
    *out++ = health_of(sum_lanes<T>(sum));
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

int32_t diagonal_cause(const Batch& batch, size_t row) {
  int32_t code = GAUSSKL_OK;
  for (size_t i = 0; i < batch.dim && code == GAUSSKL_OK; ++i) {
    code = diagonal_cause(batch.form, batch.mean.at(row, i), batch.spread.at(row, i));
  }
  return code;
}

void find_diagonal_health(const Batch& batch, Range rows, Health* out) {
  (batch.in_double ? GAUSSKL_DISPATCH(find_health<double>) : GAUSSKL_DISPATCH(find_health<float>))(
      batch, rows, out);
}

}  // namespace gausskl::impl
#endif
