// The C entry points that take Gaussians pair by pair.
#include "parallel/paired.h"

#include "api/arguments.h"
#include "api/few_pairs.h"
#include "api/overlap.h"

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

[[gnu::noinline]] Report values(Divergence divergence, Given p, Given q, const gausskl_output* out,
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

[[gnu::noinline]] Report sum(Divergence divergence, Given p, Given q, double* out,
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

}  // namespace

gausskl_status gausskl_kl(Given p, Given q, const gausskl_output* out,
                          const gausskl_options* options) {
  if (out != nullptr && out->count - 1 < kMostShortElements<float> &&
      out->layout == GAUSSKL_PACKED && out->data != nullptr) {
    const auto done_as = [=]<class T>(T) {
      return out->type == kTypeOf<T> && try_few_pairs<T, T>(p, q, out->count, out->data, options);
    };
    if (done_as(float{}) || done_as(double{})) return {};
  }
  return values(Divergence::kKl, p, q, out, options);
}

gausskl_status gausskl_kl_terms(Given p, Given q, const gausskl_output* out,
                                const gausskl_options* options) {
  return terms(Divergence::kKl, p, q, out, options);
}

gausskl_status gausskl_kl_sum(Given p, Given q, double* out, const gausskl_options* options) {
  const bool done = out != nullptr && (try_few_pairs<float, double>(p, q, 1, out, options) ||
                                       try_few_pairs<double, double>(p, q, 1, out, options));
  return done ? Report() : sum(Divergence::kKl, p, q, out, options);
}

gausskl_status gausskl_symmetric_kl(Given p, Given q, const gausskl_output* out,
                                    const gausskl_options* options) {
  return values(Divergence::kSymmetricKl, p, q, out, options);
}

gausskl_status gausskl_symmetric_kl_terms(Given p, Given q, const gausskl_output* out,
                                          const gausskl_options* options) {
  return terms(Divergence::kSymmetricKl, p, q, out, options);
}

gausskl_status gausskl_symmetric_kl_sum(Given p, Given q, double* out,
                                        const gausskl_options* options) {
  return sum(Divergence::kSymmetricKl, p, q, out, options);
}
