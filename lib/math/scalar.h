// Scalar arithmetic shared by kernels and drivers.
#pragma once

#include <cmath>
#include <cstddef>
#include <limits>

namespace gausskl::impl {

template <class T>
inline constexpr T kNaN = std::numeric_limits<T>::quiet_NaN();
template <class T>
inline constexpr T kInfinity = std::numeric_limits<T>::infinity();
template <class T>
inline constexpr T kEpsilon = std::numeric_limits<T>::epsilon();

constexpr size_t divide_up(size_t a, size_t b) { return (a + b - 1) / b; }
constexpr size_t round_up(size_t a, size_t b) { return divide_up(a, b) * b; }

// A sum whose error does not grow with the number of terms (Knuth's TwoSum).
class CompensatedSum {
 public:
  void add(double term) {
    const double next = sum_ + term;
    const double taken = next - sum_;
    lost_ += (sum_ - (next - taken)) + (term - taken);
    sum_ = next;
  }
  [[nodiscard]] double value() const { return std::isfinite(sum_) ? sum_ + lost_ : sum_; }

 private:
  double sum_ = 0;
  double lost_ = 0;
};

}  // namespace gausskl::impl
