// Adds up a gradient's terms, each with an exponent of its own.
#if defined(GAUSSKL_GRADIENT_FULL_TOTALS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_GRADIENT_FULL_TOTALS_INL_H
#undef GAUSSKL_GRADIENT_FULL_TOTALS_INL_H
#else
#define GAUSSKL_GRADIENT_FULL_TOTALS_INL_H
#endif

#include "gradient/full_operand-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// Its fraction may have any size.
using Term = Wide<Vec<double>>;

HWY_INLINE auto is_infinite(Vec<double> x) {
  return hn::Abs(x) == splat<Vec<double>>(kInfinity<double>);
}

// A sum keeps an exponent of zero until it overflows, so it is usually a plain addition. It is
// never infinite, so opposite terms that each overflow do not give NaN.
HWY_INLINE Term plus(Term sum, Term term) {
  using V = Vec<double>;
  const V plain = sum.fraction + times_power(term.fraction, term.exponent - sum.exponent);
  const auto overflowed = is_infinite(plain);
  if (hn::AllFalse(Tag<double>(), overflowed)) [[likely]]
    return {plain, sum.exponent};
  const V top =
      hn::Max(sum.exponent + splat<V>(2), term.exponent + binade_of(hn::Abs(term.fraction)));
  const V shifted = times_power(sum.fraction, sum.exponent - top) +
                    times_power(term.fraction, term.exponent - top);
  return select<V>(overflowed, {shifted, top}, {plain, sum.exponent});
}

HWY_INLINE Term no_term() { return {splat<Vec<double>>(0), splat<Vec<double>>(0)}; }

// a/b, for |a| ≤ 1 and a positive b that may be subnormal.
HWY_INLINE Term quotient(Vec<double> a, Vec<double> b) {
  using V = Vec<double>;
  const auto small = b < splat<V>(1);
  return {a / hn::IfThenElse(small, b * splat<V>(0x1p64), b),
          hn::IfThenElseZero(small, splat<V>(64))};
}

// A Term for each dimension.
template <class G>
class Terms {
 public:
  Terms(G g, Arena& arena)
      : fractions_(arena.take(array_size(g))), exponents_(arena.take(array_size(g))) {}

  [[nodiscard]] double* fractions() const { return fractions_; }
  [[nodiscard]] HWY_INLINE Term chunk(size_t i) const {
    return {chunk_of<G>(fractions_, i), chunk_of<G>(exponents_, i)};
  }
  [[nodiscard]] HWY_INLINE Term entry(size_t i) const {
    return {entry_of<G>(fractions_, i), entry_of<G>(exponents_, i)};
  }
  HWY_INLINE void set(size_t i, Term term) const {
    keep(fractions_ + i * G::kPairs, term.fraction);
    keep(exponents_ + i * G::kPairs, term.exponent);
  }

 private:
  double* fractions_;
  double* exponents_;
};

// The sums for a spread: a matrix's lower triangle, or the first column for a diagonal form.
template <class G>
class Total {
 public:
  using V = Vec<double>;

  // `memory` holds two matrices.
  Total(G g, double* memory) : m_(g), fractions_(memory) {}

  HWY_INLINE void clear(bool is_matrix) {
    has_exponents_ = false;
    if (!is_matrix)
      return m_.each_row([&](size_t i)
                             GAUSSKL_INLINE { keep(m_.at(fractions_, i, 0), splat<V>(0)); });
    m_.each_lower([&](size_t i, size_t j)
                      GAUSSKL_INLINE { keep(m_.at(fractions_, i, j), splat<V>(0)); });
  }

  [[nodiscard]] HWY_INLINE Term chunk(size_t i, size_t j) const {
    return {m_.chunk({fractions_}, i, j),
            has_exponents_ ? m_.chunk({exponents()}, i, j) : splat<V>(0)};
  }

  // Each of these adds term(i, j) or term(i) to the chunk there.
  template <class Source>
  HWY_INLINE void add(Source term) {
    m_.each_lower([&](size_t i, size_t j) GAUSSKL_INLINE { add_at(i, j, term(i, j)); });
  }
  template <class Source>
  HWY_INLINE void add_to_column(Source term) {
    for (size_t i = 0; i < m_.dim(); i += G::kChunkRows) add_at(i, 0, term(i));
  }
  template <class Source>
  HWY_INLINE void add_to_diagonal(Source term) {
    for (size_t i = 0; i < m_.dim(); i += G::kChunkRows) {
      const Term all = term(i);
      for (size_t j = i; j < std::min(m_.dim(), i + G::kChunkRows); ++j) {
        const auto is_row = hn::Iota(Tag<double>(), i) == splat<V>(j);
        add_at(i, j,
               {G::kAlongRows ? hn::IfThenElseZero(is_row, all.fraction) : all.fraction,
                all.exponent});
      }
    }
  }

 private:
  [[nodiscard]] double* exponents() const { return fractions_ + m_.size(); }

  HWY_INLINE void add_at(size_t i, size_t j, Term term) {
    const V plain = m_.chunk({fractions_}, i, j) + times_power(term.fraction, term.exponent);
    if (!has_exponents_ && hn::AllFalse(Tag<double>(), is_infinite(plain))) [[likely]]
      return keep(m_.at(fractions_, i, j), plain);
    add_with_exponents(i, j, term.fraction, term.exponent);
  }

  HWY_NOINLINE void add_with_exponents(size_t i, size_t j, V fraction, V exponent) {
    if (!std::exchange(has_exponents_, true)) std::fill_n(exponents(), m_.size(), 0);
    const Term sum = plus(chunk(i, j), {fraction, exponent});
    keep(m_.at(fractions_, i, j), sum.fraction);
    keep(m_.at(exponents(), i, j), sum.exponent);
  }

  Matrices<G> m_;
  double* fractions_;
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

  [[nodiscard]] HWY_INLINE V of_valid() const { return weight_; }

  // Whether any pair has a result to compute.
  [[nodiscard]] HWY_INLINE bool any() const {
    return !hn::AllTrue(Tag<double>(), weight_ == splat<V>(0));
  }

  // The result for an entry that is zero by its place: NaN if the pair is invalid and counts.
  [[nodiscard]] HWY_INLINE V blank() const { return blank_; }

  // The result for sum + last.
  [[nodiscard]] HWY_INLINE V operator()(Term sum, Term last) const {
    const V plain = (sum.fraction + times_power(last.fraction, last.exponent)) * weight_;
    const V result = hn::IfThenZeroElse(weight_ == splat<V>(0), plain);
    const auto in_range =
        hn::And(hn::Abs(result) < splat<V>(kInfinity<double>), sum.exponent == splat<V>(0));
    if (hn::AllTrue(Tag<double>(), in_range)) [[likely]]
      return result + blank_;
    return beyond_range(sum.fraction, sum.exponent, last.fraction, last.exponent);
  }

 private:
  // A factor of zero wins over any other. A sum is NaN only if a thin factor's inverse overflowed.
  [[nodiscard]] HWY_NOINLINE V beyond_range(V fraction, V exponent, V last, V last_exponent) const {
    const Term sum = plus({fraction, exponent}, {last, last_exponent});
    const V result = hn::IfThenElse(hn::IsNaN(sum.fraction), weight_ * splat<V>(kInfinity<double>),
                                    times_power(sum.fraction * weight_, sum.exponent));
    return hn::IfThenZeroElse(hn::Or(sum.fraction == splat<V>(0), weight_ == splat<V>(0)), result) +
           blank_;
  }

  V weight_;
  V blank_;
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
