#include "diagonal/careful.h"

#include <cmath>
#include <limits>

#include "math/scalar.h"

namespace gausskl::impl {
namespace {

static_assert(std::numeric_limits<long double>::digits >= 64,
              "gausskl needs a long double wider than double, as Linux has on x86-64 and AArch64");

// The variance is the spread to this power, or 0 for the forms where it is no power.
int power_of(int32_t form) {
  switch (form) {
    case GAUSSKL_VARIANCE:
      return 1;
    case GAUSSKL_STDDEV:
      return 2;
    case GAUSSKL_PRECISION:
      return -1;
    default:
      return 0;
  }
}

template <class W>
W one_way_term(W delta, W log_ratio, W log_q) {
  const W shift = delta == 0 ? 0 : std::exp(2 * std::log(std::abs(delta)) - log_q) / 2;
  return half_exp_gap(log_ratio) + shift;
}

}  // namespace

int32_t check_element(int32_t form, double mean, double spread) {
  if (std::isnan(mean) || std::isnan(spread)) return GAUSSKL_NAN_INPUT;
  if (std::isinf(mean)) return GAUSSKL_INFINITE_MEAN;
  if (power_of(form) != 0 && spread < 0) return GAUSSKL_NEGATIVE_SPREAD;
  const double unbounded = form == GAUSSKL_PRECISION ? 0 : kInfinity<double>;
  return spread == unbounded ? GAUSSKL_INFINITE_VARIANCE : GAUSSKL_OK;
}

template <class W>
W log_variance_of(int32_t form, W spread) {
  if (form == GAUSSKL_LOG_VARIANCE) return spread;
  if (form == GAUSSKL_LOG_STDDEV) return 2 * spread;
  // Zeros are common in real models, and std::log takes a slow path to report them.
  if (form != GAUSSKL_SOFTPLUS_STDDEV)
    return power_of(form) * (spread == 0 ? -kInfinity<W> : std::log(spread));
  if (spread < -50) return 2 * spread;
  return 2 * std::log(std::fmax(spread, W{0}) + std::log1p(std::exp(-std::abs(spread))));
}

template <class W>
W half_exp_gap(W x) {
  if (std::abs(x) > W{0.125}) return (std::expm1(x) - x) / 2;
  W series = 1;
  for (int n = 13; n > 2; --n) series = 1 + series * x / n;
  return x * x * series / 4;
}

template <class W>
Element<W>::Element(const Pairs& pairs, size_t row, size_t column) {
  const double mean_p = pairs.p.mean.at(row, column);
  const double mean_q = pairs.q.mean.at(row, column);
  const double p = pairs.p.spread.at(row, column);
  const double q = pairs.q.spread.at(row, column);
  valid = check_element(pairs.p.form, mean_p, p) == GAUSSKL_OK &&
          check_element(pairs.q.form, mean_q, q) == GAUSSKL_OK;
  delta = static_cast<W>(mean_p) - mean_q;
  spread_p = p;
  spread_q = q;
  log_p = valid ? log_variance_of(pairs.p.form, spread_p) : 0;
  log_q = valid ? log_variance_of(pairs.q.form, spread_q) : 0;
  log_ratio = log_p - log_q;
  const int power = power_of(pairs.p.form);
  if (valid && power != 0 && pairs.p.form == pairs.q.form && std::isfinite(log_ratio)) {
    const W ratio = spread_p / spread_q;
    log_ratio =
        power * (ratio > W{0.5} ? std::log1p((spread_p - spread_q) / spread_q) : std::log(ratio));
  }
}

template <class T>
T careful_term(const Pairs& pairs, size_t row, size_t column) {
  const Element<Wider<T>> e(pairs, row, column);
  if (!e.valid) return kNaN<T>;
  if (std::isinf(e.log_p) || std::isinf(e.log_q)) {
    return e.log_p == e.log_q && e.delta == 0 ? 0 : kInfinity<T>;
  }
  Wider<T> term = one_way_term(e.delta, e.log_ratio, e.log_q);
  if ((pairs.divergence == Divergence::kSymmetricKl)) {
    const Element<Wider<T>> back({pairs.q, pairs.p}, row, column);
    term += one_way_term(back.delta, back.log_ratio, back.log_q);
  }
  return static_cast<T>(term);
}

int32_t check_diagonal(const Batch& batch, size_t row) {
  int32_t code = GAUSSKL_OK;
  for (size_t i = 0; i < batch.dim && code == GAUSSKL_OK; ++i) {
    code = check_element(batch.form, batch.mean.at(row, i), batch.spread.at(row, i));
  }
  return code;
}

Fault diagnose(const Pairs& pairs, size_t row) {
  if (const int32_t code = check_diagonal(pairs.p, row)) return {code, GAUSSKL_P};
  return {check_diagonal(pairs.q, row), GAUSSKL_Q};
}

template double log_variance_of(int32_t, double);
template long double log_variance_of(int32_t, long double);
template long double half_exp_gap(long double);
template struct Element<long double>;
template float careful_term(const Pairs&, size_t, size_t);
template double careful_term(const Pairs&, size_t, size_t);

}  // namespace gausskl::impl
