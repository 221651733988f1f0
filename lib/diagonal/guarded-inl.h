// The loops for runs in which something was doubted. They take any input at all.
#if defined(GAUSSKL_DIAGONAL_GUARDED_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_DIAGONAL_GUARDED_INL_H
#undef GAUSSKL_DIAGONAL_GUARDED_INL_H
#else
#define GAUSSKL_DIAGONAL_GUARDED_INL_H
#endif

#include "diagonal/runs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// One run: the arrays as given, in the computed type, and the spreads in the form that is compared.
struct GuardedRun {
  Addresses given;
  const std::byte* p;
  const std::byte* q;
  size_t length;

  template <class T>
  [[nodiscard]] GuardedRun part(Range elements) const {
    const size_t skipped = elements.begin * sizeof(T);
    return {{given[0] + skipped, given[1] + skipped, given[2] + skipped, given[3] + skipped},
            p + skipped,
            q + skipped,
            elements.size()};
  }
};

struct Findings {
  bool doubted;  // anything that the exact tier would not have settled
  bool special;  // a point or an invalid element
  bool invalid;
};

// Writes each term: the exact tier's where that is trusted, NaN if the element is invalid.
template <class T>
using GuardedLoop = Findings (*)(const Pairs& pairs, const GuardedRun& run, T* terms);

template <class T>
GuardedLoop<T> choose_guarded_loop(Divergence divergence, int32_t form);

// A run's sum if no arithmetic is needed to know it: NaN, infinity or 0. Otherwise −1.
template <class T>
T screen_run(const Pairs& pairs, const GuardedRun& run);

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
