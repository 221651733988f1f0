// Hessian-vector products of diagonal pairs: how the gradient changes along some tangents.
// docs/gradients.md has the formulas. The work is in double, whose range holds any product of
// moderate numbers, and the wide tier takes the other elements.
#include "core/isa.h"
#include "gradient/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gradient/hessian.cpp"
#include <hwy/foreach_target.h>

#include "diagonal/tiles-inl.h"
#include "diagonal/validity-inl.h"
#include "diagonal/wide_pair-inl.h"
#include "gradient/diagonal_steps-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {
namespace {

using V = Vec<double>;

// Sums a divergence's directions, in plain or wide numbers. Arrays have p's entry and then q's.
template <class Number>
struct Curvature {
  static HWY_INLINE Number number(V value) {
    if constexpr (std::is_same_v<Number, V>) {
      return value;
    } else {
      return widened(value);
    }
  }

  template <class Way>
  HWY_INLINE void add_kl_gradient(Way /*direction*/) {
    constexpr bool kForward = Way::value == Direction::kForward;
    constexpr size_t kTo = kForward ? 1 : 0;
    constexpr size_t kFrom = 1 - kTo;
    const auto add = [](Number& sum, Number term)
                         GAUSSKL_INLINE { sum = kForward ? term : sum + term; };
    const V one = splat<V>(1);
    const Number half = number(splat<V>(0.5));
    const Number minus = number(hn::Neg(one));
    const Number half_ratio = ratios[kFrom] * half;
    const Number pull = delta * precisions[kTo];
    // The bends join the ones first, since they cancel for some forms.
    const Number of_from =
        half_ratio * number(one + bends[kFrom]) + number(bends[kFrom] * splat<V>(-0.5));
    const Number of_to =
        (half_ratio + pull * delta * half) * number(one - bends[kTo]) + number(bends[kTo]) * half;
    add(for_mean, precisions[kTo] * delta_step + pull * log_steps[kTo] * minus);
    add(for_log_variance[kFrom], of_from * log_steps[kFrom] + half_ratio * log_steps[kTo] * minus);
    add(for_log_variance[kTo],
        of_to * log_steps[kTo] + (half_ratio * log_steps[kFrom] + pull * delta_step) * minus);
  }

  Number delta;
  Number delta_step;
  std::array<Number, 2> log_steps;  // of the variances
  std::array<Number, 2> ratios;     // to the other variance
  std::array<Number, 2> precisions;
  std::array<V, 2> bends;
  Number for_mean = delta;
  std::array<Number, 2> for_log_variance = ratios;
};

// A vector of each array of a tile.
struct Element {
  Elements<V> given;
  Elements<V> tangents;
  std::array<V, 2> bends;
  V weight;
};

template <class D>
HWY_NOINLINE void wide_product(const Pairs& pairs, const Element& in, Elements<V>& out) {
  WideSpread<V> p;
  WideSpread<V> q;
  wide_spread(pairs.p.form, in.given[kSpreadP], p);
  wide_spread(pairs.q.form, in.given[kSpreadQ], q);
  const Wide<V> one = widened(splat<V>(1));
  const Wide<V> ratio = VarianceRatio<V>(p, q).value;
  Curvature<Wide<V>> pair{
      wide_difference(in.given[kMeanP], in.given[kMeanQ]),
      wide_difference(in.tangents[kMeanP], in.tangents[kMeanQ]),
      {p.slope * widened(in.tangents[kSpreadP]), q.slope * widened(in.tangents[kSpreadQ])},
      {ratio, one / ratio},
      {one / p.variance(), one / q.variance()},
      in.bends};
  D::gradient(pair);
  const Wide<V> weight = widened(in.weight);
  out[kMeanP] = narrowed(pair.for_mean * weight);
  out[kSpreadP] = narrowed(pair.for_log_variance[0] * p.slope * weight);
  out[kSpreadQ] = narrowed(pair.for_log_variance[1] * q.slope * weight);
}

class HessianTiles {
 public:
  explicit HWY_INLINE HessianTiles(const GradientJob& job) : job_(job) {}

  // Returns whether it met a weight or tangent that is not finite.
  bool run(Range rows, Report& report) {
    const Pairs& pairs = job_.pairs;
    const size_t width = std::min(pairs.dim(), kTile);
    for (size_t row = rows.begin; row < rows.end; row += kTile / width) {
      const Range block{row, std::min(rows.end, row + kTile / width)};
      bool is_marked = false;
      for (size_t column = 0; column < pairs.dim(); column += width) {
        const Range part{column, std::min(pairs.dim(), column + width)};
        const size_t length = load(block, part);
        const bool is_tidy = with_divergence(pairs.divergence, [&]<class D>(D) HWY_ATTR {
          return pairs.p.in_double ? compute<D, true>(length) : compute<D, false>(length);
        });
        // A long row may turn out to be invalid in a later tile.
        if ((!is_tidy || width < pairs.dim()) && !std::exchange(is_marked, true)) {
          mark_pairs(pairs, block, {0, pairs.dim()}, row_marks_.elements);
          report_nan_rows(pairs, block, {0, pairs.dim()}, row_marks_.elements, report);
        }
        if (is_marked) spoil_invalid(block.size(), part.size());
        for (size_t i = 0; i < kInputCount; ++i) {
          if (job_.targets[i].wanted())
            deliver_tile(tangents_[i].elements, block, part, job_.targets[i]);
        }
      }
    }
    return odd_weight_;
  }

 private:
  static constexpr size_t N = kLanes<double>;
  static constexpr size_t kTile = 256;
  // The longest product, Δ²/vq·s·s·tangent·weight, then stays within 2^±940.
  static constexpr double kLargestVariance = 0x1p140;
  static constexpr double kLargestOther = 0x1p130;

  struct Tile {
    [[nodiscard]] HWY_INLINE V at(size_t i) const { return hn::Load(Tag<double>(), elements + i); }
    alignas(kCacheLine) double elements[kTile + N];
  };

  // Returns the number of elements, which it rounds up to whole vectors by repeating the first.
  HWY_NOINLINE size_t load(Range rows, Range columns) {
    const size_t count = rows.size() * columns.size();
    const auto pad = [count](Tile& tile) GAUSSKL_INLINE {
      hn::StoreU(splat<V>(tile.elements[0]), Tag<double>(), tile.elements + count);
    };
    const auto stage = [&](const Rows& array, Tile& tile) GAUSSKL_INLINE {
      stage_rows(array, rows, columns, tile.elements);
      pad(tile);
    };
    for (size_t i = 0; i < kInputCount; ++i) {
      stage(job_.pairs.array(i), given_[i]);
      stage((*job_.tangents)[i], tangents_[i]);
    }
    gausskl_strides repeated;
    stage(job_.per_term ? job_.upstream : along_rows(job_.upstream, repeated), weights_);
    const size_t length = round_up(count, N);
    for (const Input input : {kSpreadP, kSpreadQ}) {
      const int32_t form = job_.pairs.side_of(input).form;
      const Stream spreads{reinterpret_cast<const std::byte*>(given_[input].elements), 0};
      convert_runs(form, {{spreads}, nullptr, 1, length, 0}, 0, 1, variances_[input / 2].elements,
                   slopes_[input / 2].elements);
      with_form<V>(form, [&]<class Form>(Form) GAUSSKL_INLINE {
        for (size_t i = 0; i < length; i += N)
          put(bends_[input / 2].elements + i, Form::bend(given_[input].at(i)));
      });
    }
    return length;
  }

  // The results replace the tangents. Returns whether every element was moderate, and so valid.
  template <class D, bool kOfDoubles>
  HWY_NOINLINE bool compute(size_t length) {
    const Tag<double> d;
    bool is_tidy = true;
    for (size_t i = 0; i < length; i += N) {
      const V weight = weights_.at(i);
      const V of_p = variances_[0].at(i);
      const V of_q = variances_[1].at(i);
      const std::array precisions{splat<V>(1) / of_p, splat<V>(1) / of_q};
      Curvature<V> pair{given_[kMeanP].at(i) - given_[kMeanQ].at(i),
                        tangents_[kMeanP].at(i) - tangents_[kMeanQ].at(i),
                        {slopes_[0].at(i) * tangents_[kSpreadP].at(i),
                         slopes_[1].at(i) * tangents_[kSpreadQ].at(i)},
                        {of_p * precisions[1], of_q * precisions[0]},
                        precisions,
                        {bends_[0].at(i), bends_[1].at(i)}};
      D::gradient(pair);
      Elements<V> out{pair.for_mean * weight, pair.for_log_variance[0] * slopes_[0].at(i) * weight,
                      weight, pair.for_log_variance[1] * slopes_[1].at(i) * weight};
      auto moderate = hn::And(is_within(of_p, kLargestVariance), is_within(of_q, kLargestVariance));
      // Any finite float is moderate, and any other reaches a result.
      moderate = hn::And(moderate, hn::IsFinite(out[kMeanP] + out[kSpreadP] + out[kSpreadQ]));
      if constexpr (kOfDoubles) {
        const auto check = [&](auto... others) GAUSSKL_INLINE {
          ((moderate = hn::And(moderate, hn::Or(others == hn::Zero(d),
                                                is_within(hn::Abs(others), kLargestOther)))),
           ...);
        };
        check(pair.delta, pair.delta_step, tangents_[kSpreadP].at(i), tangents_[kSpreadQ].at(i),
              weight);
      }
      if (HWY_UNLIKELY(!hn::AllTrue(d, moderate))) {
        is_tidy = false;
        mend<D>(i, moderate, out);
      }
      out[kMeanQ] = hn::Neg(out[kMeanP]);
      repeat<kInputCount>([&](size_t input) GAUSSKL_INLINE { keep_result(input, i, out[input]); });
    }
    return is_tidy;
  }

  HWY_INLINE void keep_result(size_t input, size_t i, V result) {
    put(tangents_[input].elements + i, hn::IfThenZeroElse(weights_.at(i) == splat<V>(0), result));
  }

  HWY_NOINLINE void spoil_invalid(size_t rows, size_t columns) {
    spread_over_rows(reinterpret_cast<const std::byte*>(row_marks_.elements), sizeof(double), rows,
                     columns, marks_.elements);
    for (size_t i = 0; i < rows * columns; i += N) {
      const auto invalid = hn::IsNaN(marks_.at(i));
      for (size_t input = 0; input < kInputCount && !hn::AllFalse(Tag<double>(), invalid); ++input)
        keep_result(input, i, hn::IfThenElse(invalid, marks_.at(i), tangents_[input].at(i)));
    }
  }

  static HWY_INLINE MaskOf<V> is_within(V x, double largest) {
    return hn::And(x<splat<V>(largest), x> splat<V>(1 / largest));
  }

  template <class D>
  HWY_INLINE void mend(size_t i, MaskOf<V> moderate, Elements<V>& out) {
    Element in{out, out, {bends_[0].at(i), bends_[1].at(i)}, weights_.at(i)};
    auto finite = hn::IsFinite(in.weight);
    for (size_t input = 0; input < kInputCount; ++input) {
      in.given[input] = given_[input].at(i);
      in.tangents[input] = tangents_[input].at(i);
      finite = hn::And(finite, hn::IsFinite(in.tangents[input]));
    }
    odd_weight_ |= !hn::AllTrue(Tag<double>(), finite);
    // Padding is not worth the wide tier.
    const auto is_nan = hn::Or(hn::IsEitherNaN(in.given[kMeanP], in.given[kSpreadP]),
                               hn::IsEitherNaN(in.given[kMeanQ], in.given[kSpreadQ]));
    if (hn::AllTrue(Tag<double>(), hn::Or(moderate, is_nan))) return;
    Elements<V> wide;
    wide_product<D>(job_.pairs, in, wide);
    for (const Input input : {kMeanP, kSpreadP, kSpreadQ})
      out[input] = hn::IfThenElse(moderate, out[input], wide[input]);
  }

  std::array<Tile, kInputCount> given_;
  std::array<Tile, kInputCount> tangents_;
  std::array<Tile, 2> variances_;
  std::array<Tile, 2> slopes_;
  std::array<Tile, 2> bends_;
  Tile weights_;
  Tile marks_;  // of each element's pair
  Tile row_marks_;
  const GradientJob& job_;
  bool odd_weight_ = false;
};

bool hessian_product(const GradientJob& job, Range rows, Report& report) {
  return HessianTiles(job).run(rows, report);
}

}  // namespace
}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gausskl::impl {

bool diagonal_hessian_product(const GradientJob& job, Range rows, Report& report) {
  return GAUSSKL_DISPATCH(hessian_product)(job, rows, report);
}

}  // namespace gausskl::impl
#endif
