// The operands of a paired call, and how the library walks them.
#pragma once

#include "calls.h"
#include "operands.h"

namespace gausskl::python {

inline constexpr size_t kInputCount = 4;
// Up to this many elements in an array, letting go of the GIL costs about as much as the work.
inline constexpr size_t kMostElementsWithGil = 256;

// Two operands, and the order in which the library walks their pairs.
struct Pairs {
  Pairs(nb::handle given_p, nb::handle given_q)
      : p(given_p, kP), q(given_q, kQ), format(p, q), batch(batch_shape_of(p, q)) {
    fold(0);
  }

  [[nodiscard]] std::array<ValueOnGrid, kInputCount> inputs() const {
    return {{{&p.mean, grid},
             {&p.spread, p.spread_grid(grid)},
             {&q.mean, grid},
             {&q.spread, q.spread_grid(grid)}}};
  }

  // Transposes the batch's axes into the inputs' memory order. That changes no pair's result, but
  // it would change the last bits of a sum over pairs.
  void follow_memory() {
    if (batch.rank() >= 2) reorder(memory_order(inputs(), batch.rank()));
  }

  void reorder(const Shape& axes) {
    order = axes;
    if (order.rank() == 0) return;
    for (Operand* side : {&p, &q}) {
      transpose(side->mean, side->mean_rank());
      transpose(side->spread, side->spread_rank());
    }
    batch = batch_shape_of(p, q);
  }

  void transpose(Value& value, size_t row_rank) const {
    if (order.rank() != 0 && value.array)
      value.array = helper("transposed")(value.array, to_tuple(order), row_rank);
  }

  [[nodiscard]] nb::object transposed_back(const nb::object& array, size_t row_rank) const {
    return order.rank() == 0 ? array : helper("transposed_back")(array, to_tuple(order), row_rank);
  }

  // Treats the last `axes` of a Normal as one row.
  void fold(size_t axes) {
    grid = {without_last(batch, axes), axes == 0 ? Dims(format.row) : Dims(batch).last(axes)};
  }

  // Folds the fewest axes that let every array be read in place, and without groups if possible:
  // the halves of an image tensor, say. Returns whether it folded any.
  bool fold_to_fit() {
    if (!format.elementwise || batch.rank() < 2 || count_of(batch) == 0) return false;
    for (const bool may_group : {false, true}) {
      const auto fits = [&](const ValueOnGrid& input) {
        if (!input.value->array) return true;
        const auto spacing = grid.spacing(*input.value);
        return spacing && (may_group ? spacing->reaches_every_row : spacing->group == 0);
      };
      for (size_t axes = 0; axes < batch.rank(); ++axes) {
        fold(axes);
        if (std::ranges::all_of(inputs(), fits) && std::ranges::all_of(sums, [&](const Value* sum) {
              return sum == nullptr || fits({sum, grid});
            }))
          return axes != 0;
      }
    }
    fold(0);
    return false;
  }

  template <class Entry, class... Arguments>
  gausskl_status compute(Entry entry, int threads, Arguments... arguments) const {
    const size_t length =
        std::max(p.spread_grid(grid).row_length(), q.spread_grid(grid).row_length());
    return count_of(grid.batch) <= kMostElementsWithGil / std::max<size_t>(length, 1)
               ? call_with_gil(entry, threads, &p.batch, &q.batch, arguments...)
               : call(entry, threads, &p.batch, &q.batch, arguments...);
  }

  // Runs attempt(folded) until it is final. An invalid element spoils its whole folded row, so then
  // it runs again element by element.
  template <class Attempt>
  void run(bool may_fold, bool raises, Attempt attempt) {
    for (bool folded = may_fold && fold_to_fit();; folded = false, fold(0)) {
      p.bind(grid, format.type);
      q.bind(grid, format.type);
      const gausskl_status status = attempt(folded);
      if (folded && status.code != GAUSSKL_OK) continue;
      return check(status, raises, status.operand == GAUSSKL_P ? "p" : "q", batch, order);
    }
  }

  Operand p;
  Operand q;
  RowFormat format;
  Shape batch;
  Shape order;  // the caller's axis for each of the batch's; empty if they are the same
  Grid grid;    // of a mean
  std::array<const Value*, kInputCount> sums{};  // outputs that a fold must suit as well
};

}  // namespace gausskl::python
