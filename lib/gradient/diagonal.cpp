// Gradients of diagonal pairs: a small call in one run, and any other by tiles.
#include "core/isa.h"
#include "gradient/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gradient/diagonal.cpp"
#include <hwy/foreach_target.h>

#include "diagonal/one_run-inl.h"
#include "gradient/diagonal_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {
namespace {

// The cheap case of a small call. It returns false, with no sum changed, if a plan is needed.
template <class T>
HWY_NOINLINE bool in_one_run(const GradientJob& job, Range rows) {
  const Pairs& pairs = job.pairs;
  const size_t dim = pairs.dim();
  const int32_t form = pairs.common_form();
  bool skips_q = false;
  const auto kernel = with_loop_variant<T>(
      pairs, form, [&]<class D, class Form>(D, Form, auto standard, auto converts) GAUSSKL_INLINE {
        skips_q = standard;
        return &gradient_loop<D, Form, standard, converts, T>;
      });
  const OneRun<T> run(rows, dim);
  Room<T> inputs[kInputCount];
  Room<T> outputs[kInputCount];
  Room<T> weights;
  GradientRun at;
  at.length = run.length();
  std::array<bool, kInputCount> is_staged;
  repeat<kInputCount>([&](size_t i) GAUSSKL_INLINE {
    const Target& target = job.targets[i];
    if (i < kMeanQ || !skips_q) at.compared[i] = run.read(pairs.array(i), inputs[i]);
    const bool in_place = target.sums == nullptr && run.serves_in_place(target.rows);
    is_staged[i] = !in_place && target.wanted();
    at.out[i] =
        in_place ? run.first(target.rows) : reinterpret_cast<std::byte*>(outputs[i].elements);
  });
  // Each has its variances in one half, and its slopes in the other.
  Room<T> converted[2];
  constexpr size_t kHalf = kPieceSize<T> / 2;
  for (const Input input : {kSpreadP, kSpreadQ}) {
    at.slopes[input] = nullptr;
    if (HWY_LIKELY(!is_converted(pairs, input, form))) continue;
    if (at.length > kHalf) return false;
    T* room = converted[input / 2].elements;
    convert_runs(pairs.side_of(input).form,
                 {{Stream{at.compared[input], 0}}, nullptr, 1, at.length, 0}, 0, 1, room,
                 room + kHalf);
    at.compared[input] = reinterpret_cast<const std::byte*>(room);
    at.slopes[input] = reinterpret_cast<const std::byte*>(room + kHalf);
  }
  const Rows& upstream = job.upstream;
  if (job.per_term || dim == 1 || upstream.is_constant()) {
    at.weights = run.read(upstream, weights);
  } else if (upstream.type == kTypeOf<T> && upstream.is_evenly_spaced()) {
    spread_over_rows(upstream.row(rows.begin), upstream.stride, rows.size(), dim, weights.elements);
    at.weights = reinterpret_cast<const std::byte*>(weights.elements);
  } else {
    return false;
  }
  if (!kernel(at)) return false;
  repeat<kInputCount>([&](size_t i) GAUSSKL_INLINE {
    const Target& target = job.targets[i];
    if (HWY_LIKELY(!is_staged[i])) return;
    if (target.sums != nullptr) return add_rows(outputs[i].elements, rows.size(), dim, target.sums);
    run.write(outputs[i], target.rows);
  });
  return true;
}

template <class T>
HWY_NOINLINE bool by_tiles(const GradientJob& job, Range rows, Report& report) {
  Demand demand{.lanes = kLanes<T>,
                .length = job.pairs.dim(),
                .own_tiles = GradientTiles<T>::own_tiles(job),
                .tiles_per_conversion = 2,
                .for_values = false};
  demand.weight_is_of_q =
      with_divergence(job.pairs.divergence, []<class D>(D) { return D::kWeightIsOfQ; });
  std::array<const Sink*, kInputCount> outputs{};
  size_t wanted = 0;
  for (const Target& target : job.targets) {
    if (target.wanted() && target.sums == nullptr) outputs[wanted++] = &target.rows;
    demand.has_fixed_shape |= target.sums != nullptr;
  }
  bool odd_weight = false;
  const auto run = [&](Range part, bool by_columns) HWY_ATTR {
    demand.rows = part.size();
    demand.by_columns = by_columns;
    odd_weight |= GradientTiles<T>(job, demand).run(part, report);
  };
  // A sum's order follows the tiles, which therefore ignore the layout.
  if (demand.has_fixed_shape) {
    run(rows, false);
  } else {
    each_layout<T>(job.pairs, std::span(outputs).first(wanted), rows, run, &job.upstream);
  }
  return odd_weight;
}

template <class T>
bool diagonal_gradient(const GradientJob& job, Range rows, Report& report) {
  if (is_one_piece<T>(job.pairs, rows.size()) && in_one_run<T>(job, rows)) return false;
  return by_tiles<T>(job, rows, report);
}

}  // namespace

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gausskl::impl {

template <class T>
bool diagonal_gradient(const GradientJob& job, Range rows, Report& report) {
  return GAUSSKL_DISPATCH(diagonal_gradient<T>)(job, rows, report);
}

template bool diagonal_gradient<float>(const GradientJob&, Range, Report&);
template bool diagonal_gradient<double>(const GradientJob&, Range, Report&);

}  // namespace gausskl::impl
#endif
