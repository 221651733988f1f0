#include "layout.h"

#include <cstring>

namespace gausskl::python {
namespace {

// Axes that one stride walks in order.
struct Run {
  npy_intp stride;
  npy_intp count;
  size_t begin;
};

// The longest run that ends at `end`. Its stride is `fallback` if it holds one entry.
Run last_run(const Value& value, const Grid& grid, size_t begin, size_t end, npy_intp fallback) {
  Run run{fallback, 1, end};
  for (; run.begin > begin; --run.begin) {
    const size_t axis = run.begin - 1;
    if (grid.size(axis) == 1) continue;
    if (run.count == 1) run.stride = grid.stride(value, axis);
    if (grid.stride(value, axis) != run.stride * run.count) break;
    run.count *= grid.size(axis);
  }
  return run;
}

// The value's own sizes along the batch's axes.
Dims own_batch(const Value& value, const Grid& grid) {
  return without_last(value.shape(), grid.row_rank());
}

template <class T>
T first_element(const Value& value) {
  T element;
  std::memcpy(&element, value.data(), sizeof element);
  return element;
}

std::optional<double> as_constant(const Value& value) {
  if (!value.array) return value.number;
  if (count_of(value.shape()) != 1) return std::nullopt;
  if (value.type == GAUSSKL_FLOAT64) return first_element<double>(value);
  if (value.type == GAUSSKL_FLOAT32) return first_element<float>(value);
  return std::nullopt;
}

gausskl_array array_of(const void* data, int32_t type, int32_t layout, size_t count,
                       npy_intp stride = 0) {
  return {data, type, layout, count, stride, 0, 0, nullptr, 0};
}

gausskl_strides strides_of(const void* data, const Spacing& spacing) {
  return {data, spacing.element, spacing.line, spacing.group, spacing.group_stride, 0};
}

enum class Verdict : uint8_t { kUndecided, kSlower, kFaster };

Verdict compare_axes(std::span<const ValueOnGrid> values, size_t axis, size_t earlier_axis) {
  Verdict verdict = Verdict::kUndecided;
  for (const auto& [value, grid] : values) {
    const npy_intp own = std::abs(grid.stride(*value, axis));
    const npy_intp earlier = std::abs(grid.stride(*value, earlier_axis));
    if (own == 0 || earlier == 0) continue;
    if (own <= earlier) return Verdict::kFaster;
    verdict = Verdict::kSlower;
  }
  return verdict;
}

}  // namespace

bool broadcast_into(Shape& shape, Dims other) {
  if (other.size() > shape.rank()) shape.prepend(other.first(other.size() - shape.rank()));
  for (size_t i = 0; i < other.size(); ++i) {
    npy_intp& size = shape[shape.rank() - other.size() + i];
    if (size != other[i] && size != 1 && other[i] != 1) return false;
    if (size == 1) size = other[i];
  }
  return true;
}

npy_intp Grid::stride(const Value& value, size_t axis) const {
  const Dims own = value.shape();
  const size_t missing = rank() - own.size();
  return axis < missing || own[axis - missing] == 1 ? 0
                                                    : PyArray_STRIDES(value.raw())[axis - missing];
}

std::optional<Spacing> Grid::spacing(const Value& value) const {
  const npy_intp item = PyArray_ITEMSIZE(value.raw());
  const Run elements = last_run(value, *this, batch.size(), rank(), item);
  const bool is_one_run = elements.begin == batch.size();
  if (!is_one_run && !is_matrix) return std::nullopt;
  const Run rows =
      last_run(value, *this, 0, batch.size(), item * static_cast<npy_intp>(row_length()));
  const Run groups = last_run(value, *this, 0, rows.begin, 0);
  return Spacing{.element = elements.stride,
                 .line = is_matrix ? stride(value, batch.size()) : 0,
                 .stride = rows.stride,
                 .group = rows.begin == 0 ? 0 : static_cast<size_t>(rows.count),
                 .group_stride = groups.stride,
                 .has_packed_rows = is_one_run && elements.stride == item,
                 .reaches_every_row = groups.begin == 0};
}

Shape memory_order(std::span<const ValueOnGrid> values, size_t rank) {
  const auto is_in_c_order = [](const ValueOnGrid& each) { return each.value->is_contiguous(); };
  Shape order;
  if (rank < 2 || std::ranges::all_of(values, is_in_c_order)) return order;
  for (size_t axis = 0; axis < rank; ++axis) {
    size_t place = axis;
    for (size_t i = axis; i-- > 0;) {
      const Verdict verdict = compare_axes(values, axis, static_cast<size_t>(order[i]));
      if (verdict == Verdict::kFaster) break;
      if (verdict == Verdict::kSlower) place = i;
    }
    order.append(static_cast<npy_intp>(axis));
    for (size_t i = axis; i > place; --i) std::swap(order[i], order[i - 1]);
  }
  return std::ranges::is_sorted(Dims(order)) ? Shape() : order;
}

gausskl_array InputArgument::bind(const Value& value, const Grid& grid, int32_t computed_type) {
  const size_t elements = count_of(std::array{static_cast<npy_intp>(count_of(grid.batch)),
                                              static_cast<npy_intp>(grid.row_length())});
  const bool is_plain =
      value.array &&
      (elements == 0 || (value.is_contiguous() && count_of(value.shape()) == elements));
  return is_plain ? array_of(value.data(), value.type, GAUSSKL_PACKED, elements)
                  : bind_irregular(value, grid, computed_type);
}

gausskl_array InputArgument::bind_irregular(const Value& value, const Grid& grid,
                                            int32_t computed_type) {
  if (const std::optional<double> number = as_constant(value)) {
    gausskl_array array = array_of(nullptr, computed_type, GAUSSKL_CONSTANT, 1);
    array.constant = *number;
    return array;
  }
  const auto copy = [&](const char* how, Dims shape) -> const Value& {
    return copy_ = {helper(how)(value.array, to_tuple(shape)), value.type};
  };
  const size_t count = count_of(grid.batch);
  const std::optional<Spacing> spacing = grid.spacing(value);
  if (!spacing) {
    return bind(copy("packed", Shape(own_batch(value, grid)).append(grid.row)), grid,
                computed_type);
  }
  if (count > 1 && spacing->stride == 0 && spacing->group == 0) {
    // One row serves every Gaussian, so packing it costs next to nothing.
    const Grid one_row{{}, grid.row, grid.is_matrix};
    const void* row =
        (spacing->has_packed_rows ? value : copy("first_row", one_row.shape())).data();
    return count_of(own_batch(value, grid)) == 1
               ? array_of(row, value.type, GAUSSKL_SHARED, grid.row_length())
               : array_of(row, value.type, GAUSSKL_ROWS, count);
  }
  // The library spends longer on a small group than listing or copying its rows takes.
  constexpr size_t kSmallestGroup = 64;
  const size_t length = grid.row_length();
  const bool has_small_groups = spacing->group != 0 && spacing->group * length < kSmallestGroup;
  const bool needs_list =
      !spacing->reaches_every_row || (has_small_groups && spacing->has_packed_rows);
  // A copy of so short a row is hardly larger than its index.
  const bool is_short = length * static_cast<size_t>(PyArray_ITEMSIZE(value.raw())) <= 16;
  if (needs_list && is_short) return bind(copy("packed", grid.shape()), grid, computed_type);
  strides_ = strides_of(value.data(), *spacing);
  gausskl_array array = array_of(&strides_, value.type, GAUSSKL_STRIDED, count, spacing->stride);
  if (needs_list) list_rows(value, grid, array);
  return array;
}

// The indices are offsets in bytes from the row at the lowest address.
void InputArgument::list_rows(const Value& value, const Grid& grid, gausskl_array& array) {
  indices_.reserve(array.count);
  indices_.assign(1, 0);
  for (size_t axis = grid.batch.size(); axis-- > 0;) {
    const size_t inner = indices_.size();
    const npy_intp stride = grid.stride(value, axis);
    for (npy_intp step = 1; step < grid.batch[axis]; ++step) {
      for (size_t i = 0; i < inner; ++i) indices_.push_back(indices_[i] + step * stride);
    }
  }
  const auto [lowest, highest] = std::ranges::minmax(indices_);
  for (int64_t& index : indices_) index -= lowest;
  strides_.data = static_cast<const char*>(value.data()) + lowest;
  strides_.group = 0;
  array.count = static_cast<size_t>(highest - lowest) + 1;
  array.stride = 1;
  array.index_type = GAUSSKL_INT64;
  array.indices = indices_.data();
  array.index_count = indices_.size();
}

gausskl_output OutputArgument::bind(const Grid& grid, int32_t type,
                                    std::span<const ValueOnGrid> models) {
  const Shape shape = grid.shape();
  const size_t elements = count_of(shape);
  if (const Shape order = memory_order(models, shape.rank()); order.rank() != 0 && elements != 0) {
    const Value made = new_array(shape, type, order);
    if (const auto spacing = grid.spacing(made); spacing && spacing->reaches_every_row) {
      array = made.array;
      strides_ = strides_of(made.data(), *spacing);
      return {&strides_, type, GAUSSKL_STRIDED, count_of(grid.batch), spacing->stride};
    }
  }
  const Value made = new_array(shape, type);
  array = made.array;
  return {made.data(), type, GAUSSKL_PACKED, elements, 0};
}

gausskl_output OutputArgument::bind_values(const Grid& grid, int32_t type,
                                           std::span<const ValueOnGrid> models) {
  if (grid.rank() != 0) return bind(grid, type, models);
  return {new_scalar(type, array), type, GAUSSKL_PACKED, 1, 0};
}

gausskl_output OutputArgument::bind_sum(const Value& sum, const Grid& grid, int32_t layout) {
  const size_t size = count_of(sum.shape());
  const bool is_shared = layout == GAUSSKL_SHARED;
  if (layout == GAUSSKL_CONSTANT || (is_shared && size == grid.row_length()))
    return {sum.data(), sum.type, GAUSSKL_PACKED, size, 0};
  const Spacing spacing = grid.spacing(sum).value();  // NOLINT(bugprone-unchecked-optional-access)
  strides_ = strides_of(sum.data(), spacing);
  return {&strides_, sum.type, GAUSSKL_STRIDED, is_shared ? 1 : count_of(grid.batch),
          spacing.stride};
}

}  // namespace gausskl::python
