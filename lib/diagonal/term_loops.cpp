// The loops that write each term.
#include "core/isa.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "diagonal/term_loops.cpp"
#include <hwy/foreach_target.h>

#include "diagonal/loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {
namespace {

// Writes the terms of one chunk, and returns whether it trusts them.
template <class Tier, Sharing kSharing, class S, class T>
HWY_INLINE bool chunk_terms(const RunReader<Tier, kSharing, S, T>& reader, Range chunk,
                            ptrdiff_t ahead, T* HWY_RESTRICT terms) {
  using V = Vec<T>;
  const Tag<T> d;
  constexpr size_t N = kLanes<T>;
  // Each term is one long chain, so several take turns where there are registers for them.
  constexpr size_t kAtOnce = std::is_same_v<S, T> && N * sizeof(T) == 64 ? 4 : 2;
  auto doubt = splat<Bits<V>>(0);
  V sum = hn::Zero(d);
  const auto term = [&](size_t element) GAUSSKL_INLINE {
    const auto at = static_cast<ptrdiff_t>(element * sizeof(S));
    return Tier::term(reader.parts(at, doubt), reader.delta(at));
  };
  size_t i = chunk.begin;
#pragma GCC unroll 1
  for (; i + kAtOnce * N <= chunk.end; i += kAtOnce * N) {
    V some[kAtOnce];
    repeat<kAtOnce>([&](size_t k) GAUSSKL_INLINE { some[k] = term(i + k * N); });
    V block = some[0];
    repeat<kAtOnce>([&](size_t k) GAUSSKL_INLINE {
      hn::StoreU(some[k], d, terms + i + k * N);
      if (k > 0) block += some[k];
    });
    sum += block;
    if (HWY_LIKELY(ahead == 0)) continue;
    const ptrdiff_t wanted = opaque(static_cast<ptrdiff_t>(i * sizeof(S)) + ahead);
    for (size_t line = 0; line < kAtOnce * N * sizeof(S); line += kCacheLine)
      reader.fetch(wanted + static_cast<ptrdiff_t>(line));
  }
#pragma GCC unroll 1
  for (; i < chunk.end; i += N) {
    const size_t start = std::min(i, chunk.end - N);
    const V last = term(start);
    hn::StoreU(last, d, terms + start);
    sum += last;
  }
  check_finite(sum, doubt);
  return hn::AllTrue(d, trusted<V>(doubt, Tier::kDoubt));
}

template <class Tier, Sharing kSharing, class S, class T>
HWY_NOINLINE uint64_t term_loop(const Runs& runs, Hoisted<T> hoisted, Stream out) {
  using Near = typename Shortcut<Tier, S>::Type;
  bool is_near = starts_with_shortcut<Tier, kSharing, S>(runs, hoisted);
  const auto ahead = static_cast<ptrdiff_t>(runs.ahead);
  uint64_t doubted = 0;
  size_t index = 0;
  each_run<RunReader<Tier, kSharing, S, T>>(
      runs, hoisted, [&](const auto& reader, size_t run) GAUSSKL_INLINE {
        T* terms = reinterpret_cast<T*>(const_cast<std::byte*>(out.at(run)));
        for (Range chunk{0, 0}; chunk.end < runs.length; ++index) {
          chunk = {chunk.end, end_of_chunk<T>(runs, chunk.end)};
          if constexpr (!std::is_void_v<Near>) {
            is_near = is_near && chunk_terms(reader.template as<Near>(), chunk, ahead, terms);
            if (is_near) continue;
          }
          doubted |= uint64_t{!chunk_terms(reader, chunk, ahead, terms)} << index % 64;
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
