// The full formulas for a dim that is known only at run time, over any linear algebra.
//
// An algebra works on lower triangular matrices whose rows are `width` apart. It has
// factor(dim, symmetric, l, width, scratch), and solve(dim, l, l_width, b, width) to make b l⁻¹b.
#pragma once

#include <cmath>
#include <cstdlib>
#include <memory>

#include "full.h"

namespace gausskl::bench {
namespace {

template <class T, class Algebra>
class Factored {
 public:
  explicit Factored(size_t dim)
      : dim_(dim), width_(padded(dim)), memory_(allocate((4 * dim + 4) * width_)) {}

  [[nodiscard]] size_t dim() const { return dim_; }
  void set_forms(Spread p, Spread q) {
    p_form_ = p;
    q_form_ = q;
  }

  void set_q(const T* spread) {
    T* weights = row(kWeights);
    if (q_form_ == p_form_) q_ = factor_of(spread, matrix(0));
    for (size_t i = 0; q_form_ != p_form_ && i < dim_; ++i)
      weights[i] = q_form_ == Spread::variance ? 1 / spread[i] : 1;
    q_spread_ = spread;
  }

  T kl(const T* mean_p, const T* spread, const T* mean_q) {
    T* __restrict delta = row(kDelta);
    for (size_t i = 0; i < dim_; ++i)
      delta[i] = q_form_ == Spread::standard_normal ? mean_p[i] : mean_p[i] - mean_q[i];
    const Lower p = factor_of(spread, matrix(1));
    const T twice =
        q_form_ == p_form_ ? against_full(delta, p) : against_diagonal(delta, spread, p);
    return (twice - static_cast<T>(dim_)) / 2;
  }

 private:
  static constexpr size_t kLine = 64 / sizeof(T);
  enum Rows : uint8_t { kWeights, kDelta, kRatios, kRows };

  struct Lower {
    const T* data;
    size_t width;
    const T* operator[](size_t i) const { return data + i * width; }
  };
  struct Free {
    void operator()(T* memory) const { std::free(memory); }
  };

  // An odd number of cache lines, so that a column spreads over the cache's sets.
  static size_t padded(size_t dim) {
    const size_t lines = (dim + kLine - 1) / kLine;
    return kLine * (lines < 4 ? lines : lines | 1);
  }
  static T* allocate(size_t count) {
    auto* memory = static_cast<T*>(std::aligned_alloc(64, count * sizeof(T)));
    for (size_t i = 0; i < count; ++i) memory[i] = 0;
    return memory;
  }
  T* row(size_t i) const { return memory_.get() + i * width_; }
  T* matrix(size_t i) const { return row(kRows + i * dim_); }

  static T dot(const T* a, const T* b, size_t count) {
    T sum = 0;
    for (size_t i = 0; i < count; ++i) sum += a[i] * b[i];
    return sum;
  }
  // Whole lines of a row, which are zero past the diagonal.
  static size_t lines_through(size_t i) { return (i / kLine + 1) * kLine; }

  // Σ weight(i)·‖row i‖², with one reduction for the matrix. A row ends at `end(i)`.
  T squares(Lower l, auto weight, auto end) const {
    alignas(64) T sums[kLine]{};
    for (size_t i = 0; i < dim_; ++i) {
      const T w = weight(i);
      size_t j = 0;
      for (; j + kLine <= end(i); j += kLine) {
#pragma omp simd
        for (size_t k = 0; k < kLine; ++k) sums[k] += w * l[i][j + k] * l[i][j + k];
      }
      if (j < end(i)) sums[0] += w * dot(l[i] + j, l[i] + j, end(i) - j);
    }
    T total = 0;
    for (const T sum : sums) total += sum;
    return total;
  }
  T squares(const T* own) const {
    return squares({own, width_}, [](size_t) { return T{1}; }, lines_through);
  }

  T sum_of_logs(auto ratio) const {
    T* __restrict ratios = row(kRatios);
    for (size_t i = 0; i < dim_; ++i) ratios[i] = ratio(i);
    T sum = 0;
    for (size_t i = 0; i < dim_; ++i) sum += std::log(ratios[i]);
    return sum;
  }

  Lower factor_of(const T* spread, T* l) const {
    if (p_form_ == Spread::cholesky) return {spread, dim_};
    if (p_form_ == Spread::upper_cholesky) {
      for (size_t i = 0; i < dim_; ++i) {
        for (size_t j = 0; j <= i; ++j) l[i * width_ + j] = spread[j * dim_ + i];
      }
    } else {
      Algebra::factor(dim_, spread, l, width_, matrix(3));
    }
    return {l, width_};
  }

  // b itself if it is the copy of p's factor, which may be overwritten.
  T* writable(Lower b) const {
    if (b.data == matrix(1)) return matrix(1);
    for (size_t i = 0; i < dim_; ++i)
      __builtin_memcpy(matrix(2) + i * width_, b[i], (i + 1) * sizeof(T));
    return matrix(2);
  }

  T against_full(T* delta, Lower p) const {
    const bool precisions = p_form_ == Spread::precision_matrix;
    T distance = 0;
    for (size_t i = 0; i < dim_; ++i) {
      if (!precisions) delta[i] = (delta[i] - dot(q_[i], delta, i)) / q_[i][i];
      distance += delta[i] * (precisions ? dot(q_spread_ + i * dim_, delta, dim_) : delta[i]);
    }
    const Lower l = precisions ? p : q_;
    T* m = writable(precisions ? q_ : p);
    Algebra::solve(dim_, l.data, l.width, m, width_);
    return distance + squares(m) - 2 * sum_of_logs([&](size_t i) { return m[i * width_ + i]; });
  }

  T against_diagonal(const T* delta, const T* spread, Lower p) const {
    const T* weights = row(kWeights);
    T sum = 0;
    for (size_t i = 0; i < dim_; ++i) sum += delta[i] * delta[i] * weights[i];
    if (p_form_ == Spread::precision_matrix) {
      T* m = matrix(2);
      for (size_t i = 0; i < dim_; ++i) {
        for (size_t j = 0; j < lines_through(i); ++j) m[i * width_ + j] = 0;
        m[i * width_ + i] = std::sqrt(weights[i]);
      }
      Algebra::solve(dim_, p.data, p.width, m, width_);
      return sum + squares(m) - 2 * sum_of_logs([&](size_t i) { return m[i * width_ + i]; });
    }
    if (p_form_ == Spread::covariance) {
      for (size_t i = 0; i < dim_; ++i) sum += spread[i * dim_ + i] * weights[i];
    } else {
      sum += squares(
          p, [&](size_t i) { return weights[i]; },
          [&](size_t i) { return lines_through(i) <= p.width ? lines_through(i) : i + 1; });
    }
    return sum - sum_of_logs([&](size_t i) { return p[i][i] * p[i][i] * weights[i]; });
  }

  size_t dim_;
  size_t width_;
  std::unique_ptr<T, Free> memory_;
  Spread p_form_ = Spread::unknown;
  Spread q_form_ = Spread::unknown;
  Lower q_{};
  const T* q_spread_ = nullptr;
};

// The peer allocates only when the dim changes.
template <class Peer, class T>
void run_kept(const PeerJob<T>& job) {
  thread_local Peer peer(0);
  if (peer.dim() != job.dim) peer = Peer(job.dim);
  peer.set_forms(job.p.form, job.q.form);
  each_pair(peer, job);
}

template <class T, class Algebra>
PeerKernel<T> choose_factored(const PeerJob<T>& job) {
  if (!covers(job)) return nullptr;
  return run_kept<Factored<T, Algebra>, T>;
}

template <template <class> class Algebra, class T>
constexpr PeerCalls<T> kFactored{.choose = choose_factored<T, Algebra<T>>};

}  // namespace
}  // namespace gausskl::bench
