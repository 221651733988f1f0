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

// The entries in a table of 2^(j/kSteps) that one permute reads, or 0 if it would be too few to
// help.
template <class T>
inline constexpr size_t kExpSteps = kLanes<T> * sizeof(T) == 64 ? 2 * kLanes<T>
                                    : kLanes<T> == 8            ? 8
                                                                : 0;

// exp(kHalves·x/2) = power·rest. Under 3 ε for an exponent up to 32 in size, at that end.
//
// AVX-512 scales by any power of two in one step. Other targets doubt one beyond the exponent's
// field; at its very ends the result is infinite or NaN, or is only sure to be less than normal.
// kNormal avoids those ends, by halving the range.
template <class V, int kHalves, bool kNormal = false>
struct ShortExp {
  using T = hn::TFromV<V>;
  using Word = hn::TFromV<Bits<V>>;
  static constexpr size_t N = hn::MaxLanes(hn::DFromV<V>());
  static constexpr bool kScales = N * sizeof(T) == 64;
  static constexpr size_t kSteps = kExpSteps<T>;
  static constexpr int kShift = kMantissaBits<V> - std::countr_zero(kSteps);
  static constexpr double kFactor = kHalves / 2.0;
  // A quadratic of z = kFactor·y is ½·kFactor²·(y² + b·y + c), in one multiplication less.
  static constexpr bool kMonic = kSteps == 32;
  static constexpr int kReach = kExponentBias<V> + 1;
  static constexpr uint64_t kDoubt = 2 * kReach * kSteps;
  // Keeps the integer in the rounded number from being negative.
  static constexpr int kOffset = kScales ? 0 : kNormal ? kReach / 2 : kReach - 1;

  // Where the integer is shifted into place, less the bits that j and the offset will add.
  alignas(kCacheLine) static constexpr auto kTable = [] {
    std::array<Word, kSteps> table{};
    for (size_t j = 0; j < kSteps; ++j) {
      const double root = kRootsOfTwo[j * (32 / kSteps)] * (kMonic ? kFactor * kFactor / 2 : 1);
      table[j] = std::bit_cast<Word>(static_cast<T>(root)) -
                 (kScales ? 0 : static_cast<Word>(j + kOffset * kSteps) << kShift);
    }
    return table;
  }();

  HWY_INLINE ShortExp(V x, Bits<V>& doubt) {
    const hn::DFromV<Bits<V>> words;
    const V origin = splat<V>(kRounder<V> / kSteps);
    const V rounder = splat<V>(kRounder<V> / kSteps + kOffset);
    const V rounded = hn::MulAdd(x, splat<V>(kFactor * std::numbers::log2e), rounder);
    const V k = rounded - rounder;
    const V y = minus_ln2_times_few(k, x, 1 / kFactor);
    // Only x86 has such a table, and its permutes read no more of an index than they need.
    const auto j = hn::IndicesFromVec(words, bits_of(rounded));
    Bits<V> root = hn::Load(words, kTable.data());
    if constexpr (kSteps == N) {
      root = hn::TableLookupLanes(root, j);
    } else {
      root = hn::TwoTablesLookupLanes(words, root, hn::Load(words, kTable.data() + N), j);
    }
    if constexpr (kScales) {
      power = hn::MulByFloorPow2(from_bits<V>(root), k);
    } else {
      power = from_bits<V>(root + hn::ShiftLeft<kShift>(bits_of(rounded)));
      const Bits<V> place = hn::Xor(bits_of(rounded), bits_of(origin));
      doubt = hn::Or(doubt, kNormal ? hn::Or(place, place + place) : place);
    }
    if constexpr (kMonic) {
      static_assert(kExpSlope<T, kSteps>[1] == 0.5F);
      rest = hn::MulAdd(y + splat<V>(2 * kExpSlope<T, kSteps>[0] / kFactor), y,
                        splat<V>(2 / (kFactor * kFactor)));
    } else {
      rest = polynomial(y, kSeries);
    }
  }

  V power;
  V rest;

 private:
  // In powers of y.
  static constexpr auto kSeries = [] {
    std::array<T, kExpSlope<T, kSteps>.size() + 1> series{1};
    T factor = 1;
    for (size_t i = 1; i < series.size(); ++i)
      series[i] = kExpSlope<T, kSteps>[i - 1] * (factor *= static_cast<T>(kFactor));
    return series;
  }();
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
