// One pass over some pairs in one precision. Results that it cannot vouch for are NaN.
#if defined(GAUSSKL_FULL_PASS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_FULL_PASS_INL_H
#undef GAUSSKL_FULL_PASS_INL_H
#else
#define GAUSSKL_FULL_PASS_INL_H
#endif

#include "divergence/divergences-inl.h"
#include "full/direction.h"
#include "full/kernels.h"
#include "full/methods-inl.h"
#include "full/plain_load-inl.h"
#include "full/small/kernels.h"
#include "full/stream-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// Up to here one unrolled routine serves every dim. Without FMA it would be twice the size.
inline constexpr size_t kLargestUnrolledDim = HWY_TARGET == HWY_SSE2 ? 0 : kLargestDimOnStack;

template <class Method, class G>
inline constexpr bool kMayBeApart =
    requires(G g, typename G::T* side) { Method::are_apart(g, side, side); };

// Takes groups of pairs through memory, for any forms, dim and layout.
template <class G>
class SideRunner {
 public:
  using T = typename G::T;
  using V = typename G::V;

  // Results go from out[0], and those of the other direction from back[0] if that is not null.
  // Returns false if memory runs out.
  static HWY_NOINLINE bool run(G g, const DirectedPairs& pairs, T* out, T* back) {
    constexpr bool kAlwaysLarge = !G::kAlongRows && !G::kUnrolled && kLargestUnrolledDim != 0;
    constexpr size_t kMostOnStack = (G::kAlongRows ? 2 : 1) * kLargestDimOnStack;
    const SmallBuffer<T, kAlwaysLarge ? 1 : 2 * G{kMostOnStack}.side_size()> memory(2 *
                                                                                    g.side_size());
    if (memory.get() == nullptr) return false;
    SideRunner runner(g, pairs, memory.get(), back != nullptr);
    const auto kernel = with_method(pairs.p.form, pairs.q.form, [&]<class Method>(Method) {
      if (Method::kBaseIsP) std::swap(runner.other_batch_, runner.base_batch_);
      // At unrolled dims, the other methods have kernels of their own.
      return &SideRunner::template compute<std::conditional_t<G::kUnrolled, MixedForms, Method>>;
    });
    each_group<G::kPairs>(
        pairs.rows, [&](size_t row) { return pairs.wants(row); },
        [&](const Group<G::kPairs>& group) GAUSSKL_INLINE {
          runner.base_is_ready_ &= runner.base_batch_->spread.is_fixed();
          runner.other_is_ready_ &= runner.other_batch_->spread.is_fixed();
          for (T* const to : {out, back}) {
            if (to == nullptr) break;
            alignas(kCacheLine) T lanes[G::N];
            const bool whole = !G::kAlongRows && group.consecutive;
            (runner.*kernel)(group, whole ? to + (group.rows[0] - pairs.rows.begin) : lanes);
            for (size_t i = 0; !whole && i < group.count; ++i)
              write(lanes[i], to, group.rows[i] - pairs.rows.begin);
            if (back != nullptr) runner.exchange_sides();
          }
        });
    return true;
  }

 private:
  HWY_INLINE SideRunner(G g, const DirectedPairs& pairs, T* memory, bool goes_both_ways)
      : g_(g),
        end_(pairs.rows.end),
        other_batch_(&pairs.p),
        base_batch_(&pairs.q),
        other_(memory),
        base_(memory + g.side_size()),
        goes_both_ways_(goes_both_ways) {
    // The padding must not be left to chance: a subnormal there would be slow.
    if constexpr (G::kAlongRows) {
      for (T* side : {other_, base_})
        std::fill(g.at(side, kMean, 0), g.at(side, kWorkspace, 0), T{1});
    }
  }

  HWY_NOINLINE void exchange_sides() {
    std::swap(other_batch_, base_batch_);
    std::swap(other_, base_);
    std::swap(other_is_ready_, base_is_ready_);
    std::swap(known_.other, known_.base);
    is_first_ = true;
  }

  HWY_NOINLINE void load(T* side, Spelling& spelling, const Batch& batch,
                         const Group<G::kPairs>& group) const {
    if constexpr (G::kAlongRows) {
      spelling.checked_norm = load_plain(g_, side, batch, group.rows[0]);
      if (spelling.checked_norm != 0) return;
    }
    load_spread(g_, side, batch, group, batch.info().factor == Factor::upper);
    fetch_next_group(batch, group, end_);
  }

  template <class Method>
  HWY_INLINE Comparison<V> compare(const Batch& other, const Group<G::kPairs>& group,
                                   Spellings spellings) {
    if constexpr (G::kAlongRows && std::is_same_v<Method, CholeskyAndDiagonal>) {
      if (g_.dim() > kLargestLaneDim) {
        stream_factor(g_, other_, other, group.rows[0]);
        return Method::finish(g_, other_, base_, spellings, known_);
      }
    }
    const bool was_ready = other_is_ready_;
    if (!was_ready) load(other_, spellings.other, other, group);
    if constexpr (kMayBeApart<Method, G>) {
      other_is_ready_ = Method::are_apart(g_, other_, base_);
      if (other_is_ready_) {
        if (!was_ready) known_.other = Method::ready(g_, other_, spellings.other);
        return compare_apart(g_, other_, base_);
      }
      if (was_ready) load(other_, spellings.other, other, group);
    }
    return Method::compare(g_, other_, base_, spellings, known_);
  }

  // What depends only on shared spreads is done for the first group alone.
  template <class Method>
  void compute(const Group<G::kPairs>& group, T* out) {
    const Batch& other = *other_batch_;
    const Batch& base = *base_batch_;
    constexpr bool kSubtracts = std::is_base_of_v<Covariances, Method>;
    Spellings spellings{{other.form, other.spread.type, kSubtracts && goes_both_ways_},
                        {base.form, base.spread.type, kSubtracts}};
    if (!std::exchange(base_is_ready_, true)) {
      load(base_, spellings.base, base, group);
      known_.base = Method::ready(g_, base_, spellings.base);
    }
    if constexpr (kMayBeApart<Method, G> && !G::kUnrolled && std::is_same_v<T, float>) {
      if (is_hopeless(g_, base_, known_.base))
        return hn::StoreU(hn::NaN(typename G::Tag()), typename G::Tag(), out);
    }
    if (is_first_ || !base.spread.is_fixed() || !other.spread.is_fixed())
      comparison_ = compare<Method>(other, group, spellings);
    if (is_first_ || !base.mean.is_fixed()) load_array(g_, base_, kMean, base.mean, group);
    load_array(g_, other_, kMean, other.mean, group);
    is_first_ = false;
    hn::StoreU(guarded_kl<Method>(g_, other_, base_, comparison_, known_), typename G::Tag(), out);
  }

  Conditions<V> known_;
  Comparison<V> comparison_{};
  G g_;
  size_t end_;
  const Batch* other_batch_;
  const Batch* base_batch_;
  T* other_;
  T* base_;
  bool goes_both_ways_;
  bool is_first_ = true;
  // Whether a side holds its own factor, and known_ its Condition.
  bool other_is_ready_ = false;
  bool base_is_ready_ = false;
};

// Whether the two directions can take turns with the same factors. Shared spreads are better
// compared once for each direction.
inline bool share_factors(const Batch& p, const Batch& q) {
  const Pairing pairing = pairing_of(p.form, q.form);
  if (pairing != pairing_of(q.form, p.form) || (p.spread.is_fixed() && q.spread.is_fixed()))
    return false;
  return pairing == Pairing::kMixed || (p.dim > kLargestSmallDim && pairing != Pairing::kFactors);
}

// KL in one direction, from out[0]. Where the sides share factors, `back` may take the other
// direction. Returns false if memory runs out.
template <class T>
HWY_NOINLINE bool directed_pass(const DirectedPairs& pairs, T* out, T* back = nullptr) {
  const size_t dim = pairs.dim();
  if (are_small(pairs.p, pairs.q)) return small_pass(pairs, out), true;
  if constexpr (kLargestUnrolledDim != 0) {
    // At the smallest dims, calls and loops would cost more than the arithmetic.
    if (dim == 2) return SideRunner<AcrossLanes<Tag<T>, 2>>::run({}, pairs, out, back);
    if (dim == 3) return SideRunner<AcrossLanes<Tag<T>, 3>>::run({}, pairs, out, back);
    if (dim == 4) return SideRunner<AcrossLanes<Tag<T>, 4>>::run({}, pairs, out, back);
    using Unrolled = AcrossLanes<Tag<T>, kLargestUnrolledDim, false>;
    if (dim <= kLargestUnrolledDim) return SideRunner<Unrolled>::run({dim}, pairs, out, back);
  }
  // A matrix alone takes about this over the dim times as long as one in a full group.
  constexpr size_t kLanesGain = std::is_same_v<T, float> ? 68 : 42;
  const bool shares_spreads = pairs.p.spread.is_fixed() && pairs.q.spread.is_fixed();
  const auto are_few = [&](size_t count) {
    if (dim <= kLargestDimOnStack || (shares_spreads && count >= kLanes<T>)) return false;
    return kLanesGain * std::min(count, kLanes<T>) < dim * kLanes<T>;
  };
  size_t across = dim > kLargestLaneDim || are_few(pairs.wanted()) ? 0 : pairs.rows.size();
  if (pairs.set == nullptr && are_few(across % kLanes<T>)) across -= across % kLanes<T>;
  DirectedPairs first = pairs;
  DirectedPairs rest = pairs;
  first.rows.end = rest.rows.begin = pairs.rows.begin + across;
  return (across == 0 || SideRunner<AcrossLanes<Tag<T>>>::run({dim}, first, out, back)) &&
         (rest.rows.size() == 0 ||
          SideRunner<AlongRows<T>>::run({dim}, rest, out + across,
                                        back == nullptr ? back : back + across));
}

// A batch of pairs, as a divergence's formula sees it.
template <class T>
class PairBatch {
 public:
  static constexpr size_t kMostRows = 128;

  struct Values {
    T* values;

    HWY_INLINE Values operator+(Values other) const {
      for (size_t i = 0; i < kMostRows; i += kLanes<T>)
        put(values + i, hn::Load(Tag<T>(), values + i) + hn::Load(Tag<T>(), other.values + i));
      return *this;
    }
  };

  explicit PairBatch(const DirectedPairs& forward) : forward_(forward) {}

  // Computes the directions that a divergence will ask for. Returns false if memory runs out.
  template <size_t kCount>
  HWY_INLINE bool compute(const std::array<Direction, kCount>& directions) {
    const DirectedPairs& f = forward_;
    if (kCount == 2 && share_factors(f.p, f.q)) return directed_pass(f, values_[0], values_[1]);
    return std::ranges::all_of(directions, [&](Direction direction) HWY_ATTR {
      const bool back = direction == Direction::kBackward;
      return directed_pass<T>({back ? f.q : f.p, back ? f.p : f.q, f.rows, f.set, f.first_of_set},
                              kl(direction).values);
    });
  }

  HWY_INLINE Values kl(Direction direction) {
    return {values_[direction == Direction::kBackward ? 1 : 0]};
  }

 private:
  alignas(kCacheLine) T values_[2][kMostRows]{};
  const DirectedPairs& forward_;
};

template <class T, class Out>
HWY_NOINLINE bool pass_in_batches(const Pairs& pairs, Range rows, const RowSet* set, Out* out) {
  for (size_t row = rows.begin; row < rows.end; row += PairBatch<T>::kMostRows) {
    const Range part{row, std::min(rows.end, row + PairBatch<T>::kMostRows)};
    const DirectedPairs forward{pairs.p, pairs.q, part, set, rows.begin};
    const size_t wanted = forward.wanted();
    if (wanted == 0) continue;
    PairBatch<T> batch(forward);
    const T* values = with_divergence(pairs.divergence, [&]<class Policy>(Policy) GAUSSKL_INLINE {
      return batch.compute(Policy::kDirections) ? Policy::value(batch).values : nullptr;
    });
    if (values == nullptr) return false;
    Out* to = out + (row - rows.begin);
    if (wanted == part.size()) {
      for (size_t i = 0; i < wanted; ++i) write(static_cast<Out>(values[i]), to, i);
      continue;
    }
    for (size_t i = 0; i < part.size(); ++i)
      write(forward.wants(row + i) ? static_cast<Out>(values[i]) : read<Out>(to, i), to, i);
  }
  return true;
}

template <class T>
bool pass(const Pairs& pairs, Range rows, T* out) {
  if (pairs.divergence == Divergence::kKl) return directed_pass<T>({pairs.p, pairs.q, rows}, out);
  return pass_in_batches<T>(pairs, rows, nullptr, out);
}

template <class Out>
bool redo(const Pairs& pairs, Range rows, Out* out, const RowSet& open) {
  return pass_in_batches<double>(pairs, rows, &open, out);
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
