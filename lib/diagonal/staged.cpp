// The cheap case of a small call whose arrays must be copied, or whose terms are wanted.
#include "core/isa.h"
#include "diagonal/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "diagonal/staged.cpp"
#include <hwy/foreach_target.h>

#include "diagonal/loops-inl.h"
#include "diagonal/one_run-inl.h"
#include "math/row_sums-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {
namespace {

// Whether q is a standard normal that the loops do not read.
HWY_INLINE bool skips_standard(const Pairs& pairs) {
  return pairs.q.is_standard &&
         with_divergence(pairs.divergence, []<class D>(D) { return D::kWeightIsOfQ; });
}

// Whether the term loop can read every array in place as one run, converting any half precision.
template <class T>
HWY_INLINE bool are_all_plain(const Pairs& pairs) {
  const int32_t type = std::is_same_v<T, float> ? pairs.p.mean.type : kTypeOf<T>;
  const auto is_so = [&](const Rows& array) GAUSSKL_INLINE {
    return array.type == type && array.is_plain(pairs.dim());
  };
  return pairs.count * pairs.dim() >= kLanes<T> && is_so(pairs.p.mean) && is_so(pairs.p.spread) &&
         (pairs.q.is_standard ? skips_standard(pairs)
                              : is_so(pairs.q.mean) && is_so(pairs.q.spread));
}

// Writes at least a vector. It returns false if it doubts any, or if the forms need converting.
template <class T>
HWY_INLINE bool write_terms(const Pairs& pairs, bool all_plain, std::byte* out) {
  const int32_t form = pairs.common_form();
  if (pairs.p.form != form || pairs.q.form != form) return false;
  const bool skips_q = skips_standard(pairs);
  const OneRun<T> run({0, pairs.count}, pairs.dim());
  Room<T> rooms[kInputCount];
  Runs runs{{}, nullptr, 1, run.length(), 0};
  repeat<kInputCount>([&](size_t input) GAUSSKL_INLINE {
    const Rows& array = pairs.array(input);
    if (input < kMeanQ || !skips_q)
      runs.streams[input].first = all_plain ? array.data : run.read(array, rooms[input]);
  });
  const LoopKey key{pairs.divergence, skips_q ? Sharing::kStandard : Sharing::kNothing, form,
                    all_plain ? pairs.p.mean.type : kTypeOf<T>};
  return choose_term_loop<T>(key)(runs, {}, {out, 0}) == 0;
}

template <class T>
HWY_NOINLINE bool sum_terms(const Pairs& pairs, T* out) {
  alignas(kCacheLine) T terms[kMostKeptTerms<T> + kRowSumSlack<T>];
  if (!write_terms<T>(pairs, true, reinterpret_cast<std::byte*>(terms))) return false;
  sum_rows(terms, pairs.count, pairs.dim(), out);
  return true;
}

template <class T>
HWY_NOINLINE bool values_of_copies(const Pairs& pairs, T* out) {
  const size_t dim = pairs.dim();
  const auto form_of = [](const Batch& side) {
    return side.is_standard ? GAUSSKL_STANDARD_NORMAL : side.form;
  };
  const auto is_readable = [](const Rows& array) GAUSSKL_INLINE {
    return array.type == kTypeOf<T> && array.has_packed_rows() && array.is_evenly_spaced();
  };
  const auto is_direct = [&](const Batch& side) GAUSSKL_INLINE {
    return side.is_standard || (is_readable(side.mean) && is_readable(side.spread));
  };
  // Then the direct kernel has had its turn.
  if (is_direct(pairs.p) && is_direct(pairs.q)) return false;
  Room<T> rooms[kInputCount];
  gausskl_pairs staged;
  staged.p_form = form_of(pairs.p);
  staged.q_form = form_of(pairs.q);
  staged.dim = dim;
  staged.count = pairs.count;
  repeat<kInputCount>([&](size_t input) GAUSSKL_INLINE {
    const Rows& array = pairs.array(input);
    gausskl_rows& rows = rows_of(staged, input);
    rows = {array.data, array.stride};
    if (pairs.side_of(input).is_standard) return;
    // The kernel would copy short rows together on a stack that has no room for both.
    if (is_readable(array) && (2 * dim > kLanes<T> || array.is_plain(dim))) return;
    stage_run(array, {0, pairs.count}, dim, rooms[input]);
    rows = {rooms[input].elements, static_cast<ptrdiff_t>(dim * sizeof(T))};
  });
  return DiagonalKernels<T>::direct({pairs.divergence, staged.p_form, staged.q_form,
                                     std::min(dim, kLargestKeyedDim), pairs.count == 1})(staged,
                                                                                         out);
}

template <class T>
bool staged_values(const Pairs& pairs, T* out) {
  const bool is_few = pairs.count <= kMostDirectPairs;
  if ((!is_few || pairs.p.mean.type != kTypeOf<T>) && are_all_plain<T>(pairs) &&
      pairs.p.form == pairs.common_form() && pairs.q.form == pairs.p.form) {
    const size_t least_rough = with_divergence(pairs.divergence, [&]<class D>(D) {
      return least_rough_length_of<D, T>(pairs.p.info().logarithmic);
    });
    if (pairs.dim() < std::min(least_rough, 6 * kLanes<T>)) return sum_terms(pairs, out);
  }
  return is_few && is_one_piece<T>(pairs, pairs.count) && values_of_copies(pairs, out);
}

template <class T>
bool staged_terms(const Pairs& pairs, const Sink& out) {
  const OneRun<T> run({0, pairs.count}, pairs.dim());
  Room<T> terms;
  // The output may be an input, which a doubt would need again.
  bool in_place = run.serves_in_place(out);
  repeat<kInputCount>([&](size_t input)
                          GAUSSKL_INLINE { in_place &= pairs.array(input).data != out.data; });
  if (!write_terms<T>(pairs, are_all_plain<T>(pairs),
                      in_place ? out.data : reinterpret_cast<std::byte*>(terms.elements)))
    return false;
  if (!in_place) run.write(terms, out);
  return true;
}

}  // namespace
}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gausskl::impl {

template <class T>
bool DiagonalKernels<T>::staged_values(const Pairs& pairs, T* out) {
  return GAUSSKL_DISPATCH(staged_values<T>)(pairs, out);
}

template <class T>
bool DiagonalKernels<T>::staged_terms(const Pairs& pairs, const Sink& out) {
  return GAUSSKL_DISPATCH(staged_terms<T>)(pairs, out);
}

template bool DiagonalKernels<float>::staged_values(const Pairs&, float*);
template bool DiagonalKernels<double>::staged_values(const Pairs&, double*);
template bool DiagonalKernels<float>::staged_terms(const Pairs&, const Sink&);
template bool DiagonalKernels<double>::staged_terms(const Pairs&, const Sink&);

}  // namespace gausskl::impl
#endif
