// The one reference: textbook formulas in quad precision, and the contract's error bounds.
// It shares no code with the library.
#pragma once

#include <algorithm>
#include <limits>

#include "support/full_gaussians.h"

namespace gausskl::test {

#ifdef __x86_64__
using Quad = __float128;
#else
using Quad = long double;
#endif

// glibc has these on both architectures, but declares them only to some compilers.
Quad quad_log(Quad) asm("logf128");
Quad quad_log1p(Quad) asm("log1pf128");
Quad quad_exp(Quad) asm("expf128");
Quad quad_expm1(Quad) asm("expm1f128");
Quad quad_sqrt(Quad) asm("sqrtf128");

inline Quad quad_abs(Quad x) { return x < 0 ? -x : x; }

inline Quad exact_log_variance(int32_t form, Quad spread) {
  switch (form) {
    case GAUSSKL_VARIANCE:
      return quad_log(spread);
    case GAUSSKL_STDDEV:
      return 2 * quad_log(spread);
    case GAUSSKL_LOG_VARIANCE:
      return spread;
    case GAUSSKL_LOG_STDDEV:
      return 2 * spread;
    case GAUSSKL_PRECISION:
      return -quad_log(spread);
    default:
      if (spread < -100) return 2 * spread;
      return 2 * quad_log(spread > 100 ? spread : quad_log1p(quad_exp(spread)));
  }
}

struct Univariate {
  int32_t form;
  Quad mean;
  Quad spread;
};

inline Quad exact_term(Univariate p, Univariate q) {
  const Quad log_p = exact_log_variance(p.form, p.spread);
  const Quad log_q = exact_log_variance(q.form, q.spread);
  const Quad delta = p.mean - q.mean;
  const auto infinity = static_cast<Quad>(HUGE_VAL);
  if (log_p == -infinity || log_q == -infinity) return log_p == log_q && delta == 0 ? 0 : infinity;
  const bool plain =
      p.form == GAUSSKL_VARIANCE || p.form == GAUSSKL_STDDEV || p.form == GAUSSKL_PRECISION;
  const Quad x =
      plain && p.form == q.form ? exact_log_variance(p.form, p.spread / q.spread) : log_p - log_q;
  const Quad gap = quad_abs(x) < 1e-10 ? x * x / 2 * (1 + x / 3) : quad_expm1(x) - x;
  return (gap + (delta == 0 ? 0 : delta * delta * quad_exp(-log_q))) / 2;
}

template <class T>
Univariate element_of(const Gaussians<T>& g, size_t row, size_t column) {
  return {g.form, g.mean[row * g.dim + column], g.spread[row * g.dim + column]};
}

/// A value, and how far from it the contract lets a result be.
struct Exact {
  Quad value = 0;
  Quad bound = 0;

  Exact operator+(Exact other) const { return {value + other.value, bound + other.bound}; }

  /// The error as a share of the bound: at most 1 for a right result.
  template <class T>
  [[nodiscard]] double excess(T result) const {
    constexpr double kWrong = std::numeric_limits<double>::infinity();
    const Quad largest = std::numeric_limits<T>::max();
    if (std::isnan(result) || std::signbit(result)) return kWrong;
    if (std::isinf(result)) return value + bound > largest ? 0 : kWrong;
    if (value > 2 * largest) return kWrong;
    return result == value ? 0 : static_cast<double>(quad_abs(result - value) / bound);
  }
};

template <class T>
Exact with_diagonal_bound(Quad value, int32_t form_p, int32_t form_q, size_t dim) {
  const Quad eps = std::numeric_limits<T>::epsilon();
  const auto d = static_cast<Quad>(dim);
  Quad bound = 32 * eps * value + d * std::numeric_limits<T>::min();
  if (form_p != form_q || form_p == GAUSSKL_SOFTPLUS_STDDEV) {
    bound += 8 * eps * quad_sqrt(d * value) + 16 * eps * eps * d;
  }
  return {value, bound};
}

template <class T>
Exact exact_diagonal(const Gaussians<T>& p, size_t i, const Gaussians<T>& q, size_t j) {
  Quad sum = 0;
  for (size_t k = 0; k < p.dim; ++k) sum += exact_term(element_of(p, i, k), element_of(q, j, k));
  return with_diagonal_bound<T>(sum, p.form, q.form, p.dim);
}

/// From the lower triangle.
inline Square<Quad> cholesky_of(const Square<Quad>& matrix) {
  Square<Quad> lower(matrix.dim);
  for (size_t i = 0; i < matrix.dim; ++i) {
    for (size_t j = 0; j <= i; ++j) {
      Quad rest = matrix(i, j);
      for (size_t k = 0; k < j; ++k) rest -= lower(i, k) * lower(j, k);
      lower(i, j) = i == j ? quad_sqrt(rest) : rest / lower(j, j);
    }
  }
  return lower;
}

/// A Gaussian of any form as the textbook has it.
struct Dense {
  std::vector<Quad> mean;
  Square<Quad> covariance;
  Square<Quad> precision;
  Quad log_determinant = 0;

  template <class T>
  Dense(const Gaussians<T>& g, size_t row)
      : mean(&g.mean[row * g.dim], &g.mean[row * g.dim] + g.dim),
        covariance(g.dim),
        precision(g.dim) {
    Square<Quad> lower =
        is_full(g.form) ? Square<Quad>(g.dim, &g.spread[row * g.length()]) : Square<Quad>(g.dim);
    for (size_t i = 0; i < g.dim && !is_full(g.form); ++i) {
      lower(i, i) = quad_exp(exact_log_variance(g.form, g.spread[row * g.dim + i]) / 2);
    }
    if (g.form == GAUSSKL_UPPER_CHOLESKY) lower = lower.transposed();
    if (g.form == GAUSSKL_COVARIANCE || g.form == GAUSSKL_PRECISION_MATRIX)
      lower = cholesky_of(lower);
    const Square<Quad> inverse = lower.inverted();
    covariance = lower * lower.transposed();
    precision = inverse.transposed() * inverse;
    for (size_t i = 0; i < g.dim; ++i) log_determinant += 2 * quad_log(quad_abs(lower(i, i)));
    if (g.form == GAUSSKL_PRECISION_MATRIX) {
      std::swap(covariance, precision);
      log_determinant = -log_determinant;
    }
  }

  /// A lower bound on κ, so the tests are stricter than the contract: two Rayleigh quotients.
  [[nodiscard]] Quad condition() const {
    Quad worst = 1;
    for (size_t i = 0; i < mean.size(); ++i)
      worst = std::max(worst, covariance(i, i) * precision(i, i));
    return worst;
  }
};

template <class T>
Exact exact_full(const Dense& p, const Dense& q) {
  const size_t dim = p.mean.size();
  Quad twice = q.log_determinant - p.log_determinant - static_cast<Quad>(dim);
  for (size_t i = 0; i < dim; ++i) {
    for (size_t j = 0; j < dim; ++j) {
      twice += q.precision(i, j) *
               (p.covariance(i, j) + (p.mean[i] - q.mean[i]) * (p.mean[j] - q.mean[j]));
    }
  }
  const Quad kl = std::max(twice / 2, Quad{0});
  const Quad condition = std::max(p.condition(), q.condition());
  const Quad unit = std::numeric_limits<double>::epsilon() * condition * static_cast<Quad>(dim);
  Quad bound = 16 * unit * (kl + quad_sqrt(kl)) + 16 * unit * unit;
  if (std::is_same_v<T, float>) bound = 1e-4 * kl + (condition <= 1e8 && kl >= 1e-7 ? 0 : bound);
  return {kl, bound + static_cast<Quad>(dim) * std::numeric_limits<T>::min()};
}

/// KL(p[i]‖q[j]) for any forms, or the symmetric divergence.
template <class T>
Exact exact_kl(const Gaussians<T>& p, size_t i, const Gaussians<T>& q, size_t j,
               bool symmetric = false) {
  if (!is_full(p.form) && !is_full(q.form)) {
    return exact_diagonal(p, i, q, j) + (symmetric ? exact_diagonal(q, j, p, i) : Exact{});
  }
  const Dense a(p, i);
  const Dense b(q, j);
  return exact_full<T>(a, b) + (symmetric ? exact_full<T>(b, a) : Exact{});
}

}  // namespace gausskl::test
