// Hands full gradients, which are in double and in either geometry, to the caller's rows or to
// sums.
#if defined(GAUSSKL_GRADIENT_FULL_DELIVERY_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_GRADIENT_FULL_DELIVERY_INL_H
#undef GAUSSKL_GRADIENT_FULL_DELIVERY_INL_H
#else
#define GAUSSKL_GRADIENT_FULL_DELIVERY_INL_H
#endif

#include "gradient/kernels.h"
#include "gradient/matrices-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

template <class Out>
HWY_INLINE auto rounded_to(Vec<double> results) {
  if constexpr (std::is_same_v<Out, float>) {
    return hn::DemoteTo(hn::Rebind<float, Tag<double>>(), results);
  } else {
    return results;
  }
}

// Stores the first `count` lanes side by side.
template <class Out>
HWY_INLINE void store_rounded(Vec<double> results, size_t count, std::byte* to) {
  const hn::Rebind<Out, Tag<double>> d;
  auto* out = reinterpret_cast<Out*>(to);
  count == kLanes<double> ? hn::StoreU(rounded_to<Out>(results), d, out)
                          : hn::StoreN(rounded_to<Out>(results), d, out, count);
}

// Below, `results` has a vector for each element of a target's row, and slack for a square of them.

// For rows of up to four elements that lie one after another, with every lane in use.
template <class Out>
HWY_INLINE void interleave_rows(const double* results, size_t length, Out* out) {
  const hn::Rebind<Out, Tag<double>> d;
  const auto column = [=](size_t j) GAUSSKL_INLINE {
    return rounded_to<Out>(hn::Load(Tag<double>(), results + j * kLanes<double>));
  };
  if (length == 1) return hn::StoreU(column(0), d, out);
  if (length == 2) return hn::StoreInterleaved2(column(0), column(1), d, out);
  if (length == 3) return hn::StoreInterleaved3(column(0), column(1), column(2), d, out);
  hn::StoreInterleaved4(column(0), column(1), column(2), column(3), d, out);
}

// For lanes below `count`, whose packed rows are at row_of(lane).
template <class Out, class RowOf>
HWY_INLINE void transpose_to_rows(const double* results, size_t length, size_t count,
                                  RowOf row_of) {
  constexpr size_t N = kLanes<double>;
  const auto square = [&](size_t first, size_t width) GAUSSKL_INLINE {
    repeat<N / 2>([&](size_t half) GAUSSKL_INLINE {
      transpose_block(
          Tag<double>(),
          [&](size_t j) GAUSSKL_INLINE {
            return hn::Load(hn::Full128<double>(), results + (first + j) * N + 2 * half);
          },
          [&](size_t odd, Vec<double> row) GAUSSKL_INLINE {
            if (2 * half + odd < count)
              store_rounded<Out>(row, width, row_of(2 * half + odd) + first * sizeof(Out));
          });
    });
  };
  if (length < N) return square(0, length);
  loop<false>(0, length, N,
              [&](size_t next) GAUSSKL_INLINE { square(std::min(next, length - N), N); });
}

template <class Out>
HWY_NOINLINE void deliver_to_any_rows(const Target& target, const Group<kLanes<double>>& group,
                                      const double* results) {
  constexpr size_t N = kLanes<double>;
  const Sink& to = target.rows;
  const size_t count = group.count;
  std::array<std::byte*, N> rows{};
  for (size_t lane = 0; lane < count; ++lane) rows[lane] = to.row(group.rows[lane]);
  if (!to.scattered)
    return transpose_to_rows<Out>(results, target.length, count,
                                  [&](size_t lane) { return rows[lane]; });
  const bool side_by_side =
      to.has_packed_columns() && group.rows[count - 1] < to.evenly_spaced_until(group.rows[0]);
  for (size_t j = 0; j < target.length; ++j) {
    const ptrdiff_t offset = to.offset(j);
    if (side_by_side) {
      store_rounded<Out>(hn::Load(Tag<double>(), results + j * N), count, rows[0] + offset);
    } else {
      for (size_t lane = 0; lane < count; ++lane)
        write(static_cast<Out>(results[j * N + lane]), rows[lane] + offset);
    }
  }
}

// The group's rows are consecutive.
template <class Out>
HWY_NOINLINE void deliver_lanes(const Target& target, const Group<kLanes<double>>& group,
                                const double* results) {
  constexpr size_t N = kLanes<double>;
  const Tag<double> d;
  const size_t length = target.length;
  if (target.sums != nullptr) {
    const auto used = hn::FirstN(d, group.count);
    for (size_t j = 0; j < length; ++j)
      target.sums[j].add(hn::ReduceSum(d, hn::IfThenElseZero(used, hn::Load(d, results + j * N))));
    return;
  }
  const Sink& to = target.rows;
  const size_t bytes = length * sizeof(Out);
  if (group.count < N || to.scattered || to.grouped || to.stride != static_cast<ptrdiff_t>(bytes))
    return deliver_to_any_rows<Out>(target, group, results);
  std::byte* first = to.data + group.rows[0] * bytes;
  if (length <= 4) return interleave_rows(results, length, reinterpret_cast<Out*>(first));
  transpose_to_rows<Out>(results, length, N, [=](size_t lane) { return first + lane * bytes; });
}

// Gives a pair's gradient to a target a line at a time, or with `by_columns` a column at a time.
// chunks_of(line) gives a function from i to that line's vector there.
template <class Out, class ChunksOf>
HWY_INLINE void deliver_lines(size_t dim, const Target& target, size_t row, bool by_columns,
                              ChunksOf chunks_of) {
  constexpr size_t N = kLanes<double>;
  const Target to = target;
  const bool sums = to.sums != nullptr;
  const ptrdiff_t along = sums ? 1 : to.rows.step();
  const ptrdiff_t down = sums ? static_cast<ptrdiff_t>(dim) : to.rows.offset(dim);
  const ptrdiff_t step = by_columns ? down : along;
  std::byte* const matrix = sums ? nullptr : to.rows.row(row);
  for (size_t line = 0; line * dim < to.length; ++line) {
    const ptrdiff_t start = static_cast<ptrdiff_t>(line) * (by_columns ? along : down);
    const auto chunk_at = chunks_of(line);
    if (!sums && step == sizeof(Out)) {
      std::byte* const first = matrix + start;
      const size_t whole = dim - dim % N;
      loop<false>(0, whole, N, [&](size_t i) GAUSSKL_INLINE {
        store_rounded<Out>(chunk_at(i), N, first + i * sizeof(Out));
      });
      if (whole < dim)
        store_rounded<Out>(chunk_at(whole), dim - whole, first + whole * sizeof(Out));
      continue;
    }
    for (size_t i = 0; i < dim; i += N) {
      alignas(kCacheLine) double chunk[N];
      keep(chunk, chunk_at(i));
      loop<false>(0, std::min(N, dim - i), 1, [&](size_t j) GAUSSKL_INLINE {
        const ptrdiff_t place = start + static_cast<ptrdiff_t>(i + j) * step;
        sums ? to.sums[place].add(chunk[j]) : write(static_cast<Out>(chunk[j]), matrix + place);
      });
    }
  }
}

// Whether a target's matrices lie by columns, and so are given to it that way.
inline bool takes_columns(const Target& target) {
  return target.sums == nullptr && is_transposed(target.rows);
}

// `results` is a matrix whose columns are what the target takes: its lines, or its columns.
template <class Out>
HWY_NOINLINE void deliver_matrix(AlongRows<double> g, const Target& target, const Group<1>& group,
                                 double* results) {
  using G = AlongRows<double>;
  const Matrices<G> m(g);
  deliver_lines<Out>(g.dim(), target, group.rows[0], takes_columns(target),
                     [=](size_t line) GAUSSKL_INLINE {
                       return [=](size_t i) GAUSSKL_INLINE { return m.chunk({results}, i, line); };
                     });
}

template <class G>
HWY_INLINE void hand_over(G g, const Target& target, bool in_double, const Group<G::kPairs>& group,
                          double* results) {
  if constexpr (G::kAlongRows) {
    (in_double ? deliver_matrix<double> : deliver_matrix<float>)(g, target, group, results);
  } else {
    const auto deliver = in_double ? deliver_lanes<double> : deliver_lanes<float>;
    if (HWY_LIKELY(!takes_columns(target))) return deliver(target, group, results);
    deliver({target.length, as_stored(target.rows)}, group, results);
  }
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
