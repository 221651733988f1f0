// Full-covariance KL, written once for both geometries.
//
// With both covariances factored as L·diag(d)·Lᵀ, M = Lq⁻¹·(Lp − Lq) and z = Lq⁻¹·(mp − mq),
//
//     2·KL = Σi [ f(dp[i]/dq[i]) + (z[i]² + Σk<i M[i][k]²·dp[k]) / dq[i] ],   f(r) = r − 1 − ln r.
//
// No term is negative, no determinant is formed, and equal operands give exact zeros.
#if defined(GAUSSKL_FULL_ALGORITHM_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_FULL_ALGORITHM_INL_H
#undef GAUSSKL_FULL_ALGORITHM_INL_H
#else
#define GAUSSKL_FULL_ALGORITHM_INL_H
#endif

#include "full/geometry-inl.h"
#include "math/gaps-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// Calls body(r, c) on each column and chunk of a block.
template <class G, size_t kWidth, class Body>
HWY_INLINE void each_cell(Body body) {
  repeat<kWidth>([&](size_t r) GAUSSKL_INLINE {
    repeat<G::kChunks>([&](size_t c) GAUSSKL_INLINE { body(r, c); });
  });
}

// Overwrites the matrix in kLower and kDiagonal with L and the pivots. kInverse is its workspace.
template <class G, class T>
HWY_INLINE void factor(G g, T* HWY_RESTRICT side) {
  using V = typename G::V;
  loop<G::kUnrolled>(0, g.dim(), G::kPanelRows, [&](size_t top) GAUSSKL_INLINE {
    const auto chunk = [&](Triangle triangle, size_t c, size_t k) GAUSSKL_INLINE {
      return g.at(side, triangle, top, k) + c * G::kChunkRows;
    };
    loop<G::kUnrolled>(top, std::min(g.dim(), top + G::kPanelRows), 1,
                       [&](size_t i) GAUSSKL_INLINE {
                         G::set_entry(g.at(side, kLower, i, i), G::entry(g.at(side, kDiagonal, i)));
                       });
    const size_t columns = std::min(g.dim(), top + G::kPanelRows);
    each_block<G, false>(columns, [&](size_t first, auto width) GAUSSKL_INLINE {
      // Column j of L, times its pivot.
      V scaled[width][G::kChunks];
      each_cell<G, width>([&](size_t r, size_t c) GAUSSKL_INLINE {
        scaled[r][c] = get<G>(chunk(kLower, c, first + r));
      });
      loop<G::kUnrolled>(0, first, 1, [&](size_t k) GAUSSKL_INLINE {
        each_cell<G, width>([&](size_t r, size_t c) GAUSSKL_INLINE {
          scaled[r][c] = hn::NegMulAdd(G::entry(g.at(side, kLower, first + r, k)),
                                       get<G>(chunk(kInverse, c, k)), scaled[r][c]);
        });
      });
      repeat<width>([&](size_t r) GAUSSKL_INLINE {
        const size_t j = first + r;
        repeat<G::kChunks>([&](size_t c)
                               GAUSSKL_INLINE { put(chunk(kInverse, c, j), scaled[r][c]); });
        if (j >= top) {
          const V pivot = G::entry(g.at(side, kInverse, j, j));
          G::set_entry(g.at(side, kPivot, j), pivot);
          G::set_entry(g.at(side, kReciprocal, j), splat<V>(1) / pivot);
          if constexpr (!G::kAlongRows) return;
        }
        const V reciprocal = G::entry(g.at(side, kReciprocal, j));
        repeat<G::kChunks>([&](size_t c) GAUSSKL_INLINE {
          put(chunk(kLower, c, j),
              G::below_diagonal(scaled[r][c] * reciprocal, top + c * G::kChunkRows, j));
        });
        each_cell<G, width>([&](size_t later, size_t c) GAUSSKL_INLINE {
          if (later <= r) return;
          scaled[later][c] = hn::NegMulAdd(G::entry(g.at(side, kLower, first + later, j)),
                                           scaled[r][c], scaled[later][c]);
        });
      });
    });
  });
}

// Forms X = L⁻¹·B = B − (I − L⁻¹)·B for the panel at `top`, with B the kLower of `source`, and
// gives each row's Σk X[i][k]²·weights[k] to done(c, sum).
// With B = L − I, X is I − L⁻¹ itself, so kInverts stores it as it goes.
template <bool kInverts, class G, class T, class Done>
HWY_INLINE void whiten_panel(G g, size_t top, T* side, T* source, T* weighted, SideArray weights,
                             Done done) {
  using V = typename G::V;
  const auto inverse = [&](size_t c, size_t k) GAUSSKL_INLINE {
    return g.at(side, kInverse, top, k) + c * G::kChunkRows;
  };
  const auto b = [&](size_t k, size_t j)
                     GAUSSKL_INLINE { return G::entry(g.at(source, kLower, k, j)); };
  V sums[G::kChunks];
  repeat<G::kChunks>([&](size_t c) GAUSSKL_INLINE { sums[c] = splat<V>(0); });
  const size_t columns = std::min(g.dim(), top + G::kPanelRows) - 1;
  each_block<G, true>(columns, [&](size_t first, auto width) GAUSSKL_INLINE {
    V x[width][G::kChunks];
    each_cell<G, width>([&](size_t r, size_t c) GAUSSKL_INLINE {
      x[r][c] = get<G>(g.at(source, kLower, top, first + r) + c * G::kChunkRows);
    });
    loop<G::kUnrolled>(first + width, columns, 1, [&](size_t step) GAUSSKL_INLINE {
      const size_t k = columns - 1 + first + width - step;
      each_cell<G, width>([&](size_t r, size_t c) GAUSSKL_INLINE {
        x[r][c] = hn::NegMulAdd(b(k, first + r), get<G>(inverse(c, k)), x[r][c]);
      });
    });
    each_cell<G, width>([&](size_t step, size_t c) GAUSSKL_INLINE {
      const size_t r = width - 1 - step;
      if constexpr (kInverts) put(inverse(c, first + r), x[r][c]);
      const V known = kInverts ? x[r][c] : get<G>(inverse(c, first + r));
      repeat<width>([&](size_t earlier) GAUSSKL_INLINE {
        if (earlier < r)
          x[earlier][c] = hn::NegMulAdd(b(first + r, first + earlier), known, x[earlier][c]);
      });
      sums[c] =
          hn::MulAdd(x[r][c] * G::entry(g.at(weighted, weights, first + r)), x[r][c], sums[c]);
    });
  });
  repeat<G::kChunks>([&](size_t c) GAUSSKL_INLINE { done(top + c * G::kChunkRows, sums[c]); });
}

// Up to this dim both geometries are used, so they must add in the same way.
inline constexpr size_t kLargestLaneDim = 56;

template <class G, class T>
HWY_INLINE typename G::V sum_of_rows(G g, T* side) {
  using V = typename G::V;
  if constexpr (G::kAlongRows) {
    if (g.dim() > kLargestLaneDim) {
      const T* totals = g.at(side, kRowTotal, 0);
      double sum = 0;
      for (size_t i = 0; i < g.dim(); ++i) sum += totals[i];
      return splat<V>(sum);
    }
  }
  V sum = G::entry(g.at(side, kRowTotal, 0));
  loop<G::kUnrolled>(1, g.dim(), 1,
                     [&](size_t i) GAUSSKL_INLINE { sum += G::entry(g.at(side, kRowTotal, i)); });
  return sum;
}

// How much a matrix magnifies rounding errors, whatever its units.
template <class V>
struct Conditioning {
  V total;  // Σ Sii·(S⁻¹)ii, or NaN if a check failed
  V peak;   // the largest share of that from one row of L⁻¹
};

// Fills kInverse.
template <class G, class T>
HWY_INLINE Conditioning<typename G::V> invert(G g, T* HWY_RESTRICT side) {
  using V = typename G::V;
  loop<G::kUnrolled>(0, g.dim(), G::kPanelRows, [&](size_t top) GAUSSKL_INLINE {
    whiten_panel<true>(g, top, side, side, side, kDiagonal, [&](size_t i, V sum) GAUSSKL_INLINE {
      const V diagonal = get<G>(g.at(side, kDiagonal, i));
      put(g.at(side, kRowTotal, i), (G::kUnrolled && i == 0 ? diagonal : sum + diagonal) *
                                        get<G>(g.at(side, kReciprocal, i)));
    });
  });
  V peak = G::entry(g.at(side, kRowTotal, g.dim() - 1));
  loop<G::kUnrolled>(1, g.dim() - 1, 1, [&](size_t i) GAUSSKL_INLINE {
    peak = hn::Max(peak, G::entry(g.at(side, kRowTotal, i)));
  });
  return {sum_of_rows(g, side), peak};
}

// Writes Lp − Lq over the kLower of `out`, which may be either side.
template <class G, class T>
HWY_INLINE void subtract_factors(G g, T* p, T* q, T* out) {
  each_chunk(g, [&](size_t i) GAUSSKL_INLINE {
    each_column(g, i, [&](size_t k) GAUSSKL_INLINE {
      put(g.at(out, kLower, i, k), get<G>(g.at(p, kLower, i, k)) - get<G>(g.at(q, kLower, i, k)));
    });
  });
}

template <class G, class T>
HWY_INLINE void subtract_means(G g, T* p, T* q, T* out) {
  each_chunk(g, [&](size_t i) GAUSSKL_INLINE {
    put(g.at(out, kMean, i), get<G>(g.at(p, kMean, i)) - get<G>(g.at(q, kMean, i)));
  });
}

// The chunk at row i of L⁻¹·x, with x the kMean of `source`.
template <class G, class T>
HWY_INLINE typename G::V whiten_mean(G g, T* side, T* source, size_t i) {
  auto z = get<G>(g.at(source, kMean, i));
  each_column(g, i, [&](size_t k) GAUSSKL_INLINE {
    z = hn::NegMulAdd(get<G>(g.at(side, kInverse, i, k)), G::entry(g.at(source, kMean, k)), z);
  });
  return z;
}

// KL(p‖q), or NaN where a pivot is not a trusted scale. `difference` holds those of the factors
// and means, in either direction. Without kWithPivots, the f terms are left out.
template <bool kWithPivots = true, class G, class T>
HWY_INLINE typename G::V divergence(G g, T* p, T* q, T* difference) {
  using V = typename G::V;
  auto doubt = splat<Bits<V>>(0);
  loop<G::kUnrolled>(0, g.dim(), G::kPanelRows, [&](size_t top) GAUSSKL_INLINE {
    whiten_panel<false>(g, top, q, difference, p, kPivot, [&](size_t i, V sum) GAUSSKL_INLINE {
      const V weight = splat<V>(0.5) * get<G>(g.at(q, kReciprocal, i));
      V term = splat<V>(0);
      if constexpr (kWithPivots)
        term = half_log_gap(get<G>(g.at(p, kPivot, i)), get<G>(g.at(q, kPivot, i)), weight, doubt);
      if constexpr (G::kAlongRows) {
        term = nan_where_doubted(term, doubt, kScaleDoubt<V>);
        doubt = splat<Bits<V>>(0);
      }
      if (!G::kUnrolled || i > 0) term = hn::MulAdd(sum, weight, term);
      const V z = whiten_mean(g, q, difference, i);
      put(g.at(difference, kRowTotal, i), hn::MulAdd(z * weight, z, term));
    });
  });
  return nan_where_doubted(sum_of_rows(g, difference), doubt, kScaleDoubt<V>);
}

// The contract calls a matrix singular from here.
inline constexpr double kSingularConditioning = 0x1p46;

// `kl` where it is sure to meet the contract, and NaN elsewhere.
//
// A float result is kept if its estimated error, ε·((p.total + q.total)·√KL + 2·√dim·peak·KL), is
// within 1e-4·KL. The first part is the rounding of close operands, and the second that of a thin
// direction. test/full/accuracy_test.cpp holds the matrices that come nearest to breaking it.
template <class V>
HWY_INLINE V if_accurate(V kl, Conditioning<V> p, Conditioning<V> q, size_t dim) {
  using T = hn::TFromV<V>;
  const V total = p.total + q.total;
  const auto finite = kl < splat<V>(kInfinity<T>);
  const V nan = hn::NaN(hn::DFromV<V>());
  if constexpr (std::is_same_v<T, double>) {
    return hn::IfThenElse(hn::And(finite, total < splat<V>(kSingularConditioning / 2)), kl, nan);
  } else {
    const V allowance = splat<V>(1e-4F / kEpsilon<float>);
    const V thinness = splat<V>(2 * std::sqrt(static_cast<float>(dim)));
    const V left = hn::NegMulAdd(thinness, hn::Max(p.peak, q.peak), allowance);
    const auto accurate = total * total < left * hn::Abs(left) * kl;
    return hn::IfThenElse(hn::And(finite, accurate), kl, nan);
  }
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
