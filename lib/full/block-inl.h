// A block of a matrix in registers, and the long sums that run over it.
#if defined(GAUSSKL_FULL_BLOCK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_FULL_BLOCK_INL_H
#undef GAUSSKL_FULL_BLOCK_INL_H
#else
#define GAUSSKL_FULL_BLOCK_INL_H
#endif

#include "full/error_model.h"
#include "math/loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// kWidth lines of kChunks vectors each.
template <class V, size_t kWidth, size_t kChunks>
struct Block {
  V cells[kWidth][kChunks];

  HWY_INLINE V& operator()(size_t line, size_t chunk) { return cells[line][chunk]; }

  // Calls body(line, chunk), from line `first` on.
  template <class Body>
  static HWY_INLINE void each(Body body, size_t first = 0) {
    loop<true>(first, kWidth, 1, [&](size_t line) GAUSSKL_INLINE {
      repeat<kChunks>([&](size_t chunk) GAUSSKL_INLINE { body(line, chunk); });
    });
  }

  // Calls add_terms(k) for k in [begin, end). It must add to the cells, or subtract from them.
  //
  // With `in_runs`, each whole run of terms is summed by itself, starting from the rounding error
  // of adding the run before. Small terms then cannot all be lost beside a large entry.
  template <class AddTerms>
  HWY_INLINE void accumulate(size_t begin, size_t end, bool in_runs, AddTerms add_terms) {
    if (in_runs && end - begin >= kLongestRun) {
      Block total = *this;
      each([&](size_t r, size_t c) GAUSSKL_INLINE { cells[r][c] = splat<V>(0); });
      for (; end - begin >= kLongestRun; begin += kLongestRun) {
        loop<false>(begin, begin + kLongestRun, 1, add_terms);
        // The totals belong in memory, where they leave the registers to the loop above.
        asm("" : "+m"(total));
        each([&](size_t r, size_t c) GAUSSKL_INLINE {
          const V sum = total(r, c) + cells[r][c];
          cells[r][c] -= sum - total(r, c);
          total(r, c) = sum;
        });
      }
      each([&](size_t r, size_t c) GAUSSKL_INLINE { cells[r][c] = total(r, c); });
    }
    loop<false>(begin, end, 1, add_terms);
  }
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
