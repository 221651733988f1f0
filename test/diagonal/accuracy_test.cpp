#include <xsimd/xsimd.hpp>

#include "support/checks.h"

namespace gausskl::test {
namespace {

TEST_CASE_TEMPLATE("every pair of forms meets its bound, far apart and close", T, float, double) {
  Random random(1);
  for (const int32_t form_p : kDiagonalForms) {
    for (const int32_t form_q : kDiagonalForms) {
      for (const double step : {6.0, 0.4, 1e-3, 1e-6, 1e-13}) {
        CAPTURE(form_p);
        CAPTURE(form_q);
        CAPTURE(step);
        const Moments p = Moments(1, form_p == form_q ? 1500 : 150).moved(random, 1, 3);
        // With equal means nothing hides an error in the part that cancels.
        CHECK(worst_excess(p.as<T>(form_p), p.moved(random, 0, step).as<T>(form_q)) <= 1);
        const Moments few = ordinary(random, 3, 20);
        const Moments near = few.moved(random, step, step);
        CHECK(worst_excess(few.as<T>(form_p), near.as<T>(form_q)) <= 1);
        CHECK(worst_excess(few.as<T>(form_p), near.as<T>(form_q), true) <= 1);
      }
    }
  }
}

TEST_CASE_TEMPLATE("every dim meets the bound", T, float, double) {
  Random random(2);
  std::vector<size_t> dims{63, 64, 65, 127, 129, 1023, 1025, 2048, 2049, 5000};
  for (size_t dim = 1; dim <= 40; ++dim) dims.push_back(dim);
  for (const size_t dim : dims) {
    CAPTURE(dim);
    const int32_t form = kDiagonalForms[dim % kDiagonalForms.size()];
    const Moments p = ordinary(random, dim, dim < 200 ? 19 : 2);
    CHECK(worst_excess(p.as<T>(form), p.moved(random, 1, 1).as<T>(form)) <= 1);
    CHECK(worst_excess(p.as<T>(form), p.moved(random, 1e-6, 1e-6).as<T>(form)) <= 1);
  }
}

template <class T>
T any_magnitude(Random& random) {
  using Limits = std::numeric_limits<T>;
  const auto exponent = static_cast<int>(
      random.uniform(Limits::min_exponent - Limits::digits, Limits::max_exponent - 1));
  return std::ldexp(static_cast<T>(random.uniform(1, 1.99)), exponent);
}

TEST_CASE_TEMPLATE("the whole exponent range meets the bound", T, float, double) {
  Random random(3);
  const auto any_sign = [&] { return any_magnitude<T>(random) * (random.below(2) != 0 ? 1 : -1); };
  const auto any_spread = [&](int32_t form) -> T {
    if (form == GAUSSKL_VARIANCE || form == GAUSSKL_STDDEV || form == GAUSSKL_PRECISION) {
      return std::max(any_magnitude<T>(random), std::numeric_limits<T>::denorm_min());
    }
    const double reach = std::numeric_limits<T>::max_exponent;
    return random.below(4) == 0 ? any_sign() : static_cast<T>(random.uniform(-reach, reach));
  };
  for (const int32_t form_p : kDiagonalForms) {
    for (const int32_t form_q : kDiagonalForms) {
      CAPTURE(form_p);
      CAPTURE(form_q);
      Gaussians<T> p{form_p, 1, {}, {}};
      Gaussians<T> q{form_q, 1, {}, {}};
      for (int i = 0; i < (form_p == form_q ? 2000 : 200); ++i) {
        p.mean.push_back(any_sign());
        q.mean.push_back(i % 2 == 0 ? p.mean.back() : any_sign());
        p.spread.push_back(any_spread(form_p));
        const auto shrink = static_cast<T>(1 - std::exp(random.uniform(-30, -1)));
        q.spread.push_back(form_p == form_q && i % 3 == 0 ? p.spread.back() * shrink
                                                          : any_spread(form_q));
      }
      CHECK(worst_excess(p, q) <= 1);
      CHECK(worst_excess(p, q, true) <= 1);
    }
  }
}

TEST_CASE_TEMPLATE("the standard normal meets the relative bound on either side", T, float,
                   double) {
  Random random(4);
  for (const int32_t form : kDiagonalForms) {
    for (const double step : {20.0, 1.0, 1e-3, 1e-6}) {
      CAPTURE(form);
      CAPTURE(step);
      const Moments standard(2, 100);
      const Gaussians<T> p = standard.moved(random, step, step).as<T>(form);
      const Gaussians<T> q =
          standard.as<T>(form == GAUSSKL_SOFTPLUS_STDDEV ? GAUSSKL_STDDEV : form);
      const std::vector<T> forward = values_of(p.view(), standard_normal);
      const std::vector<T> backward = values_of(standard_normal, p.view());
      const std::vector<T> both = values_of(p.view(), standard_normal, true);
      double worst = 0;
      for (size_t i = 0; i < p.count(); ++i) {
        const Exact to = exact_diagonal(p, i, q, i);
        const Exact from = exact_diagonal(q, i, p, i);
        worst = std::max(
            {worst, to.excess(forward[i]), from.excess(backward[i]), (to + from).excess(both[i])});
      }
      CHECK(worst <= 1);
    }
  }
}

TEST_CASE_TEMPLATE("equal terms do not drift, however many", T, float, double) {
  Random random(5);
  for (const size_t count : {500, 1024, 2047, 4096, 300'001}) {
    for (int trial = 0; trial < (count < 5000 ? 60 : 3); ++trial) {
      // Ratios near 3/4 and 4/3 have the largest error of their own.
      const auto q = static_cast<T>(random.uniform(1, 2));
      const auto p =
          static_cast<T>(q * (trial % 2 != 0 ? 0.75 : 1.34) * random.uniform(0.97, 1.03));
      const std::vector<T> means(count);
      const std::vector<T> ps(count, p);
      const std::vector<T> qs(count, q);
      const Quad value = exact_term({GAUSSKL_VARIANCE, 0, p}, {GAUSSKL_VARIANCE, 0, q}) * count;
      const Exact exact = with_diagonal_bound<T>(value, GAUSSKL_VARIANCE, GAUSSKL_VARIANCE, 1);
      for (const size_t dim : {size_t{1}, count}) {
        const auto sum =
            kl_sum(diagonal(dim, means, variance(ps)), diagonal(dim, means, variance(qs)));
        CHECK(exact.excess(sum.value) <= 1);
      }
    }
  }
}

TEST_CASE_TEMPLATE("equal operands give exactly zero", T, float, double) {
  Random random(6);
  for (const int32_t form : kDiagonalForms) {
    const Gaussians<T> p = Moments(7, 300).moved(random, 100, 24).as<T>(form);
    CHECK(same_bits(values_of(p.view(), p.view()), std::vector<T>(300)));
    CHECK(same_bits(values_of(p.view(), p.view(), true), std::vector<T>(300)));
  }
}

TEST_CASE_TEMPLATE("terms are the univariate divergences", T, float, double) {
  Random random(7);
  for (const size_t dim : {1, 3, 16, 100, 2500}) {
    Gaussians<T> p = ordinary(random, dim, 23).as<T>(GAUSSKL_STDDEV);
    const Gaussians<T> q = ordinary(random, dim, 23).as<T>(GAUSSKL_STDDEV);
    p.spread[5] = 0;
    const Guarded<T> terms(p.mean, dim, dim % 2 * 5, true);
    REQUIRE(kl_terms(p.view(), q.view(), terms.view()).ok());
    const std::vector<T> expected =
        values_of(diagonal(1, p.mean, stddev(p.spread)), diagonal(1, q.mean, stddev(q.spread)));
    CHECK(same_bits(terms.contents(), expected));
    REQUIRE(kl_terms(p.view(), q.view(), p.mean).ok());
    CHECK(same_bits(p.mean, expected));
  }
}

TEST_CASE_TEMPLATE("xsimd's textbook formula agrees on ordinary inputs", T, float, double) {
  using Lanes = xsimd::batch<T>;
  Random random(8);
  const size_t dim = 64;
  const Gaussians<T> p = ordinary(random, dim, 50).as<T>(GAUSSKL_VARIANCE);
  const Gaussians<T> q = ordinary(random, dim, 50).as<T>(GAUSSKL_VARIANCE);
  const std::vector<T> ours = values_of(p.view(), q.view());
  for (size_t row = 0; row < p.count(); ++row) {
    Lanes sum(0);
    for (size_t i = row * dim; i < (row + 1) * dim; i += Lanes::size) {
      const Lanes vp = Lanes::load_unaligned(&p.spread[i]);
      const Lanes vq = Lanes::load_unaligned(&q.spread[i]);
      const Lanes delta = Lanes::load_unaligned(&p.mean[i]) - Lanes::load_unaligned(&q.mean[i]);
      sum += xsimd::log(vq / vp) + (vp + delta * delta) / vq - 1;
    }
    CHECK(std::abs(xsimd::reduce_add(sum) / 2 / ours[row] - 1) <
          32 * std::numeric_limits<T>::epsilon());
  }
}

}  // namespace
}  // namespace gausskl::test
