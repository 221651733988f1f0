// The two ways to lay matrices over vectors. The algorithm in algorithm-inl.h runs on either, and
// gives the same bits on both.
//
// It works on a panel of rows at a time: kChunks vectors of kChunkRows rows each, kLines columns at
// once. One Gaussian of a pair is a "side": memory that holds two strictly lower triangles and the
// arrays below.
#if defined(GAUSSKL_FULL_GEOMETRY_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_FULL_GEOMETRY_INL_H
#undef GAUSSKL_FULL_GEOMETRY_INL_H
#else
#define GAUSSKL_FULL_GEOMETRY_INL_H
#endif

#include <bit>

#include "math/loops-inl.h"
#include "math/staging-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// With covariance S = L·diag(pivot)·Lᵀ and L unit lower triangular:
enum Triangle : uint8_t {
  kLower,   // L − I
  kInverse  // I − L⁻¹
};
enum SideArray : uint8_t {
  kMean,
  kDiagonal,  // of the matrix as given, or of S for a factor; NaN if that row failed a check
  kPivot,
  kReciprocal,  // of the pivot
  kRowTotal,
  kArrayCount
};

// One matrix per lane, so the code reads like the scalar textbook. A non-zero kDim unrolls it.
template <class D, size_t kDim = 0>
struct AcrossLanes {
  using Tag = D;
  using T = hn::TFromD<D>;
  using V = hn::Vec<D>;
  static constexpr size_t N = hn::MaxLanes(D());
  static constexpr bool kAlongRows = false;
  static constexpr bool kUnrolled = kDim != 0;
  static constexpr size_t kPairs = N;
  static constexpr size_t kChunkRows = 1;
  static constexpr size_t kChunks = 1;
  static constexpr size_t kPanelRows = 1;
  static constexpr size_t kLines = kUnrolled ? 1 : 6;

  size_t size = kDim;

  [[nodiscard]] constexpr size_t dim() const { return kUnrolled ? kDim : size; }
  [[nodiscard]] constexpr size_t side_size() const { return (dim() + kArrayCount) * dim() * N; }

  // The triangles share a square, so a transposed row-major matrix lands with both in place.
  HWY_INLINE T* at(T* side, Triangle triangle, size_t i, size_t k) const {
    return side + (triangle == kLower ? i * dim() + k : k * dim() + i) * N;
  }
  HWY_INLINE T* at(T* side, SideArray array, size_t i) const {
    return side + ((dim() + array) * dim() + i) * N;
  }

  // One entry of the matrices, in every lane that needs it.
  static HWY_INLINE V entry(const T* at) { return hn::Load(D(), at); }
  static HWY_INLINE void set_entry(T* at, V value) { hn::Store(value, D(), at); }

  // A chunk from row i of column k, with zeros on and above the diagonal.
  static HWY_INLINE V below_diagonal(V chunk, size_t /*i*/, size_t /*k*/) { return chunk; }
};

// One matrix at a time, with vectors running down its columns. Each panel's columns lie together.
// The rows that pad the last panel hold anything, and reach no result.
template <class Element>
struct AlongRows {
  using T = Element;
  using Tag = hn::ScalableTag<T>;
  using V = Vec<T>;
  static constexpr size_t N = kLanes<T>;
  static constexpr bool kAlongRows = true;
  static constexpr bool kUnrolled = false;
  static constexpr size_t kPairs = 1;
  static constexpr size_t kChunkRows = N;
  static constexpr size_t kChunks = 2;
  static constexpr size_t kPanelRows = kChunks * N;
  static constexpr size_t kLines = HWY_MAX_BYTES >= 64 ? 8 : 4;

  size_t size;

  [[nodiscard]] constexpr size_t dim() const { return size; }
  [[nodiscard]] constexpr size_t padded() const { return round_up(size, kPanelRows); }
  [[nodiscard]] constexpr size_t side_size() const {
    return 2 * start_of_panel(padded()) + kArrayCount * padded();
  }
  static constexpr size_t start_of_panel(size_t first_row) {
    return first_row * (first_row + kPanelRows) / 2;
  }

  HWY_INLINE T* at(T* side, Triangle triangle, size_t i, size_t k) const {
    return side + triangle * start_of_panel(padded()) + start_of_panel(i - i % kPanelRows) +
           k * kPanelRows + i % kPanelRows;
  }
  HWY_INLINE T* at(T* side, SideArray array, size_t i) const {
    return side + 2 * start_of_panel(padded()) + array * padded() + i;
  }

  static HWY_INLINE V entry(const T* at) { return hn::Set(Tag(), *at); }
  static HWY_INLINE void set_entry(T* at, V value) { *at = hn::GetLane(value); }

  static HWY_INLINE V below_diagonal(V chunk, size_t i, size_t k) {
    return k < i ? chunk : hn::IfThenZeroElse(hn::FirstN(Tag(), k + 1 - i), chunk);
  }
};

template <class G>
HWY_INLINE typename G::V get(const typename G::T* chunk) {
  return hn::Load(typename G::Tag(), chunk);
}

// Calls body(i) on the first row of each chunk, padding included.
template <class G, class Body>
HWY_INLINE void each_chunk(G g, Body body) {
  loop<G::kUnrolled>(0, round_up(g.dim(), G::kPanelRows), G::kChunkRows, body);
}

// Calls body(k) on the columns that reach below the diagonal in the panel of row i.
template <class G, class Body>
HWY_INLINE void each_column(G g, size_t i, Body body) {
  loop<G::kUnrolled>(0, std::min(g.dim(), round_up(i + 1, G::kPanelRows)) - 1, 1, body);
}

// Cuts [0, count) into blocks of G::kLines and shorter last ones, and calls body(first, width) on
// each, with the width as a compile-time constant.
template <class G, bool kDescending, class Body>
HWY_INLINE void each_block(size_t count, Body body) {
  constexpr size_t kLines = G::kLines;
  const size_t whole = count / kLines * kLines;
  const size_t left = count - whole;
  const auto last_blocks = [&](auto width) GAUSSKL_INLINE {
    // Along rows they are a small share of the work, so powers of two keep the code small.
    if constexpr (!G::kAlongRows) {
      if (left == width) body(whole, width);
    } else if constexpr (std::has_single_bit(width())) {
      if ((left & width) != 0) body(whole + (left & (width - 1)), width);
    }
  };
  const auto rest = [&]<size_t... kIndex>(std::index_sequence<kIndex...>) GAUSSKL_INLINE {
    (last_blocks(std::integral_constant<size_t, kDescending ? kLines - 1 - kIndex : kIndex + 1>()),
     ...);
  };
  if constexpr (kDescending) rest(std::make_index_sequence<kLines - 1>());
  loop<G::kUnrolled>(0, whole, kLines, [&](size_t j) GAUSSKL_INLINE {
    body(kDescending ? whole - kLines - j : j, std::integral_constant<size_t, kLines>());
  });
  if constexpr (!kDescending) rest(std::make_index_sequence<kLines - 1>());
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
