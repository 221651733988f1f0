// How the fast formulas note, without a branch, that a lane is outside the range they are right
// for.
//
// A doubt starts at zero and only rises, by integer maxima. Its lane is trusted while it is below a
// limit that goes with the check. Checks with different limits do not share a doubt.
#if defined(GAUSSKL_MATH_DOUBT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_MATH_DOUBT_INL_H
#undef GAUSSKL_MATH_DOUBT_INL_H
#else
#define GAUSSKL_MATH_DOUBT_INL_H
#endif

#include <bit>

#include "math/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

template <class V>
inline constexpr int kMantissaBits = hwy::MantissaBits<hn::TFromV<V>>();
template <class V>
inline constexpr int kExponentBias = std::numeric_limits<hn::TFromV<V>>::max_exponent - 1;
template <class V>
inline constexpr uint64_t kBinade = uint64_t{1} << kMantissaBits<V>;

// Applies an operation to each 16 bits by themselves, a width at which every target has it.
template <class U, class Operation>
HWY_INLINE U by_shorts(U a, U b, Operation operation) {
  const hn::DFromV<U> d;
  const hn::Repartition<uint16_t, decltype(d)> shorts;
  return hn::BitCast(d, operation(hn::BitCast(shorts, a), hn::BitCast(shorts, b)));
}

// Only the top 16 bits of a lane count.
template <class U>
HWY_INLINE void raise_doubt(U& doubt, U to) {
  doubt = by_shorts(doubt, to, [](auto a, auto b) GAUSSKL_INLINE { return hn::Max(a, b); });
}

// A loop waits on every step of its doubt, so this takes one for both.
template <class U>
HWY_INLINE void raise_doubt(U& doubt, U first, U second) {
  raise_doubt(first, second);
  raise_doubt(doubt, first);
}

template <class V>
HWY_INLINE MaskOf<V> trusted(Bits<V> doubt, uint64_t limit) {
  return hn::RebindMask(hn::DFromV<V>(), doubt < splat<Bits<V>>(limit));
}

template <class V>
HWY_INLINE V nan_where_doubted(V value, Bits<V> doubt, uint64_t limit) {
  return hn::IfThenElse(trusted<V>(doubt, limit), value, hn::NaN(hn::DFromV<V>()));
}

// Doubts lanes that are infinite or NaN, under any limit.
template <class V>
HWY_INLINE void check_finite(V x, Bits<V>& doubt) {
  doubt = hn::Or(doubt, bits_of(x - x));  // NOLINT(misc-redundant-expression)
}

// Trusts positive numbers from 2^−kReach up to 2^kReach.
template <class V, int kReach>
struct Scales {
  static constexpr uint64_t kLowest = (kExponentBias<V> - kReach) * kBinade<V>;
  static constexpr uint64_t kLimit = 2 * kReach * kBinade<V>;

  static HWY_INLINE Bits<V> place_of(V x) { return bits_of(x) - splat<Bits<V>>(kLowest); }
  static HWY_INLINE void check(V x, Bits<V>& doubt) { raise_doubt(doubt, place_of(x)); }
  static HWY_INLINE void check(V x, V y, Bits<V>& doubt) {
    raise_doubt(doubt, place_of(x), place_of(y));
  }
};

// Their sums and halved reciprocals are normal: 2^±124 in float, and 2^±1020 in double.
template <class V>
using WideScales = Scales<V, kExponentBias<V> - 3>;
// So are those of their squares: 2^±62 in float, and 2^±510 in double.
template <class V>
using RootScales = Scales<V, (kExponentBias<V> - 3) / 2>;

template <class V>
inline constexpr uint64_t kScaleDoubt = WideScales<V>::kLimit;

template <class V>
HWY_INLINE void check_scale(V x, Bits<V>& doubt) {
  WideScales<V>::check(x, doubt);
}

// Below this in size, a number's halved exponential is normal.
template <class V>
inline constexpr hn::TFromV<V> kLargestExponent = sizeof(hn::TFromV<V>) == 4 ? 86 : 704;
template <class V>
inline constexpr uint64_t kExponentDoubt = std::bit_cast<hn::TFromV<Bits<V>>>(kLargestExponent<V>);

template <class V>
HWY_INLINE void check_exponent(V x, Bits<V>& doubt) {
  raise_doubt(doubt, bits_of(hn::Abs(x)));
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
