// The values of rows whose columns are packed, with one row in each lane and nothing transposed.
//
// What one lane of the row loop adds along a row, a strand, is here a run of its own. The strands
// are then joined in the order in which lanes are, so the bits are the same.
#if defined(GAUSSKL_DIAGONAL_COLUMN_VALUES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_DIAGONAL_COLUMN_VALUES_INL_H
#undef GAUSSKL_DIAGONAL_COLUMN_VALUES_INL_H
#else
#define GAUSSKL_DIAGONAL_COLUMN_VALUES_INL_H
#endif

#include "diagonal/row_values-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

template <class T>
class ColumnValues {
 public:
  // Whether every array that is read has packed columns, equally far apart, in groups of a useful
  // size.
  static HWY_INLINE bool serves(const Pairs& pairs, const Demand& demand) {
    if (HWY_LIKELY(!pairs.p.mean.scattered) || demand.rows < N) return false;
    if (pairs.p.form != pairs.q.form || pairs.p.form != pairs.common_form()) return false;
    for (size_t input = 0; input < inputs_read(pairs, demand); ++input) {
      const Rows& array = pairs.array(input);
      if (!array.has_packed_columns() || array.type != kTypeOf<T> ||
          array.step() != pairs.p.mean.step() || (array.grouped && array.strides->group < N)) {
        return false;
      }
    }
    return true;
  }

  ColumnValues(const Pairs& pairs, const Demand& demand, Range columns)
      : pairs_(pairs),
        columns_(columns),
        limits_(columns.size()),
        inputs_(inputs_read(pairs, demand)),
        ahead_(demand.past_cache ? 8 * kCacheLine : 0) {
    const LoopKey key{pairs.divergence,
                      inputs_ == kInputCount ? Sharing::kNothing : Sharing::kStandard, pairs.p.form,
                      kTypeOf<T>};
    exact_ = choose_exact_tier<T>(key);
    if (demand.has_row_tier) rough_ = choose_rough_tier<T>(key);
  }

  // Leaves NaN for the rows that it doubts or cannot fit in a vector. Returns whether there are
  // none.
  bool compute(Range rows, T* out) {
    bool settled = true;
    for (size_t row = rows.begin; row < rows.end;) {
      Range even{row, rows.end};
      for (size_t input = 0; input < inputs_; ++input)
        even.end = std::min(even.end, pairs_.array(input).evenly_spaced_until(row));
      if (even.size() < N) {
        for (; row < even.end; ++row) write(kNaN<T>, out, row - rows.begin);
        settled = false;
        continue;
      }
      // In a long run of rows, one more vector pays for loads that straddle no cache lines.
      const size_t skew = even.size() < 8 * N
                              ? 0
                              : reinterpret_cast<uintptr_t>(pairs_.p.mean.row(row)) / sizeof(T) % N;
      for (size_t next = 0; next < even.size() + skew; next += N) {
        const size_t first = row + std::min(std::max(next, skew) - skew, even.size() - N);
        for (size_t input = 0; input < inputs_; ++input)
          listed_[count_][input] = pairs_.array(input).address(first, columns_.begin);
        outputs_[count_++] = out + (first - rows.begin);
        if (count_ == kVectors) settled &= flush();
      }
      row = even.end;
    }
    return flush() && settled;
  }

 private:
  using V = Vec<T>;
  static constexpr size_t N = kLanes<T>;
  static constexpr size_t kVectors = 36;
  struct Lanes {
    alignas(kCacheLine) T sums[kVectors * N];
    alignas(kCacheLine) T products[kVectors * N];
  };

  static size_t inputs_read(const Pairs& pairs, const Demand& demand) {
    return pairs.q.is_standard && demand.weight_is_of_q ? 2 : kInputCount;
  }

  [[nodiscard]] Strand strand(size_t lane) const {
    const size_t length = columns_.size();
    const ptrdiff_t step = pairs_.p.mean.step();
    const auto offset = [step](size_t column) { return static_cast<ptrdiff_t>(column) * step; };
    if (length < N) return {offset(lane), 0, 1, false, 0, 0};
    const Strand row = along_row<T>(length, sizeof(T));
    const bool is_repeated = lane < row.repeated;
    // A last vector that is all neutral counts only where it makes a block of its own.
    return {offset(lane),
            offset(N),
            row.whole,
            row.has_last && (!is_repeated || row.whole % kBlockVectors == 0),
            offset(length - N + lane),
            is_repeated ? N : 0};
  }

  // Joins `count` strands from `lane` into out[0]. The Lanes after it are its workspace.
  void join_strands(const RowTier<T>& tier, size_t lane, size_t count, Lanes* out) const {
    if (count == 1)
      return tier.by_columns({{}, listed_, count_, 0, ahead_}, strand(lane), {}, out->sums,
                             out->products);
    join_strands(tier, lane, count / 2, out);
    if (lane + count / 2 >= columns_.size()) return;
    join_strands(tier, lane + count / 2, count / 2, out + 1);
    const Tag<T> d;
    for (size_t i = 0; i < count_ * N; i += N) {
      put(out->sums + i, hn::Load(d, out->sums + i) + hn::Load(d, out[1].sums + i));
      if (tier.logarithms != 0)
        put(out->products + i, hn::Load(d, out->products + i) * hn::Load(d, out[1].products + i));
    }
  }

  // Each returns how many vectors have a lane that needs the other tier.
  size_t rough(T* values) {
    const Tag<T> d;
    join_strands(rough_, 0, N, lanes_);
    size_t open = 0;
    for (size_t i = 0; i < count_ * N; i += N) {
      const V product = rough_.logarithms != 0 ? hn::Load(d, lanes_->products + i) : splat<V>(1);
      const V value = rough_value(hn::Load(d, lanes_->sums + i), product, rough_.logarithms);
      put(values + i, value);
      open += hn::AllFalse(d, value < splat<V>(limits_.least)) ? 0 : 1;
    }
    return open;
  }
  size_t exact(T* values) {
    const Tag<T> d;
    join_strands(exact_, 0, N, lanes_);
    size_t open = 0;
    for (size_t i = 0; i < count_ * N; i += N) {
      const V value = hn::Load(d, lanes_->sums + i);
      put(values + i, value);
      open += hn::AllTrue(d, value < splat<V>(limits_.refused)) ? 0 : 1;
    }
    return open;
  }

  bool flush() {
    if (count_ == 0) return true;
    const Tag<T> d;
    alignas(kCacheLine) T by_rough[kVectors * N];
    alignas(kCacheLine) T by_exact[kVectors * N];
    bool has_rough = rough_.loop != nullptr && is_rough_first_;
    const bool has_exact = !has_rough || rough(by_rough) != 0;
    if (has_exact) is_rough_first_ = exact(by_exact) != 0;
    if (rough_.loop != nullptr && !has_rough && is_rough_first_) {
      rough(by_rough);
      has_rough = true;
    }
    bool settled = true;
    for (size_t i = 0; i < count_; ++i) {
      V value = hn::Load(d, (has_rough ? by_rough : by_exact) + i * N);
      if (has_rough && has_exact)
        value =
            hn::IfThenElse(value >= splat<V>(limits_.least), value, hn::Load(d, by_exact + i * N));
      hn::StoreU(value, d, outputs_[i]);
      settled &= hn::AllFalse(d, hn::IsNaN(value));
    }
    count_ = 0;
    return settled;
  }

  const Pairs& pairs_;
  Range columns_;
  RoughLimits<T> limits_;
  size_t inputs_;
  size_t ahead_;
  RowTier<T> rough_;
  RowTier<T> exact_;
  bool is_rough_first_ = true;
  size_t count_ = 0;
  Addresses listed_[kVectors];
  T* outputs_[kVectors];
  Lanes lanes_[std::bit_width(N)];
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
