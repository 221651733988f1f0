// KL of loaded sides, in one sweep down their rows that factors, solves and sums.
#if defined(GAUSSKL_FULL_SMALL_SWEEP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_FULL_SMALL_SWEEP_INL_H
#undef GAUSSKL_FULL_SMALL_SWEEP_INL_H
#else
#define GAUSSKL_FULL_SMALL_SWEEP_INL_H
#endif

#include "full/small/steps-inl.h"
#include "full/validity.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE::small {

template <class Body, class... Arguments>
HWY_NOINLINE auto out_of_line(Body body, Arguments... arguments) {
  return body(arguments...);
}

// Calls body(). It is compiled once for its layout, unless the sides are in registers.
template <class L, class Body, class... Arguments>
HWY_INLINE auto as_step(Body body, Arguments... arguments) {
  if constexpr (L::kInRegisters) {
    return body(arguments...);
  } else {
    return out_of_line(body, arguments...);
  }
}

// For a side with one row to a panel.
template <class L>
HWY_INLINE void swap_triangles(L l, Side<L> side) {
  each_below_diagonal(l, [&](size_t i, size_t j) GAUSSKL_INLINE {
    const auto lower = side.lower(i, j);
    side.lower(i, j) = side.upper(i, j);
    side.upper(i, j) = lower;
  });
}

// Bits that are all 0 if the upper triangle is exactly what a side of this kind should have.
template <Kind kKind, class L>
HWY_INLINE typename L::V strays_of(L l, Side<L> side) {
  using V = typename L::V;
  V found = splat<V>(0);
  if constexpr (kKind != Kind::kDiagonal) {
    l.template each_panel<!L::kFixed>([&](auto top) GAUSSKL_INLINE {
      V in_panel = splat<V>(0);
      l.each(top, 0, top + L::kRows - 1, [&](size_t k) GAUSSKL_INLINE {
        const V upper = side.upper(top, k);
        const V stray = kKind == Kind::kFactor ? upper : hn::Xor(upper, side.lower(top, k));
        in_panel = hn::Or(in_panel, L::below_diagonal(stray, top, k));
      });
      if constexpr (L::kRows > 1)
        in_panel = hn::IfThenElseZero(hn::FirstN(typename L::Tag(), l.dim() - top), in_panel);
      found = hn::Or(found, in_panel);
    });
  }
  return found;
}

template <class V>
HWY_INLINE bool has_no_bits(V v) {
  return hn::AllTrue(hn::DFromV<Bits<V>>(), bits_of(v) == splat<Bits<V>>(0));
}

// Fails a factor whose upper triangle is not zero, and a matrix that is not nearly symmetric. That
// is a little stricter than the contract, whose very edge the careful tier decides.
template <Kind kKind, class L>
HWY_INLINE void check_closely(L l, Side<L> side, int32_t storage) {
  using V = typename L::V;
  const typename L::Tag d;
  if constexpr (kKind != Kind::kDiagonal) {
    V scale[L::kCapacity];
    l.each_dimension([&](size_t i) GAUSSKL_INLINE {
      scale[i] = splat<V>(1 / (0.99 * most_asymmetry(storage))) / side.diagonal(i);
    });
    auto fine = hn::FirstN(d, L::N);
    l.each_dimension([&](size_t i) GAUSSKL_INLINE {
      loop<L::kFixed>(0, i, 1, [&](size_t k) GAUSSKL_INLINE {
        const V upper = L::of_stored_row(side.upper(i, k), i);
        const V gap = upper - L::of_stored_row(side.lower(i, k), i);
        fine = hn::And(fine, kKind == Kind::kFactor
                                 ? upper == splat<V>(0)
                                 : (gap * scale[i]) * (gap * scale[k]) < splat<V>(1));
      });
    });
    side.diagonal(0) = hn::IfThenElse(fine, side.diagonal(0), hn::NaN(d));
    if constexpr (L::kRows > 1)
      side.lower(0, 0) = hn::IfThenElse(fine, side.lower(0, 0), hn::NaN(d));
  }
}

template <Kind kKind, class L>
HWY_INLINE void check(L l, Side<L> side, const int32_t& storage) {
  if (HWY_LIKELY(has_no_bits(strays_of<kKind>(l, side)))) return;
  as_step<L>([](L a, Side<L> b, int32_t c) GAUSSKL_INLINE { check_closely<kKind>(a, b, c); }, l,
             side, storage);
}

// Turns columns kFirst to kEnd of a panel of B into those of X = L⁻¹·B, with L from `solver`, whose
// upper triangle keeps X. Returns Σj weighted(X[i][j], j)·X[i][j], summed in runs.
template <size_t kFirst, size_t kEnd, class L, class Source, class Weighted>
HWY_INLINE typename L::V solve_columns(L l, Side<L> solver, Sides<L> sides, size_t top,
                                       Source source, Weighted weighted) {
  using V = typename L::V;
  V x[kEnd + 1];
  repeat<kEnd>([&](size_t j) GAUSSKL_INLINE { x[j] = splat<V>(0); });
  const auto subtract = [&](size_t k, size_t end) GAUSSKL_INLINE {
    const V lower = solver.lower(top, k);
    loop<true>(kFirst, end, 1, [&](size_t j) GAUSSKL_INLINE {
      const V known =
          L::kRows > 1 && k >= top ? L::of_row(x[j], k) : L::of_stored_row(sides.solution(k, j), k);
      x[j] = hn::NegMulAdd(lower, known, x[j]);
    });
  };
  const auto each_column = [&](auto body) GAUSSKL_INLINE {
    l.each(top, kFirst + 1, kEnd + 1, [&](size_t next) GAUSSKL_INLINE { body(next - 1); });
  };
  each_column([&](size_t k) GAUSSKL_INLINE {
    subtract(k, k);
    x[k] = source(top, k);
  });
  loop<false>(kEnd, top, 1, [&](size_t k) GAUSSKL_INLINE { subtract(k, kEnd); });
  V squares = splat<V>(0);
  V run = splat<V>(0);
  each_column([&](size_t j) GAUSSKL_INLINE {
    if (!L::kFixed || top + 1 < L::kCapacity) sides.solution(top, j) = x[j];
    V& sum = j - kFirst < kLongestRun ? squares : run;
    const V product = weighted(x[j], j);
    sum = j % kLongestRun == 0 ? product * x[j] : hn::MulAdd(product, x[j], sum);
  });
  return kEnd - kFirst > kLongestRun ? squares + run : squares;
}

// Solves each panel between fill_head(top) with fill(Index<top>), which make its L and B, and
// take(i, squares) for each of its rows but the very first.
template <class L, class FillHead, class Fill, class Source, class Weighted, class Take>
HWY_INLINE void solve(L l, Side<L> solver, Sides<L> sides, FillHead fill_head, Fill fill,
                      Source source, Weighted weighted, Take take) {
  typename L::V squares = splat<typename L::V>(0);
  l.each_panel(
      fill_head,
      [&]<size_t kTop>(Index<kTop> top) GAUSSKL_INLINE {
        fill(top);
        if (kTop >= L::kBlock) L::fence();
        constexpr size_t kHead = L::head_of(kTop);
        squares =
            solve_columns<kHead, kTop + L::kRows - 1>(l, solver, sides, kTop, source, weighted);
        if constexpr (kHead == 0) {
          l.each(kTop, std::max<size_t>(kTop, 1), kTop + L::kRows,
                 [&](size_t i) GAUSSKL_INLINE { take(i, L::of_row(squares, i)); });
        }
      },
      [&](auto top) GAUSSKL_INLINE {
        take(top, solve_columns<0, kLongestRun>(l, solver, sides, top, source, weighted) + squares);
      });
}

// The dearer bound on κ, through τ = Σ Sii·(S⁻¹)ii.
template <class L>
HWY_INLINE typename L::V condition_from_inverse(L l, Side<L> side, Sides<L> sides) {
  using V = typename L::V;
  V inflation = splat<V>(1);
  V explained = splat<V>(0);
  const auto nothing = [](size_t /*top*/) GAUSSKL_INLINE {};
  solve(
      l, side, sides, nothing, nothing,
      [&](size_t i, size_t j) GAUSSKL_INLINE { return side.lower(i, j); },
      [&](V x, size_t j) GAUSSKL_INLINE { return x * side.diagonal(j); },
      [&](size_t i, V squares) GAUSSKL_INLINE {
        inflation = hn::MulAdd(squares + side.diagonal(i), side.reciprocal(i), inflation);
        explained += splat<V>(1) - splat<V>(1) / (side.diagonal(i) * side.reciprocal(i));
      });
  const V root = splat<V>(1) + hn::Sqrt(hn::Abs(explained));
  const double whole = factoring_error(l.dim());
  const V weight =
      hn::MulAdd(hn::Min(splat<V>(l.dim()), root * root), splat<V>(entry_error(l.dim()) / whole),
                 splat<V>(2 * run_error(l.dim()) / whole));
  return weight * (inflation - splat<V>(static_cast<double>(l.dim()) - 2));
}

template <class L>
HWY_INLINE typename L::V tighter_bound(L l, Side<L> side, Sides<L> sides) {
  return as_step<L>([](L a, Side<L> b, Sides<L> c)
                        GAUSSKL_INLINE { return condition_from_inverse(a, b, c); },
                    l, side, sides);
}

// The spreads' part of 2·KL, as rows are added to it.
template <class Steps, class L>
class Sweep {
  using T = typename L::T;
  using V = typename L::V;

 public:
  HWY_INLINE Sweep(L l, Sides<L> sides, bool exact)
      : l_(l), sides_(sides), steps_{{l, sides, exact}} {}

  HWY_INLINE Comparison<V> run() {
    Left left;
    V row_sum = splat<V>(0);
    const auto head = [&](auto top) GAUSSKL_INLINE {
      row_sum = splat<V>(0);
      eliminate<0, kLongestRun, false>(top, left, left, row_sum);
    };
    const auto rest = [&]<size_t kTop>(Index<kTop>) GAUSSKL_INLINE {
      if constexpr (L::head_of(kTop) == 0) row_sum = splat<V>(0);
      Left own;
      eliminate<L::head_of(kTop), kTop + L::kRows, true>(kTop, left, own, row_sum);
    };
    if constexpr (kSolves) {
      solve(
          l_, sides_.base(), sides_, head, rest,
          [&](size_t i, size_t j) GAUSSKL_INLINE { return steps_.difference(i, j); },
          [&](V m, size_t j) GAUSSKL_INLINE { return steps_.weighted(m, j); },
          [&](size_t i, V squares) GAUSSKL_INLINE { add_row(i, squares); });
    } else {
      l_.each_panel(head, rest, [](size_t /*top*/) GAUSSKL_INLINE {});
    }
    loop<false>(0, kTalliesLater ? l_.dim() : 0, kGaps, [&](size_t first) GAUSSKL_INLINE {
      repeat<kGaps>([&](size_t i) GAUSSKL_INLINE {
        if (first + i < l_.dim()) tally(first + i, i == 0);
      });
    });
    sum_ += earlier_gaps_;
    const V squared = squared_condition();
    return {
        {sum_, gaps_}, nan_where_doubted(squared, doubt_, PivotScales<V>::kLimit), steps_.apart()};
  }

 private:
  static constexpr bool kSolves = Steps::kBase != Kind::kDiagonal;
  static constexpr bool kEliminates =
      Steps::kBase == Kind::kSymmetric || Steps::kOther == Kind::kSymmetric;

  static constexpr size_t kGaps = RatioGaps<V>::kMost;
  // Long rows need every register.
  static constexpr bool kTalliesLater = L::head_of(L::kCapacity - 1) != 0;

  using Left = Multipliers<V>[L::kCapacity];

  // Takes a panel's columns from kFirst to kEnd, a block at a time.
  template <size_t kFirst, size_t kEnd, bool kHasDiagonal>
  HWY_INLINE void eliminate(size_t top, const Left& of_head, Left& left, V& row_sum) {
    constexpr size_t kBlock = kEliminates ? L::kBlock : 1;
    OfBoth<V> latest;
    l_.each(top, 0, divide_up(kEnd - kFirst, kBlock), [&](size_t block) GAUSSKL_INLINE {
      const size_t first = kFirst + block * kBlock;
      OfBoth<V> x[kBlock];
      const auto each_from = [&](size_t from, auto body) GAUSSKL_INLINE {
        loop<true>(from, std::min(kEnd, first + kBlock), 1,
                   [&](size_t j) GAUSSKL_INLINE { body(j, x[j - first]); });
      };
      const auto subtract = [&](size_t k, size_t from) GAUSSKL_INLINE {
        each_from(from, [&](size_t j, OfBoth<V>& entry) GAUSSKL_INLINE {
          const auto above = [&](V in_register, Side<L> side) GAUSSKL_INLINE {
            return L::kRows > 1 && j > top && k + 1 == j ? L::of_row(in_register, j)
                                                         : L::of_stored_row(side.lower(j, k), j);
          };
          entry = steps_.update(
              entry, (kFirst > 0 && k < kFirst ? of_head : left)[k],
              {above(latest.base, sides_.base()), above(latest.other, sides_.other())});
        });
      };
      const auto start = [&](size_t j) GAUSSKL_INLINE {
        return steps_.start({sides_.base().lower(top, j), sides_.other().lower(top, j)});
      };
      // Later entries sum their first run of terms by itself.
      const auto end_run = [&](size_t from) GAUSSKL_INLINE {
        each_from(from, [&](size_t j, OfBoth<V>& entry) GAUSSKL_INLINE {
          entry = {entry.base + start(j).base, entry.other + start(j).other};
        });
      };
      each_from(first, [&](size_t j, OfBoth<V>& entry) GAUSSKL_INLINE {
        entry = kEliminates && j >= kLongestRun ? OfBoth<V>{splat<V>(0), splat<V>(0)} : start(j);
      });
      if constexpr (kEliminates) {
        const auto earlier = [&](size_t k) GAUSSKL_INLINE { subtract(k, first); };
        loop<kFirst == 0>(0, std::min(first, kLongestRun), 1, earlier);
        if (first >= kLongestRun) end_run(first);
        loop<true>(kLongestRun, first, 1, earlier);
      }
      each_from(first, [&](size_t k, OfBoth<V>& entry) GAUSSKL_INLINE {
        if (kHasDiagonal && k >= top) {
          take_pivot(k, {L::of_row(entry.base, k), L::of_row(entry.other, k)},
                     L::of_row(row_sum, k));
          if (k + 1 == kEnd) return;
        }
        latest = steps_.finish(
            {L::below_diagonal(entry.base, top, k), L::below_diagonal(entry.other, top, k)}, k,
            left[k], row_sum);
        if constexpr (kSolves) sides_.base().lower(top, k) = latest.base;
        if constexpr (kSolves ? Steps::kOther != Kind::kDiagonal : kEliminates)
          sides_.other().lower(top, k) = latest.other;
        subtract(k, k + 1);
        if (kEliminates && k + 1 == kLongestRun) end_run(k + 1);
      });
      if constexpr (L::kRows > 1) L::fence();
    });
  }

  HWY_INLINE void add_row(size_t i, V squares) {
    sum_ = hn::MulAdd(squares, sides_.base().reciprocal(i), sum_);
  }

  HWY_INLINE void take_pivot(size_t j, OfBoth<V> entry, V row_sum) {
    const PivotRatio<V> pivot = steps_.pivot(entry, j, row_sum, doubt_);
    sides_.ratio(j) = pivot.ratio;
    sides_.excess(j) = pivot.excess;
    if (!kSolves && j > 0) add_row(j, row_sum);
    if constexpr (!kTalliesLater) tally(j, j % kGaps == 0);
  }

  // Adds a pivot to the logarithms and to the bounds.
  HWY_INLINE void tally(size_t j, bool starts_gaps) {
    if (!starts_gaps) {
      gaps_.add(sides_.ratio(j), sides_.excess(j));
    } else {
      if (j > 0) earlier_gaps_ += gaps_.total();
      gaps_ = {sides_.ratio(j), sides_.excess(j)};
    }
    if (j == 0) return;
    // κ ≤ 4/det H.
    const auto factor = [&](Side<L> side)
                            GAUSSKL_INLINE { return side.diagonal(j) * side.reciprocal(j); };
    if constexpr (Steps::kBoundsBase) bounds_.base *= factor(sides_.base());
    if constexpr (Steps::kBoundsOther) bounds_.other *= factor(sides_.other());
    // The first ratio is one of variances, and the last reaches no other column.
    if (j >= 2)
      least_ratio_ =
          L::kFixed && j == 2 ? sides_.ratio(1) : hn::Min(least_ratio_, sides_.ratio(j - 1));
  }

  // The square of the κ at which factoring would err as much, from bounds on κ/4.
  HWY_INLINE V squared_condition(OfBoth<V> bounds, V growth) const {
    const size_t dim = l_.dim();
    if constexpr (Steps::kBase == Kind::kFactor) {
      // Nothing is factored, so errors grow only with the square root of the base's κ.
      const double ratio = solving_error(dim) / factoring_error(dim);
      return bounds.base * splat<V>(4 * ratio * ratio);
    } else {
      const V rounding = splat<V>(2 * kVarianceError / factoring_error(dim) / 4);
      const V larger = hn::Max(Steps::kBoundsBase ? bounds.base : rounding,
                               Steps::kBoundsOther ? bounds.other : rounding);
      return (larger * larger) * (growth * splat<V>(16));
    }
  }

  // The dearer bound is taken exactly where the cheap one leaves too little room.
  HWY_INLINE V squared_condition() {
    const typename L::Tag d;
    OfBoth<V> bounds = bounds_;
    const V growth = steps_.growth(least_ratio_);
    const V cheap = squared_condition(bounds, growth);
    if constexpr ((!Steps::kBoundsBase && !Steps::kBoundsOther) || L::kCapacity <= 2) return cheap;
    const T limit = largest_condition<T>(l_.dim());
    const V enough = hn::NegMulAdd(steps_.apart(), splat<V>(0.2 * limit * limit),
                                   splat<V>(0.99 * limit * limit));
    if (HWY_LIKELY(hn::AllFalse(d, cheap > enough))) return cheap;
    const V one = splat<V>(1);
    const auto tighten = [&](V& bound, Side<L> side, OfBoth<V> alone) GAUSSKL_INLINE {
      const auto loose = squared_condition(alone, growth) > enough;
      if (hn::AllFalse(d, loose)) return;
      if (side.cells() == sides_.other().cells()) steps_.restore_other();
      const V tighter = tighter_bound(l_, side, sides_) * splat<V>(0.25);
      bound = hn::IfThenElse(hn::And(loose, tighter < bound), tighter, bound);
    };
    if constexpr (Steps::kBoundsBase) tighten(bounds.base, sides_.base(), {bounds.base, one});
    if (Steps::kBoundsBase && Steps::kBoundsOther && l_.dim() > kLongestRun) {
      // Where s = √(4·KL) is under 1, the other's κ is at most the base's over (1 − s)⁴.
      const V least = one - hn::Sqrt(splat<V>(2) * (sum_ + gaps_.total()));
      const V by_base = bounds.base / (least * least * (least * least));
      bounds.other = hn::IfThenElse(hn::And(least > splat<V>(0.9), by_base < bounds.other), by_base,
                                    bounds.other);
    }
    if constexpr (Steps::kBoundsOther) tighten(bounds.other, sides_.other(), {one, bounds.other});
    return squared_condition(bounds, growth);
  }

  L l_;
  Sides<L> sides_;
  Steps steps_;
  // Adding to −0 costs nothing.
  V sum_ = splat<V>(-0.0);
  V earlier_gaps_ = splat<V>(-0.0);
  RatioGaps<V> gaps_{splat<V>(1), splat<V>(0)};
  OfBoth<V> bounds_{splat<V>(1), splat<V>(1)};  // on κ/4
  V least_ratio_ = splat<V>(1);
  Bits<V> doubt_ = splat<Bits<V>>(0);
};

// The means' part of 2·KL. Two precisions need the other side as given, and the rest need the sweep
// to have run.
template <class Method, class L>
inline constexpr bool kMeansComeFirst =
    Method::kBaseIsP && Method::template Steps<L>::kOther == Kind::kSymmetric;

template <class Method, class L>
HWY_INLINE typename L::V means_part(L l, Sides<L> sides) {
  using V = typename L::V;
  constexpr bool kWhitens =
      !Method::kBaseIsP && Method::template Steps<L>::kBase != Kind::kDiagonal;
  V known[L::kCapacity];
  V sum = splat<V>(0);
  l.template each_panel<!L::kFixed>([&](auto top) GAUSSKL_INLINE {
    V x = sides.other().mean(top) - sides.base().mean(top);
    V runs[2] = {splat<V>(0), splat<V>(0)};
    l.each(top, 0, top + L::kRows, [&](size_t k) GAUSSKL_INLINE {
      if (k >= top) {
        const V z = known[k] = L::of_row(x, k);
        V weighted = z * (Method::kBaseIsP ? sides.weight(k) : sides.base().reciprocal(k));
        if constexpr (kMeansComeFirst<Method, L>) {
          const V left = L::of_row(k > kLongestRun ? runs[0] + runs[1] : runs[0], k);
          weighted = hn::MulAdd(left, splat<V>(2), z * sides.other().diagonal(k));
        }
        sum = k == 0 ? weighted * z : hn::MulAdd(weighted, z, sum);
      }
      if (k + 1 == top + L::kRows) return;
      if constexpr (kWhitens) x = hn::NegMulAdd(sides.base().lower(top, k), known[k], x);
      if constexpr (kMeansComeFirst<Method, L>)
        runs[k / kLongestRun] =
            hn::MulAdd(sides.other().lower(top, k), known[k], runs[k / kLongestRun]);
    });
  });
  return sum;
}

// For two symmetric matrices of dim 2, the u are the eigenvalues of X = C⁻¹·E·C⁻ᵀ, with C the
// base's Cholesky factor. RatioGaps needs only their sum and product, which are X's trace and
// determinant.
template <class L, class V = typename L::V>
HWY_INLINE Comparison<V> compare_in_plane(Sides<L> sides) {
  const Side<L> base = sides.base();
  const Side<L> other = sides.other();
  const auto change = [&](size_t i, size_t j)
                          GAUSSKL_INLINE { return other.lower(i, j) - base.lower(i, j); };
  const V over_first = base.reciprocal(0) = splat<V>(1) / base.diagonal(0);
  const V lower = base.lower(1, 0) * over_first;
  const V pivot = hn::NegMulAdd(base.lower(1, 0), lower, base.diagonal(1));
  const V over_second = base.reciprocal(1) = splat<V>(1) / pivot;
  const V other_pivot =
      hn::NegMulAdd(other.lower(1, 0), other.lower(1, 0) / other.diagonal(0), other.diagonal(1));

  const V first = change(0, 0) * over_first;
  const V across = hn::NegMulAdd(lower, change(0, 0), change(1, 0));
  const V second = hn::NegMulAdd(lower, across + change(1, 0), change(1, 1)) * over_second;
  const V trace = first + second;
  const V determinant = hn::NegMulAdd(across * over_first, across * over_second, first * second);
  const V squares = hn::MulSub(trace, trace, determinant + determinant);
  const V product = (other.diagonal(0) * over_first) * (other_pivot * over_second);
  base.lower(1, 0) = lower;

  const V least =
      hn::Min(hn::Min(base.diagonal(0), other.diagonal(0)), hn::Min(pivot, other_pivot));
  const auto in_range =
      hn::MaskedLt(least > splat<V>(PivotScales<V>::kLeast), hn::Max(base.diagonal(0), pivot),
                   splat<V>(1 / PivotScales<V>::kLeast));
  const V bound = hn::Max(base.diagonal(1) * over_second, other.diagonal(1) / other_pivot);
  // Small eigenvalues are all relative to the difference, and large ones make KL large.
  return {{splat<V>(-0.0), {product, trace, squares, determinant}},
          hn::IfThenElse(in_range, bound * bound * splat<V>(16), hn::NaN(typename L::Tag())),
          hn::IfThenZeroElse(squares < splat<V>(RatioGaps<V>::kSmallSquares), splat<V>(1))};
}

// For sides that are loaded and checked.
template <class Steps, class L>
HWY_INLINE Comparison<typename L::V> spreads_part(L l, Sides<L> sides, bool exact) {
  if constexpr (L::kCapacity == 2 && Steps::kBase == Kind::kSymmetric &&
                Steps::kOther == Kind::kSymmetric) {
    return compare_in_plane(sides);
  } else {
    return Sweep<Steps, L>(l, sides, exact).run();
  }
}

template <class Method, class L>
HWY_INLINE Comparison<typename L::V> compare(L l, Sides<L> sides, bool exact) {
  typename L::V means;
  if constexpr (kMeansComeFirst<Method, L>) means = means_part<Method>(l, sides);
  auto comparison = spreads_part<typename Method::template Steps<L>>(l, sides, exact);
  if constexpr (!kMeansComeFirst<Method, L>) means = means_part<Method>(l, sides);
  comparison.twice.sum += means;
  return comparison;
}

}  // namespace gausskl::impl::HWY_NAMESPACE::small
HWY_AFTER_NAMESPACE();

#endif
