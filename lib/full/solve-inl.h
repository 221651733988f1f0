// Solves with a side's unit triangle L, and the weighted sums of squares of the solutions.
#if defined(GAUSSKL_FULL_SOLVE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_FULL_SOLVE_INL_H
#undef GAUSSKL_FULL_SOLVE_INL_H
#else
#define GAUSSKL_FULL_SOLVE_INL_H
#endif

#include "full/block-inl.h"
#include "full/geometry-inl.h"
#include "math/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// Forward substitution, x[i] = b[i] − Σk<i A[i][k]·x[k], on `count` rows from `begin`. It returns
// nothing but calls done(i, chunk, x). The callers supply
//     known(i, chunk)   where x[i] is kept      given(i, chunk)   b[i]
//     a(first, r, k)    A[first + r][k]
template <class G, size_t kChunks, class Count, class Known, class Given, class A, class Done>
HWY_INLINE void substitute(size_t begin, Count count, bool in_runs, Known known, Given given, A a,
                           Done done) {
  using V = typename G::V;
  constexpr size_t kLines = HWY_MAX_BYTES >= 64 ? 8 : 4;
  each_block_of<kLines, true>(count, [&](size_t offset, auto width) GAUSSKL_INLINE {
    const size_t first = begin + offset;
    Block<V, width, kChunks> x;
    x.each([&](size_t r, size_t c) GAUSSKL_INLINE { x(r, c) = given(first + r, c); });
    if constexpr (!G::kUnrolled) {
      x.accumulate(begin, first, in_runs, [&](size_t k) GAUSSKL_INLINE {
        x.each([&](size_t r, size_t c) GAUSSKL_INLINE {
          x(r, c) = hn::NegMulAdd(a(first, r, k), get<G>(known(k, c)), x(r, c));
        });
      });
    }
    repeat<width>([&](size_t r) GAUSSKL_INLINE {
      x.each(
          [&](size_t later, size_t c) GAUSSKL_INLINE {
            x(later, c) = hn::NegMulAdd(a(first, later, first + r), x(r, c), x(later, c));
          },
          r + 1);
      repeat<kChunks>([&](size_t c) GAUSSKL_INLINE {
        if constexpr (!G::kUnrolled) put(known(first + r, c), x(r, c));
        done(first + r, c, x(r, c));
      });
    });
  });
}

// kSolveChunks vectors' worth of a triangle's columns, from `left`, with a column in each lane.
template <class G>
struct Columns {
  using T = typename G::T;
  static constexpr size_t kCount = G::kSolveChunks * G::kChunkRows;

  G g;
  T* side;
  Triangle triangle;
  size_t left;

  [[nodiscard]] HWY_INLINE size_t column(size_t c) const { return left + c * G::kChunkRows; }
  [[nodiscard]] HWY_INLINE size_t first_row() const { return G::kAlongRows ? left : left + 1; }
  [[nodiscard]] HWY_INLINE T* in_workspace(size_t i, size_t c) const {
    return workspace(g, side) + (i * G::kSolveChunks + c) * G::N;
  }

  // Their entries in row i. Along rows, `gather` must have put them in the workspace.
  [[nodiscard]] HWY_INLINE typename G::V row(size_t i, size_t c) const {
    const auto chunk =
        get<G>(G::kAlongRows ? in_workspace(i, c) : g.at(side, triangle, i, column(c)));
    return !G::kAlongRows && c == 0 ? chunk : G::left_of_diagonal(chunk, i, column(c));
  }

  HWY_NOINLINE void gather() const {
    for (size_t top = left; top < g.dim(); top += kCount) {
      for (size_t c = 0; c < G::kSolveChunks; ++c) {
        const auto* first =
            reinterpret_cast<const std::byte*>(g.at(side, triangle, top, column(c)));
        transpose_rows<T>([=](size_t lane) { return first + lane * kCount * sizeof(T); }, kCount,
                          in_workspace(top, c), kCount);
      }
    }
  }

  // Writes the workspace to the same columns of kInverse.
  HWY_NOINLINE void scatter_to_inverse() const {
    for (size_t i = first_row(); i < round_up(g.dim(), G::kPanelRows); i += G::kChunkRows) {
      if constexpr (G::kAlongRows) {
        const auto row = [&](size_t lane) {
          return reinterpret_cast<const std::byte*>(in_workspace(i + lane, 0));
        };
        transpose_rows<T>(row, kCount, g.at(side, kInverse, i, left), kCount);
      } else {
        for (size_t c = 0; c < kCount && column(c) < i; ++c)
          put(g.at(side, kInverse, i, column(c)), get<G>(in_workspace(i, c)));
      }
    }
  }
};

// Calls sums(columns, rows, totals) on the groups of a triangle's columns, with the number of rows
// that each has, and stores the totals in the side's kTerms.
template <class G, class T, class Sums>
HWY_INLINE void total_each_column(G g, T* side, Triangle triangle, Sums sums) {
  using V = typename G::V;
  const auto group = [&](Columns<G> columns, auto rows) GAUSSKL_INLINE {
    if constexpr (G::kAlongRows) columns.gather();
    V totals[G::kSolveChunks];
    repeat<G::kSolveChunks>([&](size_t c) GAUSSKL_INLINE { totals[c] = splat<V>(0); });
    sums(columns, rows, totals);
    repeat<G::kSolveChunks>([&](size_t c) GAUSSKL_INLINE {
      if (c == 0 || G::kAlongRows || columns.column(c) < g.dim())
        put(g.at(side, kTerms, columns.column(c)), totals[c]);
    });
  };
  if constexpr (G::kUnrolled) {
    unroll_to_dim(
        g, [&](auto rows) GAUSSKL_INLINE { group({g, side, triangle, g.dim() - 1 - rows}, rows); });
  } else {
    loop<false>(0, g.dim(), Columns<G>::kCount, [&](size_t left) GAUSSKL_INLINE {
      const Columns<G> columns{g, side, triangle, left};
      group(columns, g.dim() - columns.first_row());
    });
  }
}

// With L and d from `solver` and B a triangle of `side`, forms X = L⁻¹·B, and gives each column's
// Σi X[i][j]²/d[i] to the side's kTerms. For B = L − I, X is I − L⁻¹, which `inverts` stores.
template <class G, class T>
HWY_INLINE void whiten_columns(G g, T* solver, T* side, Triangle triangle, bool inverts = false) {
  using V = typename G::V;
  as_step<G>([=]() GAUSSKL_INLINE {
    total_each_column(g, side, triangle, [&](Columns<G> b, auto rows, V* totals) GAUSSKL_INLINE {
      V lost[G::kSolveChunks];
      repeat<G::kSolveChunks>([&](size_t c) GAUSSKL_INLINE { lost[c] = splat<V>(0); });
      // Unrolled code stores either way, since a branch would double it.
      alignas(kCacheLine) T unwanted[G::N * std::max<size_t>(G::kCapacity, 1)];
      T* const solution = inverts ? g.at(side, kInverse, b.left, b.left) : unwanted;
      const bool compensates = G::kAlongRows && g.dim() > kLargestLaneDim;
      substitute<G, G::kSolveChunks>(
          b.first_row(), rows, compensates,
          [&](size_t i, size_t c) GAUSSKL_INLINE { return b.in_workspace(i, c); },
          [&](size_t i, size_t c) GAUSSKL_INLINE { return b.row(i, c); },
          [&](size_t first, size_t r, size_t k)
              GAUSSKL_INLINE { return block_entry(g, solver, kLower, first, r, k); },
          [&](size_t i, size_t c, V x) GAUSSKL_INLINE {
            if (G::kUnrolled && (inverts || !G::kFixed)) put(solution + (i - b.left) * G::N, x);
            const V weighted = x * G::entry(g.at(solver, kReciprocal, i));
            if (!compensates) return void(totals[c] = hn::MulAdd(weighted, x, totals[c]));
            const V term = hn::MulAdd(weighted, x, lost[c]);
            const V sum = totals[c] + term;
            lost[c] = term - (sum - totals[c]);
            totals[c] = sum;
          });
      if constexpr (!G::kUnrolled) {
        if (inverts) b.scatter_to_inverse();
      }
    });
  });
}

// Σ Sii·(S⁻¹)ii, which says how much a factored matrix magnifies rounding errors, whatever its
// units. With `inverts`, it fills kInverse too.
template <class G, class T>
HWY_INLINE typename G::V total_inflation(G g, T* side, bool inverts) {
  whiten_columns(g, side, side, kLower, inverts);
  each_chunk(g, [&](size_t i) GAUSSKL_INLINE {
    const auto inverse = get<G>(g.at(side, kTerms, i)) + get<G>(g.at(side, kReciprocal, i));
    put(g.at(side, kTerms, i), inverse * get<G>(g.at(side, kDiagonal, i)));
  });
  return sum_of_terms(g, side);
}

// xᵀ·S⁻¹·x = Σ z[i]²/d[i], with S from `solver`, and x the kMean of `side`, which may become z =
// L⁻¹·x.
template <class G, class T>
HWY_INLINE typename G::V whitened_square(G g, T* solver, T* side) {
  using V = typename G::V;
  return as_step<G>([=]() GAUSSKL_INLINE {
    // Unrolled code keeps z in registers, since each row waits for the one before.
    V kept[std::max<size_t>(G::kCapacity, 1)];
    V sum = splat<V>(0);
    each_panel(g, [&](size_t top, [[maybe_unused]] auto columns) GAUSSKL_INLINE {
      const auto row_of = [&](size_t c) GAUSSKL_INLINE { return top + c * G::kChunkRows; };
      Block<V, 1, G::kChunks> z;
      z.each([&](size_t, size_t c)
                 GAUSSKL_INLINE { z(0, c) = get<G>(g.at(side, kMean, row_of(c))); });
      const auto subtract = [&](size_t k) GAUSSKL_INLINE {
        const V known = G::kUnrolled ? kept[k] : G::entry(g.at(side, kMean, k));
        z.each([&](size_t, size_t c) GAUSSKL_INLINE {
          z(0, c) = hn::NegMulAdd(get<G>(g.at(solver, kLower, row_of(c), k)), known, z(0, c));
        });
      };
      const auto store = [&]() GAUSSKL_INLINE {
        z.each([&](size_t, size_t c)
                   GAUSSKL_INLINE { put(g.at(side, kMean, row_of(c)), z(0, c)); });
      };
      if constexpr (G::kAlongRows) {
        z.accumulate(0, top, g.dim() > kLargestLaneDim, subtract);
        for (size_t k = top; k + 1 < columns; ++k) store(), subtract(k);
      } else {
        each_column(g, top, subtract);
      }
      if constexpr (G::kUnrolled) {
        kept[top] = z(0, 0);
        const V term = z(0, 0) * G::entry(g.at(solver, kReciprocal, top)) * z(0, 0);
        sum = top == 0 ? term : sum + term;
        return;
      }
      store();
      z.each([&](size_t, size_t c) GAUSSKL_INLINE {
        const V weighted = z(0, c) * get<G>(g.at(solver, kReciprocal, row_of(c)));
        put(g.at(side, kTerms, row_of(c)), weighted * z(0, c));
      });
    });
    return G::kUnrolled ? sum : sum_of_terms(g, side);
  });
}

// xᵀ·S·x = Σ d[j]·(Lᵀ·x)[j]², with S from `side`, and x the kMean of `source`.
template <class G, class T>
HWY_INLINE typename G::V quadratic_form(G g, T* side, T* source) {
  using V = typename G::V;
  return as_step<G>([=]() GAUSSKL_INLINE {
    total_each_column(g, side, kLower, [&](Columns<G> l, auto rows, V* totals) GAUSSKL_INLINE {
      Block<V, 1, G::kSolveChunks> y;
      y.each([&](size_t, size_t c) GAUSSKL_INLINE { y(0, c) = splat<V>(0); });
      const auto add = [&](size_t offset) GAUSSKL_INLINE {
        const size_t i = l.first_row() + offset;
        y.each([&](size_t, size_t c) GAUSSKL_INLINE {
          y(0, c) = hn::MulAdd(l.row(i, c), G::entry(g.at(source, kMean, i)), y(0, c));
        });
      };
      if constexpr (G::kAlongRows) {
        y.accumulate(0, rows, g.dim() > kLargestLaneDim, add);
      } else {
        loop<G::kUnrolled>(0, rows, 1, add);
      }
      y.each([&](size_t, size_t c) GAUSSKL_INLINE {
        const V whole = y(0, c) + get<G>(g.at(source, kMean, l.column(c)));
        totals[c] = whole * get<G>(g.at(side, kPivot, l.column(c))) * whole;
      });
    });
    return sum_of_terms(g, side);
  });
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
