// The part of the gradient of KL(p‖q) that the means do not enter. docs/gradients.md has the
// formulas.
//
// Each term is a product of scaled matrices with its exponents kept apart, so it may have any size.
// Where the forms are the same and the Gaussians close, terms start from the difference of the
// given matrices, so nothing cancels near p = q.
#if defined(GAUSSKL_GRADIENT_FULL_FORMULAS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_GRADIENT_FULL_FORMULAS_INL_H
#undef GAUSSKL_GRADIENT_FULL_FORMULAS_INL_H
#else
#define GAUSSKL_GRADIENT_FULL_FORMULAS_INL_H
#endif

#include "gradient/full_totals-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

template <class G>
class SpreadFormulas {
 public:
  SpreadFormulas(G g, std::array<double*, 3> scratch, Arena& arena)
      : g_(g),
        m_(g),
        ratios_(arena.take(array_size(g))),
        diagonal_(arena.take(array_size(g))),
        scratch_(scratch) {}

  // Adds to the totals that are not null.
  void add(Operand<G>& p, Operand<G>& q, Total<G>* for_p, Total<G>* for_q) {
    has_shared_ = false;
    if (for_p != nullptr) add_side(p, q, MatrixKind::kPrecision, *for_p);
    if (for_q != nullptr) add_side(q, p, MatrixKind::kCovariance, *for_q);
  }

 private:
  using V = Vec<double>;
  using Side = Operand<G>;
  // Ratios of units are divided down to 2 to this, so that products of two of them stay finite.
  static constexpr double kWidestRatio = 400;

  // KL is linear in p's covariance and in q's precision, but for their determinants. So a side's
  // gradient takes the other's matrix of the kind `paired`: precision for p, and covariance for q.
  void add_side(Side& own, Side& other, MatrixKind paired, Total<G>& total) {
    if (own.is_diagonal()) return add_diagonal_form(own, other, paired, total);
    if (own.is_factor())
      return paired == MatrixKind::kPrecision ? add_factor_of_p(own, other, total)
                                              : add_factor_of_q(other, own, total);
    if (own.kind() != paired) return add_gap(own, other, total);
    other.is_diagonal() ? add_sandwich_of_diagonal(own, other, total)
                        : add_sandwich(own, other, total);
  }

  // The chunk at row i of a diagonal Gaussian's variances or precisions.
  static HWY_INLINE Term diagonal_term(const Side& side, MatrixKind kind, size_t i) {
    const Wide<V> variance = side.pivot(i);
    if (kind == MatrixKind::kCovariance) return variance;
    return {splat<V>(1) / variance.fraction, hn::Neg(variance.exponent)};
  }

  // ½·slope·(v·Pii − 1) for p, and −½·slope·(Sii/v − 1) for q.
  HWY_NOINLINE void add_diagonal_form(Side& own, Side& other, MatrixKind paired, Total<G>& total) {
    other.diagonal_of(paired, diagonal_);
    const double half = paired == MatrixKind::kPrecision ? 0.5 : -0.5;
    total.add_to_column([&](size_t i) GAUSSKL_INLINE {
      const Term scale = diagonal_term(own, inverse_of(paired), i);
      const V unit = other.unit_chunk(paired, i);
      const Term excess =
          plus({splat<V>(-1), splat<V>(0)},
               {scale.fraction * chunk_of<G>(diagonal_, i), scale.exponent + unit + unit});
      return normalised(excess) * own.diagonal_spread(i).slope * half;
    });
  }

  // Adds factor·2^shift·matrix, for a matrix in the units of a side's own of that kind.
  HWY_NOINLINE void add_scaled(Matrix matrix, const Side& side, MatrixKind kind, V factor, V shift,
                               Total<G>& total) const {
    total.add([&](size_t i, size_t j) GAUSSKL_INLINE {
      return Term{m_.chunk(matrix, i, j) * factor,
                  side.unit_chunk(kind, i) + shift + side.unit_entry(kind, j)};
    });
  }

  // Fills ratios_ with the other side's units in one's own, divided by 2^shift_.
  void compare_units(const Side& own, const Side& other, MatrixKind kind) {
    const auto gap = [&](size_t i) GAUSSKL_INLINE {
      return other.unit_chunk(kind, i) - own.unit_chunk(kind, i);
    };
    shift_ = largest_of(g_, kWidestRatio, gap) - splat<V>(kWidestRatio);
    each_chunk(g_, [&](size_t i) GAUSSKL_INLINE {
      keep(ratios_ + i * G::kPairs,
           times_power(splat<V>(1), hn::Min(gap(i) - shift_, splat<V>(kWidestRatio))));
    });
  }

  // A⁻¹·(B − A), with A the matrix given for `own` and B the other's of that kind. It is in own's
  // units, divided by 2^(2·shift_).
  HWY_NOINLINE Matrix relative_difference(Side& own, Side& other) {
    if (std::exchange(has_shared_, own.form().id == other.form().id)) return {scratch_[0]};
    compare_units(own, other, own.kind());
    const Matrix a = own.symmetric(own.kind());
    const Matrix b = other.symmetric(own.kind());
    const V shrink = times_power(splat<V>(1), hn::Neg(shift_ + shift_));
    const Matrix difference =
        m_.fill_symmetric(scratch_[1], [&](size_t i, size_t j) GAUSSKL_INLINE {
          return hn::MulSub(m_.chunk(b, i, j) * chunk_of<G>(ratios_, i), entry_of<G>(ratios_, j),
                            m_.chunk(a, i, j) * shrink);
        });
    return m_.multiply(own.symmetric(inverse_of(own.kind())), difference, scratch_[0]);
  }

  // −½·A⁻¹·(B − A)·A⁻¹, for q's covariance or p's precision.
  HWY_NOINLINE void add_sandwich(Side& own, Side& other, Total<G>& total) {
    const MatrixKind kind = inverse_of(own.kind());
    const Matrix left = relative_difference(own, other);
    add_scaled(m_.multiply(left, own.symmetric(kind), scratch_[1], Part::kLower), own, kind,
               splat<V>(-0.5), shift_ + shift_, total);
  }

  // The same for a diagonal B. Its entries go in bands of like size, so that a variance of zero
  // makes infinite only the entries that it reaches.
  HWY_NOINLINE void add_sandwich_of_diagonal(Side& own, Side& other, Total<G>& total) {
    // Whatever a ratio past 2 to this reaches is infinite.
    constexpr double kBeyondRange = 5000;
    constexpr double kBand = 2 * kWidestRatio;
    const MatrixKind kind = inverse_of(own.kind());
    const Matrix inverse = own.symmetric(kind);
    add_scaled(inverse, own, kind, splat<V>(0.5), splat<V>(0), total);
    const auto ratio = [&](size_t i) GAUSSKL_INLINE {
      const Term b = diagonal_term(other, own.kind(), i);
      const V unit = own.unit_chunk(kind, i);
      return Term{b.fraction, hn::Min(b.exponent + unit + unit, splat<V>(kBeyondRange))};
    };
    const auto band_of = [&](size_t i) GAUSSKL_INLINE {
      return hn::Max(hn::Floor(ratio(i).exponent * splat<V>(1 / kBand)), splat<V>(0));
    };
    for (double band = 0; band * kBand <= kBeyondRange; ++band) {
      const V shift = splat<V>(band * kBand);
      const V largest = largest_of(g_, 0, [&](size_t i) GAUSSKL_INLINE {
        const V weight =
            hn::IfThenElseZero(band_of(i) == splat<V>(band),
                               times_power(ratio(i).fraction, ratio(i).exponent - shift));
        keep(diagonal_ + i * G::kPairs, weight);
        return weight;
      });
      if (hn::AllFalse(Tag<double>(), largest > splat<V>(0))) continue;
      const Matrix left = m_.fill(scratch_[0], [&](size_t i, size_t j) GAUSSKL_INLINE {
        return m_.chunk(inverse, i, j) * entry_of<G>(diagonal_, j);
      });
      add_scaled(m_.multiply(left, inverse, scratch_[1], Part::kLower), own, kind, splat<V>(-0.5),
                 shift, total);
      const V last = largest_of(g_, 0, band_of);
      if (hn::AllFalse(Tag<double>(), last > splat<V>(band))) return;
    }
  }

  // ½·(B⁻¹ − A⁻¹), for p's covariance or q's precision. For close pairs it is ½·B⁻¹·(A − B)·A⁻¹,
  // which would instead cancel if the ratios of their units were far apart.
  HWY_NOINLINE void add_gap(Side& own, Side& other, Total<G>& total) {
    const Tag<double> d;
    const MatrixKind kind = inverse_of(own.kind());
    const Matrix inverse = own.symmetric(kind);
    if (other.is_diagonal()) {
      add_scaled(inverse, own, kind, splat<V>(-0.5), splat<V>(0), total);
      return total.add_to_diagonal(
          [&](size_t i) GAUSSKL_INLINE { return diagonal_term(other, kind, i) * 0.5; });
    }
    const auto gap = [&](size_t i) GAUSSKL_INLINE {
      return other.unit_chunk(kind, i) - own.unit_chunk(kind, i);
    };
    auto close = hn::MaskFalse(d);
    if (own.form().id == other.form().id)
      close = largest_of(g_, 0, [&](size_t i) GAUSSKL_INLINE { return hn::Abs(gap(i)); }) <=
              splat<V>(1);
    if (!hn::AllTrue(d, close)) {
      const V half = hn::IfThenZeroElse(close, splat<V>(0.5));
      add_scaled(other.symmetric(kind), other, kind, half, splat<V>(0), total);
      add_scaled(inverse, own, kind, hn::Neg(half), splat<V>(0), total);
    }
    if (hn::AllFalse(d, close)) return;
    const Matrix difference = relative_difference(other, own);
    each_chunk(g_, [&](size_t i) GAUSSKL_INLINE {
      keep(diagonal_ + i * G::kPairs,
           hn::IfThenElseZero(close, splat<V>(0.5) / chunk_of<G>(ratios_, i)));
    });
    const Matrix left = m_.fill(scratch_[1], [&](size_t i, size_t j) GAUSSKL_INLINE {
      return m_.chunk(difference, i, j) * entry_of<G>(diagonal_, j);
    });
    const Matrix product = m_.multiply(left, inverse, scratch_[2], Part::kLower);
    total.add([&](size_t i, size_t j) GAUSSKL_INLINE {
      return Term{m_.chunk(product, i, j), other.unit_chunk(kind, i) + own.unit_entry(kind, j)};
    });
  }

  // The lower triangle of Y = Xqᵀ·N, where N = Xq·(Cp − Cq) is left in scratch_[2]. Both are in q's
  // units, and divided by 2^shift_.
  HWY_NOINLINE Matrix pulled_difference(Side& p, Side& q) {
    if (std::exchange(has_shared_, p.is_factor() && q.is_factor()))
      return {scratch_[1], Part::kLower};
    compare_units(q, p, MatrixKind::kCovariance);
    const Matrix of_p = p.root();
    const Matrix of_q = q.root();
    const V shrink = times_power(splat<V>(1), hn::Neg(shift_));
    const Matrix difference =
        m_.fill_transposed(scratch_[1], splat<V>(0), [&](size_t i, size_t j) GAUSSKL_INLINE {
          return hn::MulSub(m_.chunk(of_p, i, j), chunk_of<G>(ratios_, i),
                            m_.chunk(of_q, i, j) * shrink);
        });
    const Matrix n = m_.multiply(q.whitener(), difference, scratch_[2], Part::kLower);
    return m_.multiply(q.precision_root(), m_.transpose_lower(n, scratch_[0], splat<V>(0)),
                       scratch_[1], Part::kLower);
  }

  // The lower triangle of Pq·Cp, less 1/Cp,ii on the diagonal. That is Xqᵀ·N + 1/Cq,ii − 1/Cp,ii.
  HWY_NOINLINE void add_factor_of_p(Side& p, Side& q, Total<G>& total) {
    if (q.is_diagonal()) {
      const Matrix root = p.root();
      total.add([&](size_t i, size_t j) GAUSSKL_INLINE {
        const V unit = q.unit_chunk(MatrixKind::kPrecision, i);
        return Term{m_.chunk(root, i, j) / q.scaled_variance(i),
                    p.unit_chunk(MatrixKind::kCovariance, i) + unit + unit};
      });
      return total.add_to_diagonal(
          [&](size_t i) GAUSSKL_INLINE { return quotient(splat<V>(-1), p.root_diagonal(i)); });
    }
    const Matrix y = pulled_difference(p, q);
    total.add([&](size_t i, size_t j) GAUSSKL_INLINE {
      return Term{m_.chunk(y, i, j), q.unit_chunk(MatrixKind::kPrecision, i) + shift_};
    });
    total.add_to_diagonal([&](size_t i) GAUSSKL_INLINE {
      const V of_p = p.root_diagonal(i);
      const V of_q = q.root_diagonal(i);
      return quotient((of_p - of_q) / hn::Max(of_p, of_q), hn::Min(of_p, of_q));
    });
  }

  // The lower triangle of −Xqᵀ·(N + Nᵀ + N·Nᵀ) = −(Y + Xqᵀ·Nᵀ + Y·Nᵀ). The middle term is upper
  // triangular, and the last takes only Y's lower triangle.
  HWY_NOINLINE void add_factor_of_q(Side& p, Side& q, Total<G>& total) {
    const Matrix y = pulled_difference(p, q);
    const Matrix n{scratch_[2], Part::kLower};
    const Matrix whitener = q.whitener();
    const Matrix product = m_.multiply(y, n, scratch_[0], Part::kLower);
    for (size_t j = 0; j < g_.dim(); ++j)
      m_.set_entry(m_.at(y.data, j, j),
                   hn::MulAdd(m_.entry(whitener, j, j), m_.entry(n, j, j), m_.entry(y, j, j)));
    const V shrink = times_power(splat<V>(1), hn::Neg(shift_));
    total.add([&](size_t i, size_t j) GAUSSKL_INLINE {
      return Term{hn::NegMulSub(m_.chunk(y, i, j), shrink, m_.chunk(product, i, j)),
                  q.unit_chunk(MatrixKind::kPrecision, i) + (shift_ + shift_)};
    });
  }

  V shift_{};
  G g_;
  Matrices<G> m_;
  double* ratios_;
  double* diagonal_;  // of whichever matrix a formula needs only that of
  std::array<double*, 3> scratch_;
  // Whether p's formula has left the difference that q's needs too.
  bool has_shared_ = false;
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
