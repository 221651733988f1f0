// The values of a few diagonal pairs in plain arrays, which need no plan.
#include "core/isa.h"
#include "diagonal/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "diagonal/one_pair.cpp"
#include <hwy/foreach_target.h>

#include "diagonal/row_loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {
namespace {

template <class Tier, Sharing kSharing, class T>
HWY_INLINE auto sum_pair(const Addresses& at, size_t dim) {
  return sum_run<Tier, Unroll::kBlocks>(RunReader<Tier, kSharing, T, T>{at, {}},
                                        along_row<T>(dim, sizeof(T)), [](ptrdiff_t) {});
}

template <class Tier, Sharing kSharing, class T>
HWY_NOINLINE T exact_pair(const std::byte* mean_p, const std::byte* spread_p,
                          const std::byte* mean_q, const std::byte* spread_q, size_t dim) {
  return sum_lanes<T>(sum_pair<Tier, kSharing, T>({mean_p, spread_p, mean_q, spread_q}, dim).sum);
}

template <class Form, Sharing kSharing, class T>
HWY_NOINLINE T one_pair_of(const std::byte* mean_p, const std::byte* spread_p,
                           const std::byte* mean_q, const std::byte* spread_q, size_t dim) {
  using V = Vec<T>;
  using Exact = ExactTier<Kl, Form, V>;
  const Tag<T> d;
  const Addresses at{mean_p, spread_p, mean_q, spread_q};
  auto doubt = splat<Bits<V>>(0);
  if (dim <= kLanes<T>) {
    // Spare lanes hold the standard normal on both sides, whose term is 0.
    const auto input = [&](Input which, int spare) GAUSSKL_INLINE {
      if (kSharing == Sharing::kStandard && which >= kMeanQ) return splat<V>(spare);
      return hn::IfThenElse(hn::FirstN(d, dim), load_first<T>(d, at[which], dim), splat<V>(spare));
    };
    const V p = input(kSpreadP, Form::kUnit);
    const V q = input(kSpreadQ, Form::kUnit);
    const TermParts<V> parts{Exact::spread(p, q, doubt), kSharing == Sharing::kStandard
                                                             ? splat<V>(Exact::kUnitWeight)
                                                             : Exact::weight(q, doubt)};
    const T value = sum_lanes<T>(Exact::term(parts, input(kMeanP, 0) - input(kMeanQ, 0)));
    return HWY_LIKELY(hn::AllTrue(d, trusted<V>(doubt, Exact::kDoubt))) ? value : kNaN<T>;
  }
  const auto exact = [=]() GAUSSKL_INLINE {
    return exact_pair<Exact, kSharing, T>(mean_p, spread_p, mean_q, spread_q, dim);
  };
  constexpr size_t kLeastRough = least_rough_length_of<Kl, T>(Form::kLogarithmic);
  if constexpr (kLeastRough != SIZE_MAX) {
    if (dim >= kLeastRough) {
      using Rough = Kl::Rough<Form, V>;
      const RoughLimits<T> limits(dim);
      if (first_looks_close<Rough, kSharing, T, T>(at)) {
        if (const T value = exact(); value < limits.refused) return value;
      }
      const auto lanes = sum_pair<Rough, kSharing, T>(at, dim);
      const T value = hn::GetLane(rough_value(
          fold_lanes(lanes.sum), fold_lanes<Multiply>(lanes.product), Rough::kLogarithms));
      if (value >= limits.least) return value;
    }
  }
  return exact();
}

template <class T>
T one_pair(const OnePair& pair) {
  const auto bytes = [](const void* array) { return static_cast<const std::byte*>(array); };
  return with_paired_form<Vec<T>>(pair.form, [&]<class Form>(Form) GAUSSKL_INLINE {
    const auto kernel = pair.mean_q == nullptr ? one_pair_of<Form, Sharing::kStandard, T>
                                               : one_pair_of<Form, Sharing::kNothing, T>;
    return kernel(bytes(pair.mean_p), bytes(pair.spread_p), bytes(pair.mean_q),
                  bytes(pair.spread_q), pair.dim);
  });
}

template <class T>
bool short_pairs(const OnePair& first, size_t count, T* out) {
  const size_t dim = first.dim;
  if (dim >= least_rough_length_of<Kl, T>(form_info(first.form).logarithmic)) return false;
  if (dim * count < kLanes<T>) return false;
  const auto stream = [](const void* array) {
    return Stream{static_cast<const std::byte*>(array), 0};
  };
  const Runs runs{
      {stream(first.mean_p), stream(first.spread_p), stream(first.mean_q), stream(first.spread_q)},
      nullptr,
      1,
      dim * count,
      0};
  alignas(kCacheLine) T terms[kMostShortElements<T> + kRowSumSlack<T>];
  const Sharing sharing = first.mean_q == nullptr ? Sharing::kStandard : Sharing::kNothing;
  if (choose_term_loop<T>({Divergence::kKl, sharing, first.form, kTypeOf<T>})(runs, {},
                                                                              stream(terms)) != 0)
    return false;
  sum_rows(terms, count, dim, out);
  return true;
}

}  // namespace

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gausskl::impl {

template <class T>
T DiagonalKernels<T>::one_pair(const OnePair& pair) {
  return GAUSSKL_DISPATCH(one_pair<T>)(pair);
}

template <class T>
bool DiagonalKernels<T>::short_pairs(const OnePair& first, size_t count, T* out) {
  return GAUSSKL_DISPATCH(short_pairs<T>)(first, count, out);
}

template bool DiagonalKernels<float>::short_pairs(const OnePair&, size_t, float*);
template bool DiagonalKernels<double>::short_pairs(const OnePair&, size_t, double*);
template float DiagonalKernels<float>::one_pair(const OnePair&);
template double DiagonalKernels<double>::one_pair(const OnePair&);

}  // namespace gausskl::impl
#endif
