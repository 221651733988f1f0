// Every error that all-pairs scores and the search allow for. Constants count ε of the type at hand
// unless they say otherwise, and one rounding costs ½.
#pragma once

#include <bit>

#include "bank/all_pairs.h"
#include "bank/frame.h"
#include "diagonal/error_model.h"
#include "full/error_model.h"
#include "math/scalar.h"

namespace gausskl::impl {

// The bound of docs/accuracy.md for full Gaussians in double is this·ε·κ·D·(KL + √KL) at first
// order.
inline constexpr double kFullDoubleError = 16;

// What docs/accuracy.md allows an all-pairs score where the paired bound is smaller.
inline constexpr double kAllPairsError = 256;

// A diagonal μ takes four roundings. So a feature takes at most nine and its partner three, or four
// and seven. Folding a symmetric score's halves adds one to each, an unfused product one, and the
// last addition one: sixteen in all. Full features are rounded from double, which takes fewer.
inline constexpr double kFeatureError = 8;

// The error of a running sum grows with its length, so products are summed in runs, and then the
// runs. Runs of about √features give the least.
constexpr size_t features_per_run(size_t features) {
  return std::max<size_t>(32, size_t{1} << (std::bit_width(features) / 2));
}

// The error of an inner product of features, as a share of Σ|a·b| ≤ norm·norm.
constexpr double product_error(size_t features) {
  const size_t run = std::min(features, features_per_run(features));
  return kFeatureError + 0.5 * static_cast<double>(run + divide_up(features, run) - 1);
}

// An offset is rounded to the block's type or by a compensated sum (1), and then meets its other
// half, the other offset and the product (½ each).
inline constexpr double kOffsetError = 2.5;
// A diagonal offset's terms are not negative, so it has their relative error: half_log_gap's, which
// is more than the mean part's twelve roundings, and one more to join them.
inline constexpr double kDiagonalOffsetError = kLogGapError + 0.5 + kOffsetError;

// Full features come from a matrix's inverse in double, before they are centred. Its error is taken
// to be this many ε·κ of its size. That is an estimate, which test/bank tries to break.
inline constexpr double kInverseError = 4;
// Matrices with a larger Σ Sii·(S⁻¹)ii get no features.
inline constexpr double kWorstConditioning = 1e6;

// Offsets in float stay below this, so that sums of a few do not overflow.
inline constexpr double kLargestFloatOffset = 0x1p124;

// The search multiplies errors in the features by this. It costs nothing, since they are a small
// share of the error of rounding to codes.
inline constexpr double kFilterMargin = 4;
// A bound or a limit is rounded up to four times on its way to their comparison.
inline constexpr double kComparisonError = 2;

// What a describer needs to bound the errors of one Gaussian's features. These are numbers.
struct FeatureErrors {
  // For blocks of doubles or floats, and scores in double or float.
  FeatureErrors(const Frame& frame, size_t features, bool of_doubles, bool for_doubles);

  double of_offset;

  // The rest are for full Gaussians. Their work before centring errs by a share of the product of
  // two raw sizes: the other Gaussian's, or its centre's. Arrays are by Coordinates.
  double raw_share = 0;       // for the moments
  double most_condition = 0;  // the κ at which the natural parameters' share stops growing
  // The factors on the raw sizes that make norm·norm cover their product.
  double moments_in_norm = 0;
  double in_norm_per_share = 0;
  // It makes matrices and vectors alike in size where μ is large, and cancels in their products.
  std::array<double, 2> matrix_weight{};
  std::array<double, 2> centre_size{};
};

// An error of relative·score + root·√score + absolute. These are numbers, not counts of ε.
struct ErrorBound {
  double relative = 0;
  double root = 0;
  double absolute = 0;
};

// The least score that a product of features gives to within the contract, with weight = norm·
// weight_per_norm and slack = error·slack_per_error for each Gaussian, is the x for which
//
//     x = f + root·√x,      f = weight·weight + slack + slack.
//
// That is f + root² + root·h(f), with h(f) = √(f + root²/4) − root/2. Since h is concave, each
// Gaussian can answer for its own share of f, which is at most slack + weight²/2.
struct ScoreFloor {
  // `in_double` is about the features.
  ScoreFloor(const AllPairs& pairs, size_t features, bool in_double);

  double weight_per_norm;
  double slack_per_error;
  double root;
};

// Turns scores from the paired kernels into limits on scores as described.
class SearchLimits {
 public:
  explicit SearchLimits(const AllPairs& pairs);

  // Above this, the paired kernel would surely give more than `score`.
  [[nodiscard]] double to_beat(double score) const {
    // x·(1 − relative) − root·√x − absolute exceeds `score` once √x exceeds this.
    const double root = (std::sqrt(score + error_.absolute) + error_.root) * stretch_;
    return root * root;
  }

 private:
  ErrorBound error_;
  double stretch_;
};

}  // namespace gausskl::impl
