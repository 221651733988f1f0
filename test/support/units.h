// Moves Gaussians anywhere in the exponent range.
#pragma once

#include "support/reference.h"

namespace gausskl::test {

/// Exponents for `in_units` that keep every entry in range.
template <class T>
std::vector<int> any_units(Random& random, size_t dim) {
  const double reach = 0.48 * std::numeric_limits<T>::max_exponent;
  std::vector<int> exponents(dim);
  for (int& exponent : exponents) exponent = static_cast<int>(random.uniform(-reach, reach));
  return exponents;
}

/// Gives dimension i the unit 2^exponents[i]. That is exact for a full form.
template <class T>
Gaussians<T> in_units(Gaussians<T> g, const std::vector<int>& exponents) {
  const FormInfo& form = form_info(g.form);
  for (size_t i = 0; i < g.mean.size(); ++i)
    g.mean[i] = std::ldexp(g.mean[i], exponents[i % g.dim]);
  for (size_t i = 0; i < g.spread.size(); ++i) {
    const int column = exponents[i % g.dim];
    const int row = exponents[i / g.dim % g.dim];
    T& entry = g.spread[i];
    if (form.shape == Shape::diagonal) {
      const auto log_variance = static_cast<double>(exact_log_variance(g.form, entry));
      entry = static_cast<T>(spread_for(g.form, log_variance + column * std::log(4.0)));
    } else if (form.factor == Factor::none) {
      entry = std::ldexp(entry, form.power * (row + column));
    } else {
      entry = std::ldexp(entry, form.factor == Factor::lower ? row : column);
    }
  }
  return g;
}

}  // namespace gausskl::test
