// Features of full Gaussians, computed in double. With μ and S in the reference's units,
//
//     a = (S + μ·μᵀ, μ) − ā      b = (½·S⁻¹, −S⁻¹·μ) − b̄
//
// where ā and b̄ are the items' medians, and each symmetric matrix keeps its lower triangle.
#if defined(GAUSSKL_BANK_FULL_FEATURES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_BANK_FULL_FEATURES_INL_H
#undef GAUSSKL_BANK_FULL_FEATURES_INL_H
#else
#define GAUSSKL_BANK_FULL_FEATURES_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>

#include "bank/diagonal_features-inl.h"
#include "full/dense-inl.h"
#include "full/forms-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

class FullFeatures {
 public:
  using V = Vec<double>;
  using G = AcrossLanes<Tag<double>>;

  static size_t workspace_vectors(size_t dim) { return G{dim}.side_size() / G::N; }

  FullFeatures(const Frame& frame, const Batch& batch, const Group<G::N>& group, double* workspace)
      : g_{frame.dim()},
        constants_(frame.constants<double>()),
        side_(workspace),
        for_double_(batch.computed_type() == GAUSSKL_FLOAT64) {
    load_array(g_, side_, kMean, batch.mean, group);
    load_spread(g_, side_, batch, group);
    conditioning_ = prepare(g_, side_, batch.form).total;
    auto doubt = splat<Bits<V>>(0);
    V log_determinant = splat<V>(0);
    for (size_t i = 0; i < g_.dim(); ++i) {
      put(g_.at(side_, kMean, i),
          (get<G>(g_.at(side_, kMean, i)) - splat<V>(constants_.mean[i])) * unit(i));
      const V pivot = get<G>(g_.at(side_, kPivot, i));
      const V scaled = pivot * unit(i) * unit(i);
      check_scale(pivot, doubt);
      check_scale(scaled, doubt);
      log_determinant += hn::Log(Tag<double>(), scaled);
    }
    const auto usable =
        hn::And(trusted<V>(doubt, kScaleDoubt<V>), conditioning_ < splat<V>(kWorstConditioning));
    half_log_determinant_ =
        hn::IfThenElse(usable, log_determinant * splat<V>(0.5), hn::NaN(Tag<double>()));
  }

  template <Role kRole, class Emit>
  HWY_INLINE Summary<V> describe(Emit emit) const {
    constexpr auto kOwn = static_cast<size_t>(kRole);
    const size_t dim = g_.dim();
    V offset = splat<V>(0);
    V squares = splat<V>(0);
    V raw_squares = splat<V>(0);
    double other_squares = 0;
    size_t index = 0;
    const auto add = [&](V raw) GAUSSKL_INLINE {
      const double other = constants_.centre[1 - kOwn][index];
      const V centred = raw - splat<V>(constants_.centre[kOwn][index]);
      const V feature = centred * splat<V>(constants_.scale[kOwn][index]);
      // Only one of the two offsets may count the product of the centres.
      offset = hn::MulAdd(kRole == Role::kP ? centred : raw, splat<V>(other), offset);
      squares = hn::MulAdd(feature, feature, squares);
      raw_squares = hn::MulAdd(raw, raw, raw_squares);
      other_squares += other * other;
      emit(index++, feature);
    };
    const auto mu = [&](size_t i) GAUSSKL_INLINE { return get<G>(g_.at(side_, kMean, i)); };
    const auto pull = [&](size_t i) GAUSSKL_INLINE { return g_.at(side_, kRowTotal, i); };

    if constexpr (kRole == Role::kP) {
      for (size_t i = 0; i < dim; ++i) {
        for (size_t k = 0; k <= i; ++k)
          add(hn::MulAdd(mu(i), mu(k), covariance_entry(g_, side_, i, k) * unit(i) * unit(k)));
      }
      for (size_t i = 0; i < dim; ++i) add(mu(i));
      offset -= half_log_determinant_ + splat<V>(0.5 * static_cast<double>(dim));
    } else {
      for (size_t i = 0; i < dim; ++i) {
        V own = splat<V>(0);
        for (size_t k = 0; k <= i; ++k) {
          const V entry = precision_entry(g_, side_, i, k) / (unit(i) * unit(k));
          own = hn::MulAdd(entry, mu(k), own);
          if (k < i) put(pull(k), hn::MulAdd(entry, mu(i), get<G>(pull(k))));
          add(k < i ? entry : entry * splat<V>(0.5));
        }
        put(pull(i), own);
      }
      V shift = splat<V>(0);
      for (size_t i = 0; i < dim; ++i) {
        add(hn::Neg(get<G>(pull(i))));
        shift = hn::MulAdd(get<G>(pull(i)), mu(i), shift);
        // The squares of the mean are rounded here even where they cancel in the feature.
        raw_squares = hn::MulAdd(shift, shift, raw_squares);
      }
      offset += hn::MulAdd(shift, splat<V>(0.5), half_log_determinant_);
    }
    return summary(offset, squares, raw_squares, std::sqrt(other_squares), kRole);
  }

 private:
  static constexpr double kWorstConditioning = 1e6;

  [[nodiscard]] HWY_INLINE V unit(size_t i) const { return splat<V>(constants_.inverse_stddev[i]); }

  // Two errors count: the product's, about 16 ε of |a|·|b|, and that of the work in double before
  // centring, about 4 ε·κ of the raw sizes. Float scores may err by 1e-4, and double ones by
  // 256 ε or 16 ε·κ·dim.
  [[nodiscard]] HWY_INLINE Summary<V> summary(V offset, V squares, V raw_squares, double other_size,
                                              Role role) const {
    const double raw_share =
        for_double_ ? 0.25 / static_cast<double>(g_.dim()) : 4 * kEpsilon<double> / 1e-4;
    if (!for_double_ && role == Role::kQ) raw_squares *= conditioning_ * conditioning_;
    const V raw_slack =
        hn::MulAdd(hn::Sqrt(raw_squares), splat<V>(other_size), hn::Abs(half_log_determinant_));
    // Factoring perturbs a matrix by ε·κ, which a float result notices below about 1e-6.
    const V closeness = splat<V>(for_double_ ? 0 : 1e-6);
    return {offset,
            hn::MulAdd(squares, splat<V>(for_double_ ? 1.0 / 16 : 1.0 / 48),
                       raw_squares * splat<V>(raw_share)),
            hn::MulAdd(hn::Abs(offset), splat<V>(for_double_ ? 1.0 / 64 : 1.0 / 256),
                       hn::MulAdd(raw_slack, splat<V>(raw_share), closeness))};
  }

  G g_;
  FrameConstants<double> constants_;
  double* side_;
  bool for_double_;
  V conditioning_;
  V half_log_determinant_;
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
