// The C entry points for gradients.
#include "parallel/gradient.h"

#include "api/arguments.h"
#include "parallel/team.h"

using namespace gausskl::impl;

namespace {

int32_t resolve_upstream(const gausskl_array* given, GradientJob& job) {
  const int32_t type = job.pairs.p.computed_type();
  job.upstream = {.constant = 1, .type = type};
  if (given == nullptr) return GAUSSKL_OK;
  size_t count = 0;
  if (const int32_t code =
          resolve_rows(*given, job.per_term ? job.pairs.dim() : 1, job.upstream, count))
    return code;
  if ((given->type == GAUSSKL_FLOAT64) != (type == GAUSSKL_FLOAT64)) return GAUSSKL_TYPE_MISMATCH;
  return count == kAnyCount || count == job.pairs.count ? GAUSSKL_OK : GAUSSKL_COUNT_MISMATCH;
}

int32_t resolve_target(const gausskl_output& out, const gausskl_array& input, const Batch& batch,
                       size_t length, size_t pairs, Target& target, Reduction& reduction) {
  if (out.layout == 0) return out.data == nullptr ? GAUSSKL_OK : GAUSSKL_BAD_ENUM;
  if (batch.is_standard) return GAUSSKL_NO_PARAMETERS;
  const bool broadcast = input.layout >= GAUSSKL_SHARED || batch.count != pairs;
  reduction = input.layout == GAUSSKL_CONSTANT ? Reduction::kOverEverything
              : broadcast                      ? Reduction::kOverPairs
                                               : Reduction::kNone;
  target.length = length;
  return resolve_output(&out, batch.computed_type(), broadcast ? 1 : pairs,
                        reduction == Reduction::kOverEverything ? 1 : length, target.rows);
}

Report differentiate(const gausskl_batch* p, const gausskl_batch* q, const gausskl_array* upstream,
                     bool per_term, const gausskl_gradients* out, const gausskl_options* options) {
  const DefaultFloatMode mode;
  GradientJob job;
  job.per_term = per_term;
  if (const Fault fault = resolve_pairs(p, q, job.pairs)) return Report(fault);
  if (per_term && job.pairs.is_full()) return Report({GAUSSKL_NOT_DIAGONAL});
  if (out == nullptr) return Report({GAUSSKL_NULL_POINTER});
  if (!is_well_formed(*out)) return Report({GAUSSKL_BAD_STRUCT});
  if (const int32_t code = resolve_upstream(upstream, job)) return Report({code});
  if (const int32_t code = resolve_options(options)) return Report({code});

  const std::array outputs{&out->p_mean, &out->p_spread, &out->q_mean, &out->q_spread};
  const std::array inputs{&p->mean, &p->spread, &q->mean, &q->spread};
  std::array<Reduction, kInputCount> reductions{};
  for (size_t i = 0; i < kInputCount; ++i) {
    const bool of_p = i < kInMeanQ;
    const Batch& batch = of_p ? job.pairs.p : job.pairs.q;
    const size_t length = i == kInMeanP || i == kInMeanQ ? batch.dim : batch.spread_length();
    if (const int32_t code = resolve_target(*outputs[i], *inputs[i], batch, length, job.pairs.count,
                                            job.targets[i], reductions[i])) {
      return Report({code, of_p ? GAUSSKL_P : GAUSSKL_Q});
    }
  }
  return with_computed_type(job.pairs.p,
                            [&]<class T>(T) { return gradient<T>(job, reductions, *options); });
}

}  // namespace

gausskl_status gausskl_kl_gradient(const gausskl_batch* p, const gausskl_batch* q,
                                   const gausskl_array* upstream, const gausskl_gradients* out,
                                   const gausskl_options* options) {
  return differentiate(p, q, upstream, false, out, options);
}

gausskl_status gausskl_kl_terms_gradient(const gausskl_batch* p, const gausskl_batch* q,
                                         const gausskl_array* upstream,
                                         const gausskl_gradients* out,
                                         const gausskl_options* options) {
  return differentiate(p, q, upstream, true, out, options);
}
