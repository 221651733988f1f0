// The C entry points that score every query against every item.
#include "parallel/scoring.h"

#include <optional>

#include "api/arguments.h"
#include "api/overlap.h"
#include "parallel/bank.h"

using namespace gausskl::impl;

struct gausskl_bank : Bank {};

namespace {

std::optional<Score> resolve_score(int32_t score) {
  if (score == GAUSSKL_QUERY_TO_ITEM) return Score{Divergence::kKl, Argument::kP};
  if (score == GAUSSKL_ITEM_TO_QUERY) return Score{Divergence::kKl, Argument::kQ};
  if (score == GAUSSKL_SYMMETRIC) return Score{Divergence::kSymmetricKl, Argument::kP};
  return std::nullopt;
}

Fault resolve_all_pairs(const gausskl_batch* queries, const gausskl_batch* items, int32_t score,
                        AllPairs& out) {
  if (const Fault fault = resolve_operands(queries, items, out.queries, out.items)) return fault;
  const std::optional<Score> known = resolve_score(score);
  if (!known) return {GAUSSKL_BAD_ENUM};
  out.score = *known;
  return {};
}

Fault resolve_all_pairs(const gausskl_batch* queries, const gausskl_bank* bank, AllPairs& out) {
  if (bank == nullptr) return {GAUSSKL_NULL_POINTER, GAUSSKL_Q};
  if (const int32_t code = resolve_batch(queries, out.queries)) return {code, GAUSSKL_P};
  out.items = bank->items();
  out.score = bank->score();
  return check_compatible(out.queries, out.items);
}

// An output with `length` results for each query, which may share no memory with an input.
struct Output {
  Fault resolve(const gausskl_output* given, int32_t type, const AllPairs& pairs, size_t length) {
    if (const int32_t code = resolve_output(given, type, pairs.queries.count, {length}, sink))
      return {code};
    footprint = footprint_of(sink, pairs.queries.count, length);
    if (overlap(footprint, pairs.queries)) return {GAUSSKL_OVERLAP, GAUSSKL_P};
    if (overlap(footprint, pairs.items)) return {GAUSSKL_OVERLAP, GAUSSKL_Q};
    return {};
  }

  Sink sink;
  Footprint footprint;
};

Report scores(const AllPairs& pairs, const Bank* bank, const gausskl_output* given_out,
              const gausskl_options* given_options) {
  Output out;
  gausskl_options options;
  if (const Fault fault =
          out.resolve(given_out, pairs.items.computed_type(), pairs, pairs.items.count))
    return Report(fault);
  if (const int32_t code = resolve_options(given_options, options)) return Report({code});
  return score_all_pairs(pairs, bank, out.sink, options);
}

Report pairwise(const gausskl_batch* p, const gausskl_batch* q, int32_t score,
                const gausskl_output* out, const gausskl_options* options) {
  const DefaultFloatMode mode;
  AllPairs pairs;
  if (const Fault fault = resolve_all_pairs(p, q, score, pairs)) return Report(fault);
  return scores(pairs, nullptr, out, options);
}

Report nearest(const AllPairs& pairs, const Bank* bank, size_t k,
               const gausskl_output* given_values, const gausskl_output* given_indices,
               const gausskl_options* given_options) {
  Output values;
  Output indices;
  gausskl_options options;
  if (const Fault fault = values.resolve(given_values, pairs.items.computed_type(), pairs, k))
    return Report(fault);
  if (const Fault fault = indices.resolve(given_indices, GAUSSKL_INT64, pairs, k))
    return Report(fault);
  if (overlap(values.footprint, indices.footprint)) return Report({GAUSSKL_OVERLAP});
  if (const int32_t code = resolve_options(given_options, options)) return Report({code});
  return find_nearest(pairs, bank, k, values.sink, indices.sink, options);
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
  AllPairs pairs;
  if (const Fault fault = resolve_all_pairs(queries, items, score, pairs)) return Report(fault);
  return nearest(pairs, nullptr, k, values, indices, options);
}

gausskl_status gausskl_make_bank(const gausskl_batch* items, int32_t score, gausskl_bank** bank,
                                 const gausskl_options* given_options) {
  if (bank == nullptr) return Report({GAUSSKL_NULL_POINTER});
  *bank = nullptr;
  const DefaultFloatMode mode;
  Batch source;
  gausskl_options options;
  if (const int32_t code = resolve_batch(items, source)) return Report({code, GAUSSKL_Q});
  if (source.is_standard) return Report({GAUSSKL_BAD_DIM});
  const std::optional<Score> known = resolve_score(score);
  if (!known) return Report({GAUSSKL_BAD_ENUM});
  if (const int32_t code = resolve_options(given_options, options)) return Report({code});
  std::unique_ptr<gausskl_bank> made(new (std::nothrow) gausskl_bank);
  const Report report =
      made != nullptr ? build_bank(source, *known, options, *made) : Report::out_of_memory();
  if (report.code == GAUSSKL_OK) *bank = made.release();
  return report;
}

void gausskl_free_bank(gausskl_bank* bank) { delete bank; }

size_t gausskl_bank_count(const gausskl_bank* bank) {
  return bank != nullptr ? bank->items().count : 0;
}

gausskl_status gausskl_bank_scores(const gausskl_bank* bank, const gausskl_batch* queries,
                                   const gausskl_output* out, const gausskl_options* options) {
  const DefaultFloatMode mode;
  AllPairs pairs;
  if (const Fault fault = resolve_all_pairs(queries, bank, pairs)) return Report(fault);
  return scores(pairs, bank, out, options);
}

gausskl_status gausskl_bank_nearest(const gausskl_bank* bank, const gausskl_batch* queries,
                                    size_t k, const gausskl_output* values,
                                    const gausskl_output* indices, const gausskl_options* options) {
  const DefaultFloatMode mode;
  AllPairs pairs;
  if (const Fault fault = resolve_all_pairs(queries, bank, pairs)) return Report(fault);
  return nearest(pairs, bank, k, values, indices, options);
}
