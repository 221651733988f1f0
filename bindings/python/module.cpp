// gausskl._core: lays out arrays, calls the C interface without the GIL, and words the errors.
#include <memory>
#include <new>

#include "operands.h"

namespace gausskl::python {
namespace {

constexpr Operand::Names kP{"p", "p's mean", "p's spread"};
constexpr Operand::Names kQ{"q", "q's mean", "q's spread"};
constexpr Operand::Names kQueries{"queries", "the queries' mean", "the queries' spread"};
constexpr Operand::Names kItems{"items", "the items' mean", "the items' spread"};

template <class Entry, class... Arguments>
gausskl_status call(Entry entry, int threads, Arguments... arguments) {
  const gausskl_options options{sizeof options, 0, threads, {}};
  const nb::gil_scoped_release released;
  return entry(arguments..., &options);
}

// `shape` is that of the batch in which the status counts positions.
void check(const gausskl_status& status, bool raises, const char* operand, Dims shape) {
  if (status.code == GAUSSKL_OK || (status.code < GAUSSKL_FIRST_FAILURE && !raises)) return;
  if (status.code == GAUSSKL_OUT_OF_MEMORY) throw std::bad_alloc();
  if (status.code >= GAUSSKL_FIRST_FAILURE) throw nb::value_error(gausskl_message(status.code));
  std::string index;
  size_t position = status.first_invalid;
  for (size_t axis = shape.size(); axis-- > 0;) {
    index.insert(
        0, (axis == 0 ? "[" : ", ") + std::to_string(position % static_cast<size_t>(shape[axis])));
    position /= static_cast<size_t>(shape[axis]);
  }
  const std::string message = operand + index + (shape.empty() ? "" : "]") +
                              " is invalid: " + gausskl_message(status.code) + " (" +
                              std::to_string(status.invalid_count) + " invalid in all)";
  throw nb::value_error(message.c_str());
}

// Two operands, pair by pair.
struct Paired {
  Paired(nb::handle p_parts, nb::handle q_parts)
      : p(p_parts, kP), q(q_parts, kQ), common(p, q), batch(batch_shape_of(p, q)) {}

  [[nodiscard]] Shape terms_shape() const { return Shape(batch).append(common.row); }

  // How many of a Normal's last axes to treat as one row, so that no array is copied: the halves
  // of an image tensor, say. 0 if there is no need or no way.
  [[nodiscard]] size_t axes_to_fold() const {
    for (size_t axes = 0; common.elementwise && axes <= batch.rank() && count_of(batch) > 0;
         ++axes) {
      const auto regular = [&](const Value* value) {
        return Broadcast{*value, batch, axes}.is_regular();
      };
      if (std::ranges::all_of(std::array{&p.mean, &p.spread, &q.mean, &q.spread}, regular))
        return axes;
    }
    return 0;
  }

  void lay(size_t folded_axes = 0) {
    rows = Dims(batch).first(batch.rank() - folded_axes);
    row = folded_axes == 0 ? Dims(common.row) : Dims(batch).last(folded_axes);
    p.lay(rows, row, common.type);
    q.lay(rows, row, common.type);
  }

  // Runs attempt(folded) until it is final. An invalid element spoils its whole folded row, so then
  // it runs again element by element.
  template <class Attempt>
  void run(bool may_fold, bool raises, Attempt attempt) {
    const size_t axes = may_fold ? axes_to_fold() : 0;
    lay(axes);
    gausskl_status status = attempt(axes != 0);
    if (axes != 0 && status.code != GAUSSKL_OK) {
      lay();
      status = attempt(false);
    }
    check(status, raises, status.operand == GAUSSKL_P ? "p" : "q", batch);
  }

  Operand p;
  Operand q;
  Common common;
  Shape batch;
  Dims rows;
  Dims row;
};

template <auto kEntry>
nb::object paired_values(nb::handle p, nb::handle q, int threads, bool raises) {
  Paired pairs(p, q);
  const Result out(kEntry == gausskl_kl_terms ? pairs.terms_shape() : pairs.batch,
                   pairs.common.type);
  pairs.run(kEntry != gausskl_symmetric_kl, raises, [&](bool folded) {
    return call(folded ? gausskl_kl_terms : kEntry, threads, &pairs.p.batch, &pairs.q.batch,
                &out.output);
  });
  return out.finish();
}

double paired_sum(nb::handle p, nb::handle q, int threads, bool raises) {
  Paired pairs(p, q);
  double sum = 0;
  pairs.run(false, raises, [&](bool) {
    return call(gausskl_kl_sum, threads, &pairs.p.batch, &pairs.q.batch, &sum);
  });
  return sum;
}

// `wanted` has a bit for each of p's mean, p's spread, q's mean and q's spread.
nb::list gradient(nb::handle p, nb::handle q, nb::handle given_upstream, bool per_term,
                  unsigned wanted, int threads, bool raises) {
  Paired pairs(p, q);
  const int32_t type = pairs.common.type;
  Value upstream = read_value(given_upstream, "upstream");
  convert_for(type, upstream);
  const Shape result_shape = per_term ? pairs.terms_shape() : pairs.batch;
  Shape widened = result_shape;
  if (!broadcast_into(widened, upstream.shape()) ||
      !std::ranges::equal(Dims(widened), Dims(result_shape))) {
    throw nb::value_error(("upstream is " + to_text(upstream.shape()) +
                           ", which does not broadcast to " + to_text(result_shape))
                              .c_str());
  }

  const std::array values{&pairs.p.mean, &pairs.p.spread, &pairs.q.mean, &pairs.q.spread};
  std::array<nb::object, 4> arrays;
  pairs.run(true, raises, [&](bool folded) {
    gausskl_gradients out{sizeof out, 0, {}, {}, {}, {}};
    const std::array outputs{&out.p_mean, &out.p_spread, &out.q_mean, &out.q_spread};
    for (size_t i = 0; i < arrays.size(); ++i) {
      const Operand& side = i < 2 ? pairs.p : pairs.q;
      if (side.kind == Kind::kStandard || (wanted >> i & 1) == 0) continue;
      const int32_t layout = (i % 2 == 0 ? side.batch.mean : side.batch.spread).layout;
      Shape shape(layout < GAUSSKL_SHARED ? pairs.rows : Dims());
      if (layout != GAUSSKL_CONSTANT) shape.append(pairs.row);
      if (i % 2 == 1 && side.kind == Kind::kFull && layout != GAUSSKL_CONSTANT)
        shape.append(pairs.row);
      const Result result(shape, type);
      arrays[i] = result.array;
      *outputs[i] = result.output;
    }
    Laid weights;
    weights.lay({upstream, result_shape, per_term || folded ? pairs.row.size() : 0}, type);
    return call(per_term || folded ? gausskl_kl_terms_gradient : gausskl_kl_gradient, threads,
                &pairs.p.batch, &pairs.q.batch, &weights.array, &out);
  });

  nb::list gradients;
  for (size_t i = 0; i < arrays.size(); ++i) {
    const bool fits =
        !arrays[i] || std::ranges::equal(Value{arrays[i]}.shape(), values[i]->shape());
    gradients.append(!arrays[i] ? nb::none()
                     : fits     ? arrays[i]
                                : helper("summed_to")(arrays[i], to_tuple(values[i]->shape())));
  }
  return gradients;
}

template <auto kEntry>
nb::object pairwise(nb::handle p_parts, nb::handle q_parts, int threads, bool raises) {
  Operand p(p_parts, kP);
  Operand q(q_parts, kQ);
  const Common common(p, q);
  const Shape rows = batch_shape_of(p, p);
  const Shape columns = batch_shape_of(q, q);
  p.lay(rows, common.row, common.type);
  q.lay(columns, common.row, common.type);
  const Result out(Shape(rows).append(columns), common.type);
  const gausskl_status status = call(kEntry, threads, &p.batch, &q.batch, &out.output);
  check(status, raises, status.operand == GAUSSKL_P ? "p" : "q",
        status.operand == GAUSSKL_P ? rows : columns);
  return out.finish();
}

class Bank {
 public:
  Bank(nb::handle parts, int32_t score, int threads)
      : Bank(Operand(parts, kItems), score, threads) {}

  [[nodiscard]] size_t count() const { return gausskl_bank_count(bank_.get()); }

  [[nodiscard]] nb::object scores(nb::handle parts, int threads, bool raises) const {
    Operand queries(parts, kQueries);
    const Shape rows = lay(queries);
    const Result out(Shape(rows).append(static_cast<npy_intp>(count())), common_.type);
    check(call(gausskl_bank_scores, threads, bank_.get(), &queries.batch, &out.output), raises,
          "queries", rows);
    return out.finish();
  }

  [[nodiscard]] nb::tuple nearest(nb::handle parts, npy_intp k, int threads, bool raises) const {
    if (k < 0) throw nb::value_error("k must not be negative");
    Operand queries(parts, kQueries);
    const Shape rows = lay(queries);
    const Result values(Shape(rows).append(k), common_.type);
    const Result indices(Shape(rows).append(k), GAUSSKL_INT64);
    check(call(gausskl_bank_nearest, threads, bank_.get(), &queries.batch, static_cast<size_t>(k),
               &values.output, &indices.output),
          raises, "queries", rows);
    return nb::make_tuple(values.array, indices.array);
  }

 private:
  Bank(Operand items, int32_t score, int threads) : common_(items, items) {
    const Shape shape = batch_shape_of(items, items);
    if (shape.rank() > 1)
      throw nb::value_error(
          ("a bank's items need one batch dimension: " + items.describe()).c_str());
    items.lay(shape, common_.row, common_.type);
    gausskl_bank* made = nullptr;
    check(call(gausskl_make_bank, threads, &items.batch, score, &made), true, "items", shape);
    bank_.reset(made);
  }

  // Returns the queries' batch shape.
  Shape lay(Operand& queries) const {
    if (queries.kind != Kind::kStandard) {
      const Common own(queries, queries);
      if (own.elementwise != common_.elementwise)
        throw nb::type_error("Normal queries go with Normal items, and no others");
      if (queries.is_double() && common_.type != GAUSSKL_FLOAT64) {
        throw nb::type_error(
            "the bank is float32 and the queries are float64, as lists are; convert one of them");
      }
      const size_t dim = count_of(own.row);
      if (dim != count_of(common_.row) && (dim != 1 || queries.kind == Kind::kFull)) {
        throw nb::value_error(("the bank's dim is " + std::to_string(count_of(common_.row)) +
                               ", but " + queries.describe())
                                  .c_str());
      }
    }
    const Shape rows = batch_shape_of(queries, queries);
    queries.lay(rows, common_.row, common_.type);
    return rows;
  }

  Common common_;
  std::unique_ptr<gausskl_bank, void (*)(gausskl_bank*)> bank_{nullptr, gausskl_free_bank};
};

}  // namespace
}  // namespace gausskl::python

NB_MODULE(_core, module) {  // NOLINT
  using namespace gausskl::python;
  import_numpy();
  module.def("kl", paired_values<gausskl_kl>);
  module.def("kl_terms", paired_values<gausskl_kl_terms>);
  module.def("symmetric_kl", paired_values<gausskl_symmetric_kl>);
  module.def("kl_sum", paired_sum);
  module.def("gradient", gradient);
  module.def("pairwise_kl", pairwise<gausskl_pairwise_kl>);
  module.def("pairwise_symmetric_kl", pairwise<gausskl_pairwise_symmetric_kl>);
  module.def("active_isa", gausskl_active_isa);
  module.def("version", gausskl_version);
  nb::class_<Bank>(module, "Bank")
      .def(nb::init<nb::handle, int32_t, int>())
      .def("count", &Bank::count)
      .def("scores", &Bank::scores)
      .def("nearest", &Bank::nearest);
}
