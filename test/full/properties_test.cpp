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
