// The gradient for one side's spread: its total, and what the difference of the means adds to that.
#if defined(GAUSSKL_GRADIENT_FULL_SIDE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_GRADIENT_FULL_SIDE_INL_H
#undef GAUSSKL_GRADIENT_FULL_SIDE_INL_H
#else
#define GAUSSKL_GRADIENT_FULL_SIDE_INL_H
#endif

#include "gradient/full_delivery-inl.h"
#include "gradient/full_totals-inl.h"
#include "gradient/shared_means-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// Whether the pairs differ only in their means, as do their gradients but for sums.
inline bool has_shared_spreads(const GradientJob& job) {
  return std::ranges::all_of(std::array{kSpreadP, kSpreadQ}, [&](Input input) {
    const Target& target = job.targets[input];
    return job.pairs.array(input).is_fixed() && (!target.wanted() || target.sums != nullptr);
  });
}

// Whether a factor would serve for no more than its rows' sums of squares. A sum over pairs that
// share it is formed once instead.
inline bool may_stream(const GradientJob& job, Input spread) {
  return spread == kSpreadP && job.pairs.divergence == Divergence::kKl && !job.pairs.q.is_full() &&
         !(job.targets[kSpreadP].sums != nullptr && has_shared_spreads(job));
}

// What both sides use in turn.
template <class G>
struct Workspace {
  Workspace(G g, Arena& arena) : delta(g, arena), scaled_delta(arena.take(array_size(g))) {
    // Delivery may read a square of vectors past a matrix.
    for (double*& matrix : scratch) matrix = arena.take(Matrices<G>(g).size() + G::N * G::N);
  }

  Terms<G> delta;  // Δ = mp − mq
  double* scaled_delta;
  std::array<double*, 3> scratch{};
};

template <class G>
class SideGradient {
 public:
  using V = Vec<double>;
  using Lanes = Group<G::kPairs>;

  SideGradient(G g, const GradientJob& job, Input spread, const Workspace<G>& workspace,
               Arena& arena)
      : operand(g, job.pairs.side_of(spread), spread == kSpreadP ? job.pairs.q : job.pairs.p,
                may_stream(job, spread), arena),
        g_(g),
        m_(g),
        workspace_(workspace),
        target_(job.targets[spread]),
        total_(g, target_.wanted() ? arena.take(2 * m_.size()) : nullptr),
        pull_(g, arena),
        whitened_(g, arena) {
    if (!G::kFixed && target_.sums != nullptr && has_shared_spreads(job))
      sum_ = arena.take(2 * m_.size());
  }

  [[nodiscard]] bool is_wanted() const { return target_.wanted(); }
  // The gradient if the means were equal, or null if it is not wanted or not kept.
  Total<G>* total() { return is_wanted() && !operand.is_streamed() ? &total_ : nullptr; }

  // The chunk at row i of P·Δ, or 0 if the divergence has no KL(·‖this side).
  [[nodiscard]] HWY_INLINE Term pull(size_t i) const {
    return has_pull_ ? pull_.chunk(i) : no_term();
  }
  [[nodiscard]] bool has_pull() const { return has_pull_; }

  HWY_NOINLINE void find_pull() {
    has_pull_ = true;
    const Terms<G> delta = workspace_.delta;
    double* scaled = workspace_.scaled_delta;
    const auto whitened = [&](size_t i) GAUSSKL_INLINE {
      return Term{delta.chunk(i).fraction, delta.chunk(i).exponent + inverse_unit(i)};
    };
    if (operand.is_diagonal()) {
      return each_chunk(g_, [&](size_t i) GAUSSKL_INLINE {
        pull_.set(i, {whitened(i).fraction / operand.scaled_variance(i),
                      whitened(i).exponent + inverse_unit(i)});
      });
    }
    // No finite difference is this small in any units.
    constexpr double kLeastShift = -4000;
    const V shift =
        largest_of(g_, kLeastShift, [&](size_t i) GAUSSKL_INLINE { return whitened(i).exponent; });
    each_chunk(g_, [&](size_t i) GAUSSKL_INLINE {
      keep(scaled + i * G::kPairs, times_power(whitened(i).fraction, whitened(i).exponent - shift));
      pull_.set(i, {splat<V>(0), shift + inverse_unit(i)});
      whitened_.set(i, {splat<V>(0), shift});
    });
    if (!operand.is_factor())
      return m_.apply(operand.symmetric(MatrixKind::kPrecision), scaled, pull_.fractions());
    m_.apply(operand.whitener(), scaled, whitened_.fractions());
    m_.apply(operand.precision_root(), whitened_.fractions(), pull_.fractions());
  }

  HWY_INLINE void deliver(const Lanes& group, const Weights& weights) {
    finish(total_, has_pull_, group, weights);
  }

  // Delivers the sum over the pairs that `means` has taken, in which this side has that index.
  HWY_NOINLINE void deliver_sum(const SharedMeans& means, size_t index) {
    const Term weight = widened(splat<V>(means.weight()));
    const auto scaled = [&](size_t i, size_t j)
                            GAUSSKL_INLINE { return normalised(total_.chunk(i, j)) * weight; };
    const auto product = [&](size_t i, size_t j) GAUSSKL_INLINE {
      const double* chunk = means.sums(index, i, j);
      return Term{G::kAlongRows ? get<G>(chunk) : splat<V>(*chunk), splat<V>(0)};
    };
    Total<G> sum(g_, sum_);
    sum.clear(!operand.is_diagonal());
    if (operand.is_diagonal()) {
      sum.add_to_column([&](size_t i) GAUSSKL_INLINE { return scaled(i, 0); });
      if (has_pull_)
        sum.add_to_column([&](size_t i) GAUSSKL_INLINE {
          return normalised(product(i, 0)) * operand.diagonal_spread(i).slope;
        });
    } else {
      sum.add(scaled);
      if (has_pull_) sum.add(product);
    }
    finish(sum, false, {{}, 1, false}, Weights(splat<V>(1), hn::FirstN(Tag<double>(), G::N)));
  }

  Operand<G> operand;

 private:
  [[nodiscard]] HWY_INLINE Terms<G> terms_of(MeanVector which) const {
    return which == MeanVector::kDelta  ? workspace_.delta
           : which == MeanVector::kPull ? pull_
                                        : whitened_;
  }

  [[nodiscard]] HWY_INLINE V inverse_unit(size_t i) const {
    return operand.unit_chunk(MatrixKind::kPrecision, i);
  }

  HWY_NOINLINE void finish(const Total<G>& total, bool with_means, const Lanes& group,
                           const Weights& weights) const {
    double* result = workspace_.scratch[0];
    if (!weights.any()) {
      if (target_.sums != nullptr && hn::AllFalse(Tag<double>(), hn::IsNaN(weights.blank())))
        return;
      m_.fill(result, [&](size_t, size_t) GAUSSKL_INLINE { return weights.blank(); });
    } else if (operand.is_diagonal()) {
      finish_diagonal(total, with_means, weights, result);
    } else {
      finish_matrix(total, with_means, weights, result);
      // What the target takes are the columns of what is delivered.
      if (operand.is_factor() &&
          (operand.form().factor == Factor::lower) != takes_columns(target_)) {
        result = m_.transpose_lower({result}, workspace_.scratch[1], weights.blank()).data;
      } else if (operand.is_factor()) {
        m_.fill_above(result, weights.blank());
      }
    }
    hand_over(g_, target_, operand.batch().in_double, group, result);
  }

  HWY_INLINE void finish_matrix(const Total<G>& total, bool with_means, const Weights& weights,
                                double* result) const {
    const OuterProduct outer = outer_product_for(operand.form());
    const Terms<G> left = terms_of(outer.left);
    const Terms<G> right = terms_of(outer.right);
    const auto last = [&](size_t i, size_t j) GAUSSKL_INLINE {
      return with_means ? left.chunk(i) * outer.factor * right.entry(j) : no_term();
    };
    if (operand.is_symmetric()) {
      m_.fill_symmetric(result, [&](size_t i, size_t j) GAUSSKL_INLINE {
        return weights(total.chunk(i, j), last(i, j));
      });
      return;
    }
    m_.each_lower([&](size_t i, size_t j) GAUSSKL_INLINE {
      // A factor's column gets its given sign back.
      const V sign = hn::And(entry_of<G>(operand.given(), j), hn::SignBit(Tag<double>()));
      const auto as_given = [&](Term term) GAUSSKL_INLINE {
        return Term{G::below_diagonal(hn::Xor(term.fraction, sign), i + 1, j), term.exponent};
      };
      keep(m_.at(result, i, j), weights(as_given(total.chunk(i, j)), as_given(last(i, j))));
    });
  }

  // The means add −½·slope·Δ²/v.
  HWY_NOINLINE void finish_diagonal(const Total<G>& total, bool with_means, const Weights& weights,
                                    double* result) const {
    m_.each_row([&](size_t i) GAUSSKL_INLINE {
      const Term last = with_means ? operand.diagonal_spread(i).slope * -0.5 * pull_.chunk(i) *
                                         workspace_.delta.chunk(i)
                                   : no_term();
      keep(m_.at(result, i, 0), weights(total.chunk(i, 0), last));
    });
  }

  G g_;
  Matrices<G> m_;
  const Workspace<G>& workspace_;
  const Target& target_;
  Total<G> total_;
  Terms<G> pull_;
  Terms<G> whitened_;      // X·Δ, for a factor
  double* sum_ = nullptr;  // a Total's memory, for deliver_sum
  bool has_pull_ = false;
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
