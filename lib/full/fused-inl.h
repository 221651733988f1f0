// The smallest dims, at which a group of pairs stays in registers from its inputs to its results.
#if defined(GAUSSKL_FULL_FUSED_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_FULL_FUSED_INL_H
#undef GAUSSKL_FULL_FUSED_INL_H
#else
#define GAUSSKL_FULL_FUSED_INL_H
#endif

#include "full/direction.h"
#include "full/kernels.h"
#include "full/load-inl.h"
#include "full/methods-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// Calls body(Constant<dim>), for a dim from kLeast to kMost.
template <size_t kLeast, size_t kMost, class Body>
HWY_INLINE auto with_dim(size_t dim, Body body) {
  if constexpr (kMost > kLeast) {
    if (dim < kMost) return with_dim<kLeast, kMost - 1>(dim, body);
  }
  return body(Constant<kMost>());
}

// Where a kernel finds one array's rows, a vector's worth at a time. Distances are in bytes.
struct Feed {
  enum Layout : uint8_t {
    kRows,       // one after another
    kFloatRows,  // the same, but to be widened to double
    kColumns     // each element's values side by side
  };
  const std::byte* data;
  ptrdiff_t advance;  // from one row to the next
  ptrdiff_t element;  // for kColumns
  ptrdiff_t line;
  Layout layout;
  bool transposed;
  bool prefetches = false;
};

struct SideFeeds {
  Feed mean;
  Feed spread;
};

template <size_t kLines, size_t kLength, class G, class T>
HWY_INLINE void read_feed(G /*g*/, const Feed& feed, ptrdiff_t row, T* out) {
  const typename G::Tag d;
  const std::byte* first = feed.data + row * feed.advance;
  if (HWY_UNLIKELY(feed.prefetches)) {
    // Transposing reads many rows at once, which the hardware does not see coming.
    constexpr size_t kBytes = kLines * kLength * G::N * sizeof(T);
    loop<false>(0, kBytes, kCacheLine, [&](size_t line) GAUSSKL_INLINE {
      prefetch(first, std::max<size_t>(kBytes, 2048) + line);
    });
  }
  if (HWY_LIKELY(feed.layout == Feed::kRows))
    return transpose_packed<T, kLines * kLength>(d, reinterpret_cast<const T*>(first), out);
  if constexpr (std::is_same_v<T, double>) {
    if (feed.layout == Feed::kFloatRows)
      return transpose_packed<float, kLines * kLength>(d, reinterpret_cast<const float*>(first),
                                                       out);
  }
  repeat<kLines>([&](size_t i) GAUSSKL_INLINE {
    const std::byte* at = first + static_cast<ptrdiff_t>(i) * feed.line;
    repeat<kLength>([&](size_t k) GAUSSKL_INLINE {
      put(out + (i * kLength + k) * hn::MaxLanes(d), load<T>(d, at));
      at += feed.element;
    });
  });
}

template <bool kDiagonalSpread, class G, class T>
HWY_INLINE void read_spread(G g, const Feed& feed, ptrdiff_t row, T* side) {
  if constexpr (kDiagonalSpread) {
    read_feed<1, G::kCapacity>(g, feed, row, g.at(side, kDiagonal, 0));
  } else {
    read_feed<G::kCapacity, G::kCapacity>(g, feed, row, side);
    if (HWY_UNLIKELY(feed.transposed)) swap_triangles(g, side, T{1});
    copy_diagonal(g, side);
  }
}

struct Feeds {
  SideFeeds other;
  SideFeeds base;
  Spellings spellings;
};

template <class Method, class G>
HWY_INLINE Comparison<typename G::V> fused_group(G g, const Feeds& feeds, size_t first_row) {
  using T = typename G::T;
  const auto row = static_cast<ptrdiff_t>(first_row);
  alignas(kCacheLine) T base[G().side_size()];
  alignas(kCacheLine) T other[G().side_size()];
  read_spread<Method::kDiagonalQ && !Method::kBaseIsP>(g, feeds.base.spread, row, base);
  const auto of_base = Method::ready(g, base, feeds.spellings.base);
  read_spread<Method::kDiagonalQ && Method::kBaseIsP>(g, feeds.other.spread, row, other);
  const auto comparison = Method::compare(g, other, base, feeds.spellings, of_base);
  read_feed<1, G::kCapacity>(g, feeds.base.mean, row, g.at(base, kMean, 0));
  read_feed<1, G::kCapacity>(g, feeds.other.mean, row, g.at(other, kMean, 0));
  return with_means<Method>(g, other, base, comparison);
}

// A group is one long chain of dependent instructions, so its end runs beside the next one's start.
// There is at least one group of rows, and the last may overlap the one before.
template <class Method, class T, size_t kDim>
HWY_NOINLINE void fused_groups(const Feeds& HWY_RESTRICT feeds, size_t rows, T* HWY_RESTRICT out) {
  constexpr size_t N = kLanes<T>;
  Comparison<Vec<T>> earlier{};
  const auto finish = [&](size_t first) GAUSSKL_INLINE {
    hn::StoreU(if_accurate(earlier, kDim), Tag<T>(), out + first);
  };
  size_t row = 0;
  do {
    const auto latest =
        fused_group<Method>(AcrossLanes<Tag<T>, kDim>(), feeds, std::min(row, rows - N));
    if (HWY_LIKELY(row > 0)) finish(row - N);
    earlier = latest;
  } while ((row += N) < rows);
  finish(rows - N);
}

// The largest dim that is fused. Each costs code, so only the commonest pairing goes further.
template <class Method>
inline constexpr size_t kLargestFused = std::is_same_v<Method, MixedForms> ? 0 : kLargestFusedDim;
template <>
inline constexpr size_t kLargestFused<Covariances> = HWY_TARGET == HWY_SSE2 ? 4 : 8;

// Feeds a fused kernel. Arrays that it cannot read in place are staged, a group at a time.
template <class T>
class FusedRunner {
 public:
  using Kernel = void (*)(const Feeds&, size_t, T*);

  HWY_INLINE FusedRunner(Kernel kernel, const Batch& other, const Batch& base)
      : kernel_(kernel), other_(other), base_(base) {}

  // Results go from out[0].
  HWY_INLINE void run(const DirectedPairs& pairs, T* out) {
    const Range rows = pairs.rows;
    if (pairs.set != nullptr && 4 * pairs.wanted() < rows.size()) {
      return each_group<N>(
          rows, [&](size_t row) { return pairs.wants(row); },
          [&](const Group<N>& group) HWY_ATTR { run_alone(group, rows.begin, out); });
    }
    for (size_t row = rows.begin; row < rows.end;) {
      // The last group may overlap the one before.
      if (rows.size() >= N) row = std::min(row, rows.end - N);
      Group<N> group;
      group.count = std::min(N, rows.end - row);
      group.consecutive = group.count == N;
      for (size_t lane = 0; lane < N; ++lane)
        group.rows[lane] = row + (lane < group.count ? lane : 0);
      if (!group.consecutive) return run_alone(group, rows.begin, out);
      const size_t count = aim(group, rows.end - row);
      kernel_(feeds_, count, out + (row - rows.begin));
      row += count;
    }
  }

 private:
  static constexpr size_t N = kLanes<T>;
  static constexpr size_t kMostDim = kLargestFused<Covariances>;

  HWY_NOINLINE void run_alone(const Group<N>& group, size_t first_row, T* out) {
    alignas(kCacheLine) T lanes[N];
    kernel_(feeds_, aim(group, N), lanes);
    for (size_t i = 0; i < group.count; ++i) write(lanes[i], out, group.rows[i] - first_row);
  }

  // Points the feeds at `group`, and returns how many of `most` rows they can serve from there.
  HWY_NOINLINE size_t aim(const Group<N>& group, size_t most) {
    const auto side = [&](const Batch& batch, SideFeeds& feeds, T* room) GAUSSKL_INLINE {
      const size_t dim = batch.dim;
      const bool full = batch.is_full();
      const bool converts = !full && batch.form != GAUSSKL_VARIANCE;
      feeds.mean = feed_for(batch.mean, dim, dim, false, group, most, room);
      room += dim * N;
      feeds.spread =
          feed_for(batch.spread, dim, full ? dim * dim : dim, converts, group, most, room);
      feeds.spread.prefetches = feeds.mean.prefetches = feeds.spread.layout == Feed::kRows &&
                                                        feeds.mean.layout == Feed::kRows &&
                                                        is_past_cache(batch);
      if (converts) to_variances(batch.form, room, dim * N);
      if (batch.info().factor == Factor::upper) feeds.spread.transposed = !feeds.spread.transposed;
      return Spelling{batch.form, batch.spread.type};
    };
    feeds_.spellings = {side(other_, feeds_.other, staged_[0]),
                        side(base_, feeds_.base, staged_[1])};
    return most;
  }

  static HWY_INLINE Feed feed_for(const Rows& array, size_t dim, size_t length, bool must_stage,
                                  const Group<N>& group, size_t& most, T* room) {
    const size_t row = group.rows[0];
    if (group.consecutive && !must_stage) {
      const bool same = array.type == kTypeOf<T>;
      const bool transposed = is_transposed(array);
      if ((same || array.type == GAUSSKL_FLOAT32) &&
          (transposed ? as_stored(array) : array).is_plain(length)) {
        return {array.row(row), array.stride, 0, 0, same ? Feed::kRows : Feed::kFloatRows,
                transposed};
      }
      const size_t reach = array.evenly_spaced_until(row) - row;
      if (same && array.has_packed_columns() && reach >= N) {
        most = std::min(most, reach);
        return {array.row(row),    array.stride,   array.step(),
                array.offset(dim), Feed::kColumns, false};
      }
    }
    load_lanes(array, group, length, room);
    if (!array.is_fixed()) most = N;
    constexpr ptrdiff_t kVector = N * sizeof(T);
    return {reinterpret_cast<const std::byte*>(room),
            0,
            kVector,
            kVector * static_cast<ptrdiff_t>(dim),
            Feed::kColumns,
            false};
  }

  alignas(kCacheLine) T staged_[2][kMostDim * (kMostDim + 1) * N];
  Feeds feeds_;
  Kernel kernel_;
  const Batch& other_;
  const Batch& base_;
};

template <class T>
HWY_NOINLINE void fused_pass(typename FusedRunner<T>::Kernel kernel, const DirectedPairs& pairs,
                             bool base_is_p, T* out) {
  FusedRunner<T>(kernel, base_is_p ? pairs.q : pairs.p, base_is_p ? pairs.p : pairs.q)
      .run(pairs, out);
}

template <class T>
T one_full_pair(const OnePair& pair) {
  const auto feed = [](const void* data) {
    return Feed{static_cast<const std::byte*>(data), 0, 0, 0, Feed::kRows, false};
  };
  return with_dim<1, kLargestFusedDim>(pair.dim, [&](auto dim) GAUSSKL_INLINE {
    constexpr Spelling kCovariance{GAUSSKL_COVARIANCE, kTypeOf<T>};
    const Feeds feeds{{feed(pair.mean_p), feed(pair.spread_p)},
                      {feed(pair.mean_q), feed(pair.spread_q)},
                      {kCovariance, kCovariance}};
    return hn::GetLane(if_accurate(
        fused_group<Covariances>(AcrossLanes<hn::CappedTag<T, 1>, dim>(), feeds, 0), dim));
  });
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
