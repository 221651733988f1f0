// The loops that write each term.
#include "core/isa.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "diagonal/term_loops.cpp"
#include <hwy/foreach_target.h>

#include "diagonal/loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {
namespace {

template <class Tier, Sharing kSharing, class S, class T>
HWY_NOINLINE bool term_loop(const Runs& runs, Hoisted<T> hoisted, Stream out) {
  using V = Vec<T>;
  const Tag<T> d;
  constexpr size_t N = kLanes<T>;
  const size_t length = runs.length;
  const auto ahead = static_cast<ptrdiff_t>(runs.ahead);
  auto doubt = splat<Bits<V>>(0);
  V sum = hn::Zero(d);
  for (size_t run = 0; run < runs.count; ++run) {
    const RunReader<Tier, kSharing, S, T> reader(runs, run, hoisted);
    T* HWY_RESTRICT terms = reinterpret_cast<T*>(const_cast<std::byte*>(out.at(run)));
    const auto term = [&](size_t i) GAUSSKL_INLINE {
      const auto at = static_cast<ptrdiff_t>(i * sizeof(S));
      return Tier::term(reader.parts(at, doubt), reader.delta(at));
    };
    size_t i = 0;
#pragma GCC unroll 1
    for (; i + 2 * N <= length; i += 2 * N) {
      const V first = term(i);
      const V second = term(i + N);
      hn::StoreU(first, d, terms + i);
      hn::StoreU(second, d, terms + i + N);
      sum += first + second;
      if (HWY_LIKELY(ahead == 0)) continue;
      for (size_t line = 0; line < 2 * N * sizeof(S); line += kCacheLine) {
        reader.fetch(static_cast<ptrdiff_t>(i * sizeof(S) + line) + ahead);
      }
    }
    loop<false>(i, length, N, [&](size_t next) GAUSSKL_INLINE {
      const size_t start = std::min(next, length - N);
      const V last = term(start);
      hn::StoreU(last, d, terms + start);
      sum += last;
    });
  }
  check_finite(sum, doubt);
  return hn::AllTrue(d, trusted<V>(doubt, Tier::kDoubt));
}

}  // namespace

template <class T>
TermLoop<T> choose_term_loop(LoopKey key) {
  return with_policies<T>(
      key.divergence, key.form, [key]<class D, class Form>(D, Form) GAUSSKL_INLINE {
        return with_variant<T, D, Form>(
            key, []<class S>(auto sharing, std::type_identity<S>) -> TermLoop<T> {
              return term_loop<ExactTierFor<D, Form, sharing, Vec<T>>, sharing, S, T>;
            });
      });
}

template TermLoop<float> choose_term_loop<float>(LoopKey);
template TermLoop<double> choose_term_loop<double>(LoopKey);

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
