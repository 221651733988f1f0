// Turns Gaussians into blocks of features in a frame.
#pragma once

#include <optional>
#include <span>

#include "bank/budget.h"

namespace gausskl::impl {

// A block holds one Gaussian per lane, in rows of one vector each. The score of two Gaussians with
// the same support is
//
//     offset + offset + ⟨features, features⟩  ±  (product_error·ε·norm·norm + error + error),
//
// apart from description_error; budget.h has both. The offset is NaN where features are unusable.
//
// Where a describer may shrink a Gaussian to fit floats, the other rows are all multiplied by
// 2^−kShrinkage, and the norm is then at least kShrunkNorm.
enum BlockRow : uint8_t { kOffset, kNorm, kError, kSupport, kShrinkage, kFirstFeature };
inline constexpr double kShrunkNorm = 0x1p90;

// A variance of zero confines a Gaussian to a subspace, its support, and every score between
// different supports is +∞. The row kSupport holds a whole number, which equal supports share:
//
//     0          no variance is zero
//     positive   the frame's common support of that number, counted from 1
//     negative   a hash of any other support, so that a match proves nothing
//     NaN        an invalid Gaussian
//
// Magnitudes are distinct between these kinds, and below this.
inline constexpr uint32_t kSupportLimit = 0xFFFF;

// Lanes in a block of T on the active instruction set.
template <class T>
size_t block_lanes();

// The KL divergences that the policy adds up. Each gives a Gaussian one half of its features.
std::span<const Direction> directions_of(Divergence divergence);

// Padded with zeros to whole words of codes.
inline size_t feature_count(const Frame& frame, Divergence divergence) {
  return round_up(frame.features_per_half() * directions_of(divergence).size(), 4);
}

// One thread's means of describing Gaussians, for one type of block and of call.
class Describer {
 public:
  Describer(const Frame& frame, Divergence divergence)
      : frame_(frame),
        directions_(directions_of(divergence)),
        features_(feature_count(frame, divergence)) {}

  [[nodiscard]] size_t features() const { return features_; }
  [[nodiscard]] size_t block_rows() const { return kFirstFeature + features_; }

  // Fills a block from up to a vector's worth of rows. Spare lanes repeat the last. Each lane
  // depends on its own Gaussian alone. Returns false if memory runs out.
  template <class Out>
  [[nodiscard]] bool describe(const Batch& batch, Argument argument, Range rows, Out* block,
                              bool may_shrink = false);

  // Whether any Gaussian so far was invalid.
  [[nodiscard]] bool met_invalid() const { return met_invalid_; }

 private:
  const Frame& frame_;
  std::span<const Direction> directions_;
  size_t features_;
  bool met_invalid_ = false;
  bool untidy_ = false;  // whether any block has needed more than the quickest way
  std::optional<FeatureErrors> errors_;
  Buffer<std::byte> workspace_;
  Buffer<std::byte> second_block_;
};

// What a Describer hands to the code of its instruction set.
struct DescribeRequest {
  const Frame& frame;
  const Batch& batch;
  std::span<const Direction> directions;
  Argument argument;
  Range rows;
  size_t features;
  const FeatureErrors& errors;
  bool may_shrink;
  Buffer<std::byte>& workspace;
  Buffer<std::byte>& second_block;
};

}  // namespace gausskl::impl
