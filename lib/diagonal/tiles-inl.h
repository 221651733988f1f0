// Carries out a plan: makes each tile of some pairs readable, for values and gradients alike.
//
// Arrays that the loops can read in place are not copied. The others are staged on the stack.
#if defined(GAUSSKL_DIAGONAL_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_DIAGONAL_TILES_INL_H
#undef GAUSSKL_DIAGONAL_TILES_INL_H
#else
#define GAUSSKL_DIAGONAL_TILES_INL_H
#endif

#include <climits>
#include <span>

#include "diagonal/forms-inl.h"
#include "diagonal/plan.h"
#include "diagonal/runs-inl.h"
#include "math/row_sums-inl.h"
#include "math/staging-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// Writes the variances of `count` runs of spreads, packed. Doubted ones become NaN.
// `slopes` may be null.
template <class T>
HWY_NOINLINE void convert_runs(int32_t form, const Runs& runs, size_t input, size_t count,
                               T* HWY_RESTRICT variances, T* HWY_RESTRICT slopes) {
  using V = Vec<T>;
  const Tag<T> d;
  size_t length = runs.length;
  if (runs.listed == nullptr &&
      runs.streams[input].stride == static_cast<ptrdiff_t>(length * sizeof(T)))
    length *= std::exchange(count, 1);
  with_form<V>(form, [&]<class Form>(Form) GAUSSKL_INLINE {
    const auto convert = [&](auto with_slopes) GAUSSKL_INLINE {
      for (size_t run = 0; run < count; ++run) {
        const std::byte* spreads = runs.at(run, input);
        T* out = variances + run * length;
        const auto finish = [&](size_t i, auto... first_half) GAUSSKL_INLINE {
          auto doubt = splat<Bits<V>>(0);
          const V spread = vector_at<T>(spreads, i);
          const V variance = Form::variance(spread, first_half..., doubt);
          hn::StoreU(nan_where_doubted(variance, doubt, Form::kDoubt), d, out + i);
          if constexpr (with_slopes)
            hn::StoreU(Form::slope(spread, first_half...), d, slopes + run * length + i);
        };
        if constexpr (requires { Form::decay; }) {
          // The CPU overlaps more of two short loops than of one long one.
          const size_t last = length - kLanes<T>;
          const auto decay = [&](size_t i)
                                 GAUSSKL_INLINE { return Form::decay(vector_at<T>(spreads, i)); };
          for (size_t i = 0; i < last; i += kLanes<T>) hn::StoreU(decay(i), d, out + i);
          for (size_t i = 0; i < last; i += kLanes<T>) finish(i, hn::LoadU(d, out + i));
          finish(last, decay(last));
        } else {
          each_vector<T>(length, finish);
        }
      }
    };
    slopes != nullptr ? convert(std::true_type()) : convert(std::false_type());
  });
}

template <class T, size_t kArenaBytes>
class Tiles {
 public:
  HWY_INLINE Tiles(const Pairs& pairs, const Demand& demand)
      : pairs_(pairs), plan_(plan_tiles(pairs, demand)) {
    runs_.listed = plan_.is_listed ? listed_ : nullptr;
    // Half as many arrays need twice the distance to keep as much in flight.
    const size_t distance = (plan_.sharing == Sharing::kStandard ? 2 : 1) * kPrefetchBytes;
    runs_.ahead = plan_.prefetches ? distance : 0;
    for (const Input input : {kSpreadP, kSpreadQ}) {
      if (HWY_LIKELY(!is_converted(pairs, input, plan_.form))) continue;
      variances_[input] = take_tile();
      if (demand.tiles_per_conversion > 1) slopes_[input] = take_tile();
    }
  }

  [[nodiscard]] const Plan& plan() const { return plan_; }
  // With the spreads in the plan's form.
  [[nodiscard]] const Runs& runs() const { return runs_; }

  // One of the demand's own. sum_rows may read past it.
  [[nodiscard]] T* take_tile() {
    return std::exchange(free_, free_ + plan_.tile_size + kCacheLine / sizeof(T));
  }

  [[nodiscard]] HWY_INLINE Range next_rows(size_t begin, size_t end) const {
    return next_part(begin, end, plan_.tile_rows,
                     plan_.walk == Walk::kColumns ? 1 : plan_.tile_columns, N);
  }
  [[nodiscard]] HWY_INLINE Range next_columns(size_t begin, size_t end) const {
    return next_part(begin, end, plan_.tile_columns, plan_.walk == Walk::kColumns ? N : 1, N);
  }

  HWY_INLINE void load(Range rows, Range columns) {
    // Field by field: a wider copy would wait for the stores that have just made them.
    rows_.begin = rows.begin;
    rows_.end = rows.end;
    columns_.begin = columns.begin;
    columns_.end = columns.end;
    const bool by_columns = plan_.walk == Walk::kColumns;
    runs_.count = plan_.walk == Walk::kFlat ? 1 : by_columns ? columns.size() : rows.size();
    runs_.length = plan_.walk == Walk::kFlat ? std::max(N, size())
                   : by_columns              ? rows.size()
                                             : columns.size();
    repeat<kInputCount>([&](size_t input) GAUSSKL_INLINE {
      const Source source = plan_.sources[input];
      if (HWY_LIKELY(source == Source::kInPlace)) {
        runs_.streams[input] = in_place(pairs_.array(input));
      } else if (source == Source::kUnread) {
        runs_.streams[input] = {};
      } else {
        stage(input);
      }
    });
    if (HWY_UNLIKELY(plan_.is_listed)) list_addresses();
    if (HWY_UNLIKELY(variances_[kSpreadP] != nullptr)) convert(kSpreadP);
    if (HWY_UNLIKELY(variances_[kSpreadQ] != nullptr)) convert(kSpreadQ);
    is_first_ = false;
  }

  [[nodiscard]] size_t size() const { return rows_.size() * columns_.size(); }

  // Whether the runs of any other array with these rows and columns can be used as they lie.
  template <class Byte>
  [[nodiscard]] HWY_INLINE bool lies_in_runs(const BasicRows<Byte>& array) const {
    if (array.type != kTypeOf<T> || size() < N) return false;
    if (plan_.walk == Walk::kColumns) return array.has_packed_columns();
    if (rows_.size() == 1) return array.has_packed_rows();
    return plan_.walk == Walk::kFlat ? array.is_plain(columns_.size())
                                     : array.has_packed_rows() && array.is_evenly_spaced();
  }
  template <class Byte>
  [[nodiscard]] HWY_INLINE Stream in_place(const BasicRows<Byte>& array) const {
    return {array.row(rows_.begin) + static_cast<ptrdiff_t>(columns_.begin) * array.step(),
            plan_.walk == Walk::kColumns ? array.step() : array.stride};
  }
  [[nodiscard]] Stream packed(const T* tile) const {
    return {reinterpret_cast<const std::byte*>(tile),
            static_cast<ptrdiff_t>(runs_.length * sizeof(T))};
  }

  // Copies the tile's part of an array. The spare lanes of a tile under one vector hold 1, which is
  // valid as any input.
  Stream copy_in(const Rows& array, T* tile) const {
    stage_rows(array, rows_, columns_, tile, plan_.walk == Walk::kColumns);
    if (size() < N) hn::StoreU(splat<Vec<T>>(1), Tag<T>(), tile + size());
    return packed(tile);
  }
  void copy_out(const T* tile, const Sink& out) const {
    unstage_rows(tile, rows_, columns_, out, plan_.walk == Walk::kColumns);
  }

  // One run of an input as the caller gave it, in T, whatever the loops read.
  HWY_INLINE const std::byte* given(size_t run, size_t input) {
    if (variances_[input] != nullptr) return given_spread(run, input);
    if (plan_.sources[input] != Source::kUnread && plan_.storage == kTypeOf<T>)
      return runs_.at(run, input);
    return stage_late(
        input, {rows_.begin + run, plan_.walk == Walk::kRows ? rows_.begin + run + 1 : rows_.end});
  }
  // The same in the plan's form, after `given`.
  HWY_INLINE const std::byte* compared(size_t run, size_t input, const std::byte* as_given) const {
    return variances_[input] != nullptr ? runs_.at(run, input) : as_given;
  }
  // Those of a converted spread.
  [[nodiscard]] Stream slopes(size_t input) const {
    return slopes_[input] == nullptr
               ? Stream{}
               : Stream{packed(slopes_[input]).first, runs_.streams[input].stride};
  }

 private:
  static constexpr size_t N = kLanes<T>;

  // A fixed array's one row serves every run of a walk by rows.
  [[nodiscard]] bool has_one_run(size_t input) const {
    return plan_.walk == Walk::kRows && pairs_.array(input).is_fixed();
  }

  T* tile_of(size_t input) {
    return staged_[input] != nullptr ? staged_[input] : staged_[input] = take_tile();
  }

  HWY_NOINLINE void stage(size_t input) {
    const Rows& array = pairs_.array(input);
    T* tile = tile_of(input);
    runs_.streams[input] = packed(tile);
    if (has_one_run(input)) runs_.streams[input].stride = 0;
    if (plan_.sources[input] == Source::kStagedEachTile && !has_one_run(input)) {
      copy_in(array, tile);
    } else if (plan_.sources[input] == Source::kStagedEachTile) {
      stage_rows(array, {0, 1}, columns_, tile);
    } else if (is_first_) {
      stage_for_every_tile(input);
    }
  }

  void stage_for_every_tile(size_t input) {
    const size_t rows = has_one_run(input) ? 1 : plan_.tile_rows;
    stage_rows(pairs_.array(input), {0, rows},
               {columns_.begin, columns_.begin + plan_.tile_columns}, tile_of(input));
    if (rows * plan_.tile_columns < N)
      hn::StoreU(splat<Vec<T>>(1), Tag<T>(), tile_of(input) + rows * plan_.tile_columns);
  }

  HWY_NOINLINE const std::byte* stage_late(size_t input, Range rows) {
    if (plan_.sources[input] != Source::kUnread) {
      stage_rows(pairs_.array(input), rows, columns_, tile_of(input));
    } else if (staged_[input] == nullptr) {
      stage_for_every_tile(input);
    }
    return packed(staged_[input]).first;
  }

  HWY_NOINLINE void list_addresses() {
    for (size_t input = 0; input < kInputCount; ++input) {
      // Copies, which the stores below cannot change.
      const Rows array = pairs_.array(input);
      const Stream stream = runs_.streams[input];
      const Range rows = rows_;
      const ptrdiff_t offset = array.offset(columns_.begin);
      if (plan_.sources[input] == Source::kInPlace && !array.is_evenly_spaced()) {
        for (size_t run = 0; run < rows.size(); ++run)
          prefetch(listed_[run][input] = array.row(rows.begin + run) + offset, 0);
      } else {
        for (size_t run = 0; run < rows.size(); ++run) listed_[run][input] = stream.at(run);
      }
    }
  }

  HWY_NOINLINE void convert(size_t input) {
    given_[input] = runs_.streams[input];
    const bool is_fixed = pairs_.array(input).is_fixed();
    const bool is_kept = is_fixed && plan_.walk != Walk::kColumns &&
                         plan_.tile_columns == columns_.size() && columns_.size() == pairs_.dim();
    if (is_first_ || !is_kept) {
      Runs runs = runs_;
      // The first tile may be shorter than a later one.
      if (is_kept && plan_.walk == Walk::kFlat)
        runs.length = std::max(N, plan_.tile_rows * plan_.tile_columns);
      convert_runs(pairs_.side_of(input).form, runs, input, has_one_run(input) ? 1 : runs.count,
                   variances_[input], slopes_[input]);
    }
    Stream& stream = runs_.streams[input];
    stream = packed(variances_[input]);
    if (has_one_run(input)) stream.stride = 0;
    for (size_t run = 0; plan_.is_listed && run < runs_.count; ++run)
      listed_[run][input] = stream.at(run);
  }

  [[nodiscard]] const std::byte* given_spread(size_t run, size_t input) const {
    const Rows& array = pairs_.array(input);
    const bool listed = plan_.is_listed && plan_.sources[input] == Source::kInPlace;
    return listed ? array.address(rows_.begin + run, columns_.begin) : given_[input].at(run);
  }

  const Pairs& pairs_;
  Plan plan_;
  Runs runs_;
  Range rows_;
  Range columns_;
  bool is_first_ = true;
  std::array<Stream, kInputCount> given_;  // of the converted spreads
  std::array<T*, kInputCount> staged_{};
  std::array<T*, kInputCount> variances_{};
  std::array<T*, kInputCount> slopes_{};
  T* free_ = arena_;
  Addresses listed_[kMostListedRows];
  alignas(kCacheLine) T arena_[kArenaBytes / sizeof(T) + kRowSumSlack<T>];
};

// Calls body(rows, by_columns) on parts of `rows`, for work element by element. A walk by columns
// is for where more of the arrays have packed columns than packed rows.
template <class T, class Body>
HWY_INLINE void each_layout(const Pairs& pairs, std::span<const Sink* const> outputs, Range rows,
                            Body body, const Rows* weights = nullptr) {
  const auto each_array = [&](auto visit) GAUSSKL_INLINE {
    for (size_t input = 0; input < kInputCount; ++input) visit(pairs.array(input));
    for (const Sink* out : outputs) visit(*out);
    if (weights != nullptr) visit(*weights);
  };
  bool any_scattered = false;
  each_array([&](const auto& array) GAUSSKL_INLINE { any_scattered |= array.scattered; });
  if (HWY_LIKELY(!any_scattered)) return body(rows, false);
  int lead = 0;
  each_array([&](const auto& array) GAUSSKL_INLINE {
    lead += array.has_packed_columns() ? 1 : array.has_packed_rows() && !array.is_fixed() ? -1 : 0;
    if (array.indices != nullptr || (array.grouped && array.strides->group < kLanes<T>))
      lead = INT_MIN / 2;
  });
  for (size_t row = rows.begin; row < rows.end;) {
    Range part{row, rows.end};
    if (lead > 0)
      each_array([&](const auto& array) {
        part.end = std::min(part.end, array.evenly_spaced_until(row));
      });
    body(part, lead > 0 && part.size() >= kLanes<T>);
    row = part.end;
  }
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
