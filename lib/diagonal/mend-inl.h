// Settles what the exact tier doubts. These loops take any input at all.
#if defined(GAUSSKL_DIAGONAL_MEND_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_DIAGONAL_MEND_INL_H
#undef GAUSSKL_DIAGONAL_MEND_INL_H
#else
#define GAUSSKL_DIAGONAL_MEND_INL_H
#endif

#include "diagonal/runs-inl.h"
#include "diagonal/validity-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// One run: the arrays as given, in the computed type, and the spreads in the form that is compared.
struct GivenRun {
  Addresses given;
  const std::byte* p;
  const std::byte* q;
};

template <class T>
class Mender {
 public:
  Mender(const Pairs& pairs, int32_t compared_form);

  // Rewrites those of the exact tier's terms that it doubts. An invalid element's becomes NaN,
  // and then it returns false.
  bool mend(const GivenRun& run, Range elements, T* terms) const {
    return loop_(*this, run, elements, terms);
  }

  // Writes a run's sum if no arithmetic is needed to know it: NaN, infinity or 0.
  bool screen(const Addresses& given, size_t length, T& sum) const;

 private:
  template <class D, class Form>
  static bool loop(const Mender& self, const GivenRun& run, Range elements, T* terms);

  const Pairs& pairs_;
  std::array<Domain<T>, 2> domains_;
  bool (*loop_)(const Mender&, const GivenRun&, Range, T*);
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
