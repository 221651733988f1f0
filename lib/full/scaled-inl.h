// Both sides of one pair, each factored in its own units so that nothing overflows.
#if defined(GAUSSKL_FULL_SCALED_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_FULL_SCALED_INL_H
#undef GAUSSKL_FULL_SCALED_INL_H
#else
#define GAUSSKL_FULL_SCALED_INL_H
#endif

#include "full/equilibrate.h"
#include "full/forms-inl.h"
#include "full/load-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

class ScaledPair {
 public:
  using G = AlongRows<double>;

  struct Side {
    double* memory;
    long double* log_scale;
    long double* log_pivot;  // in the caller's units
  };

  explicit ScaledPair(size_t dim) : g{dim}, sides_(g), matrix_(dim * dim), logs_(4 * dim) {
    if (!ok()) return;
    p = {sides_.p(), logs_.get(), logs_.get() + dim};
    q = {sides_.q(), logs_.get() + 2 * dim, logs_.get() + 3 * dim};
  }

  Fault load(const Pairs& pairs, size_t row) {
    if (!ok()) return {GAUSSKL_OUT_OF_MEMORY};
    if (const int32_t code = load_side(pairs.p, row, p)) return {code, GAUSSKL_P};
    return {load_side(pairs.q, row, q), GAUSSKL_Q};
  }

  const G g;
  Side p{};
  Side q{};

 private:
  [[nodiscard]] bool ok() const {
    return sides_.ok() && matrix_.get() != nullptr && logs_.get() != nullptr;
  }

  int32_t load_side(const Batch& batch, size_t row, const Side& side) {
    const size_t dim = g.dim();
    if (const int32_t code = equilibrate(batch, row, matrix_.get(), side.log_scale)) return code;
    const int32_t form = scaled_form(batch.form);
    const Rows scaled{.data = reinterpret_cast<const std::byte*>(matrix_.get()),
                      .type = GAUSSKL_FLOAT64};
    load_matrix(g, side.memory, scaled, {{0}, 1, true});
    const double conditioning = hn::GetLane(prepare(g, side.memory, form).total);
    for (size_t i = 0; i < dim; ++i) {
      const long double pivot = *g.at(side.memory, kPivot, i);
      const long double root = matrix_.get()[i * dim + i];
      if (form != GAUSSKL_CHOLESKY && !(pivot > 0 && conditioning < kSingularConditioning)) {
        return GAUSSKL_NOT_POSITIVE_DEFINITE;
      }
      // A factor may be so thin that its pivot underflows.
      side.log_pivot[i] =
          std::log(form == GAUSSKL_CHOLESKY ? root * root : pivot) + 2 * side.log_scale[i];
    }
    return GAUSSKL_OK;
  }

  SidesMemory<G> sides_;
  SmallBuffer<double, kLargestDimOnStack * kLargestDimOnStack> matrix_;
  SmallBuffer<long double, 4 * kLargestDimOnStack> logs_;
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
