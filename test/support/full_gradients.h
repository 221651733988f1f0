// The textbook gradients for full Gaussians in quad precision, and the bound in docs/gradients.md.
#pragma once

#include "support/gradients.h"

namespace gausskl::test {

/// Calls body(form_p, form_q) on each pair of forms that has a full one.
template <class Body>
void each_full_pair_of_forms(Body body) {
  for (const FormInfo& p : forms) {
    for (const FormInfo& q : forms) {
      CAPTURE(p.id);
      CAPTURE(q.id);
      if (is_full(p.id) || is_full(q.id)) body(p.id, q.id);
    }
  }
}

/// A gradient's entries, each with the factor that frees it of units.
struct Unitless {
  std::vector<Quad> entries;
  std::vector<Quad> units;

  void add(Quad entry, Quad unit) {
    entries.push_back(entry);
    units.push_back(unit);
  }
  [[nodiscard]] Quad largest() const {
    Quad most = 0;
    for (size_t i = 0; i < entries.size(); ++i)
      most = std::max(most, quad_abs(entries[i] * units[i]));
    return most;
  }
};

/// From the gradient for the covariance to that for the form given. `g` is one Gaussian.
inline Unitless for_its_form(const Square<Quad>& by_covariance, const Gaussians<Quad>& g,
                             const Dense& dense) {
  const FormInfo& form = form_info(g.form);
  const Square<Quad>& s = dense.covariance;
  Unitless result;
  if (form.shape == Shape::diagonal) {
    for (size_t i = 0; i < g.dim; ++i) {
      const Quad slope = exact_slope(g.form, g.spread[i]);
      result.add(by_covariance(i, i) * s(i, i) * slope, 1 / quad_abs(slope));
    }
    return result;
  }
  const Square<Quad> given(g.dim, g.spread.data());
  const Square<Quad> product = form.factor == Factor::lower   ? by_covariance * given
                               : form.factor == Factor::upper ? given * by_covariance
                               : form.power < 0               ? s * by_covariance * s
                                                              : by_covariance;
  for (size_t i = 0; i < g.dim; ++i) {
    for (size_t j = 0; j < g.dim; ++j) {
      if (form.factor == Factor::none) {
        result.add(form.power * product(i, j), quad_sqrt(given(i, i) * given(j, j)));
      } else {
        const auto [row, column] = form.factor == Factor::lower ? std::pair(i, j) : std::pair(j, i);
        result.add(row >= column ? 2 * product(i, j) : 0, quad_sqrt(s(row, row)));
      }
    }
  }
  return result;
}

/// The gradient of KL(p‖q) for one pair. The bounds leave out the rounding of the results.
inline Four<Exact> exact_gradients(const Gaussians<Quad>& p, const Gaussians<Quad>& q) {
  const size_t dim = p.dim;
  const Dense a(p, 0);
  const Dense b(q, 0);
  Unitless pull;
  for (size_t i = 0; i < dim; ++i) {
    Quad sum = 0;
    for (size_t k = 0; k < dim; ++k) sum += b.precision(i, k) * (a.mean[k] - b.mean[k]);
    pull.add(sum, quad_sqrt(b.covariance(i, i)));
  }
  Square<Quad> for_p(dim);
  Square<Quad> for_q = b.precision * a.covariance * b.precision;
  for (size_t i = 0; i < dim; ++i) {
    for (size_t j = 0; j < dim; ++j) {
      for_p(i, j) = (b.precision(i, j) - a.precision(i, j)) / 2;
      for_q(i, j) = (b.precision(i, j) - for_q(i, j) - pull.entries[i] * pull.entries[j]) / 2;
    }
  }
  const Quad condition = std::max(a.condition(), b.condition());
  const Quad u = 16 * static_cast<Quad>(dim) * condition * condition * 0x1p-52;
  // The second stands for the reference's own rounding.
  const Quad mixed = p.form != q.form ? 1 : 1e-16;
  const auto bounded = [&](const Unitless& gradient, Quad size, int sign) {
    std::vector<Exact> result;
    result.reserve(gradient.entries.size());
    for (size_t i = 0; i < gradient.entries.size(); ++i)
      result.push_back({sign * gradient.entries[i], u * size / gradient.units[i]});
    return result;
  };
  const Unitless of_p = for_its_form(for_p, p, a);
  const Unitless of_q = for_its_form(for_q, q, b);
  return {bounded(pull, pull.largest(), 1), bounded(of_p, of_p.largest() + mixed, 1),
          bounded(pull, pull.largest(), -1),
          bounded(of_q, std::max(of_q.largest(), pull.largest()) + mixed, 1)};
}

/// An entry's error as a share of its bound.
template <class T>
double gradient_excess(T result, Exact exact) {
  using Limits = std::numeric_limits<T>;
  const Quad bound = exact.bound + Limits::epsilon() * quad_abs(exact.value) + Limits::min();
  if (std::isnan(result)) return INFINITY;
  if (std::isinf(result))
    return (result > 0 ? exact.value : -exact.value) + bound > Limits::max() ? 0 : INFINITY;
  return static_cast<double>(quad_abs(result - exact.value) / bound);
}

/// The largest error of some sums as a share of the bound, where rows[i] belongs to place(i).
template <class T, class Place>
double worst_sum_excess(const std::vector<T>& sums, const std::vector<T>& rows, Place place) {
  using Limits = std::numeric_limits<T>;
  std::vector<Exact> exact(sums.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    const Quad term = rows[i];
    exact[place(i)] =
        exact[place(i)] + Exact{term, 8 * Limits::epsilon() * quad_abs(term) + Limits::min()};
  }
  double worst = 0;
  for (size_t i = 0; i < sums.size(); ++i)
    worst = std::max(worst, gradient_excess(sums[i], exact[i]));
  return worst;
}

template <class T>
Four<T> symmetric_gradients_of(const Gaussians<T>& p, const Gaussians<T>& q) {
  Four<T> g{p.mean, p.spread, q.mean, q.spread};
  REQUIRE(
      symmetric_kl_gradient(p.view(), q.view(),
                            {.p_mean = g[0], .p_spread = g[1], .q_mean = g[2], .q_spread = g[3]})
          .ok());
  return g;
}

/// The largest error in any gradient of the pairs from row `first`, as a share of the bound.
template <class T>
double worst_gradient_excess(const Gaussians<T>& p, const Gaussians<T>& q, bool symmetric = false,
                             size_t first = 0) {
  const Four<T> g = symmetric ? symmetric_gradients_of(p, q) : gradients_of(p, q);
  double worst = 0;
  for (size_t row = first; row < p.count(); ++row) {
    const Four<Exact> forward = exact_gradients(widened(p, row), widened(q, row));
    const Four<Exact> backward =
        symmetric ? exact_gradients(widened(q, row), widened(p, row)) : forward;
    for (size_t input = 0; input < 4; ++input) {
      const size_t length = forward[input].size();
      for (size_t i = 0; i < length; ++i) {
        const Exact exact = forward[input][i] + (symmetric ? backward[input ^ 2][i] : Exact{});
        worst = std::max(worst, gradient_excess(g[input][row * length + i], exact));
      }
    }
  }
  return worst;
}

}  // namespace gausskl::test
