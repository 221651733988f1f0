// Assertions shared by the tests.
#pragma once

#include <doctest/doctest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "support/reference.h"

namespace gausskl::test {

template <class T>
bool same_bits(const std::vector<T>& a, const std::vector<T>& b) {
  return a.size() == b.size() &&
         (a.empty() || std::memcmp(a.data(), b.data(), a.size() * sizeof(T)) == 0);
}

/// kl or symmetric_kl of valid operands, into a buffer that shows anything left unwritten.
template <class P, class Q>
auto values_of(const P& p, const Q& q, bool symmetric = false, const Options& options = {}) {
  std::vector<detail::Value<P, Q>> out(p.count() == 1 ? q.count() : p.count(), -1);
  const Status status = symmetric ? symmetric_kl(p, q, out, options) : kl(p, q, out, options);
  REQUIRE_MESSAGE(status.ok(), doctest::String(status.message()));
  return out;
}

/// The largest error of a batch, as a share of the contract's bound.
template <class T>
double worst_excess(const Gaussians<T>& p, const Gaussians<T>& q, bool symmetric = false) {
  const std::vector<T> out = values_of(p.view(), q.view(), symmetric);
  double worst = 0;
  for (size_t i = 0; i < out.size(); ++i) {
    worst = std::max(worst, exact_kl(p, i, q, i, symmetric).excess(out[i]));
  }
  return worst;
}

/// A copy of some rows, `gap` bytes apart, that ends where an unreadable page begins.
/// An odd gap misaligns the rows, and the gaps hold NaN.
template <class T>
class Guarded {
 public:
  Guarded(const std::vector<T>& values, size_t length, size_t gap = 0, bool writable = false)
      : count_(values.size() / length), stride_(length * sizeof(T) + gap) {
    const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
    const size_t used = count_ * stride_ - gap;
    const size_t readable = (used + page - 1) / page * page;
    size_ = readable + page;
    void* mapped = mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(mapped != MAP_FAILED);
    base_ = static_cast<char*>(mapped);
    first_ = base_ + readable - used;
    std::memset(base_, 0xFF, readable);
    for (size_t i = 0; i < count_; ++i) {
      std::memcpy(first_ + i * stride_, &values[i * length], length * sizeof(T));
    }
    if (!writable) mprotect(base_, readable, PROT_READ);
    mprotect(base_ + readable, page, PROT_NONE);
    length_ = length;
  }
  ~Guarded() { munmap(base_, size_); }
  Guarded(const Guarded&) = delete;
  Guarded& operator=(const Guarded&) = delete;

  [[nodiscard]] Array<T> view() const {
    return rows(reinterpret_cast<T*>(first_), count_, bytes(stride_));
  }
  [[nodiscard]] std::vector<T> contents() const {
    std::vector<T> values(count_ * length_);
    for (size_t i = 0; i < count_; ++i) {
      std::memcpy(&values[i * length_], first_ + i * stride_, length_ * sizeof(T));
    }
    return values;
  }

 private:
  size_t count_;
  size_t stride_;
  size_t length_;
  size_t size_;
  char* base_;
  char* first_;
};

}  // namespace gausskl::test
