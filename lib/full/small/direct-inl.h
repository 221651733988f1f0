// Small calls, which go to the unrolled kernels with no plan.
#if defined(GAUSSKL_FULL_SMALL_DIRECT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_FULL_SMALL_DIRECT_INL_H
#undef GAUSSKL_FULL_SMALL_DIRECT_INL_H
#else
#define GAUSSKL_FULL_SMALL_DIRECT_INL_H
#endif

#include "divergence/divergences-inl.h"
#include "full/small/alone-inl.h"
#include "full/small/pass-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE::small {

// Below this many pairs, taking them one by one costs less than a group.
template <class T>
constexpr size_t fewest_in_group(size_t dim) {
  if (!has_alone_kernel<T>(dim)) return 0;
  return dim <= kLargestScalarDim || (dim > kLargestFixedDim && kLanes<T> >= 8) ? 3 : 2;
}

// For rows of any stride.
template <class T>
HWY_NOINLINE bool as_batches(const gausskl_pairs& pairs, size_t count, T* out) {
  const Pairs whole = pairs_of<T>(pairs, Divergence::kKl);
  return pass<T>({whole.p, whole.q, {0, count}}, out);
}

// For packed rows, or a q that is shared. Fewer rows than lanes are padded with zeros.
template <class T, size_t kDim, bool kDiagonalQ>
HWY_NOINLINE bool in_groups(const gausskl_pairs& pairs, T* out, size_t count, FixedKernel<T> kernel,
                            bool base_is_p) {
  using V = Vec<T>;
  constexpr size_t N = kLanes<T>;
  constexpr size_t kOfQ = kDiagonalQ ? kDim : kDim * kDim;
  const auto p = p_of(pairs);
  const auto q = q_of<T, kDiagonalQ>(pairs);
  const auto is_packed = [](const Operand& side, size_t length) {
    return side.mean.stride == kDim * sizeof(T) &&
           static_cast<size_t>(side.spread.stride) == length * sizeof(T);
  };
  const bool is_shared = q.mean.stride == 0 && q.spread.stride == 0;
  if (!is_packed(p, kDim * kDim) || (!is_shared && !is_packed(q, kOfQ)))
    return as_batches(pairs, count, out);

  V staged[2 * kDim + kDim * kDim + kOfQ];
  V* room = staged;
  const auto feed = [&](const gausskl_rows& rows, size_t length, bool shared) GAUSSKL_INLINE {
    const std::byte* from = row_of(rows, 0);
    if (!shared && count >= N) return Feed{from};
    V* const to = std::exchange(room, room + length);
    loop<(kDim <= 3)>(0, length, 1, [&](size_t i) GAUSSKL_INLINE {
      const size_t left = count * length - std::min(count * length, i * N);
      to[i] = shared ? splat<V>(read<T>(from, i))
                     : load_first<T>(Tag<T>(), from + (count * length - left) * sizeof(T), left);
    });
    return Feed{reinterpret_cast<const std::byte*>(to), shared ? ptrdiff_t{sizeof(V)} : 0,
                kDim * sizeof(V)};
  };
  Feeds feeds;
  (base_is_p ? feeds.base : feeds.other) = SideFeeds{
      feed(p.mean, kDim, false), feed(p.spread, kDim * kDim, false), kTypeOf<T>, p.is_upper()};
  (base_is_p ? feeds.other : feeds.base) = SideFeeds{
      feed(q.mean, kDim, is_shared), feed(q.spread, kOfQ, is_shared), kTypeOf<T>, q.is_upper()};
  feeds.are_variances_exact = true;
  if (count >= N) return kernel(feeds, count, out);
  alignas(kCacheLine) T lanes[N];
  kernel(feeds, N, lanes);
  const V results = hn::IfThenElseZero(hn::FirstN(Tag<T>(), count), hn::Load(Tag<T>(), lanes));
  hn::StoreN(results, Tag<T>(), out, count);
  return hn::AllFalse(Tag<T>(), hn::IsNaN(results));
}

// With a kDim past the fixed ones, it serves them all.
template <class Method, class T, size_t kDim>
bool several_kernel(const gausskl_pairs& pairs, T* out) {
  const size_t left = pairs.count % kLanes<T>;
  const size_t grouped = pairs.count - (left < fewest_in_group<T>(kDim) ? left : 0);
  if constexpr (has_alone_kernel<T>(kDim)) {
    for (size_t row = grouped; row < pairs.count; ++row) {
      if (!alone_kernel<Method, AloneLayout<T, kDim>>(pairs, out, row)) return false;
    }
    if (grouped == 0) return true;
  }
  if constexpr (kDim <= kLargestFixedDim) {
    return in_groups<T, kDim, kHasDiagonalQ<Method, Layout<Tag<T>, kDim>>>(
        pairs, out, grouped, fixed_kernel<Method, T, kDim>, Method::kBaseIsP);
  }
  return as_batches(pairs, grouped, out);
}

template <class Method, class T, size_t kDim>
bool single_kernel(const gausskl_pairs& pairs, T* out) {
  return alone_kernel<Method, AloneLayout<T, kDim>>(pairs, out, 0);
}

template <class T>
HWY_NOINLINE DirectKernel<T> kl_kernel(Pairing pairing, size_t size, bool single) {
  return with_method(pairing, [&]<class Method>(Method) GAUSSKL_INLINE {
    return with_index<1, kLargestFixedDim + 1>(size, [&](auto dim) -> DirectKernel<T> {
      if constexpr (has_alone_kernel<T>(dim)) {
        if (single) return single_kernel<Method, T, dim>;
      }
      return several_kernel<Method, T, dim>;
    });
  });
}

// A small call with one kind of form on both sides, as a divergence's formula sees it.
template <class T>
class DirectPairs {
 public:
  struct Values {
    T* values;
    size_t count;  // 0 if any is not vouched for

    HWY_INLINE Values operator+(Values other) const {
      const size_t both = std::min(count, other.count);
      for (size_t i = 0; i < both; ++i) values[i] += other.values[i];
      return {values, both};
    }
  };

  explicit HWY_INLINE DirectPairs(const gausskl_pairs& pairs)
      : pairs_(pairs),
        kernel_(kl_kernel<T>(pairing_of(pairs.p_form, pairs.q_form), pairs.dim, pairs.count == 1)) {
  }

  HWY_INLINE Values kl(Forward /*direction*/) { return run(pairs_, values_[0]); }
  HWY_INLINE Values kl(Backward /*direction*/) {
    const auto copy = [](const gausskl_rows& rows)
                          GAUSSKL_INLINE { return gausskl_rows{opaque(rows.data), rows.stride}; };
    const gausskl_pairs& f = pairs_;
    return run({f.type, f.q_form, f.p_form, f.dim, f.count, copy(f.q_mean), copy(f.q_spread),
                copy(f.p_mean), copy(f.p_spread)},
               values_[1]);
  }

 private:
  HWY_INLINE Values run(const gausskl_pairs& pairs, T* values) const {
    return {values, kernel_(pairs, values) ? pairs.count : 0};
  }

  T values_[2][kMostDirectPairs];
  const gausskl_pairs& pairs_;
  DirectKernel<T> kernel_;
};

template <class Policy, class T>
bool formula_kernel(const gausskl_pairs& pairs, T* out) {
  DirectPairs<T> given(pairs);
  const auto result = Policy::value(given);
  for (size_t i = 0; i < result.count; ++i) write(result.values[i], out, i);
  return result.count != 0;
}

template <class T>
DirectKernel<T> direct_kernel(const DirectKey& key) {
  const int32_t q_form = key.q_form == GAUSSKL_STANDARD_NORMAL ? GAUSSKL_VARIANCE : key.q_form;
  const Pairing pairing = pairing_of(key.p_form, q_form);
  const bool diagonal = is_diagonal(form_info(q_form));
  if (pairing == Pairing::kMixed || (diagonal && q_form != GAUSSKL_VARIANCE)) return nullptr;
  if (key.divergence == Divergence::kKl) return kl_kernel<T>(pairing, key.dim, key.single);
  if (diagonal) return nullptr;
  return with_divergence(key.divergence, []<class Policy>(Policy) -> DirectKernel<T> {
    return formula_kernel<Policy, T>;
  });
}

}  // namespace gausskl::impl::HWY_NAMESPACE::small
HWY_AFTER_NAMESPACE();

#endif
