// The gradient for a large factor C against a diagonal q, straight from the caller's matrix to the
// target. Entry (i, j) is C[i][j]/v[i], less 1/C[i][i] on the diagonal.
#if defined(GAUSSKL_GRADIENT_STREAMED_FACTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_GRADIENT_STREAMED_FACTOR_INL_H
#undef GAUSSKL_GRADIENT_STREAMED_FACTOR_INL_H
#else
#define GAUSSKL_GRADIENT_STREAMED_FACTOR_INL_H
#endif

#include "gradient/full_delivery-inl.h"
#include "gradient/full_totals-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// `room` has four arrays, and a vector of slack.
template <class Out>
HWY_NOINLINE void stream_factor_gradient(AlongRows<double> g, const Operand<AlongRows<double>>& p,
                                         const Operand<AlongRows<double>>& q, const Target& target,
                                         size_t row, const Weights& weights, double* room) {
  using G = AlongRows<double>;
  using V = Vec<double>;
  const size_t dim = g.dim();
  Arena arena(room);
  const Terms<G> scales(g, arena);
  double* const diagonal = arena.take(array_size(g));
  double* const entries = arena.take(array_size(g));
  const Term weight = widened(weights.of_valid());
  Matrices<G>(g).each_row([&](size_t i) GAUSSKL_INLINE {
    const V unit = q.unit_chunk(MatrixKind::kPrecision, i);
    const Term precision{splat<V>(1) / q.scaled_variance(i), unit + unit};
    const V root = chunk_of<G>(p.given(), i);
    scales.set(i, precision * weight);
    keep(diagonal + i, weights({splat<V>(-1) / root, splat<V>(0)},
                               {root / q.scaled_variance(i), precision.exponent}));
  });
  const bool by_columns = is_transposed(p.batch().spread);
  const Rows from = by_columns ? as_stored(p.batch().spread) : p.batch().spread;
  const bool is_line_of_one_scale = (p.form().factor == Factor::lower) != by_columns;
  const bool is_blank = !weights.any();
  const V blank = weights.blank();
  deliver_lines<Out>(dim, target, row, by_columns, [&](size_t line) GAUSSKL_INLINE {
    stage_rows(from, {row, row + 1}, {line * dim, (line + 1) * dim}, entries);
    return [=](size_t i) GAUSSKL_INLINE {
      if (is_blank) return blank;
      const Term scale = is_line_of_one_scale ? scales.entry(line) : scales.chunk(i);
      const V chunk = times_power(get<G>(entries + i) * scale.fraction, scale.exponent);
      if (HWY_LIKELY(line - i >= G::N)) return chunk;
      return hn::IfThenElse(hn::Iota(Tag<double>(), i) == splat<V>(line), get<G>(diagonal + i),
                            chunk);
    };
  });
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
