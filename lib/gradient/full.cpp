// With P = S⁻¹, Δ = mp − mq, y = Pq·Δ and T = Pq·(Sp − Sq), in double:
//
//     ∂/∂mp = y = −∂/∂mq      ∂/∂Sp = ½·T·Pp      ∂/∂Sq = −½·(T·Pq + y·yᵀ)
//
// Where the forms are the same, Sp − Sq comes from the difference of the given matrices, so nothing
// cancels near p = q.
#include <utility>

#include "core/isa.h"
#include "diagonal/careful.h"
#include "full/kernels.h"
#include "gradient/careful.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gradient/full.cpp"
#include <hwy/foreach_target.h>

#include "full/forms-inl.h"
#include "full/load-inl.h"
#include "gradient/matrices-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {
namespace {

constexpr bool is_factor(int32_t form) { return form >= GAUSSKL_CHOLESKY; }

template <class G, class Out>
class FullGradient {
 public:
  FullGradient(const GradientJob& job, G g) : job_(job), g_(g), m_(g.dim()) {}

  // Returns false if memory runs out.
  [[nodiscard]] bool run(Range rows) {
    const std::array matrices{&p_.given,      &p_.covariance, &p_.precision, &q_.given,
                              &q_.covariance, &q_.precision,  &difference_,  &pulled_,
                              &result_,       &scratch_};
    const size_t vector = round_up(g_.dim() * G::kPairs, G::N);
    const size_t size = g_.side_size() + matrices.size() * m_.size() + 2 * vector;
    if (!memory_.allocate(size)) return false;
    // The padding of the rows takes part in the products.
    std::fill_n(memory_.get(), size, 0);
    side_ = memory_.get();
    double* next = side_ + g_.side_size();
    for (double** matrix : matrices) *matrix = std::exchange(next, next + m_.size());
    delta_ = next;
    pull_ = next + vector;

    each_group<G::kPairs>(
        rows, [](size_t) { return true; },
        [&](const Group<G::kPairs>& group) HWY_ATTR {
          const bool first = group.rows[0] == rows.begin;
          if (first || !job_.pairs.p.spread.is_fixed()) expand(job_.pairs.p, group, p_);
          if (first || !job_.pairs.q.spread.is_fixed()) expand(job_.pairs.q, group, q_);
          compute(group);
        });
    return true;
  }

 private:
  using V = Vec<double>;
  using Lanes = Group<G::kPairs>;

  struct Expanded {
    double* given;  // symmetric, or the upper factor U = Lᵀ
    double* covariance;
    double* precision;
  };

  [[nodiscard]] HWY_INLINE V triangle(Triangle which, size_t i, size_t k) const {
    return G::entry(g_.at(side_, which, i, k));
  }
  [[nodiscard]] HWY_INLINE V array(SideArray which, size_t i) const {
    return G::entry(g_.at(side_, which, i));
  }
  static HWY_INLINE V element(const double* vector, size_t i) {
    return G::entry(vector + i * G::kPairs);
  }

  // out = Uᵀ·diag(weights)·U, for a unit triangle whose other entries are entry(i, j).
  template <class Entry>
  HWY_INLINE void weighted_square(SideArray weights, Entry entry, double* out) const {
    m_.fill(scratch_,
            [&](size_t i, size_t j) GAUSSKL_INLINE { return i == j ? splat<V>(1) : entry(i, j); });
    m_.fill(result_, [&](size_t i, size_t j)
                         GAUSSKL_INLINE { return m_(scratch_, i, j) * array(weights, i); });
    m_.multiply(scratch_, result_, out, true);
  }

  HWY_NOINLINE void expand(const Batch& batch, const Lanes& group, const Expanded& out) const {
    if (!batch.is_full()) return expand_diagonal(batch, group, out);
    const V zero = splat<V>(0);
    load_spread(g_, side_, batch, group);
    const Triangle held = batch.form == GAUSSKL_UPPER_CHOLESKY ? kInverse : kLower;
    m_.fill(out.given, [&](size_t i, size_t j) GAUSSKL_INLINE {
      if (i == j) return array(kDiagonal, i);
      return i < j ? triangle(held, j, i) : is_factor(batch.form) ? zero : triangle(held, i, j);
    });
    prepare(g_, side_, batch.form);
    if (batch.form == GAUSSKL_PRECISION_MATRIX) {
      std::copy_n(out.given, m_.size(), out.precision);
      return weighted_square(
          kPivot,
          [&](size_t i, size_t j) GAUSSKL_INLINE { return i < j ? triangle(kLower, j, i) : zero; },
          out.covariance);
    }
    weighted_square(
        kReciprocal,
        [&](size_t i, size_t j)
            GAUSSKL_INLINE { return i > j ? hn::Neg(triangle(kInverse, i, j)) : zero; },
        out.precision);
    if (!is_factor(batch.form)) {
      std::copy_n(out.given, m_.size(), out.covariance);
    } else if (batch.form != job_.pairs.p.form || batch.form != job_.pairs.q.form) {
      m_.multiply(out.given, out.given, out.covariance, true);
    }
  }

  // Only the diagonals are written, and the rest stays zero.
  void expand_diagonal(const Batch& batch, const Lanes& group, const Expanded& out) const {
    load_spread(g_, side_, batch, group);
    prepare(g_, side_, batch.form);
    for (size_t i = 0; i < g_.dim(); ++i) {
      for (size_t lane = 0; lane < G::kPairs; ++lane) {
        double variance = g_.at(side_, kPivot, i)[lane];
        if (std::isnan(variance))
          variance = std::exp(log_variance_of(batch.form, batch.spread.at(group.rows[lane], i)));
        m_.at(out.covariance, i, i)[lane] = variance;
        m_.at(out.precision, i, i)[lane] = 1 / variance;
      }
    }
  }

  void subtract_covariances() const {
    const int32_t form = job_.pairs.p.form;
    const auto subtract = [&](double* a, double* b, double* out) HWY_ATTR {
      for (size_t i = 0; i < m_.size(); i += G::N) put(out + i, get<G>(a + i) - get<G>(b + i));
    };
    if (form != job_.pairs.q.form || form == GAUSSKL_COVARIANCE)
      return subtract(p_.covariance, q_.covariance, difference_);
    if (form == GAUSSKL_PRECISION_MATRIX) {
      subtract(q_.given, p_.given, result_);
      m_.multiply(p_.covariance, result_, scratch_);
      return m_.multiply(scratch_, q_.covariance, difference_);
    }
    // Twice the difference is the symmetric part of 2·(Up − Uq)ᵀ·(Up + Uq).
    subtract(p_.given, q_.given, result_);
    m_.fill(pulled_, [&](size_t i, size_t j)
                         GAUSSKL_INLINE { return m_(p_.given, i, j) + m_(q_.given, i, j); });
    m_.multiply(result_, pulled_, scratch_, true);
    m_.fill(difference_, [&](size_t i, size_t j) GAUSSKL_INLINE {
      return (m_(scratch_, i, j) + m_(scratch_, j, i)) * splat<V>(0.5);
    });
  }

  HWY_NOINLINE void compute(const Lanes& group) {
    const size_t dim = g_.dim();
    const Pairs& pairs = job_.pairs;
    for (size_t lane = 0; lane < group.count; ++lane)
      weights_[lane] = job_.upstream.at(group.rows[lane], 0);
    load_array(g_, side_, kMean, pairs.p.mean, group);
    load_array(g_, side_, kRowTotal, pairs.q.mean, group);
    for (size_t i = 0; i < dim; ++i)
      G::set_entry(delta_ + i * G::kPairs, array(kMean, i) - array(kRowTotal, i));
    for (size_t i = 0; i < dim; ++i) {
      V sum = splat<V>(0);
      for (size_t k = 0; k < dim; ++k)
        sum = hn::MulAdd(m_(q_.precision, i, k), element(delta_, k), sum);
      G::set_entry(pull_ + i * G::kPairs, sum);
    }
    deliver(kMeanP, group, 1,
            [&](size_t, size_t j, size_t lane) { return pull_[j * G::kPairs + lane]; });
    deliver(kMeanQ, group, 1,
            [&](size_t, size_t j, size_t lane) { return -pull_[j * G::kPairs + lane]; });
    if (!job_.targets[kSpreadP].wanted() && !job_.targets[kSpreadQ].wanted()) return;

    subtract_covariances();
    m_.multiply(q_.precision, difference_, pulled_);
    if (job_.targets[kSpreadP].wanted()) {
      // For a precision matrix, ∂/∂P = −S·(∂/∂S)·S, in which factors cancel on both sides.
      const bool precision = pairs.p.form == GAUSSKL_PRECISION_MATRIX;
      precision ? m_.multiply(p_.covariance, pulled_, result_)
                : m_.multiply(pulled_, p_.precision, result_);
      deliver_spread(kSpreadP, pairs.p, p_, group, precision ? -0.5 : 0.5);
    }
    if (job_.targets[kSpreadQ].wanted()) {
      const bool precision = pairs.q.form == GAUSSKL_PRECISION_MATRIX;
      if (!precision) m_.multiply(pulled_, q_.precision, difference_);
      const double* outer = precision ? delta_ : pull_;
      m_.fill(result_, [&](size_t i, size_t j) GAUSSKL_INLINE {
        return hn::MulAdd(element(outer, i), element(outer, j), m_(difference_, i, j));
      });
      deliver_spread(kSpreadQ, pairs.q, q_, group, precision ? 0.5 : -0.5);
    }
  }

  // scale·result_ is the gradient for the covariance, or for a precision matrix as given.
  void deliver_spread(Input input, const Batch& batch, const Expanded& side, const Lanes& group,
                      double scale) const {
    const size_t dim = g_.dim();
    if (!batch.is_full()) {
      return deliver(input, group, 1, [&](size_t, size_t j, size_t lane) {
        const auto slope = static_cast<double>(
            log_variance_slope(batch.form, batch.spread.at(group.rows[lane], j)));
        return scale * m_.at(result_, j, j)[lane] * m_.at(side.covariance, j, j)[lane] * slope;
      });
    }
    if (!is_factor(batch.form)) {
      return deliver(input, group, dim, [&](size_t i, size_t j, size_t lane) {
        return scale * m_.at(result_, std::max(i, j), std::min(i, j))[lane];
      });
    }
    // ∂/∂U is the upper triangle of 2·U·(∂/∂S).
    m_.multiply(side.given, result_, scratch_);
    const bool lower = batch.form == GAUSSKL_CHOLESKY;
    deliver(input, group, dim, [&](size_t i, size_t j, size_t lane) {
      if (lower) std::swap(i, j);
      return i <= j ? 2 * scale * m_.at(scratch_, i, j)[lane] : 0;
    });
  }

  // Gives each pair's `rows` × dim values to the target.
  template <class Value>
  HWY_INLINE void deliver(Input input, const Lanes& group, size_t rows, Value value) const {
    const Target target = job_.targets[input];
    const size_t dim = g_.dim();
    for (size_t lane = 0; lane < group.count && target.wanted(); ++lane) {
      const double weight = weights_[lane];
      for (size_t i = 0; i < rows; ++i) {
        for (size_t j = 0; j < dim; ++j) {
          target.put(group.rows[lane], i * dim + j,
                     static_cast<Out>(weight == 0 ? 0 : weight * value(i, j, lane)));
        }
      }
    }
  }

  const GradientJob& job_;
  G g_;
  Matrices<G> m_;
  Buffer<double> memory_;
  std::array<double, G::kPairs> weights_{};
  double* side_ = nullptr;
  Expanded p_{};
  Expanded q_{};
  double* difference_ = nullptr;  // Sp − Sq
  double* pulled_ = nullptr;      // T
  double* result_ = nullptr;
  double* scratch_ = nullptr;
  double* delta_ = nullptr;
  double* pull_ = nullptr;  // y
};

template <class Out>
bool unchecked_gradient(const GradientJob& job, Range rows) {
  const size_t dim = job.pairs.dim();
  // Past this, a matrix per lane no longer fits in L2.
  constexpr size_t kLargestAcross = 20;
  if (dim > kLargestAcross) return FullGradient<AlongRows<double>, Out>(job, {dim}).run(rows);
  return FullGradient<AcrossLanes<Tag<double>>, Out>(job, {dim}).run(rows);
}

}  // namespace
}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gausskl::impl {

template <class T>
void full_gradient(const GradientJob& job, Range rows, Report& report) {
  if (!GAUSSKL_DISPATCH(unchecked_gradient<T>)(job, rows))
    return report.merge(Report::out_of_memory());
  // The divergence itself tells which Gaussians are invalid.
  std::array<T, 512> values{};
  for (size_t first = rows.begin; first < rows.end && !report.failed(); first += values.size()) {
    const Range block{first, std::min(rows.end, first + values.size())};
    FullKernels<T>::values(job.pairs, block, values.data(), report);
    for (size_t i = 0; i < block.size(); ++i) {
      if (!std::isnan(values[i])) continue;
      for (const Target& target : job.targets) target.make_nan<T>(first + i);
    }
  }
}

template void full_gradient<float>(const GradientJob&, Range, Report&);
template void full_gradient<double>(const GradientJob&, Range, Report&);

}  // namespace gausskl::impl
#endif
