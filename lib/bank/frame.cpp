#include "bank/frame.h"

#include <algorithm>
#include <array>
#include <bit>

#include "diagonal/careful.h"

namespace gausskl::impl {
namespace {

// A median of this many adds about 2% to the items' squared distances from it.
constexpr size_t kSamples = 64;

// Of the finite values, or `fallback` if there is none.
template <class At>
double median(size_t count, double fallback, At at) {
  std::array<double, kSamples> values{};
  size_t kept = 0;
  for (size_t i = 0; i < count; ++i) {
    values[kept] = at(i);
    kept += std::isfinite(values[kept]) ? 1 : 0;
  }
  if (kept == 0) return fallback;
  std::nth_element(values.begin(), values.begin() + kept / 2, values.begin() + kept);
  return values[kept / 2];
}

// A matrix's diagonal gives the rough size of each variance, which is all that is needed.
int32_t form_of_diagonal(int32_t form) {
  if (form < GAUSSKL_COVARIANCE) return form;
  return form == GAUSSKL_COVARIANCE         ? GAUSSKL_VARIANCE
         : form == GAUSSKL_PRECISION_MATRIX ? GAUSSKL_PRECISION
                                            : GAUSSKL_STDDEV;
}

template <class T>
void choose_reference(const Batch& items, size_t samples, size_t step,
                      FrameConstants<T> constants) {
  for (size_t j = 0; j < items.dim; ++j) {
    const double mean = median(samples, 0, [&](size_t i) { return items.mean.at(i * step, j); });
    const double spread = median(samples, 1, [&](size_t i) {
      return items.is_full() ? std::abs(items.spread.at(i * step, j * (items.dim + 1)))
                             : items.spread.at(i * step, j);
    });
    const auto variance =
        static_cast<T>(std::exp(log_variance_of(form_of_diagonal(items.form), spread)));
    constants.mean[j] = static_cast<T>(mean);
    constants.variance[j] = std::isnormal(variance) ? variance : 1;
    constants.inverse_stddev[j] =
        static_cast<T>(1 / std::sqrt(static_cast<long double>(constants.variance[j])));
  }
}

}  // namespace

template <class T>
bool Frame::fit_in(const Batch& items) {
  const size_t samples = std::min(kSamples, items.count);
  const size_t step = items.count / samples;
  const size_t count = features_per_role();
  const FrameConstants<T> fitted = constants<T>();
  choose_reference(items, samples, step, fitted);
  std::fill_n(fitted.scale[0], 2 * count, 1);
  std::fill_n(fitted.centre[0], 2 * count, 0);

  // Under the symmetric score, a query's features are those of both roles.
  const size_t lanes = block_lanes<T>();
  const size_t block_size = block_rows() * lanes;
  Describer describer(*this);
  Buffer<T> blocks;
  if (!describer.allocate() || !blocks.allocate(divide_up(samples, lanes) * block_size))
    return false;
  std::array<size_t, kSamples> start{};
  for (size_t i = 0; i < samples; ++i) {
    start[i] = i / lanes * block_size + kFirstFeature * lanes + i % lanes;
    if (i % lanes != 0) continue;
    describer.describe(items, Party::kQuery, i * step, std::min(lanes, samples - i),
                       &blocks[i / lanes * block_size], step);
  }
  for (size_t f = 0; f < count; ++f) {
    std::array<int, 2> exponents{};
    for (size_t role = 0; role < 2; ++role) {
      const auto feature = [&](size_t i) { return blocks[start[i] + (role * count + f) * lanes]; };
      if (full_) fitted.centre[role][f] = static_cast<T>(median(samples, 0, feature));
      // A geometric mean, which outliers barely move.
      for (size_t i = 0; i < samples; ++i) {
        const auto size = static_cast<float>(std::abs(feature(i) - fitted.centre[role][f]));
        exponents[role] +=
            std::bit_cast<int32_t>(std::isfinite(size) ? std::max(size, 0x1p-12F) : 1.0F) >> 23;
      }
    }
    const auto shift = static_cast<int>(
        std::lround((exponents[1] - exponents[0]) / (2.0 * static_cast<double>(samples))));
    fitted.scale[0][f] = std::ldexp(T{1}, shift);
    fitted.scale[1][f] = std::ldexp(T{1}, -shift);
  }
  return true;
}

bool Frame::fit(const Batch& items, bool full, int32_t score) {
  dim_ = items.dim;
  full_ = full;
  score_ = GAUSSKL_SYMMETRIC;
  const bool in_double = full || items.computed_type() == GAUSSKL_FLOAT64;
  const bool fitted =
      memory_.allocate(bytes()) && (in_double ? fit_in<double>(items) : fit_in<float>(items));
  score_ = score;
  return fitted;
}

}  // namespace gausskl::impl
