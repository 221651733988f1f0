// The value of one diagonal pair in plain arrays, which needs no plan.
#include "core/isa.h"
#include "diagonal/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "diagonal/one_pair.cpp"
#include <hwy/foreach_target.h>

#include "diagonal/row_values-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {
namespace {

template <class T>
T one_pair(const OnePair& pair) {
  using V = Vec<T>;
  const Tag<T> d;
  constexpr size_t N = kLanes<T>;
  const LoopKey key{Divergence::kKl,
                    pair.mean_q == nullptr ? Sharing::kStandard : Sharing::kNothing, pair.form,
                    kTypeOf<T>};
  const auto bytes = [](const void* array) { return static_cast<const std::byte*>(array); };
  Addresses at{bytes(pair.mean_p), bytes(pair.spread_p), bytes(pair.mean_q), bytes(pair.spread_q)};
  alignas(kCacheLine) T lanes[kInputCount][N];
  for (size_t input = 0; pair.dim < N && input < kInputCount && at[input] != nullptr; ++input) {
    const V spare = splat<V>(Pairs::is_mean(input) || form_info(pair.form).logarithmic ? 0 : 1);
    put(lanes[input],
        hn::IfThenElse(hn::FirstN(d, pair.dim), load_first<T>(d, at[input], pair.dim), spare));
    at[input] = bytes(lanes[input]);
  }
  const Runs runs{{}, &at, 1, 0, 0};
  const Strand strand = along_row<T>(std::max(pair.dim, N), sizeof(T));
  alignas(kCacheLine) T sums[N];
  alignas(kCacheLine) T products[N];
  if (Kl::has_rough_tier<T>(form_info(pair.form), pair.dim)) {
    const RowTier<T> tier = choose_rough_tier<T>(key);
    tier.loop(runs, strand, {}, sums, products);
    const V product =
        tier.logarithms != 0 ? fold_lanes<Multiply>(hn::Load(d, products)) : splat<V>(1);
    const T value =
        hn::GetLane(rough_value(fold_lanes(hn::Load(d, sums)), product, tier.logarithms));
    if (value >= RoughLimits<T>(pair.dim).least) return value;
  }
  choose_exact_tier<T>(key).loop(runs, strand, {}, sums, products);
  return sum_lanes<T>(hn::Load(d, sums));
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

template float DiagonalKernels<float>::one_pair(const OnePair&);
template double DiagonalKernels<double>::one_pair(const OnePair&);

}  // namespace gausskl::impl
#endif
