// The hot loops for values, and the means to choose one.
//
// A tier is a way to compute terms: the exact one, or a divergence's rough one. It has
//   parts, spread, weight   a term's parts: both, or each where the weight is of q
//   term                    the term from those
//   kIsRough                if so, rough_value makes the row's value and checks it
//   kLogarithms             if not 0, a row's sum still lacks that many logarithms of Π spread
#if defined(GAUSSKL_DIAGONAL_LOOPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_DIAGONAL_LOOPS_INL_H
#undef GAUSSKL_DIAGONAL_LOOPS_INL_H
#else
#define GAUSSKL_DIAGONAL_LOOPS_INL_H
#endif

#include <span>

#include "diagonal/plan.h"
#include "diagonal/runs-inl.h"
#include "divergence/divergences-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

template <class D, class Form, class V>
struct ExactTier {
  static constexpr uint64_t kDoubt = Form::kDoubt;
  static constexpr int kUnit = Form::kUnit;
  static constexpr double kUnitWeight = 0.5;
  static constexpr bool kIsRough = false;
  static constexpr int kLogarithms = 0;

  static HWY_INLINE V spread(V p, V q, Bits<V>& doubt) {
    return D::template spread_part<Form>(p, q, doubt);
  }
  static HWY_INLINE V weight(V q, Bits<V>& doubt) { return Form::weight(q, doubt); }
  static HWY_INLINE TermParts<V> parts(V p, V q, Bits<V>& doubt) {
    return D::template parts<Form>(p, q, doubt);
  }
  static HWY_INLINE V term(TermParts<V> parts, V delta) { return term_of(parts, delta); }
};

template <class Form>
struct NearForm : Form {
  static HWY_INLINE auto gap(auto p, auto q, auto& doubt) { return Form::near_gap(p, q, doubt); }
};

// A tier that gives the same bits for less but doubts more, or void. A loop tries it if it trusts
// the first vector, and keeps to it until it doubts something.
template <class Tier, class S>
struct Shortcut {
  using Type = void;
};
template <class Form, class V, class S>
  requires std::is_same_v<S, hn::TFromV<V>> && requires { Form::near_gap; }
struct Shortcut<ExactTier<Kl, Form, V>, S> {
  using Type = ExactTier<Kl, NearForm<Form>, V>;
};

// One run of the parts that all rows share, as far as the plan's Sharing goes. Doubted ones are
// NaN.
template <class T>
struct Hoisted {
  T* spread = nullptr;
  T* weight = nullptr;
};

// The parts and the difference of the means at byte i of a run whose inputs are stored as S.
template <class Tier, Sharing kSharing, class S, class T>
struct RunReader {
  using V = Vec<T>;
  static constexpr std::array<bool, kInputCount> kReads{
      true, kSharing != Sharing::kParts, kSharing != Sharing::kStandard,
      kSharing == Sharing::kNothing || kSharing == Sharing::kWeights};

  [[nodiscard]] HWY_INLINE V input(Input which, ptrdiff_t i) const {
    return in_register(load<S>(Tag<T>(), at[which] + i));
  }

  [[nodiscard]] HWY_INLINE V delta(ptrdiff_t i) const {
    if constexpr (kSharing == Sharing::kStandard) return input(kMeanP, i);
    return load<S>(Tag<T>(), at[kMeanP] + i) - load<S>(Tag<T>(), at[kMeanQ] + i);
  }

  HWY_INLINE TermParts<V> parts(ptrdiff_t i, Bits<V>& doubt) const {
    const auto kept = [i](const T* run) GAUSSKL_INLINE {
      return vector_at<T>(reinterpret_cast<const std::byte*>(run) + i, 0);
    };
    if constexpr (kSharing == Sharing::kStandard) {
      return {Tier::spread(input(kSpreadP, i), splat<V>(Tier::kUnit), doubt),
              splat<V>(Tier::kUnitWeight)};
    } else if constexpr (kSharing == Sharing::kWeights) {
      return {Tier::spread(input(kSpreadP, i), input(kSpreadQ, i), doubt), kept(hoisted.weight)};
    } else if constexpr (kSharing == Sharing::kParts) {
      return {kept(hoisted.spread), kept(hoisted.weight)};
    } else {
      return Tier::parts(input(kSpreadP, i), input(kSpreadQ, i), doubt);
    }
  }

  HWY_INLINE void fetch(ptrdiff_t i) const {
    repeat<kInputCount>([&](size_t input) GAUSSKL_INLINE {
      if (kReads[input]) prefetch(at[input], static_cast<size_t>(i));
    });
  }

  template <class Other>
  [[nodiscard]] HWY_INLINE RunReader<Other, kSharing, S, T> as() const {
    return {at, hoisted};
  }

  Addresses at{};
  Hoisted<T> hoisted;
};

template <class Tier, Sharing kSharing, class S, class T>
HWY_INLINE bool starts_with_shortcut(const Runs& runs, Hoisted<T> hoisted) {
  using Near = typename Shortcut<Tier, S>::Type;
  if constexpr (std::is_void_v<Near>) {
    return false;
  } else {
    auto doubt = splat<Bits<Vec<T>>>(0);
    RunReader<Near, kSharing, S, T>{runs.at(0), hoisted}.parts(0, doubt);
    return hn::AllTrue(Tag<T>(), trusted<Vec<T>>(doubt, Near::kDoubt));
  }
}

// Calls body(reader, index) on each run.
template <class Reader, class T, class Body>
HWY_INLINE void each_run(const Runs& runs, Hoisted<T> hoisted, Body body) {
  Reader reader{};
  reader.hoisted = hoisted;
  const auto each_input = [](auto visit) GAUSSKL_INLINE {
    repeat<kInputCount>([&](size_t input) GAUSSKL_INLINE {
      if (Reader::kReads[input]) visit(input);
    });
  };
  each_input([&](size_t input) GAUSSKL_INLINE { reader.at[input] = runs.at(0, input); });
  // Misaligned vectors keep the load units busy, so the usual step between runs loads nothing.
  ptrdiff_t common = runs.listed == nullptr ? runs.streams[kMeanP].stride : 0;
  each_input([&](size_t input) GAUSSKL_INLINE {
    if (runs.streams[input].stride != common) common = 0;
  });
  for (size_t run = 0, count = runs.count;;) {
    body(reader, run);
    if (++run == count) return;
    if (HWY_LIKELY(common != 0)) {
      each_input([&](size_t input) GAUSSKL_INLINE { reader.at[input] += common; });
    } else if (const Addresses* listed = opaque(&runs)->listed) {
      each_input([&](size_t input) GAUSSKL_INLINE { reader.at[input] = listed[run][input]; });
    } else {
      each_input([&](size_t input)
                     GAUSSKL_INLINE { reader.at[input] += runs.streams[input].stride; });
    }
  }
}

// The vectors of a row, in bytes from its start.
struct Strand {
  ptrdiff_t step;
  size_t whole;
  bool has_last;
  ptrdiff_t last;
  size_t repeated;  // lanes of the last vector
};

template <class T>
constexpr Strand along_row(size_t length, size_t element_bytes) {
  constexpr size_t N = kLanes<T>;
  return {static_cast<ptrdiff_t>(N * element_bytes), length / N, length % N != 0,
          static_cast<ptrdiff_t>((length - N) * element_bytes), N - length % N};
}

// A long run is doubted in chunks of this many bytes, so that one bad element costs little. Its
// last chunk takes what is left over, and so do all runs if there are several.
inline constexpr size_t kChunkBytes = 2048;

template <class T>
HWY_INLINE size_t end_of_chunk(const Runs& runs, size_t begin) {
  constexpr size_t kChunk = kChunkBytes / sizeof(T);
  return runs.count == 1 && begin + kChunk + kLanes<T> <= runs.length ? begin + kChunk
                                                                      : runs.length;
}

// Writes each run's exact terms. Returns a bit for each chunk in which one is doubted or their sum
// overflows. Chunks 64 apart share a bit.
template <class T>
using TermLoop = uint64_t (*)(const Runs& runs, Hoisted<T> hoisted, Stream out);

// Writes a vector of sums for each run, NaN in the lanes that it doubts, and one of products if the
// tier has logarithms.
template <class T>
using RowLoop = void (*)(const Runs& runs, const Strand& strand, Hoisted<T> hoisted, T* sums,
                         T* products);

// One column of some vectors of rows, whose first columns are listed.
struct Column {
  std::span<const Addresses> vectors;
  std::array<ptrdiff_t, kInputCount> offsets;
  ptrdiff_t ahead;  // from there to the column to prefetch
  bool starts_block;
};

// Joins a column's terms to its rows' sums and products. A doubted term makes its sum NaN.
template <class T>
using ColumnLoop = void (*)(const Column& column, T* sums, T* products);

// Fills `out` from the first run.
template <class T>
using HoistLoop = void (*)(const Runs& runs, size_t length, Hoisted<T> out);

template <class T>
struct RowTier {
  RowLoop<T> loop = nullptr;         // null for the exact tier of half-precision storage
  RowLoop<T> past_points = nullptr;  // a rough `loop` that also takes the same point on both sides
  ColumnLoop<T> add_column = nullptr;  // null if anything is hoisted or converted
  HoistLoop<T> hoist = nullptr;
  // A bit for each run whose first vector suggests that the rough tier would refuse it.
  uint64_t (*close_runs)(const Runs& runs) = nullptr;
  int logarithms = 0;
};

struct LoopKey {
  Divergence divergence;
  Sharing sharing;
  int32_t form;
  int32_t storage;
};

template <class T>
TermLoop<T> choose_term_loop(const LoopKey& key);
template <class T>
RowTier<T> choose_exact_tier(const LoopKey& key);
template <class T>
RowTier<T> choose_rough_tier(const LoopKey& key);

// Calls body(sharing, storage) with constants for a key's, among those that plans have.
template <class T, class D, class Form, class Body>
HWY_INLINE auto with_variant(const LoopKey& key, Body body) {
  const auto stored = [&](auto sharing) GAUSSKL_INLINE {
    if constexpr (std::is_same_v<T, double>) {
      return body(sharing, std::type_identity<double>());
    } else {
      return with_storage<T>(key.storage,
                             [&](auto storage) GAUSSKL_INLINE { return body(sharing, storage); });
    }
  };
  using enum Sharing;
  if (key.sharing == kParts)
    return body(std::integral_constant<Sharing, kParts>(), std::type_identity<T>());
  if constexpr (D::kWeightIsOfQ) {
    if (key.sharing == kStandard) return stored(std::integral_constant<Sharing, kStandard>());
    if constexpr (Form::kLogarithmic) {
      if (key.sharing == kWeights)
        return body(std::integral_constant<Sharing, kWeights>(), std::type_identity<T>());
    }
  }
  return stored(std::integral_constant<Sharing, kNothing>());
}

// Calls body(divergence, form) with the policies.
template <class T, class Body>
HWY_INLINE auto with_policies(Divergence divergence, int32_t form, Body body) {
  return with_divergence(divergence, [&](auto policy) GAUSSKL_INLINE {
    return with_paired_form<Vec<T>>(
        form, [&](auto paired) GAUSSKL_INLINE { return body(policy, paired); });
  });
}

// Once both parts are hoisted, every exact tier is the same loop.
template <class D, class Form, Sharing kSharing, class V>
using ExactTierFor =
    std::conditional_t<kSharing == Sharing::kParts,
                       ExactTier<Kl, DiagonalForm<GAUSSKL_VARIANCE, V>, V>, ExactTier<D, Form, V>>;

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
