// Loads the caller's Gaussians into sides, in either geometry and from any storage.
#if defined(GAUSSKL_FULL_LOAD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_FULL_LOAD_INL_H
#undef GAUSSKL_FULL_LOAD_INL_H
#else
#define GAUSSKL_FULL_LOAD_INL_H
#endif

#include <array>

#include "full/geometry-inl.h"
#include "math/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// The Gaussians that share the lanes. Spare lanes repeat one of them.
template <size_t kPairs>
struct Group {
  std::array<size_t, kPairs> rows;
  size_t count;
  bool consecutive;  // and every lane in use
};

// Calls body(group) on the rows that wanted(row) accepts.
template <size_t kPairs, class Wanted, class Body>
HWY_INLINE void each_group(Range rows, Wanted wanted, Body body) {
  Group<kPairs> group;
  for (size_t row = rows.begin; row < rows.end;) {
    size_t count = 0;
    for (; count < kPairs && row < rows.end; ++row) {
      group.rows[count] = row;
      count += wanted(row) ? 1 : 0;
    }
    if (count == 0) return;
    group.count = count;
    group.consecutive = count == kPairs && group.rows[count - 1] == group.rows[0] + count - 1;
    for (; count < kPairs; ++count) group.rows[count] = group.rows[0];
    body(group);
  }
}

// Gives store(j, vector) element j of each lane's row, for rows whose elements are not packed.
template <class S, class T, class Store>
HWY_INLINE void load_scattered(const Rows& from, const Group<kLanes<T>>& group, size_t length,
                               Store store) {
  constexpr size_t N = kLanes<T>;
  const hn::CappedTag<T, 1> one;
  const size_t line = from.line_length == 0 ? length : from.line_length;
  const ptrdiff_t step = from.step();
  const ptrdiff_t line_step = from.line_length == 0 ? 0 : from.strides->line;
  const auto each_line = [&](auto body) GAUSSKL_INLINE {
    ptrdiff_t offset = 0;
    for (size_t j = 0; j < length; j += line, offset += line_step) body(j, offset);
  };
  const auto each_element = [&](auto vector_at) GAUSSKL_INLINE {
    each_line([&](size_t first, ptrdiff_t offset) GAUSSKL_INLINE {
      for (size_t j = first; j < first + line; ++j, offset += step) store(j, vector_at(offset));
    });
  };
  if (group.consecutive && from.has_packed_columns() &&
      group.rows[0] + N <= from.evenly_spaced_until(group.rows[0])) {
    const std::byte* first = from.row(group.rows[0]);
    return each_element([&](ptrdiff_t at) GAUSSKL_INLINE { return load<S>(Tag<T>(), first + at); });
  }
  std::array<const std::byte*, N> rows;
  for (size_t lane = 0; lane < N; ++lane) rows[lane] = from.row(group.rows[lane]);
  each_element([&](ptrdiff_t at) GAUSSKL_INLINE {
    alignas(kCacheLine) T lanes[N];
    for (size_t lane = 0; lane < N; ++lane)
      hn::StoreU(load<S>(one, rows[lane] + at), one, lanes + lane);
    return hn::Load(Tag<T>(), lanes);
  });
}

template <class T>
HWY_NOINLINE void load_lanes(const Rows& from, const Group<kLanes<T>>& group, size_t length,
                             T* HWY_RESTRICT out) {
  constexpr size_t N = kLanes<T>;
  if (from.scattered) {
    return with_storage<T>(from.type, [&]<class S>(std::type_identity<S>) GAUSSKL_INLINE {
      load_scattered<S, T>(from, group, length,
                           [=](size_t j, Vec<T> v) GAUSSKL_INLINE { put(out + j * N, v); });
    });
  }
  if (from.is_constant() || ((from.is_fixed() || group.count == 1) && from.type == kTypeOf<T>)) {
    const std::byte* row = from.row(group.rows[0]);
    const auto constant = static_cast<T>(from.constant);
    for (size_t j = 0; j < length; ++j) {
      put(out + j * N, splat<Vec<T>>(row == nullptr ? constant : read<T>(row, j)));
    }
    return;
  }
  if (group.consecutive && from.is_evenly_spaced() && from.type == kTypeOf<T>) {
    const std::byte* first = from.row(group.rows[0]);
    const ptrdiff_t stride = from.stride;
    return transpose_rows<T>(
        [=](size_t lane) { return first + static_cast<ptrdiff_t>(lane) * stride; }, length, out, N);
  }
  std::array<const std::byte*, N> rows;
  for (size_t lane = 0; lane < N; ++lane) rows[lane] = from.row(group.rows[lane]);
  with_storage<T>(from.type, [&]<class S>(std::type_identity<S>) GAUSSKL_INLINE {
    transpose_rows<S>([&](size_t lane) { return rows[lane]; }, length, out, N);
  });
}

template <class D, size_t kDim, class T>
HWY_INLINE void load_array(AcrossLanes<D, kDim> g, T* side, SideArray array, const Rows& from,
                           const Group<kLanes<T>>& group) {
  load_lanes(from, group, g.dim(), g.at(side, array, 0));
}

template <class G, class T>
HWY_INLINE void copy_diagonal(G g, T* side) {
  loop<G::kUnrolled>(0, g.dim(), 1, [&](size_t i) GAUSSKL_INLINE {
    G::set_entry(g.at(side, kDiagonal, i), G::entry(g.at(side, kLower, i, i)));
  });
}

template <class D, size_t kDim, class T>
HWY_INLINE void load_matrix(AcrossLanes<D, kDim> g, T* side, const Rows& from,
                            const Group<kLanes<T>>& group) {
  load_lanes(from, group, g.dim() * g.dim(), side);
  copy_diagonal(g, side);
}

template <class T>
HWY_NOINLINE void load_array(AlongRows<T> g, T* side, SideArray array, const Rows& from,
                             const Group<1>& group) {
  T* out = g.at(side, array, 0);
  stage_rows(from, {group.rows[0], group.rows[0] + 1}, {0, g.dim()}, out);
  std::fill(out + g.dim(), out + g.padded(), T{1});
}

template <class T>
HWY_NOINLINE void load_matrix(AlongRows<T> g, T* side, const Rows& from, const Group<1>& group) {
  constexpr size_t N = kLanes<T>;
  constexpr size_t kPanelRows = AlongRows<T>::kPanelRows;
  const size_t dim = g.dim();
  // The padding of the arrays must not be left to chance: a subnormal there would be slow.
  std::fill(g.at(side, kDiagonal, 0), g.at(side, kArrayCount, 0), T{1});
  if (from.is_constant()) {
    std::fill(side, g.at(side, kMean, 0), static_cast<T>(from.constant));
    return copy_diagonal(g, side);
  }
  with_storage<T>(from.type, [&]<class S>(std::type_identity<S>) GAUSSKL_INLINE {
    const std::byte* matrix = from.row(group.rows[0]);
    const auto row = [&](size_t i) { return matrix + std::min(i, dim - 1) * dim * sizeof(S); };
    for (size_t i = 0; i < g.padded(); i += N) {
      const size_t columns = std::min(dim, round_up(i + 1, kPanelRows));
      T* lower = g.at(side, kLower, i, 0);
      T* mirror = g.at(side, kInverse, i, 0);
      if (i >= dim) {
        for (size_t k = 0; k < columns; ++k) {
          put(lower + k * kPanelRows, hn::Zero(Tag<T>()));
          put(mirror + k * kPanelRows, hn::Zero(Tag<T>()));
        }
        continue;
      }
      std::array<const std::byte*, N> rows;
      for (size_t lane = 0; lane < N; ++lane) rows[lane] = row(i + lane);
      transpose_rows<S>([&](size_t lane) { return rows[lane]; }, columns, lower, kPanelRows);
      for (size_t k = 0; k < columns; ++k) {
        const std::byte* upper = row(k) + i * sizeof(S);
        put(mirror + k * kPanelRows,
            i + N <= dim ? load<S>(Tag<T>(), upper) : load_first<S>(Tag<T>(), upper, dim - i));
      }
    }
  });
  copy_diagonal(g, side);
}

template <class G, class T>
HWY_INLINE void load_spread(G g, T* side, const Batch& batch, const Group<G::kPairs>& group) {
  if (batch.is_full()) return load_matrix(g, side, batch.spread, group);
  load_array(g, side, kDiagonal, batch.spread, group);
}

// Transposing reads many rows at once, which the hardware does not see coming.
template <size_t kPairs>
HWY_INLINE void fetch_next_group(const Batch& batch, const Group<kPairs>& group, size_t end) {
  constexpr size_t kBytesInCache = size_t{1} << 19;
  const size_t bytes = batch.spread_length() * bytes_of(batch.spread.type);
  if (kPairs == 1 || !group.consecutive || batch.spread.is_fixed() ||
      batch.count * bytes < kBytesInCache)
    return;
  const size_t next = group.rows[0] + kPairs;
  for (size_t row = next; row < std::min(end, next + kPairs); ++row) {
    const std::byte* matrix = batch.spread.row(row);
    for (size_t line = 0; line < bytes; line += kCacheLine) __builtin_prefetch(matrix + line, 0, 2);
  }
}

// Up to here, calls promise not to allocate.
inline constexpr size_t kLargestDimOnStack = 16;

template <class G>
class SidesMemory {
 public:
  using T = typename G::T;

  explicit SidesMemory(G g) : memory_(2 * g.side_size()), side_size_(g.side_size()) {}

  [[nodiscard]] bool ok() const { return p() != nullptr; }
  [[nodiscard]] T* p() const { return memory_.get(); }
  [[nodiscard]] T* q() const { return p() + side_size_; }

 private:
  SmallBuffer<T, 2 * G{kLargestDimOnStack}.side_size()> memory_;
  size_t side_size_;
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
