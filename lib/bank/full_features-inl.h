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

  FullFeatures(const Frame& frame, const Lanes<double>& lanes, BlockKind kind, double* workspace)
      : supports_{splat<V>(0), splat<V>(1)},
        g_{frame.dim()},
        arrays_(frame.arrays<double>()),
        kind_(kind),
        mean_scatter_(frame.mean_scatter),
        side_(workspace),
        spare_(workspace + g_.side_size()) {
    const Batch& batch = lanes.batch;
    if (batch.is_full()) {
      load_array(g_, side_, kMean, batch.mean, lanes.group);
      load_spread(g_, side_, batch, lanes.group);
      to_units(batch.info());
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
      determinant = determinant * widened(pivot);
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
    // The squares of the features before centring, and of the centres that they meet. The weight
    // makes matrices and vectors alike in size where μ is large, and cancels in their products.
    struct Sizes {
      double weight;
      double other_weight = 1 / weight;
      V own = splat<V>(0);
      double other = 0;
    };
    Sizes of_matrix{kOwn == kMoments ? 1 / mean_scatter_ : mean_scatter_};
    Sizes of_vector{1};
    const auto add = [&](V raw, Sizes& sizes) GAUSSKL_INLINE {
      const double other = c.centre[dual_of(kOwn)][index];
      const V centred = raw - splat<V>(c.centre[kOwn][index]);
      const V feature = centred * splat<V>(c.scale[kOwn][index]);
      // Only one of the two offsets may count the product of the centres.
      offset = hn::MulAdd(kOwn == kMoments ? centred : raw, splat<V>(other), offset);
      squares = hn::MulAdd(feature, feature, squares);
      const V size = raw * splat<V>(sizes.weight);
      sizes.own = hn::MulAdd(size, size, sizes.own);
      sizes.other += (other * sizes.other_weight) * (other * sizes.other_weight);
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

    // The work before centring errs by a share of the sum of products of the sizes.
    const V raw_squares = of_matrix.own + of_vector.own;
    const V raw_products = hn::MulAdd(
        hn::Sqrt(of_matrix.own), splat<V>(std::sqrt(of_matrix.other)),
        hn::MulAdd(hn::Sqrt(of_vector.own), splat<V>(std::sqrt(of_vector.other)), rest_size));
    const RawError raw = raw_error(kOwn);
    return {offset, hn::MulAdd(raw_squares * raw.in_norm, raw.in_norm, squares),
            hn::MulAdd(hn::Abs(offset), splat<V>(kOffsetError * kind_.epsilon()),
                       raw_products * raw.share)};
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

  struct RawError {
    V share;    // of a product of sizes
    V in_norm;  // the factor on this half's size that makes norm·norm cover that
  };

  // The share is kInverseError·ε, times κ for the inverse. A double score may itself err by
  // kFullDoubleError·ε·κ·dim, so there κ need only count until that exceeds kAllPairsError.
  [[nodiscard]] HWY_INLINE RawError raw_error(Coordinates own) const {
    const auto dim = static_cast<double>(g_.dim());
    const double most =
        kind_.for_doubles ? kAllPairsError / (kFullDoubleError * dim) : kInfinity<double>;
    const double of_moments = kInverseError * kEpsilon<double> * std::min(1.0, most);
    const double of_norms = product_error(kind_.features) * kind_.epsilon();
    // In float, the moments take more of the norm than they need, to leave room for κ.
    const double in_moments = std::max(std::sqrt(of_moments / of_norms), 0x1p-12);
    if (own == kMoments) return {splat<V>(of_moments), splat<V>(in_moments)};
    // Σ Sii·(S⁻¹)ii adds up the reciprocal eigenvalues of the correlation matrix. This is about the
    // largest of them, and 1 for a diagonal matrix.
    const V condition = hn::Max(conditioning_ - splat<V>(dim - 1), splat<V>(1));
    const V share = hn::Min(condition, splat<V>(most)) * splat<V>(kInverseError * kEpsilon<double>);
    return {share, share * splat<V>(1 / (in_moments * of_norms))};
  }

  LaneSupports<V> supports_;
  V conditioning_;
  V half_log_determinant_;
  G g_;
  FrameArrays<double> arrays_;
  BlockKind kind_;
  double mean_scatter_;
  double* side_;
  double* spare_;  // a vector for each dimension
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
