#include "bank/budget.h"

#include "bank/describer.h"

namespace gausskl::impl {
namespace {

double epsilon_of(bool in_double) { return in_double ? kEpsilon<double> : kEpsilon<float>; }

// A bound on κ for matrices that have features: the largest eigenvalue of a correlation matrix is
// at most dim, and the reciprocal of the smallest at most Σ Sii·(S⁻¹)ii.
double worst_condition_number(size_t dim) { return static_cast<double>(dim) * kWorstConditioning; }

// The bounds of docs/accuracy.md, for Gaussians that have features.
ErrorBound paired_error(const AllPairs& pairs) {
  const auto dim = static_cast<double>(pairs.dim());
  const double epsilon = epsilon_of(pairs.items.in_double);
  // The symmetric bound is the sum of two, whose roots add up to at most √2 times that of the sum.
  const auto directions = static_cast<double>(directions_of(pairs.score.divergence).size());
  const double underflow = dim * (pairs.items.in_double ? std::numeric_limits<double>::min()
                                                        : std::numeric_limits<float>::min());
  if (!pairs.is_full()) {
    return {kDiagonalRelativeError * epsilon,
            kDiagonalRootError * epsilon * std::sqrt(directions * dim),
            directions * (kDiagonalAbsoluteError * epsilon * epsilon * dim + underflow)};
  }
  const double unit =
      kFullDoubleError * kEpsilon<double> * worst_condition_number(pairs.dim()) * dim;
  return {unit + (pairs.items.in_double ? 0 : kFullFloatTolerance), unit * std::sqrt(directions),
          directions * (unit * unit / kFullDoubleError + underflow)};
}

// How far the exact score of two Gaussians as described may be from that of the two as given, if
// diagonal spreads are converted in double or else in float.
//
// Changing one side's variances by a share δ changes a term t by at most δ·(½·|r − 1| + Δ²/2v),
// which is under δ·(√t + 2t). So a sum x of n terms changes by under δ·(√(n·x) + 2x). The same
// holds for a matrix that changes by δ in its own metric, with r its eigenvalues in the other's.
ErrorBound description_error(const AllPairs& pairs, bool in_double) {
  const double epsilon = epsilon_of(in_double);
  const double share = pairs.is_full()
                           ? 2 * kEpsilon<double> * factoring_error(pairs.dim()) *
                                 worst_condition_number(pairs.dim())
                           : epsilon * (variance_error(pairs.queries.info(), in_double) +
                                        variance_error(pairs.items.info(), in_double));
  const auto terms =
      static_cast<double>(pairs.dim() * directions_of(pairs.score.divergence).size());
  return {2 * share, share * std::sqrt(terms), share * share * terms};
}

}  // namespace

FeatureErrors::FeatureErrors(const Frame& frame, size_t features, bool of_doubles, bool for_doubles)
    : of_offset((frame.is_full() ? kOffsetError : kDiagonalOffsetError) * epsilon_of(of_doubles)) {
  if (!frame.is_full()) return;
  // A double score may itself err by kFullDoubleError·ε·κ·dim, so there κ need only count until
  // that exceeds kAllPairsError.
  most_condition = for_doubles
                       ? kAllPairsError / (kFullDoubleError * static_cast<double>(frame.dim()))
                       : kInfinity<double>;
  raw_share = kInverseError * kEpsilon<double> * std::min(1.0, most_condition);
  const double of_norms = product_error(features) * epsilon_of(of_doubles);
  // In float, the moments take more of the norm than they need, to leave room for κ.
  moments_in_norm = std::max(std::sqrt(raw_share / of_norms), 0x1p-12);
  in_norm_per_share = 1 / (moments_in_norm * of_norms);

  matrix_weight[kMoments] = 1 / frame.mean_scatter;
  matrix_weight[kNaturalParameters] = frame.mean_scatter;
  const size_t half = frame.features_per_half();
  for (const Coordinates own : {kMoments, kNaturalParameters}) {
    const double* centre = frame.arrays<double>().centre[own];
    double squares = 0;
    for (size_t f = 0; f < half; ++f) {
      const double size = centre[f] * (f < half - frame.dim() ? matrix_weight[own] : 1);
      squares += size * size;
    }
    centre_size[own] = std::sqrt(squares);
  }
}

ScoreFloor::ScoreFloor(const AllPairs& pairs, size_t features, bool in_double) {
  const double epsilon = epsilon_of(in_double);
  const bool full = pairs.is_full();
  const double allowed = full && !pairs.items.in_double
                             ? kFullFloatTolerance
                             : kAllPairsError * epsilon_of(pairs.items.in_double);
  // The bound for full Gaussians in double grows with κ, and so allows for their factoring.
  const ErrorBound described =
      full && pairs.items.in_double ? ErrorBound{} : description_error(pairs, in_double);
  // One ε covers the rounding of the floor, and of a score to float.
  const double left = allowed - described.relative - epsilon_of(pairs.items.in_double);
  weight_per_norm = std::sqrt(product_error(features) * epsilon / left);
  slack_per_error = 1 / left;
  root = described.root / left + std::sqrt(described.absolute / left);
}

SearchLimits::SearchLimits(const AllPairs& pairs) {
  const ErrorBound paired = paired_error(pairs);
  // A bank of floats may meet queries in double.
  const ErrorBound described = description_error(pairs, false);
  error_ = {paired.relative + described.relative + kComparisonError * kEpsilon<float>,
            paired.root + described.root, paired.absolute + described.absolute};
  stretch_ = 1 / (1 - error_.relative);
}

}  // namespace gausskl::impl
