#include <string>
#include <utility>

#include "support/checks.h"
#include "support/units.h"

namespace gausskl::test {
namespace {

TEST_CASE_TEMPLATE("every pair of forms meets the bound, full or diagonal", T, float, double) {
  Random random(1);
  std::vector<int32_t> forms(kFullForms.begin(), kFullForms.end());
  forms.insert(forms.end(), kDiagonalForms.begin(), kDiagonalForms.end());
  for (const int32_t form_p : forms) {
    for (const int32_t form_q : forms) {
      if (!is_full(form_p) && !is_full(form_q)) continue;
      for (const double step : {0.7, 1e-2, 1e-5}) {
        const size_t dim = 1 + random.below(10);
        CAPTURE(form_p);
        CAPTURE(form_q);
        CAPTURE(step);
        CAPTURE(dim);
        const bool both_full = is_full(form_p) && is_full(form_q);
        const Factors p = Factors(dim, 5).moved(random, 1, both_full ? 1 : step);
        CHECK(worst_excess(p.as<T>(form_p), p.moved(random, step, step).as<T>(form_q),
                           random.below(3) == 0) <= 1);
      }
    }
  }
}

TEST_CASE_TEMPLATE("full forms meet the bound against diagonal ones at every size", T, float,
                   double) {
  Random random(7);
  for (const int32_t form : kFullForms) {
    for (const size_t dim : {2, 3, 4, 13, 21, 53}) {
      for (const double step : {0.5, 1e-3}) {
        const Factors standard(dim, 1);
        const auto p = standard.moved(random, step, step).as<T>(form);
        CAPTURE(form);
        CAPTURE(dim);
        CHECK(worst_excess(p, standard.as<T>(GAUSSKL_VARIANCE)) <= 1);
        CHECK(worst_excess(p, standard.moved(random, step, step).as<T>(GAUSSKL_LOG_STDDEV)) <= 1);
      }
    }
  }
}

TEST_CASE_TEMPLATE("every full dim meets the bound", T, float, double) {
  Random random(2);
  std::vector<size_t> dims{48, 49, 64, 65};
  for (size_t dim = 1; dim <= 35; ++dim) dims.push_back(dim);
  for (const size_t dim : dims) {
    CAPTURE(dim);
    const int32_t form = dim <= 9 ? int32_t{GAUSSKL_COVARIANCE} : kFullForms[dim % 4];
    const Factors p = Factors(dim, dim <= 8 ? 19 : dim <= 32 ? 4 : 1).moved(random, 1, 0.5);
    CHECK(worst_excess(p.as<T>(form), p.moved(random, 1, 0.5).as<T>(form)) <= 1);
    CHECK(worst_excess(p.as<T>(form), p.moved(random, 1e-3, 1e-3).as<T>(form)) <= 1);
  }
}

enum class Family : uint8_t { kOneThinDirection, kGraded, kEquicorrelated, kChain };

// The lower factor of a matrix whose condition number is about `condition`.
std::vector<double> hard_factor(Random& random, Family family, size_t dim, double condition) {
  Square<Quad> matrix(dim);
  const auto size = static_cast<double>(dim);
  for (size_t i = 0; i < dim; ++i) {
    for (size_t j = 0; j < dim; ++j) {
      const double distance = std::abs(static_cast<double>(i) - static_cast<double>(j));
      if (family == Family::kEquicorrelated)
        matrix(i, j) = i == j ? 1 : condition / (condition + size);
      if (family == Family::kChain)
        matrix(i, j) = std::pow(condition / (condition + 2 * size), distance);
    }
    if (family == Family::kOneThinDirection) matrix(i, i) = i == 0 ? 1 / condition : 1;
    if (family == Family::kGraded)
      matrix(i, i) = std::pow(condition, -static_cast<double>(i) / (size - 1));
  }
  for (size_t turn = 0; family <= Family::kGraded && turn < 4 * dim; ++turn) {
    const size_t a = turn % dim;
    const size_t b = (a + 1 + random.below(dim - 1)) % dim;
    const Quad sine = random.uniform(0.5, 0.85);
    const Quad cosine = quad_sqrt(1 - sine * sine);
    const auto rotate = [&](Quad& x, Quad& y) {
      y = std::exchange(x, cosine * x - sine * y) * sine + cosine * y;
    };
    for (size_t k = 0; k < dim; ++k) rotate(matrix(a, k), matrix(b, k));
    for (size_t k = 0; k < dim; ++k) rotate(matrix(k, a), matrix(k, b));
  }
  const std::vector<Quad> lower = cholesky_of(matrix).entries;
  return {lower.begin(), lower.end()};
}

// These sit on both sides of the line where a float result is redone in double.
TEST_CASE_TEMPLATE("ill-conditioned and close pairs meet the bound", T, float, double) {
  Random random(3);
  const char* extended = std::getenv("GAUSSKL_TEST_ROUNDS");
  const int rounds = extended != nullptr ? std::stoi(extended) : 1;
  for (const size_t dim : {2, 3, 4, 6, 9, 16, 32, 48}) {
    double worst = 0;
    for (size_t trial = 0; trial < static_cast<size_t>(rounds) * (4 + 3000 / (dim * dim));
         ++trial) {
      const int32_t form = kFullForms[random.below(4)];
      // Rounding to float makes a thinner matrix indefinite, but leaves a factor valid.
      const double widest = sizeof(T) == 4 && form < GAUSSKL_CHOLESKY ? 5 : 12;
      const double condition = std::pow(10, random.uniform(0, random.below(4) == 0 ? widest : 3.3));
      Factors p(dim, 1);
      p.factor = hard_factor(random, static_cast<Family>(trial % 4), dim, condition);
      const double step = std::pow(10, random.uniform(-3.5, 0.5));
      Factors q = p;
      switch (random.below(4)) {
        case 0:
          q = p.moved(random, step, std::min(step, 0.3));
          break;
        case 1:
          for (double& entry : q.factor) entry *= 1 + step;
          break;
        case 2:
          for (double& mean : q.mean) mean = 10 * step * random.bell();
          break;
        default:
          q.factor = Factors(dim, 1).factor;
      }
      if (random.below(2) == 0) std::swap(p, q);
      worst = std::max(worst, worst_excess(p.as<T>(form), q.as<T>(form)));
    }
    CAPTURE(dim);
    CHECK(worst <= 1);
  }
}

template <class Entry>
Gaussians<float> symmetric_matrix(int32_t form, size_t dim, Entry entry) {
  Gaussians<float> g{form, dim, std::vector<float>(dim), std::vector<float>(dim * dim)};
  for (size_t i = 0; i < dim; ++i) {
    for (size_t j = 0; j <= i; ++j)
      g.spread[i * dim + j] = g.spread[j * dim + i] = static_cast<float>(entry(i, j));
  }
  return g;
}

// The same matrix, with a mean that alternates in sign from dimension `first` on.
Gaussians<float> with_alternating_mean(Gaussians<float> g, size_t first) {
  for (size_t i = first; i < g.dim; ++i) g.mean[i] = i % 2 == 0 ? 3 : -3;
  return g;
}

TEST_CASE("Toeplitz matrices, whose rows round alike, meet the bound") {
  for (const int32_t form : {GAUSSKL_COVARIANCE, GAUSSKL_PRECISION_MATRIX}) {
    for (const auto& [dim, ratio] : {std::pair<size_t, double>{128, 0.968}, {64, 0.6}, {12, 0.8}}) {
      CAPTURE(dim);
      const auto q = symmetric_matrix(form, dim, [ratio = ratio](size_t i, size_t j) {
        return 7 * std::pow(ratio, static_cast<double>(i - j));
      });
      const auto p = with_alternating_mean(q, 0);
      CHECK(worst_excess(p, q) <= 1);
      if (form == GAUSSKL_COVARIANCE && dim == 128)
        CHECK(std::abs(values_of(p.view(), q.view())[0] / 5021.633 - 1) < 1e-4);
    }
  }
}

TEST_CASE("many weak correlations, each under one rounding, are not lost") {
  for (const size_t dim : {16, 40, 100}) {
    for (const double correlation : {0.9, 0.97, 0.995}) {
      const auto q = symmetric_matrix(GAUSSKL_COVARIANCE, dim, [&](size_t i, size_t j) {
        if (i == j) return 1.01;
        return j + 2 == dim ? correlation : i + 2 < dim ? 0 : i % 2 == 0 ? 2.4e-4 : -2.4e-4;
      });
      CAPTURE(dim);
      CHECK(worst_excess(with_alternating_mean(q, dim - 2), q) <= 1);
    }
  }
}

// L has −1 in its last `depth` rows, so every pivot is 1 while the inverse doubles with each row.
TEST_CASE("ill-conditioning that no pivot shows is found") {
  for (const size_t dim : {14, 40, 70}) {
    for (const size_t depth : {4, 7, 10}) {
      Factors thin(dim, 1);
      for (size_t i = dim - depth; i < dim; ++i) {
        for (size_t j = dim - depth; j < i; ++j) thin.factor[i * dim + j] = -1.01;
      }
      Random random(dim);
      const Factors other = thin.moved(random, 0.3, 0.3);
      CAPTURE(dim);
      CAPTURE(depth);
      CHECK(worst_excess(thin.as<float>(GAUSSKL_COVARIANCE), other.as<float>(GAUSSKL_COVARIANCE)) <=
            1);
    }
  }
}

TEST_CASE("a thin direction on one side alone is found, however far apart the two are") {
  for (const int32_t form : {GAUSSKL_COVARIANCE, GAUSSKL_PRECISION_MATRIX}) {
    for (const size_t dim : {24, 70}) {
      const auto round =
          symmetric_matrix(form, dim, [](size_t i, size_t j) { return i == j ? 1.7 : 0; });
      const auto variances = Factors(dim, 1).as<float>(GAUSSKL_VARIANCE);
      for (const double variance : {3e-2, 1e-3, 1e-5, 1e-6}) {
        const auto thin = symmetric_matrix(form, dim, [&](size_t i, size_t j) {
          return (i == j ? 1 : 0) - (1 - variance) / static_cast<double>(dim);
        });
        CAPTURE(form);
        CAPTURE(dim);
        CAPTURE(variance);
        CHECK(worst_excess(thin, round) <= 1);
        CHECK(worst_excess(round, thin) <= 1);
        CHECK(worst_excess(thin, variances) <= 1);
      }
    }
  }
}

// Bounds on κ are tightened only as far as each pair needs, and a shared matrix keeps them.
TEST_CASE("at the guard's edge, a pair's bits do not depend on the pairs before it") {
  Random random(8);
  for (const int32_t form : kFullForms) {
    for (const size_t dim : {20, 52}) {
      for (const double step : {0.5, 0.7, 0.9, 1.1}) {
        const Factors one = Factors(dim, 1).moved(random, 1, step);
        const auto shared = one.as<float>(form);
        for (const int32_t partner_form : {form, int32_t{GAUSSKL_VARIANCE}}) {
          auto partners = one.as<float>(partner_form).repeat(0, 20);
          for (size_t row = 0; row < partners.count(); ++row) {
            const auto partner =
                one.moved(random, std::pow(10, random.uniform(-3, 0.5)), row % 2 == 0 ? 1e-3 : 0.4)
                    .as<float>(partner_form);
            std::ranges::copy(partner.mean, &partners.mean[row * dim]);
            std::ranges::copy(partner.spread, &partners.spread[row * partners.length()]);
          }
          std::vector<float> as_p;
          std::vector<float> as_q;
          for (size_t row = 0; row < partners.count(); ++row) {
            as_p.push_back(values_of(shared.view(), partners.repeat(row, 1).view())[0]);
            as_q.push_back(values_of(partners.repeat(row, 1).view(), shared.view())[0]);
          }
          std::vector<float> both(partners.count());
          std::ranges::transform(as_p, as_q, both.begin(), std::plus());
          const auto symmetric = values_of(shared.view(), partners.view(), true);
          CAPTURE(form);
          CAPTURE(dim);
          CAPTURE(step);
          for (size_t row = 0; row < partners.count(); ++row) {
            CHECK(symmetric[row] ==
                  values_of(partners.repeat(row, 1).view(), shared.view(), true)[0]);
            CHECK(std::abs(symmetric[row] / both[row] - 1) < 1e-4);
          }
          CHECK(same_bits(values_of(shared.view(), partners.view()), as_p));
          CHECK(same_bits(values_of(partners.view(), shared.view()), as_q));
        }
      }
    }
  }
}

TEST_CASE_TEMPLATE("one entry out of place is found anywhere in a large matrix", T, float, double) {
  Random random(9);
  for (const int32_t form : kFullForms) {
    for (const size_t dim : {21, 51}) {
      const auto good = Factors(dim, 1).moved(random, 1, 0.5).as<T>(form);
      const bool is_upper = form == GAUSSKL_UPPER_CHOLESKY;
      size_t missed = 0;
      for (size_t i = 1; i < dim; ++i) {
        for (size_t k = 0; k < i; ++k) {
          auto bad = good;
          bad.spread[is_upper ? i * dim + k : k * dim + i] += T{0.25};
          missed += kl_sum(bad.view(), standard_normal).status.ok() ? 1 : 0;
        }
      }
      CAPTURE(form);
      CAPTURE(dim);
      CHECK(missed == 0);
    }
  }
}

TEST_CASE_TEMPLATE("a p that is tiny or huge beside q meets the bound", T, float, double) {
  Random random(6);
  for (const int32_t form : kFullForms) {
    for (const size_t dim : {2, 3, 7, 18}) {
      for (const double scale : {1e-6, 1e-2, 0.7, 1e3}) {
        const Factors q = Factors(dim, 2).moved(random, 1, 0.5);
        Factors p = q;
        // Whole columns shrink, so the pivots may differ much more than the diagonals.
        for (size_t i = 0; i < p.factor.size(); ++i) {
          if (dim % 2 == 0 || i % dim == 1) p.factor[i] *= dim % 2 == 0 ? scale : std::cbrt(scale);
        }
        CAPTURE(form);
        CAPTURE(dim);
        CAPTURE(scale);
        CHECK(worst_excess(p.as<T>(form), q.as<T>(form)) <= 1);
      }
    }
  }
}

TEST_CASE_TEMPLATE("any units meet the bound, even different ones on each side", T, float, double) {
  Random random(4);
  for (int trial = 0; trial < 400; ++trial) {
    const size_t dim = 1 + random.below(trial % 20 == 0 ? 20 : 5);
    const std::vector<int> of_p = any_units<T>(random, dim);
    const std::vector<int> of_q = trial % 2 == 0 ? of_p : any_units<T>(random, dim);
    const Factors p = Factors(dim, 2).moved(random, 1, 0.5);
    const double step = trial % 4 == 0 ? 1e-3 : 0.5;
    CAPTURE(trial);
    CHECK(
        worst_excess(in_units(p.as<T>(kFullForms[random.below(4)]), of_p),
                     in_units(p.moved(random, step, step).as<T>(kFullForms[random.below(4)]), of_q),
                     trial % 3 == 0) <= 1);
  }
}

TEST_CASE_TEMPLATE("extreme diagonal Gaussians meet full ones", T, float, double) {
  const Gaussians<T> full{GAUSSKL_COVARIANCE, 2, {0, 1}, {2, 1, 1, 3}};
  for (const T log_variance : {-3000.0F, -200.0F, -70.0F, 80.0F, 3000.0F}) {
    CAPTURE(log_variance);
    const Gaussians<T> extreme{GAUSSKL_LOG_VARIANCE, 2, {1, 1}, {0, log_variance}};
    CHECK(worst_excess(extreme, full) <= 1);
    CHECK(worst_excess(full, extreme) <= 1);
  }
  const Gaussians<T> point{GAUSSKL_VARIANCE, 2, {0, 1}, {0, 1}};
  CHECK(values_of(point.view(), full.view())[0] == INFINITY);
  CHECK(values_of(full.view(), point.view())[0] == INFINITY);
}

TEST_CASE_TEMPLATE("equal full operands give exactly zero", T, float, double) {
  Random random(5);
  for (const int32_t form : kFullForms) {
    for (const size_t dim : {1, 2, 4, 7, 12, 40}) {
      const Gaussians<T> p = ordinary<T>(random, form, dim, 18);
      CHECK(same_bits(values_of(p.view(), p.view()), std::vector<T>(18)));
      const Gaussians<T> tiny =
          in_units(p, std::vector<int>(dim, -std::numeric_limits<T>::max_exponent * 2 / 5));
      CHECK(same_bits(values_of(tiny.view(), tiny.view(), true), std::vector<T>(18)));
    }
  }
  const T thin = std::numeric_limits<T>::min();
  const Gaussians<T> needle{GAUSSKL_CHOLESKY, 3, {1, 2, 3}, {1, 0, 0, 1, thin, 0, 1, 1, thin}};
  CHECK(same_bits(values_of(needle.view(), needle.view()), {0}));
}

}  // namespace
}  // namespace gausskl::test
