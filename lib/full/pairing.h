// The kinds of form that full kernels tell apart, and the pairings that have a method of their own.
#pragma once

#include "core/batch.h"

namespace gausskl::impl {

enum class FormKind : uint8_t { kDiagonal, kCovariance, kPrecision, kCholesky };

constexpr FormKind form_kind(int32_t form) {
  const FormInfo& info = form_info(form);
  if (info.shape == Shape::diagonal) return FormKind::kDiagonal;
  if (info.factor != Factor::none) return FormKind::kCholesky;
  return info.power == 1 ? FormKind::kCovariance : FormKind::kPrecision;
}
static_assert(std::ranges::all_of(forms,
                                  [](const FormInfo& form) {
                                    const int power = form.factor == Factor::none ? 1 : 2;
                                    return form.shape == Shape::diagonal ||
                                           (!form.logarithmic &&
                                            (form.power == power || form.power * power == -1));
                                  }),
              "a new kind of full form needs a policy here");

enum class Pairing : uint8_t {
  kCovariances,
  kPrecisions,
  kFactors,
  kCovarianceAndDiagonal,
  kPrecisionAndDiagonal,
  kFactorAndDiagonal,
  kMixed
};

constexpr Pairing pairing_of(int32_t form_p, int32_t form_q) {
  const FormKind p = form_kind(form_p);
  const FormKind q = form_kind(form_q);
  if (q != p && q != FormKind::kDiagonal) return Pairing::kMixed;
  switch (p) {
    case FormKind::kCovariance:
      return q == p ? Pairing::kCovariances : Pairing::kCovarianceAndDiagonal;
    case FormKind::kPrecision:
      return q == p ? Pairing::kPrecisions : Pairing::kPrecisionAndDiagonal;
    case FormKind::kCholesky:
      return q == p ? Pairing::kFactors : Pairing::kFactorAndDiagonal;
    case FormKind::kDiagonal:
      break;
  }
  return Pairing::kMixed;
}

}  // namespace gausskl::impl
