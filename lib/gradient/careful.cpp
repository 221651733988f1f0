#include "gradient/careful.h"

#include "diagonal/careful.h"

namespace gausskl::impl {
namespace {

// A factor of zero wins over an infinite one: a masked term adds nothing, whatever it holds.
long double times(long double a, long double b) { return a == 0 || b == 0 ? 0 : a * b; }

}  // namespace

long double log_variance_slope(int32_t form, long double spread) {
  switch (form) {
    case GAUSSKL_VARIANCE:
      return 1 / std::abs(spread);
    case GAUSSKL_STDDEV:
      return 2 / std::abs(spread);
    case GAUSSKL_LOG_VARIANCE:
      return 1;
    case GAUSSKL_LOG_STDDEV:
      return 2;
    case GAUSSKL_PRECISION:
      return -1 / spread;
    default:
      return spread < -50
                 ? 2
                 : 2 / ((1 + std::exp(-spread)) * std::exp(log_variance_of(form, spread) / 2));
  }
}

bool careful_gradient(const GradientJob& job, size_t row, size_t column,
                      std::array<long double, kInputCount>& out) {
  const Element<long double> e(job.pairs, row, column);
  if (!e.valid) return false;
  const long double pull = times(e.delta, std::exp(-e.log_q));
  const bool both_points = std::isinf(e.log_p) && std::isinf(e.log_q);
  const long double excess = both_points ? 0 : std::expm1(e.log_ratio) / 2;
  out = {pull, times(excess, log_variance_slope(job.pairs.p.form, e.spread_p)), -pull,
         times(-(excess + pull * e.delta / 2), log_variance_slope(job.pairs.q.form, e.spread_q))};
  for (long double& value : out)
    value = times(value, job.upstream.at(row, job.per_term ? column : 0));
  return true;
}

}  // namespace gausskl::impl
