// What makes a full Gaussian invalid. scaled-inl.h applies the rules.
#pragma once

#include "core/batch.h"

namespace gausskl::impl {

// A covariance or precision matrix is singular once Σ Sii·(S⁻¹)ii reaches this.
inline constexpr double kSingularConditioning = 0x1p46;

// How far Sij may be from Sji, as a share of √(Sii·Sjj).
//
// An entry of R·diag(s²)·Rᵀ is a sum of terms whose magnitudes add up to at most √(Sii·Sjj), so
// each rounding on the way moves it by at most the unit roundoff u times that. Four roundings in
// each triangle give 8·u, with u = 2⁻⁸ for bfloat16 and 2⁻¹¹ for float16. The wider types leave
// room for a filter's drift.
constexpr double most_asymmetry(int32_t storage_type) {
  if (storage_type == GAUSSKL_BFLOAT16) return 0x1p-5;
  return storage_type == GAUSSKL_FLOAT16 ? 0x1p-8 : 1e-3;
}

// Below its least normal number, float16 rounds as coarsely as it does there. So smaller diagonal
// entries count as this in √(Sii·Sjj).
constexpr double least_diagonal_for_asymmetry(int32_t storage_type) {
  return storage_type == GAUSSKL_FLOAT16 ? 0x1p-14 : 0;
}

// Gives GAUSSKL_OK or the cause for each of `rows`, from causes[0], for a batch of any form.
// Returns false if memory runs out.
[[nodiscard]] bool find_full_causes(const Batch& batch, Range rows, int32_t* causes);

}  // namespace gausskl::impl
