#include "product.h"

#include <Eigen/Core>

namespace gausskl::bench {

template <impl::Isa, class T>
void eigen_product(const T* a, size_t rows, const T* b, size_t columns, size_t depth, T* out) {
  using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  const auto size = [](size_t count) { return static_cast<Eigen::Index>(count); };
  Eigen::Map<Matrix>(out, size(rows), size(columns)).noalias() =
      Eigen::Map<const Matrix>(a, size(rows), size(depth)) *
      Eigen::Map<const Matrix>(b, size(columns), size(depth)).transpose();
}

template void eigen_product<impl::Isa::PEER_ISA>(const float*, size_t, const float*, size_t, size_t,
                                                 float*);
template void eigen_product<impl::Isa::PEER_ISA>(const double*, size_t, const double*, size_t,
                                                 size_t, double*);

}  // namespace gausskl::bench
