// The coordinates in which a divergence is an inner product of features.
//
// Around any reference Gaussian c, KL(p‖q) = KL(p‖c) + KL(c‖q) + ⟨a(p), b(q)⟩, where a holds p's
// moments and b q's natural parameters, each less c's. Rounding error then follows the distance
// from c, so the frame puts c amid the items, measures in its units, and balances the sizes of
// matching features. It affects the speed and the last bits of all-pairs scores, and nothing else.
#pragma once

#include "core/batch.h"
#include "core/buffer.h"

namespace gausskl::impl {

// The two halves of the inner product: a and b above.
enum Coordinates : uint8_t { kMoments, kNaturalParameters };

constexpr Coordinates dual_of(Coordinates coordinates) {
  return coordinates == kMoments ? kNaturalParameters : kMoments;
}

// Whether inner products of features can beat the paired kernels on such Gaussians. Past the upper
// limits, the features would take over a few MB per thread.
constexpr bool features_pay(size_t dim, bool full) {
  return dim >= 2 && dim <= (full ? 128 : 4096);
}

template <class T>
struct FrameArrays {
  // By dimension. The reference's true variance is variance·2^−exponent.
  T* mean;
  T* variance;
  T* exponent;
  T* inverse_stddev;  // a power of two in a full frame, whose `variance` is 1
  // By Coordinates and feature.
  T* scale[2];   // powers of two, and each other's reciprocals
  T* centre[2];  // in a full frame
};

class Frame {
 public:
  // For a call that computes in the type of `items`. Returns false if memory runs out.
  [[nodiscard]] bool fit(const Batch& items, bool full);

  [[nodiscard]] bool is_full() const { return full_; }
  [[nodiscard]] size_t dim() const { return dim_; }
  [[nodiscard]] size_t features_per_half() const {
    return full_ ? dim_ * (dim_ + 3) / 2 : 2 * dim_;
  }
  // Whether features can be computed in float. They always can in double.
  [[nodiscard]] bool has_floats() const { return floats_.get() != nullptr; }

  template <class T>
  [[nodiscard]] FrameArrays<T> arrays() const {
    T* first = nullptr;
    if constexpr (std::is_same_v<T, float>) {
      first = floats_.get();
    } else {
      first = doubles_.get();
    }
    T* scale = first + 4 * dim_;
    const size_t count = features_per_half();
    const size_t centres = full_ ? count : 0;
    return {first,
            first + dim_,
            first + 2 * dim_,
            first + 3 * dim_,
            {scale, scale + count},
            {scale + 2 * count, scale + 2 * count + centres}};
  }

  [[nodiscard]] size_t bytes() const {
    return array_elements() * (sizeof(double) + (has_floats() ? sizeof(float) : 0)) +
           common_support_count * dim_ * sizeof(double);
  }

  // Whether any exponent is other than 0.
  bool is_scaled = false;
  // Features that are rounded to float are first multiplied by this power of two, and so scores
  // by its square. It is 1 unless the call computes in double.
  double float_unit = 1;
  // The items' means lie about this many deviations from the reference, or fewer.
  double mean_scatter = 1;

  // The supports that several items share (see describer.h). Each is `dim` numbers: the mean where
  // the variance is zero, and +∞ elsewhere.
  static constexpr size_t kMostCommonSupports = 8;
  Buffer<double> common_supports;
  size_t common_support_count = 0;

 private:
  [[nodiscard]] size_t array_elements() const {
    return 4 * dim_ + (full_ ? 4 : 2) * features_per_half();
  }

  Buffer<double> doubles_;
  Buffer<float> floats_;
  size_t dim_ = 0;
  bool full_ = false;
};

}  // namespace gausskl::impl
