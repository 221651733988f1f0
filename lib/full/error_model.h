// The constants of the error analysis in docs/full-covariance.md, from which every guard and budget
// for full matrices derives. tools/search_full_guard.cpp tries to break them.
#pragma once

#include <algorithm>
#include <cstddef>

namespace gausskl::impl {

// The contract's relative error for a float result.
inline constexpr double kFullFloatTolerance = 1e-4;

// Rounding may take this share of it by the analysis. The rest is margin.
inline constexpr double kGuardShare = 0.5;

// A long sum carries its rounding error forward after this many terms, so that no more of its
// roundings than this can pile up.
inline constexpr size_t kLongestRun = 8;

// The bound for double grows with the dim, which leaves room for longer runs.
template <class T>
inline constexpr size_t kRunOf = sizeof(T) == sizeof(float) ? kLongestRun : 64;

// Up to this dim both geometries are used, so they must add in the same order. Triangular solves
// sum in runs only above it.
inline constexpr size_t kLargestLaneDim = 48;

// Factoring perturbs a matrix, in its own metric, by at most ε·factoring_error(dim)·κ. One part
// is a run of like roundings in a few entries, and the other the roundings that every entry has.
constexpr double run_error(size_t dim) {
  return static_cast<double>(std::clamp<size_t>(dim - 1, 1, kLongestRun)) / 2;
}
constexpr double entry_error(size_t dim) { return std::min(run_error(dim), 2.0) + 0.5; }
constexpr double factoring_error(size_t dim) { return run_error(dim) + entry_error(dim); }

// A triangular solve errs by at most ε·solving_error(dim)·√κ.
constexpr double solving_error(size_t dim) {
  return static_cast<double>(dim <= kLargestLaneDim ? dim : 2 * kLongestRun) / 2 + 2;
}

// Turning a diagonal spread into a variance errs by at most this many ε.
inline constexpr double kVarianceError = 6;

// Two matrices that are factored apart have independent errors. That multiplies the relative error
// of their divergence by √(1 + kApartWeight·dim/(2·KL)).
inline constexpr double kApartWeight = 0.5;

// Through the difference, KL is quadratic in what is rounded, and both eliminations add to the
// error.
inline constexpr double kDifferenceWeight = 1.7;

// Where a pivot of p is over this many times smaller than q's, the errors of factoring the
// difference grow by the square root of the excess.
inline constexpr double kHarmlessShrinkage = 4;

// A bound that uses tr H⁻¹ for ‖H⁻¹‖ must stay below this, for the analysis to be first-order.
inline constexpr double kLargestTraceCondition = 0x1p17;

// Below this, underflow could be noticed in a float result.
constexpr double least_float_kl(size_t dim) { return 0x1p-44 * static_cast<double>(dim * dim); }

// The largest κ at which a float result is kept.
constexpr double largest_float_condition(size_t dim) {
  return kGuardShare * kFullFloatTolerance / (0x1p-23 * factoring_error(dim));
}

}  // namespace gausskl::impl
