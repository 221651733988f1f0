#include <xsimd/xsimd.hpp>

#include "diagonal.h"

namespace gausskl::bench {
namespace {

template <class T>
struct Xsimd {
  using Lanes = xsimd::batch<T>;

  static T constant(double x) { return static_cast<T>(x); }
  static auto log(const auto& x) { return xsimd::log(x); }
  static auto exp(const auto& x) { return xsimd::exp(x); }
  static auto log1p(const auto& x) { return xsimd::log1p(x); }

  static Lanes lanes_at(auto formula, Row<T> row, size_t i) {
    return formula(row, [i](const T* x) { return Lanes::load_unaligned(x + i); });
  }
  static T scalar_at(auto formula, Row<T> row, size_t i) {
    return formula(row, [i](const T* x) { return x[i]; });
  }

  static void store(auto formula, Row<T> row, size_t length, T* out) {
    size_t i = 0;
    for (; i + Lanes::size <= length; i += Lanes::size)
      lanes_at(formula, row, i).store_unaligned(out + i);
    for (; i < length; ++i) out[i] = scalar_at(formula, row, i);
  }
  static T sum(auto formula, Row<T> row, size_t length) {
    Lanes sums(0);
    size_t i = 0;
    for (; i + Lanes::size <= length; i += Lanes::size) sums += lanes_at(formula, row, i);
    T total = xsimd::reduce_add(sums);
    for (; i < length; ++i) total += scalar_at(formula, row, i);
    return total;
  }
};

GAUSSKL_PEER(.name = "xsimd", .floats = kDiagonal<Xsimd, float>,
             .doubles = kDiagonal<Xsimd, double>);

}  // namespace
}  // namespace gausskl::bench
