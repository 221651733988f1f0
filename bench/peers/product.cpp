// The peer for scoring: a bare matrix product of precomputed features.
#include <Eigen/Core>

#include "peers.h"

namespace gausskl::bench {
namespace {

template <class T>
void product(const T* a, size_t rows, const T* b, size_t columns, size_t depth, T* out) {
  using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  const auto size = [](size_t count) { return static_cast<Eigen::Index>(count); };
  Eigen::Map<Matrix>(out, size(rows), size(columns)).noalias() =
      Eigen::Map<const Matrix>(a, size(rows), size(depth)) *
      Eigen::Map<const Matrix>(b, size(columns), size(depth)).transpose();
}

GAUSSKL_PEER(.name = "Eigen product", .floats = {.product = product<float>},
             .doubles = {.product = product<double>});

}  // namespace
}  // namespace gausskl::bench
