// With r = vp/vq and Δ = mp − mq, a term's derivatives are
//
//     ∂/∂mp = Δ/vq = −∂/∂mq      ∂/∂ln vp = ½·(r − 1)      ∂/∂ln vq = −½·(r − 1 + Δ²/vq)
//
// and each form's policy gives r − 1 without cancellation.
#include "core/isa.h"
#include "diagonal/careful.h"
#include "gradient/careful.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gradient/diagonal.cpp"
#include <hwy/foreach_target.h>

#include "diagonal/forms-inl.h"
#include "math/staging-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {
namespace {

template <class T>
struct Arrays {
  std::array<const T*, kInputCount> in;
  const T* upstream;
  std::array<T*, kInputCount> out;
};

// Runs over whole vectors. Where an element is doubted, its gradient for mean_p is NaN, and the
// result is false. With kStandard, q is the standard normal, and is neither read nor written.
template <class T, class Form, bool kStandard>
HWY_NOINLINE bool gradient_loop(const Arrays<T> arrays, size_t count) {
  using V = Vec<T>;
  const Tag<T> d;
  auto any_doubt = splat<Bits<V>>(0);
  for (size_t i = 0; i < count; i += kLanes<T>) {
    const auto input = [&](Input which) GAUSSKL_INLINE {
      return in_register(hn::LoadU(d, arrays.in[which] + i));
    };
    auto doubt = splat<Bits<V>>(0);
    const V p = input(kSpreadP);
    const V q = kStandard ? splat<V>(Form::kUnit) : input(kSpreadQ);
    const V delta = kStandard ? input(kMeanP) : input(kMeanP) - input(kMeanQ);
    const V upstream = hn::LoadU(d, arrays.upstream + i);
    const V half_pull = delta * (kStandard ? splat<V>(0.5) : Form::weight(q, doubt));
    const V excess = Form::half_excess(p, q, doubt);
    const V mean = (half_pull + half_pull) * upstream;
    const V spread_p = excess * Form::slope(p) * upstream;
    const V spread_q = hn::NegMulSub(half_pull, delta, excess) * Form::slope(q) * upstream;
    check_finite(kStandard ? mean + spread_p : mean + spread_p + spread_q, doubt);
    any_doubt = hn::Or(any_doubt, doubt);
    hn::StoreU(nan_where_doubted(mean, doubt, Form::kDoubt), d, arrays.out[kMeanP] + i);
    hn::StoreU(spread_p, d, arrays.out[kSpreadP] + i);
    if constexpr (kStandard) continue;
    hn::StoreU(hn::Neg(mean), d, arrays.out[kMeanQ] + i);
    hn::StoreU(spread_q, d, arrays.out[kSpreadQ] + i);
  }
  return hn::AllTrue(d, trusted<V>(any_doubt, Form::kDoubt));
}

// Turns gradients for variances into those for the spreads that the variances came from.
template <class T>
HWY_NOINLINE void chain_from_variance(int32_t form, const T* spreads, const T* variances,
                                      size_t count, T* gradients) {
  const Tag<T> d;
  with_form<Vec<T>>(form, [&]<class Form>(Form) GAUSSKL_INLINE {
    for (size_t i = 0; i < count; i += kLanes<T>) {
      const auto for_log_variance = hn::LoadU(d, gradients + i) * hn::LoadU(d, variances + i);
      hn::StoreU(for_log_variance * Form::slope(hn::LoadU(d, spreads + i)), d, gradients + i);
    }
  });
}

template <class T>
class GradientTiles {
 public:
  explicit GradientTiles(const GradientJob& job)
      : job_(job),
        inputs_{&job.pairs.p.mean, &job.pairs.p.spread, &job.pairs.q.mean, &job.pairs.q.spread},
        form_(job.pairs.common_form()),
        loop_(with_paired_form<Vec<T>>(form_, [&]<class Form>(Form) {
          return job.pairs.q.is_standard ? &gradient_loop<T, Form, true>
                                         : &gradient_loop<T, Form, false>;
        })) {}

  void run(Range rows, Report& report) {
    const size_t dim = job_.pairs.dim();
    size_t step = std::max<size_t>(1, kTile / dim);
    if (step > N) step -= step % N;
    for (size_t row = rows.begin; row < rows.end; row += step) {
      const Range tile{row, std::min(rows.end, row + step)};
      bool valid = true;
      for (size_t column = 0; column < dim; column += kTile) {
        valid &= compute(tile, {column, std::min(dim, column + kTile)},
                         row > rows.begin && dim <= kTile);
      }
      for (size_t i = tile.begin; !valid && i < tile.end; ++i) {
        const Fault fault = diagnose(job_.pairs, i);
        if (!fault) continue;
        report.add_invalid(i, fault);
        for (const Target& target : job_.targets) target.make_nan<T>(i);
      }
    }
  }

 private:
  static constexpr size_t N = kLanes<T>;
  static constexpr size_t kTile = 4096 / sizeof(T);
  using Tile = T[kTile + N];

  // With `fixed_are_staged`, the tiles still hold the rows that every pair shares.
  bool compute(Range rows, Range columns, bool fixed_are_staged) {
    const size_t count = rows.size() * columns.size();
    const auto packed = static_cast<ptrdiff_t>(columns.size() * sizeof(T));
    const auto in_place = [&](ptrdiff_t stride) {
      return count % N == 0 && (stride == packed || rows.size() == 1);
    };
    const auto source = [&](const Rows& input, T* tile) HWY_ATTR -> const T* {
      if (!input.is_fixed() && input.type == kTypeOf<T> && input.is_evenly_spaced() &&
          !input.scattered && in_place(input.stride)) {
        return reinterpret_cast<const T*>(input.row(rows.begin)) + columns.begin;
      }
      if (!(fixed_are_staged && input.is_fixed())) {
        stage_rows(input, rows, columns, tile);
        hn::StoreU(splat<Vec<T>>(1), Tag<T>(), tile + count);
      }
      return tile;
    };
    Arrays<T> arrays;
    for (size_t i = 0; i < kInputCount; ++i) {
      arrays.in[i] = source(*inputs_[i], staged_[i]);
      const Target& target = job_.targets[i];
      const bool direct = target.wanted() && target.sums == nullptr && !target.rows.scattered &&
                          !target.rows.grouped && in_place(target.rows.stride);
      arrays.out[i] =
          direct ? reinterpret_cast<T*>(target.rows.row(rows.begin)) + columns.begin : results_[i];
    }
    const bool weight_per_element =
        job_.per_term || job_.pairs.dim() == 1 || job_.upstream.is_constant();
    arrays.upstream = weight_per_element ? source(job_.upstream, upstream_)
                                         : spread_upstream(rows, columns.size());

    const Arrays<T> given = arrays;
    const auto each_converted = [&](auto body) {
      if (job_.pairs.p.form != form_) body(job_.pairs.p.form, kSpreadP, variances_[0]);
      if (job_.pairs.q.form != form_) body(job_.pairs.q.form, kSpreadQ, variances_[1]);
    };
    each_converted([&](int32_t form, Input which, T* variances) {
      std::memcpy(variances, given.in[which], round_up(count, N) * sizeof(T));
      to_variances(form, variances, count);
      arrays.in[which] = variances;
    });
    const bool sure = loop_(arrays, count);
    each_converted([&](int32_t form, Input which, T* variances) {
      chain_from_variance(form, given.in[which], variances, count, arrays.out[which]);
    });
    const bool valid = sure || repair(rows, columns, arrays);
    for (size_t i = 0; i < kInputCount; ++i) {
      if (job_.targets[i].wanted() && arrays.out[i] == results_[i])
        deliver(job_.targets[i], rows, columns, results_[i]);
    }
    return valid;
  }

  // Gives each element its pair's weight.
  const T* spread_upstream(Range rows, size_t length) {
    T* weights = results_[0];
    stage_rows(job_.upstream, rows, {0, 1}, weights);
    for (size_t row = 0; row < rows.size(); ++row) {
      const auto weight = hn::Set(Tag<T>(), weights[row]);
      for (size_t i = 0; i < length; i += N)
        hn::StoreU(weight, Tag<T>(), upstream_ + row * length + i);
    }
    return upstream_;
  }

  HWY_NOINLINE bool repair(Range rows, Range columns, const Arrays<T>& arrays) const {
    bool valid = true;
    for (size_t i = 0; i < rows.size() * columns.size(); ++i) {
      if (!std::isnan(read<T>(arrays.out[kMeanP], i))) continue;
      std::array<long double, kInputCount> exact{};
      valid &= careful_gradient(job_, rows.begin + i / columns.size(),
                                columns.begin + i % columns.size(), exact);
      for (size_t input = 0; input < kInputCount; ++input)
        write(static_cast<T>(exact[input]), arrays.out[input], i);
    }
    return valid;
  }

  static void deliver(const Target& target, Range rows, Range columns, T* tile) {
    const size_t length = columns.size();
    if (target.sums == nullptr) {
      unstage_rows(tile, rows, columns, target.rows);
      return;
    }
    // Folding the rows in half keeps both the vectors full and the rounding small.
    for (size_t left = rows.size(); left > 1; left -= left / 2) {
      const T* HWY_RESTRICT upper = tile + (left - left / 2) * length;
      for (size_t i = 0; i < left / 2 * length; ++i) tile[i] += upper[i];
    }
    for (size_t i = 0; i < length; ++i) target.sums[columns.begin + i].add(tile[i]);
  }

  const GradientJob& job_;
  std::array<const Rows*, kInputCount> inputs_;
  int32_t form_;
  bool (*loop_)(Arrays<T>, size_t);
  alignas(kCacheLine) Tile staged_[kInputCount];
  alignas(kCacheLine) Tile results_[kInputCount];
  alignas(kCacheLine) Tile variances_[2];
  alignas(kCacheLine) Tile upstream_;
};

template <class T>
void diagonal_gradient(const GradientJob& job, Range rows, Report& report) {
  GradientTiles<T>(job).run(rows, report);
}

}  // namespace
}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gausskl::impl {

template <class T>
void diagonal_gradient(const GradientJob& job, Range rows, Report& report) {
  GAUSSKL_DISPATCH(diagonal_gradient<T>)(job, rows, report);
}

template void diagonal_gradient<float>(const GradientJob&, Range, Report&);
template void diagonal_gradient<double>(const GradientJob&, Range, Report&);

}  // namespace gausskl::impl
#endif
