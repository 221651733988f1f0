#include "full/careful.h"

#include "core/isa.h"
#include "diagonal/careful.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "full/careful.cpp"
#include <hwy/foreach_target.h>

#include "full/scaled-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {
namespace {

// Keeps the sum of squares finite wherever the result is.
constexpr long double kHeadroom = 0x1p32L;

// Works in q's units, and overwrites p's factor.
long double one_way(const ScaledPair& pair, const ScaledPair::Side& p, const ScaledPair::Side& q,
                    const Pairs& pairs, size_t row) {
  const auto g = pair.g;
  long double gaps = 0;
  for (size_t i = 0; i < g.dim(); ++i) {
    if (std::isinf(p.log_scale[i]) || std::isinf(q.log_scale[i])) return kInfinity<long double>;
    gaps += half_exp_gap(p.log_pivot[i] - q.log_pivot[i]);
  }
  double* ratio = g.at(p.memory, kRowTotal, 0);
  bool differs = false;
  std::fill_n(g.at(p.memory, kMean, 0), g.padded(), 0);
  for (size_t i = 0; i < g.dim(); ++i) {
    ratio[i] = static_cast<double>(std::exp(p.log_scale[i] - q.log_scale[i]) / kHeadroom);
    const long double delta =
        static_cast<long double>(pairs.p.mean.at(row, i)) - pairs.q.mean.at(row, i);
    differs |= delta != 0;
    if (delta != 0)
      *g.at(p.memory, kMean, i) =
          static_cast<double>(delta * std::exp(-q.log_scale[i]) / kHeadroom);
    for (size_t k = 0; k < i; ++k) {
      double& entry = *g.at(p.memory, kLower, i, k);
      const double other = *g.at(q.memory, kLower, i, k);
      differs |= entry != other || ratio[i] != ratio[k];
      entry = entry * ratio[i] - other * ratio[k];
    }
  }
  // The inverse of a very thin factor overflows, which must not spoil an exact zero.
  const double squares =
      differs ? hn::GetLane(divergence<false>(g, p.memory, q.memory, p.memory)) : 0;
  const long double kl = gaps + squares * kHeadroom * kHeadroom;
  return std::isnan(kl) ? kInfinity<long double> : kl;
}

double careful_pair(const Pairs& pairs, size_t row, Fault& fault) {
  ScaledPair pair(pairs.dim());
  fault = pair.load(pairs, row);
  if (fault) return kNaN<double>;
  long double kl = one_way(pair, pair.p, pair.q, pairs, row);
  if ((pairs.divergence == Divergence::kSymmetricKl)) {
    pair.load(pairs, row);
    kl += one_way(pair, pair.q, pair.p, pairs, row);
  }
  return static_cast<double>(kl);
}

}  // namespace
}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gausskl::impl {

double careful_full(const Pairs& pairs, size_t row, Fault& fault) {
  return GAUSSKL_DISPATCH(careful_pair)(pairs, row, fault);
}

}  // namespace gausskl::impl
#endif
