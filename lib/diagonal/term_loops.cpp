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
HWY_NOINLINE uint64_t term_loop(const Runs& runs, Hoisted<T> hoisted, Stream out) {
  using V = Vec<T>;
  const Tag<T> d;
  constexpr size_t N = kLanes<T>;
  // Each term is one long chain, so several take turns where there are registers for them.
  constexpr size_t kAtOnce = std::is_same_v<S, T> && N * sizeof(T) == 64 ? 4 : 2;
  const auto ahead = static_cast<ptrdiff_t>(runs.ahead);
  uint64_t doubted = 0;
  size_t chunk = 0;
  each_run<RunReader<Tier, kSharing, S, T>>(runs, hoisted, [&](const auto& reader) GAUSSKL_INLINE {
    T* HWY_RESTRICT terms = reinterpret_cast<T*>(const_cast<std::byte*>(out.first));
    out.first += out.stride;
    for (size_t i = 0; i < runs.length; ++chunk) {
      const size_t end = end_of_chunk<T>(runs, i);
      auto doubt = splat<Bits<V>>(0);
      V sum = hn::Zero(d);
      const auto term = [&](size_t element) GAUSSKL_INLINE {
        const auto at = static_cast<ptrdiff_t>(element * sizeof(S));
        return Tier::term(reader.parts(at, doubt), reader.delta(at));
      };
#pragma GCC unroll 1
      for (; i + kAtOnce * N <= end; i += kAtOnce * N) {
        V some[kAtOnce];
        repeat<kAtOnce>([&](size_t k) GAUSSKL_INLINE { some[k] = term(i + k * N); });
        V block = some[0];
        repeat<kAtOnce>([&](size_t k) GAUSSKL_INLINE {
          hn::StoreU(some[k], d, terms + i + k * N);
          if (k > 0) block += some[k];
        });
        sum += block;
        if (HWY_LIKELY(ahead == 0)) continue;
        for (size_t line = 0; line < kAtOnce * N * sizeof(S); line += kCacheLine) {
          reader.fetch(static_cast<ptrdiff_t>(i * sizeof(S) + line) + ahead);
        }
      }
#pragma GCC unroll 1
      for (; i < end; i += N) {
        const size_t start = std::min(i, end - N);
        const V last = term(start);
        hn::StoreU(last, d, terms + start);
        sum += last;
      }
      check_finite(sum, doubt);
      doubted |= uint64_t{!hn::AllTrue(d, trusted<V>(doubt, Tier::kDoubt))} << chunk % 64;
    }
  });
  return doubted;
}

}  // namespace

template <class T>
TermLoop<T> choose_term_loop(const LoopKey& key) {
  return with_policies<T>(
      key.divergence, key.form, [&key]<class D, class Form>(D, Form) GAUSSKL_INLINE {
        return with_variant<T, D, Form>(
            key, []<class S>(auto sharing, std::type_identity<S>) -> TermLoop<T> {
              return term_loop<ExactTierFor<D, Form, sharing, Vec<T>>, sharing, S, T>;
            });
      });
}

template TermLoop<float> choose_term_loop<float>(const LoopKey&);
template TermLoop<double> choose_term_loop<double>(const LoopKey&);

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
