// Against a diagonal q, a large Cholesky factor needs only its diagonal and its rows' squares. This
// takes them in one read of the caller's memory.
#if defined(GAUSSKL_FULL_STREAM_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_FULL_STREAM_INL_H
#undef GAUSSKL_FULL_STREAM_INL_H
#else
#define GAUSSKL_FULL_STREAM_INL_H
#endif

#include "full/load-inl.h"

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
  T* const partial = workspace(g, side);
  T* const staged = partial + N * padded;
  std::fill_n(partial, N * padded, T{0});
  std::fill_n(g.at(side, kDiagonal, 0), padded, T{1});
  alignas(kCacheLine) T of_rows[N][N] = {};
  V strays = hn::Zero(d);

  for (size_t a = 0; a < dim; ++a) {
    if (!in_place) stage_rows(from, {row, row + 1}, {a * dim, (a + 1) * dim}, staged);
    const auto* line = in_place ? from.address(row, a * dim) : reinterpret_cast<std::byte*>(staged);
    *g.at(side, kDiagonal, a) = read<T>(line, a);
    const size_t middle = a - a % N;
    const V around = load_first<T>(d, line + middle * sizeof(T), std::min(N, dim - middle));
    const auto before = [&](auto use) GAUSSKL_INLINE {
      for (size_t j = 0; j < middle; j += N) use(j, load<T>(d, line + j * sizeof(T)));
      use(middle, hn::IfThenElseZero(hn::FirstN(d, a - middle), around));
    };
    const auto after = [&](auto use) GAUSSKL_INLINE {
      use(middle, hn::IfThenZeroElse(hn::FirstN(d, a + 1 - middle), around));
      size_t j = middle + N;
      for (; j + N <= dim; j += N) use(j, load<T>(d, line + j * sizeof(T)));
      if (j < dim) use(j, load_first<T>(d, line + j * sizeof(T), dim - j));
    };
    V found = hn::Zero(d);
    const auto expect_zero = [&](size_t, V entries)
                                 GAUSSKL_INLINE { found = hn::Or(found, entries); };
    if (by_rows) {
      V sum = hn::Zero(d);
      before([&](size_t, V entries) GAUSSKL_INLINE { sum = hn::MulAdd(entries, entries, sum); });
      after(expect_zero);
      put(of_rows[a % N], sum);
      if (a % N == N - 1 || a + 1 == dim) {
        transpose_rows<T>([&](size_t lane) { return reinterpret_cast<std::byte*>(of_rows[lane]); },
                          N, partial + middle, padded);
      }
    } else {
      T* const sums = partial + a % N * padded;
      before(expect_zero);
      after([&](size_t j, V entries) GAUSSKL_INLINE {
        put(sums + j, hn::MulAdd(entries, entries, hn::Load(d, sums + j)));
      });
    }
    strays = hn::Or(strays, found);
  }

  if (!hn::AllTrue(d, strays == hn::Zero(d))) *g.at(side, kDiagonal, 0) = kNaN<T>;
  each_chunk(g, [&](size_t i) GAUSSKL_INLINE {
    V sum = hn::Zero(d);
    for (size_t lane = 0; lane < N; ++lane) sum += hn::Load(d, partial + lane * padded + i);
    put(g.at(side, kTerms, i), sum);
  });
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
