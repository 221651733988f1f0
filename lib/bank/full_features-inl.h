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

#include "bank/diagonal_features-inl.h"
#include "full/dense-inl.h"
#include "full/forms-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

class FullFeatures {
 public:
  using V = Vec<double>;
  using G = AcrossLanes<Tag<double>>;

  static size_t workspace_vectors(size_t dim) { return G{dim}.side_size() / G::N + dim; }

  FullFeatures(const Frame& frame, const Lanes<double>& lanes, const FeatureErrors& errors,
               double* workspace)
      : supports_{splat<V>(0), splat<V>(1)},
        g_{frame.dim()},
        arrays_(frame.arrays<double>()),
        errors_(errors),
        side_(workspace),
        spare_(workspace + g_.side_size()) {
    const Batch& batch = lanes.batch;
    if (batch.is_full()) {
      load_array(g_, side_, kMean, batch.mean, lanes.group);
      load_spread(g_, side_, batch, lanes.group);
      if (frame.is_scaled) to_units(batch.info());
    } else {
      load_diagonal(frame, lanes, g_.at(side_, kMean, 0), g_.at(side_, kDiagonal, 0), spare_,
                    supports_);
    }
    conditioning_ = prepare(g_, side_, batch.is_full() ? batch.form : GAUSSKL_VARIANCE).total;
    auto doubt = splat<Bits<V>>(0);
    Wide<V> determinant{splat<V>(1), splat<V>(0)};
    for (size_t i = 0; i < g_.dim(); ++i) {
      put(g_.at(side_, kMean, i),
          (mu(i) - splat<V>(arrays_.mean[i])) * splat<V>(arrays_.inverse_stddev[i]));
      const V pivot = get<G>(g_.at(side_, kPivot, i));
      check_scale(pivot, doubt);
      const auto binades = Binades<V>::of(pivot);
      determinant = determinant * Wide<V>{binades.remove_from(pivot),
                                          binades.in_units() * splat<V>(Binades<V>::kUnit)};
    }
    const auto usable =
        hn::And(trusted<V>(doubt, kScaleDoubt<V>), conditioning_ < splat<V>(kWorstConditioning));
    half_log_determinant_ =
        hn::IfThenElse(usable, wide_log(determinant) * splat<V>(0.5), hn::NaN(Tag<double>()));
  }

  // Only a diagonal Gaussian is found invalid here.
  [[nodiscard]] const LaneSupports<V>& supports() const { return supports_; }

  template <Coordinates kOwn, class Emit>
  HWY_INLINE Summary<V> describe(Emit emit) const {
    const size_t dim = g_.dim();
    const FrameArrays<double> c = arrays_;
    V offset = splat<V>(0);
    V squares = splat<V>(0);
    size_t index = 0;
    V raw_squares = splat<V>(0);
    const V of_matrix = splat<V>(errors_.matrix_weight[kOwn]);
    const V of_vector = splat<V>(1);
    const auto add = [&](V raw, V weight) GAUSSKL_INLINE {
      const double other = c.centre[dual_of(kOwn)][index];
      const V centred = raw - splat<V>(c.centre[kOwn][index]);
      const V feature = centred * splat<V>(c.scale[kOwn][index]);
      // Only one of the two offsets may count the product of the centres.
      offset = hn::MulAdd(kOwn == kMoments ? centred : raw, splat<V>(other), offset);
      squares = hn::MulAdd(feature, feature, squares);
      const V size = raw * weight;
      raw_squares = hn::MulAdd(size, size, raw_squares);
      emit(index++, feature);
    };

    V rest;
    V rest_size = hn::Abs(half_log_determinant_);
    if constexpr (kOwn == kMoments) {
      for (size_t i = 0; i < dim; ++i) {
        for (size_t k = 0; k <= i; ++k)
          add(hn::MulAdd(mu(i), mu(k), covariance_entry(g_, side_, i, k)), of_matrix);
      }
      for (size_t i = 0; i < dim; ++i) add(mu(i), of_vector);
      rest = hn::Neg(half_log_determinant_ + splat<V>(0.5 * static_cast<double>(dim)));
    } else {
      const auto pull = [&](size_t i) GAUSSKL_INLINE { return spare_ + i * G::N; };
      for (size_t i = 0; i < dim; ++i) {
        V own = splat<V>(0);
        for (size_t k = 0; k <= i; ++k) {
          const V entry = precision_entry(g_, side_, i, k);
          own = hn::MulAdd(entry, mu(k), own);
          if (k < i) put(pull(k), hn::MulAdd(entry, mu(i), get<G>(pull(k))));
          add(k < i ? entry : entry * splat<V>(0.5), of_matrix);
        }
        put(pull(i), own);
      }
      V shift = splat<V>(0);
      for (size_t i = 0; i < dim; ++i) {
        add(hn::Neg(get<G>(pull(i))), of_vector);
        shift = hn::MulAdd(get<G>(pull(i)), mu(i), shift);
      }
      rest = hn::MulAdd(shift, splat<V>(0.5), half_log_determinant_);
      rest_size += hn::Abs(shift);
    }
    offset += rest;

    V share = splat<V>(errors_.raw_share);
    V in_norm = splat<V>(errors_.moments_in_norm);
    if constexpr (kOwn == kNaturalParameters) {
      // Σ Sii·(S⁻¹)ii adds up the reciprocal eigenvalues of the correlation matrix. This is about
      // the largest of them, and 1 for a diagonal matrix.
      const V condition = hn::Max(conditioning_ - splat<V>(dim - 1), splat<V>(1));
      share = hn::Min(condition, splat<V>(errors_.most_condition)) *
              splat<V>(kInverseError * kEpsilon<double>);
      in_norm = share * splat<V>(errors_.in_norm_per_share);
    }
    const V raw_products =
        hn::MulAdd(hn::Sqrt(raw_squares), splat<V>(errors_.centre_size[dual_of(kOwn)]), rest_size);
    return {offset, hn::MulAdd(raw_squares * in_norm, in_norm, squares),
            hn::MulAdd(hn::Abs(offset), splat<V>(errors_.of_offset), raw_products * share)};
  }

 private:
  [[nodiscard]] HWY_INLINE V mu(size_t i) const { return get<G>(g_.at(side_, kMean, i)); }

  // Scales the loaded matrix by powers of two, so that no entry of it or of its inverse is extreme.
  // A factor's empty triangle is left alone, lest an entry that makes it invalid underflow.
  HWY_INLINE void to_units(const FormInfo& form) const {
    const auto unit = [&](size_t i) GAUSSKL_INLINE { return spare_ + i * G::N; };
    const bool factor = form.factor != Factor::none;
    for (size_t i = 0; i < g_.dim(); ++i) {
      const V of_row =
          splat<V>(form.power < 0 ? 1 / arrays_.inverse_stddev[i] : arrays_.inverse_stddev[i]);
      put(unit(i), factor ? splat<V>(1) : of_row);
      const auto scale = [&](double* entry, size_t k) GAUSSKL_INLINE {
        put(entry, get<G>(entry) * of_row * get<G>(unit(k)));
      };
      scale(g_.at(side_, kDiagonal, i), i);
      for (size_t k = 0; k < i && form.factor != Factor::upper; ++k)
        scale(g_.at(side_, kLower, i, k), k);
      for (size_t k = 0; k < i && form.factor != Factor::lower; ++k)
        scale(g_.at(side_, kInverse, i, k), k);
    }
  }

  LaneSupports<V> supports_;
  V conditioning_;
  V half_log_determinant_;
  G g_;
  FrameArrays<double> arrays_;
  const FeatureErrors& errors_;
  double* side_;
  double* spare_;  // a vector for each dimension
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
