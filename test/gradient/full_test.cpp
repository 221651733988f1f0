#include <string>

#include "support/full_gradients.h"
#include "support/units.h"

namespace gausskl::test {
namespace {

TEST_CASE("the textbook full gradients are the derivatives of the reference") {
  Random random(1);
  each_full_pair_of_forms([&](int32_t form_p, int32_t form_q) {
    const std::array sides{widened(ordinary<double>(random, form_p, 3, 1), 0),
                           widened(ordinary<double>(random, form_q, 3, 1), 0)};
    const Four<Exact> exact = exact_gradients(sides[0], sides[1]);
    Quad worst = 0;
    for (size_t input = 0; input < 4; ++input) {
      for (size_t i = 0; i < exact[input].size(); ++i)
        worst =
            std::max(worst, quad_abs(exact[input][i].value - exact_derivative(sides, input, i)));
    }
    CHECK(static_cast<double>(worst) < 1e-17);
  });
}

TEST_CASE_TEMPLATE("full gradients meet their bound for every pair of forms and divergence", T,
                   float, double) {
  Random random(2);
  each_full_pair_of_forms([&](int32_t form_p, int32_t form_q) {
    for (const double step : {1.0, 1e-5, 1e-11}) {
      const size_t dim = 1 + random.below(8);
      CAPTURE(dim);
      CAPTURE(step);
      const bool both_full = is_full(form_p) && is_full(form_q);
      const Factors p = Factors(dim, 10).moved(random, 1, both_full ? 0.7 : step);
      CHECK(worst_gradient_excess(p.as<T>(form_p), p.moved(random, step, step).as<T>(form_q),
                                  random.below(3) == 0, 7) <= 1);
    }
  });
}

TEST_CASE("full gradients meet their bound at every dim") {
  Random random(3);
  std::vector<size_t> dims{47, 50};
  for (size_t dim = 8; dim <= 34; ++dim) dims.push_back(dim);
  for (const size_t dim : dims) {
    CAPTURE(dim);
    const int32_t form = kFullForms[dim % 4];
    const Factors p = Factors(dim, 2).moved(random, 1, 0.5);
    CHECK(worst_gradient_excess(p.as<double>(form), p.moved(random, 1e-7, 1e-7).as<double>(form),
                                false, 1) <= 1);
    const int32_t other = forms[random.below(forms.size())].id;
    CAPTURE(other);
    if (dim < 40)
      CHECK(worst_gradient_excess(p.as<double>(form), p.moved(random, 1, 0.5).as<double>(other),
                                  true, 1) <= 1);
  }
}

TEST_CASE_TEMPLATE("full gradients meet their bound in any units, even different ones on each side",
                   T, float, double) {
  Random random(4);
  each_full_pair_of_forms([&](int32_t form_p, int32_t form_q) {
    for (size_t trial = 0; trial < (form_p == form_q ? 24 : 4); ++trial) {
      const size_t dim = trial == 3 && random.below(8) == 0 ? 33 : 1 + random.below(4);
      CAPTURE(trial);
      CAPTURE(dim);
      const std::vector<int> of_p = any_units<T>(random, dim);
      std::vector<int> of_q = trial % 2 == 0 ? of_p : any_units<T>(random, dim);
      for (int& exponent : of_q)
        exponent += trial % 4 == 2 ? static_cast<int>(random.below(5)) - 2 : 0;
      const Factors p = Factors(dim, dim > 4 ? 1 : 2).moved(random, 1, 0.5);
      const double step = trial % 4 == 0 ? 1e-6 : 0.5;
      CHECK(worst_gradient_excess(in_units(p.as<T>(form_p), of_p),
                                  in_units(p.moved(random, step, step).as<T>(form_q), of_q),
                                  random.below(3) == 0) <= 1);
    }
  });
}

// Climbs from ill-conditioned pairs towards the largest error.
TEST_CASE("a search does not break the bound on full gradients") {
  Random random(5);
  const char* extended = std::getenv("GAUSSKL_TEST_ROUNDS");
  const int rounds = extended != nullptr ? std::stoi(extended) : 1;
  double worst = 0;
  each_full_pair_of_forms([&](int32_t form_p, int32_t form_q) {
    for (int trial = 0; trial < rounds * (form_p == form_q ? 8 : 1); ++trial) {
      const size_t dim = 1 + random.below(random.below(8) == 0 ? 12 : 4);
      const double step = std::pow(10, random.uniform(-9, 0.3));
      const auto excess_of = [&](const Factors& p, const Factors& q) {
        const Gaussians<double> a = p.as<double>(form_p);
        const Gaussians<double> b = q.as<double>(form_q);
        return kl_sum(a.view(), b.view()).status.ok() ? worst_gradient_excess(a, b) : 0;
      };
      Factors p = Factors(dim, 1).moved(random, 1, 1);
      const double stretch = std::pow(10, random.uniform(0, random.below(2) == 0 ? 0.5 : 3));
      // One thin direction, or one long one.
      if (random.below(2) == 0) {
        p.factor[random.below(dim) * (dim + 1)] /= stretch;
      } else {
        for (size_t i = 0; i < dim; ++i) p.factor[i * dim] = stretch;
      }
      double best = 0;
      for (int climb = 0; climb < 15; ++climb) {
        const Factors next = p.moved(random, 0.3, 0.3);
        const double excess = excess_of(next, next.moved(random, climb % 2 == 0 ? step : 0, step));
        if (excess > best) p = next;
        best = std::max(best, excess);
      }
      CHECK(best <= 1);
      worst = std::max(worst, best);
    }
  });
  if (extended != nullptr) MESSAGE("largest share of the bound: ", worst);
}

template <class T>
Gaussians<T> centred(int32_t form, size_t dim, std::vector<T> spread) {
  return {form, dim, std::vector<T>(dim), std::move(spread)};
}

TEST_CASE("full gradients are right wherever the divergence is") {
  const auto tiny_p = centred<double>(GAUSSKL_COVARIANCE, 2, {2e-160, 0, 0, 2e-160});
  const auto tiny_q = centred<double>(GAUSSKL_COVARIANCE, 2, {1e-160, 0, 0, 1e-160});
  const Four<double> g = gradients_of(tiny_p, tiny_q);
  CHECK(g[1][0] == doctest::Approx(2.5e159));
  CHECK(g[3][3] == doctest::Approx(-5e159));
  CHECK(worst_gradient_excess(tiny_p, tiny_q) <= 1);

  const auto full = centred<float>(GAUSSKL_COVARIANCE, 2, {2, 1, 1, 3});
  CHECK(worst_gradient_excess(full, centred<float>(GAUSSKL_COVARIANCE, 2, {1, 0.996e-3F, 0, 1})) <=
        1);
  CHECK(worst_gradient_excess(centred<double>(GAUSSKL_CHOLESKY, 1, {1e-3}),
                              centred<double>(GAUSSKL_COVARIANCE, 1, {1e-6})) <= 1);
  // Subnormal entries, and means whose difference overflows.
  CHECK(worst_gradient_excess(
            centred<double>(GAUSSKL_PRECISION_MATRIX, 2, {3e-320, 1e-320, 1e-320, 2e-320}),
            centred<double>(GAUSSKL_CHOLESKY, 2, {1e160, 0, 1e159, -1e160}), true) <= 1);
  CHECK(worst_gradient_excess(Gaussians<double>{GAUSSKL_CHOLESKY, 1, {1.5e308}, {1e307}},
                              Gaussians<double>{GAUSSKL_CHOLESKY, 1, {-1.5e308}, {-3e306}},
                              true) <= 1);

  Random random(6);
  for (const int32_t form : kFullForms) {
    for (const float log_variance : {-2500.0F, -800.0F, -70.0F, 80.0F, 800.0F, 2500.0F}) {
      CAPTURE(form);
      CAPTURE(log_variance);
      const Gaussians<float> other = ordinary<float>(random, form, 2, 1);
      const Gaussians<float> extreme{GAUSSKL_LOG_VARIANCE, 2, {1, 1}, {0, log_variance}};
      CHECK(worst_gradient_excess(extreme, other) <= 1);
      CHECK(worst_gradient_excess(other, extreme) <= 1);
    }
  }
}

TEST_CASE_TEMPLATE("a variance of zero against a full Gaussian gives the limits", T, float,
                   double) {
  constexpr T kInf = INFINITY;
  // Each full form holds diag(4, 1).
  for (const auto& [form, first, limit, finite] :
       {std::tuple<int32_t, T, T, T>{GAUSSKL_COVARIANCE, 4, kInf, 1.5},
        {GAUSSKL_PRECISION_MATRIX, 0.25, -kInf, -1.5},
        {GAUSSKL_CHOLESKY, 2, kInf, 3},
        {GAUSSKL_UPPER_CHOLESKY, 2, kInf, 3}}) {
    CAPTURE(form);
    const Gaussians<T> full = centred<T>(form, 2, {first, 0, 0, 1});
    const Gaussians<T> flat{GAUSSKL_VARIANCE, 2, {0, 1}, {0, 0.25}};
    CHECK(gradients_of(full, flat) ==
          Four<T>{{{0, -4}, {limit, 0, 0, finite}, {0, 4}, {-kInf, -14}}});
    for (const auto& [diagonal_form, point, as_p, as_q] :
         {std::tuple<int32_t, T, T, T>{GAUSSKL_VARIANCE, 0, -kInf, -kInf},
          {GAUSSKL_STDDEV, -0.0F, -kInf, -kInf},
          {GAUSSKL_LOG_VARIANCE, -kInf, -0.5, -kInf},
          {GAUSSKL_LOG_STDDEV, -kInf, -1, -kInf},
          {GAUSSKL_SOFTPLUS_STDDEV, -kInf, -1, -kInf},
          {GAUSSKL_PRECISION, kInf, 0, 2.5}}) {
      CAPTURE(diagonal_form);
      const Gaussians<T> moved{diagonal_form, 2, {1, 0}, {point, 1}};
      const Four<T> forward = gradients_of(moved, full);
      CHECK(forward[0] == std::vector<T>{0.25, 0});
      CHECK(forward[1][0] == as_p);
      CHECK(std::ranges::all_of(forward[3], [](T entry) { return std::isfinite(entry); }));
      const Four<T> backward = gradients_of(full, moved);
      CHECK(backward[0] == std::vector<T>{-kInf, 0});
      CHECK(backward[3][0] == as_q);
    }
  }
}

template <class T>
size_t count_nan(const Four<T>& g) {
  size_t count = 0;
  for (const std::vector<T>& array : g)
    count += static_cast<size_t>(std::ranges::count_if(array, [](T x) { return std::isnan(x); }));
  return count;
}

// Entries of any size, among them zero and the ends of the range.
template <class T>
Gaussians<T> wild(Random& random, int32_t form, size_t dim, size_t count) {
  using Limits = std::numeric_limits<T>;
  const auto number = [&]() -> T {
    const std::array special{T{0}, T{1}, Limits::max(), Limits::denorm_min()};
    const int exponent =
        static_cast<int>(random.uniform(Limits::min_exponent - 20, Limits::max_exponent));
    return random.below(2) == 0 ? special[random.below(4)]
                                : std::ldexp(static_cast<T>(random.uniform(0.5, 0.9)), exponent);
  };
  const auto signed_number = [&] { return random.below(2) == 0 ? number() : -number(); };
  const FormInfo& info = form_info(form);
  Gaussians<T> g = in_units(ordinary<T>(random, form, dim, count), any_units<T>(random, dim));
  for (T& mean : g.mean) mean = signed_number();
  if (is_full(form) && info.factor == Factor::none) return g;
  for (T& entry : g.spread) {
    if (entry != 0)
      entry = is_full(form) || info.logarithmic || info.power == 0 ? signed_number() : number();
  }
  return g;
}

TEST_CASE_TEMPLATE("only an invalid pair has NaN for a value or a gradient", T, float, double) {
  Random random(7);
  size_t valid = 0;
  each_full_pair_of_forms([&](int32_t form_p, int32_t form_q) {
    for (const size_t dim : {1, 2, 3, 7}) {
      const Gaussians<T> all_p = wild<T>(random, form_p, dim, 24);
      const Gaussians<T> all_q = wild<T>(random, form_q, dim, 24);
      std::vector<T> values(24);
      const size_t invalid = symmetric_kl(all_p.view(), all_q.view(), values).invalid_count;
      std::vector<int64_t> rows;
      for (size_t i = 0; i < values.size(); ++i) {
        if (!std::isnan(values[i])) rows.push_back(static_cast<int64_t>(i));
      }
      CHECK(rows.size() + invalid == values.size());
      const Gaussians<T> p = all_p.take(rows);
      const Gaussians<T> q = all_q.take(rows);
      if (rows.empty()) continue;
      valid += rows.size();
      CHECK(count_nan(gradients_of(p, q)) + count_nan(symmetric_gradients_of(p, q)) == 0);
      if (!is_full(form_p)) continue;
      for (const std::vector<T>& g : symmetric_gradients_of(p, p))
        CHECK(g == std::vector<T>(g.size()));
    }
  });
  CHECK(valid > 4000);
}

TEST_CASE_TEMPLATE("a full pair of weight zero adds exactly nothing, even if it is invalid", T,
                   float, double) {
  Random random(8);
  for (const int32_t form : kFullForms) {
    for (const size_t dim : {3, 7, 33}) {
      CAPTURE(form);
      CAPTURE(dim);
      const size_t count = dim < 9 ? 40 : 5;
      const Gaussians<T> p = ordinary<T>(random, form, dim, count);
      const Gaussians<T> q = ordinary<T>(random, form, dim, 1);
      Gaussians<T> padded = p;
      std::vector<T> weights(count, 3);
      size_t masked = 0;
      for (size_t row = 2; row < count; row += row < 16 ? 2 : 1, ++masked) {
        weights[row] = 0;
        std::fill_n(&padded.spread[row * p.length()], p.length(), row % 4 == 0 ? NAN : 0);
      }
      const Four<T> g = gradients_of(padded, q, weights);
      CHECK(g == gradients_of(p, q, weights));
      CHECK(g[1][2 * p.length()] == 0);
      CHECK(g[3][0] != 0);
      const Status status = kl_gradient(padded.view(), q.view(), weights, {});
      CHECK(status.invalid_count == masked);
      CHECK(status.first_invalid == 2);
      weights[1] = NAN;
      const Status of_weight = kl_gradient(p.view(), q.view(), weights, {});
      CHECK(of_weight.code == GAUSSKL_WEIGHT_NOT_FINITE);
      CHECK(of_weight.first_invalid == 1);
      weights[1] = weights[2] = 1;
      const Four<T> spoilt = gradients_of(padded, q, weights);
      CHECK(count_nan(spoilt) == 2 * (dim + p.length()));
    }
  }
}

TEST_CASE(
    "a pair's full gradients do not depend on its neighbours, on sharing or on what is asked for") {
  Random random(9);
  each_full_pair_of_forms([&](int32_t form_p, int32_t form_q) {
    const size_t dim = random.below(8) == 0 ? 33 : 2 + random.below(7);
    const size_t count = dim > 9 ? 3 : 19;
    const Gaussians<double> p = ordinary<double>(random, form_p, dim, count);
    const Gaussians<double> q = ordinary<double>(random, form_q, dim, count);
    const Four<double> together = gradients_of(p, q);

    // Wild neighbours take every slow branch.
    Gaussians<double> crowd = wild<double>(random, form_p, dim, count);
    const size_t last = count - 1;
    std::copy_n(&p.mean[last * dim], dim, &crowd.mean[last * dim]);
    std::copy_n(&p.spread[last * p.length()], p.length(), &crowd.spread[last * p.length()]);
    const Four<double> among = gradients_of(crowd, q);
    const Four<double> alone = gradients_of(p.repeat(last, 1), q.repeat(last, 1));
    for (size_t input = 0; input < 4; ++input) {
      CHECK(std::equal(alone[input].rbegin(), alone[input].rend(), together[input].rbegin()));
      CHECK(std::equal(alone[input].rbegin(), alone[input].rend(), among[input].rbegin()));
    }

    std::vector<double> only(q.spread.size());
    REQUIRE(kl_gradient(p.view(), q.view(), {.q_spread = only}).ok());
    CHECK(only == together[3]);
    only.resize(p.spread.size());
    REQUIRE(kl_gradient(p.view(), q.view(), {.p_spread = only}).ok());
    CHECK(only == together[1]);
    REQUIRE(kl_gradient(p.view(), q.view().slice(0, 1), {.p_spread = only}).ok());
    CHECK(only == gradients_of(p, q.repeat(0, count))[1]);
  });
}

TEST_CASE_TEMPLATE("full gradients go to rows in any order", T, float, double) {
  Random random(11);
  for (const int32_t form : kFullForms) {
    for (const size_t dim : {2, 3, 7, 33}) {
      CAPTURE(form);
      CAPTURE(dim);
      constexpr ptrdiff_t kCount = 20;
      const Gaussians<T> p = ordinary<T>(random, form, dim, kCount);
      const Gaussians<T> q = ordinary<T>(random, form, dim, kCount);
      const std::vector<T> expected = gradients_of(p, q)[1];
      const auto d = static_cast<ptrdiff_t>(dim);
      // With gaps, transposed, a struct of arrays, and that in groups.
      for (const Strides& strides :
           {Strides{d * d + 1, 1, d}, Strides{d * d, d, 1}, Strides{1, kCount, kCount * d},
            Strides{1, 10, 10 * d, 10, 10 * d * d}}) {
        std::vector<T> out(expected.size() + kCount, -7);
        std::vector<T> placed = out;
        const auto group = static_cast<ptrdiff_t>(strides.group == 0 ? kCount : strides.group);
        for (ptrdiff_t i = 0; i < std::ssize(expected); ++i) {
          const ptrdiff_t row = i / (d * d);
          placed.begin()[row / group * strides.group_stride + row % group * strides.row +
                         i / d % d * strides.line + i % d * strides.element] = expected.begin()[i];
        }
        REQUIRE(kl_gradient(p.view(), q.view(), {.p_spread = strided(out.data(), kCount, strides)})
                    .ok());
        CHECK(out == placed);
      }
    }
  }
}

}  // namespace
}  // namespace gausskl::test
