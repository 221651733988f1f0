#include <functional>
#include <string>

#include "support/checks.h"
#include "support/units.h"

namespace gausskl::test {
namespace {

template <class T>
struct Damage {
  int32_t code;
  std::function<void(T* mean, T* lower, T* upper, T* diagonal)> apply;
};

template <class T>
std::vector<Damage<T>> damages_for(int32_t form) {
  std::vector<Damage<T>> damages{
      {GAUSSKL_NAN_INPUT, [](T* mean, T*, T*, T*) { *mean = NAN; }},
      {GAUSSKL_INFINITE_MEAN, [](T* mean, T*, T*, T*) { *mean = -INFINITY; }},
      {GAUSSKL_NAN_INPUT, [](T*, T* lower, T*, T*) { *lower = NAN; }},
      {GAUSSKL_NAN_INPUT, [](T*, T*, T* upper, T*) { *upper = NAN; }},
      {GAUSSKL_NAN_INPUT, [](T*, T*, T*, T* diagonal) { *diagonal = NAN; }},
      {form == GAUSSKL_PRECISION_MATRIX ? GAUSSKL_NOT_POSITIVE_DEFINITE : GAUSSKL_INFINITE_VARIANCE,
       [](T*, T*, T*, T* diagonal) { *diagonal = INFINITY; }},
      {form < GAUSSKL_CHOLESKY ? GAUSSKL_NOT_POSITIVE_DEFINITE : GAUSSKL_SINGULAR_FACTOR,
       [](T*, T*, T*, T* diagonal) { *diagonal = 0; }}};
  if (form == GAUSSKL_CHOLESKY) {
    damages.push_back(
        {GAUSSKL_NOT_LOWER_TRIANGULAR, [](T*, T*, T* upper, T*) { *upper = 1e-30F; }});
  } else if (form == GAUSSKL_UPPER_CHOLESKY) {
    damages.push_back(
        {GAUSSKL_NOT_UPPER_TRIANGULAR, [](T*, T* lower, T*, T*) { *lower = 1e-30F; }});
  } else {
    damages.push_back({GAUSSKL_ASYMMETRIC, [](T*, T*, T* upper, T*) { *upper += 0.05F; }});
    damages.push_back(
        {GAUSSKL_NOT_POSITIVE_DEFINITE, [](T*, T* lower, T* upper, T*) { *lower = *upper = 99; }});
    damages.push_back(
        {GAUSSKL_NOT_POSITIVE_DEFINITE, [](T*, T*, T*, T* diagonal) { *diagonal *= -1; }});
  }
  return damages;
}

TEST_CASE_TEMPLATE("an invalid matrix gets NaN and a cause, and its neighbours keep their bits", T,
                   float, double) {
  Random random(1);
  for (const int32_t form : kFullForms) {
    for (const size_t dim : {2, 3, 4, 6, 8, 11, 16, 35}) {
      const size_t count = dim > 32 ? 2 : 21;
      const std::array good{ordinary<T>(random, form, dim, count),
                            ordinary<T>(random, form, dim, count)};
      const std::vector<T> good_values = values_of(good[0].view(), good[1].view());
      for (const Damage<T>& damage : damages_for<T>(form)) {
        CAPTURE(form);
        CAPTURE(dim);
        const size_t side = random.below(2);
        const size_t row = random.below(count);
        const size_t i = 1 + random.below(dim - 1);
        const size_t k = random.below(i);
        std::array bad = good;
        T* matrix = &bad[side].spread[row * dim * dim];
        damage.apply(&bad[side].mean[row * dim + k], &matrix[i * dim + k], &matrix[k * dim + i],
                     &matrix[random.below(dim) * (dim + 1)]);
        std::vector<T> expected = good_values;
        expected[row] = std::numeric_limits<T>::quiet_NaN();
        std::vector<T> out(count);
        const Status status = kl(bad[0].view(), bad[1].view(), out);
        CHECK(same_bits(out, expected));
        CHECK(status.code == damage.code);
        CHECK(status.operand == (side == 0 ? GAUSSKL_P : GAUSSKL_Q));
        CHECK(status.invalid_count == 1);
        CHECK(status.first_invalid == row);
        CHECK(kl(bad[side].view(), bad[side].view(), out).invalid_count == 1);
        CHECK(kl(good[0].view(), bad[side].view().slice(row, row + 1), out).invalid_count == count);
        const auto alone = [&](size_t of) { return bad[of].view().slice(row, row + 1); };
        CHECK(kl_sum(alone(0), alone(1)).status.code == damage.code);
      }
    }
  }
}

TEST_CASE("the edges of asymmetry and singularity are the contract's") {
  const auto against_standard = [](int32_t form, std::vector<double> matrix) {
    return kl_sum(Gaussians<double>{form, 2, {0, 0}, std::move(matrix)}.view(), standard_normal);
  };
  for (const int32_t form : {GAUSSKL_COVARIANCE, GAUSSKL_PRECISION_MATRIX}) {
    const double symmetric = against_standard(form, {4, 1, 1, 9}).value;
    CHECK(against_standard(form, {4, 1.003, 1, 9}).value == symmetric);
    CHECK(against_standard(form, {4, 1.00599, 1, 9}).value ==
          doctest::Approx(symmetric).epsilon(1e-14));
    CHECK(against_standard(form, {4, 1.00601, 1, 9}).status.code == GAUSSKL_ASYMMETRIC);
    CHECK(against_standard(form, {1, 1, 1, 1 + 0x1.1p-45}).status.ok());
    CHECK(against_standard(form, {1, 1, 1, 1 + 0x1.ep-46}).status.code ==
          GAUSSKL_NOT_POSITIVE_DEFINITE);
  }
  CHECK(std::string(against_standard(GAUSSKL_CHOLESKY, {1, 1, 0, 1}).status.message())
            .contains("upper_cholesky"));
}

TEST_CASE_TEMPLATE("padding is counted and explained, among pairs of every other kind", T, float,
                   double) {
  Random random(2);
  for (const int32_t form : kFullForms) {
    for (const auto& [dim, count] :
         {std::pair<size_t, size_t>{2, 4200}, {5, 150}, {18, 40}, {57, 4}}) {
      CAPTURE(form);
      CAPTURE(dim);
      // Far units send the valid pairs to the slower code.
      const std::vector<int> units =
          random.below(2) == 0 ? any_units<T>(random, dim) : std::vector<int>(dim);
      std::array sides{in_units(ordinary<T>(random, form, dim, count), units),
                       in_units(ordinary<T>(random, form, dim, count), units)};
      std::vector<T> expected = values_of(sides[0].view(), sides[1].view());
      Status first{};
      for (size_t row = count - 1; row > 0; row -= 1 + random.below(std::min<size_t>(row, 3))) {
        const size_t side = random.below(2);
        const size_t kind = random.below(5);
        T* matrix = &sides[side].spread[row * dim * dim];
        if (kind < 2) std::fill_n(matrix, dim * dim, kind == 0 ? -NAN : 0);
        if (kind == 2) std::fill_n(&sides[side].mean[row * dim], dim, NAN);
        if (kind == 3) matrix[dim * dim - 2] = NAN;
        if (kind == 4) matrix[random.below(dim) * (dim + 1)] = 0;
        expected[row] = std::numeric_limits<T>::quiet_NaN();
        const bool is_factor = form_info(form).factor != Factor::none;
        first.code = kind != 1 && kind != 4 ? GAUSSKL_NAN_INPUT
                     : is_factor            ? GAUSSKL_SINGULAR_FACTOR
                                            : GAUSSKL_NOT_POSITIVE_DEFINITE;
        first.operand = side == 0 ? GAUSSKL_P : GAUSSKL_Q;
        first.first_invalid = row;
        ++first.invalid_count;
      }
      std::vector<T> out(count);
      for (const Status& status : {kl(sides[0].view(), sides[1].view(), out),
                                   kl_gradient(sides[0].view(), sides[1].view(), {})}) {
        CHECK(status.code == first.code);
        CHECK(status.operand == first.operand);
        CHECK(status.first_invalid == first.first_invalid);
        CHECK(status.invalid_count == first.invalid_count);
      }
      CHECK(same_bits(out, expected));
    }
  }
}

TEST_CASE("an invalid diagonal Gaussian beside a full one gets its own cause") {
  Random random(3);
  for (const size_t dim : {3, 60}) {
    const auto full = ordinary<float>(random, GAUSSKL_CHOLESKY, dim, 9);
    for (const auto& [form, spread, code] :
         {std::tuple<int32_t, float, int32_t>{GAUSSKL_STDDEV, -1, GAUSSKL_NEGATIVE_SPREAD},
          {GAUSSKL_PRECISION, 0, GAUSSKL_INFINITE_VARIANCE},
          {GAUSSKL_LOG_VARIANCE, NAN, GAUSSKL_NAN_INPUT}}) {
      auto diagonal = ordinary<float>(random, form, dim, 9);
      diagonal.spread[5 * dim - 1] = spread;
      diagonal.spread[6 * dim] = NAN;
      std::vector<float> out(9);
      for (const Status& status :
           {kl(full.view(), diagonal.view(), out), kl_gradient(full.view(), diagonal.view(), {})}) {
        CHECK(status.code == code);
        CHECK(status.operand == GAUSSKL_Q);
        CHECK(status.first_invalid == 4);
        CHECK(status.invalid_count == 2);
      }
    }
  }
}

template <class Half>
Result<double> half_against_standard(std::vector<float> matrix) {
  const std::vector<Half> halves = to_halves<Half>(matrix);
  return kl_sum(full(2, constant(0.0F), covariance(halves)), standard_normal);
}

TEST_CASE("the asymmetry allowed follows the storage type") {
  const Result<double> one_rounding = half_against_standard<bfloat16>({388, 58.25, 58.5, 112});
  CHECK(one_rounding.status.ok());
  CHECK(one_rounding.value ==
        doctest::Approx(half_against_standard<bfloat16>({388, 58.5, 58.5, 112}).value));
  CHECK(half_against_standard<bfloat16>({4, 0.25, 0, 16}).status.ok());
  CHECK(half_against_standard<bfloat16>({4, 0x1.02p-2, 0, 16}).status.code == GAUSSKL_ASYMMETRIC);
  CHECK(half_against_standard<float16>({4, 0x1p-5, 0, 16}).status.ok());
  CHECK(half_against_standard<float16>({4, 0x1.004p-5, 0, 16}).status.code == GAUSSKL_ASYMMETRIC);
  // Subnormal numbers one step apart, and then five.
  CHECK(half_against_standard<float16>({0x9p-24, 0x2p-24, 0x1p-24, 0x9p-24}).status.ok());
  CHECK(half_against_standard<float16>({0x9p-24, 0x6p-24, 0x1p-24, 0x9p-24}).status.code ==
        GAUSSKL_ASYMMETRIC);
}

// R·diag(s²)·Rᵀ as mixed precision has it, with every product and sum rounded.
TEST_CASE_TEMPLATE("rotated boxes built in half precision are symmetric enough", Half, float16,
                   bfloat16) {
  Random random(4);
  const int digits = std::is_same_v<Half, float16> ? 11 : 8;
  const auto rounded = [&](double x) {
    int exponent = 0;
    const double fraction = std::frexp(x, &exponent);
    return std::ldexp(std::nearbyint(std::ldexp(fraction, digits)), exponent - digits);
  };
  constexpr size_t kCount = 5000;
  std::vector<float> entries;
  for (size_t box = 0; box < kCount; ++box) {
    const double angle = random.uniform(0, 7);
    const std::array turn{rounded(std::cos(angle)), rounded(-std::sin(angle)),
                          rounded(std::sin(angle)), rounded(std::cos(angle))};
    const std::array squares{rounded(random.uniform(20, 400)), rounded(random.uniform(20, 400))};
    for (size_t i = 0; i < 4; ++i) {
      const auto term = [&](size_t k) {
        return rounded(rounded(turn[i / 2 * 2 + k] * squares[k]) * turn[i % 2 * 2 + k]);
      };
      entries.push_back(static_cast<float>(rounded(term(0) + term(1))));
    }
  }
  const std::vector<Half> halves = to_halves<Half>(entries);
  CHECK(kl_sum(full(2, constant(0.0F), covariance(halves)), standard_normal).status.ok());
  // The same numbers in float are held to its tolerance.
  CHECK(kl_sum(full(2, constant(0.0F), covariance(entries)), standard_normal).status.code ==
        GAUSSKL_ASYMMETRIC);
}

}  // namespace
}  // namespace gausskl::test
