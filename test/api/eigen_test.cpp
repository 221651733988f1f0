// Eigen's matrices are read by their own strides, with a row for each Gaussian.
#include <Eigen/Core>

#include "support/checks.h"

namespace gausskl::test {
namespace {

using Floats = std::vector<float>;
using RowMajor = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

template <class Means>
auto unit_gaussians(size_t dim, Means&& means) {
  return diagonal(dim, std::forward<Means>(means), variance(constant(1.0F)));
}

TEST_CASE("a matrix of means has a Gaussian in each row, whatever its storage") {
  const Floats expected{0.5, 12.5, 2};
  const Eigen::MatrixXf means{{1, 0}, {3, 4}, {0, 2}};
  const RowMajor by_rows = means;
  const Eigen::MatrixXf by_columns = means.transpose();
  Eigen::MatrixXf larger = Eigen::MatrixXf::Constant(5, 4, NAN);
  larger.block(1, 1, 3, 2) = means;
  CHECK(values_of(unit_gaussians(2, means), standard_normal) == expected);
  CHECK(values_of(unit_gaussians(2, by_rows), standard_normal) == expected);
  CHECK(values_of(unit_gaussians(2, by_columns.transpose()), standard_normal) == expected);
  CHECK(values_of(unit_gaussians(2, larger.block(1, 1, 3, 2)), standard_normal) == expected);
  CHECK(values_of(unit_gaussians(2, means.row(1)), standard_normal) == Floats{12.5});
  CHECK(values_of(unit_gaussians(1, means), standard_normal) == Floats{0.5, 0, 4.5, 8, 0, 2});
  CHECK(kl_sum(unit_gaussians(2, by_columns), standard_normal).status.code == GAUSSKL_MATRIX_SHAPE);
}

TEST_CASE("a column-major output gets each result in its own row and column") {
  const Eigen::MatrixXf means{{1, 0}, {3, 4}, {0, 2}};
  const auto p = unit_gaussians(2, means);
  Eigen::MatrixXf out(3, 2);
  REQUIRE(pairwise_kl(p, p.slice(0, 2), out).ok());
  CHECK((out == Eigen::MatrixXf{{0, 10}, {10, 0}, {2.5, 6.5}}));
  REQUIRE(kl_terms(p, standard_normal, out).ok());
  CHECK((out == means.cwiseProduct(means) / 2));
  REQUIRE(kl_gradient(p, standard_normal, {.p_mean = out}).ok());
  CHECK((out == means));
  Eigen::MatrixXf turned(2, 3);
  CHECK(pairwise_kl(p, p.slice(0, 2), turned).code == GAUSSKL_MATRIX_SHAPE);
}

TEST_CASE("one square matrix is read in storage order, so a column-major L is an upper factor") {
  const Eigen::Matrix2f lower{{2, 0}, {1, 3}};
  Eigen::Matrix3f larger = Eigen::Matrix3f::Constant(NAN);
  larger.topLeftCorner<2, 2>() = lower;
  const Floats by_rows{2, 0, 1, 3};
  const Floats expected = values_of(full(2, constant(1.0F), cholesky(by_rows)), standard_normal);
  CHECK(values_of(full(2, constant(1.0F), upper_cholesky(lower)), standard_normal) == expected);
  CHECK(values_of(full(2, constant(1.0F), upper_cholesky(shared(lower))), standard_normal) ==
        expected);
  CHECK(values_of(full(2, constant(1.0F), upper_cholesky(larger.topLeftCorner<2, 2>())),
                  standard_normal) == expected);
  CHECK(kl_sum(full(2, constant(1.0F), cholesky(lower)), standard_normal).status.code ==
        GAUSSKL_NOT_LOWER_TRIANGULAR);
}

}  // namespace
}  // namespace gausskl::test
