// Chooses the direct kernel for diagonal pairs, and converts the spreads that none reads as given.
#include "core/isa.h"
#include "diagonal/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "diagonal/direct.cpp"
#include <hwy/foreach_target.h>

#include "diagonal/direct-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// Either may be the standard normal.
HWY_INLINE int32_t common_form(int32_t p, int32_t q) {
  return compared_form(p == GAUSSKL_STANDARD_NORMAL ? q : p, q == GAUSSKL_STANDARD_NORMAL ? p : q);
}

// Null unless the loops read both sides as they are.
template <class T>
HWY_INLINE DirectKernel<T> choose_unconverted(const DirectKey& key) {
  const bool is_standard = key.q_form == GAUSSKL_STANDARD_NORMAL;
  if (common_form(key.p_form, key.q_form) != key.p_form ||
      (key.q_form != key.p_form && !is_standard))
    return nullptr;
  return with_policies<T>(key.divergence, key.p_form,
                          [&]<class D, class Form>(D, Form) GAUSSKL_INLINE -> DirectKernel<T> {
                            if (!is_standard)
                              return Direct<D, Form, Sharing::kNothing, T>::choose(key);
                            if constexpr (D::kWeightIsOfQ)
                              return Direct<D, Form, Sharing::kStandard, T>::choose(key);
                            return nullptr;
                          });
}

template <class T>
HWY_INLINE gausskl_rows filled(T value, const gausskl_pairs& pairs, T* room) {
  for (size_t i = 0; i < pairs.count * pairs.dim; i += kLanes<T>)
    put(room + i, splat<Vec<T>>(value));
  return {room, static_cast<ptrdiff_t>(pairs.dim * sizeof(T))};
}

template <class T>
HWY_INLINE gausskl_rows as_variances(int32_t form, gausskl_rows given, const gausskl_pairs& pairs,
                                     T* room) {
  constexpr size_t N = kLanes<T>;
  const auto row_bytes = static_cast<ptrdiff_t>(pairs.dim * sizeof(T));
  const size_t rows = given.stride == 0 ? 1 : pairs.count;
  const size_t length = given.stride == row_bytes ? rows * pairs.dim : pairs.dim;
  size_t row = 0;
  for (size_t done = 0; done < rows * pairs.dim; done += length) {
    const std::byte* from =
        Stream{static_cast<const std::byte*>(given.data), given.stride}.at(row++);
    size_t i = 0;
    for (; i + N <= length; i += N) hn::StoreU(vector_at<T>(from, i), Tag<T>(), room + done + i);
    if (i < length)
      hn::StoreU(load_any_few<T>(from + i * sizeof(T), length - i), Tag<T>(), room + done + i);
  }
  to_variances(form, room, rows * pairs.dim);
  return {room, given.stride == 0 ? 0 : row_bytes};
}

// Spells out a standard normal, and converts the spreads to the form in which they are compared.
template <class D, class T>
bool converted(const gausskl_pairs& given, T* out) {
  constexpr size_t kMost = kPieceSize<T>;
  if (given.dim > kMost || given.count * given.dim > kMost) return false;
  alignas(kCacheLine) T room[3][kMost + kLanes<T>];
  const int32_t form = common_form(given.p_form, given.q_form);
  gausskl_pairs pairs;
  pairs.p_form = form;
  pairs.dim = given.dim;
  pairs.count = given.count;
  const auto convert = [&](int32_t from, gausskl_rows& mean, gausskl_rows& spread, T* own)
                           GAUSSKL_INLINE {
                             if (from == GAUSSKL_STANDARD_NORMAL) {
                               mean = filled<T>(0, given, room[2]);
                               spread = filled<T>(form_info(form).logarithmic ? 0 : 1, given, own);
                             } else if (from != form) {
                               spread = as_variances(from, spread, given, own);
                             }
                           };
  repeat<kInputCount>([&](size_t input) GAUSSKL_INLINE {
    rows_of(pairs, input).data = rows_of(given, input).data;
    rows_of(pairs, input).stride = rows_of(given, input).stride;
  });
  convert(given.p_form, pairs.p_mean, pairs.p_spread, room[0]);
  const bool is_q_read = given.q_form != GAUSSKL_STANDARD_NORMAL || !D::kWeightIsOfQ;
  if (is_q_read) convert(given.q_form, pairs.q_mean, pairs.q_spread, room[1]);
  const DirectKey key{{}, form, form, given.dim, given.count == 1};
  return with_paired_form<Vec<T>>(form, [&]<class Form>(Form) GAUSSKL_INLINE {
    if constexpr (D::kWeightIsOfQ) {
      if (!is_q_read) return Direct<D, Form, Sharing::kStandard, T>::choose(key);
    }
    return Direct<D, Form, Sharing::kNothing, T>::choose(key);
  })(pairs, out);
}

template <class T>
DirectKernel<T> choose_direct(const DirectKey& key) {
  if (const DirectKernel<T> kernel = choose_unconverted<T>(key)) return kernel;
  return with_divergence(key.divergence, [&]<class D>(D) GAUSSKL_INLINE -> DirectKernel<T> {
    using Variance = DiagonalForm<GAUSSKL_VARIANCE, Vec<T>>;
    if (key.dim > kLanes<T> || !is_form(key.p_form)) return converted<D, T>;
    if (is_form(key.q_form))
      return Direct<D, Variance, Sharing::kNothing, T>::template choose_short<true>(key);
    if constexpr (D::kWeightIsOfQ)
      return Direct<D, Variance, Sharing::kStandard, T>::template choose_short<true>(key);
    return converted<D, T>;
  });
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gausskl::impl {

template <class T>
DirectKernel<T> DiagonalKernels<T>::direct(const DirectKey& key) {
  return GAUSSKL_DISPATCH(choose_direct<T>)(key);
}

template DirectKernel<float> DiagonalKernels<float>::direct(const DirectKey&);
template DirectKernel<double> DiagonalKernels<double>::direct(const DirectKey&);

}  // namespace gausskl::impl
#endif
