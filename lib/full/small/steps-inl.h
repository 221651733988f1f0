// What the unrolled kernels do to one entry, for each pairing of forms. docs/full-covariance.md has
// the recurrences, and sweep-inl.h the order in which entries take these steps:
//
//     start(given)                     the entry, before any term is subtracted
//     update(entry, left, above)       less one term, from entry k of its row and of its column's
//     finish(entry, k, left, sum)      its share of the factors. It may add to its row's `sum`.
//     pivot(entry, j, sum, doubt)      the same for an entry of the diagonal
//     difference(i, j)                 the entry of W, which is the other's L less the base's
//     weighted(m, j)                   for an entry of M, what its square is m times
#if defined(GAUSSKL_FULL_SMALL_STEPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_FULL_SMALL_STEPS_INL_H
#undef GAUSSKL_FULL_SMALL_STEPS_INL_H
#else
#define GAUSSKL_FULL_SMALL_STEPS_INL_H
#endif

#include "full/comparison-inl.h"
#include "full/pairing.h"
#include "full/small/check-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE::small {

template <class V>
struct OfBoth {
  V base;
  V other;
};

// What a row's later entries need of an earlier one: what multiplies each side's stored entry in
// that side's own terms, and what multiplies the base's in the other's.
template <class V>
struct Multipliers {
  V base;
  V other;
  V across;
};

// The other's pivot over the base's, and that less 1.
template <class V>
struct PivotRatio {
  V ratio;
  V excess;
};

template <class V>
HWY_INLINE V reciprocal_of(V pivot, Bits<V>& doubt) {
  PivotScales<V>::check(pivot, doubt);
  return splat<V>(1) / pivot;
}

// What most steps have.
template <class L, Kind kOfBase, Kind kOfOther>
struct CommonSteps {
  using V = typename L::V;
  static constexpr Kind kBase = kOfBase;
  static constexpr Kind kOther = kOfOther;
  static constexpr bool kFloat = std::is_same_v<typename L::T, float>;
  // Whose κ the guard needs.
  static constexpr bool kBoundsBase = kBase == Kind::kSymmetric;
  static constexpr bool kBoundsOther = kOther == Kind::kSymmetric;

  HWY_INLINE CommonSteps(L layout, Sides<L> both, bool exact)
      : l(layout), sides(both), are_variances_exact(exact) {}

  static HWY_INLINE OfBoth<V> start(OfBoth<V> given) { return given; }
  static HWY_INLINE OfBoth<V> update(OfBoth<V> x, const Multipliers<V>& left, OfBoth<V> above) {
    if constexpr (kBase == Kind::kSymmetric) x.base = hn::NegMulAdd(left.base, above.base, x.base);
    if constexpr (kOther == Kind::kSymmetric)
      x.other = hn::NegMulAdd(left.other, above.other, x.other);
    return x;
  }
  HWY_INLINE V difference(size_t i, size_t j) const { return sides.other().lower(i, j); }
  // Leaves the other side its own L.
  HWY_INLINE void restore_other() const {}
  HWY_INLINE V weighted(V m, size_t j) const { return m * sides.weight(j); }

  // The square of what multiplies the sides' κ in the error, and whether they were rounded apart.
  HWY_INLINE V growth(V /*least_ratio*/) const { return splat<V>(1); }
  HWY_INLINE V apart() const { return splat<V>(1); }

  L l;
  Sides<L> sides;
  bool are_variances_exact;  // rather than rounded from another diagonal form
};

// Two symmetric matrices, each factored by itself.
template <class L>
struct ApartSteps : CommonSteps<L, Kind::kSymmetric, Kind::kSymmetric> {
  using V = typename L::V;

  HWY_INLINE OfBoth<V> finish(OfBoth<V> s, size_t k, Multipliers<V>& left, V& /*sum*/) const {
    const V base = s.base * this->sides.base().reciprocal(k);
    const V other = s.other * this->sides.other().reciprocal(k);
    left = {s.base, s.other, s.other};
    return {base, other};
  }
  HWY_INLINE PivotRatio<V> pivot(OfBoth<V> s, size_t j, V /*sum*/, Bits<V>& doubt) {
    const V reciprocal = this->sides.base().reciprocal(j) = reciprocal_of(s.base, doubt);
    this->sides.other().reciprocal(j) = reciprocal_of(s.other, doubt);
    this->sides.weight(j) = s.other;
    return {s.other * reciprocal, (s.other - s.base) * reciprocal};
  }
  HWY_INLINE V difference(size_t i, size_t j) const {
    return this->sides.other().lower(i, j) - this->sides.base().lower(i, j);
  }
};

// 1 or 0 in each lane. Mask registers spare the multipliers, which elsewhere cost less than a
// blend.
template <class V>
class Share {
  static constexpr bool kHasMasks = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3;

 public:
  explicit HWY_INLINE Share(MaskOf<V> is_one)
      : mask_(is_one), value_(hn::IfThenElseZero(is_one, splat<V>(1))) {}

  HWY_INLINE V of(V x) const { return kHasMasks ? hn::IfThenElseZero(mask_, x) : value_ * x; }
  HWY_INLINE V add(V x, V to) const {
    return kHasMasks ? hn::MaskedAddOr(to, mask_, to, x) : hn::MulAdd(value_, x, to);
  }
  HWY_INLINE V subtract(V x, V from) const {
    return kHasMasks ? hn::MaskedSubOr(from, mask_, from, x) : hn::NegMulAdd(value_, x, from);
  }
  HWY_INLINE Share rest() const {
    return kHasMasks ? Share(hn::Not(mask_)) : Share(mask_, splat<V>(1) - value_);
  }
  HWY_INLINE V value() const { return value_; }

 private:
  HWY_INLINE Share(MaskOf<V> unused, V value) : mask_(unused), value_(value) {}

  MaskOf<V> mask_;
  V value_;
};

// The same through their difference, which takes the place of the other side's entries. Where a
// variance of the other would be lost beside the base's, nothing of the base is subtracted.
template <class L>
struct DifferenceSteps : CommonSteps<L, Kind::kSymmetric, Kind::kSymmetric> {
  using V = typename L::V;

  HWY_INLINE DifferenceSteps(typename DifferenceSteps::CommonSteps common)
      : DifferenceSteps::CommonSteps(common), share_(share_of_base(common.l, common.sides)) {}

  HWY_INLINE OfBoth<V> start(OfBoth<V> given) const {
    return {given.base, share_.subtract(given.base, given.other)};
  }
  static HWY_INLINE OfBoth<V> update(OfBoth<V> x, const Multipliers<V>& left, OfBoth<V> above) {
    const V e = hn::NegMulAdd(left.across, above.base, x.other);
    return {hn::NegMulAdd(left.base, above.base, x.base),
            hn::NegMulAdd(left.other, above.other, e)};
  }
  HWY_INLINE OfBoth<V> finish(OfBoth<V> x, size_t k, Multipliers<V>& left, V& /*sum*/) const {
    const V base = x.base * this->sides.base().reciprocal(k);
    left = {x.base, whole_other(x), share_.of(x.other)};
    return {base, hn::NegMulAdd(base, this->sides.change(k), x.other) *
                      this->sides.other().reciprocal(k)};
  }
  HWY_INLINE PivotRatio<V> pivot(OfBoth<V> x, size_t j, V /*sum*/, Bits<V>& doubt) {
    const V reciprocal = this->sides.base().reciprocal(j) = reciprocal_of(x.base, doubt);
    const V pivot = this->sides.weight(j) = whole_other(x);
    this->sides.other().reciprocal(j) = reciprocal_of(pivot, doubt);
    this->sides.change(j) = share_.of(x.other);
    return {pivot * reciprocal, hn::MulSub(x.other, reciprocal, apart())};
  }
  HWY_INLINE V difference(size_t i, size_t j) const {
    const V other = this->sides.other().lower(i, j);
    return share_.rest().subtract(this->sides.base().lower(i, j), other);
  }
  HWY_INLINE void restore_other() const {
    each_below_diagonal(this->l, [&](size_t i, size_t j) GAUSSKL_INLINE {
      V& other = this->sides.other().lower(i, j);
      other = whole_other({this->sides.base().lower(i, j), other});
    });
  }

  HWY_INLINE V growth(V least_ratio) const {
    const V shrunk = splat<V>(1 / kHarmlessShrinkage) / least_ratio;
    return hn::MulAdd(share_.value(),
                      hn::Max(shrunk, splat<V>(kDifferenceWeight * kDifferenceWeight)), apart());
  }
  HWY_INLINE V apart() const { return share_.rest().value(); }

 private:
  HWY_INLINE V whole_other(OfBoth<V> x) const { return share_.add(x.base, x.other); }

  static HWY_INLINE Share<V> share_of_base(L l, Sides<L> sides) {
    V signs = splat<V>(0);
    l.each_dimension([&](size_t i) GAUSSKL_INLINE {
      signs = hn::Or(
          signs, hn::NegMulAdd(splat<V>(0.5), sides.base().diagonal(i), sides.other().diagonal(i)));
    });
    return Share<V>(hn::Not(hn::IsNegative(signs)));
  }

  Share<V> share_;
};

// Two factors C. Column j of W, times the other's C[j][j], is ΔC − L·ΔC[j][j], with the base's L.
template <class L>
struct FactorSteps : CommonSteps<L, Kind::kFactor, Kind::kFactor> {
  using V = typename L::V;
  // A factor is valid however thin it is, and in double the contract grows with κ.
  static constexpr bool kBoundsBase = FactorSteps::kFloat;

  HWY_INLINE OfBoth<V> finish(OfBoth<V> c, size_t k, Multipliers<V>& /*left*/, V& sum) const {
    sum = hn::MulAdd(c.base, c.base, sum);
    const V base = c.base * inverse_root(k);
    const V change = hn::Xor(c.other, turn(k)) - c.base;
    return {base, hn::NegMulAdd(base, this->sides.change(k), change)};
  }
  HWY_INLINE PivotRatio<V> pivot(OfBoth<V> /*c*/, size_t j, V sum, Bits<V>& doubt) {
    const V base = this->sides.base().diagonal(j);
    const V given = this->sides.other().diagonal(j);
    turn(j) = hn::And(hn::Xor(base, given), hn::SignBit(typename L::Tag()));
    const V other = hn::Xor(given, turn(j));
    const V inverse = inverse_root(j) = splat<V>(1) / base;
    const V reciprocal = this->sides.base().reciprocal(j) = inverse * inverse;
    const V change = this->sides.change(j) = other - base;
    const V pivot = other * other;
    PivotScales<V>::check(reciprocal, doubt);
    PivotScales<V>::check(pivot, doubt);
    if constexpr (kBoundsBase) this->sides.base().diagonal(j) = hn::MulAdd(base, base, sum);
    return {pivot * reciprocal, change * (other + base) * reciprocal};
  }
  static HWY_INLINE V weighted(V m, size_t /*j*/) { return m; }
  static HWY_INLINE V apart() { return splat<V>(0); }

 private:
  HWY_INLINE V& inverse_root(size_t j) const { return this->sides.other().reciprocal(j); }
  // A column and its negative give the same covariance, so the other's takes the base's sign.
  HWY_INLINE V& turn(size_t j) const { return this->sides.weight(j); }
};

// A diagonal base has L = I, so M is the other's own triangle, and `sum` takes its squares.
template <class L, Kind kOther>
struct DiagonalBaseSteps : CommonSteps<L, Kind::kDiagonal, kOther> {
  using V = typename L::V;

  HWY_INLINE OfBoth<V> finish(OfBoth<V> x, size_t k, Multipliers<V>& left, V& sum) const {
    const V lower = kOther == Kind::kFactor ? x.other : x.other * this->sides.other().reciprocal(k);
    sum = hn::MulAdd(x.other, lower, sum);
    left = {x.other, x.other, x.other};
    return {lower, lower};
  }
  HWY_INLINE PivotRatio<V> pivot(OfBoth<V> x, size_t j, V sum, Bits<V>& doubt) {
    const V variance = this->sides.base().diagonal(j);
    const V given = this->sides.other().diagonal(j);
    const V reciprocal = this->sides.base().reciprocal(j) = reciprocal_of(variance, doubt);
    if constexpr (kOther == Kind::kFactor) {
      PivotScales<V>::check(given * given, doubt);
      return {given * given * reciprocal, hn::MulSub(given, given, variance) * reciprocal};
    } else {
      this->sides.other().reciprocal(j) = reciprocal_of(x.other, doubt);
      return {x.other * reciprocal, (given - variance - sum) * reciprocal};
    }
  }
  HWY_INLINE V apart() const {
    const bool exact = this->are_variances_exact && (kOther != Kind::kFactor || HWY_NATIVE_FMA);
    return splat<V>(exact ? 0 : 1);
  }
};

// A precision against the reciprocals of variances, whose L is I. The sign of W does not count.
template <class L>
struct DiagonalOtherSteps : CommonSteps<L, Kind::kSymmetric, Kind::kDiagonal> {
  using V = typename L::V;

  HWY_INLINE OfBoth<V> finish(OfBoth<V> s, size_t k, Multipliers<V>& left, V& /*sum*/) const {
    const V lower = s.base * this->sides.base().reciprocal(k);
    left = {s.base, s.base, s.base};
    return {lower, lower};
  }
  HWY_INLINE PivotRatio<V> pivot(OfBoth<V> s, size_t j, V /*sum*/, Bits<V>& doubt) {
    const V reciprocal = this->sides.base().reciprocal(j) = reciprocal_of(s.base, doubt);
    const V precision = this->sides.weight(j) =
        reciprocal_of(this->sides.other().diagonal(j), doubt);
    return {precision * reciprocal, (precision - s.base) * reciprocal};
  }
  HWY_INLINE V difference(size_t i, size_t j) const { return this->sides.base().lower(i, j); }
};

// The contract for double leaves room for factoring apart, which saves a pass.
template <class L>
using SymmetricSteps =
    std::conditional_t<std::is_same_v<typename L::T, float>, DifferenceSteps<L>, ApartSteps<L>>;
template <class L>
using CovarianceAndDiagonalSteps = DiagonalBaseSteps<L, Kind::kSymmetric>;
template <class L>
using FactorAndDiagonalSteps = DiagonalBaseSteps<L, Kind::kFactor>;

// tr(Sq⁻¹·Sp) = tr(Pp⁻¹·Pq), so precisions compare as covariances with p as the base.
template <template <class> class StepsOf, bool kPrecision = false>
struct Method {
  template <class L>
  using Steps = StepsOf<L>;
  static constexpr bool kBaseIsP = kPrecision;
};

// Calls body(method), for any pairing but a mixed one.
template <class Body>
HWY_INLINE auto with_method(Pairing pairing, Body body) {
  switch (pairing) {
    case Pairing::kCovariances:
      return body(Method<SymmetricSteps>());
    case Pairing::kPrecisions:
      return body(Method<SymmetricSteps, true>());
    case Pairing::kFactors:
      return body(Method<FactorSteps>());
    case Pairing::kCovarianceAndDiagonal:
      return body(Method<CovarianceAndDiagonalSteps>());
    case Pairing::kPrecisionAndDiagonal:
      return body(Method<DiagonalOtherSteps, true>());
    case Pairing::kFactorAndDiagonal:
      return body(Method<FactorAndDiagonalSteps>());
    case Pairing::kMixed:
      break;
  }
  std::unreachable();
}

}  // namespace gausskl::impl::HWY_NAMESPACE::small
HWY_AFTER_NAMESPACE();

#endif
