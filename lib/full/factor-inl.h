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

// Eliminates in a side's kGivenLower and kDiagonal. `steps` holds the recurrence:
//     start(i, j)                          the chunk's value before any term is subtracted
//     update(x, row, first, r, k)          x less term k, for column first + r
//     finish(x, i, j, reciprocal, row)     stores a chunk, and puts in `row` the kRowParts vectors
//                                          that later entries of its row need
//     set_pivot(j, x)                      stores a pivot, and returns its reciprocal
//     side_keeping(part)                   whose workspace holds that part of the rows
template <class G, class T, class Steps>
HWY_INLINE void eliminate(G g, T* side, Steps steps) {
  using V = typename G::V;
  constexpr size_t kParts = Steps::kRowParts;
  // Everything waits for the latest pivot's reciprocal, so it stays in a register.
  V latest = splat<V>(0);
  each_panel(g, [&](size_t top, auto columns) GAUSSKL_INLINE {
    const auto row_of = [&](size_t c) GAUSSKL_INLINE { return top + c * G::kChunkRows; };
    const auto kept = [&](size_t part, size_t k, size_t c) GAUSSKL_INLINE {
      return workspace(g, steps.side_keeping(part)) + (k * G::kChunks + c) * G::N;
    };
    loop<G::kUnrolled>(top, columns, 1, [&](size_t i) GAUSSKL_INLINE {
      G::set_entry(g.at(side, kGivenLower, i, i), G::entry(g.at(side, kDiagonal, i)));
    });
    each_block<G>(columns, [&](size_t first, auto width) GAUSSKL_INLINE {
      Block<V, width, G::kChunks> x;
      // In a block this wide, the later entries sum their first run of terms by itself.
      static_assert(width <= 2 * kLongestRun);
      x.each([&](size_t r, size_t c) GAUSSKL_INLINE {
        x(r, c) = r < kLongestRun ? steps.start(row_of(c), first + r) : splat<V>(0);
      });
      const auto subtract = [&](size_t k, size_t from, const auto& row) GAUSSKL_INLINE {
        x.each([&](size_t r, size_t c)
                   GAUSSKL_INLINE { x(r, c) = steps.update(x(r, c), row[c], first, r, k); },
               from);
      };
      if constexpr (!G::kUnrolled) {
        x.accumulate(0, first, true, [&](size_t k) GAUSSKL_INLINE {
          V row[G::kChunks][kParts];
          Block<V, G::kChunks, kParts>::each([&](size_t c, size_t part) GAUSSKL_INLINE {
            row[c][part] = get<G>(kept(part, k, c));
          });
          subtract(k, 0, row);
        });
      }
      repeat<width>([&](size_t r) GAUSSKL_INLINE {
        const size_t j = first + r;
        if (r == kLongestRun) {
          x.each([&](size_t later, size_t c)
                     GAUSSKL_INLINE { x(later, c) += steps.start(row_of(c), first + later); },
                 r);
        }
        if constexpr (G::kAlongRows) {
          if (j >= top) {
            repeat<G::kChunks>([&](size_t c) GAUSSKL_INLINE { put(kept(0, j, c), x(r, c)); });
            latest = steps.set_pivot(j, G::entry(kept(0, j, 0) + (j - top)));
          }
        } else if (r + 1 == width && j == top) {
          latest = steps.set_pivot(j, x(r, 0));
          return;
        }
        const bool is_latest = G::kAlongRows ? j >= top : G::kUnrolled && j + 1 == top;
        const V reciprocal = is_latest ? latest : G::entry(g.at(side, kReciprocal, j));
        V row[G::kChunks][kParts];
        repeat<G::kChunks>([&](size_t c) GAUSSKL_INLINE {
          steps.finish(x(r, c), row_of(c), j, reciprocal, row[c]);
        });
        if constexpr (!G::kUnrolled) {
          Block<V, G::kChunks, kParts>::each(
              [&](size_t c, size_t part) GAUSSKL_INLINE { put(kept(part, j, c), row[c][part]); });
        }
        subtract(j, r + 1, row);
      });
    });
  });
}

template <class G>
struct OwnSteps {
  using T = typename G::T;
  using V = typename G::V;
  static constexpr size_t kRowParts = 1;  // s

  G g;
  T* side;

  [[nodiscard]] HWY_INLINE T* side_keeping(size_t /*part*/) const { return side; }

  [[nodiscard]] HWY_INLINE V start(size_t i, size_t j) const {
    return get<G>(g.at(side, kGivenLower, i, j));
  }
  HWY_INLINE V update(V s, const V (&row)[1], size_t first, size_t r, size_t k) const {
    return hn::NegMulAdd(row[0], block_entry(g, side, kLower, first, r, k), s);
  }
  HWY_INLINE void finish(V s, size_t i, size_t j, V reciprocal, V (&row)[1]) const {
    if constexpr (std::is_same_v<T, float> || G::kFixed)
      put(g.at(side, kSavedLower, i, j), get<G>(g.at(side, kGivenLower, i, j)));
    put(g.at(side, kLower, i, j), G::below_diagonal(s * reciprocal, i, j));
    row[0] = s;
  }
  HWY_INLINE V set_pivot(size_t j, V s) const {
    G::set_entry(g.at(side, kPivot, j), s);
    const V reciprocal = splat<V>(1) / s;
    G::set_entry(g.at(side, kReciprocal, j), reciprocal);
    return reciprocal;
  }
};

// Lanes where `share` is 0 subtract nothing of q, and so factor p by itself.
template <class G>
struct DifferenceSteps {
  using T = typename G::T;
  using V = typename G::V;
  static constexpr size_t kRowParts = 2;  // e, sq

  G g;
  T* p;
  T* q;
  V share;  // 1 or 0

  [[nodiscard]] HWY_INLINE T* side_keeping(size_t part) const { return part == 0 ? p : q; }

  [[nodiscard]] HWY_INLINE V start(size_t i, size_t j) const {
    return hn::NegMulAdd(share, get<G>(g.at(q, kSavedLower, i, j)),
                         get<G>(g.at(p, kGivenLower, i, j)));
  }
  HWY_INLINE V update(V e, const V (&row)[2], size_t first, size_t r, size_t k) const {
    e = hn::NegMulAdd(row[1], block_entry(g, p, kDifference, first, r, k), e);
    return hn::NegMulAdd(row[0], block_entry(g, p, kLower, first, r, k), e);
  }
  HWY_INLINE void finish(V e, size_t i, size_t j, V reciprocal, V (&row)[2]) const {
    const V lq = get<G>(g.at(q, kLower, i, j));
    const V sq = lq * G::entry(g.at(p, kSubtractedPivot, j));
    const V lp = (sq + e) * reciprocal;
    V w = hn::NegMulAdd(lq, G::entry(g.at(p, kPivotChange, j)), e) * reciprocal;
    // Lanes that are factored apart get the bits that they would in a group of their own kind.
    if constexpr (!G::kFixed) w = hn::IfThenElse(share == splat<V>(0), lp - lq, w);
    put(g.at(p, kLower, i, j), G::below_diagonal(lp, i, j));
    put(g.at(p, kDifference, i, j), w);
    row[0] = e;
    row[1] = sq;
  }
  HWY_INLINE V set_pivot(size_t j, V e) const {
    const V subtracted = share * G::entry(g.at(q, kPivot, j));
    G::set_entry(g.at(p, kSubtractedPivot, j), subtracted);
    G::set_entry(g.at(p, kPivotChange, j), e);
    G::set_entry(g.at(p, kPivot, j), subtracted + e);
    const V reciprocal = splat<V>(1) / (subtracted + e);
    G::set_entry(g.at(p, kReciprocal, j), reciprocal);
    return reciprocal;
  }
};

// From kGivenLower and kDiagonal to kLower, kPivot and kReciprocal. In float or in
// registers, also kSavedLower.
template <class G, class T>
HWY_INLINE void factor(G g, T* side) {
  as_step<G>([=]() GAUSSKL_INLINE { eliminate(g, side, OwnSteps<G>{g, side}); });
}

// Factors p likewise, given q's factor, and fills p's kDifference and kPivotChange.
template <class G, class T>
HWY_INLINE void factor_difference(G g, T* p, T* q, typename G::V share) {
  as_step<G>([=]() GAUSSKL_INLINE {
    eliminate(g, p, DifferenceSteps<G>{g, p, q, share});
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
