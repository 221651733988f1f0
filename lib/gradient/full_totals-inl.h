// Adds up a gradient's terms, each with an exponent of its own, and hands it to the caller.
#if defined(GAUSSKL_GRADIENT_FULL_TOTALS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_GRADIENT_FULL_TOTALS_INL_H
#undef GAUSSKL_GRADIENT_FULL_TOTALS_INL_H
#else
#define GAUSSKL_GRADIENT_FULL_TOTALS_INL_H
#endif

#include "gradient/full_operand-inl.h"
#include "gradient/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// Its fraction may have any size.
using Term = Wide<Vec<double>>;

// A sum keeps an exponent of zero until it overflows, so it is usually a plain addition. It is
// never infinite, so opposite terms that each overflow do not give NaN.
HWY_INLINE Term plus(Term sum, Term term) {
  using V = Vec<double>;
  const V plain = sum.fraction + times_power(term.fraction, term.exponent - sum.exponent);
  const auto overflowed = hn::IsInf(plain);
  if (hn::AllFalse(Tag<double>(), overflowed)) [[likely]]
    return {plain, sum.exponent};
  const V top =
      hn::Max(sum.exponent + splat<V>(2), term.exponent + widened(term.fraction).exponent);
  const V shifted = times_power(sum.fraction, sum.exponent - top) +
                    times_power(term.fraction, term.exponent - top);
  return {hn::IfThenElse(overflowed, shifted, plain),
          hn::IfThenElse(overflowed, top, sum.exponent)};
}

HWY_INLINE Term no_term() { return {splat<Vec<double>>(0), splat<Vec<double>>(0)}; }

// A Term for each dimension.
template <class G>
class Terms {
 public:
  static size_t size(G g) { return 2 * array_size(g); }

  Terms(G g, Arena& arena)
      : values_(arena.take(array_size(g))), exponents_(arena.take(array_size(g))) {}

  [[nodiscard]] double* values() const { return values_; }
  [[nodiscard]] HWY_INLINE Term chunk(size_t i) const {
    return {chunk_of<G>(values_, i), chunk_of<G>(exponents_, i)};
  }
  [[nodiscard]] HWY_INLINE Term entry(size_t i) const {
    return {entry_of<G>(values_, i), entry_of<G>(exponents_, i)};
  }
  HWY_INLINE void set(size_t i, Term term) const {
    put(values_ + i * G::kPairs, term.fraction);
    put(exponents_ + i * G::kPairs, term.exponent);
  }

 private:
  double* values_;
  double* exponents_;
};

// The sums for a spread: a matrix's lower triangle, or the first column for a diagonal form.
template <class G>
class Total {
 public:
  using V = Vec<double>;

  static size_t size(G g) { return 2 * Matrices<G>(g.dim()).size(); }

  Total(G g, Arena& arena)
      : m_(g.dim()),
        dim_(g.dim()),
        values_(arena.take(m_.size())),
        exponents_(arena.take(m_.size())) {}

  void clear() { has_values_ = has_exponents_ = false; }

  [[nodiscard]] HWY_INLINE Term chunk(size_t i, size_t j) const {
    return {has_values_ ? m_.chunk({values_}, i, j) : splat<V>(0),
            has_exponents_ ? m_.chunk({exponents_}, i, j) : splat<V>(0)};
  }

  // Each of these adds term(i, j) or term(i) to the chunk there.
  template <class Source>
  HWY_INLINE void add(Source term) {
    m_.each_lower([&](size_t i, size_t j) GAUSSKL_INLINE { add_at(i, j, term(i, j)); });
    has_values_ = true;
  }
  template <class Source>
  HWY_INLINE void add_to_column(Source term) {
    for (size_t i = 0; i < dim_; i += G::kChunkRows) add_at(i, 0, term(i));
    has_values_ = true;
  }
  // This one must follow an `add`.
  template <class Source>
  HWY_INLINE void add_to_diagonal(Source term) {
    for (size_t i = 0; i < dim_; i += G::kChunkRows) {
      const Term all = term(i);
      for (size_t j = i; j < std::min(dim_, i + G::kChunkRows); ++j) {
        const auto is_row = hn::Iota(Tag<double>(), i) == splat<V>(j);
        add_at(i, j,
               {G::kAlongRows ? hn::IfThenElseZero(is_row, all.fraction) : all.fraction,
                all.exponent});
      }
    }
  }

 private:
  HWY_INLINE void add_at(size_t i, size_t j, Term term) {
    const Term sum = plus(chunk(i, j), term);
    put(m_.at(values_, i, j), sum.fraction);
    if (has_exponents_ || !hn::AllTrue(Tag<double>(), sum.exponent == splat<V>(0))) [[unlikely]]
      store_exponent(i, j, sum.exponent);
  }

  HWY_NOINLINE void store_exponent(size_t i, size_t j, V exponent) {
    if (!std::exchange(has_exponents_, true)) std::fill_n(exponents_, m_.size(), 0);
    put(m_.at(exponents_, i, j), exponent);
  }

  Matrices<G> m_;
  size_t dim_;
  double* values_;
  double* exponents_;
  bool has_values_ = false;
  bool has_exponents_ = false;
};

// Turns sums into results: each pair's upstream weight, and whether it is invalid.
class Weights {
 public:
  using V = Vec<double>;

  Weights(V upstream, hn::Mask<Tag<double>> valid)
      : weight_(hn::IfThenElseZero(valid, upstream)),
        blank_(hn::IfThenZeroElse(hn::Or(valid, upstream == splat<V>(0)), splat<V>(kNaN<double>))) {
  }

  // Whether any pair has a result to compute.
  [[nodiscard]] HWY_INLINE bool any() const {
    return !hn::AllTrue(Tag<double>(), weight_ == splat<V>(0));
  }

  // The result for an entry that is zero by its place: NaN if the pair is invalid and counts.
  [[nodiscard]] HWY_INLINE V blank() const { return blank_; }

  // A factor of zero wins over any other. A sum is NaN only if a thin factor's inverse overflowed.
  [[nodiscard]] HWY_INLINE V operator()(Term sum) const {
    const auto overflowed = hn::IsNaN(sum.fraction);
    const V result = hn::IfThenElse(overflowed, weight_ * splat<V>(kInfinity<double>),
                                    times_power(sum.fraction * weight_, sum.exponent));
    return hn::IfThenElse(hn::Or(sum.fraction == splat<V>(0), weight_ == splat<V>(0)), blank_,
                          result);
  }

 private:
  V weight_;
  V blank_;
};

// Rounds up to a vector's worth of results, and stores them side by side.
template <class Out>
HWY_INLINE void store_rounded(const double* results, size_t count, std::byte* to) {
  const hn::Rebind<Out, Tag<double>> d;
  hn::Vec<decltype(d)> rounded;
  if constexpr (std::is_same_v<Out, float>) {
    rounded = hn::DemoteTo(d, hn::Load(Tag<double>(), results));
  } else {
    rounded = hn::Load(d, results);
  }
  auto* out = reinterpret_cast<Out*>(to);
  count == kLanes<double> ? hn::StoreU(rounded, d, out) : hn::StoreN(rounded, d, out, count);
}

// `results` has a vector for each element of the target's rows, and slack for a square of them.
template <class Out, class D>
HWY_NOINLINE void deliver(AcrossLanes<D> /*g*/, const Target& target,
                          const Group<kLanes<double>>& group, const double* results) {
  constexpr size_t N = kLanes<double>;
  const Target to = target;
  const size_t count = group.count;
  if (to.sums != nullptr) {
    const auto used = hn::FirstN(D(), count);
    for (size_t j = 0; j < to.length; ++j)
      to.sums[j].add(hn::ReduceSum(D(), hn::IfThenElseZero(used, hn::Load(D(), results + j * N))));
    return;
  }
  std::array<std::byte*, N> rows{};
  for (size_t lane = 0; lane < count; ++lane) rows[lane] = to.rows.row(group.rows[lane]);
  if (to.rows.has_packed_columns() &&
      group.rows[count - 1] < to.rows.evenly_spaced_until(group.rows[0])) {
    for (size_t j = 0; j < to.length; ++j)
      store_rounded<Out>(results + j * N, count, rows[0] + to.rows.offset(j));
  } else if (to.rows.scattered) {
    for (size_t j = 0; j < to.length; ++j) {
      const ptrdiff_t offset = to.rows.offset(j);
      for (size_t lane = 0; lane < count; ++lane)
        write(static_cast<Out>(results[j * N + lane]), rows[lane] + offset);
    }
  } else {
    alignas(kCacheLine) double square[N * N];
    for (size_t j = 0; j < to.length; j += N) {
      transpose_square(results + j * N, square);
      for (size_t lane = 0; lane < count; ++lane)
        store_rounded<Out>(square + lane * N, std::min(N, to.length - j),
                           rows[lane] + j * sizeof(Out));
    }
  }
}

// `results` is a matrix whose columns are the lines of the target's row.
template <class Out>
HWY_NOINLINE void deliver(AlongRows<double> g, const Target& target, const Group<1>& group,
                          double* results) {
  constexpr size_t N = kLanes<double>;
  const Matrices<AlongRows<double>> m(g.dim());
  const Target to = target;
  const ptrdiff_t step = to.rows.step();
  for (size_t line = 0; line * g.dim() < to.length; ++line) {
    std::byte* first =
        to.sums != nullptr ? nullptr : to.rows.address(group.rows[0], line * g.dim());
    for (size_t i = 0; i < g.dim(); i += N) {
      const size_t count = std::min(N, g.dim() - i);
      const double* chunk = m.at(results, i, line);
      if (to.sums != nullptr) {
        for (size_t j = 0; j < count; ++j) to.sums[line * g.dim() + i + j].add(chunk[j]);
      } else if (to.rows.scattered) {
        for (size_t j = 0; j < count; ++j)
          write(static_cast<Out>(chunk[j]), first + static_cast<ptrdiff_t>(i + j) * step);
      } else {
        store_rounded<Out>(chunk, count, first + i * sizeof(Out));
      }
    }
  }
}

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
