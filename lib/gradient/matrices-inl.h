// Dense square matrices of doubles, in either geometry: one per lane, or one down the vectors.
#if defined(GAUSSKL_GRADIENT_MATRICES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GAUSSKL_GRADIENT_MATRICES_INL_H
#undef GAUSSKL_GRADIENT_MATRICES_INL_H
#else
#define GAUSSKL_GRADIENT_MATRICES_INL_H
#endif

#include "full/scaled-inl.h"
#include "math/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {

// The entries of a matrix that are not known to be zero, or that are wanted.
enum class Part : uint8_t { kAll, kLower, kUpper };

// A triangular matrix still holds its zeros.
struct Matrix {
  double* data = nullptr;
  Part part = Part::kAll;
};

// For a square of as many vectors as they have lanes, with row(r) giving each.
template <class Row>
HWY_INLINE void transpose_square(Row row, double* to) {
  constexpr size_t N = kLanes<double>;
  Vec<double> square[N];
  repeat<N>([&](size_t r) GAUSSKL_INLINE { square[r] = row(r); });
  deinterleave<N>(Tag<double>(), square, 0,
                  [&](size_t r, Vec<double> column) GAUSSKL_INLINE { keep(to + r * N, column); });
}

// Gives Σk a(c, k)·b(r, k) to store(c, r, sum), for a block of sums that fills the registers.
template <size_t kChunks, size_t kColumns, bool kUnrolled, class A, class B, class Store>
HWY_INLINE void sum_products(Range inner, A a, B b, Store store) {
  using V = Vec<double>;
  const auto each_sum = [](auto body) GAUSSKL_INLINE {
    repeat<kColumns>([&](size_t r) GAUSSKL_INLINE {
      repeat<kChunks>([&](size_t c) GAUSSKL_INLINE { body(c, r); });
    });
  };
  V sums[kChunks][kColumns];
  each_sum([&](size_t c, size_t r) GAUSSKL_INLINE { sums[c][r] = splat<V>(0); });
  loop<kUnrolled>(inner.begin, inner.end, 1, [&](size_t k) GAUSSKL_INLINE {
    each_sum([&](size_t c, size_t r)
                 GAUSSKL_INLINE { sums[c][r] = hn::MulAdd(a(c, k), b(r, k), sums[c][r]); });
  });
  each_sum([&](size_t c, size_t r) GAUSSKL_INLINE { store(c, r, sums[c][r]); });
}

// A chunk is a vector's worth of a column. Rows that pad the last one reach no other row.
template <class G>
class Matrices {
 public:
  using V = Vec<double>;

  explicit Matrices(G g) : g_(g) {}

  [[nodiscard]] HWY_INLINE size_t dim() const { return g_.dim(); }
  [[nodiscard]] size_t size() const {
    return G::kAlongRows ? padded() / N * down() : dim() * across();
  }

  static HWY_INLINE void set_entry(double* at, V value) {
    G::kAlongRows ? G::set_entry(at, value) : keep(at, value);
  }

  // Calls body(i) on the first row of each chunk that has some of the matrix.
  template <class Body>
  HWY_INLINE void each_row(Body body) const {
    loop<G::kFixed>(0, dim(), kChunkRows, body);
  }

  HWY_INLINE double* at(double* matrix, size_t i, size_t j) const {
    return matrix + i / kChunkRows * down() + j * across() + i % kChunkRows;
  }
  HWY_INLINE V chunk(Matrix matrix, size_t i, size_t j) const {
    return get<G>(at(matrix.data, i, j));
  }
  HWY_INLINE V entry(Matrix matrix, size_t i, size_t j) const {
    return G::entry(at(matrix.data, i, j));
  }

  // Calls body(i, j) on the chunks that reach into the lower triangle.
  template <class Body>
  HWY_INLINE void each_lower(Body body) const {
    loop<G::kFixed>(0, dim(), kChunkRows, [&](size_t i) GAUSSKL_INLINE {
      loop<G::kFixed>(0, std::min(dim(), i + kChunkRows), 1,
                      [&](size_t j) GAUSSKL_INLINE { body(i, j); });
    });
  }

  // Sets each chunk to value(i, j).
  template <class Value>
  HWY_INLINE Matrix fill(double* out, Value value) const {
    const Matrices m = *this;
    loop<G::kFixed>(0, m.dim(), kChunkRows, [&](size_t i) GAUSSKL_INLINE {
      loop<G::kFixed>(0, m.dim(), 1,
                      [&](size_t j) GAUSSKL_INLINE { keep(m.at(out, i, j), value(i, j)); });
    });
    return {out};
  }

  // The same below the diagonal, with diagonal(j) on it and zeros above.
  template <class Value, class Diagonal>
  HWY_INLINE Matrix fill_lower(double* out, Value value, Diagonal diagonal) const {
    const Matrices m = *this;
    loop<G::kFixed>(0, m.dim(), kChunkRows, [&](size_t i) GAUSSKL_INLINE {
      const size_t end = std::min(m.dim(), i + kChunkRows);
      loop<G::kFixed>(0, end - 1, 1, [&](size_t j) GAUSSKL_INLINE {
        keep(m.at(out, i, j), G::below_diagonal(value(i, j), i, j));
      });
      loop<G::kFixed>(end - 1, m.dim(), 1,
                      [&](size_t j) GAUSSKL_INLINE { keep(m.at(out, i, j), splat<V>(0)); });
      loop<G::kFixed>(i, end, 1,
                      [&](size_t j) GAUSSKL_INLINE { set_entry(m.at(out, j, j), diagonal(j)); });
    });
    return {out, Part::kLower};
  }

  // Sets each chunk of a symmetric matrix to value(i, j), which is right in the lower triangle.
  template <class Value>
  HWY_INLINE Matrix fill_symmetric(double* out, Value value) const {
    const Matrices m = *this;
    m.each_lower([&](size_t i, size_t j) GAUSSKL_INLINE {
      const V chunk = value(i, j);
      keep(m.at(out, i, j), chunk);
      if constexpr (!G::kAlongRows) keep(m.at(out, j, i), chunk);
    });
    if constexpr (G::kAlongRows) mirror({out});
    return {out};
  }

  // Sets the chunks that lie wholly above the diagonal.
  HWY_INLINE void fill_above(double* out, V value) const {
    const Matrices m = *this;
    m.each_row([&](size_t i) GAUSSKL_INLINE {
      loop<G::kFixed>(i + kChunkRows, m.dim(), 1,
                      [&](size_t j) GAUSSKL_INLINE { keep(m.at(out, i, j), value); });
    });
  }

  // The transpose of a lower triangular matrix whose chunks are value(i, j). Its zeros are `blank`.
  template <class Value>
  HWY_INLINE Matrix fill_transposed(double* out, V blank, Value value) const {
    const Matrices m = *this;
    m.each_row([&](size_t i) GAUSSKL_INLINE {
      loop<G::kFixed>(0, i + 1, kChunkRows, [&](size_t j) GAUSSKL_INLINE {
        if constexpr (G::kAlongRows) {
          transpose_square([&](size_t r)
                               GAUSSKL_INLINE { return value(i, std::min(j + r, m.dim() - 1)); },
                           m.at(out, j, i));
        } else {
          keep(m.at(out, j, i), value(i, j));
        }
      });
      loop<G::kFixed>(0, i, 1, [&](size_t j) GAUSSKL_INLINE { keep(m.at(out, i, j), blank); });
    });
    return {out, Part::kUpper};
  }

  HWY_NOINLINE Matrix transpose_lower(Matrix matrix, double* out, V blank) const {
    const Matrices m = *this;
    return m.fill_transposed(
        out, blank, [&](size_t i, size_t j) GAUSSKL_INLINE { return m.chunk(matrix, i, j); });
  }

  // Copies the lower triangle over the upper one.
  Matrix mirror(Matrix matrix) const {
    const Matrices m = *this;
    for (size_t i = 0; i < m.dim(); i += kChunkRows) {
      for (size_t j = 0; j < i; j += kChunkRows)
        transpose_tile(m.at(matrix.data, i, j), m.at(matrix.data, j, i));
      if constexpr (G::kAlongRows) {
        alignas(kCacheLine) double flipped[N * N];
        double* tile = m.at(matrix.data, i, i);
        transpose_tile(tile, flipped);
        for (size_t j = 1; j < N; ++j)
          keep(tile + j * N, hn::IfThenElse(hn::FirstN(Tag<double>(), j), get<G>(flipped + j * N),
                                            get<G>(tile + j * N)));
      }
    }
    return {matrix.data};
  }

  // out = a·x, for arrays.
  void apply(Matrix a, const double* x, double* HWY_RESTRICT out) const {
    each_row_block([&](size_t i, auto chunks) GAUSSKL_INLINE {
      multiply_block<chunks, 1>(
          at(a.data, i, 0), [&](size_t, size_t k) GAUSSKL_INLINE { return entry_of<G>(x, k); },
          G::kFixed ? Range{0, dim()} : columns_of(a.part, {i, i + chunks * kChunkRows}),
          [&](size_t row, size_t) GAUSSKL_INLINE { return out + (i + row) * G::kPairs; });
    });
  }

  // out = a·bᵀ. Entries outside `wanted` are right or zero.
  HWY_NOINLINE Matrix multiply(Matrix a, Matrix b, double* out, Part wanted = Part::kAll) const {
    const Matrices m = *this;
    const auto block = [&](size_t i, auto chunks, size_t j, auto width,
                           Range inner) GAUSSKL_INLINE {
      const Matrix rows_of_b{m.at(b.data, j, 0)};
      double* corner = m.at(out, i, j);
      m.template multiply_block<chunks, width>(
          m.at(a.data, i, 0),
          [&](size_t r, size_t k) GAUSSKL_INLINE { return m.entry(rows_of_b, r, k); }, inner,
          [&](size_t row, size_t r) GAUSSKL_INLINE { return m.at(corner, row, r); });
    };
    m.each_row_block([&](size_t i, auto chunks) GAUSSKL_INLINE {
      if constexpr (G::kFixed) {
        block(i, chunks, 0, Constant<G::kCapacity>(), {0, m.dim()});
      } else {
        const Range rows{i, i + chunks * kChunkRows};
        const Range of_a = m.columns_of(a.part, rows);
        const Range of_out = m.columns_of(wanted, rows);
        m.each_column_block([&](size_t j, auto width) GAUSSKL_INLINE {
          const Range of_b = m.columns_of(b.part, {j, j + width});
          const bool is_wanted = j < of_out.end && j + width > of_out.begin;
          block(i, chunks, j, width,
                {std::max(of_a.begin, of_b.begin), is_wanted ? std::min(of_a.end, of_b.end) : 0});
        });
      }
    });
    return {out, wanted};
  }

 private:
  static constexpr size_t N = G::N;
  static constexpr size_t kChunkRows = G::kChunkRows;
  // A product's block, in chunks and columns. It fills the registers.
  static constexpr size_t kHeight = 3;
  static constexpr size_t kWidth = G::kAlongRows         ? std::max<size_t>(N, 4)
                                   : HWY_MAX_BYTES >= 64 ? 4
                                                         : 3;

  [[nodiscard]] HWY_INLINE size_t padded() const {
    return G::kAlongRows ? round_up(dim(), kWidth) : dim();
  }
  // The extra column keeps a product's chunks out of each other's cache sets.
  [[nodiscard]] HWY_INLINE size_t down() const { return G::kAlongRows ? (padded() + 1) * N : N; }
  [[nodiscard]] HWY_INLINE size_t across() const { return G::kAlongRows ? N : dim() * N; }

  // The columns in which some rows meet a part.
  [[nodiscard]] HWY_INLINE Range columns_of(Part part, Range rows) const {
    return {part == Part::kUpper ? rows.begin : 0,
            part == Part::kLower ? std::min(dim(), rows.end) : dim()};
  }

  static HWY_INLINE void transpose_tile(const double* from, double* to) {
    if constexpr (G::kAlongRows) {
      transpose_square([=](size_t r) GAUSSKL_INLINE { return get<G>(from + r * N); }, to);
    } else {
      keep(to, get<G>(from));
    }
  }

  // Calls body(j, width) on the columns of each block.
  template <class Body>
  HWY_INLINE void each_column_block(Body body) const {
    if constexpr (!G::kAlongRows) return each_block_of<kWidth, false>(dim(), body);
    loop<false>(0, padded(), kWidth, [&](size_t j) GAUSSKL_INLINE { body(j, Constant<kWidth>()); });
  }

  // Calls body(i, chunks) on the rows of each block.
  template <class Body>
  HWY_INLINE void each_row_block(Body body) const {
    if constexpr (G::kFixed) {
      body(0, Constant<G::kCapacity>());
    } else {
      each_block_of<kHeight, false>(divide_up(dim(), kChunkRows),
                                    [&](size_t first, auto chunks)
                                        GAUSSKL_INLINE { body(first * kChunkRows, chunks); });
    }
  }

  // Stores Σk a(row, k)·b(r, k) at place(row, r).
  template <size_t kChunks, size_t kColumns, class Entry, class Place>
  HWY_INLINE void multiply_block(double* a, Entry b, Range inner, Place place) const {
    const Matrices m = *this;
    sum_products<kChunks, kColumns, G::kFixed>(
        inner, [&](size_t c, size_t k) GAUSSKL_INLINE { return m.chunk({a}, c * kChunkRows, k); },
        b, [&](size_t c, size_t r, V sum) GAUSSKL_INLINE { keep(place(c * kChunkRows, r), sum); });
  }

  G g_;
};

}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
