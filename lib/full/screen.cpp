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

// What each element of a valid Gaussian's mean, or of its spread's diagonal, must be. That is far
// from enough, but padding and collapsed dimensions fail it.
template <class S>
class Need {
 public:
  Need(const Pairs& pairs, size_t input) {
    const FormInfo& form = pairs.side_of(input).info();
    const bool is_matrix = !Pairs::is_mean(input) && form.shape == Shape::full;
    const bool is_positive = is_matrix && form.factor == Factor::none;
    mask_ = is_positive ? hwy::LimitsMax<U>() : hwy::LimitsMax<U>() >> 1;
    least_ = is_matrix ? 1 : 0;
  }

  // Not NaN; for a matrix, not zero; and for a symmetric one, not negative.
  [[nodiscard]] bool is_met_at(const std::byte* element) const {
    return static_cast<U>((read<U>(element) & mask_) - least_) <=
           static_cast<U>(hwy::ExponentMask<S>() - least_);
  }

 private:
  using U = hwy::MakeUnsigned<S>;
  U mask_;
  U least_;
};

// Drops the rows whose element at address_of(offset) fails.
template <class S, class AddressOf>
HWY_INLINE void drop_failures(Need<S> need, AddressOf address_of, RowSet& open) {
  size_t first = 0;
  for (uint64_t& word : open.words()) {
    uint64_t kept = 0;
    for (uint64_t rest = word; rest != 0; rest &= rest - 1) {
      const auto bit = static_cast<size_t>(std::countr_zero(rest));
      kept |= uint64_t{need.is_met_at(address_of(first + bit))} << bit;
    }
    word = kept;
    first += RowSet::kWordRows;
  }
}

// Looks for an element that fails in one row of an array, and then tests it in every open row.
// Returns whether it found one.
template <class S>
bool drop_like(const Pairs& pairs, size_t input, size_t first, size_t sample, RowSet& open) {
  const Rows& from = pairs.array(input);
  const Need<S> need(pairs, input);
  const bool is_matrix = !Pairs::is_mean(input) && pairs.side_of(input).is_full();
  const ptrdiff_t step = from.step() + (is_matrix ? from.offset(pairs.dim()) : 0);
  const std::byte* row = from.row(first + sample);
  ptrdiff_t place = 0;
  for (size_t left = pairs.dim(); need.is_met_at(row + place); place += step) {
    if (--left == 0) return false;
  }
  if (from.is_evenly_spaced()) {
    drop_failures(
        need,
        [start = from.row(first) + place, stride = from.stride](size_t i) {
          return start + static_cast<ptrdiff_t>(i) * stride;
        },
        open);
  } else {
    drop_failures(need, [&](size_t i) { return from.row(first + i) + place; }, open);
  }
  return true;
}

// Testing every element of every row would cost more than redoing the smallest pairs. So it stops
// once a few rows have passed, and the careful code finds whatever is left.
void drop_padding(const Pairs& pairs, size_t first, RowSet& open) {
  const std::span<uint64_t> words = open.words();
  size_t patience = std::min<size_t>(8, 1 + open.count() / 32);
  for (size_t i = 0; i < words.size(); ++i) {
    for (uint64_t rest = words[i]; rest != 0; rest &= (rest - 1) & words[i]) {
      const size_t sample = i * RowSet::kWordRows + static_cast<size_t>(std::countr_zero(rest));
      const bool failed = std::ranges::any_of(
          std::array{kSpreadP, kSpreadQ, kMeanP, kMeanQ}, [&](Input input) HWY_ATTR {
            const Rows& from = pairs.array(input);
            return !from.is_constant() &&
                   with_storage<double>(from.type, [&]<class S>(std::type_identity<S>) HWY_ATTR {
                     return drop_like<S>(pairs, input, first, sample, open);
                   });
          });
      if (!failed && --patience == 0) return;
    }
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
