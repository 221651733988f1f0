// Decides how the diagonal loops will read some pairs. It touches no element.
#pragma once

#include "core/batch.h"
#include "math/scalar.h"

namespace gausskl::impl {

// Longer rows are summed piece by piece.
inline constexpr size_t kPieceBytes = 4096;
// The stack that one call's tiles share. Each is followed by a vector of slack. Values leave room
// for the scoring calls above them.
inline constexpr size_t kValueArenaBytes = 9 * (kPieceBytes + 64);
inline constexpr size_t kGradientArenaBytes = 10 * (kPieceBytes + 64);
// The most rows of a tile that is summed row by row, and of one whose addresses are listed.
inline constexpr size_t kMostTileRows = 64;
inline constexpr size_t kMostListedRows = kMostTileRows / 2;

// What a run of elements is. A loop takes a tile as a few runs, each at least one vector long.
enum class Walk : uint8_t {
  kFlat,  // the whole tile, one row after another
  kRows,
  kColumns
};

// What all the rows share. It is computed once, and gives the same bits.
enum class Sharing : uint8_t {
  kNothing,
  kStandard,  // q is the standard normal, and is not read
  kWeights,   // q's spread, whose weights pay to keep for logarithmic forms
  kParts      // both spreads
};

enum class Source : uint8_t { kUnread, kInPlace, kStagedOnce, kStagedEachTile };

// What the caller wants of some pairs, and what its loops can do.
struct Demand {
  size_t lanes = 0;
  size_t rows = 0;
  size_t length = 0;
  size_t own_tiles = 1;
  size_t tiles_per_conversion = 1;
  bool sums_rows = false;        // then `length` is at most a piece
  bool has_row_tier = false;     // for this form and length
  bool weight_is_of_q = false;   // whether a term's weight depends on q's spread alone
  bool for_values = true;        // only those loops hoist, follow lists and read half precision
  bool by_columns = false;       // every array must be evenly spaced, with a vector's worth of rows
  bool has_fixed_shape = false;  // whether the tile must not depend on the layouts
  bool rows_start_slowly = false;  // whether the exact loop has much to set up for each
  bool past_cache = false;
};

struct Plan {
  Walk walk;
  Sharing sharing;
  std::array<Source, kInputCount> sources;
  bool is_one_run;  // whether the walk could be flat, and would then waste fewer lanes
  bool is_listed;   // whether some rows are read in place from a list of addresses
  bool prefetches;
  int32_t form;      // in which the spreads are compared
  int32_t storage;   // the type that the loops read
  size_t tile_size;  // in elements
  size_t tile_rows;
  size_t tile_columns;
};

inline bool is_past_cache(const Pairs& pairs) {
  return pairs.count * pairs.dim() > size_t{1} << 20;
}

inline bool is_converted(const Pairs& pairs, size_t input, int32_t form) {
  return !Pairs::is_mean(input) && pairs.side_of(input).form != form;
}

namespace planning {

// How the arrays that are read lie, all told.
struct Survey {
  bool all_plain = true;    // each is one run of memory
  bool any_spaced = false;  // one has rows of its own that are not
  bool all_halves = true;   // all are readable, and of p's mean's half-precision type
};

inline bool is_one_run(const Rows& array, const Demand& demand) {
  return demand.rows == 1 ? array.has_packed_rows() : array.is_plain(demand.length);
}

inline Sharing choose_sharing(const Pairs& pairs, const Demand& demand, int32_t form) {
  // Hoisted parts are whole rows, and conversions leave less room for those.
  const bool converts = pairs.p.form != form || pairs.q.form != form;
  const bool fits = demand.length * bytes_of(pairs.p.computed_type()) <=
                    (converts ? kPieceBytes * 3 / 4 : kPieceBytes);
  const bool shares_q = demand.for_values && demand.rows > 2 && fits && !demand.by_columns &&
                        pairs.q.spread.is_fixed();
  if (shares_q && pairs.p.spread.is_fixed()) return Sharing::kParts;
  if (!demand.weight_is_of_q) return Sharing::kNothing;
  if (pairs.q.is_standard) return Sharing::kStandard;
  return shares_q && form_info(form).logarithmic ? Sharing::kWeights : Sharing::kNothing;
}

// Row by row, the loop would repeat too large a share of the work at the end of such a row.
inline bool is_ragged(const Demand& demand) {
  return demand.length % demand.lanes != 0 && demand.length < 6 * demand.lanes;
}

// Whether plain rows are summed faster as one run than one by one.
inline bool is_short(const Demand& demand) {
  return is_ragged(demand) || demand.length <= (demand.rows_start_slowly ? 12 : 3) * demand.lanes;
}

// Short rows run as one, unless copying them together would cost more than it saves.
inline Walk choose_walk(const Demand& demand, const Survey& survey) {
  if (demand.by_columns) return Walk::kColumns;
  if (demand.has_row_tier) return Walk::kRows;
  if (demand.length < demand.lanes || (survey.all_plain && !demand.sums_rows)) return Walk::kFlat;
  if (!demand.for_values && !survey.any_spaced && demand.length < 16 * demand.lanes)
    return Walk::kFlat;
  if (survey.all_plain && is_short(demand)) return Walk::kFlat;
  if (demand.rows_start_slowly && !survey.any_spaced && demand.length <= 6 * demand.lanes)
    return Walk::kFlat;
  if (is_ragged(demand))
    return survey.any_spaced && demand.length > 2 * demand.lanes ? Walk::kRows : Walk::kFlat;
  if (survey.any_spaced || demand.length > 3 * demand.lanes) return Walk::kRows;
  return demand.rows > 64 ? Walk::kFlat : Walk::kRows;
}

inline bool is_readable(const Rows& array, const Demand& demand, const Plan& plan) {
  if (array.type != plan.storage || demand.rows * demand.length < demand.lanes) return false;
  if (plan.walk == Walk::kFlat) return is_one_run(array, demand);
  if (plan.walk == Walk::kColumns) return array.has_packed_columns();
  return array.has_packed_rows() && (array.is_evenly_spaced() || demand.for_values);
}

inline void choose_tile(const Demand& demand, size_t element_bytes, size_t tiles, bool is_bounded,
                        Plan& plan) {
  const size_t arena = demand.for_values ? kValueArenaBytes : kGradientArenaBytes;
  constexpr size_t kLargest = 2 * kPieceBytes + 64;
  const size_t bytes = tiles * kLargest <= arena ? kLargest : arena / tiles;
  plan.tile_size = (bytes / 64 - 1) * (element_bytes == 8 ? 8 : 16);
  plan.tile_rows = demand.rows;
  plan.tile_columns = demand.length;
  if (plan.walk == Walk::kColumns) {
    plan.tile_rows = std::min(demand.rows, 16 * demand.lanes);
    plan.tile_columns = std::min(demand.length, plan.tile_size / plan.tile_rows);
    return;
  }
  if (demand.length > plan.tile_size) {
    plan.tile_rows = 1;
    plan.tile_columns = plan.tile_size;
  } else if (is_bounded && demand.rows * demand.length > plan.tile_size) {
    plan.tile_rows = plan.tile_size / demand.length;
    // Memory idles while a tile's short rows are summed, so tiles shrink when it is the limit.
    if (demand.past_cache && demand.sums_rows && plan.walk == Walk::kFlat) {
      plan.tile_rows = std::min(plan.tile_rows, std::max(2 * demand.lanes, plan.tile_rows / 8));
    }
    if (plan.tile_rows > demand.lanes) plan.tile_rows &= ~(demand.lanes - 1);
  }
  if (plan.walk == Walk::kRows && demand.for_values) {
    // The rows' sums and products fit in a tile. Long rows come in fewer, since each tile teaches
    // which tier to try first on the next.
    const bool has_room = !plan.is_listed && plan.tile_size >= 2 * kMostTileRows * demand.lanes;
    const size_t most = demand.length > 16 * demand.lanes ? demand.lanes
                        : has_room                        ? kMostTileRows
                                                          : kMostListedRows;
    plan.tile_rows = std::min(plan.tile_rows, most);
  }
}

}  // namespace planning

// It is inline because it is a large share of a small call.
[[gnu::always_inline]] inline Plan plan_tiles(const Pairs& pairs, const Demand& demand) {
  using namespace planning;
  const int32_t computed = pairs.p.computed_type();
  Plan plan;
  plan.form = pairs.common_form();
  plan.sharing = choose_sharing(pairs, demand, plan.form);
  const size_t read = plan.sharing == Sharing::kStandard ? 2 : kInputCount;
  const size_t conversions = size_t{pairs.p.form != plan.form} + size_t{pairs.q.form != plan.form};
  const size_t hoisted = plan.sharing == Sharing::kParts     ? 2
                         : plan.sharing == Sharing::kWeights ? 1
                                                             : 0;

  Survey survey;
#pragma GCC unroll 4
  for (size_t input = 0; input < read; ++input) {
    const Rows& array = pairs.array(input);
    const bool plain = is_one_run(array, demand);
    survey.all_plain &= plain;
    survey.any_spaced |= !plain && !array.is_fixed() && !array.scattered;
    survey.all_halves &= array.type == pairs.p.mean.type && array.has_packed_rows();
  }
  plan.walk = choose_walk(demand, survey);
  const bool reads_halves =
      demand.for_values && survey.all_halves && !pairs.p.in_double && conversions + hoisted == 0 &&
      demand.rows * demand.length >= demand.lanes && (survey.all_plain || plan.walk == Walk::kRows);
  plan.storage = reads_halves ? pairs.p.mean.type : computed;
  plan.is_one_run =
      plan.walk == Walk::kFlat ||
      (plan.walk == Walk::kRows && survey.all_plain && conversions + hoisted == 0 &&
       (is_short(demand) || (plan.storage != computed && demand.length <= 16 * demand.lanes)));
  plan.prefetches = demand.past_cache && !survey.any_spaced;

  // An input that the loops do not read as the computed type has a tile for when one is doubted.
  size_t tiles = demand.own_tiles + conversions * demand.tiles_per_conversion +
                 hoisted * (demand.has_row_tier ? 2 : 1);
  bool is_bounded = plan.is_one_run || !demand.sums_rows;
  plan.is_listed = false;
#pragma GCC unroll 4
  for (size_t input = 0; input < kInputCount; ++input) {
    const Rows& array = pairs.array(input);
    Source& source = plan.sources[input];
    source = input >= read                      ? Source::kUnread
             : is_readable(array, demand, plan) ? Source::kInPlace
             : array.is_fixed()                 ? Source::kStagedOnce
                                                : Source::kStagedEachTile;
    tiles +=
        source != Source::kInPlace || demand.has_fixed_shape || plan.storage != computed ? 1 : 0;
    is_bounded |= !array.is_fixed() &&
                  (source == Source::kStagedEachTile || is_converted(pairs, input, plan.form));
    plan.is_listed |=
        source == Source::kInPlace && plan.walk == Walk::kRows && !array.is_evenly_spaced();
  }
  choose_tile(demand, bytes_of(computed), tiles, is_bounded, plan);
  if (plan.tile_columns < demand.length || plan.walk == Walk::kColumns) {
    for (size_t input = 0; input < read; ++input) {
      if (plan.sources[input] == Source::kStagedOnce && !pairs.array(input).is_constant())
        plan.sources[input] = Source::kStagedEachTile;
    }
  }
  return plan;
}

// The next `most` of [begin, end), each `size` elements. It leaves none or at least a vector's
// worth.
inline Range next_part(size_t begin, size_t end, size_t most, size_t size, size_t lanes) {
  size_t stop = std::min(end, begin + most);
  if (stop < end && (end - stop) * size < lanes) stop -= lanes;
  return {begin, stop};
}

}  // namespace gausskl::impl
