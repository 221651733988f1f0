// Cholesky loops that are vectorised along a matrix's rows, with a panel of each row in registers.
#include <xsimd/xsimd.hpp>

#include "factored.h"

namespace gausskl::bench {
namespace {

template <class T>
struct RowLoop {
  using Lanes = xsimd::batch<T>;
  static constexpr size_t N = Lanes::size;
  static constexpr size_t kPanel = 4;

  // sums -= Σ weights[k·step]·rows[k], for k from `begin` to `end`.
  template <size_t kVectors>
  [[gnu::always_inline]] static void subtract(Lanes (&sums)[kVectors], const T* weights,
                                              size_t step, const T* rows, size_t width,
                                              size_t begin, size_t end) {
    // Two chains hide more of a multiply-add's latency.
    Lanes others[kVectors];
    for (Lanes& other : others) other = Lanes(0);
    const auto take = [&](Lanes(&from)[kVectors], size_t k) __attribute__((always_inline)) {
      for (size_t v = 0; v < kVectors; ++v) {
        from[v] = xsimd::fnma(Lanes(weights[k * step]),
                              Lanes::load_aligned(rows + k * width + v * N), from[v]);
      }
    };
    size_t k = begin;
    if ((end - begin) % 2 != 0) take(sums, k++);
    for (; k < end; k += 2) {
      take(others, k);
      take(sums, k + 1);
    }
    for (size_t v = 0; v < kVectors; ++v) sums[v] += others[v];
  }

  // Calls body(sums, column) for the panels that cover these vectors of a row.
  [[gnu::always_inline]] static void each_panel(size_t first, size_t end, auto body) {
    const auto with = [&]<size_t kVectors>(size_t vector) __attribute__((always_inline)) {
      Lanes sums[kVectors];
      body(sums, vector * N);
    };
    for (; first + kPanel <= end; first += kPanel) with.template operator()<kPanel>(first);
    if (end - first == 3) with.template operator()<3>(first);
    if (end - first == 2) with.template operator()<2>(first);
    if (end - first == 1) with.template operator()<1>(first);
  }

  // Rows of the upper factor u, which are then copied into l's columns.
  static void factor(size_t dim, const T* symmetric, T* l, size_t width, T* u) {
    const size_t vectors = (dim + N - 1) / N;
    for (size_t i = 0; i < dim; ++i) {
      T* row = u + i * width;
      const T* given = symmetric + i * dim;
      // A last vector would read past the matrix.
      if (i * dim + vectors * N > dim * dim)
        given = static_cast<T*>(__builtin_memcpy(row, given, dim * sizeof(T)));
      Lanes scale;
      each_panel(i / N, vectors,
                 [&]<size_t kVectors>(Lanes(&sums)[kVectors], size_t j)
                     __attribute__((always_inline)) {
                       for (size_t v = 0; v < kVectors; ++v)
                         sums[v] = Lanes::load_unaligned(given + j + v * N);
                       subtract(sums, u + i, width, u + j, width, 0, i);
                       if (j <= i) {
                         sums[0].store_aligned(row + j);
                         scale = Lanes(1 / std::sqrt(row[i]));
                       }
                       for (size_t v = 0; v < kVectors; ++v)
                         (sums[v] * scale).store_aligned(row + j + v * N);
                     });
      for (size_t j = i; j < dim; ++j) l[j * width + i] = row[j];
    }
  }

  static void solve(size_t dim, const T* l, size_t l_width, T* b, size_t width) {
    for (size_t i = 0; i < dim; ++i) {
      T* row = b + i * width;
      const Lanes scale(1 / l[i * l_width + i]);
      each_panel(0, i / N + 1,
                 [&]<size_t kVectors>(Lanes(&sums)[kVectors], size_t j)
                     __attribute__((always_inline)) {
                       for (size_t v = 0; v < kVectors; ++v)
                         sums[v] = Lanes::load_aligned(row + j + v * N);
                       subtract(sums, l + i * l_width, 1, b + j, width, j, i);
                       for (size_t v = 0; v < kVectors; ++v)
                         (sums[v] * scale).store_aligned(row + j + v * N);
                     });
    }
  }
};

GAUSSKL_PEER(.name = "row loop", .floats = kFactored<RowLoop, float>,
             .doubles = kFactored<RowLoop, double>);

}  // namespace
}  // namespace gausskl::bench
