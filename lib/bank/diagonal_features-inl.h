// Features of diagonal Gaussians. With μ and w the mean and variance in the reference's units,
//
//     a = (w − 1 + μ², μ)      b = (½·(1/w − 1), −μ/w)
#if defined(GAUSSKL_BANK_DIAGONAL_FEATURES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_BANK_DIAGONAL_FEATURES_INL_H
#undef GAUSSKL_BANK_DIAGONAL_FEATURES_INL_H
#else
#define GAUSSKL_BANK_DIAGONAL_FEATURES_INL_H
#endif

#include "bank/diagonal_lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// What one half of the features adds to the first rows of a block.
template <class V>
struct Summary {
  V offset;
  V squared_norm;
  V error;
};

template <class T>
class DiagonalFeatures {
 public:
  using V = Vec<T>;

  static size_t workspace_vectors(size_t dim) { return 3 * dim; }

  DiagonalFeatures(const Frame& frame, const Lanes<T>& lanes, const FeatureErrors& errors,
                   T* workspace)
      : arrays_(frame.arrays<T>()),
        dim_(frame.dim()),
        offset_error_(errors.of_offset),
        means_(workspace),
        variances_(means_ + dim_ * kLanes<T>) {
    load_diagonal(frame, lanes, means_, variances_, variances_ + dim_ * kLanes<T>, supports_);
  }

  [[nodiscard]] const LaneSupports<V>& supports() const { return supports_; }

  // Gives each feature to emit(index, vector).
  template <Coordinates kOwn, class Emit>
  HWY_INLINE Summary<V> describe(Emit emit) const {
    const FrameArrays<T> c = arrays_;
    const T* scale = c.scale[kOwn];
    const V half = splat<V>(0.5);
    auto doubt = splat<Bits<V>>(0);
    V offset = splat<V>(0);
    V lost = splat<V>(0);
    V squares = splat<V>(0);
    for (size_t j = 0; j < dim_; ++j) {
      const V variance = hn::Load(Tag<T>(), variances_ + j * kLanes<T>);
      const V reference = splat<V>(c.variance[j]);
      const V mu = (hn::Load(Tag<T>(), means_ + j * kLanes<T>) - splat<V>(c.mean[j])) *
                   splat<V>(c.inverse_stddev[j]);
      V term, first, first_size, second;
      if constexpr (kOwn == kMoments) {
        const V half_inverse = half / reference;
        const V excess = (variance - reference) * (half_inverse + half_inverse);
        term = hn::MulAdd(mu * half, mu, half_log_gap(variance, reference, half_inverse, doubt));
        first = hn::MulAdd(mu, mu, excess);
        // The two parts may cancel, and their rounding errors do not.
        first_size = hn::MulAdd(mu, mu, hn::Abs(excess));
        second = mu;
      } else {
        const V half_inverse = half / variance;
        const V pull = mu * (reference * half_inverse);
        term = hn::MulAdd(pull, mu, half_log_gap(reference, variance, half_inverse, doubt));
        first = first_size = (reference - variance) * half_inverse;
        second = pull * splat<V>(-2);
      }
      // Kahan's sum.
      const V corrected = term - lost;
      const V next = offset + corrected;
      lost = (next - offset) - corrected;
      offset = next;

      first_size *= splat<V>(scale[2 * j]);
      second *= splat<V>(scale[2 * j + 1]);
      squares += hn::MulAdd(first_size, first_size, second * second);
      emit(2 * j, first * splat<V>(scale[2 * j]));
      emit(2 * j + 1, second);
    }
    return {nan_where_doubted(offset, doubt, kScaleDoubt<V>), squares,
            offset * splat<V>(offset_error_)};
  }

 private:
  LaneSupports<V> supports_;
  FrameArrays<T> arrays_;
  size_t dim_;
  double offset_error_;
  T* means_;
  T* variances_;
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
