// A host built with -ffast-math and no inlining, whose copies of these functions know no NaN.
#include <gausskl/gausskl.hpp>

#include <array>
#include <cmath>

namespace gk = gausskl;

template <class T>
bool refuses_a_negative_variance() {
  const std::array<T, 2> mean{0, 0};
  const std::array<T, 2> variance{1, -1};
  std::array<T, 2> kl{};
  const gk::Status status =
      gk::kl(gk::diagonal(1, mean, gk::variance(variance)), gk::standard_normal, kl);
  return status.code == GAUSSKL_NEGATIVE_SPREAD && !std::isnan(kl[0]) && !std::isinf(kl[0]) &&
         std::isfinite(kl[0]);
}

int main() {
  return refuses_a_negative_variance<float>() && refuses_a_negative_variance<double>() ? 0 : 1;
}
