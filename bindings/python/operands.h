// Batches of Gaussians, from the tuples that the Python classes hold.
#pragma once

#include "layout.h"

namespace gausskl::python {

// In the order of the tuple (form, kind, mean, spread).
enum class Kind : uint8_t { kNormal, kDiagonal, kFull, kStandard };

struct Operand {
  struct Names {
    const char* operand;
    const char* mean;
    const char* spread;
  };

  Operand(nb::handle parts, Names given_names);

  [[nodiscard]] bool is_double() const {
    return mean.type == GAUSSKL_FLOAT64 || spread.type == GAUSSKL_FLOAT64;
  }
  [[nodiscard]] bool is_typed() const { return mean.type != 0 || spread.type != 0; }
  [[nodiscard]] size_t mean_rank() const { return kind == Kind::kNormal ? 0 : 1; }
  [[nodiscard]] size_t spread_rank() const { return kind == Kind::kFull ? 2 : mean_rank(); }
  [[nodiscard]] std::string describe() const;

  // Each returns false if the shapes clash.
  bool broadcast_batch(Shape& shape) const;
  bool broadcast_dim(npy_intp& dim) const;

  // `row` is the shape of one Gaussian's mean.
  void lay(Dims batch_shape, Dims row, int32_t type);

  Names names;
  int32_t form;
  Kind kind;
  Value mean;
  Value spread;
  Laid laid_mean;
  Laid laid_spread;
  gausskl_batch batch{};
};

// What two operands have in common. They may be the same one.
struct Common {
  Common(const Operand& p, const Operand& q);

  int32_t type;
  bool elementwise;  // whether they are univariate
  Shape row;         // of a mean: (dim,), or () if elementwise
};

// The operands' shapes without their rows, broadcast together.
Shape batch_shape_of(const Operand& p, const Operand& q);

}  // namespace gausskl::python
