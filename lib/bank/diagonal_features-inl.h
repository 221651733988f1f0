// Features of diagonal Gaussians. With μ and w the mean and variance in the reference's units,
//
//     a = (w − 1 + μ², μ)      b = (½·(1/w − 1), −μ/w)
#if defined(GAUSSKL_BANK_DIAGONAL_FEATURES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_BANK_DIAGONAL_FEATURES_INL_H
#undef GAUSSKL_BANK_DIAGONAL_FEATURES_INL_H
#else
#define GAUSSKL_BANK_DIAGONAL_FEATURES_INL_H
#endif

#include "bank/frame.h"
#include "diagonal/forms-inl.h"
#include "full/load-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// What one role adds to the first rows of a block.
template <class V>
struct Summary {
  V offset;
  V squared_weight;
  V slack;
};

template <class T>
class DiagonalFeatures {
 public:
  using V = Vec<T>;

  static size_t workspace_vectors(size_t dim) { return 2 * dim; }

  DiagonalFeatures(const Frame& frame, const Batch& batch, const Group<kLanes<T>>& group,
                   T* workspace)
      : constants_(frame.constants<T>()),
        dim_(frame.dim()),
        means_(workspace),
        variances_(workspace + dim_ * kLanes<T>),
        converted_(batch.form != GAUSSKL_VARIANCE) {
    load_lanes(batch.mean, group, dim_, means_);
    load_lanes(batch.spread, group, dim_, variances_);
    if (converted_) to_variances(batch.form, variances_, dim_ * kLanes<T>);
  }

  // Gives each feature to emit(index, vector).
  template <Role kRole, class Emit>
  HWY_INLINE Summary<V> describe(Emit emit) const {
    const FrameConstants<T> c = constants_;
    const T* scale = c.scale[static_cast<size_t>(kRole)];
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
      if constexpr (kRole == Role::kP) {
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
    // A score may err by 256 ε: the product by 16 ε of |a|·|b|, and an offset by 25 ε. Rounding a
    // variance costs 2 ε·√(dim·KL), which is within 128 ε·KL from KL = dim/4096.
    const V conversion = splat<V>(converted_ ? static_cast<double>(dim_) / 8192 : 0);
    return {nan_where_doubted(offset, doubt, kScaleDoubt<V>), squares * splat<V>(1.0 / 16),
            hn::MulAdd(offset, splat<V>(0.1), conversion)};
  }

 private:
  FrameConstants<T> constants_;
  size_t dim_;
  T* means_;
  T* variances_;
  bool converted_;
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
