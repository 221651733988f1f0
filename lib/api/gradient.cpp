// The C entry points for gradients and Hessian-vector products.
#include "parallel/gradient.h"

#include "api/arguments.h"
#include "api/overlap.h"
#include "gradient/strided_sums.h"
#include "parallel/team.h"

using namespace gausskl::impl;

namespace {

int32_t resolve_upstream(const gausskl_array* given, GradientJob& job) {
  const int32_t type = job.pairs.p.computed_type();
  if (given == nullptr) {
    job.upstream = {.constant = 1, .type = type};
    return GAUSSKL_OK;
  }
  size_t count = 0;
  if (const int32_t code =
          resolve_rows(*given, {job.per_term ? job.pairs.dim() : 1}, job.upstream, count))
    return code;
  if (given->type == GAUSSKL_FLOAT64 && type != GAUSSKL_FLOAT64) return GAUSSKL_TYPE_MISMATCH;
  return count == kAnyCount || count == job.pairs.count ? GAUSSKL_OK : GAUSSKL_COUNT_MISMATCH;
}

[[gnu::always_inline]] inline int32_t resolve_target(const gausskl_output& out,
                                                     const gausskl_array& input, const Batch& batch,
                                                     RowShape shape, size_t pairs, Target& target,
                                                     Reduction& reduction) {
  if (out.layout == 0) return out.data == nullptr ? GAUSSKL_OK : GAUSSKL_BAD_ENUM;
  if (batch.is_standard) return GAUSSKL_NO_PARAMETERS;
  const bool broadcast = is_broadcast(input) || batch.count != pairs;
  const bool is_number = input.layout == GAUSSKL_CONSTANT;
  target.length = shape.size();
  const Sink& sink = target.rows;
  if (const int32_t code = resolve_output(&out, batch.computed_type(), broadcast ? 1 : pairs,
                                          is_number ? RowShape{1} : shape, target.rows, true))
    return code;
  if (broadcast || (sink.is_fixed() && pairs > 1)) {
    reduction =
        is_number || repeats_elements(sink) ? Reduction::kOverEverything : Reduction::kOverPairs;
  } else if (pairs != 0 && (repeats_rows(sink) || repeats_elements(sink))) {
    reduction = Reduction::kByStrides;
  }
  return GAUSSKL_OK;
}

using Tangents = std::array<Rows, kInputCount>;

Fault resolve_tangents(const gausskl_tangents* given, const Pairs& pairs, Tangents& out) {
  if (given == nullptr) return {GAUSSKL_NULL_POINTER};
  gausskl_tangents spare;
  given = as_current(*given, spare);
  if (given == nullptr) return {GAUSSKL_BAD_STRUCT};
  const auto resolve = [&](const gausskl_array& array, const Batch& batch, Rows& rows) -> int32_t {
    if (array.layout == 0) {
      rows = {.constant = 0, .type = batch.computed_type()};
      return array.data == nullptr ? GAUSSKL_OK : GAUSSKL_BAD_ENUM;
    }
    if (batch.is_standard) return GAUSSKL_NO_PARAMETERS;
    size_t count = 0;
    if (const int32_t code = resolve_rows(array, {batch.dim}, rows, count)) return code;
    if (array.type == GAUSSKL_FLOAT64 && !batch.in_double) return GAUSSKL_TYPE_MISMATCH;
    if (count == kAnyCount || count == pairs.count) return GAUSSKL_OK;
    if (count != batch.count) return GAUSSKL_COUNT_MISMATCH;
    rows.fix_at(0);
    return GAUSSKL_OK;
  };
  const std::array arrays{&given->p_mean, &given->p_spread, &given->q_mean, &given->q_spread};
  for (size_t i = 0; i < kInputCount; ++i) {
    if (const int32_t code = resolve(*arrays[i], pairs.side_of(i), out[i]))
      return {code, pairs.operand_of(i)};
  }
  return {};
}

// The shape of each output. One that is not wanted has no rows.
struct Extent {
  size_t rows = 0;
  size_t length = 0;
};
using Extents = std::array<Extent, kInputCount>;

// A quick test, which is false for the usual arrays.
bool outputs_may_overlap(const GradientJob& job, const Extents& extents) {
  const Pairs& pairs = job.pairs;
  std::array<Bounds, 2 * kInputCount + 1> arrays{
      bounds_of(pairs.p.mean, pairs.p.count, pairs.dim()),
      bounds_of(pairs.p.spread, pairs.p.count, pairs.p.spread_length()),
      bounds_of(pairs.q.mean, pairs.q.count, pairs.dim()),
      bounds_of(pairs.q.spread, pairs.q.count, pairs.q.spread_length()),
      bounds_of(job.upstream, pairs.count, job.per_term ? pairs.dim() : 1)};
  bool gathers = job.upstream.indices != nullptr;
  for (size_t input = 0; input < kInputCount; ++input)
    gathers |= pairs.array(input).indices != nullptr;
  const auto meets_any_indices = [&](Bounds out) {
    bool meets = meets_indices(out, job.upstream, pairs.count);
    for (size_t input = 0; input < kInputCount; ++input)
      meets |= meets_indices(out, pairs.array(input), pairs.side_of(input).count);
    return meets;
  };
#pragma GCC unroll 4
  for (size_t i = 0; i < kInputCount; ++i) {
    if (extents[i].rows == 0) continue;
    const size_t own = kInputCount + 1 + i;
    arrays[own] = bounds_of(job.targets[i].rows, extents[i].rows, extents[i].length);
    if (gathers && meets_any_indices(arrays[own])) [[unlikely]]
      return true;
#pragma GCC unroll 8
    for (size_t other = 0; other < own; ++other) {
      if (arrays[own].meets(arrays[other])) [[unlikely]]
        return true;
    }
  }
  return false;
}

[[gnu::noinline]] bool outputs_overlap(const GradientJob& job, const Extents& extents) {
  std::array<Footprint, kInputCount> written;
  for (size_t i = 0; i < kInputCount; ++i) {
    written[i] = footprint_of(job.targets[i].rows, extents[i].rows, extents[i].length);
    const auto meets = [&](const auto& other) { return overlap(written[i], other); };
    for (size_t input = 0; job.tangents != nullptr && input < kInputCount; ++input) {
      if (overlap(written[i], (*job.tangents)[input], job.pairs.count, job.pairs.dim()))
        return true;
    }
    if (meets(job.pairs.p) || meets(job.pairs.q) ||
        std::any_of(written.begin(), written.begin() + i, meets) ||
        overlap(written[i], job.upstream, job.pairs.count, job.per_term ? job.pairs.dim() : 1)) {
      return true;
    }
  }
  return false;
}

// The arguments that every entry point has.
struct Call {
  Divergence divergence;
  bool per_term;
  const gausskl_batch* p;
  const gausskl_batch* q;
  const gausskl_array* upstream;
  const gausskl_gradients* out;
  const gausskl_options* options;
};

// With `tangents`, which it fills from `given_tangents`, it multiplies by the Hessian.
Report differentiate(const Call& call, const gausskl_tangents* given_tangents = nullptr,
                     Tangents* tangents = nullptr) {
  auto [divergence, per_term, p, q, upstream, out, given_options] = call;
  const DefaultFloatMode mode;
  GradientJob job;
  job.per_term = per_term;
  job.tangents = tangents;
  job.pairs.divergence = divergence;
  if (const Fault fault = resolve_pairs(p, q, job.pairs)) return Report(fault);
  if ((per_term || tangents != nullptr) && job.pairs.is_full())
    return Report({GAUSSKL_NOT_DIAGONAL});
  if (tangents != nullptr) {
    if (const Fault fault = resolve_tangents(given_tangents, job.pairs, *tangents))
      return Report(fault);
  }
  if (out == nullptr) return Report({GAUSSKL_NULL_POINTER});
  gausskl_gradients spare;
  out = as_current(*out, spare);
  if (out == nullptr) return Report({GAUSSKL_BAD_STRUCT});
  if (const int32_t code = resolve_upstream(upstream, job)) return Report({code});
  gausskl_options options;
  if (const int32_t code = resolve_options(given_options, options)) return Report({code});

  const std::array outputs{&out->p_mean, &out->p_spread, &out->q_mean, &out->q_spread};
  const std::array inputs{&p->mean, &p->spread, &q->mean, &q->spread};
  std::array<Reduction, kInputCount> reductions{};
  Extents extents;
#pragma GCC unroll 4
  for (size_t i = 0; i < kInputCount; ++i) {
    const Batch& batch = job.pairs.side_of(i);
    const RowShape shape = Pairs::is_mean(i) ? RowShape{batch.dim} : spread_shape(batch);
    if (const int32_t code = resolve_target(*outputs[i], *inputs[i], batch, shape, job.pairs.count,
                                            job.targets[i], reductions[i])) {
      return Report({code, job.pairs.operand_of(i)});
    }
    if (!job.targets[i].wanted()) continue;
    extents[i] = {is_into_one_row(reductions[i]) ? 1 : job.pairs.count,
                  reductions[i] == Reduction::kOverEverything ? 1 : shape.size()};
  }
  if ((tangents != nullptr || outputs_may_overlap(job, extents)) && outputs_overlap(job, extents))
    return Report({GAUSSKL_OVERLAP});
  return with_computed_type(job.pairs.p,
                            [&]<class T>(T) { return gradient<T>(job, reductions, options); });
}

Report multiply(const Call& call, const gausskl_tangents* given) {
  Tangents tangents;
  return differentiate(call, given, &tangents);
}

}  // namespace

#define GAUSSKL_DEFINE_DERIVATIVES(name, divergence, per_term)                       \
  gausskl_status gausskl_##name##_gradient(                                          \
      const gausskl_batch* p, const gausskl_batch* q, const gausskl_array* upstream, \
      const gausskl_gradients* out, const gausskl_options* options) {                \
    return differentiate({divergence, per_term, p, q, upstream, out, options});      \
  }                                                                                  \
  gausskl_status gausskl_##name##_hessian_product(                                   \
      const gausskl_batch* p, const gausskl_batch* q, const gausskl_array* upstream, \
      const gausskl_tangents* tangents, const gausskl_gradients* out,                \
      const gausskl_options* options) {                                              \
    return multiply({divergence, per_term, p, q, upstream, out, options}, tangents); \
  }

GAUSSKL_DEFINE_DERIVATIVES(kl, Divergence::kKl, false)
GAUSSKL_DEFINE_DERIVATIVES(kl_terms, Divergence::kKl, true)
GAUSSKL_DEFINE_DERIVATIVES(symmetric_kl, Divergence::kSymmetricKl, false)
GAUSSKL_DEFINE_DERIVATIVES(symmetric_kl_terms, Divergence::kSymmetricKl, true)
