// Loads one diagonal Gaussian per lane for a frame, and finds their supports (see describer.h).
#if defined(GAUSSKL_BANK_DIAGONAL_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_BANK_DIAGONAL_LANES_INL_H
#undef GAUSSKL_BANK_DIAGONAL_LANES_INL_H
#else
#define GAUSSKL_BANK_DIAGONAL_LANES_INL_H
#endif

#include "bank/describer.h"
#include "diagonal/forms-inl.h"
#include "diagonal/validity-inl.h"
#include "full/load-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// How diagonal Gaussians are loaded. The first two give the same features, where both give any.
enum class Care : uint8_t {
  kNone,      // invalid Gaussians and points are only left without features
  kSupports,  // they are labelled
  kWide       // and variances have an exponent of their own, until the frame's scales them
};

// A vector's worth of a batch's rows.
template <class T>
struct Lanes {
  // Spare lanes repeat the last of `rows`, which may be all of them.
  Lanes(const Batch& source, Range rows, Care how)
      : batch(source), group{{}, kLanes<T>, rows.begin + kLanes<T> <= rows.end}, care(how) {
    for (size_t i = 0; i < kLanes<T>; ++i) group.rows[i] = std::min(rows.begin + i, rows.end - 1);
  }

  const Batch& batch;
  Group<kLanes<T>> group;
  Care care;
};

template <class V>
struct LaneSupports {
  V label;  // the row kSupport
  // 0 for a Gaussian that is a single point, and otherwise 1.
  V extent;
};

// `supports` has a vector for each dimension, as Frame::common_supports has a number.
template <class T>
HWY_INLINE Vec<T> label_supports(const Frame& frame, const T* supports) {
  using V = Vec<T>;
  const Tag<T> d;
  const hn::Rebind<float, Tag<T>> floats;
  const hn::Rebind<uint32_t, Tag<T>> words;
  const size_t dim = frame.dim();
  // A multiply-and-shift hash. It reads floats, so that queries of either type match a bank's
  // items.
  auto hash = hn::Zero(words);
  uint32_t multiplier = 1;
  for (size_t j = 0; j < dim; ++j) {
    hn::Vec<decltype(floats)> value;
    if constexpr (std::is_same_v<T, float>) {
      value = hn::Load(d, supports + j * kLanes<T>);
    } else {
      value = hn::DemoteTo(floats, hn::Load(d, supports + j * kLanes<T>));
    }
    // Adding zero turns −0 into +0.
    const auto bits = hn::BitCast(words, value + hn::Zero(floats));
    multiplier = multiplier * 0x9E3779B1U + 0x7F4A7C16U;
    hash += hn::Xor(bits, hn::ShiftRight<16>(bits)) * hn::Set(words, multiplier);
  }
  const auto bucket =
      hn::Min(hn::Max(hn::ShiftRight<16>(hash), hn::Set(words, Frame::kMostCommonSupports + 1)),
              hn::Set(words, kSupportLimit - 1));
  V label = hn::Neg(
      widen(d, hn::ConvertTo(floats, hn::BitCast(hn::RebindToSigned<decltype(words)>(), bucket))));
  for (size_t i = 0; i < frame.common_support_count; ++i) {
    const double* common = &frame.common_supports[i * dim];
    auto same = hn::FirstN(d, kLanes<T>);
    for (size_t j = 0; j < dim; ++j)
      same = hn::And(same, hn::Load(d, supports + j * kLanes<T>) == splat<V>(common[j]));
    label = hn::IfThenElse(same, splat<V>(i + 1), label);
  }
  return label;
}

// Fills a vector for each dimension of `means` and `variances`, and of `spare` for itself. Where a
// variance is zero both are the reference's, which adds nothing to any score. A variance that is
// out of range may be anything outside WideScales.
template <class T>
HWY_NOINLINE void load_diagonal(const Frame& frame, const Lanes<T>& lanes, T* HWY_RESTRICT means,
                                T* HWY_RESTRICT variances, T* HWY_RESTRICT spare,
                                LaneSupports<Vec<T>>& out) {
  using V = Vec<T>;
  const Tag<T> d;
  constexpr size_t N = kLanes<T>;
  const size_t dim = frame.dim();
  const FrameArrays<T> reference = frame.arrays<T>();
  const int32_t form = lanes.batch.form;
  load_lanes(lanes.batch.mean, lanes.group, dim, means);
  load_lanes(lanes.batch.spread, lanes.group, dim, lanes.care == Care::kNone ? variances : spare);
  if (lanes.care == Care::kNone) {
    if (form != GAUSSKL_VARIANCE) to_variances(form, variances, dim * N);
    out = {hn::Zero(d), splat<V>(1)};
    return;
  }

  const DomainTest<V> test(form);
  auto valid = hn::FirstN(d, N);
  auto has_point = hn::Not(valid);
  for (size_t i = 0; i < dim * N; i += N) {
    const V spread = hn::Load(d, spare + i);
    valid = hn::And(valid, test.is_valid(hn::Load(d, means + i), spread));
    has_point = hn::Or(has_point, test.is_point(spread));
    put(variances + i, spread);
  }
  if (lanes.care == Care::kWide) {
    for (size_t j = 0; j < dim; ++j) {
      WideSpread<V> spread;
      wide_spread(form, hn::Load(d, spare + j * N), spread);
      const Wide<V> variance = spread.variance();
      put(variances + j * N,
          narrowed<V>({variance.fraction, variance.exponent + splat<V>(reference.exponent[j])}));
    }
  } else if (form != GAUSSKL_VARIANCE) {
    to_variances(form, variances, dim * N);
  }

  V label = hn::Zero(d);
  auto is_point = has_point;
  if (!hn::AllFalse(d, hn::And(has_point, valid))) {
    for (size_t j = 0; j < dim; ++j) {
      const auto point = test.is_point(hn::Load(d, spare + j * N));
      const V mean = hn::Load(d, means + j * N);
      is_point = hn::And(is_point, point);
      put(spare + j * N, hn::IfThenElse(point, mean, hn::Inf(d)));
      put(means + j * N, hn::IfThenElse(point, splat<V>(reference.mean[j]), mean));
      put(variances + j * N,
          hn::IfThenElse(point, splat<V>(reference.variance[j]), hn::Load(d, variances + j * N)));
    }
    label = hn::IfThenElseZero(has_point, label_supports(frame, spare));
  }
  out = {hn::IfThenElse(valid, label, hn::NaN(d)), hn::IfThenZeroElse(is_point, splat<V>(1))};
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
