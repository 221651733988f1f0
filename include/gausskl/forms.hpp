// The table of the forms in which a spread may be given. Include gausskl.hpp instead.
#pragma once

#include <gausskl/gausskl.h>

#include <array>
#include <cstddef>
#include <cstdint>

namespace gausskl {

enum class Shape : std::uint8_t { diagonal, full };

/// The triangle that a Cholesky factor fills.
enum class Factor : std::uint8_t { none, lower, upper };

struct FormInfo {
  std::int32_t id;  ///< a gausskl_form
  const char* name;
  Shape shape;
  /// The variance, or covariance, is the spread to this power. 0 if it is no power.
  int power;
  /// Whether that is the power of exp(spread) instead.
  bool logarithmic;
  Factor factor;
};

/// The standard normal is not here, since it has no spread.
inline constexpr std::array<FormInfo, 10> forms{{
    {GAUSSKL_VARIANCE, "variance", Shape::diagonal, 1, false, Factor::none},
    {GAUSSKL_STDDEV, "stddev", Shape::diagonal, 2, false, Factor::none},
    {GAUSSKL_LOG_VARIANCE, "log_variance", Shape::diagonal, 1, true, Factor::none},
    {GAUSSKL_LOG_STDDEV, "log_stddev", Shape::diagonal, 2, true, Factor::none},
    {GAUSSKL_PRECISION, "precision", Shape::diagonal, -1, false, Factor::none},
    {GAUSSKL_SOFTPLUS_STDDEV, "softplus_stddev", Shape::diagonal, 0, false, Factor::none},
    {GAUSSKL_COVARIANCE, "covariance", Shape::full, 1, false, Factor::none},
    {GAUSSKL_PRECISION_MATRIX, "precision_matrix", Shape::full, -1, false, Factor::none},
    {GAUSSKL_CHOLESKY, "cholesky", Shape::full, 2, false, Factor::lower},
    {GAUSSKL_UPPER_CHOLESKY, "upper_cholesky", Shape::full, 2, false, Factor::upper},
}};

namespace detail {

inline constexpr auto kRowOfForm = [] {
  std::array<std::uint8_t, 32> rows{};
  rows.fill(forms.size());
  for (std::size_t row = 0; row < forms.size(); ++row) {
    rows[static_cast<std::size_t>(forms[row].id)] = static_cast<std::uint8_t>(row);
  }
  return rows;
}();

}  // namespace detail

constexpr bool is_form(std::int32_t id) noexcept {
  const auto index = static_cast<std::size_t>(id);
  return index < detail::kRowOfForm.size() && detail::kRowOfForm[index] != forms.size();
}

/// `id` must be a form.
constexpr const FormInfo& form_info(std::int32_t id) noexcept {
  return forms[detail::kRowOfForm[static_cast<std::size_t>(id)]];
}

}  // namespace gausskl
