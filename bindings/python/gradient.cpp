#include "gradient.h"

#include <cstring>
#include <utility>

#include "pairs.h"

namespace gausskl::python {
namespace {

Value read_broadcasting(nb::handle given, const char* name, Dims shape, int32_t computed_type) {
  Value value = read_value(given, name);
  Shape widened(shape);
  if (!broadcast_into(widened, value.shape()) || !std::ranges::equal(Dims(widened), shape)) {
    throw nb::value_error((name + (" is " + to_text(value.shape())) +
                           ", which does not broadcast to " + to_text(shape))
                              .c_str());
  }
  if (value.type == GAUSSKL_FLOAT64 && computed_type != GAUSSKL_FLOAT64)
    return {value.array.attr("astype")("float32"), GAUSSKL_FLOAT32};
  return value;
}

// The batch's axes that an input has, and then those that it is broadcast along. It is empty if
// they change from one kind to the other at most once as they are, which two strides can follow.
Shape untangled_order(Dims own, Dims batch) {
  const auto is_kept = [&](size_t axis) {
    return axis + own.size() >= batch.size() && own[axis + own.size() - batch.size()] != 1;
  };
  size_t runs = 0;
  std::optional<bool> last;
  for (size_t axis = 0; axis < batch.size(); ++axis) {
    if (batch[axis] != 1 && std::exchange(last, is_kept(axis)) != is_kept(axis)) ++runs;
  }
  Shape order;
  for (const bool kept : {true, false}) {
    for (size_t axis = 0; runs > 2 && axis < batch.size(); ++axis) {
      if (is_kept(axis) == kept) order.append(static_cast<npy_intp>(axis));
    }
  }
  return order;
}

// The result for one input.
struct Gradient {
  [[nodiscard]] gausskl_output bind(const ValueOnGrid& input, int32_t layout, int32_t type) {
    if (!sum.array) return argument.bind(input.grid, type, {&input, 1});
    return argument.bind_sum(transposed_sum, input.grid, layout);
  }

  bool is_wanted = false;
  Shape shape;
  size_t row_rank = 0;
  Value sum;  // where the input is broadcast
  Value transposed_sum;
  OutputArgument argument;
};

class Differentiation {
 public:
  Differentiation(nb::handle p, nb::handle q, nb::handle upstream, nb::handle tangents,
                  bool per_term)
      : pairs_(p, q),
        type_(pairs_.format.type),
        weighted_row_(per_term ? Dims(pairs_.format.row) : Dims()),
        upstream_(read_broadcasting(upstream, "upstream", Shape(pairs_.batch).append(weighted_row_),
                                    type_)),
        per_term_(per_term),
        has_tangents_(!tangents.is_none()) {
    for (size_t i = 0; const auto& [value, grid] : pairs_.inputs()) {
      gradients_[i].shape.append(value->shape());
      gradients_[i++].row_rank = grid.row_rank();
    }
    if (has_tangents_) read_tangents(tangents);
  }

  [[nodiscard]] bool has_parameters(size_t input) const {
    return (input < 2 ? pairs_.p : pairs_.q).kind != Kind::kStandard;
  }

  // Empty unless an input's sum needs the batch's axes in another order.
  [[nodiscard]] Shape order_for(size_t input) const {
    if (pairs_.batch.rank() < 3) return {};
    const Gradient& gradient = gradients_[input];
    return untangled_order(without_last(gradient.shape, gradient.row_rank), pairs_.batch);
  }

  // Runs once. Without an `order`, it follows the inputs' memory unless that would change a sum.
  void run(const Divergence& divergence, unsigned wanted, const Shape& order, int threads,
           bool raises) {
    bool has_sums = false;
    for (size_t i = 0; const auto& input : pairs_.inputs()) {
      if ((wanted >> i & 1) != 0) has_sums |= prepare(gradients_[i], input.grid);
      ++i;
    }
    has_sums ? pairs_.reorder(order) : pairs_.follow_memory();
    pairs_.transpose(upstream_, weighted_row_.size());
    for (size_t i = 0; i < kInputCount; ++i) {
      Gradient& gradient = gradients_[i];
      if (auto& tangent = tangents_[i]) pairs_.transpose(*tangent, gradient.row_rank);
      if (!gradient.is_wanted || !gradient.sum.array) continue;
      gradient.transposed_sum = gradient.sum;
      pairs_.transpose(gradient.transposed_sum, gradient.row_rank);
      pairs_.sums[i] = &gradient.transposed_sum;
    }
    pairs_.run(true, raises,
               [&](bool folded) { return attempt(divergence, per_term_ || folded, threads); });
  }

  [[nodiscard]] nb::object result(size_t input) const {
    const Gradient& gradient = gradients_[input];
    if (gradient.sum.array) return gradient.sum.array;
    const Value formed{pairs_.transposed_back(gradient.argument.array, gradient.row_rank)};
    if (formed.shape().size() == gradient.shape.rank()) return formed.array;
    return formed.array.attr("reshape")(to_tuple(gradient.shape));
  }

 private:
  void read_tangents(nb::handle given) {
    constexpr std::array kNames{"the tangent of p's mean", "the tangent of p's spread",
                                "the tangent of q's mean", "the tangent of q's spread"};
    if (pairs_.p.kind == Kind::kFull || pairs_.q.kind == Kind::kFull)
      throw nb::value_error(gausskl_message(GAUSSKL_NOT_DIAGONAL));
    if (nb::len(given) != kInputCount)
      throw nb::type_error(
          "tangents must be (p_mean, p_spread, q_mean, q_spread), with None for any that is 0");
    for (size_t i = 0; i < kInputCount; ++i) {
      const nb::object tangent = given[i];
      if (tangent.is_none()) continue;
      if (!has_parameters(i)) throw nb::value_error(gausskl_message(GAUSSKL_NO_PARAMETERS));
      tangents_[i] = read_broadcasting(tangent, kNames[i], gradients_[i].shape, type_);
    }
  }

  // Returns whether it is a sum.
  bool prepare(Gradient& gradient, const Grid& grid) const {
    const size_t results = count_of(grid.shape());
    const size_t size = count_of(gradient.shape);
    gradient.is_wanted = results != 0;
    if (size == results && results != 0) return false;
    gradient.sum = new_array(gradient.shape, type_);
    if (results == 0)
      std::memset(gradient.sum.data(), 0, static_cast<size_t>(PyArray_NBYTES(gradient.sum.raw())));
    return true;
  }

  gausskl_status attempt(const Divergence& divergence, bool by_terms, int threads) {
    gausskl_gradients out{sizeof out, 0, {}, {}, {}, {}};
    const std::array outputs{&out.p_mean, &out.p_spread, &out.q_mean, &out.q_spread};
    const std::array layouts{pairs_.p.batch.mean.layout, pairs_.p.batch.spread.layout,
                             pairs_.q.batch.mean.layout, pairs_.q.batch.spread.layout};
    const auto inputs = pairs_.inputs();
    for (size_t i = 0; i < kInputCount; ++i) {
      if (gradients_[i].is_wanted) *outputs[i] = gradients_[i].bind(inputs[i], layouts[i], type_);
    }
    const Grid& grid = pairs_.grid;
    InputArgument argument;
    const gausskl_array weights =
        argument.bind(upstream_, {grid.batch, by_terms ? grid.row : Dims()}, type_);
    const Derivatives& entries = by_terms ? divergence.of_terms : divergence.of_values;
    if (!has_tangents_) return pairs_.compute(entries.gradient, threads, &weights, &out);

    gausskl_tangents along{sizeof along, 0, {}, {}, {}, {}};
    const std::array arrays{&along.p_mean, &along.p_spread, &along.q_mean, &along.q_spread};
    std::array<InputArgument, kInputCount> arguments;
    for (size_t i = 0; i < kInputCount; ++i) {
      if (auto& tangent = tangents_[i]) *arrays[i] = arguments[i].bind(*tangent, grid, type_);
    }
    return pairs_.compute(entries.hessian_product, threads, &weights, &along, &out);
  }

  Pairs pairs_;
  int32_t type_;
  Dims weighted_row_;
  Value upstream_;
  std::array<std::optional<Value>, kInputCount> tangents_;
  std::array<Gradient, kInputCount> gradients_;
  bool per_term_;
  bool has_tangents_;
};

}  // namespace

nb::list derivatives(const Divergence& divergence, nb::handle p, nb::handle q, nb::handle upstream,
                     nb::handle tangents, bool per_term, unsigned wanted, int threads,
                     bool raises) {
  Differentiation together(p, q, upstream, tangents, per_term);
  std::array<nb::object, kInputCount> apart;
  for (size_t i = 0; i < kInputCount; ++i) {
    if (!together.has_parameters(i)) wanted &= ~(1U << i);
    if ((wanted >> i & 1) == 0) continue;
    if (const Shape order = together.order_for(i); order.rank() != 0) {
      Differentiation alone(p, q, upstream, tangents, per_term);
      alone.run(divergence, 1U << i, order, threads, raises);
      apart[i] = alone.result(i);
      wanted &= ~(1U << i);
    }
  }
  together.run(divergence, wanted, {}, threads, raises);
  nb::list results;
  for (size_t i = 0; i < kInputCount; ++i)
    results.append((wanted >> i & 1) != 0 ? together.result(i) : apart[i] ? apart[i] : nb::none());
  return results;
}

}  // namespace gausskl::python
