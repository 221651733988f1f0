// The three closed forms, and then the throughput on a large batch.
#include <gausskl/gausskl.hpp>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <random>
#include <vector>

namespace gk = gausskl;

namespace {

bool show(const char* what, const gk::Result<double>& result) {
  if (!result.status.ok()) std::fprintf(stderr, "%s\n", result.status.message());
  std::printf("%-44s %.9g\n", what, result.value);
  return result.status.ok();
}

bool show_formulas() {
  const auto narrow = gk::diagonal(1, gk::constant(5.0), gk::stddev(gk::constant(3.0)));
  const auto wide = gk::diagonal(1, gk::constant(10.0), gk::stddev(gk::constant(4.0)));

  const std::array mean{0.5, -1.0, 2.0};
  const std::array log_variance{0.25, -2.0, 1.0};
  const auto latent = gk::diagonal(3, mean, gk::log_variance(log_variance));

  const std::array mean_p{1.0, 2.0, 3.0};
  const std::array mean_q{0.0, 1.0, -1.0};
  const std::array covariance_p{4.0, 1.0, 0.5, 1.0, 3.0, -1.0, 0.5, -1.0, 2.0};
  const std::array covariance_q{2.0, -0.5, 0.0, -0.5, 1.0, 0.25, 0.0, 0.25, 5.0};
  const auto p = gk::full(3, mean_p, gk::covariance(covariance_p));
  const auto q = gk::full(3, mean_q, gk::covariance(covariance_q));

  // The textbook formula gives 0, or a negative number, for this one.
  const auto collapsed = gk::diagonal(1, gk::constant(0.0F), gk::log_variance(gk::constant(1e-6F)));

  return show("univariate, N(5, 9) against N(10, 16)", gk::kl_sum(narrow, wide)) &&
         show("VAE term, dim 3, against N(0, I)", gk::kl_sum(latent, gk::standard_normal)) &&
         show("full covariance, dim 3", gk::kl_sum(p, q)) &&
         show("a collapsed latent in float (2.5e-13)", gk::kl_sum(collapsed, gk::standard_normal));
}

bool show_throughput() {
  constexpr size_t kDim = 128;
  constexpr size_t kCount = 65536;
  std::mt19937 engine(1);
  std::uniform_real_distribution<float> uniform(0.5F, 2);
  std::array<std::vector<float>, 4> arrays;
  for (std::vector<float>& array : arrays) {
    array.resize(kDim * kCount);
    std::ranges::generate(array, [&] { return uniform(engine); });
  }
  const auto p = gk::diagonal(kDim, arrays[0], gk::variance(arrays[1]));
  const auto q = gk::diagonal(kDim, arrays[2], gk::variance(arrays[3]));

  std::vector<float> out(kCount);
  std::chrono::duration<double> best = std::chrono::hours(1);
  for (int pass = 0; pass < 10; ++pass) {
    const auto start = std::chrono::steady_clock::now();
    if (!gk::kl(p, q, out).ok()) return false;
    best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
  }
  std::printf("\n%zu pairs of dim %zu on %s: %.1f million pairs/s, %.1f GB/s\n", kCount, kDim,
              gk::active_isa(), kCount / best.count() / 1e6,
              4 * sizeof(float) * kDim * kCount / best.count() / 1e9);
  return true;
}

}  // namespace

int main() { return show_formulas() && show_throughput() ? 0 : 1; }
