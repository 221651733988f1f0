// KL divergence between Gaussians: an inline C++20 layer over gausskl.h.
// docs/interface.md is the reference. Nothing here throws, prints or aborts.
#pragma once

#include <gausskl/batch.hpp>

#include <limits>
#include <memory>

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

constexpr gausskl_options raw_options(const Options& options) noexcept {
  return {sizeof(gausskl_options), 0, options.threads, options.executor};
}

template <class B>
constexpr Status misuse_of(const B& batch, std::int32_t operand) noexcept {
  return {{batch.error(), operand, 0, 0}};
}

/// Calls a C entry point that takes the operands first and the options last.
template <class P, class Q, class Entry, class... Arguments>
Status call(Entry entry, const P& p, const Q& q, const Options& options,
            Arguments... arguments) noexcept {
  if (p.error() != GAUSSKL_OK) return misuse_of(p, GAUSSKL_P);
  if (q.error() != GAUSSKL_OK) return misuse_of(q, GAUSSKL_Q);
  const gausskl_options raw = raw_options(options);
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

/// An output that may be left out.
template <class T>
struct Optional {
  constexpr Optional() noexcept = default;
  template <detail::Output<T> Out>
  constexpr Optional(Out&& out) noexcept : raw(detail::output(out)) {}

  gausskl_output raw{};
};

/// Where gradients go. Each has its input's shape, and is summed where that was broadcast.
template <class T>
struct Gradients {
  Optional<T> p_mean{};
  Optional<T> p_spread{};
  Optional<T> q_mean{};
  Optional<T> q_spread{};
};

namespace detail {

template <class P, class Q, class Entry, class W>
Status differentiate(Entry entry, const P& p, const Q& q, const W& upstream,
                     const Gradients<Value<P, Q>>& out, const Options& options) noexcept {
  static_assert(std::same_as<Computed<Stored<const W>>, Value<P, Q>>,
                "float and double do not mix");
  const gausskl_array weights = view(upstream).raw;
  const gausskl_gradients raw{
      sizeof(gausskl_gradients), 0, out.p_mean.raw, out.p_spread.raw, out.q_mean.raw,
      out.q_spread.raw};
  return call(entry, p, q, options, &weights, &raw);
}

}  // namespace detail

/// The gradient of Σ upstream[i]·KL(p[i]‖q[i]), with respect to the forms given.
template <class P, detail::Pair<P> Q, detail::Input W>
Status kl_gradient(const P& p, const Q& q, W&& upstream, const Gradients<detail::Value<P, Q>>& out,
                   const Options& options = {}) noexcept {
  return detail::differentiate(gausskl_kl_gradient, p, q, upstream, out, options);
}

/// The gradient of kl_sum.
template <class P, detail::Pair<P> Q>
Status kl_gradient(const P& p, const Q& q, const Gradients<detail::Value<P, Q>>& out,
                   const Options& options = {}) noexcept {
  return kl_gradient(p, q, constant(detail::Value<P, Q>{1}), out, options);
}

/// As kl_gradient, with a weight for each of kl_terms' results.
template <class P, detail::DiagonalPair<P> Q, detail::Input W>
Status kl_terms_gradient(const P& p, const Q& q, W&& upstream,
                         const Gradients<detail::Value<P, Q>>& out,
                         const Options& options = {}) noexcept {
  return detail::differentiate(gausskl_kl_terms_gradient, p, q, upstream, out, options);
}

template <class P, detail::DiagonalPair<P> Q>
Status kl_terms_gradient(const P& p, const Q& q, const Gradients<detail::Value<P, Q>>& out,
                         const Options& options = {}) noexcept {
  return kl_gradient(p, q, out, options);
}

/// KL(p[i]‖q[j]) for every i and j, as a row-major p.count() × q.count() matrix.
template <class P, detail::Pair<P> Q, detail::Output<detail::Value<P, Q>> Out>
Status pairwise_kl(const P& p, const Q& q, Out&& matrix, const Options& options = {}) noexcept {
  const gausskl_output raw = detail::output(matrix);
  return detail::call(gausskl_pairwise_kl, p, q, options, &raw);
}

template <class P, detail::Pair<P> Q, detail::Output<detail::Value<P, Q>> Out>
Status pairwise_symmetric_kl(const P& p, const Q& q, Out&& matrix,
                             const Options& options = {}) noexcept {
  const gausskl_output raw = detail::output(matrix);
  return detail::call(gausskl_pairwise_symmetric_kl, p, q, options, &raw);
}

enum class Score : std::uint8_t {
  query_to_item = GAUSSKL_QUERY_TO_ITEM,  ///< KL(query‖item)
  item_to_query = GAUSSKL_ITEM_TO_QUERY,
  symmetric = GAUSSKL_SYMMETRIC
};

/// The k best items for each query, best first: exactly those that the paired call over all items
/// gives, with ties to the lower index. Slots that no valid item fills hold −1 and +∞.
template <class P, detail::Pair<P> Q, detail::Output<detail::Value<P, Q>> Values,
          detail::Output<std::int64_t> Indices>
Status nearest(const P& queries, const Q& items, Score score, std::size_t k, Values&& values,
               Indices&& indices, const Options& options = {}) noexcept {
  const gausskl_output raw[]{detail::output(values), detail::output(indices)};
  return detail::call(gausskl_nearest, queries, items, options, static_cast<std::int32_t>(score), k,
                      &raw[0], &raw[1]);
}

/// An immutable copy of some items, prepared for one score. Many threads may query it at once.
class Bank {
 public:
  /// Takes ownership. Calls on a null bank give GAUSSKL_NULL_POINTER.
  explicit Bank(gausskl_bank* raw) noexcept : raw_(raw) {}
  Bank() noexcept = default;

  [[nodiscard]] std::size_t count() const noexcept { return gausskl_bank_count(raw_.get()); }

  /// A row-major queries.count() × count() matrix.
  template <class P, detail::OutputFor<P> Out>
  Status scores(const P& queries, Out&& matrix, const Options& options = {}) const noexcept {
    const gausskl_output raw = detail::output(matrix);
    return call(gausskl_bank_scores, queries, options, &raw);
  }

  /// As gausskl::nearest.
  template <class P, detail::OutputFor<P> Values, detail::Output<std::int64_t> Indices>
  Status nearest(const P& queries, std::size_t k, Values&& values, Indices&& indices,
                 const Options& options = {}) const noexcept {
    const gausskl_output raw[]{detail::output(values), detail::output(indices)};
    return call(gausskl_bank_nearest, queries, options, k, &raw[0], &raw[1]);
  }

 private:
  template <class P, class Entry, class... Arguments>
  Status call(Entry entry, const P& queries, const Options& options,
              Arguments... arguments) const noexcept {
    if (queries.error() != GAUSSKL_OK) return detail::misuse_of(queries, GAUSSKL_P);
    const gausskl_options raw = detail::raw_options(options);
    return {entry(raw_.get(), &queries.raw(), arguments..., &raw)};
  }

  struct Free {
    void operator()(gausskl_bank* bank) const noexcept { gausskl_free_bank(bank); }
  };
  std::unique_ptr<gausskl_bank, Free> raw_;
};

/// An invalid item fails the call.
template <class T, Shape kShape>
Result<Bank> make_bank(const Batch<T, kShape>& items, Score score,
                       const Options& options = {}) noexcept {
  if (items.error() != GAUSSKL_OK) return {Bank(), detail::misuse_of(items, GAUSSKL_Q)};
  const gausskl_options raw = detail::raw_options(options);
  gausskl_bank* bank = nullptr;
  const Status status{
      gausskl_make_bank(&items.raw(), static_cast<std::int32_t>(score), &bank, &raw)};
  return {Bank(bank), status};
}

/// "avx512", "avx2", "neon" or "baseline". The environment variable GAUSSKL_ISA caps it.
inline const char* active_isa() noexcept { return gausskl_active_isa(); }

inline const char* version() noexcept { return gausskl_version(); }

}  // namespace gausskl
