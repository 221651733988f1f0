#include "gradient/strided_sums.h"

#include "core/isa.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gradient/strided_sums.cpp"
#include <hwy/foreach_target.h>

#include "math/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {
namespace {

using V = Vec<double>;
constexpr size_t N = kLanes<double>;

// Sums of T. Only those of doubles need to keep what their rounding loses.
template <class T>
struct Running {
  static constexpr bool kCompensates = std::is_same_v<T, double>;

  // As CompensatedSum, whose operators would lack the vectors' target.
  HWY_INLINE void add(V term) {
    const V next = sum + term;
    const V taken = next - sum;
    if constexpr (kCompensates) lost += (sum - (next - taken)) + (term - taken);
    sum = next;
  }
  [[nodiscard]] HWY_INLINE V value() const {
    return sum + hn::IfThenElseZero(hn::IsFinite(sum), lost);
  }

  V sum;
  V lost;
};

// Calls body(i, read, write) on each vector of a run. Only the last pays for being short.
template <class Body>
HWY_INLINE void each_part(size_t length, Body body) {
  const Tag<double> d;
  size_t i = 0;
  for (; i + N <= length; i += N) {
    body(
        i, [d]<class S>(const S* from) GAUSSKL_INLINE { return load<S>(d, from); },
        [d](V value, double* to) GAUSSKL_INLINE { hn::StoreU(value, d, to); });
  }
  const size_t rest = length - i;
  if (rest == 0) return;
  body(
      i, [=]<class S>(const S* from) GAUSSKL_INLINE { return load_first<S>(d, from, rest); },
      [=](V value, double* to) GAUSSKL_INLINE { hn::StoreN(value, d, to, rest); });
}

// Replaces the first `rows` results with each row's sum.
template <class T>
HWY_INLINE void total_each_row(T* results, size_t rows, size_t length) {
  for (size_t row = 0; row < rows; ++row) {
    Running<T> total{splat<V>(0), splat<V>(0)};
    each_part(length, [&](size_t i, auto read, auto)
                          GAUSSKL_INLINE { total.add(read(results + row * length + i)); });
    results[row] = static_cast<T>(hn::ReduceSum(Tag<double>(), total.value()));
  }
}

// Adds `runs` runs of `length`, which lie one after another, to one run of sums.
template <class T>
HWY_INLINE void add_runs(const T* results, size_t runs, size_t length, double* sums, double* lost) {
  each_part(length, [&](size_t i, auto read, auto write) GAUSSKL_INLINE {
    Running<T> total{read(sums + i), Running<T>::kCompensates ? read(lost + i) : splat<V>(0)};
    for (size_t run = 0; run < runs; ++run) total.add(read(results + run * length + i));
    write(total.sum, sums + i);
    if constexpr (Running<T>::kCompensates) write(total.lost, lost + i);
  });
}

template <class T>
void add_block(StridedSums& to, Range pairs, T* results) {
  const size_t width = to.width;
  if (width != to.length) total_each_row(results, pairs.size(), to.length);
  const size_t group = repeats_rows(to.out) ? to.out.strides->group : to.slots;
  size_t slot = to.slot_of(pairs.begin);
  size_t left = to.out.stride == 0 ? to.first_pair_of(slot + 1) - pairs.begin : group - slot;
  for (size_t done = 0; done < pairs.size(); left = group) {
    size_t rows = std::min(left, pairs.size() - done);
    double* sums = &to.sums[slot * width];
    double* lost = Running<T>::kCompensates ? sums + to.slots * width : nullptr;
    if (to.out.stride == 0) {
      add_runs(results + done * width, rows, width, sums, lost);
      ++slot;
    } else {
      // Whole groups that are short go together, so that their sums stay in registers.
      constexpr size_t kLongGroup = 256;
      const size_t runs =
          rows == group && rows * width < kLongGroup ? (pairs.size() - done) / group : 1;
      add_runs(results + done * width, runs, rows * width, sums, lost);
      rows *= runs;
      slot = 0;
    }
    done += rows;
  }
}

}  // namespace
}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gausskl::impl {

bool StridedSums::start(const Sink& to, size_t pair_count, size_t row_length) {
  out = to;
  length = row_length;
  width = repeats_elements(out) ? 1 : length;
  slots = !repeats_rows(out) ? pair_count
          : out.stride == 0  ? slot_of(pair_count - 1) + 1
                             : std::min(pair_count, out.strides->group);
  const size_t size = slots * width * (out.type == GAUSSKL_FLOAT64 ? 2 : 1);
  if (!sums.allocate(size)) return false;
  std::fill_n(sums.get(), size, 0);
  return true;
}

template <class T>
void StridedSums::add(Range pairs, T* results) {
  GAUSSKL_DISPATCH(add_block<T>)(*this, pairs, results);
}

template <class T>
bool StridedSums::finish() const {
  bool defined = true;
  const Sink to = out;
  const double* sum = sums.get();
  const size_t lost_at = slots * width;
  for (size_t slot = 0; slot < slots; ++slot) {
    std::byte* row = to.row(first_pair_of(slot));
    for (size_t column = 0; column < width; ++column, ++sum) {
      const bool adds_lost = std::is_same_v<T, double> && std::isfinite(*sum);
      defined &= !std::isnan(*sum);
      write(static_cast<T>(adds_lost ? *sum + sum[lost_at] : *sum), row + to.offset(column));
    }
  }
  return defined;
}

template void StridedSums::add(Range, float*);
template void StridedSums::add(Range, double*);
template bool StridedSums::finish<float>() const;
template bool StridedSums::finish<double>() const;

}  // namespace gausskl::impl
#endif
