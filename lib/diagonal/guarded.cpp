#include "core/isa.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "diagonal/guarded.cpp"
#include <hwy/foreach_target.h>

#include "diagonal/guarded-inl.h"
#include "diagonal/loops-inl.h"
#include "diagonal/validity-inl.h"
#include "diagonal/wide_pair-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {
namespace {

template <class T>
HWY_INLINE Elements<Vec<T>> elements_at(const Addresses& at, size_t i) {
  return {vector_at<T>(at[kMeanP], i), vector_at<T>(at[kSpreadP], i), vector_at<T>(at[kMeanQ], i),
          vector_at<T>(at[kSpreadQ], i)};
}

// The lanes whose terms need no arithmetic.
template <class V>
struct Verdict {
  HWY_INLINE Verdict(const DomainTest<V>& p, const DomainTest<V>& q, const Elements<V>& e)
      : valid(hn::And(p.is_valid(e[kMeanP], e[kSpreadP]), q.is_valid(e[kMeanQ], e[kSpreadQ]))),
        point(hn::Or(p.is_point(e[kSpreadP]), q.is_point(e[kSpreadQ]))),
        same_point(hn::And(hn::And(p.is_point(e[kSpreadP]), q.is_point(e[kSpreadQ])),
                           e[kMeanP] == e[kMeanQ])) {}

  MaskOf<V> valid;
  MaskOf<V> point;
  MaskOf<V> same_point;
};

template <class D, class T>
HWY_NOINLINE void wide_terms(const Pairs& pairs, const Addresses& at, size_t i, Vec<T>& out) {
  out = D::value(WidePair<Vec<T>>(pairs, elements_at<T>(at, i)));
}

template <class D, class Form, class T>
HWY_NOINLINE Findings guarded_loop(const Pairs& pairs, const GuardedRun& given,
                                   T* HWY_RESTRICT terms) {
  using V = Vec<T>;
  const Tag<T> d;
  const GuardedRun run = given;
  const DomainTest<V> test_p(pairs.p.form);
  const DomainTest<V> test_q(pairs.q.form);
  auto all_ordinary = hn::FirstN(d, kLanes<T>);
  auto all_valid = all_ordinary;
  bool any_wide = false;
  each_vector<T>(run.length, [&](size_t i) GAUSSKL_INLINE {
    const Elements<V> e = elements_at<T>(run.given, i);
    const Verdict<V> verdict(test_p, test_q, e);
    auto doubt = splat<Bits<V>>(0);
    V term = term_of(D::template parts<Form>(vector_at<T>(run.p, i), vector_at<T>(run.q, i), doubt),
                     e[kMeanP] - e[kMeanQ]);
    check_finite(term, doubt);
    const auto ordinary = hn::AndNot(verdict.point, verdict.valid);
    const auto untrusted = hn::AndNot(trusted<V>(doubt, Form::kDoubt), ordinary);
    all_ordinary = hn::And(all_ordinary, ordinary);
    all_valid = hn::And(all_valid, verdict.valid);
    const V settled = hn::IfThenElse(
        verdict.valid, hn::IfThenZeroElse(verdict.same_point, hn::Inf(d)), splat<V>(kNaN<T>));
    term = hn::IfThenElse(ordinary, term, settled);
    if (HWY_UNLIKELY(!hn::AllFalse(d, untrusted))) {
      V wide;
      wide_terms<D, T>(pairs, given.given, i, wide);
      term = hn::IfThenElse(untrusted, wide, term);
      any_wide = true;
    }
    hn::StoreU(term, d, terms + i);
  });
  const bool special = !hn::AllTrue(d, all_ordinary);
  return {special || any_wide, special, !hn::AllTrue(d, all_valid)};
}

}  // namespace

template <class T>
GuardedLoop<T> choose_guarded_loop(Divergence divergence, int32_t form) {
  return with_policies<T>(divergence, form, []<class D, class Form>(D, Form) -> GuardedLoop<T> {
    return guarded_loop<D, Form, T>;
  });
}

template <class T>
T screen_run(const Pairs& pairs, const GuardedRun& run) {
  using V = Vec<T>;
  const Tag<T> d;
  const DomainTest<V> test_p(pairs.p.form);
  const DomainTest<V> test_q(pairs.q.form);
  auto infinite = hn::FirstN(d, 0);
  auto all_same = hn::FirstN(d, kLanes<T>);
  for (size_t next = 0; next < run.length; next += kLanes<T>) {
    const Verdict<V> verdict(test_p, test_q,
                             elements_at<T>(run.given, std::min(next, run.length - kLanes<T>)));
    if (!hn::AllTrue(d, verdict.valid)) return kNaN<T>;
    infinite = hn::Or(infinite, hn::AndNot(verdict.same_point, verdict.point));
    all_same = hn::And(all_same, verdict.same_point);
  }
  return !hn::AllFalse(d, infinite) ? kInfinity<T> : hn::AllTrue(d, all_same) ? 0 : -1;
}

template GuardedLoop<float> choose_guarded_loop<float>(Divergence, int32_t);
template GuardedLoop<double> choose_guarded_loop<double>(Divergence, int32_t);
template float screen_run<float>(const Pairs&, const GuardedRun&);
template double screen_run<double>(const Pairs&, const GuardedRun&);

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
