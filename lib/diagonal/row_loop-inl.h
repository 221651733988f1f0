// The loop that adds up a row of any tier as it goes.
#if defined(GAUSSKL_DIAGONAL_ROW_LOOP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_DIAGONAL_ROW_LOOP_INL_H
#undef GAUSSKL_DIAGONAL_ROW_LOOP_INL_H
#else
#define GAUSSKL_DIAGONAL_ROW_LOOP_INL_H
#endif

#include "diagonal/loops-inl.h"
#include "math/row_sums-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

template <class V>
struct SumAndProduct {
  V sum;
  V product;
};

template <class V>
HWY_INLINE SumAndProduct<V> operator+(SumAndProduct<V> a, SumAndProduct<V> b) {
  return {a.sum + b.sum, a.product * b.product};
}

// Returns the block's sum. The product stays near 1, and its powers of two go to that sum.
template <class V>
HWY_INLINE V join_product(SumAndProduct<V> block, int logarithms, V& product, Bits<V>& doubt) {
  product *= block.product;
  check_product(product, doubt);
  const auto binades = Binades<V>::of(product);
  product = binades.remove_from(product);
  return hn::MulAdd(binades.in_units(),
                    splat<V>(-logarithms * Binades<V>::kUnit * std::numbers::ln2), block.sum);
}

// The value from a rough tier's sum and product. NaN if it is doubted.
template <class V>
HWY_INLINE V rough_value(V sum, V product, int logarithms) {
  if (logarithms != 0) {
    const auto binades = Binades<V>::of(product);
    const V logarithm =
        hn::MulAdd(binades.in_units(), splat<V>(Binades<V>::kUnit * std::numbers::ln2),
                   log1p_near_zero(binades.remove_from(product) - splat<V>(1)));
    sum = hn::NegMulAdd(logarithm, splat<V>(logarithms), sum);
  }
  const V value = sum * splat<V>(0.5);
  return hn::IfThenElse(value < splat<V>(kLargestRoughKl), value, hn::NaN(hn::DFromV<V>()));
}

// A rough value stands if it is at least `least`. An exact one below `refused` shows that it would
// not.
template <class T>
struct RoughLimits {
  explicit RoughLimits(size_t length)
      : least(static_cast<T>(kLeastRoughKl) * static_cast<T>(length)), refused(least * T{0.999}) {}

  T least;
  T refused;
};

template <class Tier, Sharing kSharing, class S, class T>
HWY_INLINE bool first_looks_close(const Addresses& at) {
  const auto first = [&](Input input, int standard) GAUSSKL_INLINE {
    const bool is_read = kSharing != Sharing::kStandard || input < kMeanQ;
    return is_read ? load<S>(Tag<T>(), at[input]) : splat<Vec<T>>(standard);
  };
  return Tier::looks_close(first(kSpreadP, 0), first(kSpreadQ, Tier::kUnit),
                           first(kMeanP, 0) - first(kMeanQ, 0));
}

template <class Tier, Sharing kSharing, class S, class T>
HWY_NOINLINE uint64_t close_runs(const Runs& runs) {
  uint64_t close = 0;
  for (size_t run = 0; run < runs.count; ++run)
    close |= uint64_t{first_looks_close<Tier, kSharing, S, T>(runs.at(run))} << run;
  return close;
}

// The lane sums and products of one run. A doubted lane's sum is NaN. It calls fetch(offset) with
// how far it has read after each block.
template <class Tier, Unroll kUnroll, class Reader, class Fetch>
HWY_INLINE auto sum_run(const Reader& reader, const Strand& strand, Fetch fetch) {
  using V = typename Reader::V;
  using Term = SumAndProduct<V>;
  const V one = splat<V>(1);
  auto doubt = splat<Bits<V>>(0);
  const auto term = [&](ptrdiff_t at) GAUSSKL_INLINE {
    const TermParts<V> parts = reader.parts(at, doubt);
    return Term{Tier::term(parts, reader.delta(at)), parts.spread};
  };
  LaneTotal<V> total;
  V product = one;
  ptrdiff_t next = 0;
  each_block_of_row<kUnroll>(
      strand.whole, strand.has_last, Term{splat<V>(-0.0), one},
      [&]() GAUSSKL_INLINE { return term(std::exchange(next, next + strand.step)); },
      [&]() GAUSSKL_INLINE {
        const auto repeated = hn::FirstN(hn::DFromV<V>(), strand.repeated);
        const Term last = term(strand.last);
        return Term{hn::IfThenZeroElse(repeated, last.sum),
                    hn::IfThenElse(repeated, one, last.product)};
      },
      [&](Term block) GAUSSKL_INLINE {
        if constexpr (Tier::kLogarithms != 0) {
          block.sum = join_product(block, Tier::kLogarithms, product, doubt);
        }
        total.add(block.sum);
        fetch(next);
      });
  if constexpr (!Tier::kIsRough) check_finite(total.sum, doubt);
  return Term{nan_where_doubted(total.sum, doubt, Tier::kDoubt), product};
}

template <class Tier, Sharing kSharing, class S, class T,
          class Reader = RunReader<Tier, kSharing, S, T>>
HWY_NOINLINE void row_loop(const Runs& runs, const Strand& given, Hoisted<T> hoisted,
                           T* HWY_RESTRICT sums, T* HWY_RESTRICT products) {
  const Strand strand{kLanes<T> * sizeof(S), given.whole, given.has_last, given.last,
                      std::min(given.repeated, kLanes<T>)};
  if (Tier::kLogarithms != 0 && strand.whole < kBlockVectors) std::unreachable();
  const auto ahead = static_cast<ptrdiff_t>(runs.ahead);
  using Near = typename Shortcut<Tier, S>::Type;
  bool is_near = starts_with_shortcut<Tier, kSharing, S>(runs, hoisted);
  each_run<Reader>(runs, hoisted, [&](const auto& reader, size_t run) GAUSSKL_INLINE {
    const auto fetch = [&](ptrdiff_t end) GAUSSKL_INLINE {
      if (HWY_LIKELY(ahead == 0)) return;
      constexpr size_t kEach = std::min(kBlockVectors, kCacheLine / (kLanes<T> * sizeof(S)));
      const ptrdiff_t wanted = opaque(end + ahead);
      repeat<kBlockVectors / kEach>([&](size_t back) GAUSSKL_INLINE {
        reader.fetch(wanted - static_cast<ptrdiff_t>((back + 1) * kEach) * strand.step);
      });
    };
    if constexpr (!std::is_void_v<Near>) {
      if (is_near) {
        const Vec<T> sum =
            sum_run<Near, Unroll::kBlocks>(reader.template as<Near>(), strand, fetch).sum;
        put(sums + run * kLanes<T>, sum);
        if (is_near = hn::AllFalse(Tag<T>(), hn::IsNaN(sum)); HWY_LIKELY(is_near)) return;
      }
    }
    const auto lanes = sum_run<Tier, Unroll::kBlocks>(reader, strand, fetch);
    put(sums + run * kLanes<T>, lanes.sum);
    if constexpr (Tier::kLogarithms != 0) put(products + run * kLanes<T>, lanes.product);
  });
}

template <class Tier, Sharing kSharing, class T>
HWY_NOINLINE void add_column(const Column& given, T* HWY_RESTRICT sums, T* HWY_RESTRICT products) {
  using V = Vec<T>;
  const Tag<T> d;
  const Column column = given;
  size_t i = 0;
  for (const Addresses& at : column.vectors) {
    RunReader<Tier, kSharing, T, T> reader{at, {}};
    repeat<kInputCount>([&](size_t input)
                            GAUSSKL_INLINE { reader.at[input] += column.offsets[input]; });
    reader.fetch(column.ahead);
    auto doubt = splat<Bits<V>>(0);
    const TermParts<V> parts = reader.parts(0, doubt);
    SumAndProduct<V> block{
        nan_where_doubted(Tier::term(parts, reader.delta(0)), doubt, Tier::kDoubt), parts.spread};
    if (!column.starts_block)
      block = SumAndProduct<V>{hn::Load(d, sums + i), hn::Load(d, products + i)} + block;
    put(sums + i, block.sum);
    if constexpr (Tier::kLogarithms != 0) put(products + i, block.product);
    i += kLanes<T>;
  }
}

template <class Tier, Sharing kSharing, class S, class T>
constexpr ColumnLoop<T> column_loop() {
  if constexpr (std::is_same_v<S, T> &&
                (kSharing == Sharing::kNothing || kSharing == Sharing::kStandard)) {
    return add_column<Tier, kSharing, T>;
  } else {
    return nullptr;
  }
}

template <class Tier, class T>
HWY_NOINLINE void hoist_loop(const Runs& runs, size_t length, Hoisted<T> out) {
  using V = Vec<T>;
  each_vector<T>(length, [&](size_t i) GAUSSKL_INLINE {
    auto doubt = splat<Bits<V>>(0);
    const V q = vector_at<T>(runs.at(0, kSpreadQ), i);
    // Against itself, q is doubted only for its weight's sake.
    const TermParts<V> parts =
        Tier::parts(out.spread != nullptr ? vector_at<T>(runs.at(0, kSpreadP), i) : q, q, doubt);
    hn::StoreU(nan_where_doubted(parts.weight, doubt, Tier::kDoubt), Tag<T>(), out.weight + i);
    if (out.spread != nullptr) hn::StoreU(parts.spread, Tag<T>(), out.spread + i);
  });
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
