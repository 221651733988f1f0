// What comparing two factored Gaussians gives, and the guard that keeps or refuses it.
#if defined(GAUSSKL_FULL_COMPARISON_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_FULL_COMPARISON_INL_H
#undef GAUSSKL_FULL_COMPARISON_INL_H
#else
#define GAUSSKL_FULL_COMPARISON_INL_H
#endif

#include "full/error_model.h"
#include "full/validity.h"
#include "math/gaps-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// Σ f(r) for up to kMost ratios, with one logarithm. Each comes with u = r − 1, free of
// cancellation.
//
// The sum is Σu − ln Π r. Where that would cancel it is f(Π r) − c, with c = Π(1 + u) − 1 − Σu
// built up from products of the u alone.
template <class V>
class RatioGaps {
 public:
  // More would lose accuracy where Π r first leaves [2/3, 4/3].
  static constexpr size_t kMost = 4;

  // Below this Σu², the product is taken from the u.
  static constexpr double kSmallSquares = 0.5;

  RatioGaps() = default;
  HWY_INLINE RatioGaps(V ratio, V u)
      : product_(ratio), sum_(u), squares_(u * u), cross_(splat<V>(0)) {}

  // From Π r, Σu, Σu² and c themselves.
  HWY_INLINE RatioGaps(V product, V sum, V squares, V cross)
      : product_(product), sum_(sum), squares_(squares), cross_(cross) {}

  HWY_INLINE void add(V ratio, V u) {
    cross_ = hn::MulAdd(sum_ + cross_, u, cross_);
    product_ *= ratio;
    sum_ += u;
    squares_ = hn::MulAdd(u, u, squares_);
  }

  // Half the sum, or NaN if the product underflowed. Where it overflows, Σu is all that counts.
  [[nodiscard]] HWY_INLINE V half_total() const {
    const V one = splat<V>(1);
    const V half = splat<V>(0.5);
    const auto small = squares_ < splat<V>(kSmallSquares);
    const V excess = sum_ + cross_;
    const V product = hn::IfThenElse(small, one + excess, product_);
    const auto binades = Binades<V>::of(product);
    const V scale = binades.remove_from(one);
    const auto close = hn::And(small, scale == one);
    const V step = hn::IfThenElse(small, hn::MulAdd(excess, scale, scale - one),
                                  binades.remove_from(product) - one);
    const V rest = hn::MulAdd(binades.in_units(), splat<V>(Binades<V>::kUnit * std::numbers::ln2),
                              step - sum_);
    const V result = half_gap_near_one(step * half, step / (step + splat<V>(2)),
                                       hn::IfThenElse(close, cross_, rest) * splat<V>(-0.5));
    const auto is_normal = product_ >= splat<V>(std::numeric_limits<hn::TFromV<V>>::min());
    return hn::IfThenElse(is_normal, result, hn::NaN(hn::DFromV<V>()));
  }

 private:
  V product_;
  V sum_;
  V squares_;
  V cross_;
};

// 2·KL, or part of it. The last logarithm is left pending, so that other work can go beside it.
template <class V>
struct TwiceKl {
  V sum;
  RatioGaps<V> pending;
};

template <class V>
struct Comparison {
  TwiceKl<V> twice;
  V squared_condition;  // of the κ that multiplies the rounding errors; NaN if a check failed
  V apart;              // 1 where the two spreads were rounded independently, or else 0
};

// The largest bound on κ at which a result is kept.
template <class T>
constexpr T largest_condition(size_t dim) {
  if constexpr (std::is_same_v<T, float>) return static_cast<T>(largest_float_condition(dim));
  // In double the contract grows with κ, so this only keeps clear of singular matrices. It is
  // further off where κ is an estimate.
  return dim <= kLargestLaneDim ? kSingularConditioning / 4 : 0x1p32;
}

// A bound on κ that is this good is not worth tightening. An estimate stops as soon as it is good,
// so it must go far enough for the difference too.
template <class T>
constexpr T good_condition(size_t dim) {
  return largest_condition<T>(dim) *
         static_cast<T>(dim <= kLargestLaneDim ? 0.8 : 1 / kDifferenceWeight);
}

// KL where it is sure to meet the contract, and NaN elsewhere.
template <class V>
HWY_INLINE V if_accurate(const Comparison<V>& comparison, size_t dim) {
  using T = hn::TFromV<V>;
  const V kl =
      hn::MulAdd(comparison.twice.sum, splat<V>(0.5), comparison.twice.pending.half_total());
  const T limit = largest_condition<T>(dim);
  const V room = splat<V>(limit * limit) - comparison.squared_condition;
  auto accurate = room > splat<V>(0);
  if constexpr (std::is_same_v<T, float>) {
    const auto size = static_cast<T>(dim);
    // Below this, underflow could be noticed.
    const T least = 0x1p-44F * size * size;
    const V needed = hn::MulAdd(comparison.squared_condition * comparison.apart,
                                splat<V>(kApartWeight / 2 * size), splat<V>(least * limit * limit));
    accurate = hn::And(accurate, kl * room > needed);
  }
  return hn::IfThenElse(hn::And(accurate, kl < splat<V>(kInfinity<T>)), kl,
                        hn::NaN(hn::DFromV<V>()));
}

// The larger of two bounds, squared, or NaN if either is.
template <class V>
HWY_INLINE V larger_squared(V a, V b) {
  const V larger = hn::IfThenElse(a > b, a, hn::MulAdd(a, splat<V>(0), b));
  return larger * larger;
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
