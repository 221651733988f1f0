// The C entry points that take Gaussians pair by pair.
#include "parallel/paired.h"

#include "api/arguments.h"
#include "api/few_pairs.h"

using namespace gausskl::impl;

namespace {

enum class Want : uint8_t { kValues, kSymmetricValues, kTerms };

[[gnu::noinline]] Report fill(Want want, const gausskl_batch* p, const gausskl_batch* q,
                              const gausskl_output* out, const gausskl_options* options) {
  const DefaultFloatMode mode;
  Pairs pairs;
  if (const Fault fault = resolve_pairs(p, q, pairs)) return Report(fault);
  pairs.symmetric = want == Want::kSymmetricValues;
  const bool terms = want == Want::kTerms;
  if (terms && pairs.is_full()) return Report({GAUSSKL_NOT_DIAGONAL});
  Sink sink;
  if (const int32_t code = resolve_output(out, pairs.p.computed_type(), pairs.count,
                                          terms ? pairs.dim() : 1, sink)) {
    return Report({code});
  }
  if (const int32_t code = resolve_options(options)) return Report({code});
  return with_computed_type(pairs.p, [&]<class T>(T) {
    return terms ? Paired<T>::terms(pairs, sink, *options)
                 : Paired<T>::values(pairs, sink, *options);
  });
}

[[gnu::noinline]] Report add_up(const gausskl_batch* p, const gausskl_batch* q, double* sum,
                                const gausskl_options* options) {
  const DefaultFloatMode mode;
  Pairs pairs;
  Fault fault = resolve_pairs(p, q, pairs);
  if (!fault) fault = {resolve_options(options)};
  double total = 0;
  const Report report = fault ? Report(fault) : with_computed_type(pairs.p, [&]<class T>(T) {
    return Paired<T>::sum(pairs, total, *options);
  });
  write(report.code == GAUSSKL_OK ? total : kNaN<double>, sum);
  return report;
}

}  // namespace

gausskl_status gausskl_kl(const gausskl_batch* p, const gausskl_batch* q, const gausskl_output* out,
                          const gausskl_options* options) {
  if (out != nullptr && out->count - 1 < kFewPairs && out->layout == GAUSSKL_PACKED &&
      out->data != nullptr) {
    const auto done_as = [=]<class T>(T) {
      return out->type == kTypeOf<T> && try_few_pairs<T, T>(p, q, out->count, out->data, options);
    };
    if (done_as(float{}) || done_as(double{})) return {};
  }
  return fill(Want::kValues, p, q, out, options);
}

gausskl_status gausskl_symmetric_kl(const gausskl_batch* p, const gausskl_batch* q,
                                    const gausskl_output* out, const gausskl_options* options) {
  return fill(Want::kSymmetricValues, p, q, out, options);
}

gausskl_status gausskl_kl_terms(const gausskl_batch* p, const gausskl_batch* q,
                                const gausskl_output* out, const gausskl_options* options) {
  return fill(Want::kTerms, p, q, out, options);
}

gausskl_status gausskl_kl_sum(const gausskl_batch* p, const gausskl_batch* q, double* sum,
                              const gausskl_options* options) {
  if (sum == nullptr) return Report({GAUSSKL_NULL_POINTER});
  const bool done = try_few_pairs<float, double>(p, q, 1, sum, options) ||
                    try_few_pairs<double, double>(p, q, 1, sum, options);
  return done ? Report() : add_up(p, q, sum, options);
}
