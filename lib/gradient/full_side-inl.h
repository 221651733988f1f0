// The gradient for one side's spread: its total, and what the difference of the means adds to that.
#if defined(GAUSSKL_GRADIENT_FULL_SIDE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_GRADIENT_FULL_SIDE_INL_H
#undef GAUSSKL_GRADIENT_FULL_SIDE_INL_H
#else
#define GAUSSKL_GRADIENT_FULL_SIDE_INL_H
#endif

#include "gradient/full_delivery-inl.h"
#include "gradient/full_totals-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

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
                arena),
        g_(g),
        m_(g),
        workspace_(workspace),
        target_(job.targets[spread]),
        total_(g, target_.wanted() ? arena.take(2 * m_.size()) : nullptr),
        pull_(g, arena),
        whitened_(g, arena) {
    const bool is_shared = job.pairs.p.spread.is_fixed() && job.pairs.q.spread.is_fixed();
    if (kCanDefer && is_shared && target_.sums != nullptr && !operand.is_diagonal())
      deferred_ = arena.take(2 * m_.size());
  }

  [[nodiscard]] bool is_wanted() const { return target_.wanted(); }
  // The gradient if the means were equal, or null if it is not wanted.
  Total<G>* total() { return is_wanted() ? &total_ : nullptr; }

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

  // Gives the group's gradients to the target, now or by `flush`.
  HWY_INLINE void deliver(const Lanes& group, const Weights& weights) {
    if constexpr (kCanDefer) {
      if (deferred_ != nullptr && defer(group, weights)) return;
    }
    finish(total_, has_pull_, group, weights);
  }

  // With shared matrices, the pairs enter a sum only through Σw and Σw·left·rightᵀ.
  void flush() {
    if constexpr (kCanDefer) {
      if (deferred_count_ == 0) return;
      Matrix product;
      if (has_pull_)
        product = m_.multiply_columns(deferred_count_, {lefts()}, {rights()}, workspace_.scratch[0],
                                      Part::kLower);
      Total<G> sum(g_, deferred_);
      sum.clear(true);
      const Term weight = widened(deferred_weight_);
      sum.add([&](size_t i, size_t j)
                  GAUSSKL_INLINE { return normalised(total_.chunk(i, j)) * weight; });
      if (has_pull_)
        sum.add([&](size_t i, size_t j)
                    GAUSSKL_INLINE { return Term{m_.chunk(product, i, j), splat<V>(0)}; });
      finish(sum, false, {{}, G::kPairs, true},
             Weights(splat<V>(1), hn::FirstN(Tag<double>(), G::N)));
      deferred_count_ = 0;
      deferred_weight_ = splat<V>(0);
    }
  }

  Operand<G> operand;

 private:
  static constexpr bool kCanDefer = !G::kFixed;

  // The means add factor·left·rightᵀ to a matrix's gradient.
  struct Outer {
    double factor;
    Terms<G> left;
    Terms<G> right;
  };
  [[nodiscard]] HWY_INLINE Outer outer() const {
    if (operand.is_factor()) return {-1, pull_, whitened_};
    if (operand.kind() == MatrixKind::kCovariance) return {-0.5, pull_, pull_};
    return {0.5, workspace_.delta, workspace_.delta};
  }

  [[nodiscard]] HWY_INLINE V inverse_unit(size_t i) const {
    return operand.unit_chunk(MatrixKind::kPrecision, i);
  }
  [[nodiscard]] double* lefts() const { return deferred_; }
  [[nodiscard]] double* rights() const { return deferred_ + m_.size(); }

  // Makes the group the next column of lefts and rights. Returns false if it has NaN to give, or
  // numbers whose products need their exponents.
  HWY_NOINLINE bool defer(const Lanes& group, const Weights& weights) {
    const Tag<double> d;
    if (!hn::AllFalse(d, hn::IsNaN(weights.blank()))) return false;
    if (!weights.any()) return true;
    const V weight =
        hn::IfThenElseZero(hn::FirstN(d, G::kAlongRows ? G::N : group.count), weights.of_valid());
    auto moderate = hn::FirstN(d, G::N);
    const auto plain = [&](Term term, size_t i) GAUSSKL_INLINE {
      const V fraction = without_padding(
          g_, i, hn::IfThenZeroElse(weight == splat<V>(0), term.fraction), splat<V>(0));
      const auto in_range =
          hn::And(hn::Abs(term.exponent) < splat<V>(200), hn::Abs(fraction) < splat<V>(0x1p100));
      moderate = hn::And(moderate, hn::Or(fraction == splat<V>(0), in_range));
      return times_power(fraction, hn::IfThenElseZero(in_range, term.exponent));
    };
    const Outer part = outer();
    const V scale = plain(widened(weight), 0) * splat<V>(part.factor);
    for (size_t i = 0; has_pull_ && i < g_.dim(); i += G::kChunkRows) {
      keep(m_.at(lefts(), i, deferred_count_), plain(part.left.chunk(i), i) * scale);
      keep(m_.at(rights(), i, deferred_count_), plain(part.right.chunk(i), i));
    }
    if (!hn::AllTrue(d, moderate)) return false;
    deferred_weight_ += weight;
    if (++deferred_count_ == g_.dim()) flush();
    return true;
  }

  HWY_NOINLINE void finish(const Total<G>& total, bool with_means, const Lanes& group,
                           const Weights& weights) const {
    double* result = workspace_.scratch[0];
    if (operand.is_factor() || !weights.any())
      m_.fill(result, [&](size_t, size_t) GAUSSKL_INLINE { return weights.blank(); });
    if (weights.any()) {
      operand.is_diagonal() ? finish_diagonal(weights, result)
                            : finish_matrix(total, with_means, weights, result);
    }
    // The caller's lines are the columns of what is delivered.
    if (operand.form().factor == Factor::lower)
      result = m_.transpose({result}, workspace_.scratch[1]).data;
    hand_over(g_, target_, operand.batch().in_double, group, result);
  }

  HWY_INLINE void finish_matrix(const Total<G>& total, bool with_means, const Weights& weights,
                                double* result) const {
    const Outer part = outer();
    const auto last = [&](size_t i, size_t j) GAUSSKL_INLINE {
      return with_means ? part.left.chunk(i) * part.factor * part.right.entry(j) : no_term();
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
  HWY_NOINLINE void finish_diagonal(const Weights& weights, double* result) const {
    m_.each_row([&](size_t i) GAUSSKL_INLINE {
      const Term last = has_pull_ ? operand.diagonal_spread(i).slope * -0.5 * pull_.chunk(i) *
                                        workspace_.delta.chunk(i)
                                  : no_term();
      keep(m_.at(result, i, 0), weights(total_.chunk(i, 0), last));
    });
  }

  V deferred_weight_ = splat<V>(0);
  G g_;
  Matrices<G> m_;
  const Workspace<G>& workspace_;
  const Target& target_;
  Total<G> total_;
  Terms<G> pull_;
  Terms<G> whitened_;  // X·Δ, for a factor
  double* deferred_ = nullptr;
  size_t deferred_count_ = 0;
  bool has_pull_ = false;
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
