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

#include "full/scaled-inl.h"
#include "gradient/matrices-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// The power of the covariance that a symmetric matrix is.
enum class Kind : int8_t { kCovariance = 1, kPrecision = -1 };

constexpr Kind inverse_of(Kind kind) {
  return kind == Kind::kCovariance ? Kind::kPrecision : Kind::kCovariance;
}

template <class V>
HWY_INLINE V times_sign(V x, V signed_value) {
  return hn::Xor(x, hn::And(signed_value, hn::SignBit(hn::DFromV<V>())));
}

// Hands out consecutive pieces of one allocation.
class Arena {
 public:
  explicit Arena(double* memory) : next_(memory) {}
  double* take(size_t size) { return std::exchange(next_, next_ + size); }

 private:
  double* next_;
};

template <class G>
class Operand : public ScaledSide<G> {
 public:
  using V = typename G::V;
  using Side = ScaledSide<G>;

  static size_t size(G g) {
    return Side::size(g) + array_size(g) + kSlots * Matrices<G>(g.dim()).size();
  }

  Operand(G g, const Batch& batch, Arena& arena)
      : Side(g, batch, arena.take(Side::size(g))),
        g_(g),
        m_(g.dim()),
        slots_(arena.take(kSlots * m_.size())),
        roots_(arena.take(array_size(g))) {}

  // Returns whether the spreads are new.
  bool load(const Group<G::kPairs>& group, bool is_first) {
    const Batch& batch = this->batch();
    if (is_first || !batch.mean.is_fixed()) this->load_means(group);
    if (!is_first && batch.spread.is_fixed()) return false;
    this->load_spreads(group);
    formed_ = {};
    // Factoring overwrites the given matrix, whose differences are exact.
    if (this->is_factor()) formed_[kRoot] = given_factor();
    if (this->is_symmetric()) formed_[slot_of(kind())] = given_symmetric();
    return true;
  }

  [[nodiscard]] bool is_diagonal() const { return !this->batch().is_full(); }
  // Of a symmetric form.
  [[nodiscard]] Kind kind() const {
    return this->batch().info().power < 0 ? Kind::kPrecision : Kind::kCovariance;
  }

  // A matrix of this kind is in the caller's units once entry (i, j) is multiplied by 2 to the sum
  // of the chunk at i and the entry at j.
  [[nodiscard]] HWY_INLINE V unit_chunk(Kind kind, size_t i) const {
    return chunk_of<G>(this->units(), i) * splat<V>(static_cast<int>(kind));
  }
  [[nodiscard]] HWY_INLINE V unit_entry(Kind kind, size_t j) const {
    return entry_of<G>(this->units(), j) * splat<V>(static_cast<int>(kind));
  }

  // C, the lower Cholesky factor with a positive diagonal.
  HWY_NOINLINE Matrix root() {
    if (formed_[kRoot].data != nullptr) return formed_[kRoot];
    double* roots = roots_of(kPivot);
    return formed_[kRoot] = m_.fill_lower(
               slot(kRoot),
               [&](size_t i, size_t j)
                   GAUSSKL_INLINE { return triangle(kLower, i, j) * entry_of<G>(roots, j); },
               [&](size_t j) GAUSSKL_INLINE { return entry_of<G>(roots, j); });
  }

  // X = C⁻¹
  HWY_NOINLINE Matrix whitener() {
    if (formed_[kWhitener].data != nullptr) return formed_[kWhitener];
    double* roots = roots_of(kReciprocal);
    return formed_[kWhitener] = m_.fill_lower(
               slot(kWhitener),
               [&](size_t i, size_t j) GAUSSKL_INLINE {
                 return hn::Neg(triangle(kInverse, i, j)) * chunk_of<G>(roots, i);
               },
               [&](size_t j) GAUSSKL_INLINE { return entry_of<G>(roots, j); });
  }

  // Xᵀ
  Matrix precision_root() {
    Matrix& formed = formed_[kPrecisionRoot];
    if (formed.data == nullptr) formed = m_.transpose(whitener(), slot(kPrecisionRoot));
    return formed;
  }

  // S = C·Cᵀ or P = Xᵀ·X.
  HWY_NOINLINE Matrix symmetric(Kind kind) {
    Matrix& formed = formed_[slot_of(kind)];
    if (formed.data != nullptr) return formed;
    const Matrix half = root_of(kind);
    return formed = m_.mirror(m_.multiply(half, half, slot(slot_of(kind)), Part::kLower));
  }

  // The diagonal alone of symmetric(kind), for a full Gaussian.
  HWY_NOINLINE void diagonal_of(Kind kind, double* out) {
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
      put(out + i * G::kPairs, sum);
    }
  }

  // The chunk at row i of C's diagonal, in the caller's units.
  [[nodiscard]] HWY_INLINE Wide<V> root_diagonal(size_t i) const {
    if (this->is_factor()) return widened(hn::Abs(chunk_of<G>(this->given(), i)));
    return normalised<V>(
        {hn::Sqrt(get<G>(g_.at(this->memory(), is_diagonal() ? kDiagonal : kPivot, i))),
         chunk_of<G>(this->units(), i)});
  }

  // For a diagonal form.
  [[nodiscard]] HWY_INLINE V scaled_variance(size_t i) const {
    return get<G>(g_.at(this->memory(), kDiagonal, i));
  }

 private:
  enum Slot : uint8_t { kRoot, kWhitener, kPrecisionRoot, kCovariance, kPrecision, kSlots };

  static Slot slot_of(Kind kind) { return kind == Kind::kCovariance ? kCovariance : kPrecision; }
  [[nodiscard]] double* slot(Slot which) const { return slots_ + which * m_.size(); }
  Matrix root_of(Kind kind) { return kind == Kind::kCovariance ? root() : precision_root(); }

  [[nodiscard]] HWY_INLINE V triangle(Triangle which, size_t i, size_t j) const {
    return get<G>(g_.at(this->memory(), which, i, j));
  }
  [[nodiscard]] HWY_INLINE V diagonal(size_t j) const {
    return G::entry(g_.at(this->memory(), kDiagonal, j));
  }

  double* roots_of(SideArray array) {
    this->factor();
    each_chunk(g_, [&](size_t i) GAUSSKL_INLINE {
      put(roots_ + i * G::kPairs, hn::Sqrt(get<G>(g_.at(this->memory(), array, i))));
    });
    return roots_;
  }

  // Negating a column leaves the covariance as it is.
  [[nodiscard]] Matrix given_factor() const {
    return m_.fill_lower(
        slot(kRoot),
        [&](size_t i, size_t j)
            GAUSSKL_INLINE { return times_sign(triangle(kLower, i, j), diagonal(j)); },
        [&](size_t j) GAUSSKL_INLINE { return hn::Abs(diagonal(j)); });
  }

  [[nodiscard]] Matrix given_symmetric() const {
    return m_.mirror(m_.fill_lower(
        slot(slot_of(kind())),
        [&](size_t i, size_t j) GAUSSKL_INLINE { return triangle(kLower, i, j); },
        [&](size_t j) GAUSSKL_INLINE { return diagonal(j); }));
  }

  G g_;
  Matrices<G> m_;
  double* slots_;
  double* roots_;  // of the pivots or their reciprocals, while a matrix is formed
  std::array<Matrix, kSlots> formed_{};
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
