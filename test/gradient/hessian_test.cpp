#include "support/full_gradients.h"

namespace gausskl::test {
namespace {

using Element = std::array<Quad, 4>;
using Hessian = std::array<Element, 4>;

// The second derivative of ln(variance) with respect to a diagonal spread.
Quad exact_curvature(int32_t form, Quad spread) {
  const FormInfo& info = form_info(form);
  if (info.power != 0) return info.logarithmic ? 0 : -info.power / (spread * spread);
  const Quad slope = exact_slope(form, spread);
  return slope / (1 + quad_exp(spread)) - slope * slope / 2;
}

// The textbook Hessian of one term of KL(p‖q).
Hessian exact_hessian(int32_t form_p, int32_t form_q, const Element& x) {
  const Quad log_q = exact_log_variance(form_q, x[3]);
  const Quad ratio = quad_exp(exact_log_variance(form_p, x[1]) - log_q);
  const Quad precision = quad_exp(-log_q);
  const Quad delta = x[0] - x[2];
  const Quad a = exact_slope(form_p, x[1]);
  const Quad b = exact_slope(form_q, x[3]);
  const Quad reach = ratio + delta * delta * precision;
  const Quad of_p = (ratio * a * a + (ratio - 1) * exact_curvature(form_p, x[1])) / 2;
  const Quad of_q = (reach * b * b + (1 - reach) * exact_curvature(form_q, x[3])) / 2;
  const Quad pull = delta * precision * b;
  const Quad across = -ratio * a * b / 2;
  return {{{precision, 0, -precision, -pull},
           {0, of_p, 0, across},
           {-precision, 0, precision, pull},
           {-pull, across, pull, of_q}}};
}

template <class Body>
void each_pair_of_forms(Body body) {
  for (const int32_t form_p : kDiagonalForms) {
    for (const int32_t form_q : kDiagonalForms) {
      CAPTURE(form_p);
      CAPTURE(form_q);
      body(form_p, form_q);
    }
  }
}

TEST_CASE("the textbook Hessian is the second derivative of the reference") {
  Random random(1);
  each_pair_of_forms([&](int32_t form_p, int32_t form_q) {
    const auto p = widened(ordinary(random, 1, 1).as<double>(form_p), 0);
    const auto q = widened(ordinary(random, 1, 1).as<double>(form_q), 0);
    const Hessian exact =
        exact_hessian(form_p, form_q, {p.mean[0], p.spread[0], q.mean[0], q.spread[0]});
    Quad worst = 0;
    for (size_t i = 0; i < 16; ++i) {
      const auto at = [&](Quad step) {
        std::array sides{p, q};
        (i % 2 == 0 ? sides[i % 4 / 2].mean : sides[i % 4 / 2].spread)[0] += step;
        return exact_derivative(sides, i / 4, 0);
      };
      worst =
          std::max(worst, quad_abs((at(0x1p-26) - at(-0x1p-26)) * 0x1p25 - exact[i / 4][i % 4]));
    }
    CHECK(static_cast<double>(worst) < 1e-12);
  });
}

template <class T>
Four<T> bells_like(Random& random, const Gaussians<T>& g) {
  Four<T> arrays;
  for (std::vector<T>& array : arrays) {
    array.resize(g.mean.size());
    for (T& x : array) x = static_cast<T>(random.bell());
  }
  return arrays;
}

template <class T>
Tangents<T> tangents_of(const Four<T>& v) {
  return {v[0], v[1], v[2], v[3]};
}
template <class T>
Gradients<T> outputs_of(Four<T>& out) {
  return {out[0], out[1], out[2], out[3]};
}

// The largest error of a product with a weight for each term, as a share of its bound.
template <class T>
double worst_product_excess(const Gaussians<T>& p, const Gaussians<T>& q, const Four<T>& v,
                            const std::vector<T>& weights, bool symmetric) {
  Four<T> out = v;
  REQUIRE((symmetric ? symmetric_kl_terms_hessian_product(p.view(), q.view(), weights,
                                                          tangents_of(v), outputs_of(out))
                     : kl_terms_hessian_product(p.view(), q.view(), weights, tangents_of(v),
                                                outputs_of(out)))
              .ok());
  double worst = 0;
  for (size_t n = 0; n < weights.size(); ++n) {
    const Element x{p.mean[n], p.spread[n], q.mean[n], q.spread[n]};
    const Hessian forward = exact_hessian(p.form, q.form, x);
    const Hessian back =
        symmetric ? exact_hessian(q.form, p.form, {x[2], x[3], x[0], x[1]}) : Hessian{};
    for (size_t i = 0; i < 4; ++i) {
      const Quad slope = i % 2 == 0 ? 0 : exact_slope(i == 1 ? p.form : q.form, x[i]);
      Exact exact{0, slope * slope * quad_abs(v[i][n])};
      for (size_t j = 0; j < 4; ++j) {
        const Quad term = (forward[i][j] + back[i ^ 2][j ^ 2]) * v[j][n];
        exact = exact + Exact{term, quad_abs(term)};
      }
      const Quad weight = weights[n];
      worst = std::max(worst, gradient_excess(out[i][n], {exact.value * weight,
                                                          32 * std::numeric_limits<T>::epsilon() *
                                                              exact.bound * quad_abs(weight)}));
    }
  }
  return worst;
}

TEST_CASE_TEMPLATE("Hessian products meet their bound for every pair of forms, in any units", T,
                   float, double) {
  Random random(2);
  const double reach = 0.9 * std::log(std::numeric_limits<T>::max());
  each_pair_of_forms([&](int32_t form_p, int32_t form_q) {
    for (const double step : {0.0, 1e-4, 1.0, 6.0}) {
      CAPTURE(step);
      Moments moments(1 + random.below(20), 4);
      // Half the elements have extreme units, and some of those extreme tangents and weights.
      for (double& x : moments.log_variance)
        x = random.below(2) == 0 ? random.bell() : random.uniform(25 - reach, reach - 25);
      moments = moments.moved(random, 1, 0);
      const Gaussians<T> p = moments.as<T>(form_p);
      Four<T> v = bells_like(random, p);
      std::vector<T> weights = bells_like(random, p)[0];
      for (std::vector<T>* array : {&v[0], &v[1], &v[3], &weights}) {
        for (T& x : *array)
          x *= random.below(8) == 0 ? static_cast<T>(std::exp(random.uniform(-reach, reach))) : 1;
      }
      CHECK(worst_product_excess(p, moments.moved(random, step, step).as<T>(form_q), v, weights,
                                 random.below(2) == 0) <= 1);
    }
  });
}

TEST_CASE("the Hessian's terms do not cancel where one variance is far larger") {
  const std::vector<double> zero{0};
  const std::vector<double> large{1e30};
  std::vector<double> out(1);
  // ½/vp², whatever q is.
  const auto p = diagonal(1, zero, variance(large));
  REQUIRE(kl_hessian_product(p, standard_normal, {.p_spread = large}, {.p_spread = out}).ok());
  CHECK(out[0] * 1e30 == doctest::Approx(0.5).epsilon(1e-15));
  // ½·r, from two log-variances whose exponentials overflow.
  const auto huge = diagonal(1, zero, log_variance(large));
  REQUIRE(kl_hessian_product(huge, huge, {.q_spread = constant(3.0)}, {.p_spread = out}).ok());
  CHECK(out[0] == -1.5);
}

TEST_CASE_TEMPLATE("Hessian products weight pairs, and sum over shared inputs on any threads", T,
                   float, double) {
  Random random(3);
  for (const size_t dim : {1, 5, 300}) {
    CAPTURE(dim);
    const size_t count = 60'000 / dim;
    const auto p = ordinary(random, dim, count).as<T>(GAUSSKL_LOG_STDDEV);
    const auto one = ordinary(random, dim, 1).as<T>(GAUSSKL_STDDEV);
    const Gaussians<T> q = one.repeat(0, count);
    Four<T> v = bells_like(random, p);
    std::vector<T> weights(count);
    std::vector<T> of_terms(count * dim);
    for (T& weight : weights) weight = static_cast<T>(random.bell());
    for (size_t i = 0; i < of_terms.size(); ++i) {
      of_terms[i] = weights[i / dim];
      v[2][i] = 0;
      v[3][i] = v[3][i % dim];
    }
    Four<T> rows = v;
    REQUIRE(kl_terms_hessian_product(p.view(), q.view(), of_terms, tangents_of(v), outputs_of(rows))
                .ok());
    const auto with = [&](int threads) {
      Four<T> out{v[0], v[1], one.mean, one.spread};
      REQUIRE(kl_hessian_product(
                  p.view(), one.view(), weights,
                  {.p_mean = v[0], .p_spread = v[1], .q_spread = std::span(v[3]).first(dim)},
                  outputs_of(out), {.threads = threads})
                  .ok());
      return out;
    };
    const Four<T> out = with(1);
    CHECK(out == with(3));
    CHECK(out[0] == rows[0]);
    CHECK(out[1] == rows[1]);
    CHECK(worst_sum_excess(out[3], rows[3], [&](size_t i) { return i % dim; }) <= 1);
  }
}

TEST_CASE("Hessian products report bad input, and keep the good rows") {
  Random random(4);
  for (const size_t dim : {3, 700}) {
    auto p = ordinary(random, dim, 4).as<float>(GAUSSKL_VARIANCE);
    const auto q = ordinary(random, dim, 4).as<float>(GAUSSKL_PRECISION);
    Four<float> v = bells_like(random, p);
    Four<float> clean = v;
    Four<float> out = v;
    std::vector<float> weights{1, 1, 0, 1};
    const auto multiply = [&](Four<float>& to) {
      return kl_hessian_product(p.view(), q.view(), weights, tangents_of(v), outputs_of(to));
    };
    REQUIRE(multiply(clean).ok());
    CHECK(multiply(v).code == GAUSSKL_OVERLAP);

    // A point has limits, which are not NaN.
    const float kept = std::exchange(p.spread[0], 0);
    CHECK(multiply(out).ok());
    CHECK(out[1][0] == std::copysign(INFINITY, v[1][0]));
    p.spread[0] = kept;

    v[3][3 * dim] = INFINITY;
    const Status of_tangent = multiply(out);
    CHECK(of_tangent.code == GAUSSKL_WEIGHT_NOT_FINITE);
    CHECK(of_tangent.first_invalid == 3);

    p.spread[2 * dim - 1] = p.spread[2 * dim] = -1;
    const Status status = multiply(out);
    CHECK(status.code == GAUSSKL_NEGATIVE_SPREAD);
    CHECK(status.invalid_count == 2);
    for (size_t input = 0; input < 4; ++input) {
      CHECK(out[input][dim - 1] == clean[input][dim - 1]);
      CHECK(std::isnan(out[input][dim]));
      CHECK(out[input][2 * dim] == 0);
    }

    const std::span two_rows = std::span(v[0]).first(2 * dim);
    CHECK(kl_hessian_product(p.view(), q.view(), {.q_mean = two_rows}, {}).code ==
          GAUSSKL_COUNT_MISMATCH);
    CHECK(kl_hessian_product(p.view(), standard_normal, {.q_mean = v[0]}, {}).code ==
          GAUSSKL_NO_PARAMETERS);
  }
  const auto full = ordinary<float>(random, GAUSSKL_COVARIANCE, 2, 1);
  CHECK(kl_hessian_product(full.view(), full.view(), {}, {}).code == GAUSSKL_NOT_DIAGONAL);
}

}  // namespace
}  // namespace gausskl::test
