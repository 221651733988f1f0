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

  Operand(nb::handle gaussians, Names given_names);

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

  // `grid` is the mean's, in both of these.
  [[nodiscard]] Grid spread_grid(const Grid& grid) const {
    return {grid.batch, grid.row, kind == Kind::kFull};
  }
  void bind(const Grid& grid, int32_t computed_type);

  Names names;
  int32_t form;
  Kind kind;
  Value mean;
  Value spread;
  InputArgument mean_argument;
  InputArgument spread_argument;
  gausskl_batch batch;  // once bound
};

inline constexpr Operand::Names kP{"p", "p's mean", "p's spread"};
inline constexpr Operand::Names kQ{"q", "q's mean", "q's spread"};
inline constexpr Operand::Names kQueries{"queries", "the queries' mean", "the queries' spread"};
inline constexpr Operand::Names kItems{"items", "the items' mean", "the items' spread"};

// The type and shape in which two operands' rows are computed. The two may be the same operand.
struct RowFormat {
  RowFormat(const Operand& p, const Operand& q);

  int32_t type;
  bool elementwise;  // whether they are univariate
  Shape row;         // of a mean: (dim,), or () if elementwise
};

// The operands' shapes without their rows, broadcast together.
Shape batch_shape_of(const Operand& p, const Operand& q);

}  // namespace gausskl::python
