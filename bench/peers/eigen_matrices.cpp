// Fixed-size Eigen: the closed-form inverse up to dim 4, and LLT above.
#include <Eigen/Dense>

#include "full.h"

namespace gausskl::bench {
namespace {

template <class T, int kDim>
class EigenPeer {
 public:
  static constexpr bool kClosedForm = kDim > 0 && kDim <= 4;

  explicit EigenPeer(Eigen::Index dim) : dim_(dim) {}

  [[nodiscard]] size_t dim() const { return static_cast<size_t>(kDim > 0 ? kDim : dim_); }

  [[gnu::always_inline]] void set_q(const T* covariance) {
    const Given q = Eigen::Map<const Matrix>(covariance, dim_, dim_);
    if constexpr (kClosedForm) {
      matrix_ = q.inverse();
      determinant_ = q.determinant();
    } else {
      q_.compute(q);
    }
  }

  [[gnu::always_inline]] T kl(const T* mean_p, const T* covariance, const T* mean_q) {
    const Given p = Eigen::Map<const Matrix>(covariance, dim_, dim_);
    delta_ = Eigen::Map<const Vector>(mean_p, dim_) - Eigen::Map<const Vector>(mean_q, dim_);
    if constexpr (kClosedForm) {
      return (std::log(determinant_ / p.determinant()) - kDim + matrix_.cwiseProduct(p).sum() +
              delta_.dot(matrix_ * delta_)) /
             2;
    } else {
      p_.compute(p);
      matrix_ = p_.matrixL();
      q_.matrixL().solveInPlace(matrix_);
      q_.matrixL().solveInPlace(delta_);
      // One logarithm of a product is faster, and safe while the dim is small.
      const T log_ratio =
          kDim > 0 ? std::log(matrix_.diagonal().prod()) : matrix_.diagonal().array().log().sum();
      return (matrix_.squaredNorm() + delta_.squaredNorm() - static_cast<T>(dim_)) / 2 - log_ratio;
    }
  }

 private:
  using Matrix = Eigen::Matrix<T, kDim, kDim>;
  // Eigen vectorises the closed forms only on its own, aligned matrices.
  using Given = std::conditional_t<kClosedForm, Matrix, Eigen::Map<const Matrix>>;
  using Vector = Eigen::Matrix<T, kDim, 1>;

  Eigen::Index dim_;
  Eigen::LLT<Matrix> p_;
  Eigen::LLT<Matrix> q_;
  Matrix matrix_;
  Vector delta_;
  T determinant_ = 0;
};

}  // namespace

template <Isa, class T>
bool eigen_matrix_peer(const PeerJob<T>& job, bool flat) {
  if (!covers(job, flat)) return false;
  if (run_fixed<EigenPeer, PEER_EIGEN_DIMS>(job)) return true;
  // Kept between calls, so that it allocates only when the dim changes.
  thread_local EigenPeer<T, Eigen::Dynamic> peer(0);
  if (peer.dim() != job.dim)
    peer = EigenPeer<T, Eigen::Dynamic>(static_cast<Eigen::Index>(job.dim));
  each_pair(peer, job);
  return true;
}
GAUSSKL_INSTANTIATE_PEER(eigen_matrix_peer);

}  // namespace gausskl::bench
