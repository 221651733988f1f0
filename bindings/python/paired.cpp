#include "paired.h"

#include "operands.h"

namespace gausskl::python {
namespace {

constexpr size_t kInputCount = 4;
// Up to this many elements in an array, letting go of the GIL costs about as much as the work.
constexpr size_t kMostElementsWithGil = 256;

// Two operands, and the order in which the library walks their pairs.
struct Pairs {
  Pairs(nb::handle given_p, nb::handle given_q)
      : p(given_p, kP), q(given_q, kQ), format(p, q), batch(batch_shape_of(p, q)) {
    fold(0);
  }

  [[nodiscard]] std::array<ValueOnGrid, kInputCount> inputs() const {
    return {{{&p.mean, grid},
             {&p.spread, p.spread_grid(grid)},
             {&q.mean, grid},
             {&q.spread, q.spread_grid(grid)}}};
  }

  // Transposes the batch's axes into the inputs' memory order. That changes no pair's result, but
  // it would change the last bits of a sum over pairs.
  void follow_memory() {
    if (batch.rank() < 2) return;
    order = memory_order(inputs(), batch.rank());
    if (order.rank() == 0) return;
    for (Operand* side : {&p, &q}) {
      transpose(side->mean, side->mean_rank());
      transpose(side->spread, side->spread_rank());
    }
    batch = batch_shape_of(p, q);
  }

  void transpose(Value& value, size_t row_rank) const {
    if (order.rank() != 0 && value.array)
      value.array = helper("transposed")(value.array, to_tuple(order), row_rank);
  }

  [[nodiscard]] nb::object transposed_back(const nb::object& array, size_t row_rank) const {
    return order.rank() == 0 ? array : helper("transposed_back")(array, to_tuple(order), row_rank);
  }

  // Treats the last `axes` of a Normal as one row.
  void fold(size_t axes) {
    grid = {without_last(batch, axes), axes == 0 ? Dims(format.row) : Dims(batch).last(axes)};
  }

  // Folds the fewest axes that let every array be read in place, and without groups if possible:
  // the halves of an image tensor, say. Returns whether it folded any.
  bool fold_to_fit() {
    if (!format.elementwise || batch.rank() < 2 || count_of(batch) == 0) return false;
    for (const bool may_group : {false, true}) {
      const auto fits = [&](const ValueOnGrid& input) {
        if (!input.value->array) return true;
        const auto spacing = grid.spacing(*input.value);
        return spacing && (may_group ? spacing->reaches_every_row : spacing->group == 0);
      };
      for (size_t axes = 0; axes < batch.rank(); ++axes) {
        fold(axes);
        if (std::ranges::all_of(inputs(), fits)) return axes != 0;
      }
    }
    fold(0);
    return false;
  }

  template <class Entry, class... Arguments>
  gausskl_status compute(Entry entry, int threads, Arguments... arguments) const {
    const size_t length =
        std::max(p.spread_grid(grid).row_length(), q.spread_grid(grid).row_length());
    return count_of(grid.batch) <= kMostElementsWithGil / std::max<size_t>(length, 1)
               ? call_with_gil(entry, threads, &p.batch, &q.batch, arguments...)
               : call(entry, threads, &p.batch, &q.batch, arguments...);
  }

  // Runs attempt(folded) until it is final. An invalid element spoils its whole folded row, so then
  // it runs again element by element.
  template <class Attempt>
  void run(bool may_fold, bool raises, Attempt attempt) {
    for (bool folded = may_fold && fold_to_fit();; folded = false, fold(0)) {
      p.bind(grid, format.type);
      q.bind(grid, format.type);
      const gausskl_status status = attempt(folded);
      if (folded && status.code != GAUSSKL_OK) continue;
      return check(status, raises, status.operand == GAUSSKL_P ? "p" : "q", batch, order);
    }
  }

  Operand p;
  Operand q;
  RowFormat format;
  Shape batch;
  Shape order;  // the caller's axis for each of the batch's; empty if they are the same
  Grid grid;    // of a mean
};

nb::object terms_of(const Divergence& divergence, Pairs& pairs, int threads, bool raises) {
  pairs.follow_memory();
  OutputArgument terms;
  pairs.run(true, raises, [&](bool) {
    const gausskl_output out = terms.bind_values(pairs.grid, pairs.format.type, pairs.inputs());
    return pairs.compute(divergence.terms, threads, &out);
  });
  return pairs.transposed_back(terms.array, pairs.format.row.rank());
}

Value read_upstream(nb::handle given, Dims result_shape, int32_t computed_type) {
  Value upstream = read_value(given, "upstream");
  Shape widened(result_shape);
  if (!broadcast_into(widened, upstream.shape()) ||
      !std::ranges::equal(Dims(widened), result_shape)) {
    throw nb::value_error(("upstream is " + to_text(upstream.shape()) +
                           ", which does not broadcast to " + to_text(result_shape))
                              .c_str());
  }
  if (upstream.type == GAUSSKL_FLOAT64 && computed_type != GAUSSKL_FLOAT64)
    return {upstream.array.attr("astype")("float32"), GAUSSKL_FLOAT32};
  return upstream;
}

// The library sums the gradient of a shared row or a constant by itself.
gausskl_output bind_gradient(OutputArgument& gradient, const ValueOnGrid& input, int32_t layout,
                             int32_t type) {
  if (layout == GAUSSKL_CONSTANT) return gradient.bind({}, type);
  if (layout == GAUSSKL_SHARED)
    return gradient.bind({{}, input.grid.row, input.grid.is_matrix}, type);
  return gradient.bind(input.grid, type, {&input, 1});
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

nb::list paired_gradient(const Divergence& divergence, nb::handle p, nb::handle q,
                         nb::handle given_upstream, bool per_term, unsigned wanted, int threads,
                         bool raises) {
  Pairs pairs(p, q);
  const int32_t type = pairs.format.type;
  const Dims weighted_row = per_term ? Dims(pairs.format.row) : Dims();
  Value upstream = read_upstream(given_upstream, Shape(pairs.batch).append(weighted_row), type);

  struct Gradient {
    bool is_wanted;
    Shape shape;
    size_t row_rank;
    OutputArgument argument;
  };
  std::array<Gradient, kInputCount> gradients;
  bool sums_over_pairs = false;
  for (size_t i = 0; const auto& [value, grid] : pairs.inputs()) {
    Gradient& gradient = gradients[i];
    gradient.is_wanted =
        (wanted >> i & 1) != 0 && (i < 2 ? pairs.p : pairs.q).kind != Kind::kStandard;
    gradient.shape.append(value->shape());
    gradient.row_rank = grid.row_rank();
    sums_over_pairs |=
        gradient.is_wanted &&
        count_of(without_last(gradient.shape, gradient.row_rank)) != count_of(pairs.batch);
    ++i;
  }
  if (!sums_over_pairs) pairs.follow_memory();
  pairs.transpose(upstream, weighted_row.size());

  pairs.run(true, raises, [&](bool folded) {
    gausskl_gradients out{sizeof out, 0, {}, {}, {}, {}};
    const std::array outputs{&out.p_mean, &out.p_spread, &out.q_mean, &out.q_spread};
    const std::array layouts{pairs.p.batch.mean.layout, pairs.p.batch.spread.layout,
                             pairs.q.batch.mean.layout, pairs.q.batch.spread.layout};
    const auto inputs = pairs.inputs();
    for (size_t i = 0; i < kInputCount; ++i) {
      if (gradients[i].is_wanted)
        *outputs[i] = bind_gradient(gradients[i].argument, inputs[i], layouts[i], type);
    }
    const bool by_terms = per_term || folded;
    InputArgument argument;
    const gausskl_array weights =
        argument.bind(upstream, {pairs.grid.batch, by_terms ? pairs.grid.row : Dims()}, type);
    return pairs.compute(by_terms ? divergence.terms_gradient : divergence.gradient, threads,
                         &weights, &out);
  });

  const auto finished = [&](const Gradient& gradient) -> nb::object {
    const Value formed{pairs.transposed_back(gradient.argument.array, gradient.row_rank)};
    if (std::ranges::equal(formed.shape(), Dims(gradient.shape))) return formed.array;
    nb::object sum = helper("summed_to")(formed.array, to_tuple(gradient.shape));
    if (raises && nb::cast<bool>(helper("holds_nan")(sum)))
      throw nb::value_error(gausskl_message(GAUSSKL_UNDEFINED_SUM));
    return sum;
  };
  nb::list results;
  for (const Gradient& gradient : gradients)
    results.append(gradient.is_wanted ? finished(gradient) : nb::none());
  return results;
}

}  // namespace gausskl::python
