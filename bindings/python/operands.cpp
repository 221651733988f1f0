#include "operands.h"

namespace gausskl::python {
namespace {

Dims without_last(Dims shape, size_t count) {
  return shape.first(shape.size() - std::min(count, shape.size()));
}

[[noreturn]] void refuse_shapes(const char* problem, const Operand& p, const Operand& q) {
  std::string message = problem + (": " + p.describe());
  if (&p != &q && q.kind != Kind::kStandard) message += "; " + q.describe();
  throw nb::value_error(message.c_str());
}

}  // namespace

Operand::Operand(nb::handle parts, Names given_names) : names(given_names) {
  const auto tuple = nb::borrow<nb::tuple>(parts);
  form = nb::cast<int32_t>(tuple[0]);
  kind = static_cast<Kind>(nb::cast<int>(tuple[1]));
  if (kind == Kind::kStandard) return;
  mean = read_value(tuple[2], names.mean);
  spread = read_value(tuple[3], names.spread);
  const Dims shape = spread.shape();
  if (kind == Kind::kFull && (shape.size() < 2 || shape.back() != shape[shape.size() - 2])) {
    throw nb::value_error(
        (names.spread + (" must be (..., dim, dim), not " + to_text(shape))).c_str());
  }
}

std::string Operand::describe() const {
  if (kind == Kind::kStandard) return names.operand + std::string(" is standard_normal");
  return names.mean + (" is " + to_text(mean.shape())) + " and " + names.spread + " is " +
         to_text(spread.shape());
}

bool Operand::broadcast_batch(Shape& shape) const {
  return broadcast_into(shape, without_last(mean.shape(), mean_rank())) &&
         broadcast_into(shape, without_last(spread.shape(), spread_rank()));
}

bool Operand::broadcast_dim(npy_intp& dim) const {
  for (const Dims shape : {mean.shape(), spread.shape()}) {
    if (shape.empty() || shape.back() == 1) continue;
    if (dim != 1 && dim != shape.back()) return false;
    dim = shape.back();
  }
  return true;
}

void Operand::lay(Dims batch_shape, Dims row, int32_t type) {
  batch = {sizeof batch, 0, form, count_of(row), {}, {}};
  if (kind == Kind::kStandard) return;
  convert_for(type, mean);
  convert_for(type, spread);
  Shape shape(batch_shape);
  laid_mean.lay({mean, shape.append(row), row.size()}, type);
  if (kind == Kind::kFull) shape.append(row);
  laid_spread.lay({spread, shape, shape.rank() - batch_shape.size()}, type);
  batch.mean = laid_mean.array;
  batch.spread = laid_spread.array;
}

Common::Common(const Operand& p, const Operand& q)
    : type(p.is_double() || q.is_double() || !(p.is_typed() || q.is_typed()) ? GAUSSKL_FLOAT64
                                                                             : GAUSSKL_FLOAT32),
      elementwise(p.kind == Kind::kNormal || q.kind == Kind::kNormal) {
  if (p.kind == Kind::kStandard && q.kind == Kind::kStandard)
    throw nb::value_error("standard_normal has no dim of its own, so it needs another operand");
  if (elementwise) {
    if (p.kind == q.kind || p.kind == Kind::kStandard || q.kind == Kind::kStandard) return;
    throw nb::type_error(
        "a Normal works element by element, so it meets only a Normal or standard_normal; use "
        "Diagonal");
  }
  npy_intp dim = 1;
  const auto matrix_fits = [&](const Operand& side) {
    return side.kind != Kind::kFull || side.spread.shape().back() == dim;
  };
  if (!p.broadcast_dim(dim) || !q.broadcast_dim(dim) || !matrix_fits(p) || !matrix_fits(q)) {
    refuse_shapes("the last dimensions disagree", p, q);
  }
  row.append(dim);
}

Shape batch_shape_of(const Operand& p, const Operand& q) {
  Shape shape;
  if (!p.broadcast_batch(shape) || !q.broadcast_batch(shape))
    refuse_shapes("the shapes do not broadcast", p, q);
  return shape;
}

}  // namespace gausskl::python
