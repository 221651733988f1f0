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

// Forward substitution, x[i] = b[i] − Σk<i A[i][k]·x[k], on `count` rows from `begin`. In the first
// kNarrowRows of them, only the first chunk is not zero. A system has
//     kMultiplies                           for x[i] = b[i] + Σk<i A[i][k]·b[k], with b as known
//     known(first)                          where x[first] is kept, with later rows kRowStep apart
//     given(first, r, chunk)                b[first + r]
//     coefficients(first, k)                a function of r and j that gives A[first + r][k + j]
//     done(first, r, chunk, x, ends_block)  takes x[first + r]
template <class G, size_t kChunks, size_t kNarrowRows, class Count, class System>
HWY_INLINE void substitute(size_t begin, Count count, bool in_runs, System& system) {
  using V = typename G::V;
  const auto chunk_at = [](auto* row, size_t r, size_t c) GAUSSKL_INLINE {
    return row + static_cast<ptrdiff_t>(r) * System::kRowStep + c * G::N;
  };
  const auto with_term = [](V a, V known, V x) GAUSSKL_INLINE {
    return System::kMultiplies ? hn::MulAdd(a, known, x) : hn::NegMulAdd(a, known, x);
  };
  each_block_of<(HWY_MAX_BYTES >= 64 ? 8 : 4), true>(
      count, [&](size_t offset, auto width) GAUSSKL_INLINE {
        const size_t first = begin + offset;
        Block<V, width, kChunks> x;
        x.each([&](size_t r, size_t c) GAUSSKL_INLINE { x(r, c) = system.given(first, r, c); });
        if constexpr (!G::kUnrolled) {
          const auto subtract = [&](auto& block, size_t lowest, size_t highest) GAUSSKL_INLINE {
            const auto* known = system.known(lowest);
            const auto a = system.coefficients(first, lowest);
            block.accumulate(highest - lowest, in_runs, [&](size_t k) GAUSSKL_INLINE {
              block.each([&](size_t r, size_t c) GAUSSKL_INLINE {
                block(r, c) = with_term(a(r, k), get<G>(chunk_at(known, k, c)), block(r, c));
                if (G::kAlongRows && c + 1 == kChunks) keep_order();
              });
            });
          };
          // Fewer chains than these would only wait.
          constexpr size_t kNarrow = width >= 8 ? kNarrowRows : 0;
          const size_t wide_from = std::min(first, begin + kNarrow);
          if constexpr (kNarrow != 0) {
            Block<V, width, 1> narrow;
            repeat<width>([&](size_t r) GAUSSKL_INLINE { narrow(r, 0) = x(r, 0); });
            subtract(narrow, begin, wide_from);
            repeat<width>([&](size_t r) GAUSSKL_INLINE { x(r, 0) = narrow(r, 0); });
          }
          subtract(x, wide_from, first);
        }
        const auto a = system.coefficients(first, first);
        repeat<width>([&](size_t r) GAUSSKL_INLINE {
          x.each(
              [&](size_t later, size_t c) GAUSSKL_INLINE {
                const V known = System::kMultiplies ? system.given(first, r, c) : x(r, c);
                x(later, c) = with_term(a(later, r), known, x(later, c));
              },
              r + 1);
          repeat<kChunks>([&](size_t c) GAUSSKL_INLINE {
            if constexpr (!G::kUnrolled && !System::kMultiplies)
              put(chunk_at(system.known(first), r, c), x(r, c));
            system.done(first, r, c, x(r, c), r + 1 == width);
          });
        });
      });
}

// The coefficients of a system with a side's L.
template <class G, class T>
HWY_INLINE auto lower_coefficients(G g, T* side, size_t first, size_t k) {
  const T* const from = in_block(g, side, kLower, {first, k, 0, 0});
  return [=](size_t r, size_t j) GAUSSKL_INLINE {
    return G::entry(from + r * g.row_step(kLower) + j * g.column_step(kLower));
  };
}

// Gives column j of a square with a vector's lanes on each side to store(j, vector), for at least
// the first `count`. Row i comes in
// pieces, as piece(tag, i, first column).
template <class T, class Piece, class Store>
HWY_INLINE void transpose_tile(size_t count, Piece piece, Store store) {
  const hn::CappedTag<T, (kMovesTwoBlocks<Tag<T>> ? 2 : 1) * kBlockColumns<T>> part;
  loop<true>(0, kLanes<T>, hn::MaxLanes(part), [&](size_t first) GAUSSKL_INLINE {
    if (first > 0 && first >= count) return;
    transpose_pieces(
        part, [&](size_t i) GAUSSKL_INLINE { return piece(part, i, first); },
        [&](size_t j, Vec<T> v) GAUSSKL_INLINE { store(first + j, v); });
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
  T* less;  // if not null, its kLower is subtracted

  [[nodiscard]] HWY_INLINE size_t column(size_t c) const { return left + c * G::kChunkRows; }
  [[nodiscard]] HWY_INLINE size_t first_row() const { return G::kAlongRows ? left : left + 1; }
  [[nodiscard]] HWY_INLINE T* in_workspace(size_t i, size_t c) const {
    return workspace(g, side) + (i * G::kSolveChunks + c) * G::N;
  }

  // Their entries in row first + r. Along rows, `gather` must have put them in the workspace.
  [[nodiscard]] HWY_INLINE typename G::V row(size_t first, size_t r, size_t c) const {
    if constexpr (G::kAlongRows)
      return get<G>(opaque(in_workspace(first, 0)) + r * kCount + c * G::N);
    auto chunk = get<G>(in_block(g, side, triangle, {first, left, r, c}));
    if (less != nullptr) chunk -= get<G>(in_block(g, less, kLower, {first, left, r, c}));
    return c == 0 ? chunk : G::left_of_diagonal(chunk, first + r, column(c));
  }

  HWY_NOINLINE void gather() const {
    const Columns self = *this;
    for (size_t top = left; top < self.g.dim(); top += G::N) {
      for (size_t c = 0; c < G::kSolveChunks; ++c) {
        T* const out = self.in_workspace(top, c);
        if (self.column(c) > top) {
          repeat<G::N>([&](size_t i)
                           GAUSSKL_INLINE { put(out + i * kCount, splat<typename G::V>(0)); });
          continue;
        }
        const T* const from = self.g.at(self.side, self.triangle, top, self.column(c));
        const auto store = [&](size_t i, auto row) GAUSSKL_INLINE { put(out + i * kCount, row); };
        const auto piece = [&](auto d, size_t k, size_t i)
                               GAUSSKL_INLINE { return hn::Load(d, from + k * kCount + i); };
        if (less == nullptr) {
          transpose_tile<T>(self.g.dim() - top, piece, store);
        } else {
          const T* const other = self.g.at(less, kLower, top, self.column(c));
          transpose_tile<T>(
              self.g.dim() - top,
              [&](auto d, size_t k, size_t i)
                  GAUSSKL_INLINE { return piece(d, k, i) - hn::Load(d, other + k * kCount + i); },
              store);
        }
        if (self.column(c) == top) {
          repeat<G::N>([&](size_t i) GAUSSKL_INLINE {
            store(i, G::left_of_diagonal(get<G>(out + i * kCount), i, 0));
          });
        }
      }
    }
  }

  // Writes the workspace to the same columns of kInverse.
  HWY_NOINLINE void scatter_to_inverse() const {
    for (size_t i = first_row(); i < g.dim(); i += G::kChunkRows) {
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
HWY_INLINE void total_each_column(G g, T* side, Triangle triangle, T* less, Sums sums) {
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
    unroll_to_dim(g, [&](auto rows) GAUSSKL_INLINE {
      group({g, side, triangle, g.dim() - 1 - rows, less}, rows);
    });
  } else {
    loop<false>(0, g.dim(), Columns<G>::kCount, [&](size_t left) GAUSSKL_INLINE {
      const Columns<G> columns{g, side, triangle, left, less};
      group(columns, g.dim() - columns.first_row());
    });
  }
}

// L·X = B for some columns of B, with each column's Σi X[i][j]²/d[i] left in `totals`.
template <class G>
struct ColumnSystem {
  using T = typename G::T;
  using V = typename G::V;
  static constexpr bool kMultiplies = false;
  static constexpr ptrdiff_t kRowStep = G::kSolveChunks * G::N;

  Columns<G> b;
  T* solver;
  T* solution;  // in unrolled code, where a row of X goes, or null
  bool in_runs;
  V* totals;
  V carried[G::kSolveChunks];

  [[nodiscard]] HWY_INLINE T* known(size_t first) const { return opaque(b.in_workspace(first, 0)); }
  [[nodiscard]] HWY_INLINE V given(size_t first, size_t r, size_t c) const {
    return b.row(first, r, c);
  }
  [[nodiscard]] HWY_INLINE auto coefficients(size_t first, size_t k) const {
    return lower_coefficients(b.g, solver, first, k);
  }
  HWY_INLINE void done(size_t first, size_t r, size_t c, V x, bool ends_block) {
    if (G::kUnrolled && (!G::kFixed || solution != nullptr))
      put(solution + (first + r - b.left) * G::N, x);
    const V reciprocal = G::entry(in_block(b.g, solver, kReciprocal, {0, first, 0, r}));
    totals[c] = hn::MulAdd(x * reciprocal, x, totals[c]);
    if (ends_block && in_runs) carry(totals[c], carried[c]);
  }
};

// With L and d from `solver` and B a triangle of `side`, forms X = L⁻¹·B, and gives each column's
// Σi X[i][j]²/d[i] to the side's kTerms. For B = L − I, X is I − L⁻¹, which `inverts` stores.
// B may be that triangle less the kLower of `less`.
template <class G, class T>
HWY_INLINE void whiten_columns(G g, T* solver, T* side, Triangle triangle, bool inverts = false,
                               T* less = nullptr) {
  using V = typename G::V;
  as_step<G>([=]() GAUSSKL_INLINE {
    const auto sums = [&](Columns<G> b, auto rows, V* totals) GAUSSKL_INLINE {
      // Code that serves many dims stores either way, since a branch would double it.
      alignas(kCacheLine) T unwanted[G::N * std::max<size_t>(G::kCapacity, 1)];
      T* const solution = inverts     ? g.at(side, kInverse, b.left, b.left)
                          : G::kFixed ? nullptr
                                      : unwanted;
      const bool in_runs = is_large(g);
      ColumnSystem<G> system{b, solver, solution, in_runs, totals, {}};
      repeat<G::kSolveChunks>([&](size_t c) GAUSSKL_INLINE { system.carried[c] = splat<V>(0); });
      substitute<G, G::kSolveChunks, G::kAlongRows ? G::N : 0>(b.first_row(), rows, in_runs,
                                                               system);
      if (in_runs)
        repeat<G::kSolveChunks>([&](size_t c) GAUSSKL_INLINE { totals[c] += system.carried[c]; });
      if constexpr (!G::kUnrolled) {
        if (inverts) b.scatter_to_inverse();
      }
    };
    total_each_column(g, side, triangle, less, sums);
  });
}

// Σk<i weighted(entry, place)·entry over a side's kLower, for the chunk at row i.
template <class G, class T, class Weighted>
HWY_INLINE typename G::V row_squares(G g, T* side, size_t i, bool in_runs, Weighted weighted) {
  using V = typename G::V;
  // Fewer sums would wait for themselves.
  constexpr size_t kSums = std::min<size_t>(4, G::N);
  Block<V, kSums, 1> sums;
  sums.each([&](size_t r, size_t) GAUSSKL_INLINE { sums(r, 0) = splat<V>(0); });
  each_place<kSums>(
      g, i, [&](size_t count, auto step) GAUSSKL_INLINE { sums.accumulate(count, in_runs, step); },
      [&](Place place, auto below) GAUSSKL_INLINE {
        const V entry = below(get<G>(in_block(g, side, kLower, place)));
        V& sum = sums(place.across % kSums, 0);
        sum = hn::MulAdd(weighted(entry, place), entry, sum);
      });
  sums.each([&](size_t r, size_t) GAUSSKL_INLINE { sums(0, 0) += sums(r, 0); }, 1);
  return sums(0, 0);
}

// Σ Sii·(S⁻¹)ii, which says how much a factored matrix magnifies rounding errors, whatever its
// units. whiten_columns must have solved the side's own kLower.
template <class G, class T>
HWY_INLINE typename G::V inflation_from_terms(G g, T* side) {
  return sum_over_dimensions(g, [&](auto of) GAUSSKL_INLINE {
    return (of(side, kTerms) + of(side, kReciprocal)) * of(side, kDiagonal);
  });
}

// The same, from the start. With `inverts`, it fills kInverse too.
template <class G, class T>
HWY_INLINE typename G::V total_inflation(G g, T* side, bool inverts) {
  whiten_columns(g, side, side, kLower, inverts);
  return inflation_from_terms(g, side);
}

// Σ x[i]²·weight[i], with x the kMean of `side`.
template <class G, class T>
HWY_INLINE typename G::V weighted_square(G g, T* side, T* weights, SideArray array) {
  return sum_over_dimensions(g, [&](auto of) GAUSSKL_INLINE {
    return of(side, kMean) * of(weights, array) * of(side, kMean);
  });
}

// xᵀ·S⁻¹·x = Σ z[i]²/d[i], with S from `solver`, and x the kMean of `side`, which becomes z =
// L⁻¹·x.
template <class G, class T>
HWY_INLINE typename G::V whitened_square(G g, T* solver, T* side) {
  using V = typename G::V;
  return as_step<G>([=]() GAUSSKL_INLINE {
    // Unrolled code keeps z in registers, since each row waits for the one before.
    V kept[std::max<size_t>(G::kCapacity, 1)];
    each_row(g, [&](size_t i, auto) GAUSSKL_INLINE {
      V z = get<G>(g.at(side, kMean, i));
      each_column(g, i, [&](size_t k) GAUSSKL_INLINE {
        const V known = G::kUnrolled ? kept[k] : G::entry(g.at(side, kMean, k));
        z = hn::NegMulAdd(get<G>(g.at(solver, kLower, i, k)), known, z);
      });
      if constexpr (G::kUnrolled) kept[i] = z;
      put(g.at(side, kMean, i), z);
    });
    return weighted_square(g, side, solver, kReciprocal);
  });
}

template <class T>
HWY_NOINLINE Vec<T> whitened_square(AlongRows<T> g, T* solver, T* side) {
  using G = AlongRows<T>;
  using V = Vec<T>;
  for (size_t panel = 0; panel * G::kPanelRows < g.dim(); ++panel) {
    const size_t top = panel * G::kPanelRows;
    const size_t rows = g.dim() - top;
    // A second chunk that is all padding was never written, so the first is read in its place.
    const size_t second = rows > G::N ? G::N : 0;
    const T* const lower = opaque(g.at(solver, kLower, top, 0));
    T* const means = g.at(side, kMean, 0);
    Block<V, 1, 2> z{{{get<G>(means + top), get<G>(means + top + second)}}};
    const auto subtract = [&](const T* column, size_t from, V known) GAUSSKL_INLINE {
      loop<true>(from, 2, 1, [&](size_t c) GAUSSKL_INLINE {
        z(0, c) = hn::NegMulAdd(get<G>(column + c * second), known, z(0, c));
      });
    };
    z.accumulate(top, is_large(g), [&](size_t k) GAUSSKL_INLINE {
      subtract(lower + k * G::kPanelRows, 0, G::entry(means + k));
    });
    repeat_while<G::kPanelRows - 1>([&](auto k) GAUSSKL_INLINE {
      if (k + 1 == rows) return false;
      subtract(opaque(lower + top * G::kPanelRows) + k * G::kPanelRows, (k + 1) / G::N,
               broadcast_lane<k % G::N>(z(0, k / G::N)));
      return true;
    });
    put(means + top + second, z(0, 1));
    put(means + top, z(0, 0));
  }
  return weighted_square(g, side, solver, kReciprocal);
}

// xᵀ·S·x = Σ d[j]·(Lᵀ·x)[j]², with S from `side`, and x the kMean of `source`.
template <class G, class T>
HWY_INLINE typename G::V quadratic_form(G g, T* side, T* source) {
  using V = typename G::V;
  return as_step<G>([=]() GAUSSKL_INLINE {
    total_each_column(g, side, kLower, static_cast<T*>(nullptr),
                      [&](Columns<G> l, auto rows, V* totals) GAUSSKL_INLINE {
                        Block<V, 1, G::kSolveChunks> y;
                        y.each([&](size_t, size_t c) GAUSSKL_INLINE { y(0, c) = splat<V>(0); });
                        const auto add = [&](size_t offset) GAUSSKL_INLINE {
                          const size_t i = l.first_row() + offset;
                          y.each([&](size_t, size_t c) GAUSSKL_INLINE {
                            y(0, c) = hn::MulAdd(l.row(i, 0, c), G::entry(g.at(source, kMean, i)),
                                                 y(0, c));
                          });
                        };
                        if constexpr (G::kAlongRows) {
                          y.accumulate(rows, is_large(g), add);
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
