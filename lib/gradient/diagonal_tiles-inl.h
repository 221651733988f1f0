// Gradients of diagonal pairs, one tile at a time.
#if defined(GAUSSKL_GRADIENT_DIAGONAL_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_GRADIENT_DIAGONAL_TILES_INL_H
#undef GAUSSKL_GRADIENT_DIAGONAL_TILES_INL_H
#else
#define GAUSSKL_GRADIENT_DIAGONAL_TILES_INL_H
#endif

#include "diagonal/tiles-inl.h"
#include "gradient/diagonal_loops-inl.h"
#include "gradient/diagonal_steps-inl.h"
#include "gradient/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

template <class T>
class GradientTiles {
 public:
  GradientTiles(const GradientJob& job, const Demand& demand)
      : job_(job),
        tiles_(job.pairs, demand),
        weights_(tiles_.take_tile()),
        marks_(tiles_.take_tile()),
        row_marks_(tiles_.take_tile()) {
    T* unwanted = nullptr;
    for (size_t i = 0; i < kInputCount; ++i) {
      if (!job.targets[i].wanted() && unwanted == nullptr) unwanted = tiles_.take_tile();
      results_[i] = job.targets[i].wanted() ? tiles_.take_tile() : unwanted;
    }
    with_loop_variant<T>(job.pairs, tiles_.plan().form,
                         [&]<class D, class Form>(D, Form, auto standard, auto converts)
                             GAUSSKL_INLINE {
                               loop_ = gradient_loop<D, Form, standard, converts, T>;
                               padded_loop_ = padded_gradient_loop<D, Form, standard, converts, T>;
                               points_loop_ = guarded_gradient_loop<D, Form, false, T>;
                               marked_loop_ = guarded_gradient_loop<D, Form, true, T>;
                             });
  }

  static size_t own_tiles(const GradientJob& job) {
    const auto wanted = static_cast<size_t>(std::ranges::count_if(job.targets, &Target::wanted));
    return 3 + std::min<size_t>(wanted + 1, kInputCount);
  }

  // Returns whether it met a weight that is not finite.
  bool run(Range rows, Report& report) {
    const size_t dim = job_.pairs.dim();
    for (size_t row = rows.begin; row < rows.end;) {
      const Range block = tiles_.next_rows(row, rows.end);
      bool is_marked = false;
      bool has_invalid = false;
      for (size_t column = 0; column < dim;) {
        const Range part = tiles_.next_columns(column, dim);
        load(block, part);
        if (HWY_UNLIKELY(has_invalid || !compute_unmarked(block, part, report))) {
          if (!std::exchange(is_marked, true)) {
            const size_t before = report.invalid_count;
            mark_pairs(job_.pairs, block, {0, dim}, row_marks_);
            report_nan_rows(job_.pairs, block, {0, dim}, row_marks_, report);
            has_invalid = report.invalid_count != before;
            // Sums need no undoing: such a tile is one row, which adds only zeros and NaN.
            if (has_invalid && std::exchange(column, 0) != 0) continue;
          }
          compute_guarded(marked_loop_, spread_marks(block));
        }
        deliver(block, part);
        column = part.end;
      }
      row = block.end;
    }
    return odd_weight_;
  }

 private:
  enum class Padding : uint8_t { kNone, kNaN, kPoints };
  using GuardedLoop = GradientFindings (*)(const Pairs&, const GuardedGradientRun&);

  HWY_INLINE void load(Range rows, Range columns) {
    tiles_.load(rows, columns);
    columns_ = columns.size();
    const Rows& upstream = job_.upstream;
    if (upstream.is_constant()) {
      if (!std::exchange(has_weights_, true))
        stage_rows(upstream, {0, tiles_.plan().tile_rows}, {0, tiles_.plan().tile_columns},
                   weights_);
      weight_runs_ = {tiles_.packed(weights_).first, 0};
    } else if (job_.per_term || job_.pairs.dim() == 1) {
      weight_runs_ = tiles_.lies_in_runs(upstream) ? tiles_.in_place(upstream)
                                                   : tiles_.copy_in(upstream, weights_);
    } else {
      weight_runs_ = spread_rows(upstream, rows, weights_);
    }
    for (size_t i = 0; i < kInputCount; ++i) {
      const Target& target = job_.targets[i];
      is_direct_[i] = target.wanted() && target.sums == nullptr && tiles_.lies_in_runs(target.rows);
      out_runs_[i] = is_direct_[i] ? tiles_.in_place(target.rows) : tiles_.packed(results_[i]);
    }
  }

  HWY_INLINE void locate(size_t run, GradientRun& at) const {
    repeat<kInputCount>([&](size_t i) GAUSSKL_INLINE {
      at.compared[i] = tiles_.runs().streams[i].at(run);
      at.slopes[i] = tiles_.slopes(i).at(run);
      at.out[i] = out_runs_[i].at(run);
    });
    at.weights = weight_runs_.at(run);
    at.length = tiles_.runs().length;
  }

  // Returns false if anything is doubted.
  HWY_INLINE bool compute() const {
    GradientRun at;
    for (size_t run = 0; run < tiles_.runs().count; ++run) {
      locate(run, at);
      if (!loop_(at)) return false;
    }
    return true;
  }

  // Returns false if the tile needs every element to be marked.
  HWY_INLINE bool compute_unmarked(Range rows, Range columns, Report& report) {
    const bool is_calm = padding_ == Padding::kNone && !last_.has_points && !last_.has_others;
    if (HWY_LIKELY(is_calm && compute())) return true;
    if (tiles_to_pass_ > 0) {
      --tiles_to_pass_;
    } else if (compute_padded(rows, columns, report)) {
      last_ = {};
      return true;
    } else {
      // Data that is untidy in other ways pays for few such attempts.
      padding_ = Padding::kNone;
      tiles_to_pass_ = (size_t{1} << 2 * std::min<size_t>(++misses_, 3)) - 1;
    }
    if (!last_.has_others) compute_guarded(points_loop_, {});
    return !last_.has_others;
  }

  // Returns false unless the tile is tidy but for padding: rows of NaN, or equal points.
  HWY_NOINLINE bool compute_padded(Range rows, Range columns, Report& report) {
    const bool has_marks =
        padding_ != Padding::kPoints && columns.size() == job_.pairs.dim() && mark_padding(rows);
    if (!has_marks && padding_ == Padding::kNaN) return compute();
    const Stream marks = has_marks ? spread_marks(rows) : Stream{};
    padding_ = has_marks ? Padding::kNaN : Padding::kNone;
    for (size_t run = 0; run < tiles_.runs().count; ++run) {
      GuardedGradientRun at;
      locate(run, at);
      at.marks = marks.at(run);
      for (const Input input : {kSpreadP, kSpreadQ})
        at.given[input] = is_read(input) ? tiles_.given(run, input) : nullptr;
      const PaddingFindings findings = padded_loop_(job_.pairs, at);
      if (!findings.is_trusted) return false;
      if (findings.has_equal_points) padding_ = Padding::kPoints;
    }
    if (padding_ != Padding::kNone) misses_ = 0;
    if (has_marks) report_nan_rows(job_.pairs, rows, columns, row_marks_, report);
    return true;
  }

  [[nodiscard]] bool is_read(size_t input) const {
    return tiles_.plan().sources[input] != Source::kUnread;
  }

  // Marks at least the rows that start with NaN, and returns whether there are any.
  HWY_INLINE bool mark_padding(Range rows) {
    const size_t dim = job_.pairs.dim();
    const Walk walk = tiles_.plan().walk;
    if (walk == Walk::kColumns) {
      mark_pairs(job_.pairs, rows, {0, dim}, row_marks_);
    } else {
      std::array<Stream, kInputCount> inputs;
      for (size_t i = 0; i < kInputCount; ++i) {
        const size_t input = is_read(i) ? i : size_t{kMeanP};
        const std::byte* first = tiles_.given(0, input);
        inputs[i] = {first, walk == Walk::kFlat ? static_cast<ptrdiff_t>(dim * sizeof(T))
                                                : tiles_.given(1, input) - first};
      }
      const auto mark = [&inputs, marks = row_marks_](auto d, size_t row) GAUSSKL_INLINE {
        const auto size = [&](Input input) GAUSSKL_INLINE {
          return hn::Abs(HWY_NAMESPACE::load<T>(d, inputs[input].at(row)));
        };
        hn::StoreU((size(kMeanP) + size(kSpreadP)) + (size(kMeanQ) + size(kSpreadQ)), d,
                   marks + row);
      };
      if (dim == 1) {
        each_vector<T>(tiles_.runs().length,
                       [&](size_t row) GAUSSKL_INLINE { mark(Tag<T>(), row); });
      } else {
        for (size_t row = 0; row < rows.size(); ++row) mark(hn::CappedTag<T, 1>(), row);
      }
    }
    return std::any_of(row_marks_, row_marks_ + rows.size(),
                       [](T mark) { return std::isnan(mark); });
  }

  // Gives each element its row's mark.
  HWY_INLINE Stream spread_marks(Range rows) {
    return spread_rows(rows_from<const std::byte>(rows.begin, row_marks_, 1), rows, marks_);
  }

  HWY_NOINLINE Stream spread_rows(const Rows& array, Range rows, T* tile) {
    if (array.type != kTypeOf<T> || !array.is_evenly_spaced() || columns_ == 1 ||
        tiles_.plan().walk == Walk::kColumns)
      return tiles_.copy_in(along_rows(array, repeated_), tile);
    spread_over_rows(array.row(rows.begin), array.stride, rows.size(), columns_, tile);
    return tiles_.packed(tile);
  }

  HWY_NOINLINE void compute_guarded(GuardedLoop loop, Stream marks) {
    last_ = {};
    for (size_t run = 0; run < tiles_.runs().count; ++run) {
      GuardedGradientRun at;
      locate(run, at);
      at.marks = marks.at(run);
      for (size_t i = 0; i < kInputCount; ++i) {
        at.given[i] = tiles_.given(run, i);
        at.compared[i] = tiles_.compared(run, i, at.given[i]);
      }
      const GradientFindings findings = loop(job_.pairs, at);
      last_.has_points |= findings.has_points;
      last_.has_others |= findings.has_others;
      odd_weight_ |= findings.odd_weight;
    }
  }

  HWY_INLINE void deliver(Range rows, Range columns) {
    for (size_t i = 0; i < kInputCount; ++i) {
      const Target& target = job_.targets[i];
      if (!target.wanted() || is_direct_[i]) continue;
      if (target.sums == nullptr) {
        tiles_.copy_out(results_[i], target.rows);
      } else {
        add_rows(results_[i], rows.size(), columns.size(), target.sums + columns.begin);
      }
    }
  }

  const GradientJob& job_;
  Tiles<T, kGradientArenaBytes> tiles_;
  T* weights_;
  T* marks_;  // of each element's pair
  T* row_marks_;
  std::array<T*, kInputCount> results_;
  std::array<bool, kInputCount> is_direct_;
  Stream weight_runs_;
  std::array<Stream, kInputCount> out_runs_;
  gausskl_strides repeated_;
  bool (*loop_)(const GradientRun&);
  PaddingFindings (*padded_loop_)(const Pairs&, const GuardedGradientRun&);
  GuardedLoop points_loop_;
  GuardedLoop marked_loop_;
  size_t columns_ = 0;  // of the tile
  bool has_weights_ = false;
  Padding padding_ = Padding::kNone;  // that the next tile is likely to have
  size_t misses_ = 0;                 // of the padded loop, in a row
  size_t tiles_to_pass_ = 0;          // before it is tried again
  GradientFindings last_;             // of the last tile, which the next is likely to resemble
  bool odd_weight_ = false;
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
