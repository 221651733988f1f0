// Values over the whole exponent range, from sides that are each in units of their own.
#include "full/careful.h"

#include "core/isa.h"
#include "full/validity.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "full/careful.cpp"
#include <hwy/foreach_target.h>

#include "divergence/divergences-inl.h"
#include "full/scaled-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {
namespace {

using V = Vec<double>;

// ½·(r − 1 − ln r) for r = a/b, whose fractions may be up to 2⁶⁰ from 1.
HWY_INLINE V half_gap_of_ratio(Wide<V> a, Wide<V> b) {
  // Past 2 to this, either r or its logarithm is all that counts.
  const V reach = splat<V>(400);
  const V exponent = a.exponent - b.exponent;
  const V within = hn::Clamp(exponent, hn::Neg(reach), reach);
  const V half_inverse = splat<V>(0.5) / b.fraction;
  auto unused = splat<Bits<V>>(0);
  const V gap = half_log_gap(a.fraction * power_of_two(within), b.fraction, half_inverse, unused);
  return hn::IfThenElse(exponent > reach, times_power(a.fraction * half_inverse, exponent),
                        hn::MulAdd(within - exponent, splat<V>(std::numbers::ln2 / 2), gap));
}

template <class G>
class CarefulPairs {
 public:
  using Lanes = Group<G::kPairs>;

  CarefulPairs(G g, const Pairs& pairs, double* memory)
      : p_(g, pairs.p, memory),
        q_(g, pairs.q, memory + Side::size(g)),
        g_(g),
        divergence_(pairs.divergence) {}

  HWY_NOINLINE V values(const Lanes& group, Report& report) {
    const bool is_first = std::exchange(group_, &group) == nullptr;
    for (Side* side : {&p_, &q_}) {
      if (is_first || !side->batch().spread.is_fixed()) side->load_spreads(group);
      side->load_means(group);
    }
    means_are_spent_ = false;
    const auto valid = report_invalid<G>(p_, q_, group, report);
    const V nan = splat<V>(kNaN<double>);
    if (hn::AllFalse(Tag<double>(), valid)) return nan;
    const V value = with_divergence(
        divergence_, [&]<class Policy>(Policy) HWY_ATTR { return Policy::value(*this); });
    // Between valid Gaussians, only an overflow makes NaN.
    return hn::IfThenElse(
        valid, hn::IfThenElse(hn::IsNaN(value), splat<V>(kInfinity<double>), value), nan);
  }

  // What the divergence policies are written in.
  HWY_INLINE V kl(Direction direction) {
    return direction == Direction::kForward ? one_way(p_, q_) : one_way(q_, p_);
  }

 private:
  using Side = ScaledSide<G>;

  // The differences are divided by 2 to this, so their squares' sum is finite wherever KL is.
  static constexpr int kHeadroom = 32;

  // Works in q's units. It takes p's kDifference, which values never need as the inverse.
  HWY_NOINLINE V one_way(Side& p, Side& q) {
    // The earlier direction whitened its first operand's means in place.
    if (std::exchange(means_are_spent_, true)) q.load_means(*group_);
    p.factor();
    q.factor();
    const V gaps = pivot_gaps(p, q);
    const G g = g_;
    double* const of_p = p.memory();
    double* const of_q = q.memory();
    const V headroom = splat<V>(kHeadroom);
    const auto ratio = [&](V unit_p, V unit_q) GAUSSKL_INLINE {
      return times_power(splat<V>(1), unit_p - unit_q - headroom);
    };
    each_chunk(g, [&](size_t i) GAUSSKL_INLINE {
      const Wide<V> delta = wide_difference(p.mean(i), q.mean(i));
      keep(g.at(of_p, kMean, i),
           times_power(delta.fraction, delta.exponent - chunk_of<G>(q.units(), i) - headroom));
      keep(g.at(of_p, kRoot, i), hn::Sqrt(get<G>(g.at(of_p, kPivot, i))));
    });
    // Each column takes its pivot's root now, since a thin factor's would overflow when squared.
    each_chunk(g, [&](size_t i) GAUSSKL_INLINE {
      const V down = ratio(chunk_of<G>(p.units(), i), chunk_of<G>(q.units(), i));
      each_column(g, i, [&](size_t k) GAUSSKL_INLINE {
        const V root = G::entry(g.at(of_p, kRoot, k));
        const V across = ratio(entry_of<G>(p.units(), k), entry_of<G>(q.units(), k));
        const V difference = get<G>(g.at(of_p, kLower, i, k)) * root * down -
                             get<G>(g.at(of_q, kLower, i, k)) * root * across;
        keep(g.at(of_p, kDifference, i, k), G::below_diagonal(difference, i, k));
      });
    });
    whiten_columns(g, of_q, of_p, kDifference);
    const V spreads = sum_of_terms(g, of_p);
    const V squares = spreads + whitened_square(g, of_q, of_p);
    return gaps + times_power(squares, headroom + headroom - splat<V>(1));
  }

  HWY_INLINE V pivot_gaps(const Side& p, const Side& q) const {
    each_chunk(g_, [&](size_t i) GAUSSKL_INLINE {
      put(g_.at(p.memory(), kTerms, i), half_gap_of_ratio(p.pivot(i), q.pivot(i)) +
                                            (half_log_beyond(q, i) - half_log_beyond(p, i)));
    });
    return sum_of_terms(g_, p.memory());
  }

  // What half the logarithm of a diagonal variance exceeds that of its pivot by, which is cut off.
  static HWY_INLINE V half_log_beyond(const Side& side, size_t i) {
    if (side.batch().is_full()) return splat<V>(0);
    const V half_log = side.diagonal_spread(i).half_log;
    const V most = splat<V>(kWidestExponent<V> / 2);
    const auto is_point = DomainTest<V>(side.batch().form).is_point(chunk_of<G>(side.given(), i));
    return hn::IfThenElse(is_point, splat<V>(-kInfinity<double>),
                          half_log - hn::Clamp(half_log, hn::Neg(most), most));
  }

  Side p_;
  Side q_;
  G g_;
  Divergence divergence_;
  const Lanes* group_ = nullptr;
  bool means_are_spent_ = false;
};

template <class G, class T>
HWY_NOINLINE void settle_in(G g, const Pairs& pairs, Range rows, const RowSet& open, T* out,
                            Report& report) {
  const ScaledMemory<G, 2> memory(g);
  if (memory.get() == nullptr) return report.merge(Report::out_of_memory());
  CarefulPairs<G> careful(g, pairs, memory.get());
  each_group<G::kPairs>(
      rows, [&](size_t row) { return open.contains(row - rows.begin); },
      [&](const Group<G::kPairs>& group) GAUSSKL_INLINE {
        alignas(kCacheLine) double values[G::N];
        put(values, careful.values(group, report));
        for (size_t i = 0; i < group.count; ++i)
          write(static_cast<T>(values[i]), out, group.rows[i] - rows.begin);
      });
}

template <class T>
void settle(const Pairs& pairs, Range rows, const RowSet& open, T* out, Report& report) {
  with_geometry_for(pairs.dim(), open.count(),
                    [&](auto g) HWY_ATTR { settle_in(g, pairs, rows, open, out, report); });
}

template <class G>
HWY_NOINLINE bool find_causes_in(G g, const Batch& batch, Range rows, int32_t* causes) {
  const ScaledMemory<G, 1> memory(g);
  if (memory.get() == nullptr) return false;
  ScaledSide<G> side(g, batch, memory.get());
  each_group<G::kPairs>(
      rows, [](size_t) { return true; },
      [&](const Group<G::kPairs>& group) GAUSSKL_INLINE {
        if (group.rows[0] == rows.begin || !batch.spread.is_fixed()) side.load_spreads(group);
        side.load_means(group);
        alignas(kCacheLine) double found[G::N];
        put(found, side.cause());
        for (size_t i = 0; i < group.count; ++i)
          causes[group.rows[i] - rows.begin] = static_cast<int32_t>(found[i]);
      });
  return true;
}

bool find_causes(const Batch& batch, Range rows, int32_t* causes) {
  return with_geometry_for(batch.dim, rows.size(),
                           [&](auto g) HWY_ATTR { return find_causes_in(g, batch, rows, causes); });
}

}  // namespace
}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gausskl::impl {

template <class T>
void settle_carefully(const Pairs& pairs, Range rows, const RowSet& open, T* out, Report& report) {
  GAUSSKL_DISPATCH(settle<T>)(pairs, rows, open, out, report);
}

template void settle_carefully(const Pairs&, Range, const RowSet&, float*, Report&);
template void settle_carefully(const Pairs&, Range, const RowSet&, double*, Report&);

bool find_full_causes(const Batch& batch, Range rows, int32_t* causes) {
  return GAUSSKL_DISPATCH(find_causes)(batch, rows, causes);
}

}  // namespace gausskl::impl
#endif
