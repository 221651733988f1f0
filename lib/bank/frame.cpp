// Fits a frame to a sample of the items.
#include "bank/frame.h"

#include "bank/views.h"
#include "core/isa.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bank/frame.cpp"
#include <hwy/foreach_target.h>

#include "bank/diagonal_lanes-inl.h"
#include "bank/select-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {
namespace {

class FrameFitter {
 public:
  FrameFitter(const Batch& items, Frame& frame)
      : frame_(frame),
        arrays_(frame.arrays<double>()),
        dim_(items.dim),
        sample_(picks_.sample(items, samples_for(items))),
        count_(sample_.count) {}

  // These return false if memory runs out.
  [[nodiscard]] bool choose_reference() {
    Buffer<double> loaded;
    Buffer<double> columns;  // each dimension's means, and then its spreads
    if (!loaded.allocate((dim_ + sample_.spread_length()) * N) ||
        !columns.allocate(2 * dim_ * kSamples))
      return false;
    const int32_t form = form_of_diagonal(sample_.info());
    const DomainTest<V> test(form);
    for (size_t first = 0; first < count_; first += N) {
      const Lanes<double> lanes(sample_, {first, count_}, Care::kNone);
      load_lanes(sample_.mean, lanes.group, dim_, loaded.get());
      load_lanes(sample_.spread, lanes.group, sample_.spread_length(), &loaded[dim_ * N]);
      for (size_t j = 0; j < dim_; ++j) {
        const V mean = hn::Load(d, &loaded[j * N]);
        const V spread = sample_.is_full()
                             ? hn::Abs(hn::Load(d, &loaded[(dim_ + j * (dim_ + 1)) * N]))
                             : hn::Load(d, &loaded[(dim_ + j) * N]);
        const auto counts = hn::And(hn::FirstN(d, count_ - first),
                                    hn::AndNot(test.is_point(spread), test.is_valid(mean, spread)));
        put(&columns[2 * j * kSamples + first], hn::IfThenElse(counts, mean, hn::NaN(d)));
        put(&columns[(2 * j + 1) * kSamples + first], hn::IfThenElse(counts, spread, hn::NaN(d)));
      }
    }
    for (size_t j = 0; j < dim_; ++j) {
      arrays_.mean[j] = FewNumbers<double>(&columns[2 * j * kSamples], count_).quantile_or(0.5, 0);
      choose_variance(j, form, FewNumbers<double>(&columns[(2 * j + 1) * kSamples], count_));
    }
    choose_units();
    return true;
  }

  [[nodiscard]] bool choose_centres_and_scales() {
    const size_t half = frame_.features_per_half();
    for (const Coordinates own : {kMoments, kNaturalParameters}) {
      std::fill_n(arrays_.scale[own], half, 1);
      if (frame_.is_full()) std::fill_n(arrays_.centre[own], half, 0);
    }
    // This divergence has both halves of the features, with p's moments first.
    Describer describer(frame_, Divergence::kSymmetricKl);
    block_size_ = describer.block_rows() * N;
    if (!blocks_.allocate(divide_up(count_, N) * block_size_)) return false;
    for (size_t first = 0; first < count_; first += N) {
      if (!describer.describe(sample_, Argument::kP, {first, std::min(count_, first + N)},
                              &blocks_[first / N * block_size_]))
        return false;
    }
    const auto is_of_mean = [&](size_t f) {
      return frame_.is_full() ? f >= half - dim_ : f % 2 == 1;
    };
    const auto set_scales = [&](size_t f, int shift) {
      const int most = frame_.has_floats() ? 60 : 500;
      arrays_.scale[kMoments][f] = std::ldexp(1.0, std::clamp(shift, -most, most));
      arrays_.scale[kNaturalParameters][f] = 1 / arrays_.scale[kMoments][f];
    };
    int largest_product = 0;
    int largest_mean = 0;
    for (size_t f = 0; f < half; ++f) {
      const auto [moment, parameter] = centre_and_measure(f);
      set_scales(f, (parameter - moment) / 2);
      largest_product = std::max(largest_product, moment + parameter);
      if (is_of_mean(f)) largest_mean = std::max(largest_mean, moment);
    }
    frame_.mean_scatter = std::ldexp(1.0, largest_mean);
    // Such items' sizes say nothing of the queries', so these are for Gaussians like the reference.
    for (size_t f = 0; f < half && in_two_halves_; ++f)
      set_scales(f, is_of_mean(f) ? 0 : -largest_mean);
    if (sample_.in_double)
      frame_.float_unit = std::ldexp(1.0, -std::min(largest_product, 1000) / 2);
    return true;
  }

  // Takes those that the sample has most often, and at least twice.
  [[nodiscard]] bool choose_common_supports() {
    std::array<double, kSamples> labels{};
    for (size_t i = 0; i < count_; ++i)
      labels[i] = blocks_[i / N * block_size_ + kSupport * N + i % N];
    std::array<size_t, Frame::kMostCommonSupports> rows{};
    size_t found = 0;
    for (; found < rows.size(); ++found) {
      ptrdiff_t most = 1;
      for (size_t i = 0; i < count_; ++i) {
        const ptrdiff_t sharers = labels[i] < 0 ? std::ranges::count(labels, labels[i]) : 0;
        if (sharers > most) rows[found] = i;
        most = std::max(most, sharers);
      }
      if (most == 1) break;
      std::ranges::replace(labels, double{labels[rows[found]]}, 0.0);
    }
    if (found == 0) return true;
    if (!frame_.common_supports.allocate(found * dim_)) return false;
    frame_.common_support_count = found;
    const double point = domain_of<double>(sample_.info()).point;
    for (size_t i = 0; i < found; ++i) {
      for (size_t j = 0; j < dim_; ++j) {
        frame_.common_supports[i * dim_ + j] = sample_.spread.at(rows[i], j) == point
                                                   ? sample_.mean.at(rows[i], j)
                                                   : kInfinity<double>;
      }
    }
    return true;
  }

 private:
  using V = Vec<double>;
  static constexpr Tag<double> d{};
  static constexpr size_t N = kLanes<double>;
  // A median of this many adds about 2% to the items' squared distances from it.
  static constexpr size_t kSamples = FewNumbers<double>::kMost;

  // Describing a matrix is costly, so the sample of a few is a small share of them.
  static size_t samples_for(const Batch& items) {
    return items.is_full() ? std::clamp(items.count / 64 * 16, kSamples / 4, kSamples) : kSamples;
  }

  // A matrix's diagonal gives the rough size of each variance, which is all that is needed.
  static int32_t form_of_diagonal(const FormInfo& form) {
    if (form.shape == Shape::diagonal) return form.id;
    return std::ranges::find_if(forms,
                                [&](const FormInfo& other) {
                                  return other.shape == Shape::diagonal && !other.logarithmic &&
                                         other.power == form.power;
                                })
        ->id;
  }

  // The geometric mean of two variances either side of the median. Where the items fall into halves
  // of very different scales it lies between them, so that neither half's features are extreme.
  void choose_variance(size_t j, int32_t form, const FewNumbers<double>& spreads) {
    WideSpread<V> both;
    wide_spread(form,
                hn::OddEven(splat<V>(spreads.quantile_or(0.625, 1)),
                            splat<V>(spreads.quantile_or(0.375, 1))),
                both);
    const Wide<V> variances = normalised(both.variance());
    const double low = hn::ExtractLane(variances.exponent, 0);
    const double high = hn::ExtractLane(variances.exponent, 1);
    const double exponent = std::floor((low + high) / 2);
    arrays_.variance[j] =
        std::sqrt(hn::ExtractLane(variances.fraction, 0) * hn::ExtractLane(variances.fraction, 1) *
                  (1 + low + high - 2 * exponent));
    arrays_.exponent[j] = -exponent;
    constexpr double kFarApart = 12;
    in_two_halves_ |= std::abs(high - low) >= kFarApart;
  }

  // Each variance is so far variance·2^−exponent. A diagonal frame keeps an exponent only if some
  // variance comes near the end of the type's range, since the items must then all be scaled.
  void choose_units() {
    const int range = frame_.has_floats() ? std::numeric_limits<float>::max_exponent
                                          : std::numeric_limits<double>::max_exponent;
    constexpr int kHeadroom = 28;
    const int harmless = frame_.is_full() ? 1 : range - kHeadroom;
    frame_.is_scaled = std::any_of(arrays_.exponent, arrays_.exponent + dim_,
                                   [&](double exponent) { return std::abs(exponent) > harmless; });
    for (size_t j = 0; j < dim_; ++j) {
      // The deviation's unit must be a normal number.
      const double most = 2.0 * (range - 4);
      const auto exponent = static_cast<int>(std::clamp(arrays_.exponent[j], -most, most));
      const int root = frame_.is_scaled ? exponent / 2 : 0;
      double variance = frame_.is_full() ? 1 : std::ldexp(arrays_.variance[j], 2 * root - exponent);
      if (frame_.has_floats()) variance = static_cast<float>(variance);
      arrays_.variance[j] = variance;
      arrays_.exponent[j] = 2 * root;
      arrays_.inverse_stddev[j] = std::ldexp(1 / std::sqrt(variance), root);
    }
  }

  // Returns the binary exponent of feature f's size in each half, about its centre. That is the
  // median of the largest of every four, which neither zeros nor a few outliers move.
  [[nodiscard]] std::array<int, 2> centre_and_measure(size_t f) const {
    constexpr size_t kGroups = kSamples / 4;
    alignas(kCacheLine) double values[2][kSamples];
    for (const Coordinates own : {kMoments, kNaturalParameters}) {
      for (size_t i = 0; i < count_; i += N) {
        const double* block = &blocks_[i / N * block_size_];
        const auto counts =
            hn::AndNot(hn::IsNaN(hn::Load(d, block + kSupport * N)), hn::FirstN(d, count_ - i));
        const V value =
            hn::Load(d, block + (kFirstFeature + own * frame_.features_per_half() + f) * N);
        put(values[own] + i,
            hn::IfThenElse(hn::And(counts, hn::IsFinite(value)), value, hn::NaN(d)));
      }
      // A median from either of two halves would be far from the other.
      if (frame_.is_full() && !in_two_halves_)
        arrays_.centre[own][f] = FewNumbers<double>(values[own], count_).quantile_or(0.5, 0);
    }
    alignas(kCacheLine) double largest[2][kGroups];
    std::fill_n(&largest[0][0], kGroups, kNaN<double>);
    std::fill_n(&largest[1][0], kGroups, kNaN<double>);
    for (size_t i = 0; i < count_; i += N) {
      V sizes[2];
      for (const Coordinates own : {kMoments, kNaturalParameters})
        sizes[own] = hn::Abs(hn::Load(d, values[own] + i) -
                             splat<V>(frame_.is_full() ? arrays_.centre[own][f] : 0));
      // Both are zero where a variance is, and NaN for what is left out.
      const auto counts = sizes[0] + sizes[1] > hn::Zero(d);
      for (const Coordinates own : {kMoments, kNaturalParameters}) {
        const V so_far = hn::Load(d, largest[own] + i % kGroups);
        put(largest[own] + i % kGroups,
            hn::IfThenElse(hn::AndNot(so_far > sizes[own], counts), sizes[own], so_far));
      }
    }
    // Sizes count as at least this, so that a feature which hardly varies has a bounded effect.
    constexpr double kLeastSize = 0x1p-12;
    const auto exponent = [&](Coordinates own) {
      return std::ilogb(
          std::max(FewNumbers<double>(largest[own], kGroups).quantile_or(0.5, 0), kLeastSize));
    };
    return {exponent(kMoments), exponent(kNaturalParameters)};
  }

  Frame& frame_;
  FrameArrays<double> arrays_;
  size_t dim_;
  Picks picks_;
  Batch sample_;
  size_t count_;
  bool in_two_halves_ = false;  // of very different scales, in any dimension
  Buffer<double> blocks_;       // the sample's features before centring and scaling
  size_t block_size_ = 0;
};

bool fit_frame(const Batch& items, Frame& frame) {
  FrameFitter fitter(items, frame);
  return fitter.choose_reference() && fitter.choose_centres_and_scales() &&
         fitter.choose_common_supports();
}

}  // namespace
}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gausskl::impl {

bool Frame::fit(const Batch& items, bool full) {
  dim_ = items.dim;
  full_ = full;
  const size_t size = array_elements();
  const bool in_float = !full && !items.in_double;
  if (!doubles_.allocate(size) || (in_float && !floats_.allocate(size)) ||
      !GAUSSKL_DISPATCH(fit_frame)(items, *this))
    return false;
  if (in_float)
    std::transform(doubles_.get(), doubles_.get() + size, floats_.get(),
                   [](double x) { return static_cast<float>(x); });
  return true;
}

}  // namespace gausskl::impl
#endif
