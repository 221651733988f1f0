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

TEST_CASE_TEMPLATE("a diagonal pair of weight 0 adds exactly 0 to every gradient, even if invalid",
                   T, float, double) {
  Random random(7);
  for (const int32_t form : kDiagonalForms) {
    for (const size_t dim : {1, 7, 40, 3000}) {
      CAPTURE(form);
      CAPTURE(dim);
      const size_t count = dim > 100 ? 6 : 150;
      const Gaussians<T> clean = ordinary<T>(random, form, dim, count);
      const Gaussians<T> q = ordinary<T>(random, form, dim, 1);
      Gaussians<T> padded = clean;
      std::vector<T> weights(count, 1);
      for (size_t row = 1; row < count; row += 2) {
        weights[row] = 0;
        padded.mean[row * dim + random.below(dim)] = row % 4 == 1 ? NAN : INFINITY;
      }
      const std::array sizes{count * dim, count * dim, dim, dim};
      CHECK(gradients_of<T>(padded.view(), q.view(), sizes, {}, weights) ==
            gradients_of<T>(clean.view(), q.view(), sizes, {}, weights));
      CHECK(kl_gradient(padded.view(), q.view(), weights, {}).invalid_count == count / 2);
    }
  }
}

TEST_CASE_TEMPLATE("padding changes no other row's gradient", T, float, double) {
  constexpr T kNaN = std::numeric_limits<T>::quiet_NaN();
  constexpr size_t kCount = 1500;
  Random random(9);
  for (const int32_t form : kDiagonalForms) {
    for (const size_t dim : {1, 3, 21, 130}) {
      const std::array clean{ordinary<T>(random, form, dim, kCount),
                             ordinary<T>(random, form, dim, kCount)};
      std::vector<T> weights(kCount, 2);
      for (size_t row = 0; row < kCount; row += 5) weights[row] = 0;
      const auto gradients_of = [&](const std::array<Gaussians<T>, 2>& sides, Status& status) {
        std::array<std::vector<T>, 4> out;
        out.fill(std::vector<T>(kCount * dim, -1));
        status = kl_gradient(sides[0].view(), sides[1].view(), weights,
                             {out[0], out[1], out[2], out[3]});
        return out;
      };
      Status status{};
      auto expected = gradients_of(clean, status);
      // NaN rows, then equal points, then both, then rows whose NaN comes last.
      auto padded = clean;
      size_t invalid = 0;
      for (size_t row = 0; row < kCount; ++row) {
        if (row % 29 < 11) continue;
        const size_t part = 4 * row / kCount;
        const bool is_point = part == 1 || (part == 2 && row % 2 == 0);
        invalid += is_point ? 0 : 1;
        for (size_t i = row * dim; i < (row + 1) * dim; ++i) {
          for (Gaussians<T>& side : padded) {
            if (is_point) side.mean[i] = 1;
            if (is_point) side.spread[i] = static_cast<T>(spread_for(form, -INFINITY));
          }
          if (!is_point && (part != 3 || i + 1 == (row + 1) * dim))
            padded[row % 2].spread[i] = kNaN;
          for (std::vector<T>& out : expected) out[i] = is_point || weights[row] == 0 ? 0 : kNaN;
        }
      }
      CAPTURE(form);
      CAPTURE(dim);
      const auto found = gradients_of(padded, status);
      CHECK(status.invalid_count == invalid);
      CHECK(status.first_invalid == 11);
      for (size_t i = 0; i < found.size(); ++i) {
        CHECK(std::ranges::equal(found[i], expected[i], [](T a, T b) {
          return a == b || (std::isnan(a) && std::isnan(b));
        }));
      }
    }
  }
}

TEST_CASE("the terms of an invalid pair get NaN or 0 by their own weights") {
  const std::vector<float> mean{1, NAN, 3, 4, 5, 6};
  std::vector<float> out(6);
  const std::vector<float> weights{1, 0, 0, 1, 1, 0};
  const auto p = diagonal(3, mean, variance(constant(1.0F)));
  CHECK(kl_terms_gradient(p, standard_normal, weights, {.p_mean = out}).code == GAUSSKL_NAN_INPUT);
  CHECK(same_bits(out, {NAN, 0, 0, 4, 5, 0}));
}

TEST_CASE("a NaN gradient of valid Gaussians comes with a status") {
  const std::vector<float> mean{1, -1};
  const std::vector<float> weights{1, NAN};
  std::vector<float> one(1);
  std::vector<float> two(2);
  for (const int32_t form : {GAUSSKL_VARIANCE, GAUSSKL_COVARIANCE}) {
    const Status status = kl_gradient(batch(form, 1, mean, constant(1.0F)), standard_normal,
                                      weights, {.p_mean = two});
    CHECK(status.code == GAUSSKL_WEIGHT_NOT_FINITE);
    CHECK(status.first_invalid == 1);
    CHECK(two[0] == 1);
  }
  const auto point = diagonal(1, constant(0.0F), variance(constant(0.0F)));
  CHECK(kl_gradient(diagonal(1, mean, variance(constant(1.0F))), point, {.q_mean = one}).code ==
        GAUSSKL_UNDEFINED_SUM);
}

// Differences cannot span this range, so the reference is the derivative's formula.
TEST_CASE_TEMPLATE("diagonal gradients meet their bound over the whole exponent range", T, float,
                   double) {
  Random random(8);
  const Quad eps = std::numeric_limits<T>::epsilon();
  const double reach = 0.68 * std::numeric_limits<T>::max_exponent;
  const auto slope_of = [](int32_t form, Quad spread) -> Quad {
    const FormInfo& info = form_info(form);
    if (info.power != 0) return info.logarithmic ? info.power : info.power / spread;
    return 2 / ((1 + quad_exp(-spread)) * quad_exp(exact_log_variance(form, spread) / 2));
  };
  for (const int32_t form_p : kDiagonalForms) {
    for (const int32_t form_q : {form_p, kDiagonalForms[random.below(6)]}) {
      std::array moments{Moments(1, 150), Moments(1, 150)};
      for (size_t i = 0; i < 150; ++i) {
        moments[0].log_variance[i] = random.uniform(-reach, reach);
        moments[1].log_variance[i] = i % 2 == 0 ? random.uniform(-reach, reach)
                                                : moments[0].log_variance[i] + 1e-3 * random.bell();
        moments[0].mean[i] = random.bell() * std::exp(random.uniform(-reach, reach) / 2);
      }
      const Gaussians<T> p = moments[0].as<T>(form_p);
      const Gaussians<T> q = moments[1].as<T>(form_q);
      const Four<T> g = gradients_of(p, q);
      const bool exact_forms = form_p == form_q && form_p != GAUSSKL_SOFTPLUS_STDDEV;
      size_t wrong = 0;
      for (size_t i = 0; i < 150; ++i) {
        const Quad log_q = exact_log_variance(form_q, q.spread[i]);
        const Quad excess = quad_expm1(exact_log_variance(form_p, p.spread[i]) - log_q) / 2;
        const Quad pull = p.mean[i] * quad_exp(-log_q);
        const Quad mixing = exact_forms ? 0 : 8 * eps * (2 * excess + 1);
        const auto check = [&](T value, Quad exact, Quad more) {
          const Exact size{quad_abs(exact), 32 * eps * quad_abs(exact) + quad_abs(more) +
                                                std::numeric_limits<T>::min()};
          const bool overflows =
              std::isinf(value) && (value > 0) == (exact > 0) && size.excess(std::abs(value)) == 0;
          wrong += overflows || quad_abs(value - exact) <= size.bound ? 0 : 1;
        };
        const Quad slope_p = slope_of(form_p, p.spread[i]);
        const Quad slope_q = slope_of(form_q, q.spread[i]);
        check(g[0][i], pull, 0);
        check(g[1][i], excess * slope_p, mixing * slope_p);
        check(g[3][i], -(excess + pull * p.mean[i] / 2) * slope_q,
              (mixing + 32 * eps * pull * p.mean[i]) * slope_q);
      }
      CAPTURE(form_p);
      CAPTURE(form_q);
      CHECK(wrong == 0);
    }
  }
}

TEST_CASE("an infinite precision has a finite gradient in the limit") {
  const Gaussians<float> p{GAUSSKL_PRECISION, 1, {3}, {0.5}};
  const Gaussians<float> q{GAUSSKL_PRECISION, 1, {1}, {INFINITY}};
  CHECK(gradients_of(p, q)[3][0] == doctest::Approx(3));
}

TEST_CASE_TEMPLATE("the symmetric divergence's terms, sum and gradients are those of both ways", T,
                   float, double) {
  Random random(9);
  for (const int32_t form : kDiagonalForms) {
    CAPTURE(form);
    Moments moments = ordinary(random, 9, 30);
    moments.log_variance[5] = -75;
    moments.log_variance[50] = -HUGE_VAL;
    const Gaussians<T> p = moments.as<T>(form);
    const Gaussians<T> q = ordinary<T>(random, form, 9, 30);
    const auto are_sums = [](const std::vector<T>& both, const std::vector<T>& a,
                             const std::vector<T>& b) {
      for (size_t i = 0; i < both.size(); ++i) {
        const T bound =
            32 * std::numeric_limits<T>::epsilon() * (std::abs(a[i]) + std::abs(b[i]) + 1);
        if (both[i] != a[i] + b[i] &&
            !(std::abs(both[i] - (a[i] + b[i])) <= bound && std::isfinite(bound)))
          return false;
      }
      return true;
    };
    const Four<T> forward = gradients_of(p, q);
    const Four<T> backward = gradients_of(q, p);
    Four<T> g = forward;
    REQUIRE(symmetric_kl_gradient(p.view(), q.view(), {g[0], g[1], g[2], g[3]}).ok());
    for (size_t i = 0; i < 4; ++i) CHECK(are_sums(g[i], forward[i], backward[(i + 2) % 4]));

    REQUIRE(symmetric_kl_terms(p.view(), q.view(), g[0]).ok());
    REQUIRE(kl_terms(p.view(), q.view(), g[1]).ok());
    REQUIRE(kl_terms(q.view(), p.view(), g[2]).ok());
    CHECK(are_sums(g[0], g[1], g[2]));
    const std::vector<T> values = values_of(p.view(), q.view(), true);
    CHECK(symmetric_kl_sum(p.view().slice(1, 3), q.view().slice(1, 3)).value ==
          double{values[1]} + values[2]);
  }
}

}  // namespace
}  // namespace gausskl::test
