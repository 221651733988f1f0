// The textbook loop. It is built at -O2, and again at -Ofast, where GCC calls libmvec.
#include <cmath>

#include "diagonal.h"

namespace gausskl::bench {
namespace {

template <class T>
struct Scalars {
  static T constant(double x) { return static_cast<T>(x); }
  static T log(T x) { return std::log(x); }
  static T exp(T x) { return std::exp(x); }
  static T log1p(T x) { return std::log1p(x); }

  static void store(auto formula, Row<T> row, size_t length, T* __restrict out) {
    for (size_t i = 0; i < length; ++i) out[i] = formula(row, [i](const T* x) { return x[i]; });
  }
  static T sum(auto formula, Row<T> row, size_t length) {
    T total = 0;
    for (size_t i = 0; i < length; ++i) total += formula(row, [i](const T* x) { return x[i]; });
    return total;
  }
};

GAUSSKL_PEER(.name = PEER_NAME, .floats = kDiagonal<Scalars, float>,
             .doubles = kDiagonal<Scalars, double>);

}  // namespace
}  // namespace gausskl::bench
