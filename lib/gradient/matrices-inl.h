// Dense row-major matrices of doubles, in either geometry: one per lane, or one along the vectors.
#if defined(GAUSSKL_GRADIENT_MATRICES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_GRADIENT_MATRICES_INL_H
#undef GAUSSKL_GRADIENT_MATRICES_INL_H
#else
#define GAUSSKL_GRADIENT_MATRICES_INL_H
#endif

#include "full/geometry-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

template <class G>
class Matrices {
 public:
  using V = Vec<double>;

  explicit Matrices(size_t dim) : dim_(dim), pitch_(round_up(dim * G::kPairs, G::N)) {}

  [[nodiscard]] size_t size() const { return dim_ * pitch_; }
  HWY_INLINE double* at(double* matrix, size_t i, size_t j) const {
    return matrix + i * pitch_ + j * G::kPairs;
  }
  HWY_INLINE V operator()(double* matrix, size_t i, size_t j) const {
    return G::entry(at(matrix, i, j));
  }

  // Sets each entry to value(i, j).
  template <class Value>
  HWY_INLINE void fill(double* matrix, Value value) const {
    for (size_t i = 0; i < dim_; ++i) {
      for (size_t j = 0; j < dim_; ++j) G::set_entry(at(matrix, i, j), value(i, j));
    }
  }

  // out = a·b, or aᵀ·b. `out` is neither of them.
  HWY_NOINLINE void multiply(double* a, double* b, double* out, bool transposes_a = false) const {
    const size_t across = transposes_a ? pitch_ : G::kPairs;
    const size_t down = transposes_a ? G::kPairs : pitch_;
    struct Strips {
      enum : uint8_t { kLines = 8, kUnrolled = 0, kAlongRows = G::kAlongRows };
    };
    each_block<Strips, false>(pitch_ / G::N, [&](size_t first, auto width) GAUSSKL_INLINE {
      for (size_t i = 0; i < dim_; ++i) {
        V sums[width];
        repeat<width>([&](size_t c) GAUSSKL_INLINE { sums[c] = splat<V>(0); });
        for (size_t k = 0; k < dim_; ++k) {
          const V factor = G::entry(a + i * down + k * across);
          repeat<width>([&](size_t c) GAUSSKL_INLINE {
            sums[c] = hn::MulAdd(factor, get<G>(b + k * pitch_ + (first + c) * G::N), sums[c]);
          });
        }
        repeat<width>([&](size_t c)
                          GAUSSKL_INLINE { put(out + i * pitch_ + (first + c) * G::N, sums[c]); });
      }
    });
  }

 private:
  size_t dim_;
  size_t pitch_;
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
