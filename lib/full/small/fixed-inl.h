// Kernels for one dim each, which take groups of pairs from the caller's arrays to their results.
#if defined(GAUSSKL_FULL_SMALL_FIXED_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_FULL_SMALL_FIXED_INL_H
#undef GAUSSKL_FULL_SMALL_FIXED_INL_H
#else
#define GAUSSKL_FULL_SMALL_FIXED_INL_H
#endif

#include "full/small/compare-inl.h"
#include "math/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE::small {

// Each dim costs code, and without FMA twice as much.
inline constexpr size_t kLargestFixedDim = HWY_TARGET == HWY_SSE2 ? 4 : 8;

// Where a kernel finds one array, a vector's worth of rows at a time. Distances are in bytes.
struct Feed {
  const std::byte* data;
  // If this is 0, the rows are packed. Otherwise each element's values lie side by side.
  ptrdiff_t element = 0;
  ptrdiff_t line = 0;
  ptrdiff_t stride = 0;
};

struct SideFeeds {
  Feed mean;
  Feed spread;
  int32_t storage;  // the type in which the caller keeps the spread
  bool transposed;
  bool prefetches = false;
};

struct Feeds {
  SideFeeds other;
  SideFeeds base;
  bool are_variances_exact;
};

template <size_t kLines, size_t kLength, class T, class Store>
HWY_INLINE void read_feed(const Feed& feed, bool prefetches, size_t row, Store store) {
  if (HWY_LIKELY(feed.element == 0)) {
    const T* first = reinterpret_cast<const T*>(feed.data) + row * kLines * kLength;
    if (HWY_UNLIKELY(prefetches)) {
      // Transposing reads many rows at once, which the hardware does not see coming.
      constexpr size_t kBytes = kLines * kLength * sizeof(Vec<T>);
      loop<false>(0, kBytes, kCacheLine, [&](size_t line) GAUSSKL_INLINE {
        prefetch(first, std::max<size_t>(kBytes, 2048) + line);
      });
    }
    return transpose_packed<kLines * kLength>(first, store);
  }
  const std::byte* line = feed.data + static_cast<ptrdiff_t>(row) * feed.stride;
  repeat<kLines>([&](size_t i) GAUSSKL_INLINE {
    const std::byte* at = line;
    repeat<kLength>([&](size_t k) GAUSSKL_INLINE {
      store(i * kLength + k, load<T>(Tag<T>(), at));
      at = opaque(at + feed.element);
    });
    line += feed.line;
  });
}

template <Kind kKind, class L>
HWY_INLINE void read_side(Side<L> whole, const SideFeeds& all, size_t first_row) {
  using T = typename L::T;
  using V = typename L::V;
  constexpr size_t kDim = L::kCapacity;
  constexpr size_t kLines = kKind == Kind::kDiagonal ? 1 : kDim;
  const auto step = [](Side<L> side, const SideFeeds* feeds, size_t row) GAUSSKL_INLINE {
    read_feed<kLines, kDim, T>(
        feeds->spread, feeds->prefetches, row, [&](size_t j, V v) GAUSSKL_INLINE {
          side.cells()[kLines == 1 ? Side<L>::place(j, j) : Side<L>::place(j / kDim, j % kDim)] = v;
        });
    // Symmetry is checked first, while the entries are still in registers.
    if constexpr (kKind == Kind::kSymmetric) check<kKind>(L(), side, feeds->storage);
    if (kLines > 1 && HWY_UNLIKELY(feeds->transposed)) swap_triangles(L(), side);
    if constexpr (kKind == Kind::kFactor) check<kKind>(L(), side, feeds->storage);
    read_feed<1, kDim, T>(feeds->mean, feeds->prefetches, row,
                          [&](size_t j, V v) GAUSSKL_INLINE { side.mean(j) = v; });
  };
  as_step<L>(step, whole, &all, first_row);
}

// Takes at least one group of rows, and the last may overlap the one before. Returns whether it
// vouched for every pair.
template <class T>
using FixedKernel = bool (*)(const Feeds& feeds, size_t count, T* out);

// A group is one long chain of dependent instructions, so its end runs beside the next one's start.
template <class Method, class T, size_t kDim>
HWY_NOINLINE bool fixed_kernel(const Feeds& HWY_RESTRICT feeds, size_t count, T* HWY_RESTRICT out) {
  using L = Layout<Tag<T>, kDim>;
  using V = Vec<T>;
  using Steps = typename Method::template Steps<L>;
  const V one = splat<V>(1);
  Comparison<V> earlier{{one, {one, splat<V>(0)}}, one, one};
  size_t earlier_row = 0;
  V total = one;
  const auto finish = [&]() GAUSSKL_INLINE {
    const V results = if_accurate(earlier, kDim);
    hn::StoreU(results, Tag<T>(), out + earlier_row);
    total += results;
  };
  size_t next = 0;
  do {
    typename Sides<L>::Memory memory;
    const Sides<L> sides(memory);
    const size_t row = std::min(next, count - L::N);
    read_side<Steps::kOther>(sides.other(), feeds.other, row);
    read_side<Steps::kBase>(sides.base(), feeds.base, row);
    finish();
    earlier = compare<Method>(L(), sides, feeds.are_variances_exact);
    earlier_row = row;
  } while ((next += L::N) < count);
  finish();
  return hn::AllFalse(Tag<T>(), hn::IsNaN(total));
}

}  // namespace gausskl::impl::HWY_NAMESPACE::small
HWY_AFTER_NAMESPACE();

#endif
