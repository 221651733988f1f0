// Computes the terms of each tile: by the exact tier, mended where that doubts any.
#if defined(GAUSSKL_DIAGONAL_TERM_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_DIAGONAL_TERM_TILES_INL_H
#undef GAUSSKL_DIAGONAL_TERM_TILES_INL_H
#else
#define GAUSSKL_DIAGONAL_TERM_TILES_INL_H
#endif

#include <optional>

#include "diagonal/loops-inl.h"
#include "diagonal/mend-inl.h"
#include "diagonal/tiles-inl.h"
#include "divergence/rough_kl-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// The part of a demand that follows from the pairs and their divergence.
template <class T>
HWY_INLINE Demand demand_for(const Pairs& pairs, size_t rows, size_t length, bool sums_rows) {
  Demand demand{.lanes = kLanes<T>,
                .rows = rows,
                .length = length,
                .sums_rows = sums_rows,
                .past_cache = is_past_cache(pairs)};
  with_divergence(pairs.divergence, [&]<class D>(D) GAUSSKL_INLINE {
    demand.weight_is_of_q = D::kWeightIsOfQ;
    const bool logarithmic = form_info(pairs.common_form()).logarithmic;
    demand.has_row_tier = sums_rows && length >= least_rough_length_of<D, T>(logarithmic);
    const bool has_polynomials = logarithmic || HasRoughTier<D>;
    demand.rows_start_slowly = kHasFewRegisters && sums_rows && has_polynomials &&
                               !(pairs.p.spread.is_fixed() && pairs.q.spread.is_fixed());
  });
  return demand;
}

template <class T>
class TermTiles : public Tiles<T, kValueArenaBytes> {
 public:
  HWY_INLINE TermTiles(const Pairs& pairs, const Demand& demand)
      : Tiles<T, kValueArenaBytes>(pairs, demand), pairs_(pairs), terms_(this->take_tile()) {}

  [[nodiscard]] LoopKey key() const {
    const Plan& plan = this->plan();
    return {pairs_.divergence, plan.sharing, plan.form, plan.storage};
  }
  [[nodiscard]] T* terms() const { return terms_; }

  // Computes a tier's shared parts. The first tile must be loaded.
  HWY_INLINE Hoisted<T> hoist(RowTier<T> (*choose)(const LoopKey&)) {
    const Plan& plan = this->plan();
    if (HWY_LIKELY(plan.sharing == Sharing::kNothing || plan.sharing == Sharing::kStandard))
      return {};
    const Hoisted<T> parts{plan.sharing == Sharing::kParts ? this->take_tile() : nullptr,
                           this->take_tile()};
    const size_t length = plan.walk == Walk::kFlat
                              ? std::max(kLanes<T>, plan.tile_rows * plan.tile_columns)
                              : plan.tile_columns;
    choose(key()).hoist(this->runs(), length, parts);
    return parts;
  }
  HWY_INLINE Hoisted<T> exact_parts() {
    if (!std::exchange(has_parts_, true)) parts_ = hoist(choose_exact_tier<T>);
    return parts_;
  }

  // Returns the chunks that it doubts.
  HWY_INLINE uint64_t exact_terms(const Runs& runs, Stream out) {
    if (term_loop_ == nullptr) term_loop_ = choose_term_loop<T>(key());
    return term_loop_(runs, exact_parts(), out);
  }

  HWY_INLINE GivenRun given_run(size_t run) {
    GivenRun out;
    repeat<kInputCount>([&](size_t input)
                            GAUSSKL_INLINE { out.given[input] = this->given(run, input); });
    out.p = this->compared(run, kSpreadP, out.given[kSpreadP]);
    out.q = this->compared(run, kSpreadQ, out.given[kSpreadQ]);
    return out;
  }
  HWY_INLINE const Mender<T>& mender() {
    if (!mender_) mender_.emplace(pairs_, this->plan().form);
    return *mender_;
  }

  // Writes every term of the tile, and returns whether all are valid.
  HWY_INLINE bool all_terms(Stream out) {
    const uint64_t doubted = exact_terms(this->runs(), out);
    return HWY_LIKELY(doubted == 0) || mend_chunks(doubted, out);
  }

 private:
  HWY_NOINLINE bool mend_chunks(uint64_t doubted, Stream out) {
    const Runs& runs = this->runs();
    bool valid = true;
    size_t chunk = 0;
    for (size_t run = 0; run < runs.count; ++run) {
      std::optional<GivenRun> given;
      T* terms = reinterpret_cast<T*>(const_cast<std::byte*>(out.at(run)));
      for (Range part{0, 0}; part.end < runs.length;) {
        // Neighbouring chunks of one kind go together.
        const auto is_doubted = [&] { return (doubted >> chunk % 64 & 1) != 0; };
        const bool mends = is_doubted();
        part.begin = part.end;
        for (; part.end < runs.length && is_doubted() == mends; ++chunk)
          part.end = end_of_chunk<T>(runs, part.end);
        if (!mends) continue;
        if (!given) given = given_run(run);
        valid &= mender().mend(*given, part, terms);
      }
    }
    return valid;
  }

  const Pairs& pairs_;
  T* terms_;
  TermLoop<T> term_loop_ = nullptr;
  std::optional<Mender<T>> mender_;
  Hoisted<T> parts_;
  bool has_parts_ = false;
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
