// Gradients for pairs with a full Gaussian on either side, in double. This file has the means'
// part, and runs the groups.
#include "core/isa.h"
#include "gradient/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gradient/full.cpp"
#include <hwy/foreach_target.h>

#include "divergence/divergences-inl.h"
#include "gradient/full_delivery-inl.h"
#include "gradient/full_formulas-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {
namespace {

template <class G>
class FullGradient {
 public:
  static size_t size(G g) {
    return 2 * Side::size(g) + SpreadFormulas<G>::size(g) + Terms<G>::size(g) + array_size(g) +
           2 * result_size(g);
  }

  FullGradient(const GradientJob& job, G g, Arena arena)
      : job_(job),
        g_(g),
        m_(g),
        p_(g, job.pairs.p, job.targets[kSpreadP], arena),
        q_(g, job.pairs.q, job.targets[kSpreadQ], arena),
        formulas_(g, arena),
        delta_(g, arena),
        scaled_delta_(arena.take(array_size(g))),
        result_(arena.take(result_size(g))),
        transposed_(arena.take(result_size(g))) {}

  void run(Range rows, Report& report) {
    each_group<G::kPairs>(
        rows, [](size_t) { return true; },
        [&](const Lanes& group)
            HWY_ATTR { run_group(group, group.rows[0] == rows.begin, report); });
  }

  // What the divergence policies are written in.
  HWY_NOINLINE void add_kl_gradient(Direction direction) {
    Side& first = direction == Direction::kForward ? p_ : q_;
    Side& second = direction == Direction::kForward ? q_ : p_;
    second.is_second = true;
    if (wants_means() || second.target.wanted()) pull_towards(second);
    if (!has_totals_)
      formulas_.add(first.operand, second.operand, first.wanted_total(), second.wanted_total());
  }

 private:
  using V = Vec<double>;
  using Lanes = Group<G::kPairs>;

  struct Side {
    static size_t size(G g) {
      return Operand<G>::size(g) + Total<G>::size(g) + 2 * Terms<G>::size(g);
    }

    Side(G g, const Batch& batch, const Target& for_spread, Arena& arena)
        : operand(g, batch, arena),
          total(g, arena),
          pull(g, arena),
          whitened(g, arena),
          target(for_spread) {}

    Total<G>* wanted_total() { return target.wanted() ? &total : nullptr; }

    Operand<G> operand;
    Total<G> total;     // the spread's gradient if the means were equal
    Terms<G> pull;      // P·Δ
    Terms<G> whitened;  // X·Δ, for a factor
    const Target& target;
    bool is_second = false;  // whether the divergence has a KL(·‖this)
  };

  static size_t result_size(G g) { return Matrices<G>(g).size() + G::N * G::N; }

  HWY_NOINLINE void run_group(const Lanes& group, bool is_first, Report& report) {
    const bool new_p = p_.operand.load(group, is_first);
    const bool new_q = q_.operand.load(group, is_first);
    const auto valid = report_invalid(p_.operand, q_.operand, group, report);
    if (is_first || !job_.upstream.is_fixed()) upstream_ = upstream_of(group);
    const Weights weights(upstream_, valid);
    has_totals_ = has_totals_ && !new_p && !new_q;
    // Padding needs no arithmetic, and an invalid matrix may have no factors.
    const bool counts = weights.any();
    if (counts) compute();
    deliver_means(group, weights, counts);
    for (Side* side : {&p_, &q_}) {
      if (side->target.wanted()) deliver_spread(*side, group, weights, counts);
    }
  }

  [[nodiscard]] HWY_INLINE V upstream_of(const Lanes& group) const {
    if constexpr (G::kAlongRows) {
      return splat<V>(job_.upstream.at(group.rows[0], 0));
    } else {
      alignas(kCacheLine) double weights[G::N];
      load_lanes(job_.upstream, group, 1, weights);
      return get<G>(weights);
    }
  }

  [[nodiscard]] bool wants_means() const {
    return job_.targets[kMeanP].wanted() || job_.targets[kMeanQ].wanted();
  }

  HWY_INLINE void compute() {
    each_chunk(g_, [&](size_t i) GAUSSKL_INLINE {
      delta_.set(i, wide_difference(p_.operand.mean(i), q_.operand.mean(i)));
    });
    if (!has_totals_) {
      for (Side* side : {&p_, &q_}) {
        if (side->target.wanted()) side->total.clear(!side->operand.is_diagonal());
      }
    }
    with_divergence(job_.pairs.divergence,
                    [&]<class Policy>(Policy) HWY_ATTR { Policy::gradient(*this); });
    has_totals_ = true;
  }

  HWY_NOINLINE void pull_towards(Side& side) {
    Operand<G>& operand = side.operand;
    const auto unit = [&](size_t i)
                          GAUSSKL_INLINE { return operand.unit_chunk(MatrixKind::kPrecision, i); };
    if (operand.is_diagonal()) {
      return each_chunk(g_, [&](size_t i) GAUSSKL_INLINE {
        const Term delta = delta_.chunk(i);
        side.pull.set(
            i, {delta.fraction / operand.scaled_variance(i), delta.exponent + unit(i) + unit(i)});
      });
    }
    // No finite difference is this small in any units.
    constexpr double kLeastShift = -4000;
    const V shift = largest_of(g_, kLeastShift, [&](size_t i) GAUSSKL_INLINE {
      return delta_.chunk(i).exponent + unit(i);
    });
    each_chunk(g_, [&](size_t i) GAUSSKL_INLINE {
      const Term delta = delta_.chunk(i);
      keep(scaled_delta_ + i * G::kPairs,
           times_power(delta.fraction, delta.exponent + unit(i) - shift));
      side.pull.set(i, {splat<V>(0), shift + unit(i)});
      side.whitened.set(i, {splat<V>(0), shift});
    });
    if (!operand.is_factor())
      return m_.apply(operand.symmetric(MatrixKind::kPrecision), scaled_delta_, side.pull.values());
    m_.apply(operand.whitener(), scaled_delta_, side.whitened.values());
    m_.apply(operand.precision_root(), side.whitened.values(), side.pull.values());
  }

  HWY_INLINE void hand_over(const Target& target, const Lanes& group, double* results) const {
    const bool in_double = job_.pairs.p.in_double;
    if constexpr (G::kAlongRows) {
      (in_double ? deliver_matrix<double> : deliver_matrix<float>)(g_, target, group, results);
    } else {
      (in_double ? deliver_lanes<double> : deliver_lanes<float>)(target, group, results);
    }
  }

  // Sets the first column of result_.
  template <class Value>
  HWY_INLINE void fill_column(Value value) const {
    m_.each_row([&](size_t i) GAUSSKL_INLINE { keep(m_.at(result_, i, 0), value(i)); });
  }

  HWY_NOINLINE void deliver_means(const Lanes& group, const Weights& weights, bool counts) const {
    for (const Input input : {kMeanP, kMeanQ}) {
      if (!job_.targets[input].wanted()) continue;
      const double sign = input == kMeanP ? 1 : -1;
      fill_column([&](size_t i) GAUSSKL_INLINE {
        if (!counts) return weights.blank();
        const Term sum = p_.is_second ? plus(no_term(), p_.pull.chunk(i) * sign) : no_term();
        return weights(sum, q_.is_second ? q_.pull.chunk(i) * sign : no_term());
      });
      hand_over(job_.targets[input], group, result_);
    }
  }

  HWY_NOINLINE void deliver_spread(const Side& side, const Lanes& group, const Weights& weights,
                                   bool counts) const {
    const Operand<G>& operand = side.operand;
    const Factor factor = operand.form().factor;
    if (!counts) {
      m_.fill(result_, [&](size_t, size_t) GAUSSKL_INLINE { return weights.blank(); });
    } else if (operand.is_diagonal()) {
      finish_diagonal(side, weights);
    } else if (factor == Factor::none) {
      const bool is_covariance = operand.kind() == MatrixKind::kCovariance;
      const Terms<G>& outer = is_covariance ? side.pull : delta_;
      finish_lower(side, is_covariance ? -0.5 : 0.5, outer, outer, weights,
                   [](Term term, size_t, size_t) GAUSSKL_INLINE { return term; });
      m_.mirror({result_});
    } else {
      finish_factor(side, weights);
    }
    // The caller's lines are this matrix's columns.
    hand_over(side.target, group,
              factor == Factor::lower ? m_.transpose({result_}, transposed_).data : result_);
  }

  // The means add −½·slope·Δ²/v.
  HWY_INLINE void finish_diagonal(const Side& side, const Weights& weights) const {
    fill_column([&](size_t i) GAUSSKL_INLINE {
      const Term sum = side.total.chunk(i, 0);
      if (!side.is_second) return weights(sum, no_term());
      const Term slope = side.operand.diagonal_spread(i).slope * -0.5;
      return weights(sum, slope * side.pull.chunk(i) * delta_.chunk(i));
    });
  }

  // The means add factor·left·rightᵀ.
  template <class Adjust>
  HWY_INLINE void finish_lower(const Side& side, double factor, const Terms<G>& left,
                               const Terms<G>& right, const Weights& weights, Adjust adjust) const {
    m_.each_lower([&](size_t i, size_t j) GAUSSKL_INLINE {
      const Term outer = side.is_second ? left.chunk(i) * factor * right.entry(j) : no_term();
      keep(m_.at(result_, i, j),
           weights(adjust(side.total.chunk(i, j), i, j), adjust(outer, i, j)));
    });
  }

  HWY_INLINE void finish_factor(const Side& side, const Weights& weights) const {
    m_.fill(result_, [&](size_t, size_t) GAUSSKL_INLINE { return weights.blank(); });
    finish_lower(side, -1, side.pull, side.whitened, weights,
                 [&](Term term, size_t i, size_t j) GAUSSKL_INLINE {
                   const V signed_as_given =
                       times_sign(term.fraction, entry_of<G>(side.operand.given(), j));
                   return Term{G::below_diagonal(signed_as_given, i + 1, j), term.exponent};
                 });
  }

  V upstream_{};
  const GradientJob& job_;
  G g_;
  Matrices<G> m_;
  Side p_;
  Side q_;
  SpreadFormulas<G> formulas_;
  Terms<G> delta_;  // Δ = mp − mq
  double* scaled_delta_;
  double* result_;
  double* transposed_;
  bool has_totals_ = false;  // they last while the spreads are shared
};

template <class G>
HWY_NOINLINE void run_in(G g, const GradientJob& job, Range rows, Report& report) {
  Buffer<double> memory;
  if (!memory.allocate(FullGradient<G>::size(g))) return report.merge(Report::out_of_memory());
  FullGradient<G>(job, g, Arena(memory.get())).run(rows, report);
}

// Up to here, loops would cost more than the arithmetic in them.
constexpr size_t kLargestUnrolled = 4;
// Past this, a matrix per lane no longer fits in L2.
constexpr size_t kLargestAcross = 24;

template <size_t kDim = 1>
void differentiate(const GradientJob& job, Range rows, Report& report) {
  const size_t dim = job.pairs.dim();
  if constexpr (kDim <= kLargestUnrolled) {
    if (dim != kDim) return differentiate<kDim + 1>(job, rows, report);
    run_in(AcrossLanes<Tag<double>, kDim>{dim}, job, rows, report);
  } else if (dim <= kLargestAcross) {
    run_in(AcrossLanes<Tag<double>>{dim}, job, rows, report);
  } else {
    run_in(AlongRows<double>{dim}, job, rows, report);
  }
}

}  // namespace
}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gausskl::impl {

template <class T>
void full_gradient(const GradientJob& job, Range rows, Report& report) {
  GAUSSKL_DISPATCH(differentiate<>)(job, rows, report);
}

template void full_gradient<float>(const GradientJob&, Range, Report&);
template void full_gradient<double>(const GradientJob&, Range, Report&);

}  // namespace gausskl::impl
#endif
