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

// Takes groups of pairs through memory, for any forms, dim and layout.
template <class G>
class SideRunner {
 public:
  using T = typename G::T;
  using V = typename G::V;

  // Results go from out[0]. Returns false if memory runs out.
  static HWY_NOINLINE bool run(G g, const DirectedPairs& pairs, T* out) {
    constexpr bool kAlwaysLarge = !G::kAlongRows && !G::kUnrolled && kLargestUnrolledDim != 0;
    constexpr size_t kMostOnStack = (G::kAlongRows ? 2 : 1) * kLargestDimOnStack;
    const SmallBuffer<T, kAlwaysLarge ? 1 : 2 * G{kMostOnStack}.side_size()> memory(2 *
                                                                                    g.side_size());
    if (memory.get() == nullptr) return false;
    SideRunner runner(g, pairs, memory.get());
    const auto kernel = with_method(pairs.p.form, pairs.q.form, []<class Method>(Method) {
      // At unrolled dims, the other methods have kernels of their own.
      return &SideRunner::template compute<std::conditional_t<G::kUnrolled, MixedForms, Method>>;
    });
    each_group<G::kPairs>(
        pairs.rows, [&](size_t row) { return pairs.wants(row); },
        [&](const Group<G::kPairs>& group) GAUSSKL_INLINE {
          alignas(kCacheLine) T lanes[G::N];
          const bool whole = !G::kAlongRows && group.consecutive;
          (runner.*kernel)(group, whole ? out + (group.rows[0] - pairs.rows.begin) : lanes);
          for (size_t i = 0; !whole && i < group.count; ++i)
            write(lanes[i], out, group.rows[i] - pairs.rows.begin);
        });
    return true;
  }

 private:
  HWY_INLINE SideRunner(G g, const DirectedPairs& pairs, T* memory)
      : g_(g), pairs_(pairs), other_(memory), base_(memory + g.side_size()) {
    // The padding must not be left to chance: a subnormal there would be slow.
    if constexpr (G::kAlongRows) {
      for (T* side : {other_, base_})
        std::fill(g.at(side, kMean, 0), g.at(side, kWorkspace, 0), T{1});
    }
  }

  HWY_NOINLINE void load(T* side, Spelling& spelling, const Batch& batch,
                         const Group<G::kPairs>& group) const {
    if constexpr (G::kAlongRows) {
      spelling.checked_norm = load_plain(g_, side, batch, group.rows[0]);
      if (spelling.checked_norm != 0) return;
    }
    load_spread(g_, side, batch, group, batch.info().factor == Factor::upper);
    fetch_next_group(batch, group, pairs_.rows.end);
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
    const bool was_ready = other_is_ready_ && other.spread.is_fixed();
    if (!was_ready) load(other_, spellings.other, other, group);
    if constexpr (requires { Method::are_apart(g_, other_, base_); }) {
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
    const Batch& other = Method::kBaseIsP ? pairs_.q : pairs_.p;
    const Batch& base = Method::kBaseIsP ? pairs_.p : pairs_.q;
    Spellings spellings{{other.form, other.spread.type},
                        {base.form, base.spread.type, std::is_base_of_v<Covariances, Method>}};
    const bool new_base = is_first_ || !base.spread.is_fixed();
    if (new_base) {
      load(base_, spellings.base, base, group);
      known_.base = Method::ready(g_, base_, spellings.base);
    }
    if (new_base || !other.spread.is_fixed())
      comparison_ = compare<Method>(other, group, spellings);
    if (is_first_ || !base.mean.is_fixed()) load_array(g_, base_, kMean, base.mean, group);
    load_array(g_, other_, kMean, other.mean, group);
    is_first_ = false;
    hn::StoreU(guarded_kl<Method>(g_, other_, base_, comparison_, known_), typename G::Tag(), out);
  }

  Conditions<V> known_;
  Comparison<V> comparison_{};
  G g_;
  const DirectedPairs& pairs_;
  T* other_;
  T* base_;
  bool is_first_ = true;
  bool other_is_ready_ = false;  // whether it holds its own factor, and known_.other its bound
};

// KL in one direction, from out[0]. Returns false if memory runs out.
template <class T>
HWY_NOINLINE bool directed_pass(const DirectedPairs& pairs, T* out) {
  const size_t dim = pairs.dim();
  if (are_small(pairs.p, pairs.q)) return small_pass(pairs, out), true;
  if constexpr (kLargestUnrolledDim != 0) {
    using Unrolled = AcrossLanes<Tag<T>, kLargestUnrolledDim, false>;
    if (dim <= kLargestUnrolledDim) return SideRunner<Unrolled>::run({dim}, pairs, out);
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
  return (across == 0 || SideRunner<AcrossLanes<Tag<T>>>::run({dim}, first, out)) &&
         (rest.rows.size() == 0 || SideRunner<AlongRows<T>>::run({dim}, rest, out + across));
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

  HWY_INLINE Values kl(Direction direction) {
    const bool back = direction == Direction::kBackward;
    const DirectedPairs& f = forward_;
    T* values = values_[back ? 1 : 0];
    ok_ = ok_ && directed_pass({back ? f.q : f.p, back ? f.p : f.q, f.rows, f.set, f.first_of_set},
                               values);
    return {values};
  }

  [[nodiscard]] bool ok() const { return ok_; }

 private:
  alignas(kCacheLine) T values_[2][kMostRows]{};
  const DirectedPairs& forward_;
  bool ok_ = true;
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
      return Policy::value(batch).values;
    });
    if (!batch.ok()) return false;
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
