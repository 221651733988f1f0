// Gives each row the value of the first tier that accepts it: rough, exact, then guarded.
//
// That choice depends on the pair alone. The order in which the tiers are tried follows what served
// the last tile, since a value well under the rough tier's least shows that it would refuse.
#if defined(GAUSSKL_DIAGONAL_ROW_VALUES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_DIAGONAL_ROW_VALUES_INL_H
#undef GAUSSKL_DIAGONAL_ROW_VALUES_INL_H
#else
#define GAUSSKL_DIAGONAL_ROW_VALUES_INL_H
#endif

#include "diagonal/row_loop-inl.h"
#include "diagonal/term_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// For rows that are runs of their own. A value is NaN only if its pair is invalid.
template <class T>
class RowValues {
 public:
  HWY_INLINE RowValues(const Pairs& pairs, TermTiles<T>& tiles, const Demand& demand)
      : pairs_(pairs),
        tiles_(tiles),
        limits_(demand.length),
        strand_(along_row<T>(demand.length, bytes_of(tiles.plan().storage))),
        first_(demand.has_row_tier ? Tier::kUnknown : Tier::kExact) {
    if (demand.has_row_tier) rough_ = choose_rough_tier<T>(tiles.key());
  }

  // For the tile that is loaded. Returns whether all are valid.
  HWY_INLINE bool compute(T* out) {
    count_ = tiles_.runs().count;
    all_ = ~RowSet{0} >> (64 - count_);
    bool valid = true;
    if (first_ == Tier::kUnknown) sample();
    if (HWY_LIKELY(first_ == Tier::kRough)) {
      rough(all_, values_);
      if (HWY_UNLIKELY(rows_not_below(limits_.least) != all_)) valid = settle_rough();
    } else {
      valid = start_from_terms();
    }
    const Tag<T> d;
    size_t i = 0;
    for (; i + N <= count_; i += N) hn::StoreU(hn::Load(d, values_ + i), d, out + i);
    if (i < count_) hn::StoreN(hn::Load(d, values_ + i), d, out + i, count_ - i);
    return valid;
  }

 private:
  using V = Vec<T>;
  using RowSet = uint64_t;
  static constexpr size_t N = kLanes<T>;
  enum class Tier : uint8_t { kUnknown, kRough, kExact, kGuarded };

  static size_t size_of(RowSet rows) { return hwy::PopCount(rows); }
  template <class Body>
  static HWY_INLINE void each_row(RowSet rows, Body body) {
    for (size_t place = 0; rows != 0; rows &= rows - 1)
      body(static_cast<size_t>(std::countr_zero(rows)), place++);
  }
  template <class Test>
  [[nodiscard]] HWY_INLINE RowSet rows_where(Test test) const {
    RowSet rows = 0;
    for (size_t i = 0; i < count_; i += N)
      rows |= hn::BitsFromMask(Tag<T>(), test(hn::Load(Tag<T>(), values_ + i))) << i;
    return rows & all_;
  }
  [[nodiscard]] HWY_INLINE RowSet rows_not_below(T limit) const {
    return rows_where([limit](V v) GAUSSKL_INLINE { return v >= splat<V>(limit); });
  }
  [[nodiscard]] HWY_INLINE RowSet rows_below(T limit) const {
    return rows_where([limit](V v) GAUSSKL_INLINE { return v < splat<V>(limit); });
  }
  [[nodiscard]] HWY_INLINE RowSet nan_rows() const {
    return rows_where([](V v) GAUSSKL_INLINE { return hn::IsNaN(v); });
  }

  // Guesses from the first vector, so that a call on a few close pairs does not pay twice.
  HWY_INLINE void sample() {
    rough_parts_ = tiles_.hoist(choose_rough_tier<T>);
    Addresses first;
    repeat<kInputCount>([&](size_t input)
                            GAUSSKL_INLINE { first[input] = tiles_.runs().at(0, input); });
    first_ = rough_.looks_close(first) ? Tier::kExact : Tier::kRough;
  }

  HWY_NOINLINE bool settle_rough() {
    const RowSet small = rows_below(limits_.least);
    const RowSet by_terms = small | screened(nan_rows());
    exact(by_terms);
    return finish(by_terms, guarded(nan_rows() & by_terms));
  }

  HWY_NOINLINE bool start_from_terms() {
    RowSet special = 0;
    if (first_ == Tier::kGuarded) {
      special = guarded(all_);
    } else {
      exact(all_);
    }
    RowSet by_terms = rough_.loop != nullptr ? rows_below(limits_.refused) : all_;
    if (const RowSet open = all_ & ~by_terms & ~special; open != 0) {
      rough(open, spare_);
      each_row(open, [&](size_t row, size_t place) {
        if (spare_[place] >= limits_.least) {
          values_[row] = spare_[place];
        } else if (values_[row] < kInfinity<T>) {
          by_terms |= RowSet{1} << row;
        }
      });
    }
    if (first_ != Tier::kGuarded) special = guarded(screened(nan_rows()));
    return finish(by_terms, special);
  }

  bool finish(RowSet by_terms, RowSet special) {
    // The screen settles an infinite or invalid row for less than the guarded loop does.
    const RowSet finite = rows_below(kInfinity<T>);
    first_ = 2 * size_of(special & finite) > count_                         ? Tier::kGuarded
             : rough_.loop == nullptr || 3 * size_of(by_terms) > 2 * count_ ? Tier::kExact
                                                                            : Tier::kRough;
    return finite == all_ || nan_rows() == 0;
  }

  HWY_INLINE void run(const RowTier<T>& tier, Hoisted<T> parts, RowSet rows) {
    if (HWY_LIKELY(rows == all_)) return tier.loop(tiles_.runs(), strand_, parts, sums_, products_);
    const Runs& all = tiles_.runs();
    each_row(rows, [&](size_t row, size_t place) GAUSSKL_INLINE {
      repeat<kInputCount>([&](size_t input)
                              GAUSSKL_INLINE { picked_[place][input] = all.at(row, input); });
    });
    tier.loop({{}, picked_, size_of(rows), all.length, 0}, strand_, parts, sums_, products_);
  }

  // Joins the lanes of up to a vector's worth of rows.
  template <class Join>
  static HWY_INLINE V fold(const T* lanes, size_t rows) {
    const Tag<T> d;
    const auto row = [lanes](size_t i) GAUSSKL_INLINE { return hn::Load(Tag<T>(), lanes + i * N); };
    // Lanes past the last row hold anything, and reach no result.
    if (4 * rows > N) return fold_leaves<N, Join>(0, row);
    V folded = splat<V>(1);
    for (size_t i = rows; i-- > 0;)
      folded = hn::IfThenElse(hn::FirstN(d, i + 1), fold_lanes<Join>(row(i)), folded);
    return folded;
  }

  // Packs their values from out[0].
  HWY_NOINLINE void rough(RowSet rows, T* out) {
    run(rough_, rough_parts_, rows);
    const size_t count = size_of(rows);
    for (size_t i = 0; i < count; i += N) {
      const size_t now = std::min(N, count - i);
      const V product =
          rough_.logarithms != 0 ? fold<Multiply>(products_ + i * N, now) : splat<V>(1);
      put(out + i, rough_value(fold<Add>(sums_ + i * N, now), product, rough_.logarithms));
    }
  }

  // The values that it doubts are NaN.
  HWY_NOINLINE void exact(RowSet rows) {
    if (rows == 0) return;
    Runs runs = tiles_.runs();
    const size_t length = runs.length;
    if (rows == all_ && tiles_.plan().is_one_run) {
      runs.length *= std::exchange(runs.count, 1);
      if (tiles_.exact_terms(runs, tiles_.packed(tiles_.terms())) == 0)
        return sum_rows(tiles_.terms(), count_, length, values_);
    }
    if (exact_.hoist == nullptr) exact_ = choose_exact_tier<T>(tiles_.key());
    if (exact_.loop == nullptr) return exact_by_terms(rows);
    run(exact_, tiles_.exact_parts(), rows);
    const size_t count = size_of(rows);
    T* packed = rows == all_ ? values_ : spare_;
    for (size_t i = 0; i < count; i += N)
      put(packed + i, fold<Add>(sums_ + i * N, std::min(N, count - i)));
    if (rows != all_)
      each_row(rows, [&](size_t row, size_t place) { values_[row] = spare_[place]; });
  }

  void exact_by_terms(RowSet rows) {
    const Runs& all = tiles_.runs();
    each_row(rows, [&](size_t row, size_t) HWY_ATTR {
      for (size_t input = 0; input < kInputCount; ++input) picked_[0][input] = all.at(row, input);
      const bool sure = tiles_.exact_terms({{}, picked_, 1, all.length, all.ahead},
                                           tiles_.packed(tiles_.terms())) == 0;
      sum_rows(tiles_.terms(), 1, all.length, values_ + row);
      if (!sure) values_[row] = kNaN<T>;
    });
  }

  // Settles those that need no arithmetic, and returns the rest.
  HWY_INLINE RowSet screened(RowSet rows) {
    RowSet rest = 0;
    each_row(rows, [&](size_t row, size_t) GAUSSKL_INLINE {
      values_[row] = screen_run<T>(pairs_, tiles_.guarded_run(row));
      rest |= RowSet{values_[row] < 0} << row;
    });
    return rest;
  }

  // Returns the rows that have a point or an invalid element, which the rough tier refuses.
  HWY_INLINE RowSet guarded(RowSet rows) {
    RowSet special = 0;
    each_row(rows, [&](size_t row, size_t) GAUSSKL_INLINE {
      special |= RowSet{tiles_.guarded_terms(tiles_.guarded_run(row), tiles_.terms()).special}
                 << row;
      sum_rows(tiles_.terms(), 1, tiles_.runs().length, values_ + row);
    });
    return special;
  }

  const Pairs& pairs_;
  TermTiles<T>& tiles_;
  RoughLimits<T> limits_;
  Strand strand_;
  Tier first_;
  RowTier<T> rough_;
  RowTier<T> exact_;
  Hoisted<T> rough_parts_;
  size_t count_;
  RowSet all_;
  alignas(kCacheLine) T values_[kMostTileRows];
  alignas(kCacheLine) T spare_[kMostTileRows];
  alignas(kCacheLine) T sums_[kMostTileRows * N];
  alignas(kCacheLine) T products_[kMostTileRows * N];
  Addresses picked_[kMostTileRows];
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
