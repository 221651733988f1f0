// KL divergence between Gaussians: an inline C++20 layer over gausskl.h.
// docs/interface.md is the reference. Nothing here throws, prints or aborts.
#pragma once

#include <gausskl/batch.hpp>
#include <gausskl/direct.hpp>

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

/// A view for the C interface, given the shape of the rows that a call has for it.
struct Fitted {
  [[gnu::always_inline]] constexpr Fitted(const UntypedArray& array, std::size_t length,
                                          std::size_t lines = 1) noexcept
      : fits(array.fit_into(input, layout, length, lines)) {
    if (input.layout == GAUSSKL_STRIDED) input.data = &layout.value.strides;
    raw_output = {const_cast<void*>(input.data), input.type, input.layout, input.count,
                  input.stride};
  }
  Fitted(const Fitted&) = delete;

  gausskl_array input;
  gausskl_output raw_output;
  MaybeLayout layout;
  bool fits;
};

inline constexpr Status kMatrixShape{{GAUSSKL_MATRIX_SHAPE, 0, 0, 0}};

template <class P, class Q>
constexpr std::size_t dim_of(const P& p, const Q& q) noexcept {
  return p.dim() != 0 ? p.dim() : q.dim();
}

/// Calls a C entry point that takes the operands first and the options last.
template <class P, class Q, class Entry, class... Arguments>
Status call(Entry entry, const P& p, const Q& q, const Options& options,
            Arguments... arguments) noexcept {
  if (p.error() != GAUSSKL_OK) return misuse_of(p, GAUSSKL_P);
  if (q.error() != GAUSSKL_OK) return misuse_of(q, GAUSSKL_Q);
  gausskl_batch spare_p;
  gausskl_batch spare_q;
  const gausskl_options raw = raw_options(options);
  return {entry(p.raw(spare_p), q.raw(spare_q), arguments..., &raw)};
}

/// The same for one whose only other argument is an output with rows of `length`.
template <class P, class Q, class Entry, class Out>
Status fill(Entry entry, const P& p, const Q& q, Out& out, std::size_t length,
            const Options& options) noexcept {
  const Fitted fitted(view(out), length);
  return fitted.fits ? call(entry, p, q, options, &fitted.raw_output) : kMatrixShape;
}

/// An operand's copy for a call that is not direct, which alone pays to fill it.
struct Copied {
  template <class B>
  [[gnu::always_inline]] constexpr explicit Copied(const B& batch) noexcept
      : batch_(batch.copy_to(spare_)), error_(batch.error()) {}
  Copied(const Copied&) = delete;

  constexpr const gausskl_batch* raw(gausskl_batch& /*spare*/) const noexcept { return batch_; }
  [[nodiscard]] constexpr std::int32_t error() const noexcept { return error_; }

 private:
  gausskl_batch spare_;
  const gausskl_batch* batch_;
  std::int32_t error_;
};

template <class P, class Q>
[[gnu::always_inline]] constexpr bool is_direct(const P& p, const Q& q, std::size_t count,
                                                const Options& options,
                                                gausskl_pairs& pairs) noexcept {
  return p.error() == GAUSSKL_OK && q.error() == GAUSSKL_OK &&
         are_sound(options.threads, options.executor) &&
         as_pairs<Value<P, Q>>(p.fields(), q.fields(), count, pairs);
}

template <class P, class Q, class Direct, class Entry, class Out>
[[gnu::always_inline]] inline Status values(Direct direct, Entry entry, const P& p, const Q& q,
                                            Out& out, const Options& options) noexcept {
  const auto array = view(out);
  gausskl_pairs pairs;
  if (array.raw.layout == GAUSSKL_PACKED && is_direct(p, q, array.raw.count, options, pairs))
      [[likely]] {
    return {direct(&pairs, const_cast<void*>(array.raw.data))};
  }
  const Fitted fitted(array, 1);
  if (!fitted.fits) return kMatrixShape;
  return call(entry, Copied(p), Copied(q), Options(options), &fitted.raw_output);
}

template <class P, class Q, class Direct, class Entry>
[[gnu::always_inline]] inline Result<double> sum(Direct direct, Entry entry, const P& p, const Q& q,
                                                 const Options& options) noexcept {
  double total = std::numeric_limits<double>::quiet_NaN();
  gausskl_pairs pairs;
  const Status status = is_direct(p, q, likely_count(p.fields(), q.fields()), options, pairs)
                            ? Status{direct(&pairs, &total)}
                            : call(entry, Copied(p), Copied(q), Options(options), &total);
  return {total, status};
}

}  // namespace detail

/// An output that may be left out.
template <class T>
struct Optional : detail::UntypedArray {
  constexpr Optional() noexcept = default;
  template <detail::Output<T> Out>
  constexpr Optional(Out&& out) noexcept : UntypedArray(detail::view(out)) {}
};

/// Where gradients go. Each has its input's shape, and is summed where that was broadcast.
template <class T>
struct Gradients {
  Optional<T> p_mean{};
  Optional<T> p_spread{};
  Optional<T> q_mean{};
  Optional<T> q_spread{};
};

/// An input that is all zeros if it is left out.
template <class T>
struct Tangent : detail::UntypedArray {
  constexpr Tangent() noexcept = default;
  template <detail::Input In>
    requires std::same_as<detail::Computed<detail::Stored<const std::remove_reference_t<In>>>, T>
  constexpr Tangent(In&& in) noexcept : UntypedArray(detail::view(in)) {}
};

/// A direction in the space of the parameters. Each has its input's shape, or is shared or
/// constant.
template <class T>
struct Tangents {
  Tangent<T> p_mean{};
  Tangent<T> p_spread{};
  Tangent<T> q_mean{};
  Tangent<T> q_spread{};
};

namespace detail {

template <class P, class Q, class Entry, class W, class... RawTangents>
Status differentiate(Entry entry, const P& p, const Q& q, const W& upstream, bool per_term,
                     const Gradients<Value<P, Q>>& out, const Options& options,
                     const RawTangents*... tangents) noexcept {
  static_assert(std::same_as<Computed<Stored<const W>>, Value<P, Q>>,
                "float and double do not mix");
  const std::size_t dim = dim_of(p, q);
  const Fitted weights(view(upstream), per_term ? dim : 1);
  const Fitted p_mean(out.p_mean, dim);
  const Fitted p_spread(out.p_spread, dim, p.lines());
  const Fitted q_mean(out.q_mean, dim);
  const Fitted q_spread(out.q_spread, dim, q.lines());
  if (!(weights.fits && p_mean.fits && p_spread.fits && q_mean.fits && q_spread.fits)) {
    return kMatrixShape;
  }
  const gausskl_gradients raw{sizeof raw,        0,
                              p_mean.raw_output, p_spread.raw_output,
                              q_mean.raw_output, q_spread.raw_output};
  return call(entry, p, q, options, &weights.input, tangents..., &raw);
}

template <class P, class Q, class Entry, class W>
Status multiply(Entry entry, const P& p, const Q& q, const W& upstream, bool per_term,
                const Tangents<Value<P, Q>>& tangents, const Gradients<Value<P, Q>>& out,
                const Options& options) noexcept {
  const std::size_t dim = dim_of(p, q);
  const Fitted p_mean(tangents.p_mean, dim);
  const Fitted p_spread(tangents.p_spread, dim);
  const Fitted q_mean(tangents.q_mean, dim);
  const Fitted q_spread(tangents.q_spread, dim);
  if (!(p_mean.fits && p_spread.fits && q_mean.fits && q_spread.fits)) return kMatrixShape;
  const gausskl_tangents raw{sizeof raw,    0, p_mean.input, p_spread.input, q_mean.input,
                             q_spread.input};
  return differentiate(entry, p, q, upstream, per_term, out, options, &raw);
}

}  // namespace detail

// Defines every shape of result for the divergence `name`:
//
//   name                 One value per pair. A batch of one meets a batch of any count.
//   name_terms           One value per pair and dimension, for diagonal Gaussians.
//   name_sum             The sum of what `name` gives, or NaN if the status is not ok.
//   name_gradient        The gradient of Σ upstream[i]·value[i], or of the sum with no `upstream`.
//   name_terms_gradient  The same with a weight for each term.
//   name_hessian_product, name_terms_hessian_product
//                        Those gradients' derivatives along `tangents`, for diagonal Gaussians.
//   pairwise_name        Every p against every q, as a p.count() × q.count() matrix.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is part of a name.
#define GAUSSKL_DEFINE_PRODUCT(name, per_term)                                                     \
  template <class P, detail::DiagonalPair<P> Q, detail::Input W>                                   \
  Status name(const P& p, const Q& q, W&& upstream, const Tangents<detail::Value<P, Q>>& tangents, \
              const Gradients<detail::Value<P, Q>>& out, const Options& options = {}) noexcept {   \
    return detail::multiply(gausskl_##name, p, q, upstream, per_term, tangents, out, options);     \
  }                                                                                                \
  template <class P, detail::DiagonalPair<P> Q>                                                    \
  Status name(const P& p, const Q& q, const Tangents<detail::Value<P, Q>>& tangents,               \
              const Gradients<detail::Value<P, Q>>& out, const Options& options = {}) noexcept {   \
    return name(p, q, constant(detail::Value<P, Q>{1}), tangents, out, options);                   \
  }
#define GAUSSKL_DEFINE_CALLS(name)                                                                \
  template <class P, detail::Pair<P> Q, detail::Output<detail::Value<P, Q>> Out>                  \
  [[gnu::always_inline]] inline Status name(const P& p, const Q& q, Out&& out,                    \
                                            const Options& options = {}) noexcept {               \
    return detail::values(gausskl_direct_##name, gausskl_##name, p, q, out, options);             \
  }                                                                                               \
  template <class P, detail::DiagonalPair<P> Q, detail::Output<detail::Value<P, Q>> Out>          \
  Status name##_terms(const P& p, const Q& q, Out&& out, const Options& options = {}) noexcept {  \
    return detail::fill(gausskl_##name##_terms, p, q, out, detail::dim_of(p, q), options);        \
  }                                                                                               \
  template <class P, detail::Pair<P> Q>                                                           \
  [[gnu::always_inline]] inline Result<double> name##_sum(const P& p, const Q& q,                 \
                                                          const Options& options = {}) noexcept { \
    return detail::sum(gausskl_direct_##name##_sum, gausskl_##name##_sum, p, q, options);         \
  }                                                                                               \
  template <class P, detail::Pair<P> Q, detail::Input W>                                          \
  Status name##_gradient(const P& p, const Q& q, W&& upstream,                                    \
                         const Gradients<detail::Value<P, Q>>& out,                               \
                         const Options& options = {}) noexcept {                                  \
    return detail::differentiate(gausskl_##name##_gradient, p, q, upstream, false, out, options); \
  }                                                                                               \
  template <class P, detail::Pair<P> Q>                                                           \
  Status name##_gradient(const P& p, const Q& q, const Gradients<detail::Value<P, Q>>& out,       \
                         const Options& options = {}) noexcept {                                  \
    return name##_gradient(p, q, constant(detail::Value<P, Q>{1}), out, options);                 \
  }                                                                                               \
  template <class P, detail::DiagonalPair<P> Q, detail::Input W>                                  \
  Status name##_terms_gradient(const P& p, const Q& q, W&& upstream,                              \
                               const Gradients<detail::Value<P, Q>>& out,                         \
                               const Options& options = {}) noexcept {                            \
    return detail::differentiate(gausskl_##name##_terms_gradient, p, q, upstream, true, out,      \
                                 options);                                                        \
  }                                                                                               \
  template <class P, detail::DiagonalPair<P> Q>                                                   \
  Status name##_terms_gradient(const P& p, const Q& q, const Gradients<detail::Value<P, Q>>& out, \
                               const Options& options = {}) noexcept {                            \
    return name##_gradient(p, q, out, options);                                                   \
  }                                                                                               \
  template <class P, detail::Pair<P> Q, detail::Output<detail::Value<P, Q>> Out>                  \
  Status pairwise_##name(const P& p, const Q& q, Out&& matrix,                                    \
                         const Options& options = {}) noexcept {                                  \
    return detail::fill(gausskl_pairwise_##name, p, q, matrix, q.count(), options);               \
  }                                                                                               \
  GAUSSKL_DEFINE_PRODUCT(name##_hessian_product, false)                                           \
  GAUSSKL_DEFINE_PRODUCT(name##_terms_hessian_product, true)
// NOLINTEND(bugprone-macro-parentheses)

/// KL(p‖q) in nats: kl, kl_terms, kl_sum, kl_gradient, and so on.
GAUSSKL_DEFINE_CALLS(kl)
/// KL(p‖q) + KL(q‖p), not halved: symmetric_kl, symmetric_kl_terms, and so on.
GAUSSKL_DEFINE_CALLS(symmetric_kl)
#undef GAUSSKL_DEFINE_CALLS
#undef GAUSSKL_DEFINE_PRODUCT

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
  const detail::Fitted best(detail::view(values), k);
  const detail::Fitted where(detail::view(indices), k);
  if (!best.fits || !where.fits) return detail::kMatrixShape;
  return detail::call(gausskl_nearest, queries, items, options, static_cast<std::int32_t>(score), k,
                      &best.raw_output, &where.raw_output);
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
    const detail::Fitted out(detail::view(matrix), count());
    return out.fits ? call(gausskl_bank_scores, queries, options, &out.raw_output)
                    : detail::kMatrixShape;
  }

  /// As gausskl::nearest.
  template <class P, detail::OutputFor<P> Values, detail::Output<std::int64_t> Indices>
  Status nearest(const P& queries, std::size_t k, Values&& values, Indices&& indices,
                 const Options& options = {}) const noexcept {
    const detail::Fitted best(detail::view(values), k);
    const detail::Fitted where(detail::view(indices), k);
    if (!best.fits || !where.fits) return detail::kMatrixShape;
    return call(gausskl_bank_nearest, queries, options, k, &best.raw_output, &where.raw_output);
  }

 private:
  template <class P, class Entry, class... Arguments>
  Status call(Entry entry, const P& queries, const Options& options,
              Arguments... arguments) const noexcept {
    if (queries.error() != GAUSSKL_OK) return detail::misuse_of(queries, GAUSSKL_P);
    const gausskl_options raw = detail::raw_options(options);
    gausskl_batch spare;
    return {entry(raw_.get(), queries.raw(spare), arguments..., &raw)};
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
  gausskl_batch spare;
  gausskl_bank* bank = nullptr;
  const Status status{
      gausskl_make_bank(items.raw(spare), static_cast<std::int32_t>(score), &bank, &raw)};
  return {Bank(bank), status};
}

/// "avx512", "avx2", "neon" or "baseline". The environment variable GAUSSKL_ISA caps it.
inline const char* active_isa() noexcept { return gausskl_active_isa(); }

inline const char* version() noexcept { return gausskl_version(); }

}  // namespace gausskl
