#include "operands.h"

namespace gausskl::python {
namespace {

[[noreturn]] void refuse_shapes(const char* problem, const Operand& p, const Operand& q) {
  std::string message = problem + (": " + p.describe());
  if (&p != &q && q.kind != Kind::kStandard) message += "; " + q.describe();
  throw nb::value_error(message.c_str());
}

void check_full_shapes(const Operand& side) {
  const Dims matrix = side.spread.shape();
  if (matrix.size() < 2 || matrix.back() != matrix[matrix.size() - 2]) {
    throw nb::value_error(
        (side.names.spread + (" must be (..., dim, dim), not " + to_text(matrix))).c_str());
  }
  // Broadcasting would take a column for a batch of means, each of one repeated number.
  if (const Dims mean = side.mean.shape(); !mean.empty() && mean.back() != matrix.back()) {
    refuse_shapes(
        "the last dimensions disagree; a full Gaussian's mean is a number or has dim entries in "
        "its last axis, so pass a column as mean[..., 0]",
        side, side);
  }
}

}  // namespace

Operand::Operand(nb::handle gaussians, Names given_names) : names(given_names) {
  const auto tuple = nb::steal<nb::tuple>(PyObject_GetAttr(gaussians.ptr(), parts_attribute()));
  if (!tuple.is_valid() || !PyTuple_Check(tuple.ptr()) || tuple.size() != 4) {
    PyErr_Clear();
    const nb::str type(gaussians.type().attr("__name__"));
    throw nb::type_error(
        (names.operand +
         (" must be a Normal, Diagonal, Full or standard_normal, not " + std::string(type.c_str())))
            .c_str());
  }
  form = nb::cast<int32_t>(tuple[0]);
  kind = static_cast<Kind>(nb::cast<int>(tuple[1]));
  if (kind == Kind::kStandard) return;
  mean = read_value(tuple[2], names.mean);
  spread = read_value(tuple[3], names.spread);
  if (kind == Kind::kFull) check_full_shapes(*this);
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

void Operand::bind(const Grid& grid, int32_t computed_type) {
  batch = {sizeof batch,
           0,
           form,
           count_of(grid.row),
           mean_argument.bind(mean, grid, computed_type),
           spread_argument.bind(spread, spread_grid(grid), computed_type)};
}

RowFormat::RowFormat(const Operand& p, const Operand& q)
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
