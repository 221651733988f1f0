// The hot loop: turns streams of means and spreads into terms.
#if defined(GAUSSKL_DIAGONAL_TERM_LOOPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_DIAGONAL_TERM_LOOPS_INL_H
#undef GAUSSKL_DIAGONAL_TERM_LOOPS_INL_H
#else
#define GAUSSKL_DIAGONAL_TERM_LOOPS_INL_H
#endif

#include <array>

#include "divergence/divergences-inl.h"
#include "math/row_sums-inl.h"
#include "math/staging-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

using Stream = size_t;
inline constexpr size_t kWeightQ = 4;
inline constexpr size_t kStreamCount = 5;

using Addresses = std::array<const std::byte*, kStreamCount>;

// Runs of elements, each at least one vector long.
struct Runs {
  Addresses first;
  std::array<ptrdiff_t, kStreamCount> stride;
  const Addresses* gathered;  // if not null, each run's addresses, in place of the strides
  size_t count;
  size_t length;
  size_t last_length;
};

// Nearer or further is slower from main memory. Within the cache, even a test for it costs 5%.
inline constexpr size_t kPrefetchBytes = 2304;

// A bit for each lane in which a term is doubted, or their sum overflows.
using Doubted = uint16_t;

// Every mode but kSymmetric gives the same bits for the same pair.
enum class Mode : uint8_t {
  kPlain,
  kSymmetric,
  kStandard,  // q is the standard normal and is not read
  kWeighted,  // q's weights were computed beforehand, which pays for logarithmic forms
  kHoisted,   // both parts were: kSpreadP holds the spread part and kWeightQ the weight
};

template <class Form, Mode kMode, class V, class Load>
HWY_INLINE V term_from(Load input, Bits<V>& doubt) {
  if constexpr (kMode == Mode::kStandard) {
    const V gap = Form::gap(input(kSpreadP), splat<V>(Form::kUnit), doubt);
    return term_of<V>({gap, splat<V>(0.5)}, input(kMeanP));
  } else {
    const V p = input(kSpreadP);
    TermParts<V> parts;
    if constexpr (kMode == Mode::kHoisted) {
      parts = {p, input(kWeightQ)};
    } else if constexpr (kMode == Mode::kWeighted) {
      parts = {Form::gap(p, input(kSpreadQ), doubt), input(kWeightQ)};
    } else if constexpr (kMode == Mode::kSymmetric) {
      parts = SymmetricKl::parts<Form>(p, input(kSpreadQ), doubt);
    } else {
      const V q = input(kSpreadQ);
      parts = {Form::gap(p, q, doubt), Form::weight(q, doubt)};
    }
    return term_of(parts, input(kMeanP) - input(kMeanQ));
  }
}

// Reads streams stored as S, and writes the runs' terms, packed, and each run's lane_sums and
// doubted lanes. Returns the lanes doubted in any run.
template <class T, class S, class Form, Mode kMode, bool kPrefetches>
HWY_NOINLINE Doubted term_loop(const Runs& runs, T* HWY_RESTRICT terms, T* HWY_RESTRICT sums,
                               Doubted* HWY_RESTRICT doubted) {
  using V = Vec<T>;
  const Tag<T> d;
  Addresses at;
  // One by one: a wider load would stall on the caller's narrower stores.
  const auto start_at = [&at](const std::byte* const volatile* addresses) {
    for (size_t stream = 0; stream < kStreamCount; ++stream) at[stream] = addresses[stream];
  };
  start_at(runs.first.data());
  const auto keep = [&](size_t i, V first, auto... second) GAUSSKL_INLINE {
    hn::StoreU(first, d, terms + i);
    (hn::StoreU(second, d, terms + i + kLanes<T>), ...);
    if constexpr (!kPrefetches) return;
    constexpr size_t kBytes = (1 + sizeof...(second)) * kLanes<T> * sizeof(S);
    for (size_t stream = 0; stream < (kMode == Mode::kStandard ? 2 : kWeightQ); ++stream) {
      for (size_t line = 0; line < kBytes; line += kCacheLine) {
        prefetch(at[stream], i * sizeof(S) + line + kPrefetchBytes);
      }
    }
  };
  Doubted any = 0;
  for (size_t run = 1;; ++run, terms += runs.length, sums += kLanes<T>) {
    auto doubt = splat<Bits<V>>(0);
    const auto term = [&](size_t i) GAUSSKL_INLINE {
      const auto input = [&](Stream stream) GAUSSKL_INLINE {
        return in_register(load<S>(d, at[stream] + i * sizeof(S)));
      };
      return term_from<Form, kMode, V>(input, doubt);
    };
    const V sum = lane_sums<T>(run == runs.count ? runs.last_length : runs.length, term, keep);
    check_finite(sum, doubt);
    hn::Store(sum, d, sums);
    any |= * doubted++ =
        static_cast<Doubted>(hn::BitsFromMask(d, hn::Not(trusted<V>(doubt, Form::kDoubt))));
    if (run == runs.count) return any;
    if (HWY_UNLIKELY(runs.gathered != nullptr)) {
      start_at(runs.gathered[run].data());
    } else {
      for (size_t stream = 0; stream < kStreamCount; ++stream) at[stream] += runs.stride[stream];
    }
  }
}

template <class T>
using TermLoop = Doubted (*)(const Runs&, T*, T*, Doubted*);

// Half-precision `storage` is available in the modes that hoist nothing.
template <class T, bool kPrefetches>
HWY_INLINE TermLoop<T> choose_term_loop(int32_t form, Mode mode, int32_t storage) {
  if (mode == Mode::kHoisted)
    return term_loop<T, T, DiagonalForm<GAUSSKL_VARIANCE, Vec<T>>, Mode::kHoisted, kPrefetches>;
  return with_paired_form<Vec<T>>(form, [&]<class Form>(Form) GAUSSKL_INLINE -> TermLoop<T> {
    if constexpr (Form::kUnit == 0) {
      if (mode == Mode::kWeighted) return term_loop<T, T, Form, Mode::kWeighted, kPrefetches>;
    }
    const auto stored_as = [&]<class S>(std::type_identity<S>) GAUSSKL_INLINE -> TermLoop<T> {
      if (mode == Mode::kStandard) return term_loop<T, S, Form, Mode::kStandard, kPrefetches>;
      return mode == Mode::kPlain ? term_loop<T, S, Form, Mode::kPlain, kPrefetches>
                                  : term_loop<T, S, Form, Mode::kSymmetric, kPrefetches>;
    };
    if constexpr (std::is_same_v<T, double>) {
      return stored_as(std::type_identity<double>());
    } else {
      return with_storage<T>(storage, stored_as);
    }
  });
}

// Computes q's weights for kWeighted. Doubted ones become NaN, so that the loop doubts their terms.
template <class T>
HWY_NOINLINE void hoist_weights(int32_t form, const T* q, size_t count, T* weights) {
  using V = Vec<T>;
  with_paired_form<V>(form, [&]<class Form>(Form) GAUSSKL_INLINE {
    for (size_t i = 0; i < count; i += kLanes<T>) {
      auto doubt = splat<Bits<V>>(0);
      const V weight = Form::weight(hn::Load(Tag<T>(), q + i), doubt);
      hn::Store(nan_where_doubted(weight, doubt, Form::kDoubt), Tag<T>(), weights + i);
    }
  });
}

// Replaces p's spreads with the spread parts and q's with the weights, for kHoisted.
template <class T>
HWY_NOINLINE void hoist_parts(int32_t form, bool symmetric, T* p, T* q, size_t count) {
  using V = Vec<T>;
  const Tag<T> d;
  with_paired_form<V>(form, [&]<class Form>(Form) GAUSSKL_INLINE {
    for (size_t i = 0; i < count; i += kLanes<T>) {
      auto doubt = splat<Bits<V>>(0);
      const V a = hn::Load(d, p + i);
      const V b = hn::Load(d, q + i);
      const TermParts<V> parts = symmetric
                                     ? SymmetricKl::parts<Form>(a, b, doubt)
                                     : TermParts<V>{Form::gap(a, b, doubt), Form::weight(b, doubt)};
      hn::Store(nan_where_doubted(parts.spread, doubt, Form::kDoubt), d, p + i);
      hn::Store(parts.weight, d, q + i);
    }
  });
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
