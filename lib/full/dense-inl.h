// Entries of the dense covariance and precision of a side that was prepared across lanes.
#if defined(GAUSSKL_FULL_DENSE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_FULL_DENSE_INL_H
#undef GAUSSKL_FULL_DENSE_INL_H
#else
#define GAUSSKL_FULL_DENSE_INL_H
#endif

#include "full/geometry-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// For k ≤ i.
template <class G, class T>
HWY_INLINE typename G::V covariance_entry(G g, T* side, size_t i, size_t k) {
  const auto lower = [&](size_t row, size_t column)
                         GAUSSKL_INLINE { return G::entry(g.at(side, kLower, row, column)); };
  const auto pivot = [&](size_t j) GAUSSKL_INLINE { return G::entry(g.at(side, kPivot, j)); };
  auto sum = i == k ? pivot(k) : lower(i, k) * pivot(k);
  for (size_t j = 0; j < k; ++j) sum = hn::MulAdd(lower(i, j) * pivot(j), lower(k, j), sum);
  return sum;
}

// For k ≤ i.
template <class G, class T>
HWY_INLINE typename G::V precision_entry(G g, T* side, size_t i, size_t k) {
  const auto inverse = [&](size_t row, size_t column)
                           GAUSSKL_INLINE { return G::entry(g.at(side, kInverse, row, column)); };
  const auto reciprocal = [&](size_t j)
                              GAUSSKL_INLINE { return G::entry(g.at(side, kReciprocal, j)); };
  auto sum = i == k ? reciprocal(i) : hn::Neg(inverse(i, k) * reciprocal(i));
  for (size_t j = i + 1; j < g.dim(); ++j)
    sum = hn::MulAdd(inverse(j, i) * reciprocal(j), inverse(j, k), sum);
  return sum;
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
