#include <utility>

#include "support/checks.h"

namespace gausskl::test {
namespace {

template <class T>
bool agree(const std::vector<T>& a, const std::vector<T>& b) {
  // Each is within the contract, for a κ·dim of up to about 1e4 in double.
  const double tolerance = sizeof(T) == 4 ? 2e-4 : 1e-10;
  return std::ranges::equal(a, b, [=](T x, T y) { return std::abs(x - y) <= tolerance * y; });
}

TEST_CASE("a common affine map changes nothing") {
  Random random(1);
  for (const size_t dim : {2, 5, 12, 40}) {
    const Square<double> map =
        Square<double>(dim, Factors(dim, 1).moved(random, 0, 0.7).factor.data()).transposed();
    const auto mapped = [&](Gaussians<double> g) {
      for (size_t row = 0; row < g.count(); ++row) {
        const Square<double> covariance(dim, &g.spread[row * dim * dim]);
        std::ranges::copy((map * covariance * map.transposed()).entries,
                          &g.spread[row * dim * dim]);
        const std::vector<double> mean(&g.mean[row * dim], &g.mean[row * dim] + dim);
        for (size_t i = 0; i < dim; ++i) {
          g.mean[row * dim + i] = 7;
          for (size_t k = 0; k < dim; ++k) g.mean[row * dim + i] += map(i, k) * mean[k];
        }
      }
      return g;
    };
    const auto p = ordinary<double>(random, GAUSSKL_COVARIANCE, dim, 9);
    const auto q = ordinary<double>(random, GAUSSKL_COVARIANCE, dim, 9);
    CHECK(agree(values_of(mapped(p).view(), mapped(q).view()), values_of(p.view(), q.view())));
  }
}

TEST_CASE_TEMPLATE("diagonal matrices agree with the diagonal and univariate kernels", T, float,
                   double) {
  Random random(2);
  for (const size_t dim : {1, 3, 10, 37, 300}) {
    const size_t count = dim > 100 ? 1 : 20;
    const auto as_matrices = [&](const Gaussians<T>& g) {
      Gaussians<T> full{GAUSSKL_COVARIANCE, dim, g.mean, std::vector<T>(count * dim * dim)};
      for (size_t i = 0; i < g.spread.size(); ++i) full.spread[i * dim + i % dim] = g.spread[i];
      return full;
    };
    const auto p = ordinary<T>(random, GAUSSKL_VARIANCE, dim, count);
    const auto q = ordinary<T>(random, GAUSSKL_VARIANCE, dim, count);
    CHECK(agree(values_of(as_matrices(p).view(), as_matrices(q).view()),
                values_of(p.view(), q.view())));
    CHECK(agree(values_of(as_matrices(p).view(), standard_normal),
                values_of(p.view(), standard_normal)));
    CHECK(agree(values_of(standard_normal, as_matrices(p).view()),
                values_of(standard_normal, p.view())));
  }
}

TEST_CASE("large dense matrices agree across forms and precisions") {
  Random random(3);
  const Factors p = Factors(150, 1).moved(random, 1, 0.5);
  const Factors q = Factors(150, 1).moved(random, 1, 0.5);
  const double exact =
      kl_sum(p.as<double>(GAUSSKL_CHOLESKY).view(), q.as<double>(GAUSSKL_CHOLESKY).view()).value;
  for (const int32_t form : kFullForms) {
    CHECK(agree(values_of(p.as<double>(form).view(), q.as<double>(form).view()), {exact}));
    CHECK(agree(values_of(p.as<float>(form).view(), q.as<float>(form).view()),
                {static_cast<float>(exact)}));
  }
}

// Unrelated, close and ill-conditioned pairs in turn, so that neighbours take different routes.
template <class T>
std::pair<Gaussians<T>, Gaussians<T>> varied_pairs(Random& random, int32_t form_p, int32_t form_q,
                                                   size_t dim, size_t count) {
  Factors p(dim, 0);
  Factors q(dim, 0);
  for (size_t row = 0; row < count; ++row) {
    const Factors a = Factors(dim, 1).moved(random, 1, row % 5 == 4 ? 1.3 : 0.5);
    const double step = row % 2 == 0 ? 0.5 : 1e-3;
    const Factors b = a.moved(random, step, step);
    for (const auto& [all, one] : {std::pair{&p, &a}, {&q, &b}}) {
      all->mean.insert(all->mean.end(), one->mean.begin(), one->mean.end());
      all->factor.insert(all->factor.end(), one->factor.begin(), one->factor.end());
    }
  }
  return {p.as<T>(form_p), q.as<T>(form_q)};
}

// One pairing for each method, and some for the mixed one.
constexpr std::array<std::pair<int32_t, int32_t>, 10> kPairings{{
    {GAUSSKL_COVARIANCE, GAUSSKL_COVARIANCE},
    {GAUSSKL_PRECISION_MATRIX, GAUSSKL_PRECISION_MATRIX},
    {GAUSSKL_CHOLESKY, GAUSSKL_UPPER_CHOLESKY},
    {GAUSSKL_COVARIANCE, GAUSSKL_VARIANCE},
    {GAUSSKL_PRECISION_MATRIX, GAUSSKL_LOG_VARIANCE},
    {GAUSSKL_PRECISION_MATRIX, GAUSSKL_VARIANCE},
    {GAUSSKL_CHOLESKY, GAUSSKL_STDDEV},
    {GAUSSKL_UPPER_CHOLESKY, GAUSSKL_VARIANCE},
    {GAUSSKL_COVARIANCE, GAUSSKL_PRECISION_MATRIX},
    {GAUSSKL_CHOLESKY, GAUSSKL_COVARIANCE},
}};

TEST_CASE_TEMPLATE("a full pair has the same bits alone, in a batch, shared and exchanged", T,
                   float, double) {
  Random random(5);
  for (const auto& [form_p, form_q] : kPairings) {
    for (const size_t dim : {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 19, 35, 50}) {
      CAPTURE(form_p);
      CAPTURE(form_q);
      CAPTURE(dim);
      const size_t count = dim <= 16 ? 37 : dim < 50 ? 10 : 2;
      auto [p, q] = varied_pairs<T>(random, form_p, form_q, dim, count);
      // One matrix in the midst of the batch is not quite symmetric.
      if (dim > 1 && form_info(form_p).factor == Factor::none)
        p.spread[count / 2 * dim * dim + dim - 1] *= T{1.0001F};
      std::vector<T> alone(count);
      for (size_t i = 0; i < count; ++i)
        alone[i] = values_of(p.repeat(i, 1).view(), q.repeat(i, 1).view())[0];
      CHECK(same_bits(values_of(p.view(), q.view()), alone));
      CHECK(same_bits(values_of(p.view(), q.repeat(1, 1).view()),
                      values_of(p.view(), q.repeat(1, count).view())));
      CHECK(same_bits(values_of(p.repeat(1, 1).view(), q.view()),
                      values_of(p.repeat(1, count).view(), q.view())));
      CHECK(same_bits(values_of(p.view(), q.view(), true), values_of(q.view(), p.view(), true)));
    }
  }
}

TEST_CASE_TEMPLATE(
    "a shared matrix gives the same bits as its partners turn from unrelated to close", T, float,
    double) {
  Random random(7);
  for (const int32_t form : {GAUSSKL_COVARIANCE, GAUSSKL_PRECISION_MATRIX}) {
    for (const size_t dim : {12, 20}) {
      const Factors one = Factors(dim, 1).moved(random, 1, 0.5);
      const auto shared = one.as<T>(form);
      Gaussians<T> others = shared.repeat(0, 96);
      for (size_t i = 0; i < others.spread.size(); ++i) {
        const size_t row = i / others.length();
        others.spread[i] *= (row / 32 == 1 ? T{1} : T{3}) + static_cast<T>(row) / 1024;
      }
      const auto copies = shared.repeat(0, 96);
      CHECK(same_bits(values_of(shared.view(), others.view()),
                      values_of(copies.view(), others.view())));
      CHECK(same_bits(values_of(others.view(), shared.view()),
                      values_of(others.view(), copies.view())));
    }
  }
}

// A copy of a batch whose element (line, k) of row r is at r·row + line·line + k·element.
template <class T>
struct Rearranged {
  Rearranged(const Gaussians<T>& g, Strides of_spread) : given(g), strides(of_spread) {
    const auto dim = static_cast<ptrdiff_t>(g.dim);
    const auto length = static_cast<ptrdiff_t>(g.length());
    const auto count = static_cast<ptrdiff_t>(g.count());
    mean.resize(g.mean.size());
    spread.assign(4 * g.spread.size() * (is_full(g.form) ? 1 : g.dim), NAN);
    for (ptrdiff_t row = 0; row < count; ++row) {
      for (ptrdiff_t k = 0; k < dim; ++k)
        mean.data()[k * count + row] = g.mean.data()[row * dim + k];
      for (ptrdiff_t k = 0; k < length; ++k) {
        spread.data()[row * strides.row + k / dim * strides.line + k % dim * strides.element] =
            g.spread.data()[row * length + k];
      }
    }
    if (!is_full(g.form)) strides.line = Strides{.row = 0}.line;
  }

  [[nodiscard]] auto view() const {
    const size_t count = given.count();
    return batch(given.form, given.dim,
                 strided(mean.data(), count, {1, static_cast<ptrdiff_t>(count)}),
                 strided(spread.data(), count, strides));
  }

  const Gaussians<T>& given;
  Strides strides;
  std::vector<T> mean;
  std::vector<T> spread;
};

TEST_CASE_TEMPLATE("matrices in any order of elements give the same bits", T, float, double) {
  Random random(6);
  for (const auto& [form_p, form_q] : kPairings) {
    for (const ptrdiff_t dim : {2, 3, 7, 11, 17, 50}) {
      const ptrdiff_t count = dim < 50 ? 35 : 2;
      auto [p, q] = varied_pairs<T>(random, form_p, form_q, static_cast<size_t>(dim),
                                    static_cast<size_t>(count));
      // Slightly asymmetric, so that reading the wrong triangle shows.
      if (form_info(form_p).factor == Factor::none) p.spread[1] *= T{1.0001F};
      const std::vector<T> expected = values_of(p.view(), q.view());
      for (const Strides strides : std::initializer_list<Strides>{
               {1, count, dim * count},         // a struct of arrays
               {1, dim * count, count},         // Fortran's order
               {dim * dim, dim, 1},             // each matrix transposed
               {2 * dim * dim, 1, 2 * dim},     // part of a wider matrix
               {4 * dim * dim, 2, 4 * dim}}) {  // every other row and column
        CAPTURE(form_p);
        CAPTURE(dim);
        CAPTURE(strides.element);
        CHECK(same_bits(values_of(Rearranged(p, strides).view(), Rearranged(q, strides).view()),
                        expected));
      }
    }
  }
}

TEST_CASE("a Monte Carlo estimate of E[ln p − ln q] agrees") {
  Random random(4);
  constexpr size_t kDim = 3;
  constexpr int kSamples = 100'000;
  const Factors p = Factors(kDim, 1).moved(random, 1, 0.7);
  const Factors q = Factors(kDim, 1).moved(random, 1, 0.7);
  const auto log_density = [](const Factors& g, std::vector<double> x) {
    double value = 0;
    for (size_t i = 0; i < kDim; ++i) {
      x[i] -= g.mean[i];
      for (size_t k = 0; k < i; ++k) x[i] -= g.factor[i * kDim + k] * x[k];
      x[i] /= g.factor[i * kDim + i];
      value -= x[i] * x[i] / 2 + std::log(g.factor[i * kDim + i]);
    }
    return value;
  };
  double sum = 0;
  double squares = 0;
  for (int i = 0; i < kSamples; ++i) {
    // The log-ratio is quadratic, so only the samples' mean and covariance matter.
    const std::vector<double> x = p.moved(random, 1, 0).mean;
    const double ratio = log_density(p, x) - log_density(q, x);
    sum += ratio;
    squares += ratio * ratio;
  }
  const double estimate = sum / kSamples;
  const double standard_error = std::sqrt((squares / kSamples - estimate * estimate) / kSamples);
  const double value =
      kl_sum(p.as<double>(GAUSSKL_COVARIANCE).view(), q.as<double>(GAUSSKL_COVARIANCE).view())
          .value;
  CHECK(std::abs(value - estimate) < 4 * standard_error);
  CHECK(standard_error < 0.01 * value);
}

}  // namespace
}  // namespace gausskl::test
