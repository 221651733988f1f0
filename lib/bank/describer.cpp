#include "bank/describer.h"

#include "bank/views.h"
#include "core/isa.h"
#include "full/validity.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bank/describer.cpp"
#include <hwy/foreach_target.h>

#include "bank/full_features-inl.h"
#include "divergence/divergences-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {
namespace {

// Gives store(row, vector) each half of the features that the divergence asks for, and the padding.
template <class Features, class Store>
HWY_INLINE auto emit_features(const DescribeRequest& request, const Features& features,
                              Store store) {
  using V = typename Features::V;
  Summary<V> total{splat<V>(0), splat<V>(0), splat<V>(0)};
  size_t row = kFirstFeature;
  for (const Direction direction : request.directions) {
    const auto emit = [=](size_t index, V value) GAUSSKL_INLINE { store(row + index, value); };
    const bool first = (request.argument == Argument::kP) == (direction == Direction::kForward);
    const Summary<V> part = first ? features.template describe<kMoments>(emit)
                                  : features.template describe<kNaturalParameters>(emit);
    total = {total.offset + part.offset, total.squared_norm + part.squared_norm,
             total.error + part.error};
    row += request.frame.features_per_half();
  }
  for (; row < kFirstFeature + request.features; ++row) store(row, splat<V>(0));
  return total;
}

template <class Features, class Out>
HWY_NOINLINE void describe_with(const DescribeRequest& request, Care care, Out* block) {
  using V = typename Features::V;
  using T = hn::TFromV<V>;
  constexpr bool kFloats = std::is_same_v<Out, float>;
  const Frame& frame = request.frame;
  const V frame_unit = splat<V>(kFloats ? frame.float_unit : 1);
  // A block of floats takes two vectors of doubles.
  for (size_t lane = 0; lane < kLanes<Out>; lane += kLanes<T>) {
    const auto store = [rows = block + lane](size_t row, V value) GAUSSKL_INLINE {
      if constexpr (std::is_same_v<T, Out>) {
        put(rows + row * kLanes<Out>, value);
      } else {
        put(rows + row * kLanes<Out>, hn::DemoteTo(hn::Rebind<Out, Tag<T>>(), value));
      }
    };
    const Features features(
        frame, Lanes<T>(request.batch, {request.rows.begin + lane, request.rows.end}, care),
        request.errors, reinterpret_cast<T*>(request.workspace.get()));
    Summary<V> total;
    V shrinkage = splat<V>(0);
    V unit = frame_unit;
    for (bool may_shrink = request.may_shrink;; may_shrink = false) {
      total = emit_features(request, features, [=](size_t row, V value) GAUSSKL_INLINE {
        store(row, std::is_same_v<T, Out> ? value : value * unit);
      });
      if (std::is_same_v<T, Out> || !may_shrink) break;
      const V excess = hn::Sqrt(total.squared_norm) * unit * splat<V>(0.5 / kShrunkNorm);
      const auto too_large = hn::And(excess > splat<V>(2), hn::IsFinite(excess));
      if (hn::AllFalse(Tag<T>(), too_large)) break;
      shrinkage = hn::IfThenElseZero(too_large, widened(excess).exponent);
      unit *= power_of_two(hn::Neg(shrinkage));
    }

    // `tiny` covers whatever underflowed on the way. The limits leave the sums in a score finite,
    // and the product too unless a norm is far from the frame's.
    const auto [label, extent] = features.supports();
    const V tiny = extent * splat<V>(kFloats ? 0x1p-40 : 0x1p-450);
    const V offset = total.offset * unit * frame_unit;
    const V norm = hn::MulAdd(hn::Sqrt(total.squared_norm), unit, tiny);
    const V error = hn::MulAdd(tiny, tiny, total.error * unit * frame_unit);
    const auto usable =
        hn::And(hn::Abs(offset) + error < splat<V>(kFloats ? kLargestFloatOffset : 0x1p1020),
                norm + label < splat<V>(kFloats ? 0x1p100 : 0x1p510));
    store(kOffset, hn::IfThenElse(usable, offset, hn::NaN(Tag<T>())));
    store(kNorm, norm);
    store(kError, error);
    store(kSupport, label);
    store(kShrinkage, shrinkage);
  }
}

// The lanes with no usable features that are not known to be invalid.
template <class Out>
HWY_INLINE auto unexplained(const Out* block) {
  const Tag<Out> d;
  return hn::AndNot(hn::IsNaN(hn::Load(d, block + kSupport * kLanes<Out>)),
                    hn::IsNaN(hn::Load(d, block + kOffset * kLanes<Out>)));
}

// Gives diagonal Gaussians far from the frame a second try, with all the range there is.
template <class Out>
HWY_NOINLINE bool describe_again(const DescribeRequest& request, Out* block) {
  const size_t size = (kFirstFeature + request.features) * kLanes<Out>;
  if (request.second_block.get() == nullptr && !request.second_block.allocate(size * sizeof(Out)))
    return false;
  Out* second = reinterpret_cast<Out*>(request.second_block.get());
  describe_with<DiagonalFeatures<double>>(request, Care::kWide, second);
  const Tag<Out> d;
  const auto missing = unexplained(block);
  for (size_t i = 0; i < size; i += kLanes<Out>)
    put(block + i, hn::IfThenElse(missing, hn::Load(d, second + i), hn::Load(d, block + i)));
  return true;
}

// Tells invalid matrices from those that are only ill-conditioned or extreme.
template <class Out>
HWY_NOINLINE bool mark_invalid_matrices(const DescribeRequest& request, Out* block) {
  std::array<size_t, kLanes<Out>> lanes;
  size_t count = 0;
  for (uint64_t bits = hn::BitsFromMask(Tag<Out>(), unexplained(block)); bits != 0;
       bits &= bits - 1)
    lanes[count++] = static_cast<size_t>(std::countr_zero(bits));
  Picks picks;
  Batch doubted;
  const auto row_of = [&](size_t i) {
    return std::min(request.rows.begin + lanes[i], request.rows.end - 1);
  };
  picks.view(request.batch, count, row_of, doubted);
  std::array<int32_t, kLanes<Out>> causes;
  if (!find_full_causes(doubted, {0, count}, causes.data())) return false;
  for (size_t i = 0; i < count; ++i) {
    if (causes[i] != GAUSSKL_OK) block[kSupport * kLanes<Out> + lanes[i]] = kNaN<Out>;
  }
  return true;
}

template <class Out>
bool describe(const DescribeRequest& request, Out* block, bool& met_invalid, bool& untidy) {
  const Tag<Out> d;
  const Frame& frame = request.frame;
  if (request.workspace.get() == nullptr) {
    const size_t vectors = frame.is_full()
                               ? FullFeatures::workspace_vectors(frame.dim())
                               : DiagonalFeatures<float>::workspace_vectors(frame.dim());
    if (!request.workspace.allocate(vectors * sizeof(Vec<float>))) return false;
  }
  const auto describe_diagonal = [&](Care care) GAUSSKL_INLINE {
    if constexpr (std::is_same_v<Out, float>) {
      if (!request.batch.in_double)
        return describe_with<DiagonalFeatures<float>>(request, care, block);
    }
    describe_with<DiagonalFeatures<double>>(request, care, block);
  };
  if (frame.is_full()) {
    describe_with<FullFeatures>(request, Care::kWide, block);
  } else if (frame.is_scaled) {
    describe_diagonal(Care::kWide);
  } else {
    if (!untidy) describe_diagonal(Care::kNone);
    if (!untidy && hn::AllFalse(d, unexplained(block))) return true;
    untidy = true;
    describe_diagonal(Care::kSupports);
  }
  if (HWY_UNLIKELY(!hn::AllFalse(d, unexplained(block)))) {
    if (request.batch.is_full() && !mark_invalid_matrices(request, block)) return false;
    if (!frame.is_full() && !describe_again(request, block)) return false;
  }
  met_invalid |= !hn::AllFalse(d, hn::IsNaN(hn::Load(d, block + kSupport * kLanes<Out>)));
  return true;
}

size_t vector_bytes() { return sizeof(Vec<float>); }

[[maybe_unused]] std::span<const Direction> directions_of(Divergence divergence) {
  return with_divergence(divergence, []<class Policy>(Policy) {
    return std::span<const Direction>(Policy::kDirections);
  });
}

}  // namespace
}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gausskl::impl {

template <class T>
size_t block_lanes() {
  return GAUSSKL_DISPATCH(vector_bytes)() / sizeof(T);
}

std::span<const Direction> directions_of(Divergence divergence) {
  return HWY_STATIC_DISPATCH(directions_of)(divergence);
}

template <class Out>
bool Describer::describe(const Batch& batch, Argument argument, Range rows, Out* block,
                         bool may_shrink) {
  constexpr bool kDoubles = std::is_same_v<Out, double>;
  if (!errors_) errors_.emplace(frame_, features_, kDoubles, kDoubles && batch.in_double);
  return GAUSSKL_DISPATCH(describe<Out>)({frame_, batch, directions_, argument, rows, features_,
                                          *errors_, may_shrink, workspace_, second_block_},
                                         block, met_invalid_, untidy_);
}

template size_t block_lanes<float>();
template size_t block_lanes<double>();
template bool Describer::describe(const Batch&, Argument, Range, float*, bool);
template bool Describer::describe(const Batch&, Argument, Range, double*, bool);

}  // namespace gausskl::impl
#endif
