// Integer codes of features, and the lower bound on a score that they give.
//
// A query is a = s·(â + α) and an item b = t·(b̂ + β), with integer codes â and b̂. Then
//
//     |⟨a, b⟩ − s·t·⟨â, b̂⟩| ≤ s·t·(|â|₁·max|β| + |α|₂·|b/t|₂)
//
// where |b/t|₂ is at most kItemNorm.
#if defined(GAUSSKL_BANK_CODES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_BANK_CODES_INL_H
#undef GAUSSKL_BANK_CODES_INL_H
#else
#define GAUSSKL_BANK_CODES_INL_H
#endif

#include "bank/describer.h"
#include "bank/product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

using Words = Vec<int32_t>;  // two codes in each lane
using Floats = Vec<float>;

// With rounding and missing low bytes, their product stays below 2³¹, so no sum overflows.
inline constexpr float kItemNorm = 0x1p17F;
inline constexpr float kQueryNorm = 12000;
inline constexpr float kLargestCode = 32767;
// max|β|. Without its low byte, a code is taken to be in the middle of the 256 that remain.
inline constexpr float kFineResidual = 0.5F;
inline constexpr float kCoarseResidual = 128 + kFineResidual;
// Covers the rounding of a sum of up to 2¹⁵ positive floats, which is under 2¹⁴ ε.
inline constexpr float kRoundingRoom = 1 + 0x1p14F * kEpsilon<float>;

// The low half of an item's scale holds its support, which so costs no memory and no bandwidth.
// Invalid Gaussians get kSupportLimit, which matches no valid one.
using Supports = Vec<uint32_t>;
static_assert(kSupportLimit == 0xFFFF);

HWY_INLINE Supports supports_in(Floats scale) {
  return hn::And(bits_of(scale), splat<Supports>(kSupportLimit));
}

// How each lane's features were rounded.
struct Rounding {
  Floats scale;
  Floats code_sum;       // |â|₁
  Floats residual_norm;  // |α|₂
  // The part of the lower bound that is this Gaussian's alone. −∞ rules nothing out.
  Floats least_offset;
};

// Writes features/2 rows of words. Lanes without usable features get zeros.
template <bool kIsQuery>
HWY_INLINE Rounding encode_block(const float* block, size_t features, int32_t* HWY_RESTRICT words) {
  const Tag<float> d;
  constexpr size_t N = kLanes<float>;
  const auto usable = hn::Not(hn::IsNaN(hn::Load(d, block + kOffset * N)));
  const auto row = [&](size_t index) GAUSSKL_INLINE {
    return hn::IfThenElseZero(usable, hn::Load(d, block + index * N));
  };
  // The floor keeps the reciprocal of the scale finite.
  Floats largest = splat<Floats>(0x1p-40);
  for (size_t f = kFirstFeature; f < kFirstFeature + features; f += 2)
    largest = hn::Max(largest, hn::Max(hn::Abs(row(f)), hn::Abs(row(f + 1))));
  const Floats least_scale =
      hn::Max(largest * splat<Floats>(1 / (kLargestCode - 1)),
              row(kNorm) * splat<Floats>(kRoundingRoom / (kIsQuery ? kQueryNorm : kItemNorm)));
  const Floats support = hn::Load(d, block + kSupport * N);
  const Supports label = hn::BitCast(
      Tag<uint32_t>(),
      hn::ConvertInRangeTo(
          Tag<int32_t>(),
          hn::IfThenElse(hn::IsNaN(support), splat<Floats>(kSupportLimit), hn::Abs(support))));
  const Supports rounded_up =
      hn::Or(bits_of(least_scale), splat<Supports>(kSupportLimit)) + splat<Supports>(1);
  const Floats scale = from_bits<Floats>(rounded_up + label);

  const Floats error =
      hn::MulAdd(hn::Abs(row(kOffset)), splat<Floats>(kComparisonError * kEpsilon<float>),
                 row(kError) * splat<Floats>(kFilterMargin));
  Rounding rounding{scale, hn::Zero(d), hn::Zero(d),
                    hn::IfThenElse(usable, row(kOffset) - error, hn::Neg(hn::Inf(d)))};
  const Floats inverse = splat<Floats>(1) / scale;
  const auto code = [&](size_t f) GAUSSKL_INLINE {
    const Floats exact = row(kFirstFeature + f) * inverse;
    const Words nearest = hn::NearestInt(exact);
    if constexpr (kIsQuery) {
      const Floats rounded = hn::ConvertTo(d, nearest);
      rounding.code_sum += hn::Abs(rounded);
      rounding.residual_norm = hn::MulAdd(exact - rounded, exact - rounded, rounding.residual_norm);
    }
    return nearest;
  };
  for (size_t f = 0; f < features; f += 2) {
    const Words even = code(f);
    put(words + f / 2 * N, hn::OrAnd(hn::ShiftLeft<16>(code(f + 1)), even, splat<Words>(0xFFFF)));
  }
  rounding.residual_norm = hn::Sqrt(rounding.residual_norm);
  return rounding;
}

// A block of items is these rows of floats, and its words.
enum ItemRow : uint8_t { kItemOffset, kItemScale };

HWY_INLINE void encode_item_block(const float* block, size_t features, int32_t* words,
                                  float* rows) {
  const Rounding rounding = encode_block<false>(block, features, words);
  // A shrunk query meets this offset unshrunk. Capped, it is under 2⁻³⁰ of the product of the
  // norms, which the query's error covers. A negative one only lowers the bound.
  const Floats cap =
      hn::Load(Tag<float>(), block + kNorm * kLanes<float>) * splat<Floats>(kShrunkNorm * 0x1p-30);
  put(rows + kItemOffset * kLanes<float>,
      hn::IfThenElse(cap < rounding.least_offset, cap, rounding.least_offset));
  put(rows + kItemScale * kLanes<float>, rounding.scale);
}

// A block of queries is these. The errors are for an item whose scale is 1.
enum QueryRow : uint8_t {
  kLeastOffset,
  kScale,
  kFineError,
  kCoarseError,
  kQueryShrinkage,
  kIsCommonPoint,
  kQueryRows
};

HWY_INLINE void encode_query_block(const float* block, size_t features, int32_t* words,
                                   float* rows) {
  constexpr size_t N = kLanes<float>;
  const Rounding rounding = encode_block<true>(block, features, words);
  // Besides rounding to codes, there are the errors in the features themselves and in the scan's
  // floats. Both are shares of norm·norm, and the query's is at most scale·kQueryNorm.
  const double share =
      (kFilterMargin * product_error(features) + kComparisonError) * kEpsilon<float>;
  const Floats per_norm = rounding.residual_norm + splat<Floats>(share * kQueryNorm);
  const auto error = [&](float largest_residual) GAUSSKL_INLINE {
    return rounding.scale * splat<Floats>(kRoundingRoom) *
           hn::MulAdd(rounding.code_sum, splat<Floats>(largest_residual),
                      per_norm * splat<Floats>(kItemNorm));
  };
  put(rows + kLeastOffset * N, rounding.least_offset);
  put(rows + kScale * N, rounding.scale);
  put(rows + kFineError * N, error(kFineResidual));
  put(rows + kCoarseError * N, error(kCoarseResidual));
  const auto row = [&](BlockRow index)
                       GAUSSKL_INLINE { return hn::Load(Tag<float>(), block + index * N); };
  const Floats zero = splat<Floats>(0);
  put(rows + kQueryShrinkage * N, row(kShrinkage));
  put(rows + kIsCommonPoint * N,
      hn::IfThenElseZero(hn::And(row(kNorm) == zero, row(kSupport) > zero), splat<Floats>(1)));
}

// Two rows of words become one row of high bytes and one of low bytes, and back.
struct WordPair {
  Words first;
  Words second;
};

HWY_INLINE WordPair split_bytes(WordPair words) {
  const Tag<uint16_t> d;
  const auto a = hn::BitCast(d, words.first);
  const auto b = hn::BitCast(d, words.second);
  const auto upper = hn::Set(d, 0xFF00);
  return {hn::BitCast(Tag<int32_t>(), hn::OrAnd(hn::ShiftRight<8>(b), a, upper)),
          hn::BitCast(Tag<int32_t>(), hn::Or(hn::ShiftLeft<8>(b), hn::AndNot(upper, a)))};
}

HWY_INLINE WordPair join_bytes(Words high, Words low) {
  const Tag<uint16_t> d;
  const auto h = hn::BitCast(d, high);
  const auto l = hn::BitCast(d, low);
  return {hn::BitCast(Tag<int32_t>(), hn::BitwiseIfThenElse(hn::Set(d, 0xFF00), h, l)),
          hn::BitCast(Tag<int32_t>(), hn::Or(hn::ShiftLeft<8>(h), hn::ShiftRight<8>(l)))};
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
