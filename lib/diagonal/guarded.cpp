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

// Any terms at all, but slowly.
template <class D, class T>
HWY_NOINLINE void any_terms(const Pairs& pairs, const Addresses& at, size_t i, Vec<T>& out) {
  using V = Vec<T>;
  const Tag<T> d;
  const Elements<V> e = elements_at<T>(at, i);
  const Verdict<V> verdict(DomainTest<V>(pairs.p.form), DomainTest<V>(pairs.q.form), e);
  const auto ordinary = hn::AndNot(verdict.point, verdict.valid);
  out = hn::IfThenElse(verdict.valid, hn::IfThenZeroElse(verdict.same_point, hn::Inf(d)),
                       splat<V>(kNaN<T>));
  if (!hn::AllFalse(d, ordinary))
    out = hn::IfThenElse(ordinary, D::value(WidePair<V>(pairs, e)), out);
}

// Points and NaN, which padding is made of, cost no branch.
template <class D, class Form, class T>
HWY_NOINLINE Findings guarded_loop(const Pairs& pairs, const GuardedRun& given,
                                   T* HWY_RESTRICT terms) {
  using V = Vec<T>;
  const Tag<T> d;
  const DomainTest<V> test_p(pairs.p.form);
  const DomainTest<V> test_q(pairs.q.form);
  const Addresses at{given.given[0], given.given[1], given.given[2], given.given[3]};
  const std::byte* spreads_p = given.p;
  const std::byte* spreads_q = given.q;
  auto any_point = hn::FirstN(d, 0);
  V sum = hn::Zero(d);
  bool any_slow = false;
  each_vector<T>(given.length, [&](size_t i) GAUSSKL_INLINE {
    const Elements<V> e = elements_at<T>(at, i);
    const V delta = e[kMeanP] - e[kMeanQ];
    const std::array points{test_p.is_point(e[kSpreadP]), test_q.is_point(e[kSpreadQ])};
    const auto [p, q] = without_points<Form>(points, load<T>(d, spreads_p + i * sizeof(T)),
                                             load<T>(d, spreads_q + i * sizeof(T)));
    auto doubt = splat<Bits<V>>(0);
    V term = term_of(D::template parts<Form>(p, q, doubt), delta);
    const auto nan = hn::Or(hn::IsEitherNaN(e[kSpreadP], e[kSpreadQ]), hn::IsNaN(delta));
    const auto settled = hn::Or(nan, hn::And(trusted<V>(doubt, Form::kDoubt), term < hn::Inf(d)));
    const auto point = hn::Or(points[0], points[1]);
    const auto same_point = hn::And(hn::And(points[0], points[1]), delta == hn::Zero(d));
    term = hn::IfThenElse(nan, splat<V>(kNaN<T>),
                          hn::IfThenElse(hn::AndNot(same_point, point), hn::Inf(d), term));
    if (HWY_UNLIKELY(!hn::AllTrue(d, settled))) {
      V slow;
      any_terms<D, T>(pairs, given.given, i, slow);
      term = hn::IfThenElse(settled, term, slow);
      any_slow = true;
    }
    hn::StoreU(term, d, terms + i);
    any_point = hn::Or(any_point, point);
    sum += term;
  });
  const bool invalid = !hn::AllFalse(d, hn::IsNaN(sum));
  const bool special = invalid || !hn::AllFalse(d, any_point);
  return {special || any_slow, special, invalid};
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
