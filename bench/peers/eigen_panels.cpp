// Eigen's blocked LLT in place, and its triangular solve by panels.
#include <Eigen/Dense>

#include "factored.h"

namespace gausskl::bench {
namespace {

template <class T>
struct EigenPanels {
  using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>;

  template <class M = Matrix>
  static auto map(auto* data, size_t rows, size_t columns, size_t width) {
    return Eigen::Map<M, 0, Eigen::OuterStride<>>(data, static_cast<Eigen::Index>(rows),
                                                  static_cast<Eigen::Index>(columns),
                                                  static_cast<Eigen::Index>(width));
  }

  static void factor(size_t dim, const T* symmetric, T* l, size_t width, T* /*scratch*/) {
    for (size_t i = 0; i < dim; ++i) std::copy_n(symmetric + i * dim, i + 1, l + i * width);
    // Our row-major lower triangle is its column-major upper one.
    auto upper = map(l, dim, dim, width);
    const Eigen::LLT<Eigen::Ref<Matrix>, Eigen::Upper> in_place(upper);
  }

  // Eigen takes b for dense. Panels of its columns skip the zeros, and do a third of the work.
  static void solve(size_t dim, const T* l, size_t l_width, T* b, size_t width) {
    const size_t panel = dim <= 256 ? 32 : 128;
    for (size_t j = 0; j < dim; j += panel) {
      const size_t rest = dim - j;
      map<const Matrix>(l + j * l_width + j, rest, rest, l_width)
          .template triangularView<Eigen::Upper>()
          .template solveInPlace<Eigen::OnTheRight>(
              map(b + j * width + j, std::min(panel, rest), rest, width));
    }
  }
};

GAUSSKL_PEER(.name = "Eigen, panels", .floats = kFactored<EigenPanels, float>,
             .doubles = kFactored<EigenPanels, double>);

}  // namespace
}  // namespace gausskl::bench
