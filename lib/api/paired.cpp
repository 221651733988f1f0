// The C entry points that take Gaussians pair by pair.
#include "parallel/paired.h"

#include "api/arguments.h"
#include "api/direct.h"
#include "api/overlap.h"
#include "core/buffer.h"
#include "diagonal/kernels.h"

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

[[gnu::noinline]] Report planned_values(Divergence divergence, Given p, Given q,
                                        const gausskl_output* out,
                                        const gausskl_options* given_options) {
  return with_pairs(
      divergence, p, q, given_options,
      [=]<class T>(const Pairs& pairs, const gausskl_options& options, T) {
        Sink sink;
        if (const int32_t code = resolve_output(out, kTypeOf<T>, pairs.count, {1}, sink))
          return Report({code});
        const Footprint written = footprint_of(sink, pairs.count, 1);
        if (overlap(written, pairs.p) || overlap(written, pairs.q))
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
        const Footprint written = footprint_of(sink, pairs.count, pairs.dim());
        for (size_t input = 0; input < kInputCount; ++input) {
          const Rows& array = pairs.array(input);
          if (overlap(written, array, pairs.side_of(input).count, pairs.dim()) &&
              !coincide(sink, array, pairs.count)) {
            return Report({GAUSSKL_OVERLAP});
          }
        }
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

template <Divergence kDivergence, class T>
[[gnu::always_inline]] inline bool try_sum(const gausskl_pairs& pairs, double* out) {
  alignas(kCacheLine) T values[kMostDirectPairs];
  if (!try_direct<kDivergence>(pairs, values)) return false;
  const DefaultFloatMode mode;
  write(pairs.count == 1 ? double{values[0]} : DiagonalKernels<T>::total(values, pairs.count), out);
  return true;
}

template <Divergence kDivergence>
[[gnu::always_inline]] inline gausskl_status direct_values(const gausskl_pairs* pairs, void* out) {
  if (pairs != nullptr && out != nullptr) [[likely]] {
    if (pairs->type == GAUSSKL_FLOAT32
            ? try_direct<kDivergence>(*pairs, static_cast<float*>(out))
            : pairs->type == GAUSSKL_FLOAT64 &&
                  try_direct<kDivergence>(*pairs, static_cast<double*>(out))) [[likely]]
      return {};
  }
  return values_on_this_thread(kDivergence, pairs, out);
}

template <Divergence kDivergence>
[[gnu::always_inline]] inline gausskl_status direct_sum(const gausskl_pairs* pairs, double* out) {
  if (pairs != nullptr && out != nullptr) [[likely]] {
    if (pairs->type == GAUSSKL_FLOAT32 ? try_sum<kDivergence, float>(*pairs, out)
                                       : pairs->type == GAUSSKL_FLOAT64 &&
                                             try_sum<kDivergence, double>(*pairs, out)) [[likely]]
      return {};
  }
  return on_this_thread(planned_sum, kDivergence, pairs, out);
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

// Calls direct(pairs) if the batches can be given so, and else planned().
template <class Direct, class Planned>
[[gnu::always_inline]] inline gausskl_status route(Given p, Given q, size_t count, int32_t type,
                                                   Direct direct, Planned planned) {
  using gausskl::detail::as_pairs;
  gausskl_pairs pairs;
  const bool is_direct = type == GAUSSKL_FLOAT32
                             ? as_pairs<float>(*p, *q, count, pairs)
                             : type == GAUSSKL_FLOAT64 && as_pairs<double>(*p, *q, count, pairs);
  return is_direct ? direct(&pairs) : planned();
}

gausskl_status values(Divergence divergence, decltype(gausskl_direct_kl) direct, Given p, Given q,
                      const gausskl_output* out, const gausskl_options* options) {
  const auto planned = [=]() -> gausskl_status {
    return planned_values(divergence, p, q, out, options);
  };
  if (!are_ordinary(p, q, options) || out == nullptr || out->layout != GAUSSKL_PACKED)
    return planned();
  return route(
      p, q, out->count, out->type,
      [=](const gausskl_pairs* pairs) { return direct(pairs, out->data); }, planned);
}

gausskl_status sum(Divergence divergence, decltype(gausskl_direct_kl_sum) direct, Given p, Given q,
                   double* out, const gausskl_options* options) {
  const auto planned = [=]() -> gausskl_status {
    return planned_sum(divergence, p, q, out, options);
  };
  if (!are_ordinary(p, q, options)) return planned();
  const int32_t type = (p->form == GAUSSKL_STANDARD_NORMAL ? q : p)->mean.type;
  return route(
      p, q, gausskl::detail::likely_count(*p, *q), type,
      [=](const gausskl_pairs* pairs) { return direct(pairs, out); }, planned);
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
  return values(Divergence::kKl, gausskl_direct_kl, p, q, out, options);
}

gausskl_status gausskl_kl_terms(Given p, Given q, const gausskl_output* out,
                                const gausskl_options* options) {
  return terms(Divergence::kKl, p, q, out, options);
}

gausskl_status gausskl_kl_sum(Given p, Given q, double* out, const gausskl_options* options) {
  return sum(Divergence::kKl, gausskl_direct_kl_sum, p, q, out, options);
}

gausskl_status gausskl_symmetric_kl(Given p, Given q, const gausskl_output* out,
                                    const gausskl_options* options) {
  return values(Divergence::kSymmetricKl, gausskl_direct_symmetric_kl, p, q, out, options);
}

gausskl_status gausskl_symmetric_kl_terms(Given p, Given q, const gausskl_output* out,
                                          const gausskl_options* options) {
  return terms(Divergence::kSymmetricKl, p, q, out, options);
}

gausskl_status gausskl_symmetric_kl_sum(Given p, Given q, double* out,
                                        const gausskl_options* options) {
  return sum(Divergence::kSymmetricKl, gausskl_direct_symmetric_kl_sum, p, q, out, options);
}
