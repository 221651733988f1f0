// Integer codes of features, and the lower bound on a score that they give.
//
// A query is a = s·(â + α) and an item b = t·(b̂ + β), with integer codes â and b̂. Then
//
//     |⟨a, b⟩ − s·t·⟨â, b̂⟩| ≤ s·t·(|â|₁·max|β| + |α|₂·|b/t|₂)
//
// where max|β| is ½, or 128½ from the high bytes alone, and |b/t|₂ is at most kItemNorm.
#if defined(GAUSSKL_BANK_CODES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_BANK_CODES_INL_H
#undef GAUSSKL_BANK_CODES_INL_H
#else
#define GAUSSKL_BANK_CODES_INL_H
#endif

#include "bank/frame.h"
#include "bank/product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

using Words = Vec<int32_t>;  // two codes in each lane
using Floats = Vec<float>;

// With rounding and missing low bytes, their product stays below 2³¹, so no sum overflows.
inline constexpr float kItemNorm = 0x1p17F;
inline constexpr float kQueryNorm = 12000;
inline constexpr float kLargestCode = 32767;

// How each lane's features were rounded.
struct Rounding {
  Floats scale;
  Floats code_sum;       // |â|₁
  Floats residual_norm;  // |α|₂
  hn::Mask<Tag<float>> usable;
};

// Writes features/2 rows of words. Lanes without usable features get zeros.
template <Party kParty>
HWY_INLINE Rounding encode_block(const float* block, size_t features, int32_t* HWY_RESTRICT words) {
  const Tag<float> d;
  constexpr size_t N = kLanes<float>;
  const auto usable = hn::Not(hn::IsNaN(hn::Load(d, block + kOffset * N)));
  const auto feature = [&](size_t f) GAUSSKL_INLINE {
    return hn::IfThenElseZero(usable, hn::Load(d, block + (kFirstFeature + f) * N));
  };
  // The floor keeps the squares of what matters from underflowing.
  Floats largest = splat<Floats>(0x1p-40);
  Floats squares = hn::Zero(d);
  for (size_t f = 0; f < features; f += 2) {
    const Floats a = feature(f);
    const Floats b = feature(f + 1);
    largest = hn::Max(largest, hn::Max(hn::Abs(a), hn::Abs(b)));
    squares += hn::MulAdd(a, a, b * b);
  }
  constexpr float kNorm = kParty == Party::kItem ? kItemNorm : kQueryNorm;
  const Floats scale = hn::Max(largest / splat<Floats>(kLargestCode - 1),
                               hn::Sqrt(squares) * splat<Floats>(1.002F / kNorm));
  const Floats inverse = splat<Floats>(1) / scale;
  Rounding rounding{scale, hn::Zero(d), hn::Zero(d), usable};
  const auto code = [&](size_t f) GAUSSKL_INLINE {
    const Floats exact = feature(f) * inverse;
    const Words nearest = hn::NearestInt(exact);
    if constexpr (kParty == Party::kQuery) {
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

// The part of the lower bound that is one Gaussian's alone. −∞ makes an item always a candidate.
HWY_INLINE Floats least_offset(const float* block, const Rounding& rounding) {
  const Tag<float> d;
  const Floats least =
      hn::NegMulAdd(hn::Load(d, block + kSlack * kLanes<float>), splat<Floats>(kErrorPerFloor),
                    hn::Load(d, block + kOffset * kLanes<float>));
  return hn::IfThenElse(rounding.usable, least, hn::Neg(hn::Inf(d)));
}

// An item's bounds are its least offset and its scale.
HWY_INLINE void encode_item_block(const float* block, size_t features, int32_t* words,
                                  float* bounds) {
  const Tag<float> d;
  const Rounding rounding = encode_block<Party::kItem>(block, features, words);
  // The query's error term allows for a weight of up to kItemNorm·scale. A larger one is rare.
  const auto covered =
      hn::Load(d, block + kWeight * kLanes<float>) <= rounding.scale * splat<Floats>(kItemNorm);
  put(bounds, hn::IfThenElse(covered, least_offset(block, rounding), hn::Neg(hn::Inf(d))));
  put(bounds + kLanes<float>, rounding.scale);
}

// A block of queries is these rows of floats, and then its words.
enum QueryRow : uint8_t { kLeastOffset, kScale, kFineError, kCoarseError, kQueryRows };

HWY_INLINE void encode_query_block(const float* block, size_t features, int32_t* words,
                                   float* rows) {
  constexpr size_t N = kLanes<float>;
  const Rounding rounding = encode_block<Party::kQuery>(block, features, words);
  // The last term covers the rounding of the floats here and in the scan.
  const Floats per_norm =
      hn::MulAdd(hn::Load(Tag<float>(), block + kWeight * N), splat<Floats>(kErrorPerFloor),
                 rounding.scale * hn::MulAdd(rounding.residual_norm, splat<Floats>(1.01),
                                             splat<Floats>(16 * kEpsilon<float> * kQueryNorm)));
  const auto error = [&](float largest_residual) GAUSSKL_INLINE {
    return hn::MulAdd(rounding.scale * rounding.code_sum, splat<Floats>(1.01F * largest_residual),
                      per_norm * splat<Floats>(kItemNorm));
  };
  put(rows + kLeastOffset * N, least_offset(block, rounding));
  put(rows + kScale * N, rounding.scale);
  put(rows + kFineError * N, error(0.5F));
  put(rows + kCoarseError * N, error(128.5F));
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
