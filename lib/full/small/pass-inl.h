// Brings batches of any layout and storage to the unrolled kernels, with a pair in each lane.
#if defined(GAUSSKL_FULL_SMALL_PASS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_FULL_SMALL_PASS_INL_H
#undef GAUSSKL_FULL_SMALL_PASS_INL_H
#else
#define GAUSSKL_FULL_SMALL_PASS_INL_H
#endif

#include "diagonal/forms-inl.h"
#include "full/load-inl.h"
#include "full/small/fixed-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE::small {

inline bool needs_converting(const Batch& batch) {
  return !batch.is_full() && batch.form != GAUSSKL_VARIANCE;
}

// Feeds a fixed kernel. Arrays that it cannot read in place are staged.
template <class T>
class FixedRunner {
 public:
  HWY_INLINE FixedRunner(FixedKernel<T> kernel, const Batch& other, const Batch& base)
      : kernel_(kernel), other_(other), base_(base) {}

  HWY_INLINE bool run(const DirectedPairs& pairs, T* out) {
    const Range rows = pairs.rows;
    if (rows.size() < N || (pairs.set != nullptr && 4 * pairs.wanted() < rows.size())) {
      each_group<N>(
          rows, [&](size_t row) { return pairs.wants(row); },
          [&](const Group<N>& group) HWY_ATTR { run_alone(group, rows.begin, out); });
      return is_vouched_;
    }
    for (size_t row = rows.begin; row < rows.end;) {
      // The last group may overlap the one before.
      row = std::min(row, rows.end - N);
      Group<N> group{{}, N, true};
      for (size_t lane = 0; lane < N; ++lane) group.rows[lane] = row + lane;
      const size_t count = aim(group, rows.end - row);
      is_vouched_ &= kernel_(feeds_, count, out + (row - rows.begin));
      row += count;
    }
    return is_vouched_;
  }

 private:
  static constexpr size_t N = kLanes<T>;
  static constexpr size_t kStagedVectors = 72;
  static_assert(kStagedVectors >= kLargestFixedDim * (kLargestFixedDim + 1));

  HWY_NOINLINE void run_alone(const Group<N>& group, size_t first_row, T* out) {
    alignas(kCacheLine) T lanes[N];
    is_vouched_ &= kernel_(feeds_, aim(group, N), lanes);
    for (size_t i = 0; i < group.count; ++i) write(lanes[i], out, group.rows[i] - first_row);
  }

  // Points the feeds at `group`, and returns how many of `most` rows they can serve from there.
  HWY_NOINLINE size_t aim(const Group<N>& group, size_t most) {
    const size_t dim = base_.dim;
    const size_t room = kStagedVectors / (dim * (dim + 1)) * N;
    const auto side = [&](const Batch& batch, SideFeeds& feeds, T* staged) GAUSSKL_INLINE {
      const bool by_columns = is_transposed(batch.spread);
      const int32_t form = needs_converting(batch) ? batch.form : GAUSSKL_VARIANCE;
      aim_at(feeds.mean, batch.mean, dim, GAUSSKL_VARIANCE, group, most, room, staged);
      aim_at(feeds.spread, by_columns ? as_stored(batch.spread) : batch.spread,
             batch.spread_length(), form, group, most, room, staged + room * dim + N);
      feeds.storage = batch.spread.type;
      feeds.transposed = by_columns != (batch.info().factor == Factor::upper);
      feeds.prefetches = is_past_cache(batch);
    };
    side(other_, feeds_.other, staged_[0]);
    side(base_, feeds_.base, staged_[1]);
    feeds_.are_variances_exact = !needs_converting(base_);
    return most;
  }

  // Staged elements are turned from `form` into variances. There is `room` for that many rows.
  HWY_NOINLINE void aim_at(Feed& feed, const Rows& array, size_t length, int32_t form,
                           const Group<N>& group, size_t& most, size_t room, T* staged) const {
    const size_t row = group.rows[0];
    const size_t dim = base_.dim;
    if (group.consecutive && form == GAUSSKL_VARIANCE && array.type == kTypeOf<T>) {
      if (array.is_plain(length)) return void(feed = {array.row(row)});
      const size_t reach = array.evenly_spaced_until(row) - row;
      if (array.has_packed_columns() && array.step() != 0 && reach >= N) {
        most = std::min(most, reach);
        feed = {array.row(row), array.step(), array.offset(dim), array.stride};
        return;
      }
    }
    feed = {reinterpret_cast<const std::byte*>(staged)};
    size_t count = N;
    if (group.consecutive && array.has_packed_rows() && !array.is_fixed() &&
        (room > 2 * N || array.is_plain(length))) {
      count = most = std::min(most, room);
      stage_rows(array, {row, row + count}, {0, length}, staged);
    } else {
      load_lanes(array, group, length, staged);
      feed.element = sizeof(Vec<T>);
      feed.line = feed.element * static_cast<ptrdiff_t>(dim);
      if (!array.is_fixed()) most = N;
    }
    if (form != GAUSSKL_VARIANCE) to_variances(form, staged, count * length);
  }

  // Each array has a vector of slack.
  alignas(kCacheLine) T staged_[2][(kStagedVectors + 2) * N];
  Feeds feeds_;
  FixedKernel<T> kernel_;
  const Batch& other_;
  const Batch& base_;
  bool is_vouched_ = true;
};

template <class T>
HWY_NOINLINE bool fixed_pass(FixedKernel<T> kernel, const DirectedPairs& pairs, const Batch& other,
                             const Batch& base, T* out) {
  return FixedRunner<T>(kernel, other, base).run(pairs, out);
}

inline constexpr size_t kLeastSharedDim = 5;

// The larger dims share their code, and go through memory.
template <class T>
class SharedRunner {
  using L = Layout<Tag<T>, 0>;
  using V = Vec<T>;
  static constexpr size_t N = L::N;

  template <class Steps>
  static HWY_NOINLINE Comparison<V> shared_spreads(L l, Sides<L> sides, bool exact) {
    return Sweep<Steps, L>(l, sides, exact).run();
  }
  template <class Method>
  static HWY_NOINLINE V shared_means(L l, Sides<L> sides) {
    return means_part<Method>(l, sides);
  }

 public:
  struct Parts {
    Comparison<V> (*spreads)(L, Sides<L>, bool);
    V (*means)(L, Sides<L>);
    bool means_come_first;
  };
  template <class Method>
  static constexpr Parts kParts{shared_spreads<typename Method::template Steps<L>>,
                                shared_means<Method>, kMeansComeFirst<Method, L>};

  static HWY_NOINLINE bool run(const Parts& parts, const DirectedPairs& pairs, const Batch& other,
                               const Batch& base, T* out) {
    const L l{pairs.dim()};
    typename Sides<L>::Memory memory;
    const Sides<L> sides(memory);
    Comparison<V> spreads{};
    bool is_known = false;
    V total = splat<V>(0);
    bool looks_symmetric = true;
    each_group<N>(
        pairs.rows, [&](size_t row) { return pairs.wants(row); },
        [&](const Group<N>& group) GAUSSKL_INLINE {
          if (!is_known || parts.means_come_first)
            load_spread(l, sides.other(), other, group, pairs.rows.end, looks_symmetric);
          if (!is_known) load_spread(l, sides.base(), base, group, pairs.rows.end, looks_symmetric);
          load_lanes(other.mean, group, l.dim(), elements(&sides.other().mean(0)));
          load_lanes(base.mean, group, l.dim(), elements(&sides.base().mean(0)));
          V means = parts.means_come_first ? parts.means(l, sides) : splat<V>(0);
          if (!is_known) spreads = parts.spreads(l, sides, !needs_converting(base));
          if (!parts.means_come_first) means = parts.means(l, sides);
          is_known = other.spread.is_fixed() && base.spread.is_fixed();
          Comparison<V> whole = spreads;
          whole.twice.sum += means;
          const V results = if_accurate(whole, l.dim());
          total += results;
          if (group.consecutive)
            return hn::StoreU(results, Tag<T>(), out + (group.rows[0] - pairs.rows.begin));
          for (size_t i = 0; i < group.count; ++i)
            write(read<T>(&results, i), out, group.rows[i] - pairs.rows.begin);
        });
    return hn::AllFalse(Tag<T>(), hn::IsNaN(total));
  }

 private:
  static HWY_INLINE T* elements(V* vectors) { return reinterpret_cast<T*>(vectors); }

  // Where each element of a matrix of each dim lies among a side's cells.
  static constexpr auto kPlaces = [] {
    std::array<std::array<uint8_t, kLargestSmallDim * kLargestSmallDim>,
               kLargestSmallDim + 1 - kLeastSharedDim>
        places{};
    for (size_t dim = kLeastSharedDim; dim <= kLargestSmallDim; ++dim) {
      for (size_t j = 0; j < dim * dim; ++j)
        places[dim - kLeastSharedDim][j] = static_cast<uint8_t>(Side<L>::place(j / dim, j % dim));
    }
    return places;
  }();

  // Stores each pair of entries once, and returns whether they were all equal.
  template <size_t kDim>
  static HWY_NOINLINE bool read_symmetric(Side<L> side, const T* first) {
    V strays = splat<V>(0);
    transpose_packed<kDim * kDim>(first, [&](size_t element, V entry) GAUSSKL_INLINE {
      const size_t i = element / kDim;
      const size_t j = element % kDim;
      if (j >= i) {
        side.lower(j, i) = entry;
      } else {
        strays = hn::Or(strays, hn::Xor(entry, side.lower(i, j)));
      }
      if (element % N == N - 1) L::fence();
    });
    return has_no_bits(strays);
  }

  // Once a matrix is not exactly symmetric, the rest are unlikely to be.
  static HWY_NOINLINE void load_spread(L l, Side<L> side, const Batch& batch, const Group<N>& group,
                                       size_t end, bool& looks_symmetric) {
    const size_t dim = l.dim();
    if (!batch.is_full()) {
      T* const variances = elements(&side.reciprocal(0));
      load_lanes(batch.spread, group, dim, variances);
      if (needs_converting(batch)) to_variances(batch.form, variances, dim * N);
      return l.each_dimension([&](size_t i)
                                  GAUSSKL_INLINE { side.diagonal(i) = side.reciprocal(i); });
    }
    const Factor factor = batch.info().factor;
    if constexpr (kLargestFixedDim >= kLongestRun) {
      if (looks_symmetric && dim > kLargestFixedDim && factor == Factor::none &&
          group.consecutive && batch.spread.type == kTypeOf<T> &&
          batch.spread.is_plain(dim * dim)) {
        const T* first = reinterpret_cast<const T*>(batch.spread.row(group.rows[0]));
        looks_symmetric = with_index<kLargestFixedDim + 1, kLargestSmallDim>(
            dim, [&](auto size) GAUSSKL_INLINE { return read_symmetric<size>(side, first); });
        if (looks_symmetric) return fetch_next_group(batch, group, end);
      }
    }
    const bool by_columns = is_transposed(batch.spread);
    const uint8_t* places = kPlaces[dim - kLeastSharedDim].data();
    if (by_columns) {
      load_lanes(as_stored(batch.spread), group, dim * dim, elements(side.cells()), places);
    } else {
      load_lanes(batch.spread, group, dim * dim, elements(side.cells()), places);
    }
    fetch_next_group(batch, group, end);
    if (by_columns != (factor == Factor::upper)) swap_triangles(l, side);
    if (factor != Factor::none) return check<Kind::kFactor>(l, side, batch.spread.type);
    check<Kind::kSymmetric>(l, side, batch.spread.type);
  }
};

// A fixed kernel would have to stage these matrices, or would factor the same two over and over.
template <class T>
bool suits_shared_runner(const DirectedPairs& pairs) {
  const auto needs_staging = [](const Batch& batch) {
    const Rows spread = is_transposed(batch.spread) ? as_stored(batch.spread) : batch.spread;
    return batch.is_full() && !spread.is_fixed() &&
           (spread.type != kTypeOf<T> ||
            !(spread.is_plain(batch.spread_length()) || spread.has_packed_columns()));
  };
  return pairs.dim() >= kLeastSharedDim &&
         (needs_staging(pairs.p) || needs_staging(pairs.q) ||
          (pairs.p.spread.is_fixed() && pairs.q.spread.is_fixed()));
}

template <class T>
bool pass(const DirectedPairs& pairs, T* out) {
  return with_method(pairing_of(pairs.p.form, pairs.q.form),
                     [&]<class Method>(Method) GAUSSKL_INLINE {
                       const Batch& other = Method::kBaseIsP ? pairs.q : pairs.p;
                       const Batch& base = Method::kBaseIsP ? pairs.p : pairs.q;
                       if (pairs.dim() > kLargestFixedDim || suits_shared_runner<T>(pairs))
                         return SharedRunner<T>::run(SharedRunner<T>::template kParts<Method>,
                                                     pairs, other, base, out);
                       const FixedKernel<T> kernel = with_index<1, kLargestFixedDim>(
                           pairs.dim(), [](auto dim) { return &fixed_kernel<Method, T, dim>; });
                       return fixed_pass(kernel, pairs, other, base, out);
                     });
}

}  // namespace gausskl::impl::HWY_NAMESPACE::small
HWY_AFTER_NAMESPACE();

#endif
