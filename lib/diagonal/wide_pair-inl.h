// The wide tier: one vector of elements of any valid pair, over the whole exponent range.
#if defined(GAUSSKL_DIAGONAL_WIDE_PAIR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_DIAGONAL_WIDE_PAIR_INL_H
#undef GAUSSKL_DIAGONAL_WIDE_PAIR_INL_H
#else
#define GAUSSKL_DIAGONAL_WIDE_PAIR_INL_H
#endif

#include "divergence/divergences-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// A vector from each of the four arrays, as the caller gave them.
template <class V>
using Elements = std::array<V, kInputCount>;

// a's variance over b's, however large their exponents.
template <class V>
struct VarianceRatio {
  HWY_INLINE VarianceRatio(const WideSpread<V>& a, const WideSpread<V>& b) {
    // Half the logarithm of the exponentials' ratio, and what its rounding lost (Knuth's TwoSum).
    const V x = a.half_log - b.half_log;
    const V taken = x - a.half_log;
    const V reach = splat<V>(kWidestExponent<V> / 2);
    const V lost =
        hn::IfThenElseZero(hn::Abs(x) < reach, (a.half_log - (x - taken)) - (b.half_log + taken));
    const V cut = hn::Min(hn::Max(x, hn::Neg(reach)), reach);
    value = a.scale / b.scale * wide_exp(cut + cut, lost + lost);
    cut_off = x - cut;
  }

  Wide<V> value;
  V cut_off;  // what half its logarithm lacks
};

// How one variance compares with another, r being their ratio.
template <class V>
struct WideRatio {
  Wide<V> excess;  // r − 1
  V half_gap;      // ½·(r − 1 − ln r)
};

template <class V>
class WidePair {
 public:
  HWY_INLINE WidePair(const Pairs& pairs, const Elements<V>& given)
      : exact_form_(pairs.p.form == pairs.q.form && compares_exactly(pairs.p.info()) ? pairs.p.form
                                                                                     : 0),
        given_{given[kSpreadP], given[kSpreadQ]},
        delta_(wide_difference(given[kMeanP], given[kMeanQ])) {
    wide_spread(pairs.p.form, given_[0], spreads_[0]);
    wide_spread(pairs.q.form, given_[1], spreads_[1]);
  }

  // Neither side may be a point.
  HWY_INLINE V kl(Direction direction) const {
    const size_t to = direction == Direction::kForward ? 1 : 0;
    WideRatio<V> ratio;
    compare(1 - to, to, ratio);
    return ratio.half_gap + narrowed(delta_ * delta_ * 0.5 / spreads_[to].variance());
  }

  // A point gives the limit.
  HWY_INLINE void add_kl_gradient(Direction direction) {
    const size_t to = direction == Direction::kForward ? 1 : 0;
    WideRatio<V> ratio;
    compare(1 - to, to, ratio);
    const Wide<V> pull = delta_ / spreads_[to].variance();
    for_mean_ = for_mean_ + pull;
    for_log_variance_[1 - to] = for_log_variance_[1 - to] + ratio.excess * 0.5;
    for_log_variance_[to] = for_log_variance_[to] + (ratio.excess + pull * delta_) * -0.5;
  }

  // What has been added, times `weight`.
  [[nodiscard]] HWY_INLINE Elements<V> gradient(V weight) const {
    const Wide<V> scale = widened(weight);
    const V mean = narrowed(for_mean_ * scale);
    return {mean, narrowed(for_log_variance_[0] * spreads_[0].slope * scale), hn::Neg(mean),
            narrowed(for_log_variance_[1] * spreads_[1].slope * scale)};
  }

 private:
  // r − 1 for an r near 1, from the exact difference of two spreads of one form.
  [[nodiscard]] HWY_INLINE V exact_excess(V from, V to) const {
    const V half = with_paired_form<V>(exact_form_, [&]<class Form>(Form) GAUSSKL_INLINE {
      auto unused = splat<Bits<V>>(0);
      if constexpr (Form::kLogarithmic) {
        return Form::half_excess(from, to, unused);
      } else {
        const Wide<V> unit = widened(to);
        return Form::half_excess(narrowed<V>({from, hn::Neg(unit.exponent)}), unit.fraction,
                                 unused);
      }
    });
    return half + half;
  }

  HWY_NOINLINE void compare(size_t from, size_t to, WideRatio<V>& out) const {
    const V one = splat<V>(1);
    const V half = splat<V>(0.5);
    const WideSpread<V>& a = spreads_[from];
    const WideSpread<V>& b = spreads_[to];
    const VarianceRatio<V> compared(a, b);
    const Wide<V> ratio = compared.value;

    const V rounded = narrowed(ratio) - one;
    const auto near = hn::And(rounded > splat<V>(-1.0 / 3), rounded < half);
    const V excess = exact_form_ != 0 ? exact_excess(given_[from], given_[to]) : rounded;
    const V half_ratio = narrowed(ratio * 0.5);
    const V far_gap = (half_ratio - half) - hn::MulAdd(wide_log(ratio), half, compared.cut_off);
    out.half_gap = hn::IfThenElse(
        near, half_gap_near_one(excess * half, excess / (excess + splat<V>(2)), splat<V>(0)),
        hn::IfThenElse(hn::IsInf(half_ratio), half_ratio, far_gap));
    const V unbounded = splat<V>(-kUnbounded / 2);
    const auto both_points = hn::And(a.scale.exponent < unbounded, b.scale.exponent < unbounded);
    out.excess = select(hn::Or(near, both_points), widened(hn::IfThenZeroElse(both_points, excess)),
                        ratio + Wide<V>{hn::Neg(one), splat<V>(0)});
  }

  int32_t exact_form_;  // 0 unless the spreads compare exactly
  std::array<V, 2> given_;
  std::array<WideSpread<V>, 2> spreads_;
  Wide<V> delta_;
  Wide<V> for_mean_ = widened(splat<V>(0));
  std::array<Wide<V>, 2> for_log_variance_{for_mean_, for_mean_};
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
