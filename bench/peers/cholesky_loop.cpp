// Cholesky loops with the dim fixed at compile time, for the compiler to unroll and vectorise.
#include <cmath>
#include <utility>

#include "full.h"

namespace gausskl::bench {
namespace {

template <class T, int kDim>
class CholeskyLoop {
 public:
  explicit CholeskyLoop(int /*dim*/) {}

  static constexpr size_t dim() { return kDim; }

  [[gnu::always_inline]] void set_q(const T* covariance) { factor(covariance, q_, q_inverse_); }

  [[gnu::always_inline]] T kl(const T* mean_p, const T* covariance, const T* mean_q) const {
    T m[kDim][kDim];
    T z[kDim];
    T unused[kDim];
    factor(covariance, m, unused);
    T squares = 0;
    T ratio = 1;
    loop(0, kDim, [&](int i) __attribute__((always_inline)) {
      z[i] = mean_p[i] - mean_q[i];
      loop(0, i, [&](int k) __attribute__((always_inline)) { z[i] -= q_[i][k] * z[k]; });
      z[i] *= q_inverse_[i];
      squares += z[i] * z[i];
      loop(0, i + 1, [&](int j) __attribute__((always_inline)) {
        T x = m[i][j];
        loop(j, i, [&](int k) __attribute__((always_inline)) { x -= q_[i][k] * m[k][j]; });
        m[i][j] = x * q_inverse_[i];
        squares += m[i][j] * m[i][j];
      });
      ratio *= m[i][i];
    });
    return (squares - kDim) / 2 - std::log(ratio);
  }

 private:
  [[gnu::always_inline]] static void loop(int begin, int end, auto body) {
    if constexpr (kDim <= 9) {
#pragma GCC unroll 16
      for (int i = begin; i < end; ++i) body(i);
    } else {
      for (int i = begin; i < end; ++i) body(i);
    }
  }

  [[gnu::always_inline]] static void factor(const T* s, T (&l)[kDim][kDim], T (&inverse)[kDim]) {
    loop(0, kDim, [&](int i) __attribute__((always_inline)) {
      loop(0, i + 1, [&](int j) __attribute__((always_inline)) {
        T x = s[i * kDim + j];
        loop(0, j, [&](int k) __attribute__((always_inline)) { x -= l[i][k] * l[j][k]; });
        l[i][j] = j < i ? x * inverse[j] : std::sqrt(x);
      });
      inverse[i] = 1 / l[i][i];
    });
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
