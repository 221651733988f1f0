// The ways to lay matrices over vectors. The full-covariance code runs on any of them, and gives
// the same bits on all up to kLargestLaneDim.
//
// One Gaussian of a pair is a "side": memory that holds two strictly lower triangles and the arrays
// below. A "chunk" is one vector of a column or array, and a "panel" is the rows of kChunks chunks.
#if defined(GAUSSKL_FULL_GEOMETRY_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_FULL_GEOMETRY_INL_H
#undef GAUSSKL_FULL_GEOMETRY_INL_H
#else
#define GAUSSKL_FULL_GEOMETRY_INL_H
#endif

#include <bit>

#include "full/error_model.h"
#include "math/loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// A matrix S is factored in place as L·diag(pivot)·Lᵀ, with L unit lower triangular. Each name has
// one meaning. Names of one value share memory, so only one of them is alive at a time.
enum Triangle : uint8_t {
  kGivenLower = 0,
  kLower = 0,       // L − I
  kGivenUpper = 1,  // transposed
  kSavedLower = 1,  // kGivenLower, for a q that p's entries will be subtracted from
  kDifference = 1,  // p's factor less q's
  kInverse = 1      // I − L⁻¹
};
enum SideArray : uint8_t {
  kMean = 0,
  kDiagonal = 1,  // as given, or that of S once a factor is normalised; NaN if a check failed
  kPivot = 2,
  kReciprocal = 3,       // of the pivot
  kInverseDiagonal = 3,  // or a multiple of it, before a matrix is factored
  kRootChange = 3,       // p's kRoot less q's, while Cholesky factors are subtracted
  kTerms = 4,            // of the sum that is being formed
  kInverseRoot = 4,      // while a Cholesky factor is normalised
  kSubtractedPivot = 4,  // q's pivot or 0, while the difference is factored
  kColumnSign = 4,       // turns p's kRoot to the sign of q's, while the factors are subtracted
  kPivotChange = 5,      // p's pivot less q's, free of cancellation
  kRoot = 5,             // a Cholesky factor's diagonal
  kWorkspace = 6         // see `workspace`
};

// Up to here, calls promise not to allocate.
inline constexpr size_t kLargestDimOnStack = 16;

template <size_t kValue>
using Constant = std::integral_constant<size_t, kValue>;

// One matrix per lane, so the code reads like the scalar textbook. It is unrolled for dims up to
// kCapacity, unless that is 0. With kFixed the dim is kCapacity, and a side can live in registers.
template <class D, size_t kMostRows = 0, bool kFixedDim = kMostRows != 0>
struct AcrossLanes {
  using Tag = D;
  using T = hn::TFromD<D>;
  using V = hn::Vec<D>;
  static constexpr size_t N = hn::MaxLanes(D());
  static constexpr size_t kCapacity = kMostRows;
  static constexpr bool kAlongRows = false;
  static constexpr bool kFixed = kFixedDim;
  static constexpr bool kUnrolled = kCapacity != 0;
  static constexpr size_t kPairs = N;
  static constexpr size_t kChunkRows = 1;
  static constexpr size_t kChunks = 1;
  static constexpr size_t kPanelRows = 1;
  static constexpr size_t kLines = 8;
  // A triangular solve takes this many vectors of right-hand sides at once.
  static constexpr size_t kSolveChunks = kUnrolled ? 1 : 2;

  size_t size = kCapacity;

  [[nodiscard]] constexpr size_t dim() const { return kFixed ? kCapacity : size; }
  [[nodiscard]] constexpr size_t padded() const { return kUnrolled ? kCapacity : size; }
  [[nodiscard]] constexpr size_t side_size() const {
    return (padded() + kWorkspace - 1 + (kUnrolled ? 0 : kSolveChunks)) * padded() * N;
  }

  // The triangles share a square, so a transposed row-major matrix lands with both in place.
  [[nodiscard]] constexpr size_t row_step(Triangle triangle) const {
    return triangle == kLower ? padded() * N : N;
  }
  [[nodiscard]] constexpr size_t column_step(Triangle triangle) const {
    return triangle == kLower ? N : padded() * N;
  }
  HWY_INLINE T* at(T* side, Triangle triangle, size_t i, size_t k) const {
    return side + i * row_step(triangle) + k * column_step(triangle);
  }
  HWY_INLINE T* at(T* side, SideArray array, size_t i) const {
    // The stack has no room for another array, and the square's diagonal is spare by then.
    if (array == kPivotChange) return at(side, kLower, i, i);
    return side + ((padded() + std::min(array, kPivotChange)) * padded() + i) * N;
  }

  // One entry of the matrices, in every lane that needs it.
  static HWY_INLINE V entry(const T* at) { return hn::Load(D(), at); }
  static HWY_INLINE void set_entry(T* at, V value) { hn::Store(value, D(), at); }

  // A chunk from row i of column k, with zeros on and above the diagonal.
  static HWY_INLINE V below_diagonal(V chunk, size_t /*i*/, size_t /*k*/) { return chunk; }
  // A chunk from column k of row i, likewise.
  static HWY_INLINE V left_of_diagonal(V chunk, size_t i, size_t k) {
    return k < i ? chunk : hn::Zero(D());
  }
};

// One matrix at a time, with vectors running down its columns. Each panel's columns lie together.
// The rows that pad the last panel hold anything, and reach no result.
template <class Element>
struct AlongRows {
  using T = Element;
  using Tag = hn::ScalableTag<T>;
  using V = Vec<T>;
  static constexpr size_t N = kLanes<T>;
  static constexpr size_t kCapacity = 0;
  static constexpr bool kAlongRows = true;
  static constexpr bool kFixed = false;
  static constexpr bool kUnrolled = false;
  static constexpr size_t kPairs = 1;
  static constexpr size_t kChunkRows = N;
  static constexpr size_t kChunks = 2;
  static constexpr size_t kPanelRows = kChunks * N;
  static constexpr size_t kLines = HWY_MAX_BYTES >= 64 ? 8 : 4;
  static constexpr size_t kSolveChunks = kChunks;

  size_t size;

  [[nodiscard]] constexpr size_t dim() const { return size; }
  [[nodiscard]] constexpr size_t padded() const { return round_up(size, kPanelRows); }
  [[nodiscard]] constexpr size_t side_size() const {
    return 2 * start_of_panel(padded()) + (kWorkspace + kPanelRows) * padded();
  }
  static constexpr size_t start_of_panel(size_t first_row) {
    return first_row * (first_row + kPanelRows) / 2;
  }

  // Within a panel.
  static constexpr size_t row_step(Triangle /*triangle*/) { return 1; }
  static constexpr size_t column_step(Triangle /*triangle*/) { return kPanelRows; }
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
  static HWY_INLINE V left_of_diagonal(V chunk, size_t i, size_t k) {
    if (k + N <= i) return chunk;
    return hn::IfThenElseZero(hn::FirstN(Tag(), i - std::min(i, k)), chunk);
  }
};

template <class G>
HWY_INLINE typename G::V get(const typename G::T* chunk) {
  return hn::Load(typename G::Tag(), chunk);
}

// Entry (first + r, k) of a triangle, where both rows lie in one panel.
template <class G, class T>
HWY_INLINE typename G::V block_entry(G g, T* side, Triangle triangle, size_t first, size_t r,
                                     size_t k) {
  return G::entry(g.at(side, triangle, first, k) + r * g.row_step(triangle));
}

// Room for kSolveChunks vectors per dimension. Unrolled code keeps them in registers instead.
template <class G, class T>
HWY_INLINE T* workspace(G g, T* side) {
  return g.at(side, kWorkspace, 0);
}

template <class Body>
HWY_NOINLINE auto call_out_of_line(Body body) {
  return body();
}

// A step is compiled once for its geometry, unless sides live in registers.
template <class G, class Body>
HWY_INLINE auto as_step(Body body) {
  if constexpr (G::kFixed) {
    return body();
  } else {
    return call_out_of_line(body);
  }
}

// Calls body(Constant<i>) for i below the dim. What is done for one i must not depend on the dim,
// so that every dim up to the capacity runs the same code and merely stops earlier.
template <class G, class Body>
HWY_INLINE void unroll_to_dim(G g, Body body) {
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) GAUSSKL_INLINE {
    const auto one = [&](auto i) GAUSSKL_INLINE {
      // Otherwise the compiler carries whole matrices from row to row in spilled registers.
      if constexpr (!G::kFixed) asm volatile("" ::: "memory");
      body(i);
      return i + 1 < g.dim();
    };
    (void)(one(Constant<kIndex>()) && ...);
  }(std::make_index_sequence<G::kCapacity>());
}

// Calls body(top, columns) on each panel, with the number of columns that reach its diagonal.
template <class G, class Body>
HWY_INLINE void each_panel(G g, Body body) {
  if constexpr (G::kUnrolled) {
    unroll_to_dim(g, [&](auto i) GAUSSKL_INLINE { body(size_t{i}, Constant<i + 1>()); });
  } else {
    loop<false>(0, g.dim(), G::kPanelRows, [&](size_t top) GAUSSKL_INLINE {
      body(top, std::min(g.dim(), top + G::kPanelRows));
    });
  }
}

// Calls body(i) on the first row of each chunk, padding included.
template <class G, class Body>
HWY_INLINE void each_chunk(G g, Body body) {
  loop<G::kFixed>(0, round_up(g.dim(), G::kPanelRows), G::kChunkRows, body);
}

// The same, for a body that goes on to each_column.
template <class G, class Body>
HWY_INLINE void each_row_chunk(G g, Body body) {
  if constexpr (G::kUnrolled) {
    unroll_to_dim(g, [&](auto i) GAUSSKL_INLINE { body(size_t{i}); });
  } else {
    each_chunk(g, body);
  }
}

// Calls body(k) on the columns that reach below the diagonal in the panel of row i.
template <bool kMayUnroll = true, class G, class Body>
HWY_INLINE void each_column(G g, size_t i, Body body) {
  const size_t columns = G::kAlongRows ? std::min(g.dim(), round_up(i + 1, G::kPanelRows)) - 1 : i;
  loop<kMayUnroll && G::kUnrolled>(0, columns, 1, body);
}

template <class G, class Body>
HWY_INLINE void each_dimension(G g, Body body) {
  loop<G::kFixed>(0, g.dim(), 1, body);
}

// Cuts [0, count) into blocks of kLines and shorter last ones, and calls body(first, width) on
// each, with the width as a Constant. Last blocks that are powers of two keep the code small.
template <size_t kLines, bool kPowersOfTwo, class Body>
HWY_INLINE void each_block_of(size_t count, Body body) {
  const size_t whole = count / kLines * kLines;
  const size_t left = count - whole;
  loop<false>(0, whole, kLines,
              [&](size_t first) GAUSSKL_INLINE { body(first, Constant<kLines>()); });
  const auto last_block = [&](auto width) GAUSSKL_INLINE {
    if constexpr (!kPowersOfTwo) {
      if (left == width) body(whole, width);
    } else if constexpr (std::has_single_bit(width())) {
      if ((left & width) != 0) body(whole + (left & (width - 1)), width);
    }
  };
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) GAUSSKL_INLINE {
    (last_block(Constant<kIndex + 1>()), ...);
  }(std::make_index_sequence<kLines - 1>());
}

// A count that is known when compiling is one block.
template <size_t kLines, bool kPowersOfTwo, size_t kCount, class Body>
HWY_INLINE void each_block_of(Constant<kCount> count, Body body) {
  if constexpr (kCount > 0) body(size_t{0}, count);
}

template <class G, class Count, class Body>
HWY_INLINE void each_block(Count count, Body body) {
  each_block_of<G::kLines, G::kAlongRows>(count, body);
}

// Exchanges the two triangles, times `sign`.
template <class G, class T>
HWY_INLINE void swap_triangles(G g, T* side, T sign) {
  as_step<G>([=]() GAUSSKL_INLINE {
    const auto scale = splat<typename G::V>(sign);
    each_row_chunk(g, [&](size_t i) GAUSSKL_INLINE {
      each_column(g, i, [&](size_t k) GAUSSKL_INLINE {
        const auto lower = get<G>(g.at(side, kLower, i, k));
        const auto upper = get<G>(g.at(side, kInverse, i, k));
        put(g.at(side, kLower, i, k), G::below_diagonal(upper * scale, i, k));
        put(g.at(side, kInverse, i, k), G::below_diagonal(lower * scale, i, k));
      });
    });
  });
}

// The sum of a side's kTerms.
template <class G, class T>
HWY_INLINE typename G::V sum_of_terms(G g, T* side) {
  using V = typename G::V;
  if constexpr (G::kAlongRows) {
    if (g.dim() > kLargestLaneDim) {
      const T* terms = g.at(side, kTerms, 0);
      double sum = 0;
      for (size_t i = 0; i < g.dim(); ++i) sum += terms[i];
      return splat<V>(sum);
    }
  }
  V sum = G::entry(g.at(side, kTerms, 0));
  loop<G::kFixed>(1, g.dim(), 1,
                  [&](size_t i) GAUSSKL_INLINE { sum += G::entry(g.at(side, kTerms, i)); });
  return sum;
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
