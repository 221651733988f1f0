// The first tier for gradients of two small Cholesky factors in float, which is what PyTorch's
// distributions hold. It works in double, where nothing of a float's size needs scaling, with a
// pair in each lane. docs/gradients.md has the formulas. A mean's gradient has the general code's
// bits.
#if defined(GAUSSKL_GRADIENT_SMALL_FACTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_GRADIENT_SMALL_FACTORS_INL_H
#undef GAUSSKL_GRADIENT_SMALL_FACTORS_INL_H
#else
#define GAUSSKL_GRADIENT_SMALL_FACTORS_INL_H
#endif

#include "gradient/full_delivery-inl.h"
#include "gradient/full_operand-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

class SmallFactors {
 public:
  static bool takes(const Pairs& pairs) {
    return !pairs.p.in_double && pairs.divergence == Divergence::kKl &&
           pairing_of(pairs.p.form, pairs.q.form) == Pairing::kFactors;
  }

  // Returns false if memory runs out.
  [[nodiscard]] HWY_INLINE bool start(const GradientJob& job) {
    job_ = &job;
    g_ = {job.pairs.dim()};
    padded_ = round_up(g_.dim(), kHeight);
    Arena measure(nullptr);
    lay_out(measure);
    if (!memory_.allocate(measure.used())) return false;
    Arena arena(memory_.get());
    lay_out(arena);
    std::fill(whitener_, memory_.get() + arena.used(), 0);
    return true;
  }

  // For consecutive pairs. Returns a bit for each that is invalid, has a weight that is not finite,
  // or is too thin, and so has had zeros.
  HWY_NOINLINE uint64_t run(const Group<kLanes<double>>& group) {
    const Tag<double> d;
    alignas(kCacheLine) double upstream[N];
    load_lanes(job_->upstream, group, 1, upstream);
    load(group);
    const V spoiled = subtract() + get<G>(upstream) * splat<V>(0);
    const auto kept = hn::And(spoiled == splat<V>(0), invert() < splat<V>(kMostInflation));
    const Scale weight{get<G>(upstream), kept};
    pull();
    if (job_->targets[kSpreadP].wanted() || job_->targets[kSpreadQ].wanted()) find_spreads(weight);
    for (const Input input : {kMeanP, kMeanQ}) {
      for (size_t i = 0; i < g_.dim(); ++i)
        keep(results_[input] + i * N,
             weight.of(input == kMeanP ? entry(pull_, i) : hn::Neg(entry(pull_, i))));
    }
    for (size_t input = 0; input < kInputCount; ++input) {
      if (job_->targets[input].wanted())
        hand_over(g_, job_->targets[input], false, group, results_[input]);
    }
    return hn::BitsFromMask(d, hn::AndNot(kept, hn::FirstN(d, group.count)));
  }

 private:
  using G = AcrossLanes<Tag<double>>;
  using V = Vec<double>;
  static constexpr size_t N = G::N;
  // A product's block.
  static constexpr size_t kHeight = 4;
  static constexpr size_t kWidth = kVectorRegisters / 8;
  // Of Σ Sii·(S⁻¹)ii. Xq then stays under 2²⁰⁰, and no product overflows.
  static constexpr double kMostInflation = 0x1p100;

  struct Scale {
    // Adding 0 leaves no −0.
    [[nodiscard]] HWY_INLINE V of(V x) const {
      return hn::IfThenElseZero(kept, hn::MulAdd(x, weight, splat<V>(0)));
    }
    V weight;
    MaskOf<V> kept;
  };

  // A lower triangle among zeros. An odd pitch keeps a column out of one cache set.
  struct Square {
    [[nodiscard]] HWY_INLINE double* at(size_t i, size_t j) const {
      return data + i * down + j * across;
    }
    [[nodiscard]] HWY_INLINE V operator()(size_t i, size_t j) const { return get<G>(at(i, j)); }
    [[nodiscard]] HWY_INLINE Square transposed() const { return {data, across, down}; }
    double* data;
    size_t down;
    size_t across;
  };
  [[nodiscard]] HWY_INLINE Square square(double* data) const {
    return {data, (padded_ + 1) * N, N};
  }
  static HWY_INLINE V entry(const double* array, size_t i) { return get<G>(array + i * N); }

  void lay_out(Arena& arena) {
    const size_t dim = g_.dim();
    for (double** side : {&p_, &q_}) *side = arena.take(g_.side_size());
    for (double** matrix : {&whitener_, &difference_, &n_, &y_})
      *matrix = arena.take(padded_ * (padded_ + 1) * N);
    for (double** array : {&signs_p_, &signs_q_, &gaps_, &whitened_, &pull_})
      *array = arena.take(dim * N);
    for (size_t input = 0; input < kInputCount; ++input)
      results_[input] = arena.take(((Pairs::is_mean(input) ? dim : dim * dim) + N) * N);
  }

  HWY_INLINE void load(const Group<N>& group) const {
    for (const auto& [side, batch] :
         {std::pair(p_, &job_->pairs.p), std::pair(q_, &job_->pairs.q)}) {
      load_spread(g_, side, *batch, group, batch->info().factor == Factor::upper);
      load_array(g_, side, kMean, batch->mean, group);
    }
  }

  // Takes Cp − Cq, with each column's sign that of its diagonal entry, and Δ. Returns 0 unless p or
  // a mean is invalid.
  HWY_INLINE V subtract() const {
    const G g = g_;
    double* const p = p_;
    double* const q = q_;
    double* const signs_p = signs_p_;
    double* const signs_q = signs_q_;
    const Square difference = square(difference_);
    const V zero = splat<V>(0);
    V strays = zero;
    V spoiled = zero;
    each_dimension(g, [&](size_t i) GAUSSKL_INLINE {
      const V of_p = get<G>(g.at(p, kDiagonal, i));
      const V of_q = get<G>(g.at(q, kDiagonal, i));
      const V gap = (hn::Abs(of_p) - hn::Abs(of_q)) / hn::Abs(of_p * of_q);
      const V delta = get<G>(g.at(p, kMean, i)) - get<G>(g.at(q, kMean, i));
      keep(signs_p + i * N, hn::And(of_p, splat<V>(-0.0)));
      keep(signs_q + i * N, hn::And(of_q, splat<V>(-0.0)));
      keep(gaps_ + i * N, gap);
      keep(g.at(p, kMean, i), delta);
      V sum = gap + delta;
      loop<false>(0, i + 1, 1, [&](size_t j) GAUSSKL_INLINE {
        const V change = hn::Xor(get<G>(g.at(p, kGivenLower, i, j)), entry(signs_p, j)) -
                         hn::Xor(get<G>(g.at(q, kGivenLower, i, j)), entry(signs_q, j));
        keep(difference.at(i, j), change);
        sum += change;
        if (j < i) strays = hn::Or(strays, get<G>(g.at(p, kGivenUpper, i, j)));
      });
      spoiled = hn::MulAdd(sum, zero, spoiled);
    });
    return spoiled + hn::Abs(strays);
  }

  // Forms Xq as Operand does, and returns Σ Sii·(S⁻¹)ii, which is NaN if q is invalid.
  HWY_INLINE V invert() const {
    const G g = g_;
    double* const q = q_;
    const Square whitener = square(whitener_);
    const V inflation = prepare(g, q, GAUSSKL_CHOLESKY).total;
    each_dimension(g, [&](size_t i) GAUSSKL_INLINE {
      const V root = hn::Sqrt(get<G>(g.at(q, kReciprocal, i)));
      each_column(g, i, [&](size_t j) GAUSSKL_INLINE {
        keep(whitener.at(i, j), hn::Neg(get<G>(g.at(q, kInverse, i, j))) * root);
      });
      keep(whitener.at(i, i), root);
    });
    return inflation;
  }

  // z = Xq·Δ and y = Xqᵀ·z, in the order of Matrices::apply.
  HWY_INLINE void pull() const {
    const size_t dim = g_.dim();
    const auto apply = [&](Square a, const double* x, bool is_lower, double* out) GAUSSKL_INLINE {
      loop<false>(0, dim, kHeight, [&](size_t top) GAUSSKL_INLINE {
        sum_products<kHeight, 1, false>(
            is_lower ? Range{0, std::min(dim, top + kHeight)} : Range{top, dim},
            [&](size_t c, size_t k) GAUSSKL_INLINE { return a(top + c, k); },
            [&](size_t, size_t k) GAUSSKL_INLINE { return entry(x, k); },
            [&](size_t c, size_t, V sum) GAUSSKL_INLINE {
              if (top + c < dim) keep(out + (top + c) * N, sum);
            });
      });
    };
    apply(square(whitener_), g_.at(p_, kMean, 0), true, whitened_);
    apply(square(whitener_).transposed(), whitened_, false, pull_);
  }

  // Gives the blocks of a·b that reach the lower triangle to store(i, j, sum). terms(rows, columns)
  // is the range in which neither is zero.
  template <class Terms, class Store>
  HWY_INLINE void multiply(Square a, Square b, Terms terms, Store store) const {
    const size_t dim = g_.dim();
    loop<false>(0, dim, kHeight, [&](size_t top) GAUSSKL_INLINE {
      const Range rows{top, std::min(dim, top + kHeight)};
      loop<false>(0, rows.end, kWidth, [&](size_t left) GAUSSKL_INLINE {
        sum_products<kHeight, kWidth, false>(
            terms(rows, Range{left, std::min(dim, left + kWidth)}),
            [&](size_t c, size_t k) GAUSSKL_INLINE { return a(top + c, k); },
            [&](size_t r, size_t k) GAUSSKL_INLINE { return b(k, left + r); },
            [&](size_t c, size_t r, V sum) GAUSSKL_INLINE { store(top + c, left + r, sum); });
      });
    });
  }

  // Where entry (i, j) of a lower factor's gradient goes.
  [[nodiscard]] HWY_INLINE Square result(Input spread) const {
    const Square by_rows{results_[spread], g_.dim() * N, N};
    const bool is_upper = job_->pairs.side_of(spread).info().factor == Factor::upper;
    return is_upper != takes_columns(job_->targets[spread]) ? by_rows.transposed() : by_rows;
  }

  HWY_INLINE void find_spreads(const Scale weight) const {
    const size_t dim = g_.dim();
    const Square x = square(whitener_);
    const Square n = square(n_);
    const Square y = square(y_);
    const auto into = [](Square out) GAUSSKL_INLINE {
      return [out](size_t i, size_t j, V sum) GAUSSKL_INLINE { keep(out.at(i, j), sum); };
    };
    // Sets a gradient's entries to value(i, j), with on_diagonal(i) added there.
    const auto finish = [&](Square out, const double* signs, auto value,
                            auto on_diagonal) GAUSSKL_INLINE {
      loop<false>(0, dim, 1, [&](size_t i) GAUSSKL_INLINE {
        loop<false>(0, i, 1, [&](size_t j) GAUSSKL_INLINE {
          keep(out.at(i, j), weight.of(hn::Xor(value(i, j), entry(signs, j))));
        });
        keep(out.at(i, i), weight.of(hn::Xor(value(i, i) + on_diagonal(i), entry(signs, i))));
      });
    };
    multiply(
        x, square(difference_),
        [](Range rows, Range columns) { return Range{columns.begin, rows.end}; }, into(n));
    multiply(
        x.transposed(), n, [dim](Range rows, Range) { return Range{rows.begin, dim}; }, into(y));
    if (job_->targets[kSpreadP].wanted())
      finish(result(kSpreadP), signs_p_, y,
             [gaps = gaps_](size_t i) GAUSSKL_INLINE { return entry(gaps, i); });
    if (!job_->targets[kSpreadQ].wanted()) return;
    // p's side has served.
    const Square product{p_, dim * N, N};
    multiply(
        y, n.transposed(), [](Range, Range columns) { return Range{0, columns.end}; },
        [=](size_t i, size_t j, V sum) GAUSSKL_INLINE {
          if (i < dim && j < dim) keep(product.at(i, j), sum);
        });
    finish(
        result(kSpreadQ), signs_q_,
        [=, pull = pull_, whitened = whitened_](size_t i, size_t j) GAUSSKL_INLINE {
          return hn::NegMulSub(entry(pull, i), entry(whitened, j), y(i, j) + product(i, j));
        },
        [=](size_t i) GAUSSKL_INLINE { return hn::Neg(x(i, i) * n(i, i)); });
  }

  const GradientJob* job_ = nullptr;
  G g_;
  size_t padded_ = 0;
  Buffer<double> memory_;
  double* p_ = nullptr;  // sides
  double* q_ = nullptr;
  double* whitener_ = nullptr;  // squares
  double* difference_ = nullptr;
  double* n_ = nullptr;
  double* y_ = nullptr;
  double* signs_p_ = nullptr;  // arrays
  double* signs_q_ = nullptr;
  double* gaps_ = nullptr;  // 1/Cq[i][i] − 1/Cp[i][i]
  double* whitened_ = nullptr;
  double* pull_ = nullptr;
  std::array<double*, kInputCount> results_{};
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
