// Small inputs of the kinds that break the textbook formula. Each value is exact for the inputs
// rounded to that type (120-digit arithmetic), and comes with the contract's absolute bound.
#pragma once

#include <gausskl/gausskl.h>

#include <limits>
#include <vector>

namespace gausskl::test {

inline constexpr double kInf = std::numeric_limits<double>::infinity();

struct Side {
  int32_t form;
  std::vector<double> mean;
  std::vector<double> spread;
};

struct Expected {
  double kl;
  double allowed_error;
};

struct ValidCase {
  const char* name;
  Side p;
  Side q;
  Expected in_float;
  Expected in_double;
};

struct InvalidCase {
  const char* name;
  Side p;
  Side q;
  int32_t code;
};

inline Side scaled_identity(size_t dim, double variance) {
  Side side{GAUSSKL_COVARIANCE, std::vector<double>(dim), std::vector<double>(dim * dim)};
  for (size_t i = 0; i < dim; ++i) side.spread[i * dim + i] = variance;
  return side;
}

// clang-format off
inline std::vector<ValidCase> valid_cases() {
  return {
    {"univariate formula", {GAUSSKL_VARIANCE, {5}, {9}}, {GAUSSKL_VARIANCE, {10}, {16}}, {0.8501820724517809, 3.24e-06}, {0.8501820724517809, 6.04e-15}},
    {"direction: p then q", {GAUSSKL_VARIANCE, {0}, {1}}, {GAUSSKL_VARIANCE, {1}, {4}}, {0.4431471805599453, 1.69e-06}, {0.4431471805599453, 3.15e-15}},
    {"direction: q then p", {GAUSSKL_VARIANCE, {1}, {4}}, {GAUSSKL_VARIANCE, {0}, {1}}, {1.3068528194400546, 4.99e-06}, {1.3068528194400546, 9.29e-15}},
    {"VAE formula", {GAUSSKL_LOG_VARIANCE, {0.5, -1, 2}, {0.25, -2, 1}}, {GAUSSKL_LOG_VARIANCE, {0, 0, 0}, {0, 0, 0}}, {3.5688212641917, 1.36e-05}, {3.5688212641917, 2.54e-14}},
    {"full formula", {GAUSSKL_COVARIANCE, {1, 2, 3}, {4, 1, 0.5, 1, 3, -1, 0.5, -1, 2}}, {GAUSSKL_COVARIANCE, {0, 1, -1}, {2, -0.5, 0, -0.5, 1, 0.25, 0, 0.25, 5}}, {4.099952693737505, 0.00041}, {4.099952693737505, 2.29e-13}},
    {"2 read as variance", {GAUSSKL_VARIANCE, {0}, {2}}, {GAUSSKL_VARIANCE, {0}, {1}}, {0.15342640972002736, 5.85e-07}, {0.15342640972002736, 1.09e-15}},
    {"2 read as stddev", {GAUSSKL_STDDEV, {0}, {2}}, {GAUSSKL_VARIANCE, {0}, {1}}, {0.8068528194400547, 3.93e-06}, {0.8068528194400547, 7.33e-15}},
    {"2 read as log_variance", {GAUSSKL_LOG_VARIANCE, {0}, {2}}, {GAUSSKL_VARIANCE, {0}, {1}}, {2.194528049465325, 9.78e-06}, {2.194528049465325, 1.82e-14}},
    {"2 read as log_stddev", {GAUSSKL_LOG_STDDEV, {0}, {2}}, {GAUSSKL_VARIANCE, {0}, {1}}, {24.799075016572118, 9.94e-05}, {24.799075016572118, 1.85e-13}},
    {"2 read as precision", {GAUSSKL_PRECISION, {0}, {2}}, {GAUSSKL_VARIANCE, {0}, {1}}, {0.09657359027997266, 6.65e-07}, {0.09657359027997266, 1.24e-15}},
    {"2 read as softplus_stddev", {GAUSSKL_SOFTPLUS_STDDEV, {0}, {2}}, {GAUSSKL_VARIANCE, {0}, {1}}, {1.007232691736119, 4.8e-06}, {1.007232691736119, 8.94e-15}},
    {"equal and narrow: no epsilon", {GAUSSKL_STDDEV, {0.3}, {0.01}}, {GAUSSKL_STDDEV, {0.3}, {0.01}}, {0.0, 0.0}, {0.0, 0.0}},
    {"collapsed latent", {GAUSSKL_LOG_VARIANCE, {0}, {1e-06}}, {GAUSSKL_LOG_VARIANCE, {0}, {0}}, {2.500000820709749e-13, 9.54e-19}, {2.5000008333335413e-13, 1.78e-27}},
    {"one small policy step", {GAUSSKL_STDDEV, {0.1001, -0.2}, {0.50001, 0.3}}, {GAUSSKL_STDDEV, {0.1, -0.2}, {0.5, 0.30002}}, {2.4844538103257833e-08, 9.48e-14}, {2.4843947995098883e-08, 1.77e-22}},
    {"both variances underflow", {GAUSSKL_LOG_VARIANCE, {0}, {-100}}, {GAUSSKL_LOG_VARIANCE, {0}, {-101}}, {0.3591409142295226, 1.37e-06}, {0.3591409142295226, 2.55e-15}},
    {"both variances overflow", {GAUSSKL_LOG_VARIANCE, {1}, {1000}}, {GAUSSKL_LOG_VARIANCE, {0}, {999}}, {0.3591409142295226, 1.37e-06}, {0.3591409142295226, 2.55e-15}},
    {"exp overflows, the result fits", {GAUSSKL_LOG_VARIANCE, {0}, {89}}, {GAUSSKL_LOG_VARIANCE, {0}, {0}}, {2.2448064095871728e+38, 8.56e+32}, {2.2448064095871728e+38, 1.6e+24}},
    {"the result overflows", {GAUSSKL_LOG_VARIANCE, {0}, {1000}}, {GAUSSKL_LOG_VARIANCE, {0}, {0}}, {kInf, 0.0}, {kInf, 0.0}},
    {"tiny variance, modest result", {GAUSSKL_LOG_VARIANCE, {0}, {-110}}, {GAUSSKL_LOG_VARIANCE, {0}, {0}}, {54.5, 0.000208}, {54.5, 3.87e-13}},
    {"the difference of logs rounds", {GAUSSKL_LOG_VARIANCE, {0}, {61.29219}}, {GAUSSKL_LOG_VARIANCE, {0}, {-4.577999}}, {2.0231584559997063e+28, 7.72e+22}, {2.023157107063203e+28, 144000000000000.0}},
    {"large close means", {GAUSSKL_STDDEV, {300000000.0}, {5}}, {GAUSSKL_STDDEV, {300000032.0}, {5}}, {20.48, 7.81e-05}, {20.48, 1.46e-13}},
    {"the difference of means overflows", {GAUSSKL_STDDEV, {2e+38}, {1e+38}}, {GAUSSKL_STDDEV, {-2e+38}, {1e+38}}, {8.0, 3.05e-05}, {8.0, 5.68e-14}},
    {"the squared difference underflows", {GAUSSKL_VARIANCE, {1e-23}, {1e-37}}, {GAUSSKL_VARIANCE, {0}, {1e-37}}, {5.000000042711694e-10, 1.91e-15}, {4.999999999999999e-10, 3.55e-24}},
    {"the ratio is subnormal", {GAUSSKL_VARIANCE, {0}, {1e-22}}, {GAUSSKL_VARIANCE, {0}, {1e+22}}, {50.15687201909162, 0.000191}, {50.15687204586901, 3.56e-13}},
    {"very negative softplus", {GAUSSKL_SOFTPLUS_STDDEV, {0}, {-110}}, {GAUSSKL_STDDEV, {0}, {1}}, {109.5, 0.000428}, {109.5, 7.97e-13}},
    {"log against plain, both large", {GAUSSKL_LOG_VARIANCE, {0}, {80}}, {GAUSSKL_VARIANCE, {0}, {5e+34}}, {0.0027277733430337747, 6.02e-08}, {0.0027277755551778225, 1.12e-16}},
    {"p is a point", {GAUSSKL_VARIANCE, {0}, {0}}, {GAUSSKL_VARIANCE, {0}, {1}}, {kInf, 0.0}, {kInf, 0.0}},
    {"q is a point", {GAUSSKL_VARIANCE, {0}, {1}}, {GAUSSKL_VARIANCE, {0}, {0}}, {kInf, 0.0}, {kInf, 0.0}},
    {"the same point in one dimension", {GAUSSKL_VARIANCE, {1, 0}, {0, 2}}, {GAUSSKL_VARIANCE, {1, 0}, {0, 1}}, {0.15342640972002736, 5.85e-07}, {0.15342640972002736, 1.09e-15}},
    {"the determinant underflows", scaled_identity(16, 0.0009765625), scaled_identity(16, 0.001953125), {1.5451774444795625, 0.000155}, {1.5451774444795625, 1.58e-13}},
    {"thin rotated box", {GAUSSKL_COVARIANCE, {0, 0}, {10946, 6765, 6765, 4181}}, {GAUSSKL_COVARIANCE, {0, 0}, {1, 0, 0, 1}}, {7562.5, 0.766}, {7562.5, 0.00995}},
    {"asymmetric by rounding", {GAUSSKL_COVARIANCE, {0, 0}, {2, 0.5, 0.50000006, 1}}, {GAUSSKL_COVARIANCE, {0, 0}, {1, 0, 0, 1}}, {0.22019212306218847, 2.2e-05}, {0.2201921231751471, 1.03e-14}},
    {"factor with a negative diagonal", {GAUSSKL_CHOLESKY, {0, 0}, {1, 0, 1, -1}}, {GAUSSKL_COVARIANCE, {0, 0}, {1, 0, 0, 1}}, {0.5, 5e-05}, {0.5, 5e-14}},
    {"upper factor", {GAUSSKL_UPPER_CHOLESKY, {0, 0}, {2, 1, 0, 3}}, {GAUSSKL_COVARIANCE, {0, 0}, {2, 1, 1, 3}}, {0.8129594869889952, 8.13e-05}, {0.8129594869889952, 2.9e-14}},
    {"covariance against its own precision", {GAUSSKL_COVARIANCE, {0, 0}, {5, 3, 3, 2}}, {GAUSSKL_PRECISION_MATRIX, {0, 0}, {2, -3, -3, 5}}, {0.0, 4.55e-27}, {0.0, 4.55e-27}},
    {"diagonal against full", {GAUSSKL_LOG_VARIANCE, {1, 0}, {0.5, -0.5}}, {GAUSSKL_COVARIANCE, {0, 0}, {2, 1, 1, 3}}, {0.7206414693696153, 7.21e-05}, {0.7206414693696153, 2.65e-14}},
    {"full against diagonal", {GAUSSKL_COVARIANCE, {0, 0}, {2, 1, 1, 3}}, {GAUSSKL_STDDEV, {1, 0}, {2, 0.5}}, {4.57028104378295, 0.000457}, {4.57028104378295, 1.13e-13}},
    {"units differ by 1e24", {GAUSSKL_COVARIANCE, {0, 0}, {1e+24, 0.5, 0.5, 1e-24}}, {GAUSSKL_COVARIANCE, {0, 0}, {1e+24, 0, 0, 1e-24}}, {0.14384103066090576, 1.44e-05}, {0.14384103622589048, 1.12e-14}},
    {"nearly equal matrices", {GAUSSKL_COVARIANCE, {0, 0}, {2.002, 1, 1, 3}}, {GAUSSKL_COVARIANCE, {0, 0}, {2, 1.001, 1.001, 3}}, {7.400989807232454e-07, 7.4e-11}, {7.400298144433538e-07, 1.46e-17}},
  };
}

inline std::vector<InvalidCase> invalid_cases() {
  return {
    {"both variances negative", {GAUSSKL_VARIANCE, {0}, {-2}}, {GAUSSKL_VARIANCE, {0}, {-1}}, GAUSSKL_NEGATIVE_SPREAD},
    {"negative deviation", {GAUSSKL_STDDEV, {0}, {-1}}, {GAUSSKL_STDDEV, {0}, {1}}, GAUSSKL_NEGATIVE_SPREAD},
    {"precision of zero", {GAUSSKL_PRECISION, {0}, {1}}, {GAUSSKL_PRECISION, {0}, {0}}, GAUSSKL_INFINITE_VARIANCE},
    {"zero-width box", {GAUSSKL_COVARIANCE, {0, 0}, {1, 0, 0, 1}}, {GAUSSKL_COVARIANCE, {0, 0}, {4, 0, 0, 0}}, GAUSSKL_NOT_POSITIVE_DEFINITE},
    {"indefinite", {GAUSSKL_COVARIANCE, {0, 0}, {1, 2, 2, 1}}, {GAUSSKL_COVARIANCE, {0, 0}, {1, 0, 0, 1}}, GAUSSKL_NOT_POSITIVE_DEFINITE},
    {"singular, with positive rounded pivots", {GAUSSKL_COVARIANCE, {0, 0, 0}, {1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0}}, {GAUSSKL_COVARIANCE, {0, 0, 0}, {5, 1, -1, 1, 10, -3, -1, -3, 1}}, GAUSSKL_NOT_POSITIVE_DEFINITE},
    {"plainly asymmetric", {GAUSSKL_COVARIANCE, {0, 0}, {0.8, 0.3, 0.1, 1.5}}, {GAUSSKL_COVARIANCE, {0, 0}, {1, 0, 0, 1}}, GAUSSKL_ASYMMETRIC},
    {"upper factor passed as lower", {GAUSSKL_CHOLESKY, {0, 0}, {2, 1, 0, 3}}, {GAUSSKL_COVARIANCE, {0, 0}, {1, 0, 0, 1}}, GAUSSKL_NOT_LOWER_TRIANGULAR},
  };
}
// clang-format on

}  // namespace gausskl::test
