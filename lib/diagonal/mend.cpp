#include "core/isa.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "diagonal/mend.cpp"
#include <hwy/foreach_target.h>

#include "diagonal/loops-inl.h"
#include "diagonal/mend-inl.h"
#include "diagonal/wide_pair-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {
namespace {

template <class T>
HWY_INLINE Elements<Vec<T>> elements_at(const Addresses& at, size_t i) {
  return {vector_at<T>(at[kMeanP], i), vector_at<T>(at[kSpreadP], i), vector_at<T>(at[kMeanQ], i),
          vector_at<T>(at[kSpreadQ], i)};
}

template <class T>
HWY_INLINE std::array<DomainTest<Vec<T>>, 2> tests_of(const std::array<Domain<T>, 2>& domains) {
  return {DomainTest<Vec<T>>(domains[0]), DomainTest<Vec<T>>(domains[1])};
}

// An element's term where that needs no arithmetic, and elsewhere −1. It chooses between values,
// since CPUs have fewer units for joining masks.
template <class V>
HWY_INLINE V verdict(const std::array<DomainTest<V>, 2>& tests, const Elements<V>& e) {
  const hn::DFromV<V> d;
  const auto p_is_point = tests[0].is_point(e[kSpreadP]);
  const V of_two_points = hn::IfThenZeroElse(e[kMeanP] == e[kMeanQ], hn::Inf(d));
  V term = hn::IfThenElse(tests[1].is_point(e[kSpreadQ]),
                          hn::IfThenElse(p_is_point, of_two_points, hn::Inf(d)),
                          hn::IfThenElse(p_is_point, hn::Inf(d), splat<V>(-1)));
  const V nan = splat<V>(kNaN<hn::TFromV<V>>);
  term = hn::IfThenElse(tests[0].is_valid(e[kMeanP], e[kSpreadP]), term, nan);
  return hn::IfThenElse(tests[1].is_valid(e[kMeanQ], e[kSpreadQ]), term, nan);
}

// Computes the terms that the verdict has left.
template <class D, class T>
HWY_NOINLINE void wide_terms(const Pairs& pairs, const Addresses& at, Range elements, T* terms) {
  const Tag<T> d;
  each_vector<T>(elements.size(), [&](size_t offset) GAUSSKL_INLINE {
    const size_t i = elements.begin + offset;
    const Vec<T> term = hn::LoadU(d, terms + i);
    const auto open = term < hn::Zero(d);
    if (hn::AllFalse(d, open)) return;
    const Vec<T> wide = D::value(WidePair<Vec<T>>(pairs, elements_at<T>(at, i)));
    hn::StoreU(hn::IfThenElse(open, wide, term), d, terms + i);
  });
}

}  // namespace

template <class T>
template <class D, class Form>
bool Mender<T>::loop(const Mender& self, const GivenRun& run, Range elements,
                     T* HWY_RESTRICT terms) {
  using V = Vec<T>;
  const Tag<T> d;
  const GivenRun at = run;
  const auto tests = tests_of(self.domains_);
  const bool is_converted = at.p != at.given[kSpreadP] || at.q != at.given[kSpreadQ];
  // Among short rows, which vectors are doubted is too hard for the CPU to predict.
  const bool skips = self.pairs_.dim() >= 2 * kLanes<T>;
  V verdicts = hn::Zero(d);
  V any_term = hn::Zero(d);
  each_vector<T>(elements.size(), [&](size_t offset) GAUSSKL_INLINE {
    const size_t i = elements.begin + offset;
    V p = vector_at<T>(at.p, i);
    V q = vector_at<T>(at.q, i);
    const V exact = hn::LoadU(d, terms + i);
    // Only the doubt is used, so the compiler drops the arithmetic.
    auto doubt = splat<Bits<V>>(0);
    D::template parts<Form>(p, q, doubt);
    check_finite(exact, doubt);
    const auto sure = trusted<V>(doubt, Form::kDoubt);
    if (skips && hn::AllTrue(d, sure)) return;
    if (HWY_UNLIKELY(is_converted)) {
      p = vector_at<T>(at.given[kSpreadP], i);
      q = vector_at<T>(at.given[kSpreadQ], i);
    }
    const V settled = verdict(
        tests, {vector_at<T>(at.given[kMeanP], i), p, vector_at<T>(at.given[kMeanQ], i), q});
    const V term = hn::IfThenElse(sure, exact, settled);
    hn::StoreU(term, d, terms + i);
    verdicts += settled;
    any_term = hn::Or(any_term, term);
  });
  if (!hn::AllFalse(d, hn::IsNegative(any_term)))
    wide_terms<D>(self.pairs_, run.given, elements, terms);
  return hn::AllFalse(d, hn::IsNaN(verdicts));
}

template <class T>
Mender<T>::Mender(const Pairs& pairs, int32_t compared_form)
    : pairs_(pairs),
      domains_{domain_of<T>(pairs.p.info()), domain_of<T>(pairs.q.info())},
      loop_(with_policies<T>(pairs.divergence, compared_form,
                             []<class D, class Form>(D, Form) { return &loop<D, Form>; })) {}

template <class T>
bool Mender<T>::screen(const Addresses& given, size_t length, T& sum) const {
  const Tag<T> d;
  const auto tests = tests_of(domains_);
  const auto verdict_at = [&](size_t i)
                              GAUSSKL_INLINE { return verdict(tests, elements_at<T>(given, i)); };
  // NaN that pads a row shows at once.
  Vec<T> verdicts = verdict_at(length - kLanes<T>);
  if (hn::AllFalse(d, hn::IsNaN(verdicts))) {
    for (size_t i = 0; i + kLanes<T> < length; i += kLanes<T>) verdicts += verdict_at(i);
  }
  sum = hn::ReduceSum(d, verdicts);
  return !(sum < 0);
}

template class Mender<float>;
template class Mender<double>;

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
