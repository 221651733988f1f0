#include "bank/frame.h"
#include "core/isa.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bank/features.cpp"
#include <hwy/foreach_target.h>

#include "bank/full_features-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {
namespace {

struct Request {
  const Frame& frame;
  const Batch& batch;
  Party party;
  size_t first;
  size_t count;
  size_t step;
  std::byte* workspace;
};

template <class Features, class Out>
HWY_NOINLINE void describe_with(const Request& request, Out* block) {
  using V = typename Features::V;
  using T = hn::TFromV<V>;
  constexpr size_t N = kLanes<T>;
  const Frame& frame = request.frame;
  const size_t per_role = frame.features_per_role();
  // A block of floats takes two vectors of doubles.
  for (size_t lane = 0; lane < kLanes<Out>; lane += N) {
    Group<N> group{{}, N, request.step == 1 && lane + N <= request.count};
    for (size_t i = 0; i < N; ++i)
      group.rows[i] = request.first + std::min(lane + i, request.count - 1) * request.step;
    const auto store = [rows = block + lane](size_t row, V value) GAUSSKL_INLINE {
      if constexpr (std::is_same_v<T, Out>) {
        put(rows + row * kLanes<Out>, value);
      } else {
        put(rows + row * kLanes<Out>, hn::DemoteTo(hn::Rebind<Out, Tag<T>>(), value));
      }
    };
    const Features features(frame, request.batch, group, reinterpret_cast<T*>(request.workspace));
    Summary<V> total{splat<V>(0), splat<V>(0), splat<V>(0)};
    size_t row = kFirstFeature;
    for (size_t turn = 0; turn < (frame.is_symmetric() ? 2 : 1); ++turn, row += per_role) {
      const auto emit = [=](size_t index, V value) GAUSSKL_INLINE { store(row + index, value); };
      const bool as_p = (frame.first_role(request.party) == Role::kP) == (turn == 0);
      const Summary<V> part = as_p ? features.template describe<Role::kP>(emit)
                                   : features.template describe<Role::kQ>(emit);
      total = {total.offset + part.offset, total.squared_weight + part.squared_weight,
               total.slack + part.slack};
    }
    for (; row < frame.block_rows(); ++row) store(row, splat<V>(0));

    // Past 1024 features, adding up the product's blocks starts to drift.
    const V drift = splat<V>(std::max(1.0, static_cast<double>(frame.features()) / 1024));
    const V weight = hn::Sqrt(total.squared_weight * drift);
    // These limits keep every product finite, and what underflows far below the slack.
    const V largest = splat<V>(std::is_same_v<Out, float> ? 0x1p56 : 0x1p500);
    const auto in_range = hn::And(weight < largest, total.slack < largest * largest);
    store(kOffset, hn::IfThenElse(in_range, total.offset, hn::NaN(Tag<T>())));
    store(kWeight, weight);
    store(kSlack, total.slack + splat<V>(std::is_same_v<Out, float> ? 0x1p-60 : 0x1p-500));
  }
}

template <class Out>
void describe(const Frame& frame, const Batch& batch, Party party, size_t first, size_t count,
              size_t step, std::byte* workspace, Out* block) {
  const Request request{frame, batch, party, first, count, step, workspace};
  if (frame.is_full()) return describe_with<FullFeatures>(request, block);
  if constexpr (std::is_same_v<Out, float>) {
    if (batch.computed_type() == GAUSSKL_FLOAT32)
      return describe_with<DiagonalFeatures<float>>(request, block);
  }
  describe_with<DiagonalFeatures<double>>(request, block);
}

size_t workspace_bytes(const Frame& frame) {
  return sizeof(Vec<float>) * (frame.is_full()
                                   ? FullFeatures::workspace_vectors(frame.dim())
                                   : DiagonalFeatures<float>::workspace_vectors(frame.dim()));
}

size_t vector_bytes() { return sizeof(Vec<float>); }

}  // namespace
}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gausskl::impl {

template <class T>
size_t block_lanes() {
  return GAUSSKL_DISPATCH(vector_bytes)() / sizeof(T);
}

bool Describer::allocate() {
  return workspace_.allocate(GAUSSKL_DISPATCH(workspace_bytes)(frame_));
}

template <class Out>
void Describer::describe(const Batch& batch, Party party, size_t first, size_t count, Out* block,
                         size_t step) const {
  GAUSSKL_DISPATCH(describe<Out>)(frame_, batch, party, first, count, step, workspace_.get(),
                                  block);
}

template size_t block_lanes<float>();
template size_t block_lanes<double>();
template void Describer::describe(const Batch&, Party, size_t, size_t, float*, size_t) const;
template void Describer::describe(const Batch&, Party, size_t, size_t, double*, size_t) const;

}  // namespace gausskl::impl
#endif
