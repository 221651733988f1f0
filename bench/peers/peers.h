// The code that people write without gausskl. Each peer is compiled once per instruction set, with
// its best flags, and checks nothing.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/isa.h"

namespace gausskl::bench {

using impl::Isa;

template <class T>
struct PeerOperand {
  const T* mean;
  const T* spread;
  size_t mean_stride;  // in elements; 0 for a shared row
  size_t spread_stride;
  const int64_t* indices;
};

template <class T>
struct PeerJob {
  int32_t form;
  size_t dim;
  size_t count;
  PeerOperand<T> p;
  PeerOperand<T> q;
  bool standard;  // q is the standard normal
  bool symmetric;
  bool terms;
  T* out;
  T* scratch;  // 2·dim elements
};

// Each returns false for a job that it does not cover. With `flat`, a diagonal peer vectorises
// across rows and sums them afterwards, which is the faster way to treat short rows.
template <Isa, class T>
bool textbook_peer(const PeerJob<T>& job, bool flat);
template <Isa, class T>
bool fast_math_peer(const PeerJob<T>& job, bool flat);
template <Isa, class T>
bool xsimd_peer(const PeerJob<T>& job, bool flat);
template <Isa, class T>
bool eigen_array_peer(const PeerJob<T>& job, bool flat);
template <Isa, class T>
bool expert_peer(const PeerJob<T>& job, bool flat);

template <Isa, class T>
bool eigen_matrix_peer(const PeerJob<T>& job, bool flat);
template <Isa, class T>
bool cholesky_loop_peer(const PeerJob<T>& job, bool flat);

// Reads the arrays in step and does nothing else: the bound that memory sets.
template <Isa>
uint64_t read_only(const void* const* arrays, size_t array_count, size_t bytes_each);

}  // namespace gausskl::bench

// PEER_ISA comes from the build.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define GAUSSKL_INSTANTIATE_PEER(name)                                   \
  template bool name<Isa::PEER_ISA, float>(const PeerJob<float>&, bool); \
  template bool name<Isa::PEER_ISA, double>(const PeerJob<double>&, bool)
// NOLINTEND(bugprone-macro-parentheses)
