// Computes the terms of any two diagonal batches, one small tile at a time.
//
// Arrays that the hot loop can read in place are not copied. The others (constant, of mixed forms
// or types, or with short rows that are not packed) are staged through tiles on the stack.
#if defined(GAUSSKL_DIAGONAL_TERM_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_DIAGONAL_TERM_TILES_INL_H
#undef GAUSSKL_DIAGONAL_TERM_TILES_INL_H
#else
#define GAUSSKL_DIAGONAL_TERM_TILES_INL_H
#endif

#include "diagonal/careful.h"
#include "diagonal/kernels.h"
#include "diagonal/term_loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

inline constexpr size_t kRaggedVectors = 6;

// Row by row, the loop would repeat too large a share of the work at the end of such a row.
template <class T>
constexpr bool is_ragged(size_t length) {
  return length % kLanes<T> != 0 && length < kRaggedVectors * kLanes<T>;
}

template <class T>
class TermTiles {
 public:
  // Prepares for `rows` rows of `columns`, which fit in one tile.
  HWY_INLINE TermTiles(const Pairs& pairs, size_t rows, Range columns)
      : pairs_(pairs), columns_(columns) {
    const size_t length = columns.size();
    form_ = pairs.common_form();
    mode_ = (pairs.divergence == Divergence::kSymmetricKl) ? Mode::kSymmetric : Mode::kPlain;
    if (pairs.q.is_standard && !(pairs.divergence == Divergence::kSymmetricKl))
      mode_ = Mode::kStandard;
    runs_.first = {};
    runs_.stride = {};
    runs_.gathered = nullptr;

    // The usual case: packed arrays of one type and form.
    int32_t storage = pairs.p.mean.type;
    const auto packed = static_cast<ptrdiff_t>(length * bytes_of(storage));
    bool in_place = pairs.p.form == form_ && pairs.q.form == form_ && rows * length >= N;
    bool flat = true;
    bool scattered = false;
    each_input([&](Stream stream, const Rows& input) GAUSSKL_INLINE {
      runs_.stride[stream] = input.stride;
      in_place &= input.type == storage && input.is_evenly_spaced() && input.has_packed_rows() &&
                  storage == (sizeof(T) == 8 ? GAUSSKL_FLOAT64 : storage);
      flat &= rows == 1 || input.stride == packed;
      scattered |= input.indices != nullptr || (!input.is_fixed() && input.stride != packed);
    });

    // Short rows run as one stream, unless copying them together would cost more than it saves.
    if (is_ragged<T>(length)) {
      by_rows_ = scattered && length > 2 * N;
    } else {
      by_rows_ = length > (scattered || (!flat && rows <= kMostRows) ? N : 3 * N);
    }
    const bool past_cache = pairs.count * pairs.dim() > kElementsInCache;
    rows_per_tile_ = rows;
    if (rows * length > kTileSize<T>) {
      rows_per_tile_ = kTileSize<T> / length;
      // Memory idles while a tile's short rows are summed, so tiles shrink when it is the limit.
      if (past_cache && !by_rows_) {
        rows_per_tile_ = std::min(rows_per_tile_, std::max(2 * N, kTileSize<T> / 8 / length));
      }
      if (rows_per_tile_ > N) rows_per_tile_ -= rows_per_tile_ % N;
    }
    if (by_rows_) rows_per_tile_ = std::min(rows_per_tile_, kMostRows);
    if (HWY_UNLIKELY(!in_place || !flat)) storage = plan_staging(rows, in_place);
    loop_ = past_cache && (flat || !scattered) ? choose_term_loop<T, true>(form_, mode_, storage)
                                               : choose_term_loop<T, false>(form_, mode_, storage);
    element_bytes_ = bytes_of(storage);
    runs_.length = by_rows_ ? length : kFlatRun;
    for (size_t stream = 0; stream < kStreamCount && !by_rows_; ++stream) {
      const bool used = stream < kMeanQ || (stream < kWeightQ ? mode_ != Mode::kStandard
                                                              : runs_.first[stream] != nullptr);
      runs_.stride[stream] = static_cast<ptrdiff_t>(used ? kFlatRun * element_bytes_ : 0);
    }
  }

  [[nodiscard]] T* terms() { return terms_; }

  // Fills terms() for the rows of one tile, at `destination` if that is not null. Returns false if
  // an element is invalid; its term is NaN.
  HWY_INLINE bool compute(Range rows, T* destination = nullptr) {
    terms_ = destination != nullptr ? destination : own_terms_;
    each_input([&](Stream stream, const Rows& input) GAUSSKL_INLINE {
      if (HWY_LIKELY(tile_of_[stream] == nullptr)) {
        runs_.first[stream] = input.row(rows.begin) + columns_.begin * element_bytes_;
      } else if (!input.is_fixed()) {
        stage(stream, rows);
      }
    });
    const size_t count = rows.size() * columns_.size();
    if (HWY_UNLIKELY(runs_.gathered != nullptr)) list_addresses(rows);
    runs_.count = by_rows_ ? rows.size() : std::max<size_t>(1, count / kFlatRun);
    runs_.last_length = std::max(count, N) - (runs_.count - 1) * runs_.length;
    const unsigned doubted = loop_(runs_, terms_, lane_sums_, doubted_);
    return HWY_LIKELY((doubted & ((1U << std::min(count, N)) - 1)) == 0) || repair(rows);
  }

  // Sums each row of the terms just computed.
  HWY_INLINE void sum_terms(size_t rows, T* out) {
    const size_t length = columns_.size();
    if (length <= N) return sum_rows(terms_, rows, length, out);
    // Up to three whole vectors, both ways add in the same order.
    if (by_rows_ && !is_ragged<T>(length)) return sum_rows(lane_sums_, rows, N, out);
    sum_medium_rows<kRaggedVectors>(terms_, rows, length, out);
  }

  // The rows that the next tile should take: a last tile shorter than a vector starts early.
  [[nodiscard]] HWY_INLINE Range next_tile(size_t row, size_t end) const {
    size_t stop = std::min(end, row + rows_per_tile_);
    if (stop < end && (end - stop) * columns_.size() < N) stop -= N;
    return {row, stop};
  }

 private:
  static constexpr size_t N = kLanes<T>;
  static constexpr size_t kInputs = 4;
  // Rows that are not runs of their own are cut into these, so that a doubt is soon traced.
  static constexpr size_t kFlatRun = 16 * N;
  static constexpr size_t kElementsInCache = 1 << 20;
  static constexpr size_t kMostRows = 64;  // where the loop goes row by row

  [[nodiscard]] HWY_INLINE const Batch& batch_of(Stream stream) const {
    return stream <= kSpreadP ? pairs_.p : pairs_.q;
  }
  [[nodiscard]] HWY_INLINE const Rows& input_of(Stream stream) const {
    return stream == kMeanP || stream == kMeanQ ? batch_of(stream).mean : batch_of(stream).spread;
  }
  [[nodiscard]] bool converts(Stream stream) const {
    return (stream == kSpreadP || stream == kSpreadQ) && batch_of(stream).form != form_;
  }

  template <class Body>
  HWY_INLINE void each_input(Body body) const {
    body(kMeanP, pairs_.p.mean);
    body(kSpreadP, pairs_.p.spread);
    if (mode_ == Mode::kStandard) return;
    body(kMeanQ, pairs_.q.mean);
    body(kSpreadQ, pairs_.q.spread);
  }

  // Decides what to stage, and does the work that all rows share. Returns the loop's storage type.
  HWY_NOINLINE int32_t plan_staging(size_t rows, bool in_place) {
    const size_t length = columns_.size();
    const bool shares_q = rows > 2 && pairs_.q.spread.is_fixed();
    const bool hoists_parts = shares_q && pairs_.p.spread.is_fixed();
    const bool hoists_weights =
        hoists_parts || (shares_q && mode_ == Mode::kPlain && form_info(form_).logarithmic);
    if (hoists_parts && mode_ == Mode::kStandard) mode_ = Mode::kPlain;
    if (length == N) {
      by_rows_ = true;
      rows_per_tile_ = std::min(rows_per_tile_, kMostRows);
    }
    const int32_t storage =
        in_place && by_rows_ && !hoists_weights ? pairs_.p.mean.type : kTypeOf<T>;
    const auto packed = static_cast<ptrdiff_t>(length * bytes_of(storage));
    const Range fixed_rows{0, by_rows_ ? 1 : rows_per_tile_};

    size_t tiles_used = 0;
    each_input([&](Stream stream, const Rows& input) HWY_ATTR {
      const bool hoisted = stream == kSpreadQ ? hoists_weights : stream == kSpreadP && hoists_parts;
      const bool readable = input.type == storage && (input.indices == nullptr || by_rows_) &&
                            input.has_packed_rows() && !input.grouped && rows * length >= N &&
                            (by_rows_ || rows == 1 || input.stride == packed);
      if (readable && !hoisted && !converts(stream)) {
        if (input.indices != nullptr) runs_.gathered = gathered_.of_run;
        return;
      }
      tile_of_[stream] = staging_[tiles_used++];
      runs_.first[stream] = reinterpret_cast<const std::byte*>(tile_of_[stream]);
      runs_.stride[stream] = input.is_fixed() ? 0 : packed;
      if (input.is_fixed()) stage(stream, fixed_rows);
    });

    const size_t fixed_count = fixed_rows.size() * length;
    if (hoists_parts) {
      hoist_parts(form_, (pairs_.divergence == Divergence::kSymmetricKl), tile_of_[kSpreadP],
                  tile_of_[kSpreadQ], fixed_count);
      runs_.first[kWeightQ] = runs_.first[kSpreadQ];
      mode_ = Mode::kHoisted;
    } else if (hoists_weights && tiles_used + (runs_.gathered != nullptr ? 1 : 0) < kInputs) {
      hoist_weights(form_, tile_of_[kSpreadQ], fixed_count, staging_[tiles_used]);
      runs_.first[kWeightQ] = reinterpret_cast<const std::byte*>(staging_[tiles_used]);
      mode_ = Mode::kWeighted;
    }
    return storage;
  }

  HWY_INLINE void stage(Stream stream, Range rows) {
    stage_rows(input_of(stream), rows, columns_, tile_of_[stream]);
    if (converts(stream)) {
      to_variances(batch_of(stream).form, tile_of_[stream], rows.size() * columns_.size());
    }
  }

  [[nodiscard]] Addresses addresses_of(size_t run) const {
    Addresses at = runs_.first;
    for (size_t stream = 0; stream < kStreamCount; ++stream)
      at[stream] += static_cast<ptrdiff_t>(run) * runs_.stride[stream];
    return at;
  }

  HWY_NOINLINE void list_addresses(Range rows) {
    for (size_t run = 0; run < rows.size(); ++run) gathered_.of_run[run] = runs_.first;
    each_input([&](Stream stream, const Rows& given) GAUSSKL_INLINE {
      // A copy, which the stores below cannot change.
      Rows input{.data = runs_.first[stream], .stride = runs_.stride[stream]};
      size_t row = 0;
      if (tile_of_[stream] == nullptr) {
        input = given;
        input.data += columns_.begin * element_bytes_;
        row = rows.begin;
      }
      for (size_t run = 0; run < rows.size(); ++run) {
        prefetch(gathered_.of_run[run][stream] = input.row(row + run), 0);
      }
    });
  }

  // Gives each doubted term to the careful code.
  HWY_NOINLINE bool repair(Range rows) {
    const size_t length = columns_.size();
    bool valid = true;
    for (size_t run = 0; run < runs_.count; ++run) {
      if (doubted_[run] == 0) continue;
      const size_t start = run * runs_.length;
      const size_t size = run + 1 < runs_.count ? runs_.length : rows.size() * length - start;
      each_doubted(runs_.gathered != nullptr ? gathered_.of_run[run] : addresses_of(run), size,
                   [&](size_t i) {
                     const size_t place = start + i;
                     const T term = careful_term<T>(pairs_, rows.begin + place / length,
                                                    columns_.begin + place % length);
                     write(term, terms_, place);
                     valid &= !std::isnan(term);
                   });
      if (!by_rows_) continue;
      const auto term = [&](size_t i)
                            GAUSSKL_INLINE { return hn::LoadU(Tag<T>(), terms_ + start + i); };
      hn::Store(lane_sums<T>(length, term, [](auto...) GAUSSKL_INLINE {}), Tag<T>(),
                lane_sums_ + run * N);
    }
    return valid;
  }

  // Runs the loop again with each vector as a run, so that a doubted lane is one element.
  template <class Found>
  HWY_INLINE void each_doubted(const Addresses& at, size_t size, Found found) const {
    alignas(kCacheLine) T unused[2][kFlatRun];
    Doubted doubted[kFlatRun / N];
    for (size_t done = 0; done < size;) {
      // The loop reads whole vectors, so a last, short one starts early.
      const size_t start = std::min(done, std::max(size, N) - N);
      Runs vectors{at, {}, nullptr, std::clamp<size_t>((size - start) / N, 1, kFlatRun / N), N, N};
      for (size_t stream = 0; stream < kStreamCount; ++stream) {
        if (at[stream] == nullptr) continue;
        vectors.first[stream] += start * element_bytes_;
        vectors.stride[stream] = static_cast<ptrdiff_t>(N * element_bytes_);
      }
      loop_(vectors, unused[0], unused[1], doubted);
      for (size_t vector = 0; vector < vectors.count; ++vector) {
        for (unsigned lanes = doubted[vector]; lanes != 0; lanes &= lanes - 1) {
          const size_t i = start + vector * N + static_cast<size_t>(std::countr_zero(lanes));
          if (i >= done && i < size) found(i);
        }
      }
      done = start + vectors.count * N;
    }
  }

  const Pairs& pairs_;
  Range columns_;
  size_t rows_per_tile_;
  size_t element_bytes_;
  int32_t form_;
  Mode mode_;
  bool by_rows_;
  TermLoop<T> loop_;
  Runs runs_;
  Doubted doubted_[kMostRows];
  std::array<T*, kInputs> tile_of_{};
  T* terms_;
  alignas(kCacheLine) T own_terms_[kTileSize<T> + kRowSumSlack<T>];
  alignas(kCacheLine) T lane_sums_[kMostRows * N];
  // An array that is gathered in place leaves a tile free, and the stack has no room to spare.
  union {
    alignas(kCacheLine) T staging_[kInputs][kTileSize<T> + N];
    struct {
      T in_use[kInputs - 1][kTileSize<T> + N];
      Addresses of_run[kMostRows];
    } gathered_;
  };
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
