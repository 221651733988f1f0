#include "layout.h"

#include <optional>

namespace gausskl::python {
namespace {

// 0 along the dimensions that the value lacks.
npy_intp stride_of(const Broadcast& source, size_t axis) {
  const Dims own = source.value.shape();
  const size_t missing = source.shape.size() - own.size();
  return axis < missing || own[axis - missing] == 1
             ? 0
             : PyArray_STRIDES(source.value.raw())[axis - missing];
}

// The one stride that walks some axes in order, if there is one. `fallback` if they hold one entry.
std::optional<npy_intp> collapse(const Broadcast& source, size_t begin, size_t end,
                                 npy_intp fallback) {
  npy_intp stride = fallback;
  npy_intp span = 1;
  for (size_t axis = end; axis-- > begin;) {
    if (source.shape[axis] == 0) return fallback;
    if (source.shape[axis] == 1) continue;
    if (span == 1) stride = stride_of(source, axis);
    if (stride_of(source, axis) != stride * span) return std::nullopt;
    span *= source.shape[axis];
  }
  return stride;
}

size_t batch_rank(const Broadcast& source) { return source.shape.size() - source.row_rank; }

bool has_packed_rows(const Broadcast& source) {
  const npy_intp item = PyArray_ITEMSIZE(source.value.raw());
  return collapse(source, batch_rank(source), source.shape.size(), item) == item;
}

// The value's own sizes along the batch's axes.
Dims own_batch(const Broadcast& source) {
  const Dims own = source.value.shape();
  return own.first(own.size() - std::min(own.size(), source.row_rank));
}

std::optional<double> as_constant(const Broadcast& source) {
  const Value& value = source.value;
  if (!value.array) return value.number;
  if (value.type == GAUSSKL_BFLOAT16 || count_of(value.shape()) != 1 ||
      count_of(source.shape.last(source.row_rank)) == 1)
    return std::nullopt;
  return nb::cast<double>(value.array.attr("item")());
}

}  // namespace

bool broadcast_into(Shape& shape, Dims other) {
  if (other.size() > shape.rank())
    shape = Shape(other.first(other.size() - shape.rank())).append(shape);
  for (size_t i = 0; i < other.size(); ++i) {
    npy_intp& size = shape[shape.rank() - other.size() + i];
    if (size != other[i] && size != 1 && other[i] != 1) return false;
    if (size == 1) size = other[i];
  }
  return true;
}

bool Broadcast::is_regular() const {
  return count_of(value.shape()) == 1 ||
         (has_packed_rows(*this) && collapse(*this, 0, batch_rank(*this), 0));
}

void Laid::lay(const Broadcast& source, int32_t computed_type) {
  if (const std::optional<double> number = as_constant(source)) {
    array = {nullptr, computed_type, GAUSSKL_CONSTANT, 1, 0, *number, 0, nullptr, 0};
    return;
  }
  const Dims batch = source.shape.first(batch_rank(source));
  const Dims row = source.shape.last(source.row_rank);
  const auto lay_copy = [&](Dims shape) {
    copy_ = helper("packed")(source.value.array, to_tuple(shape));
    lay({{copy_, source.value.type}, source.shape, source.row_rank}, computed_type);
  };
  const size_t count = count_of(batch);
  const size_t length = count_of(row);
  if (count != 0 && !has_packed_rows(source)) return lay_copy(Shape(own_batch(source)).append(row));

  const auto row_bytes = static_cast<npy_intp>(length) * PyArray_ITEMSIZE(source.value.raw());
  array = {PyArray_DATA(source.value.raw()),
           source.value.type,
           GAUSSKL_ROWS,
           count,
           0,
           0,
           0,
           nullptr,
           0};
  if (const std::optional<npy_intp> stride =
          count == 0 ? row_bytes : collapse(source, 0, batch.size(), row_bytes)) {
    array.stride = *stride;
    const bool shares = count != 1 && count_of(own_batch(source)) == 1;
    if (shares || *stride == row_bytes) {
      array.layout = shares ? GAUSSKL_SHARED : GAUSSKL_PACKED;
      array.count = shares ? length : count * length;
    }
    return;
  }
  // An index for each row is no smaller than a copy of so short a row.
  if (row_bytes <= 16) return lay_copy(source.shape);

  // The indices are offsets in bytes from the row at the lowest address.
  indices_.reserve(count);
  indices_.assign(1, 0);
  for (size_t axis = batch.size(); axis-- > 0;) {
    const size_t inner = indices_.size();
    for (npy_intp step = 1; step < batch[axis]; ++step) {
      for (size_t i = 0; i < inner; ++i)
        indices_.push_back(indices_[i] + step * stride_of(source, axis));
    }
  }
  const auto [lowest, highest] = std::ranges::minmax(indices_);
  for (int64_t& index : indices_) index -= lowest;
  array = {static_cast<const char*>(array.data) + lowest,
           array.type,
           GAUSSKL_ROWS,
           static_cast<size_t>(highest - lowest) + 1,
           1,
           0,
           GAUSSKL_INT64,
           indices_.data(),
           count};
}

}  // namespace gausskl::python
