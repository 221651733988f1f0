// An expert's loop: Highway's own Log and Exp, four rows interleaved, masked tails, no fast-math.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include "diagonal.h"

namespace gausskl::bench {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
struct Highway {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  static constexpr size_t N = hn::MaxLanes(D());
  static constexpr bool kInterleavesRows = true;

  static V constant(double x) { return hn::Set(D(), static_cast<T>(x)); }
  static V log(V x) { return hn::Log(D(), x); }
  static V exp(V x) { return hn::Exp(D(), x); }
  static V log1p(V x) { return hn::Log1p(D(), x); }

  static V whole(auto formula, const Row<T>& row, size_t i) {
    return formula(row, [i](const T* x) { return hn::LoadU(D(), x + i); });
  }
  static V tail(auto formula, const Row<T>& row, size_t i, size_t count) {
    const auto load = [=](const T* x) { return hn::LoadNOr(constant(1), D(), x + i, count); };
    return hn::IfThenElseZero(hn::FirstN(D(), count), formula(row, load));
  }

  static void store(auto formula, Row<T> row, size_t length, T* out) {
    size_t i = 0;
    for (; i + N <= length; i += N) hn::StoreU(whole(formula, row, i), D(), out + i);
    if (i < length) hn::StoreN(tail(formula, row, i, length - i), D(), out + i, length - i);
  }

  template <size_t kRows>
  static void add_rows(auto formula, const Row<T>* rows, size_t length, V (&sums)[kRows]) {
    size_t i = 0;
    for (; i + N <= length; i += N) {
#pragma GCC unroll 4
      for (size_t r = 0; r < kRows; ++r) sums[r] += whole(formula, rows[r], i);
    }
    if (i == length) return;
#pragma GCC unroll 4
    for (size_t r = 0; r < kRows; ++r) sums[r] += tail(formula, rows[r], i, length - i);
  }
  static T sum(auto formula, Row<T> row, size_t length) {
    V sums[]{constant(0)};
    add_rows(formula, &row, length, sums);
    return hn::ReduceSum(D(), sums[0]);
  }
  static void half_sums(auto formula, const Row<T>* rows, size_t length, T* out) {
    V sums[]{constant(0), constant(0), constant(0), constant(0)};
    add_rows(formula, rows, length, sums);
    for (size_t r = 0; r < 4; ++r) out[r] = hn::ReduceSum(D(), sums[r]) / 2;
  }
};

template <size_t kStreams>
uint64_t read_streams(const void* const* arrays, size_t bytes_each) {
  const hn::ScalableTag<uint64_t> d;
  constexpr size_t kLine = 64 / sizeof(uint64_t);
  // Prefetching helps only past the cache, and halves the speed within it.
  const bool prefetches = bytes_each > size_t{4} << 20;
  auto seen = hn::Zero(d);
  for (size_t i = 0; i + kLine <= bytes_each / sizeof(uint64_t); i += kLine) {
    auto lines = hn::Zero(d);
    for (size_t stream = 0; stream < kStreams; ++stream) {
      const uint64_t* line = static_cast<const uint64_t*>(arrays[stream]) + i;
      if (prefetches) __builtin_prefetch(line + 16 * kLine);
      for (size_t j = 0; j < kLine; j += hn::Lanes(d))
        lines = hn::Or(lines, hn::LoadU(d, line + j));
    }
    seen = hn::Or(seen, lines);
  }
  return hn::ReduceSum(d, seen);
}

uint64_t read_only(const void* const* arrays, size_t array_count, size_t bytes_each) {
  return array_count == 2 ? read_streams<2>(arrays, bytes_each)
                          : read_streams<4>(arrays, bytes_each);
}

GAUSSKL_PEER(.name = "expert", .floats = kDiagonal<Highway, float>,
             .doubles = kDiagonal<Highway, double>, .competes = false, .read = read_only);

}  // namespace
}  // namespace gausskl::bench
