// Cholesky loops with the dim fixed at compile time, for the compiler to unroll and vectorise.
#include <cmath>
#include <utility>

#include "full.h"

namespace gausskl::bench {
namespace {

template <class T, int kDim>
class CholeskyLoop {
 public:
  explicit CholeskyLoop(int /*dim*/) {}  // NOLINT(*-member-init)

  static constexpr size_t dim() { return kDim; }

  [[gnu::always_inline]] void set_q(const T* covariance) { factor(covariance, q_, q_inverse_); }

  [[gnu::always_inline]] T kl(const T* mean_p, const T* covariance, const T* mean_q) const {
    T m[kDim][kDim];
    T z[kDim];
    T unused[kDim];
    factor(covariance, m, unused);
    T squares = 0;
    T ratio = 1;
    for (int i = 0; i < kDim; ++i) {
      z[i] = mean_p[i] - mean_q[i];
      for (int k = 0; k < i; ++k) z[i] -= q_[i][k] * z[k];
      z[i] *= q_inverse_[i];
      squares += z[i] * z[i];
      for (int j = 0; j <= i; ++j) {
        T x = m[i][j];
        for (int k = j; k < i; ++k) x -= q_[i][k] * m[k][j];
        m[i][j] = x * q_inverse_[i];
        squares += m[i][j] * m[i][j];
      }
      ratio *= m[i][i];
    }
    return (squares - kDim) / 2 - std::log(ratio);
  }

 private:
  [[gnu::always_inline]] static void factor(const T* s, T (&l)[kDim][kDim], T (&inverse)[kDim]) {
    for (int i = 0; i < kDim; ++i) {
      for (int j = 0; j <= i; ++j) {
        T x = s[i * kDim + j];
        for (int k = 0; k < j; ++k) x -= l[i][k] * l[j][k];
        l[i][j] = j < i ? x * inverse[j] : std::sqrt(x);
      }
      inverse[i] = 1 / l[i][i];
    }
  }

  T q_[kDim][kDim];
  T q_inverse_[kDim];
};

}  // namespace

template <Isa, class T>
bool cholesky_loop_peer(const PeerJob<T>& job, bool flat) {
  return covers(job, flat) && [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    return run_fixed<CholeskyLoop, kIndex + 1 ..., 20, 24, 25, 32>(job);
  }(std::make_integer_sequence<int, 17>());
}
GAUSSKL_INSTANTIATE_PEER(cholesky_loop_peer);

}  // namespace gausskl::bench
