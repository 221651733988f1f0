// Fixed-size Eigen: the closed-form inverse up to dim 4, and LLT above.
#include <Eigen/Dense>

#include "full.h"

namespace gausskl::bench {
namespace {

template <class T, int kDim>
class EigenPeer {
 public:
  static constexpr bool kClosedForm = kDim <= 4;

  static constexpr size_t dim() { return kDim; }

  [[gnu::always_inline]] void set_q(const T* covariance) {
    const Given q = Eigen::Map<const Matrix>(covariance);
    if constexpr (kClosedForm) {
      matrix_ = q.inverse();
      determinant_ = q.determinant();
    } else {
      q_.compute(q);
    }
  }

  [[gnu::always_inline]] T kl(const T* mean_p, const T* covariance, const T* mean_q) {
    const Given p = Eigen::Map<const Matrix>(covariance);
    delta_ = Eigen::Map<const Vector>(mean_p) - Eigen::Map<const Vector>(mean_q);
    if constexpr (kClosedForm) {
      return (std::log(determinant_ / p.determinant()) - kDim + matrix_.cwiseProduct(p).sum() +
              delta_.dot(matrix_ * delta_)) /
             2;
    } else {
      p_.compute(p);
      matrix_ = p_.matrixL();
      q_.matrixL().solveInPlace(matrix_);
      q_.matrixL().solveInPlace(delta_);
      const T log_ratio = std::log(matrix_.diagonal().prod());
      return (matrix_.squaredNorm() + delta_.squaredNorm() - kDim) / 2 - log_ratio;
    }
  }

 private:
  using Matrix = Eigen::Matrix<T, kDim, kDim>;
  // Eigen vectorises the closed forms only on its own, aligned matrices.
  using Given = std::conditional_t<kClosedForm, Matrix, Eigen::Map<const Matrix>>;
  using Vector = Eigen::Matrix<T, kDim, 1>;

  Eigen::LLT<Matrix> p_;
  Eigen::LLT<Matrix> q_;
  Matrix matrix_;
  Vector delta_;
  T determinant_ = 0;
};

// The peer is a local, so that its matrices can stay in registers.
template <class T, int kDim>
  requires(!EigenPeer<T, kDim>::kClosedForm)
[[gnu::noinline, gnu::hot]] void run_fixed(const PeerJob<T>& job) {
  EigenPeer<T, kDim> peer;
  each_pair(peer, job);
}

// GCC leaves Eigen's small closed forms as calls unless told, at five times the cost.
template <class T, int kDim>
  requires EigenPeer<T, kDim>::kClosedForm
[[gnu::noinline, gnu::flatten, gnu::hot]] void run_fixed(const PeerJob<T>& job) {
  EigenPeer<T, kDim> peer;
  if (is_packed(job)) return each_packed_pair(peer, job, kDim * kDim);
  each_pair(peer, job);
}

template <class T, int... kDims>
PeerKernel<T> choose(const PeerJob<T>& job) {
  if (!covers(job) || job.p.form != Spread::covariance || job.q.form != job.p.form) return nullptr;
  PeerKernel<T> kernel = nullptr;
  ((kernel = job.dim == kDims ? PeerKernel<T>{run_fixed<T, kDims>} : kernel), ...);
  return kernel;
}

GAUSSKL_PEER(.name = "Eigen", .floats = {choose<float, PEER_EIGEN_DIMS>},
             .doubles = {choose<double, PEER_EIGEN_DIMS>});

}  // namespace
}  // namespace gausskl::bench
