// Writes a score as an inner product of features.
//
// Around any reference Gaussian c, KL(p‖q) = KL(p‖c) + KL(c‖q) + ⟨a(p), b(q)⟩, where a holds p's
// moments and b q's natural parameters, each less c's. Rounding error then follows the distance
// from c, so the frame puts c amid the items and balances the sizes of matching features.
#pragma once

#include "core/batch.h"
#include "core/buffer.h"
#include "math/scalar.h"

namespace gausskl::impl {

enum class Role : uint8_t { kP, kQ };
enum class Party : uint8_t { kQuery, kItem };

// A described block holds one Gaussian per lane, in rows of one vector each.
//
// A score is offset + offset + ⟨features, features⟩. Where it is at least its floor,
// weight·weight + slack + slack, it meets the contract. Anywhere, it is off by under
// kErrorPerFloor·floor. The offset is NaN for a Gaussian that has no usable features.
enum BlockRow : uint8_t { kOffset, kWeight, kSlack, kFirstFeature };
inline constexpr float kErrorPerFloor = 2e-4F;

// The reference Gaussian, in the type that features are computed in.
template <class T>
struct FrameConstants {
  T* mean;
  T* variance;
  T* inverse_stddev;
  T* scale[2];   // by Role and feature: powers of two, and each other's reciprocals
  T* centre[2];  // by Role and feature, for full Gaussians
};

class Frame {
 public:
  // Past these, the features would take over a few MB per thread.
  static bool can_describe(size_t dim, bool full) { return dim <= (full ? 128 : 4096); }

  // Returns false if memory runs out.
  [[nodiscard]] bool fit(const Batch& items, bool full, int32_t score);

  [[nodiscard]] bool is_full() const { return full_; }
  [[nodiscard]] size_t dim() const { return dim_; }
  [[nodiscard]] bool is_symmetric() const { return score_ == GAUSSKL_SYMMETRIC; }
  [[nodiscard]] Role first_role(Party party) const {
    return (party == Party::kItem) == (score_ == GAUSSKL_ITEM_TO_QUERY) ? Role::kP : Role::kQ;
  }
  [[nodiscard]] size_t features_per_role() const {
    return full_ ? dim_ * (dim_ + 3) / 2 : 2 * dim_;
  }
  // Padded with zeros to whole words of codes.
  [[nodiscard]] size_t features() const {
    return round_up(features_per_role() * (is_symmetric() ? 2 : 1), 4);
  }
  [[nodiscard]] size_t block_rows() const { return kFirstFeature + features(); }
  [[nodiscard]] size_t bytes() const {
    return (3 * dim_ + 4 * features_per_role()) * sizeof(double);
  }

  template <class T>
  [[nodiscard]] FrameConstants<T> constants() const {
    T* first = reinterpret_cast<T*>(memory_.get());
    T* scale = first + 3 * dim_;
    const size_t count = features_per_role();
    return {first,
            first + dim_,
            first + 2 * dim_,
            {scale, scale + count},
            {scale + 2 * count, scale + 3 * count}};
  }

 private:
  template <class T>
  bool fit_in(const Batch& items);

  Buffer<std::byte> memory_;
  size_t dim_ = 0;
  int32_t score_ = 0;
  bool full_ = false;
};

// Lanes in a block of T on the active instruction set.
template <class T>
size_t block_lanes();

// One thread's means of describing Gaussians.
class Describer {
 public:
  explicit Describer(const Frame& frame) : frame_(frame) {}

  [[nodiscard]] bool allocate();

  // Fills a block from up to a vector's worth of rows, `step` apart. Spare lanes repeat the last.
  // Out is float or the type that the features are computed in.
  template <class Out>
  void describe(const Batch& batch, Party party, size_t first, size_t count, Out* block,
                size_t step = 1) const;

 private:
  const Frame& frame_;
  Buffer<std::byte> workspace_;
};

}  // namespace gausskl::impl
