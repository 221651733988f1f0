// Expresses NumPy's broadcasting in the library's rows, shared rows, constants and indices.
#pragma once

#include <vector>

#include "arrays.h"

namespace gausskl::python {

// Widens `shape` so that `other` broadcasts to it. Returns false if they clash.
bool broadcast_into(Shape& shape, Dims other);

// A value broadcast to `shape`, whose last `row_rank` dimensions make one row.
struct Broadcast {
  const Value& value;
  Dims shape;
  size_t row_rank;

  // Whether its rows are packed and evenly spaced as they lie.
  [[nodiscard]] bool is_regular() const;
};

// A value as the library takes it, and whatever that needed to be made.
class Laid {
 public:
  void lay(const Broadcast& source, int32_t computed_type);

  gausskl_array array{};

 private:
  nb::object copy_;
  std::vector<int64_t> indices_;
};

}  // namespace gausskl::python
