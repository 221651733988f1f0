// The inner-product engine: a few queries against a few vectors of items, held in registers.
#if defined(GAUSSKL_BANK_PRODUCT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_BANK_PRODUCT_INL_H
#undef GAUSSKL_BANK_PRODUCT_INL_H
#else
#define GAUSSKL_BANK_PRODUCT_INL_H
#endif

#include "math/loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

inline constexpr bool kHasManyRegisters = HWY_ARCH_ARM_A64 || HWY_MAX_BYTES >= 64;

// Multiplies lanes of floats or doubles.
template <class T>
struct RealProduct {
  using Lane = T;
  using Sum = Vec<T>;
  static constexpr size_t kQueries = std::min<size_t>(kLanes<T>, kHasManyRegisters ? 8 : 4);
  static constexpr size_t kVectors = std::min<size_t>(5, (kHasManyRegisters ? 24 : 12) / kQueries);

  static HWY_INLINE Sum zero() { return hn::Zero(Tag<T>()); }
  static HWY_INLINE void add(Sum& sum, Vec<T> a, Vec<T> b) { sum = hn::MulAdd(a, b, sum); }
  static HWY_INLINE Vec<T> value(Sum sum) { return sum; }
};

// Multiplies lanes that each hold two 16-bit codes.
struct CodeProduct {
  using Lane = int32_t;
  using V = Vec<int32_t>;
  struct Sum {
    V first;
    V second;  // stays zero on targets that add neighbours as they multiply
  };
  static constexpr size_t kQueries = 4;
  static constexpr size_t kVectors = HWY_MAX_BYTES >= 64 ? 4 : 2;

  static HWY_INLINE Sum zero() { return {splat<V>(0), splat<V>(0)}; }
  static HWY_INLINE void add(Sum& sum, V a, V b) {
    const Tag<int16_t> codes;
    sum.first = hn::ReorderWidenMulAccumulate(Tag<int32_t>(), hn::BitCast(codes, a),
                                              hn::BitCast(codes, b), sum.first, sum.second);
  }
  static HWY_INLINE V value(Sum sum) { return hn::RearrangeToOddPlusEven(sum.first, sum.second); }
};

// Both operands are rows of one vector: the queries in neighbouring lanes, and the items in blocks
// `block_size` apart. Gives the sums over `rows` rows to done(query, block, vector).
template <class Product, size_t kVectors, class Lane, class Done>
HWY_INLINE void multiply(const Lane* queries, const Lane* items, size_t block_size, size_t rows,
                         Done done) {
  const Tag<Lane> d;
  constexpr size_t N = kLanes<Lane>;
  typename Product::Sum sums[Product::kQueries][kVectors];
  const auto each_sum = [&](auto body) GAUSSKL_INLINE {
    repeat<Product::kQueries>([&](size_t r) GAUSSKL_INLINE {
      repeat<kVectors>([&](size_t c) GAUSSKL_INLINE { body(r, c); });
    });
  };
  each_sum([&](size_t r, size_t c) GAUSSKL_INLINE { sums[r][c] = Product::zero(); });
  loop<false>(0, rows * N, N, [&](size_t i) GAUSSKL_INLINE {
    each_sum([&](size_t r, size_t c) GAUSSKL_INLINE {
      const Lane* item = items + c * block_size + i;
      // With all 16 registers taken, GCC spills a sum. So each query reads the third block again.
      if (HWY_TARGET == HWY_AVX2 && c == 2) asm volatile("" : "+r"(item));
      Product::add(sums[r][c], hn::Set(d, queries[i + r]), hn::Load(d, item));
    });
  });
  each_sum([&](size_t r, size_t c) GAUSSKL_INLINE { done(r, c, Product::value(sums[r][c])); });
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
