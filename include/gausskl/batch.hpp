// Non-owning views of batches of Gaussians. Include gausskl.hpp instead.
#pragma once

#include <gausskl/arrays.hpp>
#include <gausskl/forms.hpp>

namespace gausskl {

/// An array together with the form in which it describes the spread.
template <class T, Shape kShape>
struct Spread {
  detail::UntypedArray array;
  std::int32_t form;
};

namespace detail {

template <std::int32_t kForm>
struct Form {
  template <Input A>
  constexpr auto operator()(A&& array) const noexcept {
    return Spread<Computed<Stored<A>>, form_info(kForm).shape>{view(array), kForm};
  }
};

}  // namespace detail

inline constexpr detail::Form<GAUSSKL_VARIANCE> variance;
inline constexpr detail::Form<GAUSSKL_STDDEV> stddev;
inline constexpr detail::Form<GAUSSKL_LOG_VARIANCE> log_variance;
inline constexpr detail::Form<GAUSSKL_LOG_STDDEV> log_stddev;
inline constexpr detail::Form<GAUSSKL_PRECISION> precision;
inline constexpr detail::Form<GAUSSKL_SOFTPLUS_STDDEV> softplus_stddev;
inline constexpr detail::Form<GAUSSKL_COVARIANCE> covariance;
inline constexpr detail::Form<GAUSSKL_PRECISION_MATRIX> precision_matrix;
/// Lower L, with covariance L·Lᵀ.
inline constexpr detail::Form<GAUSSKL_CHOLESKY> cholesky;
/// Upper U, with covariance Uᵀ·U: SciPy's default, and Eigen's column-major L.
inline constexpr detail::Form<GAUSSKL_UPPER_CHOLESKY> upper_cholesky;

/// A batch of Gaussians computed in T. A misuse is reported by the call that the batch goes to.
template <class T, Shape kShape>
class Batch {
 public:
  using value_type = T;
  static constexpr Shape shape = kShape;

  [[gnu::always_inline]] constexpr Batch(std::int32_t form, std::size_t dim,
                                         const detail::UntypedArray& mean,
                                         const detail::UntypedArray& spread) noexcept {
    raw_.size = sizeof raw_;
    raw_.flags = 0;
    raw_.form = form;
    raw_.dim = dim;
    const bool mean_fits = mean.fit_into(raw_.mean, mean_, dim, 1);
    if (!spread.fit_into(raw_.spread, spread_, dim, lines()) || !mean_fits)
      error_ = GAUSSKL_MATRIX_SHAPE;
  }

  [[nodiscard]] constexpr std::size_t dim() const noexcept { return raw_.dim; }

  [[nodiscard]] constexpr std::size_t count() const noexcept {
    return broadcasts(raw_.mean) ? rows_in(raw_.spread, spread_length())
                                 : rows_in(raw_.mean, dim());
  }

  /// The Gaussians at `indices`, a container of 32-bit or 64-bit integers.
  template <detail::Lasting I>
    requires std::integral<detail::Element<I>> && (detail::type_of<detail::Element<I>> != 0)
  [[nodiscard]] constexpr Batch gather(I&& indices) const noexcept {
    const bool nested = raw_.mean.index_type != 0 || raw_.spread.index_type != 0;
    return narrowed(
        nested ? GAUSSKL_NESTED_GATHER : GAUSSKL_OK,
        [&](gausskl_array& array, detail::MaybeLayout& /*layout*/, std::size_t /*length*/) {
          array.index_type = detail::type_of<detail::Element<I>>;
          array.indices = std::data(indices);
          array.index_count = static_cast<std::size_t>(std::size(indices));
        });
  }

  /// The Gaussians from `begin` up to, but not including, `end`.
  [[nodiscard]] Batch slice(std::size_t begin, std::size_t end) const noexcept {
    return narrowed(begin > end || end > count() ? GAUSSKL_INDEX_OUT_OF_RANGE : GAUSSKL_OK,
                    [=](gausskl_array& array, detail::MaybeLayout& layout, std::size_t length) {
                      slice_rows(array, layout, length, begin, end);
                    });
  }

  /// The batch for the C interface. It may be in `spare`, and may point into this object.
  constexpr const gausskl_batch* raw(gausskl_batch& spare) const noexcept {
    if (raw_.mean.layout != GAUSSKL_STRIDED && raw_.spread.layout != GAUSSKL_STRIDED) return &raw_;
    return copy_to(spare);
  }
  /// The same, always in `spare`. Unless it is strided, this object can then stay in registers.
  [[gnu::always_inline]] constexpr const gausskl_batch* copy_to(
      gausskl_batch& spare) const noexcept {
    spare = {sizeof spare,
             0,
             raw_.form,
             raw_.dim,
             detail::copy_of(raw_.mean),
             detail::copy_of(raw_.spread)};
    if (raw_.mean.layout == GAUSSKL_STRIDED) spare.mean.data = &mean_.value.strides;
    if (raw_.spread.layout == GAUSSKL_STRIDED) spare.spread.data = &spread_.value.strides;
    return &spare;
  }
  [[nodiscard]] constexpr gausskl_batch raw() const noexcept {
    gausskl_batch spare;
    return *raw(spare);
  }
  /// As `raw`, but the `data` of a strided array is not set.
  [[nodiscard]] constexpr const gausskl_batch& fields() const noexcept { return raw_; }
  [[nodiscard]] constexpr std::int32_t error() const noexcept { return error_; }

  /// The rows of one Gaussian's spread.
  [[nodiscard]] constexpr std::size_t lines() const noexcept {
    return form_info(raw_.form).shape == Shape::full ? dim() : 1;
  }

 private:
  [[nodiscard]] constexpr std::size_t spread_length() const noexcept { return lines() * dim(); }

  static constexpr bool has_rows(const gausskl_array& array) noexcept {
    return array.layout == GAUSSKL_ROWS || array.layout == GAUSSKL_STRIDED;
  }

  static constexpr bool broadcasts(const gausskl_array& array) noexcept {
    return !has_rows(array) && array.layout != GAUSSKL_PACKED && array.index_type == 0;
  }

  static constexpr std::size_t rows_in(const gausskl_array& array, std::size_t length) noexcept {
    if (array.index_type != 0) return array.index_count;
    if (array.layout == GAUSSKL_PACKED) return length == 0 ? 0 : array.count / length;
    return has_rows(array) ? array.count : 1;
  }

  static void advance(const void*& pointer, std::size_t distance) noexcept {
    if (pointer == nullptr) return;
    pointer = static_cast<const char*>(pointer) + static_cast<std::ptrdiff_t>(distance);
  }

  static void slice_rows(gausskl_array& array, detail::MaybeLayout& layout, std::size_t length,
                         std::size_t begin, std::size_t end) noexcept {
    if (array.index_type != 0) {
      advance(array.indices, begin * detail::bytes_of(array.index_type));
      array.index_count = end - begin;
    } else if (begin == end) {
      array.layout = GAUSSKL_ROWS;
      array.count = 0;
    } else if (has_rows(array)) {
      const std::size_t distance = begin * static_cast<std::size_t>(array.stride);
      if (array.layout == GAUSSKL_ROWS) {
        advance(array.data, distance);
      } else if (layout.value.strides.group == 0) {
        advance(layout.value.strides.data, distance);
      } else {
        layout.value.strides.first += begin;
      }
      array.count = end - begin;
    } else if (array.layout == GAUSSKL_PACKED) {
      advance(array.data, begin * length * detail::bytes_of(array.type));
      array.count = (end - begin) * length;
    }
  }

  // Narrowing would hide sizes that disagree, so they are noted first.
  [[nodiscard]] constexpr std::int32_t size_error() const noexcept {
    const auto partial = [](const gausskl_array& array, std::size_t length) {
      return array.layout == GAUSSKL_PACKED && length != 0 && array.count % length != 0;
    };
    if (partial(raw_.mean, dim()) || partial(raw_.spread, spread_length())) {
      return GAUSSKL_PARTIAL_ROW;
    }
    const bool agree = broadcasts(raw_.spread) || rows_in(raw_.spread, spread_length()) == count();
    return agree ? GAUSSKL_OK : GAUSSKL_COUNT_MISMATCH;
  }

  template <class Narrow>
  [[nodiscard]] constexpr Batch narrowed(std::int32_t misuse, Narrow narrow) const noexcept {
    Batch result = *this;
    if (result.error_ == GAUSSKL_OK) result.error_ = size_error();
    if (result.error_ == GAUSSKL_OK) result.error_ = misuse;
    if (result.error_ != GAUSSKL_OK) return result;
    if (!broadcasts(raw_.mean) || broadcasts(raw_.spread))
      narrow(result.raw_.mean, result.mean_, dim());
    if (!broadcasts(raw_.spread)) narrow(result.raw_.spread, result.spread_, spread_length());
    return result;
  }

  gausskl_batch raw_;
  std::int32_t error_ = GAUSSKL_OK;
  detail::MaybeLayout mean_;
  detail::MaybeLayout spread_;
};

/// Gaussians with independent dimensions. Univariate is `dim` 1.
template <class T, detail::Input M>
  requires std::same_as<detail::Computed<detail::Stored<M>>, T>
[[gnu::always_inline]] constexpr auto diagonal(std::size_t dim, M&& mean,
                                               const Spread<T, Shape::diagonal>& spread) noexcept {
  return Batch<T, Shape::diagonal>(spread.form, dim, detail::view(mean), spread.array);
}

/// Gaussians whose spread is a row-major dim × dim matrix each.
template <class T, detail::Input M>
  requires std::same_as<detail::Computed<detail::Stored<M>>, T>
[[gnu::always_inline]] constexpr auto full(std::size_t dim, M&& mean,
                                           const Spread<T, Shape::full>& spread) noexcept {
  return Batch<T, Shape::full>(spread.form, dim, detail::view(mean), spread.array);
}

/// N(0, I), of the other operand's dim and type.
struct StandardNormal {
  using value_type = void;
  static constexpr Shape shape = Shape::diagonal;

  static constexpr std::size_t dim() noexcept { return 0; }
  static constexpr std::size_t lines() noexcept { return 1; }
  static constexpr std::size_t count() noexcept { return 1; }
  static constexpr std::int32_t error() noexcept { return GAUSSKL_OK; }
  static constexpr const gausskl_batch& raw() noexcept { return kRaw; }
  static constexpr const gausskl_batch* raw(gausskl_batch& /*spare*/) noexcept { return &kRaw; }
  static constexpr const gausskl_batch* copy_to(gausskl_batch& spare) noexcept {
    return raw(spare);
  }
  static constexpr const gausskl_batch& fields() noexcept { return kRaw; }

 private:
  static constexpr gausskl_batch kRaw{sizeof(gausskl_batch), 0, GAUSSKL_STANDARD_NORMAL, 0, {}, {}};
};
inline constexpr StandardNormal standard_normal;

namespace detail {

template <class P, class Q>
using Value = std::conditional_t<std::is_void_v<typename P::value_type>, typename Q::value_type,
                                 typename P::value_type>;

/// Two operands that are computed in one type.
template <class P, class Q>
concept Pair = std::floating_point<Value<P, Q>> && std::same_as<Value<P, Q>, Value<Q, P>>;

/// An output of P's type, or of either type for the standard normal.
template <class A, class P>
concept OutputFor =
    std::floating_point<Stored<A>> && Output<A, Value<P, Batch<Stored<A>, Shape::diagonal>>>;

template <class P, class Q>
concept DiagonalPair = Pair<P, Q> && P::shape == Shape::diagonal && Q::shape == Shape::diagonal;

}  // namespace detail
}  // namespace gausskl
