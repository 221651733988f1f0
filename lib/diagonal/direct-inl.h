// The direct kernels of one divergence and form. They add each row's terms in the planned order.
#if defined(GAUSSKL_DIAGONAL_DIRECT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_DIAGONAL_DIRECT_INL_H
#undef GAUSSKL_DIAGONAL_DIRECT_INL_H
#else
#define GAUSSKL_DIAGONAL_DIRECT_INL_H
#endif

#include "diagonal/direct_rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

static_assert(kMostDirectPairs * kLanes<double> <= kMostKeptTerms<double>);

template <class D>
HWY_INLINE Divergence divergence_of() {
  uint8_t id = 0;
  while (
      !with_divergence(Divergence{id}, []<class Other>(Other) { return std::is_same_v<D, Other>; }))
    ++id;
  return Divergence{id};
}

// Doubted ones are NaN.
template <class V>
HWY_NOINLINE V variances_of(int32_t form, V spreads) {
  return with_form<V>(form, [&]<class Form>(Form) GAUSSKL_INLINE {
    auto doubt = splat<Bits<V>>(0);
    const V variances = Form::variance(spreads, doubt);
    return nan_where_doubted(variances, doubt, Form::kDoubt);
  });
}

template <class D, class T>
bool converted(const gausskl_pairs& given, T* out);

template <class D, class Form, Sharing kSharing, class T>
class Direct {
 public:
  static DirectKernel<T> choose(const DirectKey& key) {
    if (key.dim == 1 && !key.single) return univariate_pairs;
    if (key.dim <= N) return choose_short<false>(key);
    if (!key.single) return long_pairs;
    return key.dim <= std::min(2 * N, kLargestKeyedDim - 1) ? exact_pair<1> : long_pair;
  }

  // With kConverts, the spreads are given in any forms, and Form is the variance.
  template <bool kConverts, size_t kWidth = kLanes<T>>
  static DirectKernel<T> choose_short(const DirectKey& key) {
    if constexpr (kWidth > 1) {
      if (key.dim <= kWidth / 2) return choose_short<kConverts, kWidth / 2>(key);
    }
    return key.single ? short_pair<kWidth, kConverts> : short_pairs<kConverts>;
  }

 private:
  using V = Vec<T>;
  using Exact = ExactTier<D, Form, V>;
  using Arrays = Layouts<T, kSharing>;
  using Inputs = std::array<V, kInputCount>;
  static constexpr size_t N = kLanes<T>;
  static constexpr size_t kLeastRough = least_rough_length_of<D, T>(Form::kLogarithmic);
  static constexpr bool kStandard = kSharing == Sharing::kStandard;

  template <size_t kMost>
  static HWY_INLINE Inputs first_inputs(const Addresses& at, size_t count) {
    const auto input = [&](Input which) GAUSSKL_INLINE {
      return which < Arrays::kRead ? load_few<kMost, T>(at[which], count) : splat<V>(0);
    };
    return {input(kMeanP), input(kSpreadP), input(kMeanQ), input(kSpreadQ)};
  }

  static HWY_INLINE Inputs any_first_inputs(const Addresses& at, size_t count) {
    return with_width<T>(count,
                         [&](auto width) GAUSSKL_INLINE { return first_inputs<width>(at, count); });
  }

  // The lanes from `count` on get the standard normal on both sides, whose term is 0.
  template <bool kConverts = false>
  static HWY_INLINE V first_terms(const gausskl_pairs& pairs, const Inputs& in, size_t count,
                                  Bits<V>& doubt) {
    const auto spread = [&](Input which, int32_t form) GAUSSKL_INLINE {
      if (!kConverts && Form::kUnit == 0) return in[which];
      return hn::IfThenElse(hn::FirstN(Tag<T>(), count),
                            kConverts ? variances_of(form, in[which]) : in[which],
                            splat<V>(Form::kUnit));
    };
    const V p = spread(kSpreadP, pairs.p_form);
    if constexpr (kStandard) {
      return Exact::term(
          {Exact::spread(p, splat<V>(Form::kUnit), doubt), splat<V>(Exact::kUnitWeight)},
          in[kMeanP]);
    } else {
      return Exact::term(Exact::parts(p, spread(kSpreadQ, pairs.q_form), doubt),
                         in[kMeanP] - in[kMeanQ]);
    }
  }

  static HWY_INLINE bool are_trusted(Bits<V> doubt) {
    return hn::AllTrue(Tag<T>(), trusted<V>(doubt, Exact::kDoubt));
  }

  static HWY_INLINE bool keep(T value, T* out) {
    write(value, out);
    return value < kInfinity<T>;
  }

  template <size_t kWidth>
  static HWY_INLINE T sum_first(V terms) {
    if constexpr (kWidth == 1) {
      return hn::GetLane(terms);
    } else {
      return hn::GetLane(fold_lanes(hn::ResizeBitCast(hn::CappedTag<T, kWidth>(), terms)));
    }
  }

  // For a dim that rounds up to kWidth.
  template <size_t kWidth, bool kConverts>
  static bool short_pair(const gausskl_pairs& pairs, T* out) {
    const size_t dim = kWidth <= 2 ? kWidth : pairs.dim;
    if (dim > kWidth) std::unreachable();
    auto doubt = splat<Bits<V>>(0);
    const V terms =
        first_terms<kConverts>(pairs, first_inputs<kWidth>(Arrays::row(pairs, 0), dim), dim, doubt);
    return keep(sum_first<kWidth>(terms), out) && are_trusted(doubt);
  }

  template <bool kConverts>
  static HWY_NOINLINE bool short_pairs(const gausskl_pairs& pairs, T* out) {
    const size_t dim = pairs.dim;
    const size_t count = pairs.count;
    const bool packed = Arrays::are_packed(pairs);
    const size_t each = kRowsInVector<T>[dim];
    // Those that fill no slot exactly would have to wait for their stored terms in one run.
    if (HWY_LIKELY(packed && each > 1 &&
                   count <= (each * dim == N || kConverts ? each : 2 * each))) {
      auto doubt = splat<Bits<V>>(0);
      Addresses at = Arrays::row(pairs, 0);
      for (size_t left = count;; left -= each, out += each) {
        const size_t rows = std::min(left, each);
        const V terms =
            first_terms<kConverts>(pairs, any_first_inputs(at, rows * dim), rows * dim, doubt);
        check_finite(terms, doubt);
        write_sums<T>(terms, rows, dim, out);
        if (HWY_LIKELY(left <= each)) return are_trusted(doubt);
        repeat<Arrays::kRead>([&](size_t input)
                                  GAUSSKL_INLINE { at[input] += each * dim * sizeof(T); });
      }
    }
    if constexpr (kConverts) {
      return converted<D>(pairs, out);
    } else {
      const size_t idle_lanes = count * (N - dim);
      if (packed)
        return count <= 5 && idle_lanes <= 2 * N + 4 ? row_by_row(pairs, out)
                                                     : as_one_run(pairs, out);
      if (idle_lanes <= 11 * N || 2 * dim > N) return row_by_row(pairs, out);
      return on_packed_copies<T>(as_one_run, pairs, Arrays::kRead, out);
    }
  }

  static HWY_NOINLINE bool row_by_row(const gausskl_pairs& pairs, T* HWY_RESTRICT out) {
    const size_t dim = pairs.dim;
    auto doubt = splat<Bits<V>>(0);
    Addresses at = Arrays::row(pairs, 0);
    for (const T* end = out + pairs.count;; Arrays::advance(pairs, at)) {
      constexpr size_t kNarrow = 16 / sizeof(T);
      const Inputs inputs =
          dim <= kNarrow ? first_inputs<kNarrow>(at, dim) : first_inputs<N>(at, dim);
      const V terms = first_terms(pairs, inputs, dim, doubt);
      if (!keep(dim <= kNarrow ? sum_first<kNarrow>(terms) : sum_first<N>(terms), out))
        return false;
      if (++out == end) return are_trusted(doubt);
    }
  }

  // Gives the terms of packed rows to keep(terms, first, count), and returns whether it trusts
  // them.
  template <class Keep>
  static HWY_INLINE bool each_term(const gausskl_pairs& pairs, size_t size, Keep keep) {
    RunReader<Exact, kSharing, T, T> reader{Arrays::row(pairs, 0), {}};
    auto doubt = splat<Bits<V>>(0);
    V total = splat<V>(0);
    size_t i = 0;
#pragma GCC unroll 1
    for (; i + N <= size; i += N) {
      const auto at = static_cast<ptrdiff_t>(i * sizeof(T));
      const V whole = Exact::term(reader.parts(at, doubt), reader.delta(at));
      keep(whole, i, N);
      total += whole;
    }
    if (i < size) {
      repeat<Arrays::kRead>([&](size_t input)
                                GAUSSKL_INLINE { reader.at[input] += i * sizeof(T); });
      const V last = first_terms(pairs, any_first_inputs(reader.at, size - i), size - i, doubt);
      keep(last, i, size - i);
      total += last;
    }
    check_finite(total, doubt);
    return are_trusted(doubt);
  }

  // Takes packed rows as one run, which wastes no lanes.
  static HWY_NOINLINE bool as_one_run(const gausskl_pairs& pairs, T* out) {
    alignas(kCacheLine) T terms[kMostKeptTerms<T> + kRowSumSlack<T>];
    if (!each_term(pairs, pairs.count * pairs.dim,
                   [&](V some, size_t first, size_t) GAUSSKL_INLINE { put(terms + first, some); }))
      return false;
    sum_rows(terms, pairs.count, pairs.dim, out);
    return true;
  }

  static bool univariate_pairs(const gausskl_pairs& pairs, T* out) {
    if (HWY_UNLIKELY(!Arrays::are_packed(pairs))) return short_pairs<false>(pairs, out);
    return each_term(pairs, pairs.count, [out](V some, size_t first, size_t count) GAUSSKL_INLINE {
      store_few(some, count, out + first);
    });
  }

  // Unless kWhole is 0, that is how many vectors come before the last.
  template <class Tier, size_t kWhole = 0>
  static HWY_INLINE auto sum_row(const Addresses& at, size_t dim) {
    Strand strand = along_row<T>(dim, sizeof(T));
    if constexpr (kWhole != 0) {
      // A last vector that is whole adds in the same order either way.
      strand.whole = kWhole;
      strand.has_last = true;
      strand.repeated = (kWhole + 1) * N - dim;
      if (strand.repeated >= N) std::unreachable();
    }
    // Only the usual cases repay the size of unrolled code.
    constexpr bool kIsRare = std::is_same_v<Tier, Exact> && kLeastRough != SIZE_MAX;
    constexpr Unroll kUnroll = kWhole != 0 ? Unroll::kEverything
                               : kIsRare   ? Unroll::kNothing
                                           : Unroll::kBlocks;
    return sum_run<Tier, kUnroll>(RunReader<Tier, kSharing, T, T>{at, {}}, strand,
                                  [](ptrdiff_t) {});
  }

  template <size_t kWhole = 0>
  static HWY_NOINLINE bool exact_pair(const gausskl_pairs& pairs, T* out) {
    return keep(sum_lanes<T>(sum_row<Exact, kWhole>(Arrays::row(pairs, 0), pairs.dim).sum), out);
  }

  static HWY_INLINE bool looks_close(const gausskl_pairs& pairs) {
    return first_looks_close<typename D::template Rough<Form, V>, kSharing, T, T>(
        Arrays::row(pairs, 0));
  }

  static HWY_NOINLINE bool long_pair(const gausskl_pairs& pairs, T* out) {
    const size_t dim = pairs.dim;
    if (dim > kPieceSize<T>) return false;
    if constexpr (kLeastRough != SIZE_MAX) {
      if (dim >= kLeastRough) {
        if (HWY_UNLIKELY(looks_close(pairs))) return close_pair(pairs, out);
        return rough_pair(pairs, out);
      }
    }
    return dim > 2 * N && dim <= 3 * N ? exact_pair<2>(pairs, out) : exact_pair(pairs, out);
  }

  static HWY_NOINLINE bool close_pair(const gausskl_pairs& pairs, T* out) {
    return (exact_pair(pairs, out) && read<T>(out) < RoughLimits<T>(pairs.dim).refused) ||
           rough_pair(pairs, out);
  }

  static HWY_NOINLINE bool rough_pair(const gausskl_pairs& pairs, T* out) {
    using Rough = typename D::template Rough<Form, V>;
    const auto lanes = sum_row<Rough>(Arrays::row(pairs, 0), pairs.dim);
    const T value = hn::GetLane(rough_value(
        fold_lanes(lanes.sum), fold_lanes<Multiply>(lanes.product), Rough::kLogarithms));
    if (HWY_UNLIKELY(!(value >= RoughLimits<T>(pairs.dim).least))) return exact_pair(pairs, out);
    write(value, out);
    return true;
  }

  // For at most a vector's worth.
  static HWY_NOINLINE bool rough_pairs(const gausskl_pairs& pairs, T* out) {
    using Rough = typename D::template Rough<Form, V>;
    RowLanes<T> lanes;
    const size_t dim = pairs.dim;
    const size_t count = pairs.count;
    Addresses at = Arrays::row(pairs, 0);
    for (size_t i = 0;; Arrays::advance(pairs, at)) {
      const auto row = sum_row<Rough>(at, dim);
      put(lanes.sums + i * N, row.sum);
      if constexpr (Rough::kLogarithms != 0) put(lanes.products + i * N, row.product);
      if (++i == count) break;
    }
    const uint64_t open =
        finish_rows(lanes, count, dim, FirstTier::kRough, Rough::kLogarithms, out);
    return HWY_LIKELY(open == 0) || take_alone<T>(exact_pair, pairs, 0, open, out);
  }

  static bool long_pairs(const gausskl_pairs& pairs, T* out) {
    const size_t dim = pairs.dim;
    const size_t count = pairs.count;
    if (dim > kPieceSize<T>) return false;
    if (dim < std::min(kLeastRough, 6 * N) && count * dim <= kMostKeptTerms<T> &&
        Arrays::are_packed(pairs))
      return as_one_run(pairs, out);
    const DirectKernel<T> single = dim <= 2 * N ? exact_pair<1> : long_pair;
    FirstTier first = FirstTier::kOnlyExact;
    if constexpr (kLeastRough != SIZE_MAX) {
      if (dim >= kLeastRough) first = looks_close(pairs) ? FirstTier::kExact : FirstTier::kRough;
      const bool shares = !kStandard && pairs.q_spread.stride == 0;
      if (first == FirstTier::kRough && count <= (shares ? std::min<size_t>(N, 5) : N))
        return rough_pairs(pairs, out);
    }
    // Setting up the planned loop costs about as much as a few rows.
    if (count <= (dim <= 3 * N ? 5 : 2))
      return take_alone(single, pairs, 0, (uint64_t{1} << count) - 1, out);
    Sharing sharing = kSharing;
    if (!kStandard && pairs.q_spread.stride == 0) {
      if (pairs.p_spread.stride == 0) {
        sharing = Sharing::kParts;
      } else if (Form::kLogarithmic && D::kWeightIsOfQ) {
        sharing = Sharing::kWeights;
      }
    }
    return by_tier(pairs, {divergence_of<D>(), sharing, pairs.p_form, kTypeOf<T>}, first, single,
                   out);
  }
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
