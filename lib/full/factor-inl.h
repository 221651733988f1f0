// Factors a symmetric matrix as L·diag(d)·Lᵀ, by itself or through its difference from another.
//
// Both go row by row. With s[k] = L[i][k]·d[k], row i of one matrix is
//
//     s[j] = S[i][j] − Σk<j s[k]·L[j][k]      L[i][j] = s[j]/d[j]      d[i] = s[i]
//
// Taking q's recurrence from p's, with e = sp − sq and W = Lp − Lq, gives
//
//     e[j] = (Sp − Sq)[i][j] − Σk<j (e[k]·Lp[j][k] + sq[k]·W[j][k])
//     W[i][j] = (e[j] − Lq[i][j]·δ[j])/dp[j]      δ[i] = dp[i] − dq[i] = e[i]
//
// in which W and δ keep their relative accuracy however close p is to q.
#if defined(GAUSSKL_FULL_FACTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_FULL_FACTOR_INL_H
#undef GAUSSKL_FULL_FACTOR_INL_H
#else
#define GAUSSKL_FULL_FACTOR_INL_H
#endif

#include "full/block-inl.h"
#include "full/geometry-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// What an entry of the factor contributes to the rest of its row, and to the column with its row's
// number.
template <class V, size_t kParts>
struct Contribution {
  V to_row[kParts];
  V to_column[kParts];
};

// A recurrence has
//     kColumnParts                         the triangles that hold each part of to_column
//     side                                 whose kGivenLower and kDiagonal are eliminated
//     side_keeping(part)                   whose workspace holds that part of to_row
//     start(place)                         the chunk's value before any term is subtracted
//     solve(x, place, reciprocal, read)    the Contribution of x, with others there from `read`
//     save(place)                          is called before that chunk is overwritten
//     set_pivot(place, x)                  stores its column's pivot, and returns the reciprocal
template <class G>
struct OwnSteps {
  using T = typename G::T;
  using V = typename G::V;
  static constexpr Triangle kColumnParts[]{kLower};  // to_row is s

  G g;
  T* side;
  bool saves;

  [[nodiscard]] HWY_INLINE T* side_keeping(size_t /*part*/) const { return side; }

  [[nodiscard]] HWY_INLINE V start(Place place) const {
    return get<G>(in_block(g, side, kGivenLower, place));
  }
  template <class Read>
  HWY_INLINE Contribution<V, 1> solve(V s, Place /*place*/, V reciprocal, Read) const {
    return {{s}, {s * reciprocal}};
  }
  HWY_INLINE void save(Place place) const {
    if (std::is_same_v<T, float> && saves) put(in_block(g, side, kSavedLower, place), start(place));
  }
  [[nodiscard]] HWY_INLINE V set_pivot(Place place, V s) const {
    const V reciprocal = splat<V>(1) / s;
    G::set_entry(in_block(g, side, kPivot, place), s);
    G::set_entry(in_block(g, side, kReciprocal, place), reciprocal);
    return reciprocal;
  }
};

// Lanes where `share` is 0 subtract nothing of q, and so factor p by itself.
template <class G>
struct DifferenceSteps {
  using T = typename G::T;
  using V = typename G::V;
  static constexpr Triangle kColumnParts[]{kDifference, kLower};  // to_row is sq and e

  G g;
  T* side;
  T* q;
  V share;  // 1 or 0

  [[nodiscard]] HWY_INLINE T* side_keeping(size_t part) const { return part == 0 ? q : side; }

  [[nodiscard]] HWY_INLINE V start(Place place) const {
    return hn::NegMulAdd(share, get<G>(in_block(g, q, kSavedLower, place)),
                         get<G>(in_block(g, side, kGivenLower, place)));
  }
  template <class Read>
  HWY_INLINE Contribution<V, 2> solve(V e, Place place, V reciprocal, Read read) const {
    const V lq = read(in_block(g, q, kLower, place));
    const V sq = lq * (G::kAlongRows ? G::entry(in_block(g, q, kPivot, place))
                                     : G::entry(in_block(g, side, kSubtractedPivot, place)));
    const V lp = (sq + e) * reciprocal;
    V w = hn::NegMulAdd(lq, G::entry(in_block(g, side, kPivotChange, place)), e) * reciprocal;
    // Lanes that are factored apart get the bits that they would in a group of their own kind.
    if constexpr (!G::kAlongRows) w = hn::IfThenElse(share == splat<V>(0), lp - lq, w);
    return {{sq, e}, {w, lp}};
  }
  HWY_INLINE void save(Place /*place*/) const {}
  [[nodiscard]] HWY_INLINE V set_pivot(Place place, V e) const {
    const V subtracted = share * G::entry(in_block(g, q, kPivot, place));
    const V reciprocal = splat<V>(1) / (subtracted + e);
    if constexpr (!G::kAlongRows)
      G::set_entry(in_block(g, side, kSubtractedPivot, place), subtracted);
    G::set_entry(in_block(g, side, kPivotChange, place), e);
    G::set_entry(in_block(g, side, kPivot, place), subtracted + e);
    G::set_entry(in_block(g, side, kReciprocal, place), reciprocal);
    return reciprocal;
  }
};

// kWidth columns from `first`, of kChunks chunks from row `top`, while they are eliminated.
template <class G, class Steps, size_t kWidth, size_t kChunks>
class EliminationBlock {
 public:
  using T = typename G::T;
  using V = typename G::V;
  static constexpr size_t kParts = std::size(Steps::kColumnParts);
  using Parts = V[kParts];

  // Subtracts the terms of all columns before the block.
  HWY_INLINE EliminationBlock(const Steps& steps, size_t top, size_t first)
      : steps_(steps), g_(steps.g), top_(top), first_(first) {
    // In a block this wide, the later entries sum their first run of terms by itself.
    static_assert(kWidth <= 2 * kRunOf<T>);
    x_.each([&](size_t r, size_t c) GAUSSKL_INLINE {
      x_(r, c) = r < kRunOf<T> ? steps.start(place(r, c)) : splat<V>(0);
    });
    if constexpr (!G::kUnrolled) {
      const T* kept_from[kParts];
      const T* stored_from[kParts];
      repeat<kParts>([&](size_t part) GAUSSKL_INLINE {
        kept_from[part] = kept(part, 0);
        stored_from[part] = stored(part, {first, 0, 0, 0});
      });
      x_.template accumulate<kParts*(kChunks + 1) + 1>(first, true, [&](size_t k) GAUSSKL_INLINE {
        Parts rows[kChunks];
        Block<V, kChunks, kParts>::each([&](size_t c, size_t part) GAUSSKL_INLINE {
          rows[c][part] = get<G>(kept_from[part] + (k * G::kChunks + c) * G::N);
        });
        subtract_each(rows, 0, [&](size_t part) GAUSSKL_INLINE {
          return stored_from[part] + k * g_.column_step(Steps::kColumnParts[part]);
        });
      });
    }
  }

  // The first chunk of a column, once those before it are finished.
  [[nodiscard]] HWY_INLINE V column(size_t r) {
    if (r == kRunOf<T>) {
      x_.each([&](size_t later, size_t c)
                  GAUSSKL_INLINE { x_(later, c) += steps_.start(place(later, c)); },
              r);
    }
    return x_(r, 0);
  }

  // Finishes a column that lies left of the diagonal.
  HWY_INLINE void finish(size_t r) {
    finish(r, G::entry(in_block(g_, steps_.side, kReciprocal, place(r))));
  }
  HWY_INLINE void finish(size_t r, V reciprocal) {
    Parts rows[kChunks];
    store(r, reciprocal, 0, rows);
    subtract_stored(rows, r, r + 1);
  }

  // Finishes a block whose first chunk meets the diagonal from lane kLane on. Each pivot waits for
  // the one before, so its terms stay in registers and are taken ahead of the rest of the column.
  template <size_t kLane>
  HWY_INLINE bool finish_on_diagonal() {
    V pivot = broadcast_lane<kLane>(x_(0, 0));
    return repeat_while<kWidth>([&](auto r) GAUSSKL_INLINE {
      const V reciprocal = steps_.set_pivot(place(r), pivot);
      Contribution<V, kParts> next;
      if constexpr (r + 1 < kWidth) {
        next =
            steps_.solve(broadcast_lane<kLane + r + 1>(x_(r, 0)), {top_, first_, kLane + r + 1, r},
                         reciprocal, [](const T* at) GAUSSKL_INLINE { return G::entry(at); });
        pivot = less_term(broadcast_lane<kLane + r + 1>(x_(r + 1, 0)), next.to_row, next.to_column);
      }
      Parts rows[kChunks];
      store(r, reciprocal, kLane + r + 1, rows);
      if constexpr (r + 1 < kWidth) subtract(rows, next.to_column, r + 1);
      subtract_stored(rows, r, r + 2);
      return r + 1 < g_.dim() - first_;
    });
  }

 private:
  [[nodiscard]] HWY_INLINE Place place(size_t r, size_t c = 0) const {
    return {top_, first_, c * G::kChunkRows, r};
  }
  [[nodiscard]] HWY_INLINE T* kept(size_t part, size_t k) const {
    return opaque(workspace(g_, steps_.side_keeping(part)) + k * G::kChunks * G::N +
                  top_ % G::kPanelRows);
  }
  [[nodiscard]] HWY_INLINE T* stored(size_t part, Place where) const {
    return in_block(g_, steps_.side, Steps::kColumnParts[part], where);
  }

  static HWY_INLINE V less_term(V x, const Parts& row, const Parts& column) {
    repeat<kParts>([&](size_t part)
                       GAUSSKL_INLINE { x = hn::NegMulAdd(row[part], column[part], x); });
    return x;
  }
  HWY_INLINE void subtract(const Parts (&rows)[kChunks], const Parts& column, size_t r) {
    repeat<kChunks>([&](size_t c)
                        GAUSSKL_INLINE { x_(r, c) = less_term(x_(r, c), rows[c], column); });
  }
  // Subtracts a term from the columns from `from` on. Its parts for the first are at first(part).
  template <class First>
  HWY_INLINE void subtract_each(const Parts (&rows)[kChunks], size_t from, First first) {
    loop<true>(from, kWidth, 1, [&](size_t r) GAUSSKL_INLINE {
      Parts column;
      repeat<kParts>([&](size_t part) GAUSSKL_INLINE {
        column[part] = G::entry(first(part) + r * g_.row_step(Steps::kColumnParts[part]));
      });
      subtract(rows, column, r);
      if constexpr (G::kAlongRows) keep_order();
    });
  }
  // The same for the term of the block's own column r.
  HWY_INLINE void subtract_stored(const Parts (&rows)[kChunks], size_t r, size_t from) {
    subtract_each(rows, from,
                  [&](size_t part) GAUSSKL_INLINE { return stored(part, {first_, first_, 0, r}); });
  }

  // Stores a column, with zeros in its first `above` rows.
  HWY_INLINE void store(size_t r, V reciprocal, size_t above, Parts (&rows)[kChunks]) {
    repeat<kChunks>([&](size_t c) GAUSSKL_INLINE {
      const auto entry = steps_.solve(x_(r, c), place(r, c), reciprocal,
                                      [](const T* at) GAUSSKL_INLINE { return get<G>(at); });
      steps_.save(place(r, c));
      repeat<kParts>([&](size_t part) GAUSSKL_INLINE {
        const V column = entry.to_column[part];
        put(stored(part, place(r, c)),
            c == 0 && above != 0 ? G::below_diagonal(column, 0, above - 1) : column);
        rows[c][part] = entry.to_row[part];
        if constexpr (!G::kUnrolled)
          put(kept(part, first_) + (r * G::kChunks + c) * G::N, rows[c][part]);
      });
    });
  }

  Block<V, kWidth, kChunks> x_;
  const Steps& steps_;
  G g_;
  size_t top_;
  size_t first_;
};

template <class G, class Steps>
HWY_INLINE void eliminate(G g, const Steps& steps) {
  using V = typename G::V;
  // Everything waits for the latest pivot's reciprocal, so it stays in a register.
  V latest = splat<V>(0);
  each_row(g, [&](size_t i, auto columns) GAUSSKL_INLINE {
    G::set_entry(g.at(steps.side, kGivenLower, i, i), G::entry(g.at(steps.side, kDiagonal, i)));
    each_block_of<G::kLines, false>(columns, [&](size_t first, auto width) GAUSSKL_INLINE {
      EliminationBlock<G, Steps, width, 1> block(steps, i, first);
      repeat<width>([&](size_t r) GAUSSKL_INLINE {
        const size_t j = first + r;
        const V x = block.column(r);
        if (r + 1 == width && j == i) return void(latest = steps.set_pivot({i, first, 0, r}, x));
        G::kUnrolled&& j + 1 == i ? block.finish(r, latest) : block.finish(r);
      });
    });
  });
}

template <class T, class Steps>
HWY_INLINE void eliminate(AlongRows<T> g, const Steps& steps) {
  using G = AlongRows<T>;
  constexpr size_t kWidth = std::min(G::kLines, G::N);
  each_row_chunk(g, [&](size_t i) GAUSSKL_INLINE {
    // Whole chunks, since loading one would wait for a narrower store.
    const auto diagonal = get<G>(g.at(steps.side, kDiagonal, i));
    T* const tile = opaque(g.at(steps.side, kGivenLower, i, i));
    repeat<G::N>([&](size_t k) GAUSSKL_INLINE {
      T* const chunk = tile + k * G::kPanelRows;
      put(chunk, hn::IfThenElse(hn::FirstN(Tag<T>(), k + 1), diagonal, get<G>(chunk)));
    });
  });
  // Takes `chunks` from row `top`, from column `begin` to the first chunk's diagonal.
  const auto strip = [&](size_t top, size_t begin, auto chunks) GAUSSKL_INLINE {
    loop<false>(begin, top, G::kLines, [&](size_t first) GAUSSKL_INLINE {
      EliminationBlock<G, Steps, G::kLines, chunks> block(steps, top, first);
      repeat<G::kLines>([&](size_t r) GAUSSKL_INLINE { block.finish(r); });
    });
    repeat_while<G::N / kWidth>([&](auto index) GAUSSKL_INLINE {
      return EliminationBlock<G, Steps, kWidth, chunks>(steps, top, top + index * kWidth)
          .template finish_on_diagonal<index * kWidth>();
    });
  };
  for (size_t panel = 0; panel * G::kPanelRows < g.dim(); ++panel) {
    const size_t top = panel * G::kPanelRows;
    const bool has_two = top + G::N < g.dim();
    if (has_two) strip(top, 0, Constant<2>());
    strip(has_two ? top + G::N : top, has_two ? top + G::N : 0, Constant<1>());
  }
}

// From kGivenLower and kDiagonal to kLower, kPivot and kReciprocal. With `saves`, in float,
// also kSavedLower.
template <class G, class T>
HWY_INLINE void factor(G g, T* side, bool saves = false) {
  as_step<G>([=]() GAUSSKL_INLINE { eliminate(g, OwnSteps<G>{g, side, saves}); });
}

// Factors p likewise, given q's factor, and fills p's kDifference and kPivotChange.
template <class G, class T>
HWY_INLINE void factor_difference(G g, T* p, T* q, typename G::V share) {
  as_step<G>([=]() GAUSSKL_INLINE {
    if constexpr (!G::kAlongRows) {
      // kPivotChange took these places if q was the other side before.
      each_dimension(g, [&](size_t i) GAUSSKL_INLINE {
        G::set_entry(g.at(q, kSavedLower, i, i), G::entry(g.at(q, kDiagonal, i)));
      });
    }
    eliminate(g, DifferenceSteps<G>{g, p, q, share});
    each_chunk(g, [&](size_t i) GAUSSKL_INLINE {
      const auto left_out = splat<typename G::V>(1) - share;
      T* change = g.at(p, kPivotChange, i);
      put(change, hn::NegMulAdd(left_out, get<G>(g.at(q, kPivot, i)), get<G>(change)));
    });
  });
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
