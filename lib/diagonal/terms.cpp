// The terms of diagonal pairs.
#include "core/isa.h"
#include "diagonal/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "diagonal/terms.cpp"
#include <hwy/foreach_target.h>

#include "diagonal/term_tiles-inl.h"
#include "diagonal/validity-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {
namespace {

template <class T>
class TermWriter {
 public:
  HWY_INLINE TermWriter(const Pairs& pairs, const Demand& demand, const Sink& out)
      : pairs_(pairs), out_(out), tiles_(pairs, demand), marks_(tiles_.take_tile()) {
    for (size_t input = 0; input < kInputCount; ++input)
      is_in_place_ |= pairs.array(input).data == out.data;
  }

  HWY_INLINE void run(Range rows, Range columns, Report& report) {
    for (size_t row = rows.begin; row < rows.end;) {
      const Range block = tiles_.next_rows(row, rows.end);
      bool valid = true;
      for (size_t column = columns.begin; column < columns.end;) {
        const Range part = tiles_.next_columns(column, columns.end);
        tiles_.load(block, part);
        // Mending reads the inputs again, so they are not written over until it is done.
        const bool is_direct = !is_in_place_ && tiles_.lies_in_runs(out_);
        const bool all_valid =
            tiles_.all_terms(is_direct ? tiles_.in_place(out_) : tiles_.packed(tiles_.terms()));
        if (HWY_UNLIKELY(!all_valid && valid))
          find_invalid_rows(block, {column, columns.end}, report);
        valid &= all_valid;
        if (!is_direct) tiles_.copy_out(tiles_.terms(), out_);
        column = part.end;
      }
      if (HWY_UNLIKELY(!valid)) spoil_invalid_rows(block, columns);
      row = block.end;
    }
  }

 private:
  // The columns before these were valid, and may by now hold terms.
  HWY_NOINLINE void find_invalid_rows(Range rows, Range columns, Report& report) {
    mark_pairs(pairs_, rows, columns, marks_);
    report_nan_rows(pairs_, rows, columns, marks_, report);
  }

  HWY_NOINLINE void spoil_invalid_rows(Range rows, Range columns) const {
    const Sink out = out_;
    for (size_t i = 0; i < rows.size(); ++i) {
      if (!std::isnan(marks_[i])) continue;
      std::byte* row = out.address(rows.begin + i, columns.begin);
      if (!out.scattered && columns.size() >= kLanes<T>) {
        each_vector<T>(columns.size(), [&](size_t j) GAUSSKL_INLINE {
          hn::StoreU(splat<Vec<T>>(kNaN<T>), Tag<T>(), reinterpret_cast<T*>(row) + j);
        });
      } else {
        for (size_t j = 0; j < columns.size(); ++j) write(kNaN<T>, row + out.offset(j));
      }
    }
  }

  const Pairs& pairs_;
  const Sink& out_;
  TermTiles<T> tiles_;
  T* marks_;
  bool is_in_place_ = false;
};

template <class T>
void terms(const Pairs& pairs, Range rows, Range columns, const Sink& out, Report& report) {
  if (rows.size() == 0) return;
  const std::array outputs{&out};
  each_layout<T>(pairs, outputs, rows, [&](Range part, bool by_columns) HWY_ATTR {
    Demand demand = demand_for<T>(pairs, part.size(), columns.size(), false);
    demand.own_tiles = 2;
    demand.by_columns = by_columns;
    TermWriter<T>(pairs, demand, out).run(part, columns, report);
  });
}

}  // namespace

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gausskl::impl {

template <class T>
void DiagonalKernels<T>::terms(const Pairs& pairs, Range rows, Range columns, const Sink& out,
                               Report& report) {
  GAUSSKL_DISPATCH(terms<T>)(pairs, rows, columns, out, report);
}

template void DiagonalKernels<float>::terms(const Pairs&, Range, Range, const Sink&, Report&);
template void DiagonalKernels<double>::terms(const Pairs&, Range, Range, const Sink&, Report&);

}  // namespace gausskl::impl
#endif
