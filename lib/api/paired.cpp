// The C entry points that take Gaussians pair by pair.
#include "parallel/paired.h"

#include "api/arguments.h"
#include "api/direct.h"
#include "api/overlap.h"
#include "pairs/values.h"

using namespace gausskl::impl;

namespace {

using Given = const gausskl_batch*;

// Calls body(pairs, options, T{}) on checked arguments.
template <class Body>
Report with_pairs(Divergence divergence, Given p, Given q, const gausskl_options* given_options,
                  Body body) {
  const DefaultFloatMode mode;
  Pairs pairs;
  if (const Fault fault = resolve_pairs(p, q, pairs)) return Report(fault);
  pairs.divergence = divergence;
  gausskl_options options;
  if (const int32_t code = resolve_options(given_options, options)) return Report({code});
  return with_computed_type(pairs.p, [&](auto type) { return body(pairs, options, type); });
}

[[gnu::noinline]] bool values_overlap(const Sink& out, const Pairs& pairs) {
  const Footprint written = footprint_of(out, pairs.count, 1);
  return overlap(written, pairs.p) || overlap(written, pairs.q);
}

// Terms may be written over an input, element for element.
[[gnu::noinline]] bool terms_overlap(const Sink& out, const Pairs& pairs) {
  const Footprint written = footprint_of(out, pairs.count, pairs.dim());
  for (size_t input = 0; input < kInputCount; ++input) {
    const Rows& array = pairs.array(input);
    if (overlap(written, array, pairs.side_of(input).count, pairs.dim()) &&
        !coincide(out, array, pairs.count))
      return true;
  }
  return false;
}

[[gnu::noinline]] Report planned_values(Divergence divergence, Given p, Given q,
                                        const gausskl_output* out,
                                        const gausskl_options* given_options) {
  return with_pairs(
      divergence, p, q, given_options,
      [=]<class T>(const Pairs& pairs, const gausskl_options& options, T) {
        Sink sink;
        if (const int32_t code = resolve_output(out, kTypeOf<T>, pairs.count, {1}, sink))
          return Report({code});
        if (may_overlap(bounds_of(sink, pairs.count, 1), pairs) && values_overlap(sink, pairs))
          return Report({GAUSSKL_OVERLAP});
        return Paired<T>::values(pairs, sink, options);
      });
}

Report terms(Divergence divergence, Given p, Given q, const gausskl_output* out,
             const gausskl_options* given_options) {
  return with_pairs(
      divergence, p, q, given_options,
      [=]<class T>(const Pairs& pairs, const gausskl_options& options, T) {
        if (pairs.is_full()) return Report({GAUSSKL_NOT_DIAGONAL});
        Sink sink;
        if (const int32_t code = resolve_output(out, kTypeOf<T>, pairs.count, {pairs.dim()}, sink))
          return Report({code});
        if (may_overlap(bounds_of(sink, pairs.count, pairs.dim()), pairs) &&
            terms_overlap(sink, pairs))
          return Report({GAUSSKL_OVERLAP});
        return Paired<T>::terms(pairs, sink, options);
      });
}

[[gnu::noinline]] Report planned_sum(Divergence divergence, Given p, Given q, double* out,
                                     const gausskl_options* given_options) {
  if (out == nullptr) return Report({GAUSSKL_NULL_POINTER});
  double total = 0;
  const Report report =
      with_pairs(divergence, p, q, given_options,
                 [&]<class T>(const Pairs& pairs, const gausskl_options& options, T) {
                   return Paired<T>::sum(pairs, total, options);
                 });
  write(report.code == GAUSSKL_OK ? total : kNaN<double>, out);
  return report;
}

// The same calls for a gausskl_pairs.
template <class Planned, class Out>
Report on_this_thread(Planned planned, Divergence divergence, const gausskl_pairs* pairs, Out out) {
  constexpr gausskl_options kOneThread{sizeof kOneThread, 0, 1, {}};
  if (pairs == nullptr) return planned(divergence, nullptr, nullptr, out, nullptr);
  const auto array = [pairs](gausskl_rows rows) {
    return gausskl_array{
        rows.data, pairs->type, GAUSSKL_ROWS, pairs->count, rows.stride, 0, 0, nullptr, 0};
  };
  const gausskl_batch p{
      sizeof p, 0, pairs->p_form, pairs->dim, array(pairs->p_mean), array(pairs->p_spread)};
  const gausskl_batch q{
      sizeof q, 0, pairs->q_form, pairs->dim, array(pairs->q_mean), array(pairs->q_spread)};
  return planned(divergence, &p, &q, out, &kOneThread);
}

[[gnu::noinline]] gausskl_status values_on_this_thread(Divergence divergence,
                                                       const gausskl_pairs* pairs, void* out) {
  const gausskl_output packed =
      pairs == nullptr ? gausskl_output{}
                       : gausskl_output{out, pairs->type, GAUSSKL_PACKED, pairs->count, 0};
  return on_this_thread(planned_values, divergence, pairs, &packed);
}

[[gnu::noinline]] gausskl_status sum_on_this_thread(Divergence divergence,
                                                    const gausskl_pairs* pairs, double* out) {
  return on_this_thread(planned_sum, divergence, pairs, out);
}

// Each of these has a frame of its own, so that one pair does not save the registers that many
// need.
template <Divergence kDivergence, class T, bool kSingle>
[[gnu::noinline]] bool try_values(const gausskl_pairs& pairs, void* out) {
  return try_kernel<kDivergence, kSingle>(pairs, static_cast<T*>(out), true);
}

template <Divergence kDivergence, class T, bool kSingle>
[[gnu::noinline]] bool try_sum(const gausskl_pairs& pairs, double* out) {
  T values[kSingle ? 1 : kMostDirectPairs];
  if (!try_kernel<kDivergence, kSingle>(pairs, values, false)) return false;
  write(total_of_few(values, kSingle ? 1 : pairs.count), out);
  return true;
}

template <class Out>
[[gnu::noinline]] bool in_default_mode(bool (*attempt)(const gausskl_pairs&, Out*),
                                       const gausskl_pairs& pairs, Out* out) {
  const DefaultFloatMode mode;
  return attempt(pairs, out);
}

// Runs the attempt that choose(T{}, single) gives for constants of a call's type and count.
template <class Out, class Choose>
[[gnu::always_inline]] inline bool run_attempt(const gausskl_pairs& pairs, Out* out,
                                               Choose choose) {
  const auto run = [&](auto attempt) __attribute__((always_inline)) {
    if (!DefaultFloatMode::is_set()) [[unlikely]]
      return in_default_mode(attempt, pairs, out);
    return attempt(pairs, out);
  };
  const auto typed = [&](auto type) __attribute__((always_inline)) {
    return pairs.count == 1 ? run(choose(type, std::true_type()))
                            : run(choose(type, std::false_type()));
  };
  if (out == nullptr) [[unlikely]]
    return false;
  if (pairs.type == GAUSSKL_FLOAT32) [[likely]]
    return typed(float{});
  return pairs.type == GAUSSKL_FLOAT64 && typed(double{});
}

template <Divergence kDivergence>
[[gnu::always_inline]] inline bool try_direct(const gausskl_pairs& pairs, void* out) {
  return run_attempt(pairs, out,
                     []<class T>(T, auto single) { return &try_values<kDivergence, T, single>; });
}

template <Divergence kDivergence>
[[gnu::always_inline]] inline bool try_direct_sum(const gausskl_pairs& pairs, double* out) {
  return run_attempt(pairs, out,
                     []<class T>(T, auto single) { return &try_sum<kDivergence, T, single>; });
}

template <Divergence kDivergence>
[[gnu::always_inline]] inline gausskl_status direct_values(const gausskl_pairs* pairs, void* out) {
  if (pairs != nullptr && try_direct<kDivergence>(*pairs, out)) [[likely]]
    return {};
  return values_on_this_thread(kDivergence, pairs, out);
}

template <Divergence kDivergence>
[[gnu::always_inline]] inline gausskl_status direct_sum(const gausskl_pairs* pairs, double* out) {
  if (pairs != nullptr && try_direct_sum<kDivergence>(*pairs, out)) [[likely]]
    return {};
  return sum_on_this_thread(kDivergence, pairs, out);
}

// Whether the structs are this version's, and the options could not fail the call.
[[gnu::always_inline]] inline bool are_ordinary(Given p, Given q, const gausskl_options* options) {
  const auto is_current = [](const auto* given) {
    return given != nullptr && given->size == sizeof *given && given->flags == 0;
  };
  return is_current(p) && is_current(q) &&
         (options == nullptr ||
          (is_current(options) && gausskl::detail::are_sound(options->threads, options->executor)));
}

template <class T>
[[gnu::always_inline]] inline bool describe(Given p, Given q, size_t count, gausskl_pairs& pairs) {
  return gausskl::detail::as_pairs<T>(*p, *q, count, pairs);
}

// False unless the batches make a small call of `count` pairs.
[[gnu::always_inline]] inline bool describe(Given p, Given q, size_t count, int32_t type,
                                            gausskl_pairs& pairs) {
  return type == GAUSSKL_FLOAT32 ? describe<float>(p, q, count, pairs)
                                 : type == GAUSSKL_FLOAT64 && describe<double>(p, q, count, pairs);
}

template <Divergence kDivergence>
[[gnu::always_inline]] inline gausskl_status values(Given p, Given q, const gausskl_output* out,
                                                    const gausskl_options* options) {
  gausskl_pairs pairs;
  if (are_ordinary(p, q, options) && out != nullptr && out->layout == GAUSSKL_PACKED &&
      describe(p, q, out->count, out->type, pairs) && try_direct<kDivergence>(pairs, out->data))
    return {};
  return planned_values(kDivergence, p, q, out, options);
}

template <Divergence kDivergence>
[[gnu::always_inline]] inline gausskl_status sum(Given p, Given q, double* out,
                                                 const gausskl_options* options) {
  gausskl_pairs pairs;
  if (are_ordinary(p, q, options) &&
      describe(p, q, gausskl::detail::likely_count(*p, *q),
               (p->form == GAUSSKL_STANDARD_NORMAL ? q : p)->mean.type, pairs) &&
      try_direct_sum<kDivergence>(pairs, out))
    return {};
  return planned_sum(kDivergence, p, q, out, options);
}

}  // namespace

gausskl_status gausskl_direct_kl(const gausskl_pairs* pairs, void* out) {
  return direct_values<Divergence::kKl>(pairs, out);
}

gausskl_status gausskl_direct_kl_sum(const gausskl_pairs* pairs, double* out) {
  return direct_sum<Divergence::kKl>(pairs, out);
}

gausskl_status gausskl_direct_symmetric_kl(const gausskl_pairs* pairs, void* out) {
  return direct_values<Divergence::kSymmetricKl>(pairs, out);
}

gausskl_status gausskl_direct_symmetric_kl_sum(const gausskl_pairs* pairs, double* out) {
  return direct_sum<Divergence::kSymmetricKl>(pairs, out);
}

gausskl_status gausskl_kl(Given p, Given q, const gausskl_output* out,
                          const gausskl_options* options) {
  return values<Divergence::kKl>(p, q, out, options);
}

gausskl_status gausskl_kl_terms(Given p, Given q, const gausskl_output* out,
                                const gausskl_options* options) {
  return terms(Divergence::kKl, p, q, out, options);
}

gausskl_status gausskl_kl_sum(Given p, Given q, double* out, const gausskl_options* options) {
  return sum<Divergence::kKl>(p, q, out, options);
}

gausskl_status gausskl_symmetric_kl(Given p, Given q, const gausskl_output* out,
                                    const gausskl_options* options) {
  return values<Divergence::kSymmetricKl>(p, q, out, options);
}

gausskl_status gausskl_symmetric_kl_terms(Given p, Given q, const gausskl_output* out,
                                          const gausskl_options* options) {
  return terms(Divergence::kSymmetricKl, p, q, out, options);
}

gausskl_status gausskl_symmetric_kl_sum(Given p, Given q, double* out,
                                        const gausskl_options* options) {
  return sum<Divergence::kSymmetricKl>(p, q, out, options);
}
