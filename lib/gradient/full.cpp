// Gradients for pairs with a full Gaussian on either side, in double, a group of pairs at a time.
#include "core/isa.h"
#include "core/large_buffer.h"
#include "gradient/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gradient/full.cpp"
#include <hwy/foreach_target.h>

#include "divergence/divergences-inl.h"
#include "gradient/full_formulas-inl.h"
#include "gradient/full_side-inl.h"
#include "gradient/small_factors-inl.h"
#include "gradient/streamed_factor-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {
namespace {

// Asks for the gradients of `count` pairs from `row`, and for the matrices of as many after them.
HWY_NOINLINE void fetch_matrices(const GradientJob& job, size_t row, size_t count, size_t end) {
  const auto fetch = [count](const auto& array, size_t first, size_t length) {
    constexpr size_t kMostBytes = size_t{1} << 15;
    const size_t bytes = count * length * bytes_of(array.type);
    if (bytes > kMostBytes || array.stride * count != bytes || !array.is_evenly_spaced()) return;
    const std::byte* start = array.row(first);
    for (size_t line = 0; line < bytes; line += kCacheLine) __builtin_prefetch(start + line, 0, 2);
  };
  for (const Input input : {kSpreadP, kSpreadQ}) {
    const Target& target = job.targets[input];
    const size_t length = job.pairs.side_of(input).spread_length();
    if (row + 2 * count <= end) fetch(job.pairs.array(input), row + count, length);
    if (target.wanted() && target.sums == nullptr) fetch(target.rows, row, length);
  }
}

template <class G>
class FullGradient {
 public:
  FullGradient(const GradientJob& job, G g, Arena& arena)
      : job_(job),
        g_(g),
        workspace_(g, arena),
        p_(g, job, kSpreadP, workspace_, arena),
        q_(g, job, kSpreadQ, workspace_, arena),
        formulas_(g, workspace_.scratch, arena) {}

  // Returns whether it met a weight that is not finite.
  bool run(Range rows, Report& report) {
    if constexpr (G::kFixed) {
      run_groups(rows, report);
    } else if constexpr (G::kAlongRows) {
      if (!run_shared(rows, report)) run_groups(rows, report);
    } else if (!run_shared(rows, report)) {
      SmallFactors::takes(job_.pairs) ? run_small_factors(rows, report) : run_groups(rows, report);
    }
    return doubts_weights_;
  }

  // What the divergence policies are written in.
  HWY_NOINLINE void add_kl_gradient(Direction direction) {
    SideGradient<G>& first = direction == Direction::kForward ? p_ : q_;
    SideGradient<G>& second = direction == Direction::kForward ? q_ : p_;
    if (job_.targets[kMeanP].wanted() || job_.targets[kMeanQ].wanted() || second.is_wanted())
      second.find_pull();
    if (!has_totals_) formulas_.add(first.operand, second.operand, first.total(), second.total());
  }

 private:
  using V = Vec<double>;
  using Lanes = Group<G::kPairs>;

  HWY_NOINLINE void run_groups(Range rows, Report& report) {
    each_group<G::kPairs>(
        rows, [](size_t) { return true; },
        [&](const Lanes& group) GAUSSKL_INLINE {
          load(group);
          fetch_next(group, rows.end);
          const Weights weights(upstream_, report_invalid(p_.operand, q_.operand, group, report));
          // Padding needs no arithmetic, and an invalid matrix may have no factors.
          if (weights.any()) compute();
          deliver_means(group, weights);
          if (q_.is_wanted()) q_.deliver(group, weights);
          if (p_.total() != nullptr) return p_.deliver(group, weights);
          if constexpr (G::kAlongRows) {
            if (!p_.is_wanted()) return;
            (job_.pairs.p.in_double ? stream_factor_gradient<double>
                                    : stream_factor_gradient<float>)(g_, p_.operand, q_.operand,
                                                                     job_.targets[kSpreadP],
                                                                     group.rows[0], weights,
                                                                     workspace_.scratch[0]);
          }
        });
  }

  // `left` has a bit for each row from `first` that a quicker tier has left.
  HWY_INLINE void run_left_over(uint64_t left, size_t first, Report& report) {
    for (; left != 0; left &= left + (left & -left)) {
      const size_t skipped = std::countr_zero(left);
      run_groups({first + skipped, first + skipped + std::countr_one(left >> skipped)}, report);
    }
  }

  HWY_NOINLINE void run_small_factors(Range rows, Report& report) {
    constexpr size_t N = kLanes<double>;
    SmallFactors factors;
    if (!factors.start(job_)) return report.merge(Report::out_of_memory());
    for (size_t first = rows.begin; first < rows.end; first += 64) {
      uint64_t left = 0;
      each_group<N>(
          {first, std::min(rows.end, first + 64)}, [](size_t) { return true; },
          [&](const Group<N>& group) GAUSSKL_INLINE {
            fetch_matrices(job_, group.rows[0], group.count, rows.end);
            left |= factors.run(group) << (group.rows[0] - first);
          });
      run_left_over(left, first, report);
    }
  }

  // Returns false, with nothing delivered, unless the spreads are shared, valid and of moderate
  // size.
  HWY_NOINLINE bool run_shared(Range rows, Report& report) {
    // Fewer pairs would not repay the copy of a matrix.
    constexpr size_t kFewestShared = 8;
    if (rows.size() < kFewestShared || !has_shared_spreads(job_)) return false;
    Lanes first{{}, 1, false};
    first.rows.fill(rows.begin);
    load(first);
    if (!p_.operand.has_valid_spreads() || !q_.operand.has_valid_spreads()) return false;
    compute();
    SharedMeans means;
    if (!means.start(job_)) return false;
    const std::array sides{&p_, &q_};
    for (size_t i = 0; i < sides.size(); ++i) {
      if (sides[i]->has_pull() && !means.add_side(i, sides[i]->operand)) return false;
    }
    for (size_t row = rows.begin; row < rows.end;) {
      const size_t end = std::min(rows.end, row + SharedMeans::kBlock);
      run_left_over(means.run({row, end}), row, report);
      row = end;
      if (row < rows.end && (row - rows.begin) % SharedMeans::kMostSummed != 0) continue;
      for (size_t i = 0; i < sides.size(); ++i) {
        if (sides[i]->is_wanted()) sides[i]->deliver_sum(means, i);
      }
      means.clear_sums();
    }
    return true;
  }

  HWY_NOINLINE void load(const Lanes& group) {
    const bool is_first = std::exchange(is_first_, false);
    const bool new_p = p_.operand.load(group, is_first);
    const bool new_q = q_.operand.load(group, is_first);
    has_totals_ = has_totals_ && !new_p && !new_q;
    if (is_first || !job_.upstream.is_fixed()) {
      upstream_ = upstream_of(group);
      doubts_weights_ |= !hn::AllTrue(Tag<double>(), hn::IsFinite(upstream_));
    }
  }

  // The arithmetic between one group and the next leaves the hardware no stream to follow.
  HWY_INLINE void fetch_next(const Lanes& group, size_t end) const {
    if (!G::kFixed && group.count == G::kPairs) fetch_matrices(job_, group.rows[0], G::kPairs, end);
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

  HWY_NOINLINE void compute() {
    each_chunk(g_, [&](size_t i) GAUSSKL_INLINE {
      workspace_.delta.set(i, wide_difference(p_.operand.mean(i), q_.operand.mean(i)));
    });
    for (SideGradient<G>* side : {&p_, &q_}) {
      if (!has_totals_ && side->total() != nullptr)
        side->total()->clear(!side->operand.is_diagonal());
    }
    with_divergence(job_.pairs.divergence,
                    [&]<class Policy>(Policy) HWY_ATTR { Policy::gradient(*this); });
    has_totals_ = true;
  }

  HWY_NOINLINE void deliver_means(const Lanes& group, const Weights& weights) const {
    const Matrices<G> m(g_);
    double* result = workspace_.scratch[0];
    for (const Input input : {kMeanP, kMeanQ}) {
      if (!job_.targets[input].wanted()) continue;
      const double sign = input == kMeanP ? 1 : -1;
      m.each_row([&](size_t i) GAUSSKL_INLINE {
        const Term sum = p_.has_pull() ? plus(no_term(), p_.pull(i) * sign) : no_term();
        keep(m.at(result, i, 0), weights(sum, q_.pull(i) * sign));
      });
      hand_over(g_, job_.targets[input], job_.pairs.p.in_double, group, result);
    }
  }

  V upstream_{};
  const GradientJob& job_;
  G g_;
  Workspace<G> workspace_;
  SideGradient<G> p_;
  SideGradient<G> q_;
  SpreadFormulas<G> formulas_;
  bool is_first_ = true;
  bool doubts_weights_ = false;
  bool has_totals_ = false;  // they last while the spreads are shared
};

template <class G>
HWY_NOINLINE bool run_in(G g, const GradientJob& job, Range rows, Report& report) {
  Arena measure(nullptr);
  const FullGradient<G> dry_run(job, g, measure);
  Buffer<double> memory;
  if (!allocate_large(memory, measure.used())) {
    report.merge(Report::out_of_memory());
    return false;
  }
  Arena arena(memory.get());
  return FullGradient<G>(job, g, arena).run(rows, report);
}

bool differentiate(const GradientJob& job, Range rows, Report& report) {
  // Past this, a call with few pairs wastes too much on idle lanes. The count must not decide,
  // since the geometries may round differently.
  constexpr size_t kLargestAcross = 32;
  const size_t dim = job.pairs.dim();
  if (dim > kLargestAcross) return run_in(AlongRows<double>{dim}, job, rows, report);
  return with_lanes<4>(dim, [&](auto g) HWY_ATTR { return run_in(g, job, rows, report); });
}

}  // namespace
}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gausskl::impl {

bool full_gradient(const GradientJob& job, Range rows, Report& report) {
  return GAUSSKL_DISPATCH(differentiate)(job, rows, report);
}

}  // namespace gausskl::impl
#endif
