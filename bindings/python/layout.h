// Expresses NumPy's strides and broadcasting in the library's layouts.
#pragma once

#include <optional>
#include <vector>

#include "arrays.h"

namespace gausskl::python {

// Widens `shape` so that `other` broadcasts to it. Returns false if they clash.
bool broadcast_into(Shape& shape, Dims other);

// Where an array's rows and their elements lie, in bytes. gausskl_strides explains the fields.
struct Spacing {
  npy_intp element = 0;
  npy_intp line = 0;
  npy_intp stride = 0;
  size_t group = 0;
  npy_intp group_stride = 0;
  bool has_packed_rows = false;
  bool reaches_every_row = false;  // false if the batch would need three strides or more
};

// The shape to which a value is broadcast: `batch`, then `row`, and `row` again for a matrix.
struct Grid {
  Dims batch;
  Dims row;
  bool is_matrix = false;

  [[nodiscard]] size_t row_rank() const { return is_matrix ? 2 : row.size(); }
  [[nodiscard]] size_t rank() const { return batch.size() + row_rank(); }
  [[nodiscard]] npy_intp size(size_t axis) const {
    return axis < batch.size() ? batch[axis] : row[is_matrix ? 0 : axis - batch.size()];
  }
  [[nodiscard]] size_t row_length() const {
    return count_of(row) * (is_matrix ? count_of(row) : 1);
  }
  [[nodiscard]] Shape shape() const {
    return Shape(batch).append(row).append(is_matrix ? row : Dims());
  }

  // The value's stride along an axis, which is 0 where it is broadcast.
  [[nodiscard]] npy_intp stride(const Value& value, size_t axis) const;

  // Empty if a row that is no matrix would need more than one stride.
  [[nodiscard]] std::optional<Spacing> spacing(const Value& value) const;
};

struct ValueOnGrid {
  const Value* value;
  Grid grid;
};

// The first `rank` axes of the values, from the slowest in memory to the fastest. Where the values
// disagree, C's order stands, as it does in NumPy's order "K". Empty if that is C's order.
Shape memory_order(std::span<const ValueOnGrid> values, size_t rank);

// An input as the library takes it, and whatever that points to. It must not move once bound.
class InputArgument {
 public:
  gausskl_array bind(const Value& value, const Grid& grid, int32_t computed_type);

 private:
  gausskl_array bind_irregular(const Value& value, const Grid& grid, int32_t computed_type);
  void list_rows(const Value& value, const Grid& grid, gausskl_array& array);

  gausskl_strides strides_;
  Value copy_;
  std::vector<int64_t> indices_;
};

// A new array for the library to fill. It must not move once bound.
class OutputArgument {
 public:
  // Allocates in the memory order of `models` if the library can write that, and otherwise in C's.
  gausskl_output bind(const Grid& grid, int32_t type, std::span<const ValueOnGrid> models = {});

  // The same, but a result with no dimensions is a NumPy scalar.
  gausskl_output bind_values(const Grid& grid, int32_t type,
                             std::span<const ValueOnGrid> models = {});

  // Describes an array to which the grid's results are summed. `layout` is that of their input.
  gausskl_output bind_sum(const Value& sum, const Grid& grid, int32_t layout);

  nb::object array;

 private:
  gausskl_strides strides_;
};

}  // namespace gausskl::python
