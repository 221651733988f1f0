// Finds the results that a pass left open, and sets padding aside before anything is redone.
#include <bit>

#include "core/isa.h"
#include "full/careful.h"
#include "full/validity.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "full/screen.cpp"
#include <hwy/foreach_target.h>

#include "math/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {
namespace {

// For up to a word of values.
template <class T>
HWY_INLINE uint64_t nan_bits(const T* values, size_t count) {
  const Tag<T> d;
  uint64_t bits = 0;
  size_t i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>)
    bits |= hn::BitsFromMask(d, hn::IsNaN(hn::LoadU(d, values + i))) << i;
  if (i == count) return bits;
  return bits | hn::BitsFromMask(d, hn::IsNaN(load_first<T>(d, values + i, count - i))) << i;
}

// What a valid Gaussian's first element must be. That is far from enough, but padding fails it.
enum class Need : uint8_t { kNumber, kNonZero, kPositive };

Need need_of(const Pairs& pairs, size_t input) {
  const Batch& batch = pairs.side_of(input);
  if (Pairs::is_mean(input) || !batch.is_full()) return Need::kNumber;
  return batch.info().factor == Factor::none ? Need::kPositive : Need::kNonZero;
}

// Drops the rows whose first element fails. Returns whether any row is left.
template <class S>
bool drop_failures(const Rows& from, Need need, size_t first, RowSet& open) {
  using U = hwy::MakeUnsigned<S>;
  const U mask = need == Need::kPositive ? hwy::LimitsMax<U>() : hwy::LimitsMax<U>() >> 1;
  const U least = need == Need::kNumber ? 0 : 1;
  const U span = hwy::ExponentMask<S>() - least;
  uint64_t left = 0;
  const auto drop = [&](auto address_of) GAUSSKL_INLINE {
    for (uint64_t& word : open.words()) {
      uint64_t kept = 0;
      for (uint64_t rest = word; rest != 0; rest &= rest - 1) {
        const int bit = std::countr_zero(rest);
        const U bits = read<U>(address_of(first + static_cast<size_t>(bit)));
        kept |= uint64_t{static_cast<U>((bits & mask) - least) <= span} << bit;
      }
      word = kept;
      left |= kept;
      first += RowSet::kWordRows;
    }
  };
  if (from.is_evenly_spaced()) {
    drop([data = from.data, stride = from.stride](size_t row) {
      return data + static_cast<ptrdiff_t>(row) * stride;
    });
  } else {
    drop([&](size_t row) { return from.row(row); });
  }
  return left != 0;
}

void drop_padding(const Pairs& pairs, size_t first, RowSet& open) {
  for (const Input input : {kSpreadP, kSpreadQ, kMeanP, kMeanQ}) {
    const Rows& from = pairs.array(input);
    const auto any_left = [&]<class S>(std::type_identity<S>) HWY_ATTR {
      return drop_failures<S>(from, need_of(pairs, input), first, open);
    };
    if (!from.is_constant() && !with_storage<double>(from.type, any_left)) return;
  }
}

Fault fault_of(const Pairs& pairs, size_t row) {
  Fault fault;
  for (const int32_t operand : {GAUSSKL_P, GAUSSKL_Q}) {
    fault.operand = operand;
    if (!find_full_causes(operand == GAUSSKL_P ? pairs.p : pairs.q, {row, row + 1}, &fault.code))
      return {GAUSSKL_OUT_OF_MEMORY};
    if (fault) break;
  }
  return fault;
}

HWY_NOINLINE void report_padding(const Pairs& pairs, size_t first, RowSet& open, Report& report) {
  RowSet before = open;
  drop_padding(pairs, first, open);
  size_t count = 0;
  size_t earliest = 0;
  for (size_t i = open.words().size(); i-- > 0;) {
    const uint64_t dropped = before.words()[i] ^ open.words()[i];
    count += hwy::PopCount(dropped);
    if (dropped != 0)
      earliest = first + i * RowSet::kWordRows + static_cast<size_t>(std::countr_zero(dropped));
  }
  if (count == 0) return;
  // A report names only its earliest cause.
  const bool is_named = report.code == GAUSSKL_OK || earliest < report.first_invalid;
  const Fault fault = is_named ? fault_of(pairs, earliest) : Fault{report.code, report.operand};
  report.merge(
      {fault.code, fault.operand, count, fault.code == GAUSSKL_OUT_OF_MEMORY ? 0 : earliest});
}

// Calls body(word, bits) with the bits of the NaN values that go with each word.
template <class T, class Body>
HWY_INLINE void each_word(RowSet& set, const T* values, size_t count, Body body) {
  constexpr size_t kRows = RowSet::kWordRows;
  uint64_t* word = set.words().data();
  size_t i = 0;
  for (; i + kRows <= count; i += kRows) body(*word++, nan_bits(values + i, kRows));
  if (i < count) body(*word, nan_bits(values + i, count - i));
}

template <class T>
RowSet screen(const Pairs& pairs, Range rows, const T* out, Report& report) {
  RowSet open(rows.size());
  uint64_t any = 0;
  each_word(open, out, rows.size(), [&](uint64_t& word, uint64_t bits) { any |= word = bits; });
  if (any != 0) report_padding(pairs, rows.begin, open, report);
  return open;
}

void keep_nan(RowSet& open, const float* out, size_t count) {
  each_word(open, out, count, [](uint64_t& word, uint64_t bits) { word &= bits; });
}

template <class T>
void rewrite_nan(T* out, size_t count) {
  const Tag<T> d;
  const auto alike = [](Vec<T> v) GAUSSKL_INLINE {
    return hn::IfThenElse(hn::IsNaN(v), splat<Vec<T>>(kNaN<T>), v);
  };
  size_t i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>)
    hn::StoreU(alike(hn::LoadU(d, out + i)), d, out + i);
  for (; i < count; ++i) {
    if (std::isnan(read<T>(out, i))) write(kNaN<T>, out, i);
  }
}

}  // namespace
}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gausskl::impl {

template <class T>
RowSet open_rows(const Pairs& pairs, Range rows, const T* out, Report& report) {
  return GAUSSKL_DISPATCH(screen<T>)(pairs, rows, out, report);
}

void keep_open_rows(RowSet& open, const float* out, size_t count) {
  GAUSSKL_DISPATCH(keep_nan)(open, out, count);
}

template <class T>
void make_nans_alike(T* out, size_t count) {
  GAUSSKL_DISPATCH(rewrite_nan<T>)(out, count);
}

template void make_nans_alike(float*, size_t);
template void make_nans_alike(double*, size_t);
template RowSet open_rows(const Pairs&, Range, const float*, Report&);
template RowSet open_rows(const Pairs&, Range, const double*, Report&);

}  // namespace gausskl::impl
#endif
