// The loop around a full-covariance peer.
#pragma once

#include <gausskl/gausskl.h>

#include "peers.h"

namespace gausskl::bench {
namespace {

// A peer factors q with set_q(covariance), and then gives kl(mean_p, covariance_p, mean_q).
template <class Peer, class T>
[[gnu::always_inline]] inline void each_pair(Peer& peer, const PeerJob<T>& given) {
  const PeerJob<T> job = given;
  T* __restrict out = job.out;
  const size_t dim = peer.dim();
  const bool packed = job.p.indices == nullptr && job.p.mean_stride == dim &&
                      job.q.mean_stride == dim && job.p.spread_stride == dim * dim &&
                      job.q.spread_stride == dim * dim;
  // Constant strides let the compiler vectorise across pairs.
  if (packed && !job.symmetric) {
#pragma GCC ivdep
    for (size_t i = 0; i < job.count; ++i) {
      peer.set_q(job.q.spread + i * dim * dim);
      out[i] = peer.kl(job.p.mean + i * dim, job.p.spread + i * dim * dim, job.q.mean + i * dim);
    }
    return;
  }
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

// The peer is a local, so that its matrices can stay in registers.
template <class Peer, class T>
[[gnu::noinline, gnu::hot]] bool run_local(const PeerJob<T>& job) {
  Peer peer(static_cast<int>(job.dim));
  each_pair(peer, job);
  return true;
}

// GCC leaves Eigen's small closed forms as calls unless told, at five times the cost.
template <class Peer, class T>
  requires Peer::kClosedForm
[[gnu::noinline, gnu::flatten, gnu::hot]] bool run_local(const PeerJob<T>& job) {
  Peer peer(static_cast<int>(job.dim));
  each_pair(peer, job);
  return true;
}

// Runs Peer<T, dim> if dim is one of kDims.
template <template <class, int> class Peer, int... kDims, class T>
bool run_fixed(const PeerJob<T>& job) {
  return ((job.dim == kDims && run_local<Peer<T, kDims>>(job)) || ...);
}

template <class T>
bool covers(const PeerJob<T>& job, bool flat) {
  return job.form == GAUSSKL_COVARIANCE && !flat;
}

}  // namespace
}  // namespace gausskl::bench
