// The direct kernels for diagonal pairs. They add each row's terms in the planned loops' order.
#include "core/isa.h"
#include "diagonal/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "diagonal/direct.cpp"
#include <hwy/foreach_target.h>

#include "diagonal/row_loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {
namespace {

constexpr std::array kArrays{&gausskl_pairs::p_mean, &gausskl_pairs::p_spread,
                             &gausskl_pairs::q_mean, &gausskl_pairs::q_spread};

HWY_INLINE Stream stream_of(const gausskl_pairs& pairs, size_t input) {
  const gausskl_rows& rows = pairs.*kArrays[input];
  return {static_cast<const std::byte*>(rows.data), rows.stride};
}

// The first `count` elements, which are at most kMost, and zeros. A masked load waits for any store
// within its vector's reach, so it is no wider than it must be.
template <size_t kMost, class T>
HWY_INLINE Vec<T> load_few(const std::byte* from, size_t count) {
  const hn::CappedTag<T, kMost> narrow;
  return hn::ZeroExtendResizeBitCast(
      Tag<T>(), narrow,
      kMost <= 2 && kMost == count ? load<T>(narrow, from) : load_first<T>(narrow, from, count));
}

// Calls body(kMost) with the narrowest vector that holds `count` elements.
template <class T, size_t kMost = kLanes<T>, class Body>
HWY_INLINE auto with_width(size_t count, Body body) {
  if constexpr (kMost * sizeof(T) > 16) {
    if (count <= kMost / 2) return with_width<T, kMost / 2>(count, body);
  }
  return body(std::integral_constant<size_t, kMost>());
}

// Likewise a masked store would hold up the loads of whatever lies beside `out`.
template <class V, class T>
HWY_INLINE void store_few(V v, size_t count, T* out) {
  const hn::DFromV<V> d;
  constexpr size_t N = hn::MaxLanes(d);
  if (count == N) return hn::StoreU(v, d, out);
  if constexpr (N > 1) {
    const hn::Half<decltype(d)> half;
    auto rest = hn::LowerHalf(half, v);
    if (count > N / 2) {
      hn::StoreU(rest, half, std::exchange(out, out + N / 2));
      rest = hn::UpperHalf(half, v);
      count -= N / 2;
    }
    store_few(rest, count, out);
  }
}

// Either may be the standard normal.
HWY_INLINE int32_t common_form(int32_t p, int32_t q) {
  if (p == GAUSSKL_STANDARD_NORMAL) p = q;
  const bool alike = q == p || q == GAUSSKL_STANDARD_NORMAL;
  return alike && compares_exactly(form_info(p)) ? p : GAUSSKL_VARIANCE;
}

// What does not depend on the form.
template <class T, Sharing kSharing>
struct Layouts {
  static constexpr size_t kRead = kSharing == Sharing::kStandard ? 2 : kInputCount;

  static HWY_INLINE Addresses row(const gausskl_pairs& pairs, size_t i) {
    Addresses at{};
    repeat<kRead>([&](size_t input) GAUSSKL_INLINE { at[input] = stream_of(pairs, input).at(i); });
    return at;
  }

  static HWY_INLINE bool are_packed(const gausskl_pairs& pairs) {
    size_t gaps = 0;
    repeat<kRead>([&](size_t input) GAUSSKL_INLINE {
      gaps |= static_cast<size_t>(stream_of(pairs, input).stride) ^ (pairs.dim * sizeof(T));
    });
    return gaps == 0;
  }
};

// Joins the lanes of each of up to a vector's worth of rows.
template <class Join, class T>
HWY_INLINE Vec<T> fold_rows(const T* lanes, size_t rows) {
  constexpr size_t N = kLanes<T>;
  const Tag<T> d;
  const auto row = [lanes](size_t i) GAUSSKL_INLINE { return hn::Load(Tag<T>(), lanes + i * N); };
  // Lanes past the last row hold anything, and reach no result.
  if (4 * rows > N) return fold_leaves<N, Join>(0, row);
  Vec<T> folded = splat<Vec<T>>(1);
  for (size_t i = rows; i-- > 0;)
    folded = hn::IfThenElse(hn::FirstN(d, i + 1), fold_lanes<Join>(row(i)), folded);
  return folded;
}

template <class D, class Form, Sharing kSharing, class T>
class Direct {
 public:
  static DirectKernel<T> choose(const DirectKey& key) {
    if (key.dim > N) return key.single ? long_pair : long_pairs;
    return choose_short<N>(key);
  }

 private:
  using V = Vec<T>;
  using Exact = ExactTier<D, Form, V>;
  using Rows = Layouts<T, kSharing>;
  static constexpr size_t N = kLanes<T>;
  static constexpr size_t kLeastRough = least_rough_length_of<D, T>(Form::kLogarithmic);
  static constexpr bool kStandard = kSharing == Sharing::kStandard;

  template <size_t kWidth>
  static DirectKernel<T> choose_short(const DirectKey& key) {
    if constexpr (kWidth > 1) {
      if (key.dim <= kWidth / 2) return choose_short<kWidth / 2>(key);
    }
    return key.single ? short_pair<kWidth> : short_pairs<kWidth>;
  }

  using Inputs = std::array<V, kInputCount>;

  // The spare lanes hold the standard normal on both sides, whose term is 0.
  template <size_t kMost>
  static HWY_INLINE Inputs first_inputs(const Addresses& at, size_t count) {
    const auto input = [&](Input which, int spare) GAUSSKL_INLINE {
      if (which >= Rows::kRead) return splat<V>(spare);
      const V loaded = load_few<kMost, T>(at[which], count);
      return spare == 0 ? loaded
                        : hn::IfThenElse(hn::FirstN(Tag<T>(), count), loaded, splat<V>(spare));
    };
    return {input(kMeanP, 0), input(kSpreadP, Form::kUnit), input(kMeanQ, 0),
            input(kSpreadQ, Form::kUnit)};
  }

  static HWY_INLINE Inputs any_first_inputs(const Addresses& at, size_t count) {
    return with_width<T>(count,
                         [&](auto width) GAUSSKL_INLINE { return first_inputs<width>(at, count); });
  }

  static HWY_INLINE V terms_of(const Inputs& in, Bits<V>& doubt) {
    if constexpr (kStandard) {
      return Exact::term(
          {Exact::spread(in[kSpreadP], in[kSpreadQ], doubt), splat<V>(Exact::kUnitWeight)},
          in[kMeanP]);
    } else {
      return Exact::term(Exact::parts(in[kSpreadP], in[kSpreadQ], doubt), in[kMeanP] - in[kMeanQ]);
    }
  }

  // Leaves the sum of each kWidth lanes in the first of them.
  template <size_t kWidth>
  static HWY_INLINE T sum_first(V terms) {
    return hn::GetLane(fold_lanes(hn::ResizeBitCast(hn::CappedTag<T, kWidth>(), terms)));
  }

  static HWY_INLINE bool are_trusted(Bits<V> doubt) {
    return hn::AllTrue(Tag<T>(), trusted<V>(doubt, Exact::kDoubt));
  }

  static HWY_INLINE bool keep(T value, T* out) {
    write(value, out);
    return value < kInfinity<T>;
  }

  template <size_t kWidth>
  static bool short_pair(const gausskl_pairs& pairs, T* out) {
    auto doubt = splat<Bits<V>>(0);
    const size_t dim = kWidth <= 2 ? kWidth : pairs.dim;
    if (dim > kWidth) __builtin_unreachable();
    const V terms = terms_of(first_inputs<kWidth>(Rows::row(pairs, 0), dim), doubt);
    T value = hn::GetLane(terms);
    if constexpr (kWidth > 1) value = sum_first<kWidth>(terms);
    return keep(value, out) && are_trusted(doubt);
  }

  // Rows whose length rounds up to kWidth.
  template <size_t kWidth>
  static bool short_pairs(const gausskl_pairs& pairs, T* out) {
    const size_t dim = kWidth <= 2 ? kWidth : pairs.dim;
    const size_t count = pairs.count;
    if (dim > kWidth) __builtin_unreachable();
    auto doubt = splat<Bits<V>>(0);
    if (Rows::are_packed(pairs) && (kWidth < N || count > 4)) {
      if (count > N / kWidth) return as_one_run(pairs, out);
      const Tag<T> d;
      V sums = terms_of(any_first_inputs(Rows::row(pairs, 0), count * dim), doubt);
      check_finite(sums, doubt);
      if (dim != kWidth) {
        using U = Bits<V>;
        const U lane = hn::Iota(hn::DFromV<U>(), 0);
        const U column = hn::And(lane, splat<U>(kWidth - 1));
        const U slot = hn::ShiftRight<std::countr_zero(kWidth)>(lane);
        const auto source = hn::IndicesFromVec(d, slot * splat<U>(dim) + column);
        sums = hn::IfThenElseZero(hn::RebindMask(d, column < splat<U>(dim)),
                                  hn::TableLookupLanes(sums, source));
      }
      sums = fold_leaves<kWidth>(0, [sums](size_t) GAUSSKL_INLINE { return sums; });
      store_few(hn::ResizeBitCast(hn::CappedTag<T, N / kWidth>(), sums), count, out);
      return are_trusted(doubt);
    }
    if (count * (N - dim) > 24 * N) return false;
    for (size_t row = 0; row < count; ++row) {
      const V terms = terms_of(first_inputs<kWidth>(Rows::row(pairs, row), dim), doubt);
      T value = hn::GetLane(terms);
      if constexpr (kWidth > 1) value = sum_first<kWidth>(terms);
      if (!keep(value, out + row)) return false;
    }
    return are_trusted(doubt);
  }

  // Takes packed rows as one run, which wastes no lanes.
  static HWY_NOINLINE bool as_one_run(const gausskl_pairs& pairs, T* out) {
    constexpr size_t kMost = 4 * kPieceSize<T>;
    alignas(kCacheLine) T terms[kMost + kRowSumSlack<T>];
    const size_t size = pairs.count * pairs.dim;
    if (size > kMost) return false;
    RunReader<Exact, kSharing, T, T> reader{Rows::row(pairs, 0), {}};
    auto doubt = splat<Bits<V>>(0);
    V total = splat<V>(0);
    const auto term = [&](size_t i) GAUSSKL_INLINE {
      const auto at = static_cast<ptrdiff_t>(i * sizeof(T));
      return Exact::term(reader.parts(at, doubt), reader.delta(at));
    };
    size_t i = 0;
#pragma GCC unroll 1
    for (; i + 2 * N <= size; i += 2 * N) {
      const V first = term(i);
      const V second = term(i + N);
      put(terms + i, first);
      put(terms + i + N, second);
      total += first + second;
    }
    if (i + N <= size) {
      const V one = term(i);
      put(terms + i, one);
      total += one;
      i += N;
    }
    if (i < size) {
      repeat<Rows::kRead>([&](size_t input) GAUSSKL_INLINE { reader.at[input] += i * sizeof(T); });
      const V last = terms_of(any_first_inputs(reader.at, size - i), doubt);
      put(terms + i, last);
      total += last;
    }
    check_finite(total, doubt);
    sum_rows(terms, pairs.count, pairs.dim, out);
    return are_trusted(doubt);
  }

  template <class Tier>
  static HWY_INLINE auto sum_row(const Addresses& at, size_t dim) {
    return sum_run<Tier, Unroll::kBlocks>(RunReader<Tier, kSharing, T, T>{at, {}},
                                          along_row<T>(dim, sizeof(T)), [](ptrdiff_t) {});
  }

  static HWY_NOINLINE bool exact_pair(const gausskl_pairs& pairs, T* out) {
    return keep(sum_lanes<T>(sum_row<Exact>(Rows::row(pairs, 0), pairs.dim).sum), out);
  }

  static HWY_NOINLINE bool long_pair(const gausskl_pairs& pairs, T* out) {
    const size_t dim = pairs.dim;
    if (dim > kPieceSize<T>) return false;
    if constexpr (kLeastRough != SIZE_MAX) {
      if (dim >= kLeastRough) {
        using Rough = typename D::template Rough<Form, V>;
        const RoughLimits<T> limits(dim);
        const Addresses at = Rows::row(pairs, 0);
        if (HWY_UNLIKELY((first_looks_close<Rough, kSharing, T, T>(at))) &&
            exact_pair(pairs, out) && read<T>(out) < limits.refused)
          return true;
        const auto lanes = sum_row<Rough>(at, dim);
        const T value = hn::GetLane(rough_value(
            fold_lanes(lanes.sum), fold_lanes<Multiply>(lanes.product), Rough::kLogarithms));
        write(value, out);
        if (HWY_LIKELY(value >= limits.least)) return true;
      }
    }
    return exact_pair(pairs, out);
  }

  // Takes every row by one tier. One whose value is not in [least, limit) is then taken alone.
  template <class Tier>
  static HWY_NOINLINE bool by_tier(const gausskl_pairs& pairs, T least, T limit, T* out) {
    const Tag<T> d;
    alignas(kCacheLine) T sums[N * N];
    alignas(kCacheLine) T products[N * N];
    for (size_t first = 0; first < pairs.count; first += N) {
      const size_t rows = std::min(N, pairs.count - first);
      for (size_t i = 0; i < rows; ++i) {
        const auto lanes = sum_row<Tier>(Rows::row(pairs, first + i), pairs.dim);
        put(sums + i * N, lanes.sum);
        if constexpr (Tier::kLogarithms != 0) put(products + i * N, lanes.product);
      }
      V values = fold_rows<Add>(sums, rows);
      if constexpr (!std::is_same_v<Tier, Exact>) {
        values = rough_value(values,
                             Tier::kLogarithms != 0 ? fold_rows<Multiply>(products, rows) : values,
                             Tier::kLogarithms);
      }
      store_few(values, rows, out + first);
      const auto kept = hn::And(values >= splat<V>(least), values < splat<V>(limit));
      uint64_t open = hn::BitsFromMask(d, hn::AndNot(kept, hn::FirstN(d, rows)));
      for (; HWY_UNLIKELY(open != 0); open &= open - 1) {
        if (!alone(pairs, first + static_cast<size_t>(std::countr_zero(open)), out)) return false;
      }
    }
    return true;
  }

  static HWY_NOINLINE bool alone(gausskl_pairs pairs, size_t row, T* out) {
    repeat<Rows::kRead>([&](size_t input) GAUSSKL_INLINE {
      (pairs.*kArrays[input]).data = stream_of(pairs, input).at(row);
    });
    return long_pair(pairs, out + row);
  }

  static bool long_pairs(const gausskl_pairs& pairs, T* out) {
    const size_t dim = pairs.dim;
    if (dim > kPieceSize<T> || pairs.count * dim > 16 * kPieceSize<T>) return false;
    if constexpr (kLeastRough != SIZE_MAX) {
      if (dim >= kLeastRough) {
        using Rough = typename D::template Rough<Form, V>;
        const RoughLimits<T> limits(dim);
        return first_looks_close<Rough, kSharing, T, T>(Rows::row(pairs, 0))
                   ? by_tier<Exact>(pairs, 0, limits.refused, out)
                   : by_tier<Rough>(pairs, limits.least, kInfinity<T>, out);
      }
    }
    if (dim < 6 * N && pairs.count * dim <= 4 * kPieceSize<T> && Rows::are_packed(pairs))
      return as_one_run(pairs, out);
    return by_tier<Exact>(pairs, 0, kInfinity<T>, out);
  }
};

// Null unless the loops read both sides as they are.
template <class T>
HWY_INLINE DirectKernel<T> choose_unconverted(const DirectKey& key) {
  const bool is_standard = key.q_form == GAUSSKL_STANDARD_NORMAL;
  if (common_form(key.p_form, key.q_form) != key.p_form ||
      (key.q_form != key.p_form && !is_standard))
    return nullptr;
  return with_policies<T>(key.divergence, key.p_form,
                          [&]<class D, class Form>(D, Form) GAUSSKL_INLINE -> DirectKernel<T> {
                            if (!is_standard)
                              return Direct<D, Form, Sharing::kNothing, T>::choose(key);
                            if constexpr (D::kWeightIsOfQ)
                              return Direct<D, Form, Sharing::kStandard, T>::choose(key);
                            return nullptr;
                          });
}

template <class T>
HWY_INLINE gausskl_rows filled(T value, const gausskl_pairs& pairs, T* room) {
  for (size_t i = 0; i < pairs.count * pairs.dim; i += kLanes<T>)
    put(room + i, splat<Vec<T>>(value));
  return {room, static_cast<ptrdiff_t>(pairs.dim * sizeof(T))};
}

template <class T>
HWY_INLINE gausskl_rows as_variances(int32_t form, gausskl_rows given, const gausskl_pairs& pairs,
                                     T* room) {
  constexpr size_t N = kLanes<T>;
  const auto row_bytes = static_cast<ptrdiff_t>(pairs.dim * sizeof(T));
  const size_t rows = given.stride == 0 ? 1 : pairs.count;
  const size_t length = given.stride == row_bytes ? rows * pairs.dim : pairs.dim;
  const auto* from = static_cast<const std::byte*>(given.data);
  for (size_t done = 0;; from += given.stride) {
    size_t i = 0;
    for (; i + N <= length; i += N) hn::StoreU(vector_at<T>(from, i), Tag<T>(), room + done + i);
    if (i < length)
      with_width<T>(length - i, [&](auto width) GAUSSKL_INLINE {
        hn::StoreU(load_few<width, T>(from + i * sizeof(T), length - i), Tag<T>(), room + done + i);
      });
    if ((done += length) == rows * pairs.dim) break;
  }
  to_variances(form, room, rows * pairs.dim);
  return {room, given.stride == 0 ? 0 : row_bytes};
}

// Spells out a standard normal, and converts the spreads to the form in which they are compared.
template <class D, class T>
bool converted(const gausskl_pairs& given, T* out) {
  constexpr size_t kMost = kPieceSize<T>;
  if (given.dim > kMost || given.count * given.dim > kMost) return false;
  alignas(kCacheLine) T room[3][kMost + kLanes<T>];
  const int32_t form = common_form(given.p_form, given.q_form);
  gausskl_pairs pairs;
  pairs.dim = given.dim;
  pairs.count = given.count;
  const auto convert = [&](int32_t from, gausskl_rows& mean, gausskl_rows& spread, T* own)
                           GAUSSKL_INLINE {
                             if (from == GAUSSKL_STANDARD_NORMAL) {
                               mean = filled<T>(0, given, room[2]);
                               spread = filled<T>(form_info(form).logarithmic ? 0 : 1, given, own);
                             } else if (from != form) {
                               spread = as_variances(from, spread, given, own);
                             }
                           };
  repeat<kInputCount>([&](size_t input) GAUSSKL_INLINE {
    (pairs.*kArrays[input]).data = (given.*kArrays[input]).data;
    (pairs.*kArrays[input]).stride = (given.*kArrays[input]).stride;
  });
  convert(given.p_form, pairs.p_mean, pairs.p_spread, room[0]);
  const bool is_q_read = given.q_form != GAUSSKL_STANDARD_NORMAL || !D::kWeightIsOfQ;
  if (is_q_read) convert(given.q_form, pairs.q_mean, pairs.q_spread, room[1]);
  const DirectKey key{{}, form, form, given.dim, given.count == 1};
  return with_paired_form<Vec<T>>(form, [&]<class Form>(Form) GAUSSKL_INLINE {
    if constexpr (D::kWeightIsOfQ) {
      if (!is_q_read) return Direct<D, Form, Sharing::kStandard, T>::choose(key);
    }
    return Direct<D, Form, Sharing::kNothing, T>::choose(key);
  })(pairs, out);
}

template <class T>
DirectKernel<T> choose_direct(const DirectKey& key) {
  if (const DirectKernel<T> kernel = choose_unconverted<T>(key)) return kernel;
  return with_divergence(key.divergence,
                         []<class D>(D) -> DirectKernel<T> { return converted<D, T>; });
}

}  // namespace

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gausskl::impl {

template <class T>
DirectKernel<T> DiagonalKernels<T>::direct(const DirectKey& key) {
  return GAUSSKL_DISPATCH(choose_direct<T>)(key);
}

template DirectKernel<float> DiagonalKernels<float>::direct(const DirectKey&);
template DirectKernel<double> DiagonalKernels<double>::direct(const DirectKey&);

}  // namespace gausskl::impl
#endif
