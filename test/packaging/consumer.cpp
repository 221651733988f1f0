// A C++ program outside the checkout, built without exceptions or RTTI.
#include <gausskl/gausskl.hpp>

#include <array>

namespace gk = gausskl;

int main() {
  const std::array means{3.0F, 1.0F};
  const auto items = gk::diagonal(1, means, gk::stddev(gk::constant(1.0F)));
  const gk::Result<gk::Bank> bank = gk::make_bank(items, gk::Score::symmetric);
  std::array<float, 1> value{};
  std::array<std::int64_t, 1> index{};
  const bool ok = bank.value.nearest(gk::standard_normal, 1, value, index).ok();
  return ok && index[0] == 1 && value[0] == 1 ? 0 : 1;
}
