#include "support/checks.h"

namespace gausskl::test {
namespace {

struct Damage {
  bool hits_mean;
  double value;
  int32_t code;
};

std::vector<Damage> damages_for(int32_t form) {
  constexpr double kInf = std::numeric_limits<double>::infinity();
  std::vector<Damage> damages{
      {true, NAN, GAUSSKL_NAN_INPUT},
      {false, NAN, GAUSSKL_NAN_INPUT},
      {false, -NAN, GAUSSKL_NAN_INPUT},
      {true, kInf, GAUSSKL_INFINITE_MEAN},
      {true, -kInf, GAUSSKL_INFINITE_MEAN},
      {false, form == GAUSSKL_PRECISION ? 0 : kInf, GAUSSKL_INFINITE_VARIANCE}};
  if (form == GAUSSKL_VARIANCE || form == GAUSSKL_STDDEV || form == GAUSSKL_PRECISION) {
    for (const double value : {-1.0, -1e-42, -kInf})
      damages.push_back({false, value, GAUSSKL_NEGATIVE_SPREAD});
  }
  return damages;
}

TEST_CASE_TEMPLATE("invalid Gaussians get NaN and a cause, and the rest keep their bits", T, float,
                   double) {
  Random random(1);
  for (const int32_t form : kDiagonalForms) {
    for (const Damage& damage : damages_for(form)) {
      for (const size_t dim : {1, 5, 32, 2100}) {
        CAPTURE(form);
        CAPTURE(damage.value);
        CAPTURE(dim);
        const size_t count = dim > 100 ? 4 : 90;
        const bool symmetric = random.below(2) != 0;
        const size_t side = random.below(2);
        std::array sides{ordinary(random, dim, count).as<T>(form),
                         ordinary(random, dim, count).as<T>(form)};
        if (random.below(2) != 0)
          sides[1 - side] = ordinary(random, dim, count).as<T>(kDiagonalForms[random.below(6)]);
        std::vector<T> expected = values_of(sides[0].view(), sides[1].view(), symmetric);
        const size_t first = random.below(count - 1);
        for (const size_t row : {first, count - 1}) {
          auto& array = damage.hits_mean ? sides[side].mean : sides[side].spread;
          array[row * dim + random.below(dim)] = static_cast<T>(damage.value);
          expected[row] = std::numeric_limits<T>::quiet_NaN();
        }
        std::vector<T> out(count);
        const Status status = symmetric ? symmetric_kl(sides[0].view(), sides[1].view(), out)
                                        : kl(sides[0].view(), sides[1].view(), out);
        CHECK(same_bits(out, expected));
        CHECK(status.code == damage.code);
        CHECK(status.operand == (side == 0 ? GAUSSKL_P : GAUSSKL_Q));
        CHECK(status.invalid_count == 2);
        CHECK(status.first_invalid == first);
        CHECK(status.written());

        std::vector<T> terms(count * dim);
        CHECK(kl_terms(sides[0].view(), sides[1].view(), terms).invalid_count == 2);
        CHECK(static_cast<size_t>(
                  std::ranges::count_if(terms, [](T x) { return std::isnan(x); })) == 2 * dim);
        CHECK(kl(sides[side].view(), standard_normal, out).invalid_count == 2);
        CHECK(kl(sides[1 - side].view(), sides[side].view().slice(first, first + 1), out)
                  .invalid_count == count);
        CHECK(std::isnan(kl_sum(sides[0].view(), sides[1].view()).value));
      }
    }
  }
}

TEST_CASE_TEMPLATE("every spelling of a zero variance is a point", T, float, double) {
  constexpr T kInf = std::numeric_limits<T>::infinity();
  const std::vector<std::pair<int32_t, T>> points{
      {GAUSSKL_VARIANCE, 0},           {GAUSSKL_VARIANCE, -T{0}},   {GAUSSKL_STDDEV, -T{0}},
      {GAUSSKL_LOG_VARIANCE, -kInf},   {GAUSSKL_LOG_STDDEV, -kInf}, {GAUSSKL_PRECISION, kInf},
      {GAUSSKL_SOFTPLUS_STDDEV, -kInf}};
  const std::vector<T> means{1, 2};
  for (const auto& [form_p, spread_p] : points) {
    const auto p = batch(form_p, 1, means, constant(spread_p));
    for (const auto& [form_q, spread_q] : points) {
      const auto q = batch(form_q, 1, constant(T{1}), constant(spread_q));
      CHECK(values_of(p, q) == std::vector<T>{0, kInf});
      CHECK(values_of(p, q, true) == std::vector<T>{0, kInf});
    }
    CHECK(values_of(p, standard_normal) == std::vector<T>{kInf, kInf});
    CHECK(values_of(standard_normal, p) == std::vector<T>{kInf, kInf});
    CHECK(kl_sum(p, standard_normal).value == kInf);
  }
}

}  // namespace
}  // namespace gausskl::test
