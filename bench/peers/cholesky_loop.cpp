// Cholesky loops for the one dim PEER_DIM, unrolled completely so that the compiler vectorises them
// across pairs. GCC does that at powers of two, and Clang at the dims between.
#include <cmath>

#include "full.h"

#define UNROLLED _Pragma("GCC unroll 32")

namespace gausskl::bench {
namespace {

constexpr int kDim = PEER_DIM;

template <class T, Spread kP, Spread kQ>
class CholeskyLoop {
 public:
  static constexpr size_t dim() { return kDim; }

  [[gnu::always_inline]] void set_q(const T* spread) {
    if constexpr (kQ == kP) factor(spread, q_, q_inverse_);
    if constexpr (kQ == Spread::variance) {
      UNROLLED for (int i = 0; i < kDim; ++i) q_inverse_[i] = 1 / spread[i];
    }
  }

  [[gnu::always_inline]] T kl(const T* mean_p, const T* spread, const T* mean_q) const {
    Matrix p;
    Vector p_inverse;
    Vector delta;
    factor(spread, p, p_inverse);
    UNROLLED for (int i = 0; i < kDim; ++i) {
      delta[i] = kQ == Spread::standard_normal ? mean_p[i] : mean_p[i] - mean_q[i];
    }
    if constexpr (kQ != kP) return against_diagonal(delta, spread, p, p_inverse);
    T squares = 0;
    T ratio = 1;
    Matrix m;
    UNROLLED for (int i = 0; i < kDim; ++i) {
      if constexpr (kP == Spread::precision_matrix) {
        T z = 0;
        UNROLLED for (int k = i; k < kDim; ++k) z += q_[k][i] * delta[k];
        squares += z * z + solve_row(i, p, p_inverse, q_, m);
      } else {
        UNROLLED for (int k = 0; k < i; ++k) delta[i] -= q_[i][k] * delta[k];
        delta[i] *= q_inverse_[i];
        squares += delta[i] * delta[i] + solve_row(i, q_, q_inverse_, p, m);
      }
      ratio *= m[i][i];
    }
    return (squares - kDim) / 2 - std::log(ratio);
  }

 private:
  using Vector = T[kDim];
  using Matrix = T[kDim][kDim];

  [[gnu::always_inline]] static void factor(const T* s, Matrix& l, Vector& inverse) {
    UNROLLED for (int i = 0; i < kDim; ++i) {
      UNROLLED for (int j = 0; j <= i; ++j) {
        T x = s[i * kDim + j];
        if constexpr (kP != Spread::cholesky) {
          UNROLLED for (int k = 0; k < j; ++k) x -= l[i][k] * l[j][k];
          x = j < i ? x * inverse[j] : std::sqrt(x);
        }
        l[i][j] = x;
      }
      inverse[i] = 1 / l[i][i];
    }
  }

  // Fills row i of m = l⁻¹b, and returns its sum of squares.
  [[gnu::always_inline]] static T solve_row(int i, const Matrix& l, const Vector& inverse,
                                            const Matrix& b, Matrix& m) {
    T squares = 0;
    UNROLLED for (int j = 0; j <= i; ++j) {
      T x = b[i][j];
      UNROLLED for (int k = j; k < i; ++k) x -= l[i][k] * m[k][j];
      m[i][j] = x * inverse[i];
      squares += m[i][j] * m[i][j];
    }
    return squares;
  }

  [[gnu::always_inline]] T against_diagonal(const Vector& delta, const T* spread, const Matrix& p,
                                            const Vector& p_inverse) const {
    T sum = 0;
    T ratio = 1;
    UNROLLED for (int j = 0; j < kDim; ++j) {
      T variance = kP == Spread::covariance ? spread[j * kDim + j] : 0;
      if constexpr (kP == Spread::cholesky) {
        UNROLLED for (int k = 0; k <= j; ++k) variance += p[j][k] * p[j][k];
      }
      if constexpr (kP == Spread::precision_matrix) {
        Vector column;  // of the inverse factor
        UNROLLED for (int i = j; i < kDim; ++i) {
          T x = i == j ? 1 : 0;
          UNROLLED for (int k = j; k < i; ++k) x -= p[i][k] * column[k];
          column[i] = x * p_inverse[i];
          variance += column[i] * column[i];
        }
      }
      const T weight = kQ == Spread::variance ? q_inverse_[j] : 1;
      const T pivot = kP == Spread::precision_matrix ? p_inverse[j] : p[j][j];
      sum += (variance + delta[j] * delta[j]) * weight;
      ratio *= pivot * pivot * weight;
    }
    return (sum - kDim - std::log(ratio)) / 2;
  }

  Matrix q_;
  Vector q_inverse_;
};

// The peer is a local, so that its matrices can stay in registers.
template <class T, Spread kP, Spread kQ>
[[gnu::hot]] void run_packed(const PeerJob<T>& job) {
  CholeskyLoop<T, kP, kQ> peer;
  each_packed_pair(peer, job, kQ == kP ? kDim * kDim : kDim);
}

template <class T>
[[gnu::hot]] void run_any_layout(const PeerJob<T>& job) {
  CholeskyLoop<T, Spread::covariance, Spread::covariance> peer;
  each_pair(peer, job);
}

template <class T, Spread kP>
PeerKernel<T> choose_packed(Spread q) {
  if (q == Spread::variance) return run_packed<T, kP, Spread::variance>;
  if (q == kP) return run_packed<T, kP, kP>;
  return run_packed<T, kP, Spread::standard_normal>;
}

template <class T>
PeerKernel<T> choose(const PeerJob<T>& job) {
  using enum Spread;
  if (!covers(job) || job.dim != kDim) return nullptr;
  if (!is_packed(job)) {
    if (job.p.form != covariance || job.q.form != covariance) return nullptr;
    return run_any_layout<T>;
  }
  if (job.p.form == covariance) return choose_packed<T, covariance>(job.q.form);
  if (job.p.form == precision_matrix) return choose_packed<T, precision_matrix>(job.q.form);
  if (job.p.form == cholesky) return choose_packed<T, cholesky>(job.q.form);
  return nullptr;
}

GAUSSKL_PEER(.name = "Cholesky loop", .floats = {choose<float>}, .doubles = {choose<double>});

}  // namespace
}  // namespace gausskl::bench
