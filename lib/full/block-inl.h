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

inline constexpr size_t kVectorRegisters = HWY_ARCH_X86 && HWY_MAX_BYTES < 64 ? 16 : 32;

// Keeps GCC from starting later work early, which would spill a block that fills the registers.
HWY_INLINE void keep_order() { asm volatile(""); }

// Moves a run's sum to the total, and leaves it the rounding error of doing so.
template <class V>
HWY_INLINE void carry(V& run, V& total) {
  const V sum = total + run;
  run -= sum - total;
  total = sum;
}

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

  // Calls add_terms(k) for k below `count`. It must add to the cells, or subtract from them.
  //
  // With `in_runs`, each whole run of terms is summed by itself, starting from the rounding error
  // of adding the run before. Small terms then cannot all be lost beside a large entry.
  template <size_t kBusyRegisters = kChunks + 2, class AddTerms>
  HWY_INLINE void accumulate(size_t count, bool in_runs, AddTerms add_terms) {
    // A store takes a multiply-add's turn, so totals stay in registers as far as those go.
    constexpr size_t kHeld =
        std::min(kWidth, (kVectorRegisters - kWidth * kChunks - kBusyRegisters) / kChunks);
    constexpr size_t kRun = kRunOf<hn::TFromV<V>>;
    size_t begin = 0;
    if (in_runs && count >= kRun) {
      Block held;
      Block stored;
      const auto total = [&](size_t r, size_t c)
                             GAUSSKL_INLINE -> V& { return r < kHeld ? held(r, c) : stored(r, c); };
      each([&](size_t r, size_t c) GAUSSKL_INLINE {
        total(r, c) = cells[r][c];
        cells[r][c] = splat<V>(0);
      });
      for (; count - begin >= kRun; begin += kRun) {
        loop<false>(0, kRun, 1, [&](size_t k) GAUSSKL_INLINE { add_terms(begin + k); });
        if constexpr (kHeld < kWidth) asm("" : "+m"(stored));
        each([&](size_t r, size_t c) GAUSSKL_INLINE {
          carry(cells[r][c], total(r, c));
          keep_order();
        });
      }
      each([&](size_t r, size_t c) GAUSSKL_INLINE { cells[r][c] = total(r, c); });
    }
    loop<false>(begin, count, 1, add_terms);
  }
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
