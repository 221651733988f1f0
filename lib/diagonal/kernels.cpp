#include "diagonal/kernels.h"

#include <functional>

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
    const intptr_t lane = hn::FindFirstTrue(d, hn::IsNaN(load_first<T>(d, terms + i, count - i)));
    i += lane < 0 ? kLanes<T> : static_cast<size_t>(lane);
    if (lane < 0) continue;
    const size_t row = i / dim;
    report.add_invalid(rows.begin + row, diagnose(pairs, rows.begin + row));
    for (size_t j = 0; j < dim; ++j) write(kNaN<T>, terms, row * dim + j);
    i = (row + 1) * dim;
  }
}

// Whether the terms of `rows` may go straight to `out`. A repair reads the inputs again, so they
// must be other memory.
template <class T>
HWY_INLINE bool can_write_directly(const Pairs& pairs, Range rows, const T* out) {
  const size_t count = rows.size() * pairs.dim();
  const auto is_apart = [&](const Rows& input) {
    if (input.is_constant()) return true;
    const auto [low, high] =
        std::minmax({input.row(rows.begin), input.row(rows.end - 1)}, std::less());
    const std::less_equal<const void*> before;
    return input.indices == nullptr &&
           (before(out + count, low) || before(high + pairs.dim() * bytes_of(input.type), out));
  };
  return count >= 16 * kLanes<T> && is_apart(pairs.p.mean) && is_apart(pairs.p.spread) &&
         is_apart(pairs.q.mean) && is_apart(pairs.q.spread);
}

// Where `packed_terms` is not null, it is an output for the terms, and `consume` is the slower way.
template <class T, class Consume>
HWY_INLINE void each_tile(const Pairs& pairs, Range rows, T* packed_terms, Report& report,
                          Consume consume) {
  TermTiles<T> tiles(pairs, rows.size(), {0, pairs.dim()});
  const bool direct = packed_terms != nullptr && can_write_directly(pairs, rows, packed_terms);
  for (size_t row = rows.begin; row < rows.end;) {
    const Range tile = tiles.next_tile(row, rows.end);
    const bool valid =
        tiles.compute(tile, direct ? packed_terms + (row - rows.begin) * pairs.dim() : nullptr);
    if (HWY_UNLIKELY(!valid)) reject_invalid_rows(pairs, tile, tiles.terms(), report);
    if (!direct) consume(tile, tiles);
    row = tile.end;
  }
}

template <class T>
void values(const Pairs& pairs, Range rows, T* out, Report& report) {
  each_tile<T>(pairs, rows, pairs.dim() == 1 ? out : nullptr, report,
               [&](Range tile, TermTiles<T>& tiles) GAUSSKL_INLINE {
                 tiles.sum_terms(tile.size(), out + (tile.begin - rows.begin));
               });
}

template <class T>
void terms(const Pairs& pairs, Range rows, Sink out, Report& report) {
  T* packed = out.is_plain(pairs.dim()) ? reinterpret_cast<T*>(out.row(rows.begin)) : nullptr;
  each_tile<T>(pairs, rows, packed, report, [&](Range tile, TermTiles<T>& tiles) GAUSSKL_INLINE {
    unstage_rows(tiles.terms(), tile, {0, pairs.dim()}, out);
  });
}

template <class T>
double part_of_row(const Pairs& pairs, size_t row, Range columns, std::byte* terms) {
  CompensatedSum sum;
  for (size_t column = columns.begin; column < columns.end; column += kTileSize<T>) {
    const Range tile{column, std::min(columns.end, column + kTileSize<T>)};
    TermTiles<T> tiles(pairs, 1, tile);
    // The row is left unwritten here so that its inputs, which may be the same memory, keep the
    // cause.
    if (!tiles.compute({row, row + 1})) return kNaN<double>;
    if (terms != nullptr) {
      std::memcpy(terms + column * sizeof(T), tiles.terms(), tile.size() * sizeof(T));
    } else {
      T part = 0;
      tiles.sum_terms(1, &part);
      sum.add(part);
    }
  }
  return sum.value();
}

// It adds in the order of TermTiles, but keeps everything in registers for latency's sake.
template <class T, class Form, Mode kMode>
HWY_NOINLINE T one_pair_of(const void* mean_p, const void* spread_p, const void* mean_q,
                           const void* spread_q, size_t dim) {
  using V = Vec<T>;
  const Tag<T> d;
  constexpr size_t N = kLanes<T>;
  const std::array arrays{mean_p, spread_p, mean_q, spread_q};
  const auto address = [&](Stream stream, size_t i) {
    return static_cast<const T*>(arrays[stream]) + i;
  };
  auto doubt = splat<Bits<V>>(0);
  const auto term = [&](size_t i) GAUSSKL_INLINE {
    return term_from<Form, kMode, V>(
        [&](Stream stream) GAUSSKL_INLINE { return in_register(load<T>(d, address(stream, i))); },
        doubt);
  };
  V sum;
  if (is_ragged<T>(dim)) {
    const size_t whole = dim / N * N;
    sum = hn::Zero(d);
    for (size_t i = 0; i < whole; i += N) sum += term(i);
    // Spare lanes hold the standard normal on both sides, whose term is 0.
    sum += term_from<Form, kMode, V>(
        [&](Stream stream) GAUSSKL_INLINE {
          const int spare = stream == kMeanP || stream == kMeanQ ? 0 : Form::kUnit;
          return hn::IfThenElse(hn::FirstN(d, dim - whole),
                                load_first<T>(d, address(stream, whole), dim - whole),
                                splat<V>(spare));
        },
        doubt);
  } else {
    sum = lane_sums<T>(dim, term, [](auto...) GAUSSKL_INLINE {});
  }
  const T value = sum_lanes<T>(sum);
  return HWY_LIKELY(hn::AllTrue(d, trusted<V>(doubt, Form::kDoubt))) ? value : kNaN<T>;
}

template <class T>
T one_pair(const OnePair& pair) {
  return with_paired_form<Vec<T>>(pair.form, [&]<class Form>(Form) GAUSSKL_INLINE {
    const auto kernel = pair.mean_q == nullptr ? one_pair_of<T, Form, Mode::kStandard>
                                               : one_pair_of<T, Form, Mode::kPlain>;
    return kernel(pair.mean_p, pair.spread_p, pair.mean_q, pair.spread_q, pair.dim);
  });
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
T DiagonalKernels<T>::one_pair(const OnePair& pair) {
  return GAUSSKL_DISPATCH(one_pair<T>)(pair);
}

template <class T>
double DiagonalKernels<T>::total(const T* values, size_t count) {
  return GAUSSKL_DISPATCH(total<T>)(values, count);
}

template struct DiagonalKernels<float>;
template struct DiagonalKernels<double>;

}  // namespace gausskl::impl
#endif
