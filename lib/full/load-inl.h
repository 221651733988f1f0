// Loads the caller's Gaussians into sides, in any geometry and from any layout and storage.
#if defined(GAUSSKL_FULL_LOAD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_FULL_LOAD_INL_H
#undef GAUSSKL_FULL_LOAD_INL_H
#else
#define GAUSSKL_FULL_LOAD_INL_H
#endif

#include <array>

#include "full/geometry-inl.h"
#include "math/staging-inl.h"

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

// Whether each matrix is one run of memory, but column by column.
template <class Byte>
bool is_transposed(const BasicRows<Byte>& matrices) {
  const auto bytes = static_cast<ptrdiff_t>(bytes_of(matrices.type));
  return matrices.line_length != 0 && matrices.strides->line == bytes &&
         matrices.step() == bytes * matrices.line_length;
}

// The transposes of such matrices.
template <class Byte>
BasicRows<Byte> as_stored(BasicRows<Byte> matrices) {
  matrices.scattered = false;
  matrices.line_length = 0;
  return matrices;
}

// Element j of each lane's row goes to the vector at out + j·lanes, or at out + places[j]·lanes.
template <class T>
struct LaneStore {
  T* out;
  const uint8_t* places;

  HWY_INLINE void operator()(size_t j, Vec<T> v) const {
    put(out + (places == nullptr ? j : places[j]) * kLanes<T>, v);
  }
};

// Loads elements [first, first + length), which lie side by side from `offset` in each row.
template <class S, class T>
HWY_NOINLINE void load_run(const std::array<const std::byte*, kLanes<T>>& starts, ptrdiff_t offset,
                           size_t first, size_t length, LaneStore<T> store) {
  const auto rows = starts;
  transpose_rows<S, T>([&](size_t lane) { return rows[lane] + offset; }, length,
                       [&](size_t j, Vec<T> v) GAUSSKL_INLINE { store(first + j, v); });
}

template <class S, class T>
HWY_NOINLINE void load_any_layout(const Rows& from, const Group<kLanes<T>>& group, size_t length,
                                  LaneStore<T> store) {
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
  loop<false>(0, N, 1, [&](size_t lane) { rows[lane] = from.row(group.rows[lane]); });
  if (step == sizeof(S)) {
    return each_line([&](size_t first, ptrdiff_t offset)
                         GAUSSKL_INLINE { load_run<S>(rows, offset, first, line, store); });
  }
  alignas(kCacheLine) T lanes[N];
  const auto gather = [&](ptrdiff_t at) GAUSSKL_INLINE {
    loop<false>(0, N, 1, [&](size_t lane) GAUSSKL_INLINE {
      put(lanes + lane, load<S>(one, rows[lane] + at));
    });
    return hn::Load(Tag<T>(), lanes);
  };
  if (step != 0 || line_step != 0) return each_element(gather);
  const Vec<T> same = gather(0);
  for (size_t j = 0; j < length; ++j) store(j, same);
}

template <class T>
HWY_NOINLINE void load_lanes(const Rows& from, const Group<kLanes<T>>& group, size_t length,
                             T* HWY_RESTRICT out, const uint8_t* places = nullptr) {
  const LaneStore<T> store{out, places};
  if (from.is_constant()) {
    const auto constant = splat<Vec<T>>(from.constant);
    for (size_t j = 0; j < length; ++j) store(j, constant);
    return;
  }
  if (from.has_packed_rows() && from.type == kTypeOf<T>) {
    const std::byte* first = from.row(group.rows[0]);
    if (from.is_fixed() || group.count == 1) {
      for (size_t j = 0; j < length; ++j) store(j, splat<Vec<T>>(read<T>(first, j)));
      return;
    }
    if (group.consecutive && from.is_evenly_spaced()) {
      // Two calls, so that neither loop asks which it is.
      if (places == nullptr)
        return transpose_strided<T, T>(first, from.stride, length, LaneStore<T>{out, nullptr});
      return transpose_strided<T, T>(first, from.stride, length, store);
    }
  }
  if constexpr (std::is_same_v<T, double>) {
    if (from.type == GAUSSKL_FLOAT32 && from.has_packed_rows() && group.consecutive &&
        from.is_evenly_spaced()) {
      return transpose_strided<float, T>(from.row(group.rows[0]), from.stride, length, store);
    }
  }
  with_storage<T>(from.type, [&]<class S>(std::type_identity<S>) GAUSSKL_INLINE {
    load_any_layout<S>(from, group, length, store);
  });
}

template <class D, size_t kCapacity, bool kFixed, class T>
HWY_INLINE void load_array(AcrossLanes<D, kCapacity, kFixed> g, T* side, SideArray array,
                           const Rows& from, const Group<kLanes<T>>& group) {
  load_lanes(from, group, g.dim(), g.at(side, array, 0));
}

template <class G, class T>
HWY_INLINE void copy_diagonal(G g, T* side) {
  each_dimension(g, [&](size_t i) GAUSSKL_INLINE {
    G::set_entry(g.at(side, kDiagonal, i), G::entry(g.at(side, kGivenLower, i, i)));
  });
}

// Where each element of a matrix of each dim lies in a square of kCapacity.
template <size_t kCapacity>
inline constexpr auto kPlacesInSquare = [] {
  std::array<std::array<uint8_t, kCapacity * kCapacity>, kCapacity> places{};
  for (size_t dim = 1; dim <= kCapacity; ++dim) {
    for (size_t j = 0; j < dim * dim; ++j)
      places[dim - 1][j] = static_cast<uint8_t>(j / dim * kCapacity + j % dim);
  }
  return places;
}();

template <class D, size_t kCapacity, bool kFixed, class T>
HWY_INLINE void load_matrix(AcrossLanes<D, kCapacity, kFixed> g, T* side, const Rows& from,
                            const Group<kLanes<T>>& group) {
  if constexpr (kCapacity == 0 || kFixed) {
    load_lanes(from, group, g.dim() * g.dim(), side);
  } else {
    load_lanes(from, group, g.dim() * g.dim(), side,
               kPlacesInSquare<kCapacity>[g.dim() - 1].data());
  }
  copy_diagonal(g, side);
}

template <class T>
HWY_NOINLINE void load_array(AlongRows<T> g, T* side, SideArray array, const Rows& from,
                             const Group<1>& group) {
  T* out = g.at(side, array, 0);
  stage_rows(from, {group.rows[0], group.rows[0] + 1}, {0, g.dim()}, out);
  std::fill(out + g.dim(), out + g.padded(), T{1});
}

// Takes one vector's worth of a matrix's rows, from row i, which is at `first`.
template <class S, class T>
HWY_NOINLINE void load_rows(AlongRows<T> g, T* side, size_t i, const std::byte* first,
                            ptrdiff_t line) {
  constexpr size_t N = kLanes<T>;
  constexpr size_t kPanelRows = AlongRows<T>::kPanelRows;
  const size_t dim = g.dim();
  const size_t count = std::min(N, dim - i);
  std::array<const std::byte*, N> rows;
  for (size_t lane = 0; lane < N; ++lane)
    rows[lane] = first + static_cast<ptrdiff_t>(std::min(lane, count - 1)) * line;
  transpose_rows<S>([&](size_t lane) { return rows[lane]; }, i + count,
                    g.at(side, kGivenLower, i, 0), kPanelRows);
  for (size_t j = i; j < dim; j += N) {
    T* mirror = g.at(side, kGivenUpper, j, i);
    const auto copy = [&](auto chunk_at) GAUSSKL_INLINE {
      for (size_t k = 0; k < count; ++k) put(mirror + k * kPanelRows, chunk_at(rows[k]));
    };
    if (j + N <= dim) {
      copy([&](const std::byte* row)
               GAUSSKL_INLINE { return load<S>(Tag<T>(), row + j * sizeof(S)); });
    } else {
      const size_t from = std::min(j, dim);
      copy([&](const std::byte* row) GAUSSKL_INLINE {
        return load_first<S>(Tag<T>(), row + from * sizeof(S), dim - from);
      });
    }
  }
}

template <class T>
HWY_NOINLINE void load_matrix(AlongRows<T> g, T* side, const Rows& from, const Group<1>& group) {
  constexpr size_t N = kLanes<T>;
  const size_t dim = g.dim();
  const size_t row = group.rows[0];
  // The padding must not be left to chance: a subnormal there would be slow.
  std::fill(g.at(side, kDiagonal, 0), g.at(side, kWorkspace, 0), T{1});
  const bool in_place =
      !from.is_constant() && from.step() == static_cast<ptrdiff_t>(bytes_of(from.type));
  for (size_t i = 0; i < dim; i += N) {
    if (in_place) {
      with_storage<T>(from.type, [&]<class S>(std::type_identity<S>) GAUSSKL_INLINE {
        load_rows<S>(g, side, i, from.address(row, i * dim), from.offset(dim));
      });
    } else {
      T* staged = workspace(g, side);
      stage_rows(from, {row, row + 1}, {i * dim, std::min(i + N, dim) * dim}, staged);
      load_rows<T>(g, side, i, reinterpret_cast<const std::byte*>(staged),
                   static_cast<ptrdiff_t>(dim * sizeof(T)));
    }
  }
  copy_diagonal(g, side);
}

// With `transposes`, a matrix's triangles change places.
template <class G, class T>
HWY_INLINE void load_spread(G g, T* side, const Batch& batch, const Group<G::kPairs>& group,
                            bool transposes = false) {
  if (!batch.is_full()) return load_array(g, side, kDiagonal, batch.spread, group);
  const bool by_columns = is_transposed(batch.spread);
  if (by_columns) {
    load_matrix(g, side, as_stored(batch.spread), group);
  } else {
    load_matrix(g, side, batch.spread, group);
  }
  if (by_columns != transposes) swap_triangles(g, side, T{1});
}

inline bool is_past_cache(const Batch& batch) {
  constexpr size_t kBytesInCache = size_t{1} << 20;
  return batch.count * batch.spread_length() * bytes_of(batch.spread.type) >= kBytesInCache;
}

// Transposing reads many rows at once, which the hardware does not see coming.
template <size_t kPairs>
HWY_INLINE void fetch_next_group(const Batch& batch, const Group<kPairs>& group, size_t end) {
  if (kPairs == 1 || !group.consecutive || batch.spread.is_fixed() || batch.spread.scattered ||
      !is_past_cache(batch))
    return;
  const size_t bytes = batch.spread_length() * bytes_of(batch.spread.type);
  const size_t next = group.rows[0] + kPairs;
  for (size_t row = next; row < std::min(end, next + kPairs); ++row) {
    const std::byte* matrix = batch.spread.row(row);
    for (size_t line = 0; line < bytes; line += kCacheLine) __builtin_prefetch(matrix + line, 0, 2);
  }
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
