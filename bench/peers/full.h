// The loops around a full-covariance peer.
//
// A peer has dim(), takes q's spread with set_q(spread), and then gives kl(mean_p, spread_p,
// mean_q).
#pragma once

#include "peers.h"

namespace gausskl::bench {
namespace {

constexpr bool is_matrix(Spread form) {
  return form == Spread::covariance || form == Spread::precision_matrix ||
         form == Spread::cholesky || form == Spread::upper_cholesky;
}

// A full p against its own form, or one way against variances or the standard normal.
template <class T>
bool covers(const PeerJob<T>& job) {
  const bool diagonal = job.q.form == Spread::variance || job.q.form == Spread::standard_normal;
  return is_matrix(job.p.form) && !job.flat && !job.terms &&
         (job.q.form == job.p.form || (diagonal && !job.symmetric));
}

template <class T>
bool is_packed(const PeerJob<T>& job) {
  const auto packed = [&](const PeerOperand<T>& side) {
    return side.form == Spread::standard_normal ||
           (side.indices == nullptr && side.mean_stride == job.dim &&
            side.spread_stride == (is_matrix(side.form) ? job.dim * job.dim : job.dim));
  };
  return packed(job.p) && packed(job.q) && !job.symmetric;
}

// Constant strides let the compiler vectorise across pairs.
template <class Peer, class T>
[[gnu::always_inline]] inline void packed_loop(Peer& peer, const T* __restrict mean_p,
                                               const T* __restrict spread_p,
                                               const T* __restrict mean_q,
                                               const T* __restrict spread_q, size_t q_length,
                                               size_t count, T* __restrict out) {
  const size_t dim = peer.dim();
#ifndef __clang__
#pragma GCC ivdep
#endif
  for (size_t i = 0; i < count; ++i) {
    peer.set_q(spread_q + i * q_length);
    out[i] = peer.kl(mean_p + i * dim, spread_p + i * dim * dim, mean_q + i * dim);
  }
}

template <class Peer, class T>
[[gnu::always_inline]] inline void each_packed_pair(Peer& peer, const PeerJob<T>& job,
                                                    size_t q_length) {
  packed_loop(peer, job.p.mean, job.p.spread, job.q.mean, job.q.spread, q_length, job.count,
              job.out);
}

template <class Peer, class T>
[[gnu::always_inline]] inline void each_pair(Peer& peer, const PeerJob<T>& given) {
  const PeerJob<T> job = given;
  T* __restrict out = job.out;
  for (size_t i = 0; i < job.count * (job.symmetric ? 2 : 1); ++i) {
    const bool back = i >= job.count;
    const size_t pair = back ? i - job.count : i;
    const PeerOperand<T>& p = back ? job.q : job.p;
    const PeerOperand<T>& q = back ? job.p : job.q;
    const size_t a = p.indices != nullptr ? static_cast<size_t>(p.indices[pair]) : pair;
    const size_t b = q.indices != nullptr ? static_cast<size_t>(q.indices[pair]) : pair;
    if (pair == 0 || q.spread_stride != 0) peer.set_q(q.spread + b * q.spread_stride);
    out[pair] =
        (back ? out[pair] : 0) + peer.kl(p.mean + a * p.mean_stride, p.spread + a * p.spread_stride,
                                         q.mean + b * q.mean_stride);
  }
}

}  // namespace
}  // namespace gausskl::bench
