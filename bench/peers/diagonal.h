// The textbook diagonal formulas and the loops around them, for any arithmetic engine.
//
// An engine has log, exp, log1p and constant on its own values, and two loops over a formula:
// store(formula, row, length, out) and sum(formula, row, length).
#pragma once

#include <initializer_list>
#include <type_traits>

#include "peers.h"

namespace gausskl::bench {
// Each instruction set and compiler needs its own copy of everything here.
namespace {

template <class T>
struct Row {
  const T* mean_p;
  const T* spread_p;
  const T* mean_q;
  const T* spread_q;
  const T* log_q;
};

template <class E, Spread kForm>
struct Form {
  static auto softplus(const auto& s) { return E::log1p(E::exp(s)); }

  static auto variance(const auto& s) {
    if constexpr (kForm == Spread::variance) return s;
    if constexpr (kForm == Spread::stddev) return s * s;
    if constexpr (kForm == Spread::log_variance) return E::exp(s);
    if constexpr (kForm == Spread::log_stddev) return E::exp(s + s);
    if constexpr (kForm == Spread::precision) return E::constant(1) / s;
    if constexpr (kForm == Spread::softplus_stddev) return softplus(s) * softplus(s);
  }
  static auto inverse(const auto& s) {
    if constexpr (kLogarithmic) {
      return variance(E::constant(0) - s);
    } else if constexpr (kForm == Spread::precision) {
      return s;
    } else {
      return E::constant(1) / variance(s);
    }
  }
  static auto log_variance(const auto& s) {
    if constexpr (kForm == Spread::log_variance) return s;
    if constexpr (kForm == Spread::log_stddev) return s + s;
    if constexpr (!kLogarithmic) return E::log(variance(s));
  }
  static auto log_ratio(const auto& p, const auto& q) {
    if constexpr (kLogarithmic) return log_variance(p - q);
    if constexpr (!kLogarithmic) return E::log(variance(p) * inverse(q));
  }

  static constexpr bool kLogarithmic = kForm == Spread::log_variance || kForm == Spread::log_stddev;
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

// A formula is a type, and Twice()(row, load) is twice a term.
template <class E, class Twice>
constexpr auto kTerm =
    [](const auto& row, auto load) { return E::constant(0.5) * Twice()(row, load); };

template <class E, class Twice, class T>
[[gnu::noinline, gnu::flatten]] void sum_each_row(const PeerJob<T>& given) {
  const PeerJob<T> job = given;
  size_t i = 0;
  if constexpr (requires { E::kInterleavesRows; }) {
    for (; i + 4 <= job.count; i += 4) {
      const Row<T> rows[]{row_of(job, i), row_of(job, i + 1), row_of(job, i + 2),
                          row_of(job, i + 3)};
      E::half_sums(Twice(), rows, job.dim, job.out + i);
    }
  }
  for (; i < job.count; ++i) job.out[i] = E::sum(Twice(), row_of(job, i), job.dim) / 2;
}

template <class E, class Twice, class T>
void store_each_row(const PeerJob<T>& job) {
  for (size_t i = 0; i < job.count; ++i)
    store_terms<E>(kTerm<E, Twice>, row_of(job, i), job.dim, job.out + i * job.dim);
}

template <class E, class Twice, class T>
void store_flat(const PeerJob<T>& job) {
  store_terms<E>(kTerm<E, Twice>, row_of(job, 0), job.count * job.dim, job.out);
}

constexpr size_t kFlatBlock = 4096;

// A shared operand is repeated once, for a block of rows.
template <class E, class Twice, class T>
void sum_flat(const PeerJob<T>& job) {
  alignas(64) T terms[kFlatBlock];
  alignas(64) T repeated[4][kFlatBlock];
  const bool shares = job.q.spread_stride == 0 && job.q.form != Spread::standard_normal;
  const size_t step = shares ? (32 / job.dim + 1) * 16 : kFlatBlock / job.dim / 16 * 16;
  PeerJob<T> block = job;
  const auto repeat = [&](const T* row, T* copies) {
    for (size_t i = 0; i < step && i < job.count; ++i) {
      for (size_t j = 0; j < job.dim; ++j) copies[i * job.dim + j] = row[j];
    }
    return copies;
  };
  if (shares) {
    block.q.spread = repeat(job.q.spread, repeated[0]);
    block.scratch = repeat(job.scratch, repeated[1]);
    if (job.q.mean_stride == 0) block.q.mean = repeat(job.q.mean, repeated[2]);
    if (job.p.spread_stride == 0) block.p.spread = repeat(job.p.spread, repeated[3]);
  }
  for (size_t i = 0; i < job.count; i += step) {
    const size_t rows = job.count - i < step ? job.count - i : step;
    store_terms<E>(kTerm<E, Twice>, row_of(block, i), rows * job.dim, terms);
    sum_known_rows(terms, rows, job.dim, job.out + i);
  }
}

template <class T>
bool is_flat(const PeerJob<T>& job, bool may_share) {
  const auto follows = [&](size_t stride) {
    return stride == job.dim || (may_share && stride == 0);
  };
  return job.p.indices == nullptr && job.q.indices == nullptr && job.p.mean_stride == job.dim &&
         follows(job.p.spread_stride) && follows(job.q.mean_stride) && follows(job.q.spread_stride);
}

template <class E, bool kShares = false, class Twice, class T>
PeerKernel<T> choose_loop(const PeerJob<T>& job, Twice /*formula*/) {
  if (!job.flat && job.terms) return store_each_row<E, Twice, T>;
  if (!job.flat) return sum_each_row<E, Twice, T>;
  if (is_flat(job, false) && (job.terms || job.dim == 1)) return store_flat<E, Twice, T>;
  if (!is_flat(job, kShares) || job.terms || job.dim > kFlatBlock / 16) return nullptr;
  return sum_flat<E, Twice, T>;
}

auto squared_distance(const auto& r, auto load) {
  return (load(r.mean_p) - load(r.mean_q)) * (load(r.mean_p) - load(r.mean_q));
}

template <class E, Spread kForm>
struct Formulas {
  using F = Form<E, kForm>;

  struct Paired {
    auto operator()(const auto& r, auto load) const {
      const auto p = load(r.spread_p);
      const auto q = load(r.spread_q);
      return (F::variance(p) + squared_distance(r, load)) * F::inverse(q) - F::log_ratio(p, q) -
             E::constant(1);
    }
  };
  struct Standard {
    auto operator()(const auto& r, auto load) const {
      const auto s = load(r.spread_p);
      return load(r.mean_p) * load(r.mean_p) + F::variance(s) - F::log_variance(s) - E::constant(1);
    }
  };
  struct Symmetric {
    auto operator()(const auto& r, auto load) const {
      const auto distance = squared_distance(r, load);
      const auto p = F::variance(load(r.spread_p));
      const auto q = F::variance(load(r.spread_q));
      return (p + distance) / q + (q + distance) / p - E::constant(2);
    }
  };

  // What the rows share is computed once: spread_q becomes 1/variance, and log_q holds the rest.
  template <class T>
  static void with_shared_spread(const PeerJob<T>& given) {
    PeerJob<T> job = given;
    const Row<T> first = row_of(job, 0);
    const auto prepare = [&](auto formula, T* out) {
      store_terms<E>(formula, first, job.dim, out);
    };
    job.q.spread = job.scratch + job.dim;
    prepare([](const auto& r, auto load) { return F::inverse(load(r.spread_q)); },
            job.scratch + job.dim);
    if (job.p.spread_stride != 0) {
      prepare([](const auto& r,
                 auto load) { return F::log_variance(load(r.spread_q)) - E::constant(1); },
              job.scratch);
      return choose_loop<E, true>(job, [](const auto& r, auto load) {
        const auto p = load(r.spread_p);
        return (F::variance(p) + squared_distance(r, load)) * load(r.spread_q) -
               F::log_variance(p) + load(r.log_q);
      })(job);
    }
    prepare(
        [](const auto& r, auto load) {
          const auto p = load(r.spread_p);
          const auto q = load(r.spread_q);
          return F::variance(p) * F::inverse(q) - F::log_ratio(p, q) - E::constant(1);
        },
        job.scratch);
    choose_loop<E, true>(job, [](const auto& r, auto load) {
      return squared_distance(r, load) * load(r.spread_q) + load(r.log_q);
    })(job);
  }

  template <class T>
  static PeerKernel<T> choose(const PeerJob<T>& job) {
    if (job.p.form != kForm) return nullptr;
    if (job.q.form == Spread::standard_normal)
      return job.symmetric ? nullptr : choose_loop<E>(job, Standard());
    if (job.q.form != kForm) return nullptr;
    if (job.symmetric) return choose_loop<E>(job, Symmetric());
    if (job.q.spread_stride != 0) return choose_loop<E>(job, Paired());
    if (job.flat && (!is_flat(job, true) || job.terms || job.dim > kFlatBlock / 16)) return nullptr;
    return with_shared_spread<T>;
  }
};

template <class E, class T>
PeerKernel<T> choose_diagonal(const PeerJob<T>& job) {
  using enum Spread;
  using Choose = PeerKernel<T> (*)(const PeerJob<T>&);
  for (const Choose choose : std::initializer_list<Choose>{
           Formulas<E, variance>::template choose<T>, Formulas<E, stddev>::template choose<T>,
           Formulas<E, log_variance>::template choose<T>,
           Formulas<E, log_stddev>::template choose<T>, Formulas<E, precision>::template choose<T>,
           Formulas<E, softplus_stddev>::template choose<T>}) {
    if (const PeerKernel<T> kernel = choose(job)) return kernel;
  }
  return nullptr;
}

template <template <class> class Engine, class T>
constexpr PeerCalls<T> kDiagonal{.choose = choose_diagonal<Engine<T>, T>};

}  // namespace
}  // namespace gausskl::bench
