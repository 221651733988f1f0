#include <functional>
#include <string>

#include "support/checks.h"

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
    for (const size_t dim : {2, 3, 4, 6, 11, 35}) {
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
            .find("upper_cholesky") != std::string::npos);
}

}  // namespace
}  // namespace gausskl::test
