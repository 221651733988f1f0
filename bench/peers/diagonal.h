// The textbook diagonal formulas and the loops around them, for any arithmetic engine.
//
// An engine has log, exp, log1p and constant on its own values, and two loops over a formula:
// store(formula, row, length, out) and sum(formula, row, length).
#pragma once

#include <gausskl/gausskl.h>

#include <type_traits>

#include "peers.h"

namespace gausskl::bench {
// Each instruction set needs its own copy of everything here.
namespace {

template <class T>
struct Row {
  const T* mean_p;
  const T* spread_p;
  const T* mean_q;
  const T* spread_q;
  const T* log_q;
};

template <class E, int kForm>
struct Form {
  static auto softplus(const auto& s) { return E::log1p(E::exp(s)); }

  static auto variance(const auto& s) {
    if constexpr (kForm == GAUSSKL_VARIANCE) return s;
    if constexpr (kForm == GAUSSKL_STDDEV) return s * s;
    if constexpr (kForm == GAUSSKL_LOG_VARIANCE) return E::exp(s);
    if constexpr (kForm == GAUSSKL_LOG_STDDEV) return E::exp(s + s);
    if constexpr (kForm == GAUSSKL_PRECISION) return E::constant(1) / s;
    if constexpr (kForm == GAUSSKL_SOFTPLUS_STDDEV) return softplus(s) * softplus(s);
  }
  static auto inverse(const auto& s) {
    if constexpr (kLogarithmic) {
      return variance(E::constant(0) - s);
    } else if constexpr (kForm == GAUSSKL_PRECISION) {
      return s;
    } else {
      return E::constant(1) / variance(s);
    }
  }
  static auto log_variance(const auto& s) {
    if constexpr (kForm == GAUSSKL_LOG_VARIANCE) return s;
    if constexpr (kForm == GAUSSKL_LOG_STDDEV) return s + s;
    if constexpr (!kLogarithmic) return E::log(variance(s));
  }
  static auto log_ratio(const auto& p, const auto& q) {
    if constexpr (kLogarithmic) return log_variance(p - q);
    if constexpr (!kLogarithmic) return E::log(variance(p) * inverse(q));
  }

  static constexpr bool kLogarithmic = kForm == GAUSSKL_LOG_VARIANCE || kForm == GAUSSKL_LOG_STDDEV;
};

template <class T>
Row<T> row_of(const PeerJob<T>& job, size_t i) {
  const size_t p = job.p.indices != nullptr ? static_cast<size_t>(job.p.indices[i]) : i;
  const size_t q = job.q.indices != nullptr ? static_cast<size_t>(job.q.indices[i]) : i;
  return {job.p.mean + p * job.p.mean_stride, job.p.spread + p * job.p.spread_stride,
          job.q.mean + q * job.q.mean_stride, job.q.spread + q * job.q.spread_stride, job.scratch};
}

template <class T>
[[gnu::noinline, gnu::hot]] void sum_short_rows(const T* __restrict terms, size_t rows, auto dim,
                                                T* __restrict out) {
  for (size_t row = 0; row < rows; ++row) {
    T sum = 0;
    for (size_t i = 0; i < dim; ++i) sum += terms[row * dim + i];
    out[row] = sum;
  }
}

// A program that knows its dim when it is compiled gets vectorised sums.
template <size_t kDim = 2, class T>
void sum_known_rows(const T* terms, size_t rows, size_t dim, T* out) {
  if constexpr (kDim <= 16) {
    if (dim != kDim) return sum_known_rows<kDim + 1>(terms, rows, dim, out);
    sum_short_rows(terms, rows, std::integral_constant<size_t, kDim>(), out);
  } else {
    sum_short_rows(terms, rows, dim, out);
  }
}

template <class E, class T, class Formula>
[[gnu::noinline, gnu::flatten]] void store_terms(Formula formula, Row<T> row, size_t length,
                                                 T* out) {
  E::store(formula, row, length, out);
}

template <class E, class T, class Formula>
[[gnu::noinline, gnu::flatten]] void sum_each_row(Formula twice, const PeerJob<T> job) {
  size_t i = 0;
  if constexpr (requires { E::kInterleavesRows; }) {
    for (; i + 4 <= job.count; i += 4) {
      const Row<T> rows[]{row_of(job, i), row_of(job, i + 1), row_of(job, i + 2),
                          row_of(job, i + 3)};
      E::half_sums(twice, rows, job.dim, job.out + i);
    }
  }
  for (; i < job.count; ++i) job.out[i] = E::sum(twice, row_of(job, i), job.dim) / 2;
}

// `twice(row, load)` is twice a term.
template <class E, class T, class Formula>
bool run_formula(Formula twice, const PeerJob<T>& job, bool flat) {
  const auto term = [twice](const Row<T>& row, auto load) {
    return E::constant(0.5) * twice(row, load);
  };
  if (!flat) {
    if (!job.terms) sum_each_row<E>(twice, job);
    for (size_t i = 0; job.terms && i < job.count; ++i) {
      store_terms<E>(term, row_of(job, i), job.dim, job.out + i * job.dim);
    }
    return true;
  }
  const auto packed = [&](const PeerOperand<T>& side) {
    return side.mean_stride == job.dim && side.spread_stride == job.dim && side.indices == nullptr;
  };
  if (!packed(job.p) || !packed(job.q)) return false;
  if (job.terms || job.dim == 1) {
    store_terms<E>(term, row_of(job, 0), job.count * job.dim, job.out);
    return true;
  }
  constexpr size_t kBlock = 4096;
  if (job.dim > kBlock / 16) return false;
  alignas(64) T terms[kBlock];
  const size_t step = kBlock / job.dim / 16 * 16;
  for (size_t i = 0; i < job.count; i += step) {
    const size_t rows = job.count - i < step ? job.count - i : step;
    store_terms<E>(term, row_of(job, i), rows * job.dim, terms);
    sum_known_rows(terms, rows, job.dim, job.out + i);
  }
  return true;
}

template <class E, int kForm, class T>
bool run_form(PeerJob<T> job, bool flat) {
  using F = Form<E, kForm>;
  using R = const Row<T>&;
  const auto squared_distance = [](R r, auto load) {
    return (load(r.mean_p) - load(r.mean_q)) * (load(r.mean_p) - load(r.mean_q));
  };
  if (job.symmetric) {
    return !job.standard && run_formula<E>(
                                [=](R r, auto load) {
                                  const auto distance = squared_distance(r, load);
                                  const auto p = F::variance(load(r.spread_p));
                                  const auto q = F::variance(load(r.spread_q));
                                  return (p + distance) / q + (q + distance) / p - E::constant(2);
                                },
                                job, flat);
  }
  if (job.standard) {
    return run_formula<E>(
        [](R r, auto load) {
          const auto s = load(r.spread_p);
          return load(r.mean_p) * load(r.mean_p) + F::variance(s) - F::log_variance(s) -
                 E::constant(1);
        },
        job, flat);
  }
  if (job.q.spread_stride != 0) {
    return run_formula<E>(
        [=](R r, auto load) {
          const auto p = load(r.spread_p);
          const auto q = load(r.spread_q);
          return (F::variance(p) + squared_distance(r, load)) * F::inverse(q) - F::log_ratio(p, q) -
                 E::constant(1);
        },
        job, flat);
  }

  // What the rows share is computed once: spread_q becomes 1/variance.
  const Row<T> first = row_of(job, 0);
  job.q.spread = job.scratch + job.dim;
  store_terms<E>([](R r, auto load) { return F::inverse(load(r.spread_q)); }, first, job.dim,
                 job.scratch + job.dim);
  if (job.p.spread_stride != 0) {
    store_terms<E>(
        [](R r, auto load) { return F::log_variance(load(r.spread_q)) - E::constant(1); }, first,
        job.dim, job.scratch);
    return run_formula<E>(
        [=](R r, auto load) {
          const auto p = load(r.spread_p);
          return (F::variance(p) + squared_distance(r, load)) * load(r.spread_q) -
                 F::log_variance(p) + load(r.log_q);
        },
        job, flat);
  }
  store_terms<E>(
      [](R r, auto load) {
        const auto p = load(r.spread_p);
        const auto q = load(r.spread_q);
        return F::variance(p) * F::inverse(q) - F::log_ratio(p, q) - E::constant(1);
      },
      first, job.dim, job.scratch);
  return run_formula<E>(
      [=](R r, auto load) { return squared_distance(r, load) * load(r.spread_q) + load(r.log_q); },
      job, flat);
}

template <class E, int kForm = GAUSSKL_VARIANCE, class T>
bool run_diagonal(const PeerJob<T>& job, bool flat) {
  if constexpr (kForm <= GAUSSKL_SOFTPLUS_STDDEV) {
    return job.form == kForm ? run_form<E, kForm>(job, flat)
                             : run_diagonal<E, kForm + 1>(job, flat);
  } else {
    return false;
  }
}

}  // namespace
}  // namespace gausskl::bench
