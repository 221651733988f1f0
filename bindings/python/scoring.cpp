#include "scoring.h"

namespace gausskl::python {

nb::object pairwise(const Divergence& divergence, nb::handle given_p, nb::handle given_q,
                    int threads, bool raises) {
  Operand p(given_p, kP);
  Operand q(given_q, kQ);
  const RowFormat format(p, q);
  const Shape rows = batch_shape_of(p, p);
  const Shape columns = batch_shape_of(q, q);
  p.bind({rows, format.row}, format.type);
  q.bind({columns, format.row}, format.type);
  OutputArgument matrix;
  const gausskl_output out = matrix.bind_values({rows, columns}, format.type);
  const gausskl_status status = call(divergence.pairwise, threads, &p.batch, &q.batch, &out);
  check(status, raises, status.operand == GAUSSKL_P ? "p" : "q",
        status.operand == GAUSSKL_P ? rows : columns);
  return matrix.array;
}

Bank::Bank(Operand items, int32_t score, int threads) : format_(items, items) {
  const Shape shape = batch_shape_of(items, items);
  if (shape.rank() > 1)
    throw nb::value_error(("a bank's items need one batch dimension: " + items.describe()).c_str());
  items.bind({shape, format_.row}, format_.type);
  gausskl_bank* made = nullptr;
  check(call(gausskl_make_bank, threads, &items.batch, score, &made), true, "items", shape);
  bank_.reset(made);
}

nb::object Bank::scores(nb::handle gaussians, int threads, bool raises) const {
  Operand queries(gaussians, kQueries);
  const Shape rows = bind(queries);
  const auto columns = static_cast<npy_intp>(count());
  OutputArgument matrix;
  const gausskl_output out = matrix.bind({rows, {&columns, 1}}, result_type(queries));
  check(call(gausskl_bank_scores, threads, bank_.get(), &queries.batch, &out), raises, "queries",
        rows);
  return matrix.array;
}

nb::tuple Bank::nearest(nb::handle gaussians, npy_intp k, int threads, bool raises) const {
  if (k < 0) throw nb::value_error("k must not be negative");
  Operand queries(gaussians, kQueries);
  const Shape rows = bind(queries);
  OutputArgument values;
  OutputArgument indices;
  const gausskl_output values_out = values.bind({rows, {&k, 1}}, result_type(queries));
  const gausskl_output indices_out = indices.bind({rows, {&k, 1}}, GAUSSKL_INT64);
  check(call(gausskl_bank_nearest, threads, bank_.get(), &queries.batch, static_cast<size_t>(k),
             &values_out, &indices_out),
        raises, "queries", rows);
  return nb::make_tuple(values.array, indices.array);
}

Shape Bank::bind(Operand& queries) const {
  if (queries.kind != Kind::kStandard) {
    const RowFormat own(queries, queries);
    if (own.elementwise != format_.elementwise)
      throw nb::type_error("Normal queries go with Normal items, and no others");
    const size_t dim = count_of(own.row);
    if (dim != count_of(format_.row) && (dim != 1 || queries.kind == Kind::kFull)) {
      throw nb::value_error(("the bank's dim is " + std::to_string(count_of(format_.row)) +
                             ", but " + queries.describe())
                                .c_str());
    }
  }
  const Shape rows = batch_shape_of(queries, queries);
  queries.bind({rows, format_.row}, result_type(queries));
  return rows;
}

}  // namespace gausskl::python
