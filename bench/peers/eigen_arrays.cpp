#include <Eigen/Core>

#include "diagonal.h"

namespace gausskl::bench {
namespace {

template <class T>
struct EigenArrays {
  using Array = Eigen::Array<T, Eigen::Dynamic, 1>;

  static T constant(double x) { return static_cast<T>(x); }
  static auto log(const auto& x) { return x.log(); }
  static auto exp(const auto& x) { return x.exp(); }
  static auto log1p(const auto& x) { return x.log1p(); }

  static auto loader(size_t length) {
    return [length](const T* x) {
      return Eigen::Map<const Array>(x, static_cast<Eigen::Index>(length));
    };
  }
  static void store(auto formula, Row<T> row, size_t length, T* out) {
    Eigen::Map<Array>(out, static_cast<Eigen::Index>(length)) = formula(row, loader(length));
  }
  static T sum(auto formula, Row<T> row, size_t length) {
    return formula(row, loader(length)).sum();
  }
};

GAUSSKL_PEER(.name = "Eigen", .floats = kDiagonal<EigenArrays, float>,
             .doubles = kDiagonal<EigenArrays, double>);

}  // namespace
}  // namespace gausskl::bench
