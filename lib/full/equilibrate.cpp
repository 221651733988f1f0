#include "full/equilibrate.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "diagonal/careful.h"

namespace gausskl::impl {
namespace {

constexpr long double kLn2 = std::numbers::ln2_v<long double>;
constexpr double kMostAsymmetry = 1e-3;

int32_t scale_symmetric(size_t dim, double* matrix, long double* log_scale, int power) {
  const auto at = [&](size_t i, size_t k) -> double& { return matrix[i * dim + k]; };
  for (size_t i = 0; i < dim; ++i) {
    if (at(i, i) <= 0) return GAUSSKL_NOT_POSITIVE_DEFINITE;
  }
  const auto exponent = [&](size_t i) { return std::ilogb(at(i, i)) / 2; };
  for (size_t i = 0; i < dim; ++i) {
    for (size_t k = 0; k < i; ++k) {
      const long double gap = static_cast<long double>(at(i, k)) - at(k, i);
      if (gap * gap >
          static_cast<long double>(kMostAsymmetry * kMostAsymmetry) * at(i, i) * at(k, k))
        return GAUSSKL_ASYMMETRIC;
      at(i, k) = at(k, i) = std::ldexp(at(i, k), -exponent(i) - exponent(k));
    }
  }
  for (size_t i = 0; i < dim; ++i) {
    log_scale[i] = power * exponent(i) * kLn2;
    at(i, i) = std::ldexp(at(i, i), -2 * exponent(i));
  }
  return GAUSSKL_OK;
}

int32_t scale_factor(size_t dim, double* matrix, long double* log_scale, bool upper) {
  for (size_t i = 0; i < dim; ++i) {
    for (size_t k = 0; k < i; ++k) {
      if (upper) std::swap(matrix[i * dim + k], matrix[k * dim + i]);
      if (matrix[k * dim + i] != 0)
        return upper ? GAUSSKL_NOT_UPPER_TRIANGULAR : GAUSSKL_NOT_LOWER_TRIANGULAR;
    }
  }
  for (size_t i = 0; i < dim; ++i) {
    double* row = matrix + i * dim;
    if (row[i] == 0) return GAUSSKL_SINGULAR_FACTOR;
    int exponent = std::ilogb(row[i]);
    for (size_t k = 0; k < i; ++k) exponent = std::max(exponent, std::ilogb(row[k]));
    for (size_t k = 0; k <= i; ++k) row[k] = std::ldexp(row[k], -exponent);
    log_scale[i] = exponent * kLn2;
  }
  return GAUSSKL_OK;
}

}  // namespace

int32_t equilibrate(const Batch& batch, size_t row, double* matrix, long double* log_scale) {
  const size_t dim = batch.dim;
  if (!batch.is_full()) {
    if (const int32_t code = check_diagonal(batch, row)) return code;
    std::fill_n(matrix, dim * dim, 0);
    for (size_t i = 0; i < dim; ++i) {
      matrix[i * dim + i] = 1;
      log_scale[i] = log_variance_of<long double>(batch.form, batch.spread.at(row, i)) / 2;
    }
    return GAUSSKL_OK;
  }
  for (size_t i = 0; i < dim; ++i) {
    if (const int32_t code = check_element(GAUSSKL_VARIANCE, batch.mean.at(row, i), 1)) return code;
  }
  for (size_t i = 0; i < dim * dim; ++i) {
    matrix[i] = batch.spread.at(row, i);
    if (std::isnan(matrix[i])) return GAUSSKL_NAN_INPUT;
    if (std::isinf(matrix[i])) {
      return batch.form == GAUSSKL_PRECISION_MATRIX ? GAUSSKL_NOT_POSITIVE_DEFINITE
                                                    : GAUSSKL_INFINITE_VARIANCE;
    }
  }
  if (scaled_form(batch.form) == GAUSSKL_CHOLESKY) {
    return scale_factor(dim, matrix, log_scale, batch.form == GAUSSKL_UPPER_CHOLESKY);
  }
  return scale_symmetric(dim, matrix, log_scale, batch.form == GAUSSKL_COVARIANCE ? 1 : -1);
}

}  // namespace gausskl::impl
