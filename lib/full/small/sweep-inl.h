// The spreads' part of KL, in one sweep down the rows that factors, solves, sums and bounds κ.
#if defined(GAUSSKL_FULL_SMALL_SWEEP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_FULL_SMALL_SWEEP_INL_H
#undef GAUSSKL_FULL_SMALL_SWEEP_INL_H
#else
#define GAUSSKL_FULL_SMALL_SWEEP_INL_H
#endif

#include "full/small/solve-inl.h"
#include "full/small/steps-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE::small {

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
    const auto head = [&](size_t top) GAUSSKL_INLINE {
      row_sum = splat<V>(0);
      eliminate<0, false>(top, kLongestRun, left, left, row_sum);
    };
    const auto rest = [&]<size_t kHead>(size_t top, Index<kHead>) GAUSSKL_INLINE {
      if constexpr (kHead == 0) row_sum = splat<V>(0);
      Left own;
      eliminate<kHead, true>(top, top + L::kRows, left, own, row_sum);
    };
    if constexpr (kSolves) {
      solve<Steps::kOther == Kind::kSymmetric>(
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
  static constexpr bool kOtherHasTriangle = Steps::kOther != Kind::kDiagonal;
  static constexpr bool kEliminates =
      Steps::kBase == Kind::kSymmetric || Steps::kOther == Kind::kSymmetric;

  static constexpr size_t kGaps = RatioGaps<V>::kMost;
  // Long rows need every register.
  static constexpr bool kTalliesLater = L::kHasHeads;

  using Left = Multipliers<V>[L::kCapacity];

  // Takes a panel's columns from kFirst to `end`, a block at a time.
  template <size_t kFirst, bool kHasDiagonal>
  HWY_INLINE void eliminate(size_t top, size_t end, const Left& of_head, Left& left, V& row_sum) {
    constexpr size_t kBlock = kEliminates ? std::min(L::kBlock, L::kCapacity) : 1;
    constexpr bool kHasRuns = kEliminates && L::kCapacity > kLongestRun;
    OfBoth<V> latest;
    l_.each(top, 0, divide_up(end - kFirst, kBlock), [&](size_t block) GAUSSKL_INLINE {
      const size_t first = kFirst + block * kBlock;
      OfBoth<V> x[kBlock];
      const auto each_from = [&](size_t from, auto body) GAUSSKL_INLINE {
        // With a count that varies, GCC would unroll past the block before it knew the row.
        repeat<kBlock>([&](size_t r) GAUSSKL_INLINE {
          if (first + r >= from && first + r < end) body(first + r, x[r]);
        });
      };
      const auto subtract = [&](size_t k, size_t from) GAUSSKL_INLINE {
        each_from(from, [&](size_t j, OfBoth<V>& entry) GAUSSKL_INLINE {
          const auto above = [&](V in_register, Side<L> side) GAUSSKL_INLINE {
            return L::kRows > 1 && j > top && k + 1 == j ? L::of_row(in_register, j)
                                                         : L::of_stored_row(side.lower(j, k), j);
          };
          entry = steps_.update(
              entry, (kFirst > 0 && k < kFirst ? of_head : left)[k],
              {kSolves ? above(latest.base, sides_.base()) : splat<V>(0),
               kOtherHasTriangle ? above(latest.other, sides_.other()) : splat<V>(0)});
        });
      };
      const auto start = [&](size_t j) GAUSSKL_INLINE {
        return steps_.start({kSolves ? sides_.base().lower(top, j) : splat<V>(0),
                             kOtherHasTriangle ? sides_.other().lower(top, j) : splat<V>(0)});
      };
      // Later entries sum their first run of terms by itself.
      const auto end_run = [&](size_t from) GAUSSKL_INLINE {
        each_from(from, [&](size_t j, OfBoth<V>& entry) GAUSSKL_INLINE {
          entry = {entry.base + start(j).base, entry.other + start(j).other};
        });
      };
      each_from(first, [&](size_t j, OfBoth<V>& entry) GAUSSKL_INLINE {
        entry = kHasRuns && j >= kLongestRun ? OfBoth<V>{splat<V>(0), splat<V>(0)} : start(j);
      });
      const auto earlier = [&](size_t k) GAUSSKL_INLINE { subtract(k, first); };
      if constexpr (kEliminates && kBlock < L::kCapacity)
        loop<kFirst == 0>(0, std::min(first, kLongestRun), 1, earlier);
      if constexpr (kHasRuns) {
        if (first >= kLongestRun) end_run(first);
        loop<true>(kLongestRun, first, 1, earlier);
      }
      each_from(first, [&](size_t k, OfBoth<V>& entry) GAUSSKL_INLINE {
        if (kHasDiagonal && k >= top) {
          take_pivot(k, {L::of_row(entry.base, k), L::of_row(entry.other, k)},
                     L::of_row(row_sum, k));
          if (k + 1 == end) return;
        }
        latest = steps_.finish(
            {L::below_diagonal(entry.base, top, k), L::below_diagonal(entry.other, top, k)}, k,
            left[k], row_sum);
        if constexpr (kSolves) sides_.base().lower(top, k) = latest.base;
        if constexpr (kSolves ? kOtherHasTriangle : kEliminates)
          sides_.other().lower(top, k) = latest.other;
        subtract(k, k + 1);
        if (kHasRuns && k + 1 == kLongestRun) end_run(k + 1);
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

}  // namespace gausskl::impl::HWY_NAMESPACE::small
HWY_AFTER_NAMESPACE();

#endif
