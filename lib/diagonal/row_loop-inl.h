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

template <class Tier, Sharing kSharing, class S, class T>
HWY_NOINLINE void row_loop(const Runs& runs, const Strand& given, Hoisted<T> hoisted,
                           T* HWY_RESTRICT sums, T* HWY_RESTRICT products) {
  using V = Vec<T>;
  using Term = SumAndProduct<V>;
  const Tag<T> d;
  const ptrdiff_t step = given.step;
  const auto ahead = static_cast<ptrdiff_t>(runs.ahead);
  const auto repeated = hn::FirstN(d, given.repeated);
  const V one = splat<V>(1);
  for (size_t run = 0; run < runs.count; ++run, sums += kLanes<T>, products += kLanes<T>) {
    const RunReader<Tier, kSharing, S, T> reader(runs, run, hoisted);
    auto doubt = splat<Bits<V>>(0);
    const auto term = [&](ptrdiff_t at) GAUSSKL_INLINE {
      const TermParts<V> parts = reader.parts(at, doubt);
      return Term{Tier::term(parts, reader.delta(at)), parts.spread};
    };
    LaneTotal<V> total;
    V product = one;
    ptrdiff_t next = given.start;
    ptrdiff_t fetched = next;
    each_block_of_row(
        given.whole, given.has_last, Term{splat<V>(-0.0), one},
        [&]() GAUSSKL_INLINE { return term(std::exchange(next, next + step)); },
        [&]() GAUSSKL_INLINE {
          const Term last = term(given.last);
          return Term{hn::IfThenZeroElse(repeated, last.sum),
                      hn::IfThenElse(repeated, one, last.product)};
        },
        [&](Term block) GAUSSKL_INLINE {
          if constexpr (Tier::kLogarithms != 0) {
            // The product stays near 1, and its powers of two go to the sum.
            product *= block.product;
            Tier::check_product(product, doubt);
            const auto binades = Binades<V>::of(product);
            product = binades.remove_from(product);
            block.sum = hn::MulAdd(
                binades.in_units(),
                splat<V>(-Tier::kLogarithms * Binades<V>::kUnit * std::numbers::ln2), block.sum);
          }
          total.add(block.sum);
          if (HWY_LIKELY(ahead == 0)) return;
#pragma GCC unroll 1
          for (; fetched != next; fetched += step) reader.fetch(fetched + ahead);
        });
    check_finite(total.sum, doubt);
    put(sums, nan_where_doubted(total.sum, doubt, Tier::kDoubt));
    if constexpr (Tier::kLogarithms != 0) put(products, product);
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
