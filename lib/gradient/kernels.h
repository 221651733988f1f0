// Serial kernels for gradients and Hessian-vector products.
#pragma once

#include <array>

#include "core/batch.h"
#include "core/report.h"
#include "math/scalar.h"

namespace gausskl::impl {

// Where the gradient for one input goes: a row per pair, a running sum, or nowhere.
struct Target {
  size_t length = 0;  // of a row; 0 if this gradient is not wanted
  Sink rows;
  CompensatedSum* sums = nullptr;  // one per column, for a broadcast input

  [[nodiscard]] bool wanted() const { return length != 0; }

  template <class T>
  void put(size_t row, size_t column, T value) const {
    if (sums != nullptr) return sums[column].add(value);
    write(value, rows.address(row, column));
  }

  template <class T>
  void make_nan(size_t row) const {
    for (size_t column = 0; column < length; ++column) put(row, column, kNaN<T>);
  }
};

struct GradientJob {
  Pairs pairs;
  Rows upstream;
  bool per_term = false;  // whether `upstream` has a weight per term, or one per pair
  std::array<Target, kInputCount> targets;
  // If not null, the targets get the Hessian's product with these, in place of the gradient.
  const std::array<Rows, kInputCount>* tangents = nullptr;
};

// Each returns whether it met a weight or tangent that is not finite.
template <class T>
bool diagonal_gradient(const GradientJob& job, Range rows, Report& report);
bool diagonal_hessian_product(const GradientJob& job, Range rows, Report& report);
bool full_gradient(const GradientJob& job, Range rows, Report& report);

}  // namespace gausskl::impl
