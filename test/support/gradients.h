// Gradients from the library, and by differences of the reference.
#pragma once

#include "support/checks.h"

namespace gausskl::test {

template <class T>
using Four = std::array<std::vector<T>, 4>;

template <class T, class P, class Q, class... Upstream>
Four<T> gradients_of(const P& p, const Q& q, std::array<size_t, 4> sizes, const Options& options,
                     const Upstream&... upstream) {
  Four<T> g;
  for (size_t i = 0; i < 4; ++i) g[i].assign(sizes[i], -7);
  REQUIRE(kl_gradient(p, q, upstream...,
                      {.p_mean = g[0], .p_spread = g[1], .q_mean = g[2], .q_spread = g[3]}, options)
              .written());
  return g;
}

template <class T, class... Upstream>
Four<T> gradients_of(const Gaussians<T>& p, const Gaussians<T>& q, const Upstream&... upstream) {
  return gradients_of<T>(p.view(), q.view(),
                         {p.mean.size(), p.spread.size(), q.mean.size(), q.spread.size()}, {},
                         upstream...);
}

template <class T>
Gaussians<Quad> widened(const Gaussians<T>& g, size_t row) {
  const Gaussians<T> one = g.repeat(row, 1);
  return {
      g.form, g.dim, {one.mean.begin(), one.mean.end()}, {one.spread.begin(), one.spread.end()}};
}

/// The derivative of ln(variance) with respect to a diagonal spread.
inline Quad exact_slope(int32_t form, Quad spread) {
  const FormInfo& info = form_info(form);
  if (info.power != 0) return info.logarithmic ? info.power : info.power / spread;
  if (spread < -100) return 2;
  return 2 / ((1 + quad_exp(-spread)) * quad_exp(exact_log_variance(form, spread) / 2));
}

/// A central difference of the quad-precision divergence, for entry `index` of one of the four
/// arrays.
inline Quad exact_derivative(std::array<Gaussians<Quad>, 2> sides, size_t input, size_t index) {
  Gaussians<Quad>& g = sides[input / 2];
  std::vector<Quad>& array = input % 2 == 0 ? g.mean : g.spread;
  Quad share = 1;
  if (input % 2 == 1 && is_full(g.form)) {
    const size_t i = index / g.dim;
    const size_t j = index % g.dim;
    if (g.form == GAUSSKL_CHOLESKY ? i < j : g.form == GAUSSKL_UPPER_CHOLESKY && i > j) return 0;
    // The lower entry stands for both of a symmetric pair.
    if (g.form < GAUSSKL_CHOLESKY && i != j) {
      share = 0.5;
      index = std::max(i, j) * g.dim + std::min(i, j);
    }
  }
  const bool relative = input % 2 == 1 && (g.form <= GAUSSKL_STDDEV || g.form == GAUSSKL_PRECISION);
  const bool diagonal = !is_full(sides[0].form) && !is_full(sides[1].form);
  Quad step = (diagonal ? 0x1p-32 : 0x1p-38) * (relative ? array[index] : 1);
  if (diagonal && g.form == GAUSSKL_SOFTPLUS_STDDEV && array[index] > 1) step *= array[index];
  // The divergence is quadratic in a mean, so a long step is exact.
  if (diagonal && input % 2 == 0)
    step = quad_exp(exact_log_variance(sides[1].form, sides[1].spread[index]) / 2);
  const auto at = [&, start = array[index]](Quad offset) {
    array[index] = start + offset;
    if (!diagonal) return exact_full<double>(Dense(sides[0], 0), Dense(sides[1], 0)).value;
    return exact_term(element_of(sides[0], 0, index), element_of(sides[1], 0, index));
  };
  return share * (8 * (at(step) - at(-step)) - (at(2 * step) - at(-2 * step))) / (12 * step);
}

}  // namespace gausskl::test
