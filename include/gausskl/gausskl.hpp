// KL divergence between Gaussians: an inline C++20 layer over gausskl.h.
// docs/interface.md is the reference. Nothing here throws, prints or aborts.
#pragma once

#include <gausskl/batch.hpp>

#include <limits>

namespace gausskl {

struct [[nodiscard]] Status : gausskl_status {
  [[nodiscard]] constexpr bool ok() const noexcept { return code == GAUSSKL_OK; }
  /// True if the outputs hold results, with NaN for any invalid Gaussians.
  [[nodiscard]] constexpr bool written() const noexcept { return code < GAUSSKL_FIRST_FAILURE; }
  [[nodiscard]] const char* message() const noexcept { return gausskl_message(code); }
};

template <class T>
struct [[nodiscard]] Result {
  T value;
  Status status;
};

using Executor = gausskl_executor;

struct Options {
  /// The most threads to use. 0 takes OpenMP's or the executor's count. Small calls use one.
  int threads = 0;
  /// The host's blocking parallel-for, used in place of OpenMP.
  Executor executor = {};
};

namespace detail {

/// Calls a C entry point that takes the operands first and the options last.
template <class P, class Q, class Entry, class... Arguments>
Status call(Entry entry, const P& p, const Q& q, const Options& options,
            Arguments... arguments) noexcept {
  if (p.error() != GAUSSKL_OK) return {{p.error(), GAUSSKL_P, 0, 0}};
  if (q.error() != GAUSSKL_OK) return {{q.error(), GAUSSKL_Q, 0, 0}};
  const gausskl_options raw{sizeof(gausskl_options), 0, options.threads, options.executor};
  return {entry(&p.raw(), &q.raw(), arguments..., &raw)};
}

}  // namespace detail

/// KL(p‖q) in nats, one value per pair. A batch of one meets a batch of any count.
template <class P, detail::Pair<P> Q, detail::Output<detail::Value<P, Q>> Out>
Status kl(const P& p, const Q& q, Out&& out, const Options& options = {}) noexcept {
  const gausskl_output raw = detail::output(out);
  return detail::call(gausskl_kl, p, q, options, &raw);
}

/// KL(p‖q) + KL(q‖p), not halved, one value per pair.
template <class P, detail::Pair<P> Q, detail::Output<detail::Value<P, Q>> Out>
Status symmetric_kl(const P& p, const Q& q, Out&& out, const Options& options = {}) noexcept {
  const gausskl_output raw = detail::output(out);
  return detail::call(gausskl_symmetric_kl, p, q, options, &raw);
}

/// KL(p‖q), one value per pair and dimension.
template <class P, detail::DiagonalPair<P> Q, detail::Output<detail::Value<P, Q>> Out>
Status kl_terms(const P& p, const Q& q, Out&& out, const Options& options = {}) noexcept {
  const gausskl_output raw = detail::output(out);
  return detail::call(gausskl_kl_terms, p, q, options, &raw);
}

/// The sum of what kl gives, or NaN if the status is not ok. It is also the call for one pair.
template <class P, detail::Pair<P> Q>
Result<double> kl_sum(const P& p, const Q& q, const Options& options = {}) noexcept {
  double sum = std::numeric_limits<double>::quiet_NaN();
  const Status status = detail::call(gausskl_kl_sum, p, q, options, &sum);
  return {sum, status};
}

/// "avx512", "avx2", "neon" or "baseline". The environment variable GAUSSKL_ISA caps it.
inline const char* active_isa() noexcept { return gausskl_active_isa(); }

inline const char* version() noexcept { return gausskl_version(); }

}  // namespace gausskl
