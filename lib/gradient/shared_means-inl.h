// The means' share of the gradients of many pairs that have the same two spreads, by matrix
// products on blocks of pairs. A mean's gradient has the bits that its pair would have alone.
//
// Every matrix here lies by rows, which are a `pitch` apart and end in zeros.
#if defined(GAUSSKL_GRADIENT_SHARED_MEANS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_GRADIENT_SHARED_MEANS_INL_H
#undef GAUSSKL_GRADIENT_SHARED_MEANS_INL_H
#else
#define GAUSSKL_GRADIENT_SHARED_MEANS_INL_H
#endif

#include "core/large_buffer.h"
#include "divergence/divergences-inl.h"
#include "gradient/full_operand-inl.h"
#include "gradient/tile_delivery-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// The means add factor·left·rightᵀ to a spread's gradient, with two of these for left and right.
enum class MeanVector : uint8_t { kDelta, kWhitened /* X·Δ */, kPull /* P·Δ */ };
struct OuterProduct {
  double factor;
  MeanVector left;
  MeanVector right;
};

// A diagonal form takes the product's diagonal, times its slope.
constexpr OuterProduct outer_product_for(const FormInfo& form) {
  if (is_diagonal(form)) return {-0.5, MeanVector::kPull, MeanVector::kDelta};
  if (form.factor != Factor::none) return {-1, MeanVector::kPull, MeanVector::kWhitened};
  if (form.power > 0) return {-0.5, MeanVector::kPull, MeanVector::kPull};
  return {0.5, MeanVector::kDelta, MeanVector::kDelta};
}

class SharedMeans {
 public:
  static constexpr size_t kBlock = 64;
  // After this many pairs, the sums should go where rounding does not build up.
  static constexpr size_t kMostSummed = 64 * kBlock;

  // Returns false if memory runs out.
  [[nodiscard]] HWY_INLINE bool start(const GradientJob& job) {
    job_ = &job;
    dim_ = job.pairs.dim();
    // An odd number of vectors keeps the rows out of each other's cache sets.
    pitch_ = round_up(dim_, kWidth);
    if (pitch_ % (8 * N) == 0) pitch_ += N;
    Arena measure(nullptr);
    lay_out(measure);
    if (!allocate_large(memory_, measure.used())) return false;
    std::fill_n(memory_.get(), measure.used(), 0);
    Arena arena(memory_.get());
    lay_out(arena);
    return true;
  }

  // For a side whose precision meets the means. Returns false if its numbers are not moderate.
  template <class G>
  HWY_NOINLINE bool add_side(size_t index, Operand<G>& operand) {
    Side& side = sides_[index];
    const Matrices<G> m(G{dim_});
    const bool is_diagonal = operand.is_diagonal();
    side.form = &operand.form();
    const Matrix matrix = is_diagonal           ? Matrix{}
                          : operand.is_factor() ? operand.whitener()
                                                : operand.symmetric(MatrixKind::kPrecision);
    bool is_moderate = true;
    for (size_t i = 0; i < dim_; ++i) {
      const double unit = operand.units()[i * G::kPairs];
      if (!(std::abs(unit) < kMostExponent)) return false;
      side.inverse_units[i] = std::ldexp(1, -static_cast<int>(unit));
      if (is_diagonal) side.transposed[i] = operand.scaled_variance_at(i);
      for (size_t k = 0; !is_diagonal && k < (operand.is_factor() ? i + 1 : dim_); ++k) {
        const double entry = *m.at(matrix.data, i, k);
        is_moderate &= std::abs(entry) < 0x1p100;
        side.transposed[k * pitch_ + i] = entry;
        if (operand.is_factor()) side.whitener[i * pitch_ + k] = entry;
      }
    }
    return is_moderate;
  }

  // Gives up to kBlock pairs their means' gradients. Returns a bit for each pair that is invalid or
  // not moderate, and so has had zeros.
  HWY_NOINLINE uint64_t run(Range rows) {
    count_ = rows.size();
    left_over_ = 0;
    load(rows);
    for (Side& side : sides_) {
      if (side.form != nullptr) find_pulls(side);
    }
    for (size_t n = 0; n < count_; ++n) weight_ += weights_[n];
    for (const Input input : {kMeanP, kMeanQ}) {
      if (job_->targets[input].wanted()) deliver(input, rows);
    }
    for (Side& side : sides_) {
      if (side.form != nullptr && side.sums != nullptr) add_products(side);
    }
    return left_over_;
  }

  // Σw, and for a side's spread the chunk at (i, j) of Σw·factor·left·rightᵀ, or of its diagonal.
  [[nodiscard]] double weight() const { return weight_; }
  [[nodiscard]] const double* sums(size_t side, size_t i, size_t j) const {
    return sides_[side].sums + j * pitch_ + i;
  }
  void clear_sums() {
    weight_ = 0;
    for (const Side& side : sides_) {
      if (side.sums != nullptr) std::fill_n(side.sums, side.rows * pitch_, 0);
    }
  }

 private:
  using V = Vec<double>;
  static constexpr size_t N = kLanes<double>;
  static constexpr size_t kWidth = std::max<size_t>(N, 4);
  // Of units, weights and differences. No product of them and two entries then overflows.
  static constexpr int kMostExponent = 120;
  static constexpr double kLargest = 0x1p120;

  struct Side {
    const FormInfo* form = nullptr;  // null unless its precision meets the means
    size_t rows = 0;                 // of each of its matrices
    double* inverse_units = nullptr;
    double* transposed = nullptr;  // Xᵀ, or else P, or a row of scaled variances
    double* whitener = nullptr;
    double* sums = nullptr;  // transposed
    double* whitened = nullptr;
    double* pulls = nullptr;
  };

  // b(r, k) is first[r·down + k·across].
  struct Entries {
    const double* first;
    size_t down;
    size_t across;
  };

  void lay_out(Arena& arena) {
    for (double** block : {&deltas_, &scaled_, &packed_}) *block = arena.take(kBlock * pitch_ + N);
    weights_ = arena.take(kBlock + N);
    sizes_ = arena.take(kBlock);
    for (const Input input : {kSpreadP, kSpreadQ}) {
      const Batch& batch = job_->pairs.side_of(input);
      Side& side = sides_[input / 2];
      if (!meets_means(input)) continue;
      side.rows = batch.is_full() ? round_up(dim_, kWidth) : 1;
      side.inverse_units = arena.take(pitch_);
      side.transposed = arena.take(side.rows * pitch_);
      if (batch.info().factor != Factor::none) side.whitener = arena.take(side.rows * pitch_);
      if (job_->targets[input].wanted()) side.sums = arena.take(side.rows * pitch_);
      side.whitened = arena.take(kBlock * pitch_);
      side.pulls = arena.take(kBlock * pitch_);
    }
  }

  [[nodiscard]] HWY_INLINE bool meets_means(Input spread) const {
    return with_divergence(job_->pairs.divergence, [&]<class Policy>(Policy) {
      return std::ranges::contains(Policy::kDirections,
                                   spread == kSpreadQ ? Direction::kForward : Direction::kBackward);
    });
  }

  // Calls body(i) on each vector of a row.
  template <class Body>
  HWY_INLINE void each_vector_of_row(Body body) const {
    loop<false>(0, dim_, N, body);
  }
  static HWY_INLINE V at(const double* chunk) { return hn::Load(Tag<double>(), chunk); }

  HWY_INLINE void load(Range rows) {
    const Tag<double> d;
    stage_rows(job_->pairs.p.mean, rows, {0, dim_}, packed_);
    stage_rows(job_->pairs.q.mean, rows, {0, dim_}, scaled_);
    stage_rows(job_->upstream, rows, {0, 1}, weights_);
    const auto in_row = hn::FirstN(d, (dim_ - 1) % N + 1);
    for (size_t n = 0; n < count_; ++n) {
      const double* of_p = packed_ + n * dim_;
      const double* of_q = scaled_ + n * dim_;
      double* delta = deltas_ + n * pitch_;
      const auto is_moderate = [](V x, double least) GAUSSKL_INLINE {
        return hn::Or(x == splat<V>(0),
                      hn::And(hn::Abs(x) > splat<V>(least), hn::Abs(x) < splat<V>(kLargest)));
      };
      auto moderate = is_moderate(splat<V>(weights_[n]), 1 / kLargest);
      each_vector_of_row([&](size_t i) GAUSSKL_INLINE {
        V difference = hn::LoadU(d, of_p + i) - hn::LoadU(d, of_q + i);
        if (i + N > dim_) difference = hn::IfThenElseZero(in_row, difference);
        moderate = hn::And(moderate, is_moderate(difference, 0x1p-200));
        keep(delta + i, difference);
      });
      if (HWY_LIKELY(hn::AllTrue(d, moderate))) continue;
      left_over_ |= uint64_t{1} << n;
      weights_[n] = 0;
      std::fill_n(delta, dim_, 0);
    }
  }

  // The steps of SideGradient::find_pull.
  HWY_INLINE void find_pulls(const Side& side) {
    const Tag<double> d;
    const double* units = side.inverse_units;
    if (is_diagonal(*side.form)) {
      each_vector_of_row([&](size_t i) GAUSSKL_INLINE {
        const V unit = at(units + i);
        const V variance =
            hn::IfThenElse(unit == hn::Zero(d), splat<V>(1), at(side.transposed + i));
        for (size_t n = 0; n < count_; ++n)
          keep(side.pulls + n * pitch_ + i,
               at(deltas_ + n * pitch_ + i) * (unit * unit) / variance);
      });
      return;
    }
    for (size_t n = 0; n < count_; ++n) {
      const double* delta = deltas_ + n * pitch_;
      V largest = splat<V>(0x1p-400);
      each_vector_of_row([&](size_t i) GAUSSKL_INLINE {
        largest = hn::Max(largest, hn::Abs(at(delta + i) * at(units + i)));
      });
      sizes_[n] = hn::ReduceMax(d, largest);
    }
    alignas(kCacheLine) double inverse_sizes[kBlock];
    for (size_t n = 0; n < count_; n += N) {
      const V exponent = widened(at(sizes_ + n)).exponent;
      keep(sizes_ + n, power_of_two(exponent));
      keep(inverse_sizes + n, power_of_two(hn::Neg(exponent)));
    }
    scale_rows(deltas_, inverse_sizes, units, scaled_);
    const size_t rows = round_up(count_, kWidth);
    if (side.whitener == nullptr) {
      multiply(side.transposed, {scaled_, pitch_, 1}, rows, dim_, Part::kAll, side.pulls);
    } else {
      multiply(side.transposed, {scaled_, pitch_, 1}, rows, dim_, Part::kUpper, side.whitened);
      multiply(side.whitener, {side.whitened, pitch_, 1}, rows, dim_, Part::kLower, side.pulls);
      if (side.sums != nullptr) scale_rows(side.whitened, sizes_, nullptr, side.whitened);
    }
    scale_rows(side.pulls, sizes_, units, side.pulls);
  }

  // Multiplies entry (n, i) by of_rows[n], and by of_columns[i] unless that is null.
  HWY_NOINLINE void scale_rows(const double* from, const double* of_rows, const double* of_columns,
                               double* to) const {
    for (size_t n = 0; n < count_; ++n, from += pitch_, to += pitch_) {
      const V scale = splat<V>(of_rows[n]);
      each_vector_of_row([&](size_t i) GAUSSKL_INLINE {
        keep(to + i, at(from + i) * (of_columns == nullptr ? scale : scale * at(of_columns + i)));
      });
    }
  }

  // out[r][i] = Σ b(r, k)·a[k][i], over k below `inner`, for r below `rows`, which is a multiple of
  // kWidth. `part` is a's. With `adds`, it adds to the upper triangle of `out` instead.
  HWY_NOINLINE void multiply(const double* a, Entries b, size_t rows, size_t inner, Part part,
                             double* out, bool adds = false) const {
    const size_t pitch = pitch_;
    each_block_of<3, false>(divide_up(dim_, N), [&](size_t first, auto chunks) GAUSSKL_INLINE {
      const size_t left = first * N;
      const size_t right = left + chunks * N;
      const Range terms{part == Part::kLower ? left : 0,
                        part == Part::kUpper ? std::min(inner, right) : inner};
      loop<false>(0, adds ? std::min(rows, right) : rows, kWidth, [&](size_t top) GAUSSKL_INLINE {
        const double* of_b = b.first + top * b.down;
        sum_products<chunks, kWidth, false>(
            terms,
            [&](size_t c, size_t k) GAUSSKL_INLINE { return at(a + k * pitch + left + c * N); },
            [&](size_t r, size_t k)
                GAUSSKL_INLINE { return splat<V>(of_b[r * b.down + k * b.across]); },
            [&](size_t c, size_t r, V sum) GAUSSKL_INLINE {
              double* to = out + (top + r) * pitch + left + c * N;
              keep(to, adds ? at(to) + sum : sum);
            });
      });
    });
  }

  HWY_INLINE void deliver(Input input, Range rows) {
    const V sign = splat<V>(input == kMeanP ? 1 : -1);
    for (size_t n = 0; n < count_; ++n) {
      const V weight = splat<V>(weights_[n]) * sign;
      each_vector_of_row([&](size_t i) GAUSSKL_INLINE {
        V pull = at(sides_[1].pulls + n * pitch_ + i);
        if (sides_[0].form != nullptr) pull += at(sides_[0].pulls + n * pitch_ + i);
        // Adding 0 leaves no −0.
        hn::StoreU(pull * weight + splat<V>(0), Tag<double>(), packed_ + n * dim_ + i);
      });
    }
    deliver_tile(packed_, rows, {0, dim_}, job_->targets[input]);
  }

  HWY_INLINE void add_products(const Side& side) {
    const OuterProduct outer = outer_product_for(*side.form);
    const auto block = [&](MeanVector which) {
      return which == MeanVector::kDelta  ? deltas_
             : which == MeanVector::kPull ? side.pulls
                                          : side.whitened;
    };
    for (size_t n = 0; n < count_; ++n) sizes_[n] = weights_[n] * outer.factor;
    scale_rows(block(outer.left), sizes_, nullptr, scaled_);
    const double* right = block(outer.right);
    if (!is_diagonal(*side.form))
      return multiply(scaled_, {right, 1, pitch_}, side.rows, count_, Part::kAll, side.sums, true);
    each_vector_of_row([&](size_t i) GAUSSKL_INLINE {
      V sum = splat<V>(0);
      for (size_t n = 0; n < count_; ++n)
        sum = hn::MulAdd(at(scaled_ + n * pitch_ + i), at(right + n * pitch_ + i), sum);
      keep(side.sums + i, at(side.sums + i) + sum);
    });
  }

  const GradientJob* job_ = nullptr;
  size_t dim_ = 0;
  size_t pitch_ = 0;
  Buffer<double> memory_;
  std::array<Side, 2> sides_;
  double weight_ = 0;

  // Of the block.
  size_t count_ = 0;
  uint64_t left_over_ = 0;
  double* deltas_ = nullptr;
  double* scaled_ = nullptr;
  double* packed_ = nullptr;  // has no gaps between its rows
  double* weights_ = nullptr;
  double* sizes_ = nullptr;  // a number for each pair
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
