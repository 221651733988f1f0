// Owning batches whose form is chosen at run time, and seeded generators for them.
#pragma once

#include <gausskl/gausskl.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <random>
#include <span>
#include <vector>

namespace gausskl::test {

inline constexpr std::array<int32_t, 6> kDiagonalForms{
    GAUSSKL_VARIANCE,   GAUSSKL_STDDEV,    GAUSSKL_LOG_VARIANCE,
    GAUSSKL_LOG_STDDEV, GAUSSKL_PRECISION, GAUSSKL_SOFTPLUS_STDDEV};
inline constexpr std::array<int32_t, 4> kFullForms{GAUSSKL_COVARIANCE, GAUSSKL_PRECISION_MATRIX,
                                                   GAUSSKL_CHOLESKY, GAUSSKL_UPPER_CHOLESKY};

constexpr bool is_full(int32_t form) { return form_info(form).shape == Shape::full; }

/// A view of any two arrays. The shape in its type is only nominal.
template <class M, class S>
auto batch(int32_t form, size_t dim, const M& mean, const S& spread) {
  return Batch<detail::Computed<detail::Stored<const M>>, Shape::diagonal>(
      form, dim, detail::view(mean), detail::view(spread));
}

template <class T>
struct Gaussians {
  int32_t form = 0;
  size_t dim = 0;
  std::vector<T> mean;
  std::vector<T> spread;

  [[nodiscard]] size_t count() const { return mean.size() / dim; }
  [[nodiscard]] size_t length() const { return is_full(form) ? dim * dim : dim; }
  [[nodiscard]] auto view() const { return batch(form, dim, mean, spread); }

  [[nodiscard]] Gaussians take(const std::vector<int64_t>& rows) const {
    Gaussians result{form, dim, {}, {}};
    for (const int64_t row : rows) {
      const auto i = static_cast<size_t>(row);
      result.mean.insert(result.mean.end(), &mean[i * dim], &mean[i * dim] + dim);
      result.spread.insert(result.spread.end(), &spread[i * length()],
                           &spread[i * length()] + length());
    }
    return result;
  }
  [[nodiscard]] Gaussians repeat(size_t row, size_t times) const {
    return take(std::vector<int64_t>(times, static_cast<int64_t>(row)));
  }
};

/// Truncates towards zero, which is all that making test inputs needs. Values must be in range.
template <class Half>
Half to_half(float& value) {
  auto bits = std::bit_cast<uint32_t>(value);
  if constexpr (std::is_same_v<Half, bfloat16>) {
    value = std::bit_cast<float>(bits & 0xFFFF0000U);
    return {static_cast<uint16_t>(bits >> 16)};
  } else {
    // The scaling moves float16's exponents, subnormals included, onto float's lowest ones.
    bits = std::bit_cast<uint32_t>(value * 0x1p-112F) & 0xFFFFE000U;
    value = std::bit_cast<float>(bits) * 0x1p112F;
    return {static_cast<uint16_t>((bits >> 16 & 0x8000) | (bits >> 13 & 0x7FFF))};
  }
}

/// Also cuts `values` themselves to half precision.
template <class Half>
std::vector<Half> to_halves(std::vector<float>& values) {
  std::vector<Half> halves(values.size());
  std::ranges::transform(values, halves.begin(), to_half<Half>);
  return halves;
}

/// Seeded numbers that are the same with every standard library.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  size_t below(size_t limit) { return engine_() % limit; }
  double uniform(double low, double high) {
    return low + (high - low) * 0x1p-53 * static_cast<double>(engine_() >> 11);
  }
  /// Bell-shaped, with mean 0 and variance 1.
  double bell() {
    const uint64_t bits = engine_();
    const auto sum = static_cast<double>((bits & 0xFFFF) + (bits >> 16 & 0xFFFF) +
                                         (bits >> 32 & 0xFFFF) + (bits >> 48));
    return (sum / 65536 - 2) * std::sqrt(3.0);
  }
  std::vector<int64_t> indices(size_t count, size_t limit) {
    std::vector<int64_t> result(count);
    for (int64_t& index : result) index = static_cast<int64_t>(below(limit));
    return result;
  }

 private:
  std::mt19937_64 engine_;
};

inline double spread_for(int32_t form, double log_variance) {
  switch (form) {
    case GAUSSKL_VARIANCE:
      return std::exp(log_variance);
    case GAUSSKL_STDDEV:
      return std::exp(log_variance / 2);
    case GAUSSKL_LOG_VARIANCE:
      return log_variance;
    case GAUSSKL_LOG_STDDEV:
      return log_variance / 2;
    case GAUSSKL_PRECISION:
      return std::exp(-log_variance);
    default:
      const double stddev = std::exp(log_variance / 2);
      return stddev + std::log(-std::expm1(-stddev));
  }
}

/// Means and log-variances, from which any diagonal form is made.
struct Moments {
  size_t dim;
  std::vector<double> mean;
  std::vector<double> log_variance;

  Moments(size_t dimension, size_t count)
      : dim(dimension), mean(dim * count), log_variance(dim * count) {}

  [[nodiscard]] size_t count() const { return mean.size() / dim; }
  std::array<std::vector<double>*, 2> arrays() { return {&mean, &log_variance}; }

  /// A copy whose means move by `mean_step` deviations and log-variances by `log_step`.
  [[nodiscard]] Moments moved(Random& random, double mean_step, double log_step) const {
    Moments result = *this;
    for (size_t i = 0; i < mean.size(); ++i) {
      result.mean[i] += mean_step * random.bell() * std::exp(log_variance[i] / 2);
      result.log_variance[i] += log_step * random.bell();
    }
    return result;
  }

  template <class T>
  [[nodiscard]] Gaussians<T> as(int32_t form) const {
    Gaussians<T> result{form, dim, {mean.begin(), mean.end()}, std::vector<T>(mean.size())};
    for (size_t i = 0; i < mean.size(); ++i) {
      result.spread[i] = static_cast<T>(spread_for(form, log_variance[i]));
    }
    return result;
  }
};

/// Gives row i the value of row i mod `period`.
template <class Source>
void repeat_rows(Source& source, size_t period) {
  for (std::vector<double>* array : source.arrays()) {
    const size_t shift = period * (array->size() / source.count());
    for (size_t i = shift; i < array->size(); ++i) (*array)[i] = (*array)[i - shift];
  }
}

inline Moments ordinary(Random& random, size_t dim, size_t count) {
  return Moments(dim, count).moved(random, 1, 0.5);
}

}  // namespace gausskl::test
