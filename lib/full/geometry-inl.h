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
// The rows that pad the last panel hold anything, and reach no result. So does a chunk that lies
// wholly above the diagonal.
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
    // Probes need a second.
    const size_t workspaces = size > kLargestLaneDim ? 2 : 1;
    return 2 * start_of_panel(padded()) + (kWorkspace + workspaces * kPanelRows) * padded();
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

// Whether the dim is one that only AlongRows takes, so that sums may go in any order.
template <class G>
constexpr bool is_large(G g) {
  return G::kAlongRows && g.dim() > kLargestLaneDim;
}

template <class G>
HWY_INLINE typename G::V get(const typename G::T* chunk) {
  return hn::Load(typename G::Tag(), chunk);
}

// An entry of a block, by the block's corner and by offsets that are known when compiling. The
// block lies in one panel.
struct Place {
  size_t top;
  size_t left;
  size_t down;
  size_t across;
};

// GCC would otherwise work out every address in a block from the start, and spill them.
template <class G, class T>
HWY_INLINE T* corner(T* address) {
  return G::kUnrolled ? address : opaque(address);
}
template <class G, class T>
HWY_INLINE T* in_block(G g, T* side, Triangle triangle, Place place) {
  return corner<G>(g.at(side, triangle, place.top, place.left)) +
         place.down * g.row_step(triangle) + place.across * g.column_step(triangle);
}
// The array's entry for the place's column.
template <class G, class T>
HWY_INLINE T* in_block(G g, T* side, SideArray array, Place place) {
  if constexpr (!G::kAlongRows) return g.at(side, array, place.left + place.across);
  return opaque(g.at(side, array, place.left)) + place.across;
}

// Highway's takes two shuffles across blocks.
template <size_t kLane, class V>
HWY_INLINE V broadcast_lane(V v) {
  const hn::DFromV<V> d;
  if constexpr (kLane == 0 || hn::MaxLanes(d) <= 4) return hn::BroadcastLane<kLane>(v);
  return hn::TableLookupLanes(
      v, hn::IndicesFromVec(d, hn::Set(hn::RebindToSigned<decltype(d)>(), kLane)));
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

// Calls body(Constant<i>) for i below kCount, until it returns false.
template <size_t kCount, class Body>
HWY_INLINE bool repeat_while(Body body) {
  return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) GAUSSKL_INLINE {
    return (body(Constant<kIndex>()) && ...);
  }(std::make_index_sequence<kCount>());
}

// Calls body(Constant<i>) for i below the dim. What is done for one i must not depend on the dim,
// so that every dim up to the capacity runs the same code and merely stops earlier.
template <class G, class Body>
HWY_INLINE void unroll_to_dim(G g, Body body) {
  repeat_while<G::kCapacity>([&](auto i) GAUSSKL_INLINE {
    // Otherwise the compiler carries whole matrices from row to row in spilled registers.
    if constexpr (!G::kFixed) asm volatile("" ::: "memory");
    body(i);
    return i + 1 < g.dim();
  });
}

// Calls body(i, i + 1) on each row of matrices that lie across lanes.
template <class G, class Body>
HWY_INLINE void each_row(G g, Body body) {
  if constexpr (G::kUnrolled) {
    unroll_to_dim(g, [&](auto i) GAUSSKL_INLINE { body(size_t{i}, Constant<i + 1>()); });
  } else {
    loop<false>(0, g.dim(), 1, [&](size_t i) GAUSSKL_INLINE { body(i, i + 1); });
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
    loop<false>(0, g.dim(), G::kChunkRows, body);
  }
}

// Calls body(k) on the columns that reach below the diagonal in the chunk at row i.
template <bool kMayUnroll = true, class G, class Body>
HWY_INLINE void each_column(G g, size_t i, Body body) {
  const size_t columns = !G::kAlongRows ? i : i < g.dim() ? std::min(g.dim(), i + G::N) - 1 : 0;
  loop<kMayUnroll && G::kUnrolled>(0, columns, 1, body);
}

// The same, as body(place, below), where below(chunk) has zeros on and above the diagonal. Along
// rows, the padding may add columns. repeat_steps(count, step) must call step(0), step(1) and so
// on, each of which takes kStep columns.
template <size_t kStep, class G, class RepeatSteps, class Body>
HWY_INLINE void each_place(G g, size_t i, RepeatSteps repeat_steps, Body body) {
  using V = typename G::V;
  const auto whole = [](V chunk) GAUSSKL_INLINE { return chunk; };
  if constexpr (G::kUnrolled) {
    each_column(g, i, [&](size_t k) GAUSSKL_INLINE { body(Place{i, 0, 0, k}, whole); });
  } else {
    repeat_steps(i / kStep, [&](size_t step) GAUSSKL_INLINE {
      repeat<kStep>([&](size_t r) GAUSSKL_INLINE { body(Place{i, step * kStep, 0, r}, whole); });
    });
    static_assert(G::N % kStep == 0);
    repeat_while<(G::kAlongRows ? G::N : kStep) - 1>([&](size_t r) GAUSSKL_INLINE {
      if (G::kAlongRows ? r % kStep == 0 && r + 1 >= g.dim() - i : r == i % kStep) return false;
      body(Place{i, G::kAlongRows ? i : i - i % kStep, 0, r},
           [&](V chunk) GAUSSKL_INLINE { return G::below_diagonal(chunk, 0, r); });
      return true;
    });
  }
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

// Joins the 16-byte blocks of `v` to `all`, one after another.
template <class Part, class V, class Join>
HWY_INLINE Part join_in_turn(Part all, V v, Join join) {
  if constexpr (std::is_same_v<Part, V>) {
    return join(all, v);
  } else {
    const hn::Half<hn::DFromV<V>> half;
    return join_in_turn(join_in_turn(all, hn::LowerHalf(half, v), join), hn::UpperHalf(half, v),
                        join);
  }
}

// Joins term(of) over the dimensions, where of(side, array) reads a dimension's entry. `join` must
// commute, and leave a value as it is beside `neutral`. Every geometry keeps as many partial
// results as 16 bytes hold, and so gives the same bits.
template <class G, class Term, class Join>
HWY_INLINE typename G::V fold(G g, double neutral, Term term, Join join) {
  using V = typename G::V;
  using T = typename G::T;
  constexpr size_t kParts = 16 / sizeof(T);
  const auto term_at = [&](size_t i) GAUSSKL_INLINE {
    return term([&](T* side, SideArray array)
                    GAUSSKL_INLINE { return get<G>(g.at(side, array, i)); });
  };
  if constexpr (G::kAlongRows) {
    const typename G::Tag d;
    const hn::Full128<T> block;
    auto parts = hn::Set(block, static_cast<T>(neutral));
    loop<false>(0, g.dim(), G::N, [&](size_t i) GAUSSKL_INLINE {
      const auto is_row = hn::FirstN(d, std::min(G::N, g.dim() - i));
      parts = join_in_turn(parts, hn::IfThenElse(is_row, term_at(i), splat<V>(neutral)), join);
    });
    if constexpr (kParts == 4) parts = join(parts, hn::Reverse(block, parts));
    return hn::Set(d, hn::GetLane(join(parts, hn::Reverse2(block, parts))));
  } else {
    V parts[kParts] = {};
    repeat<kParts>([&](size_t i)
                       GAUSSKL_INLINE { parts[i] = i < g.dim() ? term_at(i) : splat<V>(neutral); });
    loop<G::kFixed>(kParts, g.dim(), kParts, [&](size_t first) GAUSSKL_INLINE {
      repeat<kParts>([&](size_t i) GAUSSKL_INLINE {
        if (first + i < g.dim()) parts[i] = join(parts[i], term_at(first + i));
      });
    });
    if constexpr (kParts == 4) return join(join(parts[0], parts[3]), join(parts[1], parts[2]));
    return join(parts[0], parts[1]);
  }
}

template <class G, class Term>
HWY_INLINE typename G::V sum_over_dimensions(G g, Term term) {
  return fold(g, 0, term, [](auto a, auto b) GAUSSKL_INLINE { return a + b; });
}

// The largest term, which must not be negative.
template <class G, class Term>
HWY_INLINE typename G::V largest_over_dimensions(G g, Term term) {
  return fold(g, 0, term, [](auto a, auto b) GAUSSKL_INLINE { return hn::Max(a, b); });
}

// The sum of a side's kTerms.
template <class G, class T>
HWY_INLINE typename G::V sum_of_terms(G g, T* side) {
  return sum_over_dimensions(g, [&](auto of) GAUSSKL_INLINE { return of(side, kTerms); });
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
