// Estimates of ‖H‖ and ‖H⁻¹‖ from above in O(dim²), for a large factored matrix whose scaled form
// is H. docs/full-covariance.md derives them.
#if defined(GAUSSKL_FULL_PROBES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_FULL_PROBES_INL_H
#undef GAUSSKL_FULL_PROBES_INL_H
#else
#define GAUSSKL_FULL_PROBES_INL_H
#endif

#include <numbers>

#include "full/solve-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// What the moments m[k], which are the mean xᵀ·Aᵏ·x over the probes x, say of ‖A‖.
class Moments {
 public:
  // Allows for the scatter of so few samples. A trace has no root to soften it.
  static constexpr double kSamplingMargin = 2;
  static constexpr double kTraceMargin = 4;

  explicit Moments(double zeroth) : last_(zeroth) {}

  void add(double moment) {
    third_last_ = std::exchange(second_last_, std::exchange(last_, moment));
    ++order_;
  }

  [[nodiscard]] int order() const { return order_; }
  [[nodiscard]] double lower_bound() const { return last_ / second_last_; }

  // Of tr Aᵏ.
  [[nodiscard]] double trace_bound() const { return kTraceMargin * last_; }

  // The root μ > σ of μᵏ⁻²·(μ − σ)² = margin·(m[k] − σ·m[k − 1]), where σ = m[k − 1]/m[k − 2].
  [[nodiscard]] double upper_bound() const {
    if (order_ == 1) return kSamplingMargin * last_;
    const double shift = second_last_ / third_last_;
    const double wanted = kSamplingMargin * ((1 + kRounding) * last_ - shift * second_last_);
    const auto power = [&](double x) {
      double product = 1;
      for (int k = 2; k < order_; ++k) product *= x;
      return product;
    };
    // Newton's steps stay above the root, as the left side is convex.
    double gap = std::sqrt(wanted / power(shift));
    for (double step = gap; order_ > 2 && step > gap / 16; gap -= step) {
      const double root = shift + gap;
      step = (gap - wanted / (power(root) * gap)) * root / (2 * root + (order_ - 2) * gap);
    }
    return shift + gap;
  }

 private:
  // Allows for the moments' own errors, since their difference may cancel.
  static constexpr double kRounding = 0x1p-8;

  double last_;
  double second_last_ = 0;
  double third_last_ = 0;
  int order_ = 0;
};

// Fixed pseudo-random vectors, one in each lane, which triangular steps take through the powers of
// H⁻¹, or with kOfInverse false of H. They live in the side's workspace and kTerms.
template <class T, bool kOfInverse>
class Probes {
 public:
  HWY_INLINE Probes(AlongRows<T> g, T* side)
      : g_(g),
        side_(side),
        given_(workspace(g, side)),
        next_(given_ + kCount * g.padded()),
        moments_(draw()) {}

  // Adds a moment.
  HWY_NOINLINE const Moments& step() {
    const bool is_first_half = moments_.order() % 2 == 0;
    const SideArray weights =
        kOfInverse ? (is_first_half ? kReciprocal : kDiagonal) : (is_first_half ? kPivot : kTerms);
    moments_.add(is_first_half == kOfInverse ? take<false>(weights) : take<true>(weights));
    std::swap(given_, next_);
    return moments_;
  }

 private:
  using G = AlongRows<T>;
  using V = Vec<T>;
  static constexpr size_t kChunks = HWY_MAX_BYTES >= 64 ? 1 : 2;
  static constexpr size_t kCount = kChunks * G::N;

  // Applies L or its inverse. Numbered backwards, Lᵀ is lower triangular too.
  template <bool kTransposed>
  struct Step {
    static constexpr bool kMultiplies = !kOfInverse;
    static constexpr ptrdiff_t kDirection = kTransposed ? -1 : 1;
    static constexpr ptrdiff_t kRowStep = kDirection * ptrdiff_t{kCount};

    G g;
    T* side;
    T* from;
    T* to;
    const T* weights;
    V squares;

    [[nodiscard]] HWY_INLINE size_t row(size_t i) const {
      return kTransposed ? g.dim() - 1 - i : i;
    }
    [[nodiscard]] HWY_INLINE T* known(size_t first) const {
      return opaque(from + row(first) * kCount);
    }
    [[nodiscard]] HWY_INLINE V given(size_t first, size_t r, size_t c) const {
      return get<G>(known(first) + static_cast<ptrdiff_t>(r) * kRowStep + c * G::N);
    }
    [[nodiscard]] HWY_INLINE auto coefficients(size_t first, size_t k) const {
      if constexpr (kTransposed) {
        return [g = g, column = side + row(first) * G::kPanelRows, top = row(k)](size_t r, size_t j)
                   GAUSSKL_INLINE {
                     return G::entry(opaque(g.at(column, kLower, top - j, 0)) - r * G::kPanelRows);
                   };
      } else {
        return lower_coefficients(g, side, first, k);
      }
    }
    HWY_INLINE void done(size_t first, size_t r, size_t c, V x, bool /*ends_block*/) {
      const ptrdiff_t offset = static_cast<ptrdiff_t>(r) * kDirection;
      const V weighted = x * G::entry(opaque(weights + row(first)) + offset);
      put(opaque(to + row(first) * kCount) + offset * ptrdiff_t{kCount} + c * G::N, weighted);
      squares = hn::MulAdd(weighted, x, squares);
    }
  };

  static HWY_INLINE double mean(V squares) {
    return hn::ReduceSum(Tag<T>(), squares) / static_cast<double>(kCount);
  }

  template <bool kTransposed>
  HWY_INLINE double take(SideArray weights) {
    Step<kTransposed> system{g_, side_, given_, next_, g_.at(side_, weights, 0), splat<V>(0)};
    substitute<G, kChunks, 0>(0, g_.dim(), false, system);
    return mean(system.squares);
  }

  // Entries are uniform with variance 1, and are then given the matrix's units.
  HWY_INLINE double draw() {
    const G g = g_;
    T* const units = next_;
    each_row_chunk(g, [&](size_t i) GAUSSKL_INLINE {
      const V diagonal = get<G>(g.at(side_, kDiagonal, i));
      const V scale = kOfInverse ? diagonal : splat<V>(1) / diagonal;
      put(g.at(side_, kTerms, i), scale);
      put(units + i, hn::Sqrt(scale) * splat<V>(kToUnitVariance));
    });
    const hn::Repartition<uint32_t, Tag<T>> words;
    V squares = splat<V>(0);
    for (size_t c = 0; c < kChunks; ++c) {
      auto state = hn::Iota(words, static_cast<uint32_t>(32 * c + 1));
      for (const uint32_t odd : {0x9E3779B1U, 0x85EBCA77U, 0xC2B2AE3DU})
        state = hn::Xor(state, hn::ShiftRight<15>(state)) * hn::Set(words, odd);
      T* const to = given_ + c * G::N;
      loop<false>(0, g.dim(), 1, [&](size_t i) GAUSSKL_INLINE {
        state = state * hn::Set(words, 0x2C9277B5U) + hn::Set(words, 0xAC564B05U);
        const V x = hn::ConvertTo(Tag<T>(), hn::BitCast(hn::RebindToSigned<Tag<T>>(), state));
        squares = hn::MulAdd(x, x, squares);
        put(to + i * kCount, x * G::entry(units + i));
      });
    }
    return mean(squares) * (kToUnitVariance * kToUnitVariance);
  }
  static constexpr double kToUnitVariance =
      std::numbers::sqrt3 / static_cast<double>(hwy::SignMask<T>());

  G g_;
  T* side_;
  T* given_;
  T* next_;
  Moments moments_;
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
