// One pass over some pairs in one precision. Results that it cannot vouch for are NaN.
#if defined(GAUSSKL_FULL_PASS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_FULL_PASS_INL_H
#undef GAUSSKL_FULL_PASS_INL_H
#else
#define GAUSSKL_FULL_PASS_INL_H
#endif

#include "full/forms-inl.h"
#include "full/kernels.h"
#include "full/load-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// Up to here the factorisation and comparison are unrolled.
inline constexpr size_t kLargestUnrolledDim = HWY_TARGET == HWY_SSE2 ? 4 : 9;

// Calls body(std::integral_constant<size_t, dim>), for a dim from 1 to kMost.
template <size_t kMost, class Body>
HWY_INLINE auto with_dim(size_t dim, Body body) {
  if constexpr (kMost > 1) {
    if (dim < kMost) return with_dim<kMost - 1>(dim, body);
  }
  return body(std::integral_constant<size_t, kMost>());
}

// Stores lanes as floats or doubles. With `only_missing`, results already there are kept.
template <class V, class Out>
HWY_INLINE void store_results(V kl, Out* out, bool only_missing) {
  const hn::Rebind<Out, hn::DFromV<V>> d;
  if constexpr (std::is_same_v<Out, hn::TFromV<V>>) {
    hn::StoreU(kl, d, out);
  } else {
    const auto earlier = hn::LoadU(d, out);
    const auto rounded = hn::DemoteTo(d, kl);
    hn::StoreU(only_missing ? hn::IfThenElse(hn::IsNaN(earlier), rounded, earlier) : rounded, d,
               out);
  }
}

// The whole computation in registers, for packed covariances of the smallest dims.
template <class D, size_t kDim, class S>
HWY_INLINE hn::Vec<D> fused_group(const S* mean_p, const S* spread_p, const S* mean_q,
                                  const S* spread_q) {
  using G = AcrossLanes<D, kDim>;
  using T = typename G::T;
  constexpr G g;
  const auto side_from = [&](T* memory, const S* mean, const S* spread) GAUSSKL_INLINE {
    transpose_packed<S, kDim * kDim>(D(), spread, memory);
    copy_diagonal(g, memory);
    transpose_packed<S, kDim>(D(), mean, g.at(memory, kMean, 0));
    return prepare_covariance(g, memory);
  };
  alignas(kCacheLine) T p[g.side_size()];
  alignas(kCacheLine) T q[g.side_size()];
  const auto of_p = side_from(p, mean_p, spread_p);
  const auto of_q = side_from(q, mean_q, spread_q);
  subtract_factors(g, p, q, p);
  subtract_means(g, p, q, p);
  return if_accurate(divergence(g, p, q, p), of_p, of_q, kDim);
}

// For at least one group of rows. The last group may overlap the one before.
template <class D, size_t kDim, class S>
HWY_NOINLINE void fused_pass(const Pairs& pairs, Range rows, S* HWY_RESTRICT out,
                             bool only_missing) {
  constexpr size_t N = hn::MaxLanes(D());
  const auto first = [&](const Rows& array) {
    return reinterpret_cast<const S*>(array.row(rows.begin));
  };
  const S* mean_p = first(pairs.p.mean);
  const S* spread_p = first(pairs.p.spread);
  const S* mean_q = first(pairs.q.mean);
  const S* spread_q = first(pairs.q.spread);
  const auto group = [&](size_t i) GAUSSKL_INLINE {
    const size_t matrix = i * kDim * kDim;
    return fused_group<D, kDim>(mean_p + i * kDim, spread_p + matrix, mean_q + i * kDim,
                                spread_q + matrix);
  };
  size_t i = 0;
  // The smallest dims are one long chain of divisions, so two groups take turns.
  for (; kDim <= 2 && i + 2 * N <= rows.size(); i += 2 * N) {
    const auto earlier = group(i);
    const auto later = group(i + N);
    store_results(earlier, out + i, only_missing);
    store_results(later, out + i + N, only_missing);
  }
  for (; i < rows.size(); i += N) {
    const size_t start = std::min(i, rows.size() - N);
    store_results(group(start), out + start, only_missing);
  }
}

template <class S>
bool can_fuse(const Pairs& pairs) {
  const auto is_packed = [](const Rows& array, size_t length) {
    return array.type == kTypeOf<S> && array.indices == nullptr &&
           array.stride == static_cast<ptrdiff_t>(length * sizeof(S));
  };
  const auto is_plain = [&](const Batch& side) {
    return side.form == GAUSSKL_COVARIANCE && is_packed(side.mean, side.dim) &&
           is_packed(side.spread, side.spread_length());
  };
  return pairs.dim() <= kLargestFusedDim && !(pairs.divergence == Divergence::kSymmetricKl) &&
         is_plain(pairs.p) && is_plain(pairs.q);
}

// The steps of a group, unrolled for the dim where that pays.
template <class G>
struct Steps {
  using T = typename G::T;
  using V = typename G::V;

  template <class Exact>
  static HWY_NOINLINE Conditioning<V> prepare_as(G g, T* side, int32_t form) {
    if constexpr (Exact::kUnrolled) {
      if (form == GAUSSKL_COVARIANCE) return prepare_covariance(Exact(), side);
      if (form == GAUSSKL_CHOLESKY && Exact().dim() <= kLargestFusedDim) {
        normalise_factor(Exact(), side);
        return invert(Exact(), side);
      }
    }
    return HWY_NAMESPACE::prepare(g, side, form);
  }

  template <class Exact>
  static HWY_NOINLINE V divergence_as(G g, T* p, T* q, T* spare) {
    return HWY_NAMESPACE::divergence(Exact{g.dim()}, p, q, spare);
  }

  template <class Exact>
  static HWY_NOINLINE void subtract_as(G g, T* p, T* q, T* spare, bool factors) {
    if (factors) subtract_factors(Exact{g.dim()}, p, q, spare);
    subtract_means(Exact{g.dim()}, p, q, spare);
  }

  template <class Exact>
  static Steps as() {
    return {prepare_as<Exact>, subtract_as<Exact>, divergence_as<Exact>};
  }

  static Steps choose(G g) {
    if constexpr (!G::kAlongRows) {
      if (g.dim() <= kLargestUnrolledDim) {
        return with_dim<kLargestUnrolledDim>(
            g.dim(), [](auto dim) HWY_ATTR { return as<AcrossLanes<typename G::Tag, dim>>(); });
      }
    }
    return as<G>();
  }

  Conditioning<V> (*prepare)(G, T*, int32_t);
  void (*subtract)(G, T*, T*, T*, bool);
  V (*divergence)(G, T*, T*, T*);
};

// Any forms and layouts. Returns false if memory runs out.
template <class G, class Out>
HWY_NOINLINE bool general_pass(G g, const Pairs& pairs, Range rows, Out* out, bool only_missing) {
  using T = typename G::T;
  using V = typename G::V;
  const SidesMemory<G> memory(g);
  if (!memory.ok()) return false;
  const auto steps = Steps<G>::choose(g);
  T* const p = memory.p();
  T* const q = memory.q();
  Conditioning<V> of_p{};
  Conditioning<V> of_q{};
  // A shared matrix is factored once, and the differences go over the other side.
  const bool shares_p = pairs.p.spread.is_fixed();
  const bool shares_q = pairs.q.spread.is_fixed();
  T* const spare = shares_p ? q : p;
  bool first = true;

  const auto wanted = [&](size_t row) {
    return !only_missing || std::isnan(read<Out>(out, row - rows.begin));
  };
  each_group<G::kPairs>(rows, wanted, [&](const Group<G::kPairs>& group) GAUSSKL_INLINE {
    const auto refresh = [&](T* side, const Batch& batch, Conditioning<V>& conditioning)
                             GAUSSKL_INLINE {
                               if (first || side == spare || !batch.mean.is_fixed())
                                 load_array(g, side, kMean, batch.mean, group);
                               if (!first && batch.spread.is_fixed()) return;
                               load_spread(g, side, batch, group);
                               fetch_next_group(batch, group, rows.end);
                               conditioning = steps.prepare(g, side, batch.form);
                             };
    refresh(p, pairs.p, of_p);
    refresh(q, pairs.q, of_q);
    steps.subtract(g, p, q, spare, first || !(shares_p && shares_q));
    first = false;
    V kl = steps.divergence(g, p, q, spare);
    if ((pairs.divergence == Divergence::kSymmetricKl)) kl += steps.divergence(g, q, p, spare);
    kl = if_accurate(kl, of_p, of_q, g.dim());

    if (!G::kAlongRows && group.consecutive)
      return store_results(kl, out + (group.rows[0] - rows.begin), false);
    alignas(kCacheLine) T lanes[G::N];
    put(lanes, kl);
    for (size_t i = 0; i < group.count; ++i)
      write(static_cast<Out>(lanes[i]), out, group.rows[i] - rows.begin);
  });
  return true;
}

// `wanted` is how many of `rows` are to be computed: all, or those whose result is NaN.
template <class T, class Out = T>
bool pass(const Pairs& pairs, Range rows, Out* out, size_t wanted) {
  const size_t dim = pairs.dim();
  const bool only_missing = wanted < rows.size();
  if (can_fuse<Out>(pairs) && rows.size() >= kLanes<T> && 4 * wanted > rows.size()) {
    with_dim<kLargestFusedDim>(
        dim, [&](auto size) HWY_ATTR { fused_pass<Tag<T>, size>(pairs, rows, out, only_missing); });
    return true;
  }
  // A few large matrices would leave most lanes idle.
  const auto are_few = [&](size_t count) { return dim > kLargestUnrolledDim && 6 * count < dim; };
  size_t across = dim > kLargestLaneDim || are_few(wanted) ? 0 : rows.size();
  if (!only_missing && are_few(across % kLanes<T>)) across -= across % kLanes<T>;
  const size_t middle = rows.begin + across;
  return (across == 0 ||
          general_pass(AcrossLanes<Tag<T>>{dim}, pairs, {rows.begin, middle}, out, only_missing)) &&
         (middle == rows.end ||
          general_pass(AlongRows<T>{dim}, pairs, {middle, rows.end}, out + across, only_missing));
}

template <class Out>
bool redo(const Pairs& pairs, Range rows, Out* out, size_t missing) {
  return pass<double>(pairs, rows, out, missing);
}

template <class T>
T one_full_pair(const OnePair& pair) {
  return with_dim<kLargestFusedDim>(pair.dim, [&](auto dim) GAUSSKL_INLINE {
    const auto array = [](const void* data) { return static_cast<const T*>(data); };
    return hn::GetLane(fused_group<hn::CappedTag<T, 1>, dim>(
        array(pair.mean_p), array(pair.spread_p), array(pair.mean_q), array(pair.spread_q)));
  });
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
