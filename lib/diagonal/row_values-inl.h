// Gives each row the value of the first tier that accepts it: rough, exact, then exact and mended.
//
// That choice depends on the pair alone. The order in which the tiers are tried is a guess, since a
// value well under the rough tier's least shows that it would refuse.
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
  HWY_INLINE RowValues(TermTiles<T>& tiles, const Demand& demand)
      : tiles_(tiles),
        limits_(demand.length),
        strand_(along_row<T>(demand.length, bytes_of(tiles.plan().storage))),
        guess_(demand.has_row_tier ? Guess::kUnknown : Guess::kNoneRough) {
    if (demand.has_row_tier) rough_ = choose_rough_tier<T>(tiles.key());
  }

  // For the tile that is loaded. Returns whether all are valid.
  HWY_INLINE bool compute(T* out) {
    count_ = tiles_.runs().count;
    all_ = ~RowSet{0} >> (64 - count_);
    bool valid = true;
    if (guess_ == Guess::kUnknown) sample();
    if (HWY_LIKELY(guess_ == Guess::kAllRough)) {
      rough(all_, values_);
      if (HWY_UNLIKELY(rows_not_below(limits_.least) != all_)) valid = settle(0);
    } else {
      const RowSet untried = guess_ == Guess::kNoneRough ? all_ : close_rows(count_);
      if (untried != all_) rough(all_ & ~untried, values_);
      valid = settle(untried);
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
  // Which rows the rough tier will accept, going by the last tile.
  enum class Guess : uint8_t { kUnknown, kAllRough, kFarRowsRough, kNoneRough };

  static size_t size_of(RowSet rows) { return hwy::PopCount(rows); }
  template <class Body>
  static HWY_INLINE void each_row(RowSet rows, Body body) {
    for (; rows != 0; rows &= rows - 1) body(static_cast<size_t>(std::countr_zero(rows)));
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

  [[nodiscard]] HWY_INLINE RowSet close_rows(size_t count) const {
    Runs runs = tiles_.runs();
    runs.count = count;
    return rough_.close_runs(runs);
  }

  // Looking at a short row first costs more than wasting a rough tier that takes no exponentials.
  [[nodiscard]] bool sorts_rows() const { return rough_.logarithms == 0 || strand_.whole >= 12; }

  // So that a call on a few close pairs does not pay twice.
  HWY_INLINE void sample() {
    rough_parts_ = tiles_.hoist(choose_rough_tier<T>);
    const size_t count = std::min<size_t>(count_, 3);
    const size_t close = size_of(close_rows(count));
    guess_from(count - close, close);
  }

  void guess_from(size_t accepted, size_t refused) {
    const bool is_mixed = 8 * std::min(accepted, refused) > accepted + refused;
    guess_ = is_mixed && sorts_rows() ? Guess::kFarRowsRough
             : refused > 2 * accepted ? Guess::kNoneRough
                                      : Guess::kAllRough;
  }

  // Once there may be points, the rough tier takes its slower loop. Returns whether that is new.
  bool expect_points() {
    if (rough_.past_points == nullptr) return false;
    rough_.loop = std::exchange(rough_.past_points, nullptr);
    return true;
  }

  // The rough tier has run on all but `untried`. Returns whether all rows are valid.
  HWY_NOINLINE bool settle(RowSet untried) {
    RowSet doubted = nan_rows() & ~untried;
    RowSet screened = doubted == 0 ? 0 : screen(doubted);
    if (doubted != screened && expect_points()) rough(doubted & ~screened, values_);
    RowSet accepted = rows_not_below(limits_.least) & ~untried & ~screened;
    doubted = all_ & ~accepted & ~screened;
    if (doubted == all_ && !mends_most_ && tiles_.plan().is_one_run && as_one_run()) doubted = 0;
    if (doubted != 0 && !mends_most_ && tiles_.plan().storage == kTypeOf<T>) {
      exact(doubted);
      doubted &= nan_rows();
      if (doubted != 0) screened |= screen(doubted);
      doubted &= ~screened;
    }
    const RowSet mended = doubted == 0 ? 0 : by_terms(doubted);
    const RowSet finite = rows_below(kInfinity<T>);
    // The screen settles an infinite or invalid row for less than mending does.
    mends_most_ = 2 * size_of(mended & finite) > count_;
    if (rough_.loop != nullptr) {
      if (const RowSet open = untried & finite & ~rows_below(limits_.refused); open != 0) {
        if ((open & mended) != 0) expect_points();
        rough(open, spare_);
        each_row(open, [&](size_t row) {
          if (!(spare_[row] >= limits_.least)) return;
          values_[row] = spare_[row];
          accepted |= RowSet{1} << row;
        });
      }
      guess_from(size_of(accepted), size_of(finite & ~accepted & ~screened));
    }
    return finite == all_ || nan_rows() == 0;
  }

  HWY_INLINE Runs runs_of(RowSet rows) {
    const Runs all = tiles_.runs();
    if (HWY_LIKELY(rows == all_)) return all;
    Addresses* next = picked_;
    each_row(rows, [&](size_t row) GAUSSKL_INLINE { *next++ = all.at(row); });
    return {{}, picked_, size_of(rows), all.length, all.ahead};
  }

  // Calls fill(packed), which writes the values of `rows` one after another.
  template <class Fill>
  HWY_INLINE void write_rows(RowSet rows, T* out, Fill fill) {
    alignas(kCacheLine) T packed[kMostTileRows];
    fill(rows == all_ ? out : packed);
    const T* next = packed;
    if (rows != all_) each_row(rows, [&](size_t row) { out[row] = *next++; });
  }

  HWY_NOINLINE void rough(RowSet rows, T* out) {
    rough_.loop(runs_of(rows), strand_, rough_parts_, sums_, products_);
    const size_t count = size_of(rows);
    write_rows(rows, out, [&](T* packed) GAUSSKL_INLINE {
      for (size_t i = 0; i < count; i += N) {
        const size_t now = std::min(N, count - i);
        const V product =
            rough_.logarithms != 0 ? fold_rows<Multiply>(products_ + i * N, now) : splat<V>(1);
        put(packed + i,
            rough_value(fold_rows<Add>(sums_ + i * N, now), product, rough_.logarithms));
      }
    });
  }

  // The exact tier on the whole tile, with no lane wasted. Returns whether it trusts every term.
  HWY_NOINLINE bool as_one_run() {
    Runs runs = tiles_.runs();
    runs.length *= std::exchange(runs.count, 1);
    if (tiles_.exact_terms(runs, tiles_.packed(tiles_.terms())) != 0) return false;
    sum_rows(tiles_.terms(), count_, tiles_.runs().length, values_);
    return true;
  }

  // The values that it doubts are NaN.
  HWY_NOINLINE void exact(RowSet rows) {
    if (exact_.loop == nullptr) exact_ = choose_exact_tier<T>(tiles_.key());
    exact_.loop(runs_of(rows), strand_, tiles_.exact_parts(), sums_, products_);
    const size_t count = size_of(rows);
    write_rows(rows, values_, [&](T* packed) GAUSSKL_INLINE {
      for (size_t i = 0; i < count; i += N)
        put(packed + i, fold_rows<Add>(sums_ + i * N, std::min(N, count - i)));
    });
  }

  // Settles rows that need no arithmetic, and returns them. It gives up at one that does.
  HWY_NOINLINE RowSet screen(RowSet rows) {
    RowSet left = rows;
    for (; left != 0; left &= left - 1) {
      const auto row = static_cast<size_t>(std::countr_zero(left));
      const Addresses given = tiles_.given_run(row).given;
      if (!tiles_.mender().screen(given, tiles_.runs().length, values_[row])) break;
    }
    return rows & ~left;
  }

  // Sums mended terms, and returns the rows that had doubted ones.
  HWY_NOINLINE RowSet by_terms(RowSet rows) {
    const size_t length = tiles_.runs().length;
    const size_t at_once = tiles_.plan().tile_size / length;
    RowSet mended = 0;
    while (rows != 0) {
      RowSet some = rows;
      for (size_t i = 0; i < at_once && rows != 0; ++i) rows &= rows - 1;
      some &= ~rows;
      T* terms = tiles_.terms();
      uint64_t doubted = tiles_.exact_terms(runs_of(some), tiles_.packed(terms));
      // A single run has a bit for each of its chunks.
      if (std::has_single_bit(some)) doubted = doubted != 0 ? 1 : 0;
      each_row(some, [&](size_t row) GAUSSKL_INLINE {
        if ((doubted & 1) != 0) {
          mended |= RowSet{1} << row;
          tiles_.mender().mend(tiles_.given_run(row), {0, length}, terms);
        }
        doubted >>= 1;
        terms += length;
      });
      write_rows(some, values_, [&](T* packed) GAUSSKL_INLINE {
        sum_rows(tiles_.terms(), size_of(some), length, packed);
      });
    }
    return mended;
  }

  TermTiles<T>& tiles_;
  RoughLimits<T> limits_;
  Strand strand_;
  Guess guess_;
  bool mends_most_ = false;
  RowTier<T> rough_;
  RowTier<T> exact_;
  Hoisted<T> rough_parts_;
  // They share the tile of terms.
  T* sums_ = tiles_.terms();
  T* products_ = sums_ + tiles_.plan().tile_rows * N;
  size_t count_;
  RowSet all_;
  alignas(kCacheLine) T values_[kMostTileRows];
  alignas(kCacheLine) T spare_[kMostTileRows];
  Addresses picked_[kMostTileRows];
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
