// The values of rows whose columns are packed, with one row in each lane and nothing transposed.
//
// The columns that one lane of the row loop would add up, a strand, are taken in the same blocks,
// and the strands are joined in the order in which lanes are. So the bits are the same. One column
// is read at a time, since columns a power of two apart would evict each other from the cache.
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
  // Whether every array that is read is fixed, or has packed columns in groups of a useful size.
  static HWY_INLINE bool serves(const Pairs& pairs, const Demand& demand) {
    if (HWY_LIKELY(!pairs.p.mean.scattered && !pairs.q.mean.scattered) || demand.rows < N)
      return false;
    if (pairs.p.mean.is_fixed() && pairs.q.mean.is_fixed()) return false;
    if (pairs.p.form != pairs.q.form || pairs.p.form != pairs.common_form()) return false;
    for (size_t input = 0; input < inputs_read(pairs, demand); ++input) {
      const Rows& array = pairs.array(input);
      if (array.is_fixed()) continue;
      if (!array.has_packed_columns() || array.type != kTypeOf<T> ||
          (array.grouped && array.strides->group < N)) {
        return false;
      }
    }
    return true;
  }

  ColumnValues(const Pairs& pairs, const Demand& demand, Range columns)
      : pairs_(pairs),
        columns_(columns),
        limits_(columns.size()),
        inputs_(inputs_read(pairs, demand)) {
    const LoopKey key{pairs.divergence,
                      inputs_ == kInputCount ? Sharing::kNothing : Sharing::kStandard, pairs.p.form,
                      kTypeOf<T>};
    exact_ = choose_exact_tier<T>(key);
    for (size_t input = 0; input < kInputCount; ++input) {
      const bool moves = !pairs.array(input).is_fixed();
      row_bytes_[input] = moves ? sizeof(T) : 0;
      steps_[input] = moves ? pairs.array(input).step() : 0;
    }
    if (demand.has_row_tier) rough_ = choose_rough_tier<T>(key);
  }

  // Leaves NaN for the rows that it doubts or cannot fit in a vector. Returns whether there are
  // none.
  bool compute(Range rows, T* out) {
    bool settled = true;
    Addresses start{};
    std::array<size_t, kInputCount> ends{};  // of each array's group
    for (size_t input = 0; input < kInputCount; ++input) {
      const Rows& array = pairs_.array(input);
      start[input] = array.is_fixed() ? reinterpret_cast<const std::byte*>(fixed_[input])
                                      : array.address(rows.begin, columns_.begin);
      ends[input] = array.evenly_spaced_until(rows.begin);
    }
    for (size_t row = rows.begin; row < rows.end;) {
      const size_t size = std::min(rows.end, std::ranges::min(ends)) - row;
      settled &= take(start, size, out + (row - rows.begin));
      row += size;
      repeat<kInputCount>([&](size_t input) GAUSSKL_INLINE {
        start[input] += size * row_bytes_[input];
        if (row != ends[input]) return;
        const gausskl_strides& strides = *pairs_.array(input).strides;
        start[input] += strides.group_stride - static_cast<ptrdiff_t>(strides.group * sizeof(T));
        ends[input] += strides.group;
      });
    }
    return flush() && settled;
  }

 private:
  using V = Vec<T>;
  static constexpr size_t N = kLanes<T>;
  static constexpr size_t kVectors = 34;
  struct Lanes {
    alignas(kCacheLine) T sums[kVectors * N];
    alignas(kCacheLine) T products[kVectors * N];
  };

  static size_t inputs_read(const Pairs& pairs, const Demand& demand) {
    return pairs.q.is_standard && demand.weight_is_of_q ? 2 : kInputCount;
  }

  // An array that is not fixed.
  [[nodiscard]] Input leader() const { return row_bytes_[kMeanP] != 0 ? kMeanP : kMeanQ; }

  // Lists `size` rows that lie side by side, and computes the list whenever it is full.
  HWY_INLINE bool take(Addresses start, size_t size, T* out) {
    if (size < N) {
      for (size_t i = 0; i < size; ++i) write(kNaN<T>, out, i);
      return false;
    }
    // In a long run of rows, one more vector pays for loads that straddle no cache lines.
    const size_t skew =
        size < 8 * N ? 0 : reinterpret_cast<uintptr_t>(start[leader()]) / sizeof(T) % N;
    bool settled = true;
    for (size_t next = 0; next < size + skew; next += N) {
      const size_t first = std::min(std::max(next, skew) - skew, size - N);
      const size_t place = count_++;
      repeat<kInputCount>([&](size_t input) GAUSSKL_INLINE {
        listed_[place][input] = start[input] + first * row_bytes_[input];
      });
      outputs_[place] = out + first;
      if (place + 1 == kVectors) settled &= flush();
    }
    return settled;
  }

  template <class Body>
  HWY_INLINE void each_listed(Body body) const {
    for (size_t i = 0, end = count_ * N; i < end; i += N) body(i);
  }

  // Adds the block at out[1] to the total at out[0], as sum_run does.
  HWY_NOINLINE void end_block(int logarithms, bool is_first, Lanes* out) {
    const Tag<T> d;
    each_listed([&](size_t i) GAUSSKL_INLINE {
      LaneTotal<V> total;
      if (!is_first) {
        total.sum = hn::Load(d, out->sums + i);
        total.lost = hn::Load(d, lost_ + i);
      }
      V sum = hn::Load(d, out[1].sums + i);
      if (logarithms != 0) {
        V product = is_first ? splat<V>(1) : hn::Load(d, out->products + i);
        auto doubt = splat<Bits<V>>(0);
        sum = join_product({sum, hn::Load(d, out[1].products + i)}, logarithms, product, doubt);
        sum = nan_where_doubted(sum, doubt, kRatioDoubt<V>);
        put(out->products + i, product);
      }
      total.add(sum);
      put(out->sums + i, total.sum);
      put(lost_ + i, total.lost);
    });
  }

  void sum_strand(const RowTier<T>& tier, size_t lane, Lanes* out) {
    const size_t length = columns_.size();
    const Strand row = length < N ? Strand{0, 1, false, 0, 0} : along_row<T>(length, 1);
    // A lone block of terms is its own total.
    const bool is_lone = length <= kBlockVectors * N && tier.logarithms == 0;
    Lanes* block = is_lone ? out : out + 1;
    bool is_first = true;
    bool starts_block = true;
    const auto add = [&](size_t column) GAUSSKL_INLINE {
      const size_t next = column + N < length ? column + N : lane + 1;
      Column wanted{{listed_, count_},
                    {},
                    static_cast<ptrdiff_t>(next - column) * steps_[leader()],
                    std::exchange(starts_block, false)};
      repeat<kInputCount>([&](size_t input) GAUSSKL_INLINE {
        wanted.offsets[input] = static_cast<ptrdiff_t>(column) * steps_[input];
        if (row_bytes_[input] == 0 && input < inputs_)
          put(fixed_[input], splat<V>(pairs_.array(input).at(0, columns_.begin + column)));
      });
      tier.add_column(wanted, block->sums, block->products);
      return 0;
    };
    size_t column = lane;
    each_block_of_row<Unroll::kNothing>(
        row.whole, row.has_last, 0,
        [&]() GAUSSKL_INLINE { return add(std::exchange(column, column + N)); },
        [&]() GAUSSKL_INLINE {
          if (lane >= row.repeated) return add(length - N + lane);
          if (starts_block) {
            std::fill_n(block->sums, count_ * N, T{-0.0});
            std::fill_n(block->products, count_ * N, T{1});
          }
          return 0;
        },
        [&](int) GAUSSKL_INLINE {
          if (!is_lone) end_block(tier.logarithms, std::exchange(is_first, false), out);
          starts_block = true;
        });
  }

  // Joins `count` strands from `lane` into out[0]. The Lanes after it are its workspace.
  void join_strands(const RowTier<T>& tier, size_t lane, size_t count, Lanes* out) {
    if (count == 1) return sum_strand(tier, lane, out);
    join_strands(tier, lane, count / 2, out);
    if (lane + count / 2 >= columns_.size()) return;
    join_strands(tier, lane + count / 2, count / 2, out + 1);
    const Tag<T> d;
    each_listed([&, has_products = tier.logarithms != 0](size_t i) GAUSSKL_INLINE {
      put(out->sums + i, hn::Load(d, out->sums + i) + hn::Load(d, out[1].sums + i));
      if (has_products)
        put(out->products + i, hn::Load(d, out->products + i) * hn::Load(d, out[1].products + i));
    });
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
      const V sum = hn::Load(d, lanes_->sums + i);
      const V value = hn::MulAdd(sum, splat<V>(0), sum);  // NaN if it overflowed
      put(values + i, value);
      open += hn::AllTrue(d, value < splat<V>(limits_.refused)) ? 0 : 1;
    }
    return open;
  }

  HWY_NOINLINE bool flush() {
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
  std::array<size_t, kInputCount> row_bytes_;  // 0 for a fixed array
  std::array<ptrdiff_t, kInputCount> steps_;
  RowTier<T> rough_;
  RowTier<T> exact_;
  bool is_rough_first_ = true;
  size_t count_ = 0;
  Addresses listed_[kVectors];
  T* outputs_[kVectors];
  alignas(kCacheLine) T fixed_[kInputCount][N];  // a fixed array's element of the current column
  Lanes lanes_[std::bit_width(N) + 1];
  alignas(kCacheLine) T lost_[kVectors * N];
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
