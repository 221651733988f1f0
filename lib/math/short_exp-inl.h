// An exponential for where nothing near it cancels.
#if defined(GAUSSKL_MATH_SHORT_EXP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_MATH_SHORT_EXP_INL_H
#undef GAUSSKL_MATH_SHORT_EXP_INL_H
#else
#define GAUSSKL_MATH_SHORT_EXP_INL_H
#endif

#include "math/gaps-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// eˣ = power·rest, for |x| up to kLargestExponent. @SHORT
//
// Where registers hold a table of 2^(j/kSteps) with eight entries or more, it shortens the
// polynomial.
template <class V>
struct ShortExp {
  using T = hn::TFromV<V>;
  using Word = hn::TFromV<Bits<V>>;
  static constexpr size_t N = hn::MaxLanes(hn::DFromV<V>());
  static constexpr size_t kSteps = N * sizeof(T) == 64 ? 2 * N : N == 8 ? 8 : 1;
  static constexpr int kShift = kMantissaBits<V> - std::countr_zero(kSteps);

  // Less the bits that j itself will add.
  alignas(kCacheLine) static constexpr auto kTable = [] {
    std::array<Word, kSteps> table{};
    for (size_t j = 0; j < kSteps; ++j) {
      table[j] = std::bit_cast<Word>(static_cast<T>(kRootsOfTwo[j * (32 / kSteps)])) -
                 (static_cast<Word>(j) << kShift);
    }
    return table;
  }();

  explicit HWY_INLINE ShortExp(V x) {
    const hn::DFromV<Bits<V>> words;
    const V one = splat<V>(1);
    const V rounder = splat<V>(kRounder<V> / kSteps);
    const V rounded = hn::MulAdd(x, splat<V>(std::numbers::log2e), rounder);
    const V z = minus_ln2_times_few(rounded - rounder, x);
    Bits<V> root = bits_of(one);
    if constexpr (kSteps == 1) {
      rest = hn::MulAdd(hn::MulAdd(polynomial(z, Polynomials<T>::kExpTail), z, one), z, one);
    } else {
      rest = hn::MulAdd(polynomial(z, kExpSlope<T, kSteps>), z, one);
      const auto j =
          hn::IndicesFromVec(words, hn::And(bits_of(rounded), splat<Bits<V>>(kSteps - 1)));
      const auto low = hn::Load(words, kTable.data());
      if constexpr (kSteps == N) {
        root = hn::TableLookupLanes(low, j);
      } else {
        root = hn::TwoTablesLookupLanes(words, low, hn::Load(words, kTable.data() + N), j);
      }
    }
    power = from_bits<V>(root + hn::ShiftLeft<kShift>(bits_of(rounded)));
  }

  V power;
  V rest;
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
