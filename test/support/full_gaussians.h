// Seeded generators for full Gaussians.
#pragma once

#include "support/gaussians.h"

namespace gausskl::test {

/// Row-major square matrices, in any precision.
template <class W>
struct Square {
  size_t dim;
  std::vector<W> entries;

  explicit Square(size_t size) : dim(size), entries(size * size) {}
  template <class T>
  Square(size_t size, const T* from) : dim(size), entries(from, from + size * size) {}

  W& operator()(size_t i, size_t j) { return entries[i * dim + j]; }
  W operator()(size_t i, size_t j) const { return entries[i * dim + j]; }

  [[nodiscard]] Square transposed() const {
    Square result(dim);
    for (size_t i = 0; i < dim; ++i) {
      for (size_t j = 0; j < dim; ++j) result(j, i) = (*this)(i, j);
    }
    return result;
  }

  Square operator*(const Square& other) const {
    Square result(dim);
    for (size_t i = 0; i < dim; ++i) {
      for (size_t k = 0; k < dim; ++k) {
        const W factor = (*this)(i, k);
        for (size_t j = 0; factor != 0 && j < dim; ++j) result(i, j) += factor * other(k, j);
      }
    }
    return result;
  }

  /// For a lower triangular matrix.
  [[nodiscard]] Square inverted() const {
    Square result(dim);
    for (size_t i = 0; i < dim; ++i) {
      result(i, i) = 1;
      for (size_t k = 0; k < i; ++k) {
        for (size_t j = 0; j <= k; ++j) result(i, j) -= (*this)(i, k) * result(k, j);
      }
      for (size_t j = 0; j <= i; ++j) result(i, j) /= (*this)(i, i);
    }
    return result;
  }
};

/// Means and lower Cholesky factors, from which any full form is made.
struct Factors {
  size_t dim;
  std::vector<double> mean;
  std::vector<double> factor;

  /// Standard normals.
  Factors(size_t dimension, size_t count)
      : dim(dimension), mean(dim * count), factor(dim * dim * count) {
    for (size_t i = 0; i < dim * count; ++i) factor[i * dim + i % dim] = 1;
  }

  [[nodiscard]] size_t count() const { return mean.size() / dim; }
  std::array<std::vector<double>*, 2> arrays() { return {&mean, &factor}; }

  /// A copy moved by about these steps, measured in each Gaussian's own whitened coordinates.
  [[nodiscard]] Factors moved(Random& random, double mean_step, double spread_step) const {
    Factors result = *this;
    Square<double> change(dim);
    for (size_t row = 0; row < count(); ++row) {
      const Square<double> lower(dim, &factor[row * dim * dim]);
      for (size_t j = 0; j < dim; ++j) {
        const double shift = mean_step * random.bell();
        for (size_t i = j; i < dim; ++i) {
          result.mean[row * dim + i] += lower(i, j) * shift;
          const double step = spread_step * random.bell();
          change(i, j) = i == j ? std::exp(step / 2) : step / std::sqrt(static_cast<double>(dim));
        }
      }
      std::ranges::copy((lower * change).entries, &result.factor[row * dim * dim]);
    }
    return result;
  }

  template <class T>
  [[nodiscard]] Gaussians<T> as(int32_t form) const {
    Gaussians<T> result{form, dim, {mean.begin(), mean.end()}, {}};
    for (size_t row = 0; row < count(); ++row) {
      Square<double> matrix(dim, &factor[row * dim * dim]);
      if (form == GAUSSKL_PRECISION_MATRIX) matrix = matrix.inverted().transposed();
      if (form == GAUSSKL_UPPER_CHOLESKY) matrix = matrix.transposed();
      if (form <= GAUSSKL_PRECISION_MATRIX) matrix = matrix * matrix.transposed();
      for (size_t i = 0; i < dim && !is_full(form); ++i) {
        result.spread.push_back(static_cast<T>(spread_for(form, std::log(matrix(i, i)))));
      }
      if (is_full(form))
        result.spread.insert(result.spread.end(), matrix.entries.begin(), matrix.entries.end());
    }
    return result;
  }
};

/// Well-conditioned Gaussians of any form.
template <class T>
Gaussians<T> ordinary(Random& random, int32_t form, size_t dim, size_t count) {
  return is_full(form) ? Factors(dim, count).moved(random, 1, 0.5).as<T>(form)
                       : ordinary(random, dim, count).as<T>(form);
}

}  // namespace gausskl::test
