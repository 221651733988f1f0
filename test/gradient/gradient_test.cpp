// The reference is a central difference of the quad-precision divergence.
#include "support/gradients.h"

namespace gausskl::test {
namespace {

// The bound in docs/gradients.md.
template <class T>
double worst_diagonal_excess(const Gaussians<T>& p, const Gaussians<T>& q) {
  const Four<T> g = gradients_of(p, q);
  const Quad eps = std::numeric_limits<T>::epsilon();
  const bool exact_forms = p.form == q.form && p.form != GAUSSKL_SOFTPLUS_STDDEV;
  double worst = 0;
  for (size_t row = 0; row < p.count(); ++row) {
    const std::array sides{widened(p, row), widened(q, row)};
    const Quad log_q = exact_log_variance(q.form, q.spread[row]);
    const Quad ratio = quad_exp(exact_log_variance(p.form, p.spread[row]) - log_q);
    const Quad delta = sides[0].mean[0] - sides[1].mean[0];
    for (size_t input = 0; input < 4; ++input) {
      const Quad exact = exact_derivative(sides, input, 0);
      const Gaussians<Quad>& side = sides[input / 2];
      const Quad step = quad_abs(side.spread[0]) * 0x1p-40;
      const Quad slope = quad_abs(exact_log_variance(side.form, side.spread[0] + step) -
                                  exact_log_variance(side.form, side.spread[0])) /
                         step;
      Quad bound = 32 * eps * quad_abs(exact) + std::numeric_limits<T>::min();
      // The central difference's own noise.
      bound += 1e-27 * (input % 2 == 1 ? slope : quad_exp(-log_q / 2));
      if (input == 3) bound += 32 * eps * slope * delta * delta * quad_exp(-log_q);
      if (input % 2 == 1 && !exact_forms) bound += 8 * eps * slope * ratio;
      const T value = g[input][row];
      if (std::isinf(value) && exact / value == 0 &&
          quad_abs(exact) > std::numeric_limits<T>::max())
        continue;
      worst =
          std::max(worst, std::isnan(value) ? INFINITY
                                            : static_cast<double>(quad_abs(value - exact) / bound));
    }
  }
  return worst;
}

TEST_CASE_TEMPLATE("diagonal gradients meet their bound for every pair of forms", T, float,
                   double) {
  Random random(1);
  for (const int32_t form_p : kDiagonalForms) {
    for (const int32_t form_q : kDiagonalForms) {
      for (const double step : {1.0, sizeof(T) == 4 ? 1e-5 : 1e-9}) {
        CAPTURE(form_p);
        CAPTURE(form_q);
        CAPTURE(step);
        Moments p = Moments(1, form_p == form_q ? 70 : 9).moved(random, 1, 3);
        // These take the careful path.
        p.log_variance[0] = -60;
        p.log_variance[1] = 60;
        p.mean[0] = 0;
        CHECK(worst_diagonal_excess(p.as<T>(form_p), p.moved(random, step, step).as<T>(form_q)) <=
              1);
      }
    }
  }
}

TEST_CASE_TEMPLATE("gradients are exactly zero at p = q, and symmetric for symmetric matrices", T,
                   float, double) {
  Random random(3);
  for (int32_t form = GAUSSKL_VARIANCE; form <= GAUSSKL_UPPER_CHOLESKY; ++form) {
    if (form == GAUSSKL_STANDARD_NORMAL) continue;
    const Gaussians<T> p = ordinary<T>(random, form, 5, 20);
    for (const std::vector<T>& g : gradients_of(p, p)) CHECK(g == std::vector<T>(g.size()));
    if (form != GAUSSKL_COVARIANCE && form != GAUSSKL_PRECISION_MATRIX) continue;
    const Four<T> g = gradients_of(p, ordinary<T>(random, form, 5, 20));
    for (const size_t input : {1, 3}) {
      const Square<T> first(5, g[input].data());
      CHECK(first.entries == first.transposed().entries);
    }
  }
}

TEST_CASE_TEMPLATE("weights scale gradients, and broadcast ones are the same sums with any threads",
                   T, float, double) {
  Random random(4);
  for (const auto& [form, dim, count] :
       {std::tuple<int32_t, size_t, size_t>{GAUSSKL_LOG_STDDEV, 12, 9001},
        {GAUSSKL_STDDEV, 1, 70'000},
        {GAUSSKL_SOFTPLUS_STDDEV, 1500, 70},
        {GAUSSKL_CHOLESKY, 4, 5000}}) {
    CAPTURE(form);
    const Gaussians<T> p = ordinary<T>(random, form, dim, count);
    const Gaussians<T> q = ordinary<T>(random, form, dim, 1);
    std::vector<T> weights(count);
    for (T& weight : weights) weight = std::ldexp(T{1}, static_cast<int>(random.below(5)));
    const Four<T> plain = gradients_of(p, q.repeat(0, count));
    const std::array sizes{p.mean.size(), p.spread.size(), dim, q.length()};
    const Four<T> g = gradients_of<T>(p.view(), q.view(), sizes, {.threads = 1}, weights);
    CHECK(g == gradients_of<T>(p.view(), q.view(), sizes, {.threads = 3}, weights));
    size_t wrong = 0;
    for (size_t input = 0; input < 4; ++input) {
      const size_t length = plain[input].size() / count;
      std::vector<Exact> sums(g[input].size());
      for (size_t i = 0; i < plain[input].size(); ++i) {
        const Quad term = plain[input][i] * weights[i / length];
        sums[i % sums.size()] = sums[i % sums.size()] +
                                Exact{term, 8 * std::numeric_limits<T>::epsilon() * quad_abs(term)};
      }
      for (size_t i = 0; i < sums.size(); ++i)
        wrong += !(quad_abs(g[input][i] - sums[i].value) <= sums[i].bound);
    }
    CHECK(wrong == 0);
  }
}

TEST_CASE_TEMPLATE("gradients against the standard normal equal those against its arrays", T, float,
                   double) {
  Random random(6);
  for (const int32_t form : kDiagonalForms) {
    CAPTURE(form);
    Moments moments = ordinary(random, 13, 100);
    moments.log_variance[40] = -80;
    const Gaussians<T> p = moments.as<T>(form);
    const int32_t form_q = form == GAUSSKL_SOFTPLUS_STDDEV ? GAUSSKL_VARIANCE : form;
    const Four<T> expected = gradients_of(p, Moments(13, 100).as<T>(form_q));
    std::vector<T> mean(p.mean.size());
    std::vector<T> spread(p.spread.size());
    REQUIRE(kl_gradient(p.view(), standard_normal, {.p_mean = mean, .p_spread = spread}).ok());
    CHECK(mean == expected[0]);
    CHECK(spread == expected[1]);
  }
}

TEST_CASE("only the outputs asked for are filled, in their inputs' shapes") {
  const std::vector<float> mean{1, 2, 3, 4, 5, 6};
  const std::vector<float> row{1, 2};
  const std::vector<float> weights{1, 0, 2, 0, 0, 1};
  const auto p = diagonal(2, mean, variance(constant(2.0F)));
  const auto q = diagonal(2, shared(row), variance(constant(1.0F)));
  const Guarded<float> p_mean(mean, 2, 3, true);
  std::vector<float> p_spread(1);
  std::vector<float> q_mean(2);
  REQUIRE(kl_terms_gradient(p, q, weights,
                            {.p_mean = p_mean.view(), .p_spread = p_spread, .q_mean = q_mean})
              .ok());
  CHECK(p_mean.contents() == std::vector<float>{0, 0, 4, 0, 0, 4});
  CHECK(p_spread[0] == 1);
  CHECK(q_mean == std::vector<float>{-4, -4});
  REQUIRE(kl_gradient(p, standard_normal, {.p_mean = p_mean.view()}).ok());
  CHECK(p_mean.contents() == mean);
  CHECK(kl_gradient(p, standard_normal, {.q_mean = q_mean}).code == GAUSSKL_NO_PARAMETERS);
  CHECK(kl_gradient(p, q, {.p_mean = q_mean}).code == GAUSSKL_OUTPUT_SIZE);
  CHECK(kl_gradient(p, q, row, {.q_mean = q_mean}).code == GAUSSKL_COUNT_MISMATCH);
  REQUIRE(kl_gradient(p.slice(0, 0), q, {.q_mean = q_mean}).ok());
  CHECK(q_mean == std::vector<float>{0, 0});
}

TEST_CASE("an invalid Gaussian gets NaN gradients and its neighbours keep theirs") {
  Random random(5);
  for (const auto& [form, dim] : {std::pair<int32_t, size_t>{GAUSSKL_VARIANCE, 7},
                                  {GAUSSKL_STDDEV, 1100},
                                  {GAUSSKL_COVARIANCE, 3}}) {
    const auto p = ordinary<float>(random, form, dim, 30);
    auto q = ordinary<float>(random, form, dim, 30);
    Four<float> expected = gradients_of(p, q);
    for (std::vector<float>& g : expected) std::fill_n(&g[9 * (g.size() / 30)], g.size() / 30, NAN);
    q.spread[9 * q.length()] = -1;
    const Four<float> g = gradients_of(p, q);
    for (size_t input = 0; input < 4; ++input) CHECK(same_bits(g[input], expected[input]));
    const Status status = kl_gradient(p.view(), q.view(), {});
    CHECK(status.invalid_count == 1);
    CHECK(status.first_invalid == 9);
  }
}

TEST_CASE("points have the limits of the gradients, and zero where they are masked or equal") {
  const Gaussians<float> p{GAUSSKL_VARIANCE, 1, {1, 1, 1}, {0, 0, 0}};
  const Gaussians<float> q{GAUSSKL_VARIANCE, 1, {0, 1, 0}, {2, 0, 0}};
  const std::vector<float> weights{1, 1, 0};
  CHECK(gradients_of(p, q, weights) ==
        Four<float>{{{0.5, 0, 0}, {-INFINITY, 0, 0}, {-0.5, 0, 0}, {0.125, 0, 0}}});
}

}  // namespace
}  // namespace gausskl::test
