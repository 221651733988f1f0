#include "paired.h"

#include "pairs.h"

namespace gausskl::python {
namespace {

nb::object terms_of(const Divergence& divergence, Pairs& pairs, int threads, bool raises) {
  pairs.follow_memory();
  OutputArgument terms;
  pairs.run(true, raises, [&](bool) {
    const gausskl_output out = terms.bind_values(pairs.grid, pairs.format.type, pairs.inputs());
    return pairs.compute(divergence.terms, threads, &out);
  });
  return pairs.transposed_back(terms.array, pairs.format.row.rank());
}

}  // namespace

nb::object paired_values(const Divergence& divergence, nb::handle p, nb::handle q, int threads,
                         bool raises) {
  Pairs pairs(p, q);
  if (pairs.format.elementwise) return terms_of(divergence, pairs, threads, raises);
  pairs.follow_memory();
  OutputArgument values;
  const gausskl_output out = values.bind_values({pairs.batch, {}}, pairs.format.type);
  pairs.run(false, raises, [&](bool) { return pairs.compute(divergence.values, threads, &out); });
  // The values are few beside the inputs, so they come in C's order as a reduction's do in PyTorch.
  return pairs.order.rank() == 0 ? values.array
                                 : pairs.transposed_back(values.array, 0).attr("copy")();
}

nb::object paired_terms(const Divergence& divergence, nb::handle p, nb::handle q, int threads,
                        bool raises) {
  Pairs pairs(p, q);
  if (pairs.p.kind == Kind::kFull || pairs.q.kind == Kind::kFull)
    throw nb::value_error(gausskl_message(GAUSSKL_NOT_DIAGONAL));
  return terms_of(divergence, pairs, threads, raises);
}

double paired_sum(const Divergence& divergence, nb::handle p, nb::handle q, int threads,
                  bool raises) {
  Pairs pairs(p, q);
  double sum = 0;
  pairs.run(false, raises, [&](bool) { return pairs.compute(divergence.sum, threads, &sum); });
  return sum;
}

}  // namespace gausskl::python
