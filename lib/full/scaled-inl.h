// Checks Gaussians of any form and factors them in double, each in units of its own.
//
// Every dimension is scaled by a power of two to about unit variance. That is exact, and afterwards
// nothing overflows but the inverse of an extremely thin factor.
#if defined(GAUSSKL_FULL_SCALED_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_FULL_SCALED_INL_H
#undef GAUSSKL_FULL_SCALED_INL_H
#else
#define GAUSSKL_FULL_SCALED_INL_H
#endif

#include "core/report.h"
#include "diagonal/forms-inl.h"
#include "diagonal/validity-inl.h"
#include "full/forms-inl.h"
#include "full/load-inl.h"
#include "full/validity.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// Like `put`, but the compiler knows that it changes only doubles. So sizes and pointers stay in
// registers, which halves the instructions in short loops.
template <class V>
HWY_INLINE void keep(double* to, V value) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE2
  using Doubles __attribute__((vector_size(sizeof(V)))) = double;
  *reinterpret_cast<Doubles*>(to) = value.raw;
#else
  put(to, value);
#endif
}

// ⌊log₂ x⌋, for a positive and finite x.
template <class V>
HWY_INLINE V binade_of(V x) {
  const auto small = x < splat<V>(1);
  const V whole = splat<V>(0x1p52);
  const auto field = hn::ShiftRight<kMantissaBits<V>>(bits_of(hn::IfThenElse(small, x * whole, x)));
  const V bias = whole + splat<V>(kExponentBias<V>);
  return hn::Or(from_bits<V>(field), whole) - hn::IfThenElse(small, bias + splat<V>(52), bias);
}

// ⌊e/2⌋, for a whole e.
template <class V>
HWY_INLINE V half_of(V e) {
  return hn::MulSub(e, splat<V>(0.5), splat<V>(0.25)) + splat<V>(kRounder<V>) -
         splat<V>(kRounder<V>);
}

template <class V>
HWY_NOINLINE V times_far_power(V x, V e) {
  return narrowed(normalised<V>({x, e}));
}

// x·2ᵉ, rounded once, for any x and any whole e.
template <class V>
HWY_INLINE V times_power(V x, V e) {
  if constexpr (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3) return hn::MulByFloorPow2(x, e);
  if (hn::AllTrue(hn::DFromV<V>(), hn::Abs(e) < splat<V>(kExponentBias<V>))) [[likely]]
    return x * power_of_two(e);
  return times_far_power(x, e);
}

// The chunk at row i of an array with a value per dimension, and that row's entry in every lane.
template <class G>
HWY_INLINE typename G::V chunk_of(const double* array, size_t i) {
  return get<G>(array + i * G::kPairs);
}
template <class G>
HWY_INLINE typename G::V entry_of(const double* array, size_t i) {
  return G::entry(array + i * G::kPairs);
}

// How many doubles such an array takes.
template <class G>
constexpr size_t array_size(G g) {
  return round_up(g.dim(), G::kPanelRows) * G::kPairs;
}

// The chunk at row i, with `filler` in the rows that pad it.
template <class G, class V>
HWY_INLINE V without_padding(G g, size_t i, V chunk, V filler) {
  if constexpr (!G::kAlongRows) return chunk;
  return hn::IfThenElse(hn::FirstN(typename G::Tag(), g.dim() - std::min(i, g.dim())), chunk,
                        filler);
}

// Each Gaussian's largest value(i), or `least`.
template <class G, class Value>
HWY_INLINE typename G::V largest_of(G g, double least, Value value) {
  const auto filler = splat<typename G::V>(least);
  auto largest = filler;
  each_chunk(g, [&](size_t i) GAUSSKL_INLINE {
    largest = hn::Max(largest, without_padding(g, i, value(i), filler));
  });
  if constexpr (G::kAlongRows) return hn::MaxOfLanes(typename G::Tag(), largest);
  return largest;
}

template <class G>
class ScaledSide {
 public:
  using V = typename G::V;

  static constexpr size_t size(G g) { return g.side_size() + 3 * array_size(g); }

  // `memory` holds size(g) doubles.
  ScaledSide(G g, const Batch& batch, double* memory)
      : g_(g), batch_(batch), form_(batch.info()), memory_(memory) {}

  // Loads and scales the spreads: a factor as a lower one, and a diagonal form as variances.
  HWY_NOINLINE void load_spreads(const Group<G::kPairs>& group) {
    load_spread(g_, memory_, batch_, group);
    is_factored_ = false;
    spread_cause_ = splat<V>(GAUSSKL_OK);
    each_chunk(g_, [&](size_t i) GAUSSKL_INLINE { keep_given(i); });
    if (is_diagonal()) return scale_variances();
    is_factor() ? scale_factor() : scale_symmetric();
  }

  // In place of load_spreads, for a valid factor of which only kDiagonal is loaded.
  HWY_INLINE void take_unscaled() {
    spread_cause_ = splat<V>(GAUSSKL_OK);
    each_chunk(g_, [&](size_t i) GAUSSKL_INLINE {
      keep_given(i);
      keep(array(kUnit) + i * G::kPairs, splat<V>(0));
    });
  }

  // They stay in the caller's units.
  HWY_INLINE void load_means(const Group<G::kPairs>& group) {
    load_array(g_, memory_, kMean, batch_.mean, group);
  }

  // Replaces the scaled spreads with their factors, if that is not done yet.
  HWY_INLINE void factor() {
    if (!is_factored_) factor_now();
  }

  // GAUSSKL_OK or why each Gaussian is invalid, once spreads and means are loaded. It may factor.
  [[nodiscard]] HWY_INLINE V cause() {
    V cause = splat<V>(GAUSSKL_OK);
    Oddities seen{none(), splat<V>(0)};
    each_chunk(g_, [&](size_t i) GAUSSKL_INLINE { seen.see(mean(i), mean(i)); });
    if (!hn::AllFalse(d, seen.any())) [[unlikely]] {
      note(cause, seen.nan, GAUSSKL_NAN_INPUT);
      note(cause, seen.infinite(), GAUSSKL_INFINITE_MEAN);
    }
    if (is_symmetric() && !hn::AllFalse(d, is_ok(cause + spread_cause_))) factor();
    return hn::IfThenElse(is_ok(cause), spread_cause_, cause);
  }
  [[nodiscard]] HWY_INLINE bool has_valid_spreads() {
    if (is_symmetric() && !hn::AllFalse(d, is_ok(spread_cause_))) factor();
    return hn::AllTrue(d, is_ok(spread_cause_));
  }
  static HWY_INLINE auto is_ok(V cause) { return cause == splat<V>(GAUSSKL_OK); }

  [[nodiscard]] const Batch& batch() const { return batch_; }
  [[nodiscard]] const FormInfo& form() const { return form_; }
  [[nodiscard]] bool is_diagonal() const { return form_.shape == Shape::diagonal; }
  [[nodiscard]] double* memory() const { return memory_; }
  [[nodiscard]] bool is_factor() const { return form_.factor != Factor::none; }
  [[nodiscard]] bool is_symmetric() const { return !is_diagonal() && !is_factor(); }

  // Dimension i was divided by 2^units()[i].
  [[nodiscard]] const double* units() const { return array(kUnit); }
  // The diagonal of the spread, as the caller gave it.
  [[nodiscard]] const double* given() const { return array(kGiven); }

  // These give the chunk at row i, in the caller's units.
  [[nodiscard]] HWY_INLINE V mean(size_t i) const { return get<G>(g_.at(memory_, kMean, i)); }
  // Only a symmetric matrix needs to be factored for it.
  [[nodiscard]] HWY_INLINE Wide<V> pivot(size_t i) const {
    if (is_factor()) {
      const Wide<V> root = widened(chunk_of<G>(given(), i));
      return root * root;
    }
    const V unit = chunk_of<G>(units(), i);
    return {get<G>(g_.at(memory_, is_symmetric() ? kPivot : kDiagonal, i)), unit + unit};
  }
  // For a diagonal form.
  [[nodiscard]] HWY_INLINE WideSpread<V> diagonal_spread(size_t i) const {
    WideSpread<V> spread;
    wide_spread(batch_.form, chunk_of<G>(given(), i), spread);
    return spread;
  }

 private:
  using Mask = hn::Mask<typename G::Tag>;
  enum OwnArray : uint8_t { kUnit, kScale /* 2^−unit, or for a precision matrix 2^unit */, kGiven };
  static constexpr typename G::Tag d{};
  // The least scaled diagonal entry of a factor whose square has a reciprocal.
  static constexpr double kThinnest = 0x1p-511;

  [[nodiscard]] HWY_INLINE double* array(OwnArray which) const {
    return memory_ + g_.side_size() + which * array_size(g_);
  }
  static HWY_INLINE Mask none() { return hn::MaskFalse(d); }

  HWY_INLINE void keep_given(size_t i) const {
    keep(array(kGiven) + i * G::kPairs,
         without_padding(g_, i, get<G>(g_.at(memory_, kDiagonal, i)), splat<V>(1)));
  }

  // The first cause noted stays.
  static HWY_INLINE void note(V& cause, Mask broken, int32_t code) {
    if constexpr (G::kAlongRows) broken = hn::FirstN(d, hn::AllFalse(d, broken) ? 0 : G::N);
    cause = hn::IfThenElse(hn::And(broken, is_ok(cause)), splat<V>(code), cause);
  }

  // Zero on and above the diagonal, and in the padding.
  [[nodiscard]] HWY_INLINE V strictly_lower(Triangle triangle, size_t i, size_t k) const {
    return without_padding(g_, i, G::below_diagonal(get<G>(g_.at(memory_, triangle, i, k)), i, k),
                           splat<V>(0));
  }

  // Gathers which Gaussians have entries that are not finite.
  struct Oddities {
    HWY_INLINE void see(V a, V b) {
      nan = hn::Or(nan, hn::IsEitherNaN(a, b));
      largest = hn::Max(largest, hn::Max(hn::Abs(a), hn::Abs(b)));
    }
    [[nodiscard]] HWY_INLINE Mask infinite() const {
      return largest == splat<V>(kInfinity<double>);
    }
    [[nodiscard]] HWY_INLINE Mask any() const { return hn::Or(nan, infinite()); }

    Mask nan;
    V largest;
  };
  HWY_INLINE void note(Oddities seen) {
    note(spread_cause_, seen.nan, GAUSSKL_NAN_INPUT);
    note(spread_cause_, seen.infinite(),
         form_.power < 0 ? GAUSSKL_NOT_POSITIVE_DEFINITE : GAUSSKL_INFINITE_VARIANCE);
  }

  HWY_INLINE void scale_symmetric() {
    const int32_t type = batch_.spread.type;
    const V least = splat<V>(least_diagonal_for_asymmetry(type));
    const V tolerance = splat<V>(most_asymmetry(type) * most_asymmetry(type));
    const V power = splat<V>(form_.power);
    Oddities seen{none(), splat<V>(0)};
    auto not_positive = none();
    auto asymmetric = none();
    each_chunk(g_, [&](size_t i) GAUSSKL_INLINE {
      const V diagonal = chunk_of<G>(given(), i);
      const auto positive = diagonal > splat<V>(0);
      const V half = half_of(binade_of(diagonal));
      const V scale = power_of_two(hn::Neg(half));
      seen.see(diagonal, diagonal);
      not_positive = hn::Or(not_positive, hn::Not(positive));
      keep(array(kUnit) + i * G::kPairs, half * power);
      keep(array(kScale) + i * G::kPairs, scale);
      keep(g_.at(memory_, kDiagonal, i), diagonal * scale * scale);
    });
    each_chunk(g_, [&](size_t i) GAUSSKL_INLINE {
      const V down = chunk_of<G>(array(kScale), i);
      const V limit = hn::Max(chunk_of<G>(given(), i), least) * down * down * tolerance;
      each_column(g_, i, [&](size_t k) GAUSSKL_INLINE {
        const V lower = strictly_lower(kGivenLower, i, k);
        const V upper = strictly_lower(kGivenUpper, i, k);
        const V across = entry_of<G>(array(kScale), k);
        const V gap = (lower - upper) * down * across;
        seen.see(lower, upper);
        asymmetric = hn::Or(asymmetric, gap * gap > hn::Max(entry_of<G>(given(), k), least) *
                                                        across * across * limit);
        keep(g_.at(memory_, kGivenLower, i, k), lower * down * across);
        keep(g_.at(memory_, kGivenUpper, i, k), lower * down * across);
      });
    });
    if (hn::AllFalse(d, hn::Or(seen.any(), hn::Or(not_positive, asymmetric)))) [[likely]]
      return;
    note(seen);
    note(spread_cause_, not_positive, GAUSSKL_NOT_POSITIVE_DEFINITE);
    note(spread_cause_, asymmetric, GAUSSKL_ASYMMETRIC);
  }

  HWY_INLINE void scale_factor() {
    const bool is_lower = form_.factor == Factor::lower;
    const Triangle held = is_lower ? kGivenLower : kGivenUpper;
    const Triangle empty = is_lower ? kGivenUpper : kGivenLower;
    Oddities seen{none(), splat<V>(0)};
    auto stray = none();
    auto singular = none();
    each_chunk(g_, [&](size_t i) GAUSSKL_INLINE {
      const V diagonal = chunk_of<G>(given(), i);
      V largest = hn::Abs(diagonal);
      seen.see(diagonal, diagonal);
      singular = hn::Or(singular, diagonal == splat<V>(0));
      each_column(g_, i, [&](size_t k) GAUSSKL_INLINE {
        const V entry = strictly_lower(held, i, k);
        const V other = strictly_lower(empty, i, k);
        seen.see(entry, other);
        stray = hn::Or(stray, hn::Abs(other) > splat<V>(0));
        largest = hn::Max(largest, hn::Abs(entry));
      });
      const V unit = binade_of(hn::Clamp(largest, splat<V>(0x1p-1022), splat<V>(0x1p1022)));
      const V scale = power_of_two(hn::Neg(unit));
      keep(array(kUnit) + i * G::kPairs, unit);
      keep(g_.at(memory_, kDiagonal, i),
           hn::CopySignToAbs(hn::Max(hn::Abs(diagonal) * scale, splat<V>(kThinnest)), diagonal));
      each_column(g_, i, [&](size_t k) GAUSSKL_INLINE {
        keep(g_.at(memory_, kGivenLower, i, k), strictly_lower(held, i, k) * scale);
        keep(g_.at(memory_, kGivenUpper, i, k), splat<V>(0));
      });
    });
    if (hn::AllFalse(d, hn::Or(seen.any(), hn::Or(stray, singular)))) [[likely]]
      return;
    note(seen);
    note(spread_cause_, stray,
         is_lower ? GAUSSKL_NOT_LOWER_TRIANGULAR : GAUSSKL_NOT_UPPER_TRIANGULAR);
    note(spread_cause_, singular, GAUSSKL_SINGULAR_FACTOR);
  }

  HWY_INLINE void scale_variances() {
    const DomainTest<V> domain(batch_.form);
    each_chunk(g_, [&](size_t i) GAUSSKL_INLINE {
      const auto outside = hn::Not(domain.is_valid(splat<V>(0), chunk_of<G>(given(), i)));
      for (auto unexplained = hn::And(outside, is_ok(spread_cause_)); !hn::AllFalse(d, unexplained);
           unexplained = hn::And(outside, is_ok(spread_cause_))) {
        const size_t lane = hn::FindKnownFirstTrue(d, unexplained);
        note(spread_cause_, hn::SetOnlyFirst(unexplained),
             diagonal_cause(batch_.form, 0, given()[i * G::kPairs + lane]));
      }
      const Wide<V> variance = diagonal_spread(i).variance();
      const V unit = half_of(variance.exponent);
      keep(array(kUnit) + i * G::kPairs, unit);
      keep(g_.at(memory_, kDiagonal, i),
           times_power(variance.fraction, variance.exponent - (unit + unit)));
    });
  }

  HWY_NOINLINE void factor_now() {
    is_factored_ = true;
    const int32_t form = is_symmetric() ? batch_.form
                         : is_factor()  ? GAUSSKL_CHOLESKY
                                        : GAUSSKL_VARIANCE;
    const V conditioning = prepare(g_, memory_, form).total;
    if (is_factor())
      return saturate_inverse(hn::And(is_ok(spread_cause_), hn::Not(hn::IsFinite(conditioning))));
    if (!is_symmetric()) return;
    auto definite = conditioning < splat<V>(kSingularConditioning);
    each_chunk(g_, [&](size_t i) GAUSSKL_INLINE {
      const V pivot = without_padding(g_, i, get<G>(g_.at(memory_, kPivot, i)), splat<V>(1));
      definite = hn::And(definite, pivot > splat<V>(0));
    });
    note(spread_cause_, hn::Not(definite), GAUSSKL_NOT_POSITIVE_DEFINITE);
  }

  // An inverse that overflowed must still turn a difference of zero into zero.
  HWY_INLINE void saturate_inverse(Mask overflowed) const {
    if (hn::AllFalse(d, overflowed)) return;
    const V most = splat<V>(1 / kThinnest);
    each_chunk(g_, [&](size_t i) GAUSSKL_INLINE {
      each_column(g_, i, [&](size_t k) GAUSSKL_INLINE {
        const V entry = strictly_lower(kInverse, i, k);
        const auto keeps = hn::Or(hn::Not(overflowed), hn::Abs(entry) < most);
        keep(g_.at(memory_, kInverse, i, k), hn::IfThenElse(keeps, entry, most));
      });
    });
  }

  V spread_cause_{};
  G g_;
  const Batch& batch_;
  FormInfo form_;
  double* memory_;
  bool is_factored_ = false;
};

// Reports the group's invalid pairs, and returns the lanes of the valid ones.
template <class G>
HWY_INLINE auto report_invalid(ScaledSide<G>& p, ScaledSide<G>& q, const Group<G::kPairs>& group,
                               Report& report) {
  const typename G::Tag d;
  const auto of_p = p.cause();
  const auto of_q = q.cause();
  const auto valid = hn::And(p.is_ok(of_p), q.is_ok(of_q));
  const auto invalid = hn::AndNot(valid, hn::FirstN(d, group.count));
  if (hn::AllFalse(d, invalid)) return valid;
  const size_t lane = hn::FindKnownFirstTrue(d, invalid);
  Fault fault{static_cast<int32_t>(hn::ExtractLane(of_p, lane)), GAUSSKL_P};
  if (!fault) fault = {static_cast<int32_t>(hn::ExtractLane(of_q, lane)), GAUSSKL_Q};
  report.merge({fault.code, fault.operand, hn::CountTrue(d, invalid), group.rows[lane]});
  return valid;
}

// Two sides across lanes would overrun the promised stack above this dim.
inline constexpr size_t kLargestLanesOnStack = 14;

// Room for some sides, on the stack up to the dim at which calls promise not to allocate.
template <class G, size_t kSides>
class ScaledMemory
    : public SmallBuffer<double,
                         kSides * ScaledSide<G>::size(G{G::kAlongRows ? kLargestDimOnStack
                                                                      : kLargestLanesOnStack})> {
 public:
  explicit ScaledMemory(G g) : ScaledMemory::SmallBuffer(kSides * ScaledSide<G>::size(g)) {}
};

// Calls body(geometry) with a Gaussian in each lane. The smallest dims are unrolled, since their
// loops would cost more than the arithmetic in them.
template <size_t kLargestUnrolled, size_t kDim = 1, class Body>
HWY_INLINE auto with_lanes(size_t dim, Body body) {
  if constexpr (kDim > kLargestUnrolled) {
    return body(AcrossLanes<Tag<double>>{dim});
  } else {
    return dim == kDim ? body(AcrossLanes<Tag<double>, kDim>{dim})
                       : with_lanes<kLargestUnrolled, kDim + 1>(dim, body);
  }
}

// Calls body(geometry) with the one that suits this many Gaussians. Both give the same bits.
template <class Body>
HWY_INLINE auto with_geometry_for(size_t dim, size_t count, Body body) {
  const bool lacks_room = dim > kLargestLanesOnStack && dim <= kLargestDimOnStack;
  if (dim > kLargestLaneDim || 6 * count < dim || lacks_room) return body(AlongRows<double>{dim});
  return with_lanes<4>(dim, body);
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
