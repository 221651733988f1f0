// With r = vp/vq and Δ = mp − mq, the derivatives of a term of KL(p‖q) are
//
//     ∂/∂mp = Δ/vq = −∂/∂mq      ∂/∂ln vp = ½·(r − 1)      ∂/∂ln vq = −½·(r − 1 + Δ²/vq)
//
// and each form's policy gives r − 1 without cancellation.
#if defined(GAUSSKL_GRADIENT_DIAGONAL_LOOPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_GRADIENT_DIAGONAL_LOOPS_INL_H
#undef GAUSSKL_GRADIENT_DIAGONAL_LOOPS_INL_H
#else
#define GAUSSKL_GRADIENT_DIAGONAL_LOOPS_INL_H
#endif

#include "diagonal/runs-inl.h"
#include "diagonal/validity-inl.h"
#include "diagonal/wide_pair-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// One run of elements.
struct GradientRun {
  Addresses compared;  // the inputs, with the spreads in the form that is compared
  Addresses slopes;    // of the converted spreads; null for the others
  Addresses out;
  const std::byte* weights;
  size_t length;
};

// Zero wins over infinity and NaN: a masked term adds nothing, whatever it holds.
template <class V>
HWY_INLINE V times(V a, V b) {
  return hn::IfThenZeroElse(hn::Or(a == splat<V>(0), b == splat<V>(0)), a * b);
}

// Sums a divergence's directions for trusted spreads. With kHasPoints, the lanes in `points` get
// their limits instead.
template <class Form, class V, bool kHasPoints = false>
struct TrustedGradient {
  template <class Way>
  HWY_INLINE void add_kl_gradient(Way /*direction*/) {
    constexpr bool kForward = Way::value == Direction::kForward;
    constexpr size_t kTo = kForward ? 1 : 0;
    V half_pull =
        delta * (is_q_standard && kForward ? splat<V>(0.5) : Form::weight(spreads[kTo], doubt));
    V excess = Form::half_excess(spreads[1 - kTo], spreads[kTo], doubt);
    V for_to = hn::NegMulSub(half_pull, delta, excess);
    if constexpr (kHasPoints) {
      check_finite(for_to, doubt);
      const V infinity = splat<V>(kInfinity<double>);
      const V limit = hn::IfThenElse(points[kTo], hn::IfThenZeroElse(points[1 - kTo], infinity),
                                     splat<V>(-0.5));
      half_pull = hn::IfThenElse(points[kTo], times(delta, infinity), half_pull);
      excess = hn::IfThenElse(hn::Or(points[0], points[1]), limit, excess);
      for_to = hn::NegMulSub(half_pull, delta, excess);
    }
    for_mean = kForward ? half_pull + half_pull : for_mean + (half_pull + half_pull);
    for_log_variance[1 - kTo] = kForward ? excess : for_log_variance[1 - kTo] + excess;
    for_log_variance[kTo] = kForward ? for_to : for_log_variance[kTo] + for_to;
  }

  std::array<V, 2> spreads;
  V delta;
  Bits<V>& doubt;
  bool is_q_standard = false;
  std::array<MaskOf<V>, 2> points{};
  V for_mean{};
  std::array<V, 2> for_log_variance{};
};

template <class T>
HWY_INLINE void store_at(Vec<T> value, const std::byte* run, size_t i) {
  hn::StoreU(value, Tag<T>(), reinterpret_cast<T*>(const_cast<std::byte*>(run)) + i);
}

// A run whose spreads are taken on trust. With kStandard, q is neither read nor written.
template <class D, class Form, bool kStandard, bool kConverts, class T>
class TrustedRun {
 public:
  using V = Vec<T>;
  static constexpr size_t kUsed = kStandard ? 2 : kInputCount;

  // It copies the addresses, so that the stores cannot change them.
  explicit HWY_INLINE TrustedRun(const GradientRun& run) : weights_(run.weights) {
    repeat<kUsed>([&](size_t input) GAUSSKL_INLINE {
      in_[input] = run.compared[input];
      out_[input] = run.out[input];
      if constexpr (kConverts) slopes_[input] = run.slopes[input];
    });
  }

  [[nodiscard]] HWY_INLINE V weight(size_t i) const { return vector_at<T>(weights_, i); }
  [[nodiscard]] HWY_INLINE V delta(size_t i) const {
    return kStandard ? input(kMeanP, i) : input(kMeanP, i) - input(kMeanQ, i);
  }

  HWY_INLINE Elements<V> gradients(size_t i, V weight, Bits<V>& doubt) const {
    const auto slope = [&](Input which, V spread) GAUSSKL_INLINE {
      return kConverts && slopes_[which] != nullptr ? vector_at<T>(slopes_[which], i)
                                                    : Form::slope(spread);
    };
    TrustedGradient<Form, V> pair{
        {input(kSpreadP, i), kStandard ? splat<V>(Form::kUnit) : input(kSpreadQ, i)},
        delta(i),
        doubt,
        kStandard};
    D::gradient(pair);
    const V mean = pair.for_mean * weight;
    return {
        mean, pair.for_log_variance[0] * slope(kSpreadP, pair.spreads[0]) * weight, hn::Neg(mean),
        kStandard ? weight : pair.for_log_variance[1] * slope(kSpreadQ, pair.spreads[1]) * weight};
  }

  // It is finite only if they all are.
  static HWY_INLINE V sum(const Elements<V>& out) {
    const V of_p = out[kMeanP] + out[kSpreadP];
    return kStandard ? of_p : of_p + out[kSpreadQ];
  }

  HWY_INLINE void store(const Elements<V>& out, size_t i) const {
    repeat<kUsed>([&](size_t input) GAUSSKL_INLINE { store_at<T>(out[input], out_[input], i); });
  }

 private:
  [[nodiscard]] HWY_INLINE V input(Input which, size_t i) const {
    return vector_at<T>(in_[which], i);
  }

  Addresses in_;
  Addresses out_;
  Addresses slopes_;
  const std::byte* weights_;
};

// Returns false if it doubts anything.
template <class D, class Form, bool kStandard, bool kConverts, class T>
HWY_NOINLINE bool gradient_loop(const GradientRun& given) {
  using V = Vec<T>;
  const TrustedRun<D, Form, kStandard, kConverts, T> run(given);
  auto doubt = splat<Bits<V>>(0);
  V total = hn::Zero(Tag<T>());
  each_vector<T>(given.length, [&](size_t i) GAUSSKL_INLINE {
    const Elements<V> out = run.gradients(i, run.weight(i), doubt);
    run.store(out, i);
    total += run.sum(out);
  });
  check_finite(total, doubt);
  return hn::AllTrue(Tag<T>(), trusted<V>(doubt, Form::kDoubt));
}

// What the other loops need as well.
struct GuardedGradientRun : GradientRun {
  Addresses given;
  const std::byte* marks;  // NaN throughout an invalid pair
};

struct PaddingFindings {
  bool is_trusted = true;
  bool has_equal_points = false;
};

// gradient_loop for padded data. It passes over marked pairs, if there are marks, and over elements
// that are one point on both sides, whose gradient is 0.
template <class D, class Form, bool kStandard, bool kConverts, class T>
HWY_NOINLINE PaddingFindings padded_gradient_loop(const Pairs& pairs,
                                                  const GuardedGradientRun& given) {
  using V = Vec<T>;
  const Tag<T> d;
  const TrustedRun<D, Form, kStandard, kConverts, T> run(given);
  const std::array<DomainTest<V>, 2> tests{DomainTest<V>(pairs.p.form),
                                           DomainTest<V>(pairs.q.form)};
  const std::array spreads{given.given[kSpreadP], given.given[kSpreadQ]};
  const std::byte* marks = given.marks;
  auto doubt = splat<Bits<V>>(0);
  V total = hn::Zero(d);
  auto any_equal = hn::FirstN(d, 0);
  // Among short rows, which vectors are padding is too hard for the CPU to predict.
  const bool jumps = 2 * pairs.dim() >= kLanes<T>;
  each_vector<T>(given.length, [&](size_t i) GAUSSKL_INLINE {
    const V weight = run.weight(i);
    auto skipped = hn::FirstN(d, 0);
    V spoiled = hn::Zero(d);
    if (marks != nullptr) {
      skipped = hn::IsNaN(vector_at<T>(marks, i));
      spoiled = hn::IfThenElseZero(hn::AndNot(weight == hn::Zero(d), skipped), splat<V>(kNaN<T>));
      if (jumps && hn::AllTrue(d, skipped))
        return run.store({spoiled, spoiled, spoiled, spoiled}, i);
    } else if constexpr (!kStandard) {
      // The product is not 0 if the weight is not finite.
      skipped = hn::And(hn::And(tests[0].is_point(vector_at<T>(spreads[0], i)),
                                tests[1].is_point(vector_at<T>(spreads[1], i))),
                        hn::MulAdd(weight, hn::Zero(d), run.delta(i)) == hn::Zero(d));
      any_equal = hn::Or(any_equal, skipped);
    }
    auto own = splat<Bits<V>>(0);
    Elements<V> out = run.gradients(i, weight, own);
    raise_doubt(doubt, hn::IfThenZeroElse(hn::RebindMask(hn::DFromV<Bits<V>>(), skipped), own));
    total += hn::IfThenZeroElse(skipped, run.sum(out));
    repeat<kInputCount>([&](size_t input) GAUSSKL_INLINE {
      out[input] = hn::IfThenElse(skipped, spoiled, out[input]);
    });
    run.store(out, i);
  });
  check_finite(total, doubt);
  return {hn::AllTrue(d, trusted<V>(doubt, Form::kDoubt)), !hn::AllFalse(d, any_equal)};
}

struct GradientFindings {
  bool has_points = false;
  bool has_others = false;  // an element that is invalid or needs the wide tier
  bool odd_weight = false;  // NaN or infinite
};

template <class D, class T>
HWY_NOINLINE void wide_gradient(const Pairs& pairs, const Elements<Vec<T>>& given,
                                const Vec<T>& weight, Elements<Vec<T>>& out) {
  WidePair<Vec<T>> pair(pairs, given);
  D::gradient(pair);
  out = pair.gradient(weight);
}

// It gives gradient_loop's bits wherever that would trust an element. With kMarked it takes any
// input at all. Without, it has no branch, but what it writes is void if it finds more than points.
template <class D, class Form, bool kMarked, class T>
HWY_NOINLINE GradientFindings guarded_gradient_loop(const Pairs& pairs,
                                                    const GuardedGradientRun& given_run) {
  using V = Vec<T>;
  const Tag<T> d;
  const GuardedGradientRun run = given_run;
  const std::array<DomainTest<V>, 2> tests{DomainTest<V>(pairs.p.form),
                                           DomainTest<V>(pairs.q.form)};
  const auto slope_at_point = [](const FormInfo& form) {
    return form.logarithmic ? static_cast<T>(form.power) : form.power == 0 ? 2 : kInfinity<T>;
  };
  const std::array<T, 2> point_slopes{slope_at_point(pairs.p.info()),
                                      slope_at_point(pairs.q.info())};
  // An infinite precision's slope is zero, against a factor that may be infinite.
  const bool are_points_wide = pairs.p.info().power < 0 || pairs.q.info().power < 0;
  auto any_point = hn::FirstN(d, 0);
  auto doubt = splat<Bits<V>>(0);
  bool has_others = false;
  V weight_check = hn::Zero(d);
  each_vector<T>(run.length, [&](size_t i) GAUSSKL_INLINE {
    const auto at = [i](const std::byte* array) GAUSSKL_INLINE { return vector_at<T>(array, i); };
    const V weight = at(run.weights);
    const auto masked = weight == hn::Zero(d);
    const auto invalid = kMarked ? hn::IsNaN(at(run.marks)) : hn::FirstN(d, 0);
    const auto finish = [&](const Elements<V>& out) GAUSSKL_INLINE {
      repeat<kInputCount>([&](size_t input) GAUSSKL_INLINE {
        const V value =
            kMarked ? hn::IfThenElse(invalid, splat<V>(kNaN<T>), out[input]) : out[input];
        store_at<T>(hn::IfThenZeroElse(masked, value), run.out[input], i);
      });
    };
    if constexpr (kMarked) {
      doubt = splat<Bits<V>>(0);
      // Padding comes in whole rows.
      if (hn::AllTrue(d, invalid)) {
        has_others = true;
        return finish({weight, weight, weight, weight});
      }
    }
    const std::array points{tests[0].is_point(at(run.given[kSpreadP])),
                            tests[1].is_point(at(run.given[kSpreadQ]))};
    TrustedGradient<Form, V, true> pair{
        without_points<Form>(points, at(run.compared[kSpreadP]), at(run.compared[kSpreadQ])),
        at(run.given[kMeanP]) - at(run.given[kMeanQ]), doubt, false, points};
    D::gradient(pair);
    weight_check = hn::MulAdd(weight, hn::Zero(d), weight_check);
    const auto for_spread = [&](Input input, size_t side) GAUSSKL_INLINE {
      constexpr bool kMayConvert = !Form::kLogarithmic && Form::kVariancePower == 1;
      const V slope = kMayConvert && run.slopes[input] != nullptr ? at(run.slopes[input])
                                                                  : Form::slope(pair.spreads[side]);
      const V value = pair.for_log_variance[side];
      const auto at_limit = hn::AndNot(value == hn::Zero(d), points[side]);
      return value *
             hn::IfThenElse(at_limit, splat<V>(point_slopes[side]),
                            hn::IfThenZeroElse(points[side], slope)) *
             weight;
    };
    Elements<V> out{pair.for_mean * weight, for_spread(kSpreadP, 0), {}, for_spread(kSpreadQ, 1)};
    const auto has_point = hn::Or(points[0], points[1]);
    any_point = hn::Or(any_point, has_point);
    check_finite(hn::IfThenZeroElse(has_point, out[kMeanP] + out[kSpreadP] + out[kSpreadQ]), doubt);
    if constexpr (kMarked) {
      auto unsettled = hn::Not(trusted<V>(doubt, Form::kDoubt));
      if (are_points_wide) unsettled = hn::Or(unsettled, has_point);
      has_others |= !hn::AllFalse(d, unsettled);
      const auto open = hn::AndNot(hn::Or(masked, invalid), unsettled);
      if (HWY_UNLIKELY(!hn::AllFalse(d, open))) {
        Elements<V> wide;
        wide_gradient<D, T>(pairs,
                            {at(run.given[kMeanP]), at(run.given[kSpreadP]), at(run.given[kMeanQ]),
                             at(run.given[kSpreadQ])},
                            weight, wide);
        repeat<kInputCount>([&](size_t input) GAUSSKL_INLINE {
          out[input] = hn::IfThenElse(open, wide[input], out[input]);
        });
      }
    }
    out[kMeanQ] = hn::Neg(out[kMeanP]);
    finish(out);
  });
  const bool has_points = !hn::AllFalse(d, any_point);
  return {has_points,
          has_others || (has_points && are_points_wide) ||
              !hn::AllTrue(d, trusted<V>(doubt, Form::kDoubt)),
          !hn::AllFalse(d, hn::IsNaN(weight_check))};
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
