// Reads and writes the arrays of a small call as one packed run each, with no plan.
#if defined(GAUSSKL_DIAGONAL_ONE_RUN_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_DIAGONAL_ONE_RUN_INL_H
#undef GAUSSKL_DIAGONAL_ONE_RUN_INL_H
#else
#define GAUSSKL_DIAGONAL_ONE_RUN_INL_H
#endif

#include "diagonal/kernels.h"
#include "math/few-inl.h"
#include "math/staging-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

HWY_INLINE auto& rows_of(auto& pairs, size_t input) {
  return input == kMeanP     ? pairs.p_mean
         : input == kSpreadP ? pairs.p_spread
         : input == kMeanQ   ? pairs.q_mean
                             : pairs.q_spread;
}

template <class T>
struct alignas(kCacheLine) Room {
  T elements[kPieceSize<T> + kLanes<T>];
};

// As stage_rows, in fewer steps for the usual layouts.
template <class T>
HWY_NOINLINE void stage_run(const Rows& array, Range rows, size_t dim, Room<T>& room) {
  T* HWY_RESTRICT out = room.elements;
  if (!array.has_packed_rows() || array.grouped) return stage_rows(array, rows, {0, dim}, out);
  with_storage<T>(array.type, [&]<class S>(std::type_identity<S>) GAUSSKL_INLINE {
    // A copy, which the stores below cannot change.
    const Rows from{.data = array.data,
                    .stride = array.stride,
                    .indices = array.indices,
                    .wide_indices = array.wide_indices};
    if (from.indices == nullptr && from.stride == static_cast<ptrdiff_t>(dim * sizeof(S)))
      return copy_row<S>(from.row(rows.begin), rows.size() * dim, out);
    const auto each_row = [&](auto copy) GAUSSKL_INLINE {
      for (size_t row = rows.begin; row < rows.end; ++row, out += dim) copy(from.row(row));
    };
    if (dim > kLanes<T>)
      return each_row([&](const std::byte* row) GAUSSKL_INLINE { copy_row<S>(row, dim, out); });
    with_width<T>(dim, [&](auto width) GAUSSKL_INLINE {
      const hn::CappedTag<T, width> d;
      each_row([&](const std::byte* row)
                   GAUSSKL_INLINE { hn::StoreU(load_first<S>(d, row, dim), d, out); });
    });
  });
}

// Some rows that together are at most a piece.
template <class T>
class OneRun {
 public:
  HWY_INLINE OneRun(Range rows, size_t dim) : rows_(rows), dim_(dim), size_(rows.size() * dim) {}

  [[nodiscard]] size_t length() const { return std::max(size_, N); }

  template <class Byte>
  [[nodiscard]] HWY_INLINE bool lies_so(const BasicRows<Byte>& array) const {
    return array.type == kTypeOf<T> && array.is_plain(dim_);
  }
  template <class Byte>
  [[nodiscard]] HWY_INLINE bool serves_in_place(const BasicRows<Byte>& array) const {
    return size_ >= N && lies_so(array);
  }
  template <class Byte>
  [[nodiscard]] HWY_INLINE Byte* first(const BasicRows<Byte>& array) const {
    return array.data + rows_.begin * dim_ * sizeof(T);
  }

  // The spare lanes of a run under one vector hold 1, which is valid as any input.
  HWY_INLINE const std::byte* read(const Rows& array, Room<T>& room) const {
    if (HWY_LIKELY(serves_in_place(array))) return first(array);
    if (lies_so(array)) {
      pad(load_any_few<T>(first(array), size_), room);
    } else {
      stage_run(array, rows_, dim_, room);
      if (size_ < N) pad(hn::Load(Tag<T>(), room.elements), room);
    }
    return reinterpret_cast<const std::byte*>(room.elements);
  }

  HWY_INLINE void write(const Room<T>& room, const Sink& out) const {
    if (!lies_so(out)) return unstage_rows(room.elements, rows_, {0, dim_}, out);
    T* to = reinterpret_cast<T*>(first(out));
    size_t i = 0;
    for (; i + N < size_; i += N)
      hn::StoreU(hn::Load(Tag<T>(), room.elements + i), Tag<T>(), to + i);
    store_few(hn::Load(Tag<T>(), room.elements + i), size_ - i, to + i);
  }

 private:
  static constexpr size_t N = kLanes<T>;

  HWY_INLINE void pad(Vec<T> some, Room<T>& room) const {
    put(room.elements, hn::IfThenElse(hn::FirstN(Tag<T>(), size_), some, splat<Vec<T>>(1)));
  }

  Range rows_;
  size_t dim_;
  size_t size_;
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
