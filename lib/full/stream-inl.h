// Against a diagonal q, a large Cholesky factor needs only its diagonal and its rows' squares. This
// takes them in one read of the caller's memory.
#if defined(GAUSSKL_FULL_STREAM_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_FULL_STREAM_INL_H
#undef GAUSSKL_FULL_STREAM_INL_H
#else
#define GAUSSKL_FULL_STREAM_INL_H
#endif

#include "full/load-inl.h"
#include "full/solve-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// Fills kDiagonal, with a NaN if the wrong triangle is not zero, and gives kTerms the lower
// factor's Σk<i C[i][k]². Whether it is stored by rows or by columns, there is a partial sum for
// each k mod lanes, so the bits are the same.
template <class T>
HWY_NOINLINE void stream_factor(AlongRows<T> g, T* side, const Batch& batch, size_t row) {
  using V = Vec<T>;
  constexpr size_t N = kLanes<T>;
  const Tag<T> d;
  const size_t dim = g.dim();
  const size_t padded = g.padded();
  const bool transposed = is_transposed(batch.spread);
  const Rows from = transposed ? as_stored(batch.spread) : batch.spread;
  const bool by_rows = (batch.info().factor == Factor::lower) != transposed;
  const bool in_place = !from.is_constant() && from.type == kTypeOf<T> && from.step() == sizeof(T);
  // Lines go a few at a time, which share the loops and give the multiply-adds several chains.
  constexpr size_t kLines = std::min<size_t>(4, N);
  T* const partial = workspace(g, side);
  T* const zeros = partial + N * padded;
  T* const staged = zeros + padded;
  std::fill_n(by_rows ? zeros : partial, (by_rows ? 1 : N + 1) * padded, T{0});
  T* const diagonal = g.at(side, kDiagonal, 0);
  const auto* const matrix = in_place ? from.row(row) : reinterpret_cast<const std::byte*>(staged);
  const ptrdiff_t line_step = in_place ? from.offset(dim) : static_cast<ptrdiff_t>(dim * sizeof(T));
  const size_t whole = dim - dim % N;
  V strays = hn::Zero(d);

  for (size_t top = 0; top < dim; top += N) {
    alignas(kCacheLine) T of_rows[N][N];
    for (size_t first = 0; first < N; first += kLines) {
      const size_t a = top + first;
      if (!in_place && a < dim)
        stage_rows(from, {row, row + 1}, {a * dim, std::min(dim, a + kLines) * dim}, staged);
      const T* lines[kLines];
      V sums[kLines];
      repeat<kLines>([&](size_t r) GAUSSKL_INLINE {
        const auto line = static_cast<ptrdiff_t>(in_place ? a + r : r);
        lines[r] = a + r < dim ? reinterpret_cast<const T*>(matrix + line * line_step) : zeros;
        if (a + r < dim) diagonal[a + r] = read<T>(lines[r], a + r);
        sums[r] = hn::Zero(d);
      });
      // Calls use(line, column, entries) on the entries before or after the diagonal.
      const auto span = [&](size_t begin, size_t end, auto use) GAUSSKL_INLINE {
        loop<false>(begin, end, N, [&](size_t j) GAUSSKL_INLINE {
          repeat<kLines>([&](size_t r)
                             GAUSSKL_INLINE { use(r, j, in_register(load<T>(d, lines[r] + j))); });
        });
      };
      const auto take = [&](auto before, auto after) GAUSSKL_INLINE {
        span(0, top, before);
        repeat<kLines>([&](size_t r) GAUSSKL_INLINE {
          const V around = top < whole ? load<T>(d, lines[r] + top)
                                       : load_first<T>(d, lines[r] + top, dim - top);
          before(r, top, hn::IfThenElseZero(hn::FirstN(d, first + r), around));
          after(r, top, hn::IfThenZeroElse(hn::FirstN(d, first + r + 1), around));
        });
        span(top + N, whole, after);
        if (top == whole || whole == dim) return;
        repeat<kLines>([&](size_t r) GAUSSKL_INLINE {
          after(r, whole, load_first<T>(d, lines[r] + whole, dim - whole));
        });
      };
      V found[2]{hn::Zero(d), hn::Zero(d)};
      const auto expect_zero = [&](size_t r, size_t, V entries)
                                   GAUSSKL_INLINE { found[r % 2] = hn::Or(found[r % 2], entries); };
      if (by_rows) {
        take([&](size_t r, size_t, V entries)
                 GAUSSKL_INLINE { sums[r] = hn::MulAdd(entries, entries, sums[r]); },
             expect_zero);
        repeat<kLines>([&](size_t r) GAUSSKL_INLINE { put(of_rows[first + r], sums[r]); });
      } else {
        take(expect_zero, [&](size_t r, size_t j, V entries) GAUSSKL_INLINE {
          T* const sum = partial + (first + r) * padded + j;
          put(sum, hn::MulAdd(entries, entries, hn::Load(d, sum)));
        });
      }
      strays = hn::Or3(strays, found[0], found[1]);
    }
    V by_lane[N];
    if (by_rows) {
      transpose_tile<T>(
          N,
          [&](auto part, size_t i, size_t j)
              GAUSSKL_INLINE { return hn::Load(part, &of_rows[i][j]); },
          [&](size_t lane, V sums) GAUSSKL_INLINE { by_lane[lane] = sums; });
    } else {
      repeat<N>([&](size_t lane)
                    GAUSSKL_INLINE { by_lane[lane] = hn::Load(d, partial + lane * padded + top); });
    }
    loop<true>(1, N, 1, [&](size_t lane) GAUSSKL_INLINE { by_lane[0] += by_lane[lane]; });
    put(g.at(side, kTerms, top), by_lane[0]);
  }

  if (!hn::AllTrue(d, strays == hn::Zero(d))) *g.at(side, kDiagonal, 0) = kNaN<T>;
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
