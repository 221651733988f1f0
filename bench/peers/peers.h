// The code that people write without gausskl. Each peer is compiled once per instruction set and
// compiler, with its best flags, and checks nothing.
//
// Peers take minutes to compile, so they include none of the library's headers.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gausskl::bench {

// The forms for which a peer has been written.
enum class Spread : uint8_t {
  unknown,
  standard_normal,
  variance,
  stddev,
  log_variance,
  log_stddev,
  precision,
  softplus_stddev,
  covariance,
  precision_matrix,
  cholesky,
  upper_cholesky
};

template <class T>
struct PeerOperand {
  Spread form;
  const T* mean;
  const T* spread;
  size_t mean_stride;  // in elements; 0 for a shared row
  size_t spread_stride;
  const int64_t* indices;
};

template <class T>
struct PeerJob {
  size_t dim;
  size_t count;
  PeerOperand<T> p;
  PeerOperand<T> q;
  bool symmetric;
  bool terms;
  bool flat;  // vectorise across rows and sum them afterwards, which suits short ones
  T* out;
  T* scratch;  // 2·dim elements
};

// Computes one kind of job, with no choices left to make.
template <class T>
using PeerKernel = void (*)(const PeerJob<T>&);

template <class T>
struct PeerCalls {
  // Null for a job that the peer does not cover.
  PeerKernel<T> (*choose)(const PeerJob<T>&) = nullptr;
  // out = a·bᵀ, all row-major.
  void (*product)(const T* a, size_t rows, const T* b, size_t columns, size_t depth,
                  T* out) = nullptr;
};

// Entries are aligned so that the linker's section of them is an array.
struct alignas(128) Peer {
  const char* isa;
  const char* compiler;
  const char* name;
  PeerCalls<float> floats{};
  PeerCalls<double> doubles{};
  bool competes = true;  // for "fastest peer"; false if it is not what people write
  // Reads the arrays in step and does nothing else: the bound that memory sets.
  uint64_t (*read)(const void* const* arrays, size_t array_count, size_t bytes_each) = nullptr;
};

}  // namespace gausskl::bench

// Lists a peer. A constructor could not do it: it would run this file's instructions on any CPU.
// PEER_ISA and PEER_COMPILER come from the build.
#define GAUSSKL_PEER(...)                                               \
  [[gnu::used, gnu::section("gausskl_peers")]] constinit Peer entry = { \
      .isa = PEER_ISA, .compiler = PEER_COMPILER, __VA_ARGS__}
