// One side of the pairs being differentiated, in its own units.
//
// Its dense matrices come from the side's factors when a formula first asks for them, and last
// until the spreads are loaded again. So a shared spread forms each only once.
#if defined(GAUSSKL_GRADIENT_FULL_OPERAND_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_GRADIENT_FULL_OPERAND_INL_H
#undef GAUSSKL_GRADIENT_FULL_OPERAND_INL_H
#else
#define GAUSSKL_GRADIENT_FULL_OPERAND_INL_H
#endif

#include "full/dense-inl.h"
#include "full/stream-inl.h"
#include "gradient/matrices-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

enum class MatrixKind : uint8_t { kCovariance, kPrecision };

constexpr MatrixKind inverse_of(MatrixKind kind) {
  return kind == MatrixKind::kCovariance ? MatrixKind::kPrecision : MatrixKind::kCovariance;
}

// Hands out consecutive pieces of one allocation. Without one, it only adds up their sizes.
class Arena {
 public:
  explicit Arena(double* memory) : memory_(memory) {}

  [[nodiscard]] size_t used() const { return used_; }
  double* take(size_t size) {
    used_ += size;
    return memory_ == nullptr ? nullptr : memory_ + (used_ - size);
  }

 private:
  double* memory_;
  size_t used_ = 0;
};

template <class G>
class Operand : public ScaledSide<G> {
 public:
  using V = typename G::V;
  using Side = ScaledSide<G>;

  // With `may_stream`, nothing is asked of a factor but the diagonal of its covariance.
  Operand(G g, const Batch& batch, const Batch& other, bool may_stream, Arena& arena)
      : Side(g, batch, arena.take(Side::size(g))),
        g_(g),
        m_(g),
        slots_(arena.take(slots_needed(other) * m_.size())),
        roots_(arena.take(array_size(g))),
        inverse_units_(arena.take(array_size(g))),
        may_stream_(may_stream && this->is_factor() && is_large(g)) {}

  // Returns whether the spreads are new.
  HWY_NOINLINE bool load(const Group<G::kPairs>& group, bool is_first) {
    const Batch& batch = this->batch();
    if (is_first || !batch.mean.is_fixed()) this->load_means(group);
    if (!is_first && batch.spread.is_fixed()) return false;
    if constexpr (G::kAlongRows) is_streamed_ = may_stream_ && stream(group.rows[0]);
    if (!is_streamed()) this->load_spreads(group);
    formed_ = 0;
    each_chunk(g_, [&](size_t i) GAUSSKL_INLINE {
      keep(inverse_units_ + i * G::kPairs, hn::Neg(chunk_of<G>(this->units(), i)));
    });
    if (is_streamed()) return true;
    // Factoring overwrites the given matrix, whose differences are exact.
    if (this->is_factor()) keep_given_factor();
    if (this->is_symmetric()) keep_given_symmetric();
    return true;
  }

  // If so, the factor is only in the caller's memory, and its units are the caller's.
  [[nodiscard]] bool is_streamed() const { return G::kAlongRows && is_streamed_; }

  // Of a symmetric form.
  [[nodiscard]] MatrixKind kind() const {
    return this->form().power < 0 ? MatrixKind::kPrecision : MatrixKind::kCovariance;
  }

  // A matrix of this kind is in the caller's units once entry (i, j) is multiplied by 2 to the sum
  // of the chunk at i and the entry at j.
  [[nodiscard]] HWY_INLINE V unit_chunk(MatrixKind kind, size_t i) const {
    return chunk_of<G>(units_of(kind), i);
  }
  [[nodiscard]] HWY_INLINE V unit_entry(MatrixKind kind, size_t j) const {
    return entry_of<G>(units_of(kind), j);
  }

  // C, the lower Cholesky factor with a positive diagonal.
  HWY_INLINE Matrix root() {
    if (is_missing(kRoot)) form_root();
    return {slot(kRoot), Part::kLower};
  }

  // X = C⁻¹
  HWY_INLINE Matrix whitener() {
    if (is_missing(kWhitener)) form_whitener();
    return {slot(kWhitener), Part::kLower};
  }

  // Xᵀ
  HWY_INLINE Matrix precision_root() {
    if (is_missing(kPrecisionRoot)) form_precision_root();
    return {slot(kPrecisionRoot), Part::kUpper};
  }

  // S = C·Cᵀ or P = Xᵀ·X.
  HWY_INLINE Matrix symmetric(MatrixKind kind) {
    if (is_missing(slot_of(kind))) form_symmetric(kind);
    return {slot(slot_of(kind))};
  }

  // The diagonal alone of symmetric(kind), for a full Gaussian.
  HWY_NOINLINE void diagonal_of(MatrixKind kind, double* out) {
    if (is_streamed()) {
      return m_.each_row([&](size_t i)
                             GAUSSKL_INLINE { keep(out + i * G::kPairs, streamed_variance(i)); });
    }
    if (this->is_symmetric() && kind == this->kind()) {
      for (size_t j = 0; j < g_.dim(); ++j)
        G::set_entry(out + j * G::kPairs, m_.entry(symmetric(kind), j, j));
      return;
    }
    const Matrix half = root_of(kind);
    for (size_t i = 0; i < g_.dim(); i += G::kChunkRows) {
      V sum = splat<V>(0);
      for (size_t k = 0; k < g_.dim(); ++k)
        sum = hn::MulAdd(m_.chunk(half, i, k), m_.chunk(half, i, k), sum);
      keep(out + i * G::kPairs, sum);
    }
  }

  // The chunk at row i of C's diagonal, for a full form, in the caller's units.
  [[nodiscard]] HWY_INLINE V root_diagonal(size_t i) const {
    if (this->is_factor()) return hn::Abs(chunk_of<G>(this->given(), i));
    return times_power(hn::Sqrt(get<G>(g_.at(this->memory(), kPivot, i))),
                       chunk_of<G>(this->units(), i));
  }

  // For a diagonal form.
  [[nodiscard]] HWY_INLINE V scaled_variance(size_t i) const {
    return get<G>(g_.at(this->memory(), kDiagonal, i));
  }
  [[nodiscard]] double scaled_variance_at(size_t i) const {
    return *g_.at(this->memory(), kDiagonal, i);
  }

 private:
  enum Slot : uint8_t { kRoot, kWhitener, kPrecisionRoot, kCovariance, kPrecision, kSlots };

  static constexpr size_t kLargestDimByEntries = 10;

  [[nodiscard]] size_t slots_needed(const Batch& other) const {
    if (this->is_diagonal()) return kRoot + 1;
    const bool meets_symmetric = other.is_full() && other.info().factor == Factor::none;
    return this->is_symmetric() || meets_symmetric ? kSlots : kPrecisionRoot + 1;
  }
  [[nodiscard]] bool is_missing(Slot which) const { return (formed_ >> which & 1) == 0; }
  double* to_fill(Slot which) {
    formed_ |= 1U << which;
    return slot(which);
  }
  [[nodiscard]] const double* units_of(MatrixKind kind) const {
    return kind == MatrixKind::kCovariance ? this->units() : inverse_units_;
  }
  static Slot slot_of(MatrixKind kind) {
    return kind == MatrixKind::kCovariance ? kCovariance : kPrecision;
  }
  [[nodiscard]] double* slot(Slot which) const { return slots_ + which * m_.size(); }
  Matrix root_of(MatrixKind kind) {
    return kind == MatrixKind::kCovariance ? root() : precision_root();
  }

  [[nodiscard]] HWY_INLINE V triangle(Triangle which, size_t i, size_t j) const {
    return get<G>(g_.at(this->memory(), which, i, j));
  }
  [[nodiscard]] HWY_INLINE V diagonal(size_t j) const {
    return G::entry(g_.at(this->memory(), kDiagonal, j));
  }

  [[nodiscard]] HWY_INLINE V streamed_variance(size_t i) const {
    const V root = get<G>(g_.at(this->memory(), kDiagonal, i));
    return hn::MulAdd(root, root, get<G>(g_.at(this->memory(), kTerms, i)));
  }

  // Returns false unless the factor is valid and of moderate size.
  HWY_INLINE bool stream(size_t row) {
    const Tag<double> d;
    stream_factor(g_, this->memory(), this->batch(), row);
    auto moderate = hn::FirstN(d, G::N);
    m_.each_row([&](size_t i) GAUSSKL_INLINE {
      const V root = hn::Abs(get<G>(g_.at(this->memory(), kDiagonal, i)));
      const auto fine =
          hn::And(root > splat<V>(0x1p-200), streamed_variance(i) < splat<V>(0x1p400));
      moderate = hn::And(moderate, hn::Or(fine, hn::Not(hn::FirstN(d, g_.dim() - i))));
    });
    if (!hn::AllTrue(d, moderate)) return false;
    this->take_unscaled();
    return true;
  }

  double* roots_of(SideArray array) {
    this->factor();
    each_chunk(g_, [&](size_t i) GAUSSKL_INLINE {
      keep(roots_ + i * G::kPairs, hn::Sqrt(get<G>(g_.at(this->memory(), array, i))));
    });
    return roots_;
  }

  HWY_NOINLINE void form_root() {
    double* roots = roots_of(kPivot);
    m_.fill_lower(
        to_fill(kRoot),
        [&](size_t i, size_t j)
            GAUSSKL_INLINE { return triangle(kLower, i, j) * entry_of<G>(roots, j); },
        [&](size_t j) GAUSSKL_INLINE { return entry_of<G>(roots, j); });
  }

  HWY_NOINLINE void form_whitener() {
    double* roots = roots_of(kReciprocal);
    m_.fill_lower(
        to_fill(kWhitener),
        [&](size_t i, size_t j)
            GAUSSKL_INLINE { return hn::Neg(triangle(kInverse, i, j)) * chunk_of<G>(roots, i); },
        [&](size_t j) GAUSSKL_INLINE { return entry_of<G>(roots, j); });
  }

  HWY_NOINLINE void form_precision_root() {
    m_.transpose_lower(whitener(), to_fill(kPrecisionRoot), splat<V>(0));
  }

  HWY_NOINLINE void form_symmetric(MatrixKind kind) {
    double* out = to_fill(slot_of(kind));
    if constexpr (!G::kAlongRows) {
      // Products have too much to set up for small matrices.
      if (g_.dim() <= kLargestDimByEntries && this->is_symmetric()) {
        this->factor();
        const G g = g_;
        double* side = this->memory();
        if (kind == MatrixKind::kCovariance) {
          m_.fill_symmetric(out, [=](size_t i, size_t j)
                                     GAUSSKL_INLINE { return covariance_entry(g, side, i, j); });
        } else {
          m_.fill_symmetric(out, [=](size_t i, size_t j)
                                     GAUSSKL_INLINE { return precision_entry(g, side, i, j); });
        }
        return;
      }
    }
    const Matrix half = root_of(kind);
    m_.mirror(m_.multiply(half, half, out, Part::kLower));
  }

  // Negating a column leaves the covariance as it is.
  HWY_INLINE void keep_given_factor() {
    m_.fill_lower(
        to_fill(kRoot),
        [&](size_t i, size_t j) GAUSSKL_INLINE {
          return hn::Xor(triangle(kGivenLower, i, j),
                         hn::And(diagonal(j), hn::SignBit(Tag<double>())));
        },
        [&](size_t j) GAUSSKL_INLINE { return hn::Abs(diagonal(j)); });
  }

  HWY_INLINE void keep_given_symmetric() {
    for (size_t j = 0; j < g_.dim(); ++j)
      m_.set_entry(g_.at(this->memory(), kGivenLower, j, j), diagonal(j));
    m_.fill_symmetric(to_fill(slot_of(kind())), [&](size_t i, size_t j) GAUSSKL_INLINE {
      return triangle(kGivenLower, i, j);
    });
  }

  G g_;
  Matrices<G> m_;
  double* slots_;
  double* roots_;  // of the pivots or their reciprocals, while a matrix is formed
  double* inverse_units_;
  bool may_stream_;
  bool is_streamed_ = false;
  unsigned formed_ = 0;  // a bit for each slot
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
