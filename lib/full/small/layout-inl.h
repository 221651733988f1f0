// How the unrolled kernels lay small matrices over vectors.
//
// A "panel" is the rows that share a vector. With one row to a panel, each lane holds a pair of its
// own. With more, the lanes hold the rows of a single pair. Both do the same arithmetic on each
// entry, so they give the same bits.
#if defined(GAUSSKL_FULL_SMALL_LAYOUT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_FULL_SMALL_LAYOUT_INL_H
#undef GAUSSKL_FULL_SMALL_LAYOUT_INL_H
#else
#define GAUSSKL_FULL_SMALL_LAYOUT_INL_H
#endif

#include "full/error_model.h"
#include "full/small/kernels.h"
#include "math/loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE::small {

inline constexpr bool kManyRegisters = HWY_MAX_BYTES >= 64 || HWY_ARCH_ARM_A64;

template <size_t kValue>
using Index = std::integral_constant<size_t, kValue>;

// Calls body(Index<value>), for a value from kLeast to kMost.
template <size_t kLeast, size_t kMost, class Body>
HWY_INLINE auto with_index(size_t value, Body body) {
  if constexpr (kMost == kLeast) {
    return body(Index<kMost>());
  } else {
    constexpr size_t kMiddle = (kLeast + kMost) / 2;
    if (value <= kMiddle) return with_index<kLeast, kMiddle>(value, body);
    return with_index<kMiddle + 1, kMost>(value, body);
  }
}

// With a kDim of 0, one routine serves every dim, and merely stops earlier for some.
template <class D, size_t kDim, bool kOnePair = false>
struct Layout {
  using Tag = D;
  using T = hn::TFromD<D>;
  using V = hn::Vec<D>;
  static constexpr size_t N = hn::MaxLanes(D());
  static constexpr size_t kRows = kOnePair ? N : 1;  // of a panel
  static constexpr size_t kCapacity = kDim == 0 ? kLargestSmallDim : kDim;
  static constexpr size_t kPanels = kCapacity / kRows;
  static constexpr bool kFixed = kDim != 0;
  static constexpr bool kDouble = sizeof(T) == 8;
  // In double there is less to keep, since the sides are factored apart.
  static constexpr size_t kRowsInRegisters = kDouble && kManyRegisters ? 7 : 0;
  static constexpr bool kInRegisters = kFixed && (kDim <= (kRowsInRegisters > 0 ? 5 : 4) || N == 1);
  // The columns of a panel that are eliminated side by side.
  static constexpr size_t kBlock = kOnePair ? 1 : kManyRegisters ? 12 : kDouble ? 6 : 4;
  static constexpr bool kHasHeads = !kOnePair && !kFixed;
  static constexpr size_t kLargestWithoutHeads = kDouble ? 12 : kManyRegisters ? 11 : kLongestRun;

  size_t size = kDim;

  [[nodiscard]] constexpr size_t dim() const { return kFixed ? kDim : size; }

  // Of the vector that holds entry (i, j) of a triangle. It does not depend on the dim.
  static constexpr size_t place(size_t i, size_t j) {
    return i / kRows * (i / kRows + 1) / 2 * kRows + j;
  }
  // The same for a triangle without its diagonal.
  static constexpr size_t strict_place(size_t i, size_t j) {
    return place(kOnePair ? i : i - 1, j);
  }

  // What row i has in a vector of its panel, in every lane that needs it.
  static HWY_INLINE V of_row(V panel, size_t i) {
    if constexpr (kOnePair) {
      const hn::RebindToUnsigned<D> du;
      const auto lane = hn::Set(du, static_cast<hn::TFromD<decltype(du)>>(i % kRows));
      return hn::TableLookupLanes(panel, hn::IndicesFromVec(D(), lane));
    } else {
      return panel;
    }
  }
  // The same from memory, which is slower to arrive but takes no arithmetic unit.
  static HWY_INLINE V of_stored_row(const V& panel, size_t i) {
    if constexpr (kOnePair) {
      return hn::Set(D(), read<T>(&panel, i % kRows));
    } else {
      return panel;
    }
  }

  // Column k of the panel from row `top`, with zeros on and above the diagonal.
  static HWY_INLINE V below_diagonal(V column, size_t top, size_t k) {
    if constexpr (kOnePair) {
      if (k >= top) return hn::IfThenZeroElse(hn::FirstN(D(), k + 1 - top), column);
    }
    return column;
  }

  // Keeps the compiler from carrying whole matrices along in spilled registers.
  static HWY_INLINE void fence() {
    if constexpr (!kInRegisters) asm volatile("" ::: "memory");
  }

  // Calls body(top) with the first row of each panel from kBegin to kEnd.
  template <bool kFenced = true, size_t kBegin = 0, size_t kEnd = kCapacity, class Body>
  HWY_INLINE void each_panel(Body body) const {
    GAUSSKL_UNROLL
    for (size_t top = kBegin; top < kEnd; top += kRows) {
      if (kFenced && top >= kRowsInRegisters) fence();
      body(top);
      if (!kFixed && top + kRows >= dim()) break;
    }
  }

  // The same with body(top, Index<head>). A long row may leave its first columns, its
  // "head", to before(top) and after(top). All such rows then share that code, without which the
  // largest dims would not fit the processor's cache of decoded instructions.
  template <bool kHot = false, class Before, class Body, class After>
  HWY_INLINE void each_panel(Before before, Body body, After after) const {
    const auto whole = [&](size_t top) GAUSSKL_INLINE { body(top, Index<0>()); };
    if constexpr (kHot && kInRegisters && kDim >= 4) {
      // A loop is unrolled too late for GCC to keep the sides out of memory, which costs up to a
      // third. This way takes twice as long to compile.
      [&]<size_t... kTop>(std::index_sequence<kTop...>)
          GAUSSKL_INLINE { (whole(kTop), ...); }(std::make_index_sequence<kDim>());
    } else if constexpr (!kHasHeads) {
      each_panel(whole);
    } else {
      each_panel<true, 0, kLongestRun>(whole);
      if (dim() <= kLongestRun) return;
      if constexpr (kLargestWithoutHeads > kLongestRun) {
        if (dim() <= kLargestWithoutHeads)
          return each_panel<true, kLongestRun, kLargestWithoutHeads>(whole);
      }
      loop<false>(kLongestRun, dim(), 1, [&](size_t top) GAUSSKL_INLINE {
        fence();
        before(top);
        fence();
        with_index<kLongestRun, kCapacity - 1>(
            top, [&](auto row) GAUSSKL_INLINE { body(row, Index<kLongestRun>()); });
        fence();
        after(top);
      });
    }
  }

  // Calls body(i) for the rows or columns from `begin` to `end` that the matrices have, given that
  // they have the panel from row `top`.
  template <class Body>
  HWY_INLINE void each(size_t top, size_t begin, size_t end, Body body) const {
    GAUSSKL_UNROLL
    for (size_t i = begin; i < end; ++i) {
      if (kOnePair && i > top && i >= dim()) break;
      body(i);
    }
  }

  template <class Body>
  HWY_INLINE void each_dimension(Body body) const {
    loop<kFixed>(0, dim(), 1, body);
  }
};

template <class Body, class... Arguments>
HWY_NOINLINE auto out_of_line(Body body, Arguments... arguments) {
  return body(arguments...);
}

// Calls body(). It is compiled once for its layout, unless the sides are in registers.
template <class L, class Body, class... Arguments>
HWY_INLINE auto as_step(Body body, Arguments... arguments) {
  if constexpr (L::kInRegisters) {
    return body(arguments...);
  } else {
    return out_of_line(body, arguments...);
  }
}

// Calls body(top, j) on the vectors that reach below the diagonal, in plain loops.
template <class L, class Body>
HWY_INLINE void each_below_diagonal(L l, Body body) {
  loop<L::kFixed>(0, l.dim(), L::kRows, [&](size_t top) GAUSSKL_INLINE {
    loop<L::kFixed>(0, std::min(l.dim(), top + L::kRows) - 1, 1,
                    [&](size_t j) GAUSSKL_INLINE { body(top, j); });
  });
}

// The memory for one Gaussian of each pair. A matrix is factored in place as L·diag(pivot)·Lᵀ.
template <class L>
class Side {
  using V = typename L::V;
  static constexpr size_t kLower = L::place(L::kCapacity, 0);
  static constexpr size_t kArrays = L::kCapacity + L::kPanels + (L::kRows > 1 ? L::kCapacity : 0);

 public:
  // In vectors. The upper triangle lies just beyond the rest.
  static constexpr size_t kSize = kArrays + kLower;
  static constexpr size_t kUpperSize = L::strict_place(L::kCapacity, 0);

  explicit HWY_INLINE Side(V* memory) : memory_(memory) {}

  // Where entry (i, j) of the given matrix lies among the cells.
  static constexpr size_t place(size_t i, size_t j) {
    return j <= i ? L::place(i, j) : kLower + L::strict_place(j, i);
  }
  HWY_INLINE V* cells() const { return memory_ + kArrays; }

  // The given lower triangle, and then what the steps make of it.
  HWY_INLINE V& lower(size_t i, size_t j) const { return cells()[L::place(i, j)]; }
  // The transpose of the given upper triangle.
  HWY_INLINE V& upper(size_t i, size_t j) const { return cells()[kLower + L::strict_place(i, j)]; }
  // As given, and then the variance. The first is NaN if a check failed.
  HWY_INLINE V& diagonal(size_t i) const {
    return L::kRows > 1 ? memory_[L::kCapacity + L::kPanels + i] : lower(i, i);
  }
  // Of the pivot.
  HWY_INLINE V& reciprocal(size_t i) const { return memory_[i]; }
  HWY_INLINE V& mean(size_t i) const { return memory_[L::kCapacity + i / L::kRows]; }

 private:
  V* memory_;
};

// The memory for pairs. Their "base" is the side whose factor the solves use, or the diagonal one.
// It lies over the other's upper triangle, so the other is loaded and checked first.
template <class L>
class Sides {
  using V = typename L::V;
  static constexpr size_t kArrays = 4 * L::kCapacity;

 public:
  using Memory = V[kArrays + 2 * Side<L>::kSize + Side<L>::kUpperSize];

  explicit HWY_INLINE Sides(V* memory) : memory_(memory) {}

  HWY_INLINE Side<L> other() const { return Side<L>(memory_ + kArrays); }
  HWY_INLINE Side<L> base() const { return Side<L>(memory_ + kArrays + Side<L>::kSize); }
  // What a triangular solve gives.
  HWY_INLINE V& solution(size_t i, size_t j) const { return base().upper(i, j); }

  // The other's pivot over the base's, and that less 1.
  HWY_INLINE V& ratio(size_t j) const { return memory_[4 * j]; }
  HWY_INLINE V& excess(size_t j) const { return memory_[4 * j + 1]; }
  // The steps give these their meanings.
  HWY_INLINE V& weight(size_t j) const { return memory_[4 * j + 2]; }
  HWY_INLINE V& change(size_t j) const { return memory_[4 * j + 3]; }

 private:
  V* memory_;
};

}  // namespace gausskl::impl::HWY_NAMESPACE::small
HWY_AFTER_NAMESPACE();

#endif
