// The C entry points that score every query against every item.
#include "parallel/scoring.h"

#include "api/arguments.h"
#include "parallel/bank.h"

using namespace gausskl::impl;

namespace {

int32_t check_score(int32_t score) {
  return score >= GAUSSKL_QUERY_TO_ITEM && score <= GAUSSKL_SYMMETRIC ? GAUSSKL_OK
                                                                      : GAUSSKL_BAD_ENUM;
}

Fault resolve_queries(const gausskl_bank* bank, const gausskl_batch* given, Batch& queries,
                      Batch& items) {
  if (bank == nullptr) return {GAUSSKL_NULL_POINTER, GAUSSKL_Q};
  if (const int32_t code = resolve_batch(given, queries)) return {code, GAUSSKL_P};
  items = bank->items;
  if (queries.in_double && !items.in_double) return {GAUSSKL_TYPE_MISMATCH};
  return check_compatible(queries, items);
}

Report scores(const Batch& queries, const Batch& items, int32_t score, const gausskl_output* out,
              const gausskl_options* given_options) {
  gausskl_options options;
  Sink sink;
  int32_t code = resolve_output(out, queries.computed_type(), queries.count, {items.count}, sink);
  if (code == GAUSSKL_OK) code = resolve_options(given_options, options);
  if (code != GAUSSKL_OK) return Report({code});
  return with_computed_type(
      queries, [&]<class T>(T) { return Scored<T>::scores(queries, items, score, sink, options); });
}

Report pairwise(const gausskl_batch* p, const gausskl_batch* q, int32_t score,
                const gausskl_output* out, const gausskl_options* options) {
  const DefaultFloatMode mode;
  Batch queries;
  Batch items;
  if (const Fault fault = resolve_operands(p, q, queries, items)) return Report(fault);
  return scores(queries, items, score, out, options);
}

Report nearest(const Batch& queries, const Batch& items, int32_t score, const Codes* stored,
               size_t k, const gausskl_output* values, const gausskl_output* indices,
               const gausskl_options* given_options) {
  gausskl_options options;
  Sink value_sink;
  Sink index_sink;
  int32_t code = check_score(score);
  if (code == GAUSSKL_OK)
    code = resolve_output(values, queries.computed_type(), queries.count, {k}, value_sink);
  if (code == GAUSSKL_OK)
    code = resolve_output(indices, GAUSSKL_INT64, queries.count, {k}, index_sink);
  if (code == GAUSSKL_OK) code = resolve_options(given_options, options);
  if (code != GAUSSKL_OK) return Report({code});
  return with_computed_type(queries, [&]<class T>(T) {
    return Scored<T>::nearest(queries, items, score, stored, k, value_sink, index_sink, options);
  });
}

}  // namespace

gausskl_status gausskl_pairwise_kl(const gausskl_batch* p, const gausskl_batch* q,
                                   const gausskl_output* out, const gausskl_options* options) {
  return pairwise(p, q, GAUSSKL_QUERY_TO_ITEM, out, options);
}

gausskl_status gausskl_pairwise_symmetric_kl(const gausskl_batch* p, const gausskl_batch* q,
                                             const gausskl_output* out,
                                             const gausskl_options* options) {
  return pairwise(p, q, GAUSSKL_SYMMETRIC, out, options);
}

gausskl_status gausskl_nearest(const gausskl_batch* queries, const gausskl_batch* items,
                               int32_t score, size_t k, const gausskl_output* values,
                               const gausskl_output* indices, const gausskl_options* options) {
  const DefaultFloatMode mode;
  Batch p;
  Batch q;
  if (const Fault fault = resolve_operands(queries, items, p, q)) return Report(fault);
  return nearest(p, q, score, nullptr, k, values, indices, options);
}

gausskl_status gausskl_make_bank(const gausskl_batch* items, int32_t score, gausskl_bank** bank,
                                 const gausskl_options* given_options) {
  gausskl_options options;
  if (bank == nullptr) return Report({GAUSSKL_NULL_POINTER});
  *bank = nullptr;
  const DefaultFloatMode mode;
  Batch source;
  if (const int32_t code = resolve_batch(items, source)) return Report({code, GAUSSKL_Q});
  int32_t code = source.is_standard ? GAUSSKL_BAD_DIM : check_score(score);
  if (code == GAUSSKL_OK) code = resolve_options(given_options, options);
  if (code != GAUSSKL_OK) return Report({code});
  std::unique_ptr<gausskl_bank> made(new (std::nothrow) gausskl_bank);
  const Report report =
      made != nullptr ? made->build(source, score, options) : Report::out_of_memory();
  if (report.code == GAUSSKL_OK) *bank = made.release();
  return report;
}

void gausskl_free_bank(gausskl_bank* bank) { delete bank; }

size_t gausskl_bank_count(const gausskl_bank* bank) {
  return bank != nullptr ? bank->items.count : 0;
}

gausskl_status gausskl_bank_scores(const gausskl_bank* bank, const gausskl_batch* queries,
                                   const gausskl_output* out, const gausskl_options* options) {
  const DefaultFloatMode mode;
  Batch p;
  Batch q;
  if (const Fault fault = resolve_queries(bank, queries, p, q)) return Report(fault);
  return scores(p, q, bank->score, out, options);
}

gausskl_status gausskl_bank_nearest(const gausskl_bank* bank, const gausskl_batch* queries,
                                    size_t k, const gausskl_output* values,
                                    const gausskl_output* indices, const gausskl_options* options) {
  const DefaultFloatMode mode;
  Batch p;
  Batch q;
  if (const Fault fault = resolve_queries(bank, queries, p, q)) return Report(fault);
  return nearest(p, q, bank->score, &bank->codes, k, values, indices, options);
}
