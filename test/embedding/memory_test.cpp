// Replaces the allocation functions, so it is a program of its own.
#include <malloc.h>

#include <atomic>
#include <cstdlib>
#include <new>

#include "support/checks.h"

namespace {

std::atomic<size_t> allocations = 0;
std::atomic<size_t> failing_allocation = SIZE_MAX;
std::atomic<size_t> live_bytes = 0;
std::atomic<size_t> peak_bytes = 0;

void* allocate(size_t size, size_t alignment) {
  void* memory = nullptr;
  if (allocations++ == failing_allocation || posix_memalign(&memory, alignment, size) != 0)
    return nullptr;
  peak_bytes = std::max<size_t>(peak_bytes, live_bytes += malloc_usable_size(memory));
  return memory;
}

void* or_throw(void* memory) { return memory != nullptr ? memory : throw std::bad_alloc(); }

void release(void* memory) {
  live_bytes -= malloc_usable_size(memory);
  std::free(memory);
}

}  // namespace

void* operator new(size_t size) { return or_throw(allocate(size, 16)); }
void* operator new(size_t size, std::align_val_t to) {
  return or_throw(allocate(size, static_cast<size_t>(to)));
}
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return allocate(size, 16);
}
void* operator new(size_t size, std::align_val_t to, const std::nothrow_t& /*tag*/) noexcept {
  return allocate(size, static_cast<size_t>(to));
}
void operator delete(void* memory) noexcept { release(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { release(memory); }
void operator delete(void* memory, std::align_val_t /*to*/) noexcept { release(memory); }
void operator delete(void* memory, size_t /*size*/, std::align_val_t /*to*/) noexcept {
  release(memory);
}

namespace gausskl::test {
namespace {

constexpr Options kOneThread{.threads = 1};

TEST_CASE_TEMPLATE("paired calls allocate nothing, if diagonal or of dim up to 16", T, float,
                   double) {
  Random random(1);
  for (const auto& [form, dim] : {std::pair<int32_t, size_t>{GAUSSKL_SOFTPLUS_STDDEV, 5},
                                  {GAUSSKL_VARIANCE, 9000},
                                  {GAUSSKL_COVARIANCE, 3},
                                  {GAUSSKL_PRECISION_MATRIX, 16},
                                  {GAUSSKL_CHOLESKY, 17}}) {
    Gaussians<T> p = ordinary<T>(random, form, dim, 40);
    const Gaussians<T> q = p;
    p.spread[0] = -1;
    p.spread.back() = 1e30F;
    const std::vector<int64_t> indices = random.indices(40, 40);
    std::vector<T> out(40);
    std::vector<T> terms(40 * dim);
    const size_t before = allocations;
    bool written = kl(p.view(), q.view(), out, kOneThread).written() &&
                   symmetric_kl(p.view().gather(indices), q.view(), out, kOneThread).written() &&
                   kl_sum(p.view().slice(1, 2), standard_normal, kOneThread).status.written();
    if (!is_full(form)) {
      written &= kl_terms(p.view(), q.view(), terms, kOneThread).written() &&
                 kl_gradient(p.view(), q.view(), {.p_mean = terms}, kOneThread).written();
    }
    const size_t made = allocations - before;
    CHECK(written);
    // Dim 17 shows that the count can be other than zero.
    CHECK((made == 0) == (dim != 17));
  }
}

TEST_CASE("each allocation that fails becomes a status, and nothing leaks") {
  Random random(2);
  for (const auto& [form, dim] :
       {std::pair<int32_t, size_t>{GAUSSKL_VARIANCE, 72}, {GAUSSKL_COVARIANCE, 17}}) {
    const auto items = ordinary<float>(random, form, dim, 400);
    auto asked = ordinary<float>(random, form, dim, 24);
    asked.spread[0] = -1;
    const auto p = asked.view();
    const auto q = items.view();
    std::vector<float> out(24 * 400);
    std::vector<int64_t> indices(24);
    const auto best = std::span(out).first(24);
    const auto survives = [&](auto call) {
      for (size_t nth = 0;; nth += 1 + nth / 16) {
        const size_t live = live_bytes;
        const size_t failing = allocations + nth;
        failing_allocation = failing;
        const Status status = call();
        failing_allocation = SIZE_MAX;
        if (live_bytes != live) return false;
        if (allocations <= failing) return nth > 0 && status.written();
        if (status.code != GAUSSKL_OUT_OF_MEMORY) return false;
      }
    };
    if (is_full(form)) CHECK(survives([&] { return kl(p, standard_normal, best, kOneThread); }));
    CHECK(survives([&] {
      return kl_gradient(p, q.slice(0, 1), {.q_mean = std::span(out).first(p.dim())}, kOneThread);
    }));
    CHECK(survives([&] { return pairwise_kl(p, q, out, kOneThread); }));
    CHECK(survives([&] { return nearest(p, q, Score::symmetric, 1, best, indices, kOneThread); }));
    CHECK(survives([&] {
      const Result<Bank> bank = make_bank(q, Score::symmetric, kOneThread);
      return bank.status.ok() ? bank.value.nearest(p, 1, best, indices, kOneThread) : bank.status;
    }));
  }
}

TEST_CASE("a bank keeps at most 2.5 times its input, and scoring needs a few MB") {
  Random random(3);
  for (const auto& [form, dim] : {std::pair<int32_t, size_t>{GAUSSKL_VARIANCE, 1},
                                  {GAUSSKL_VARIANCE, 4},
                                  {GAUSSKL_VARIANCE, 64},
                                  {GAUSSKL_COVARIANCE, 2},
                                  {GAUSSKL_COVARIANCE, 6}}) {
    auto items = ordinary<float>(random, form, dim, 20'000);
    const std::vector<float16> means = to_halves<float16>(items.mean);
    const std::vector<float16> spreads = to_halves<float16>(items.spread);
    const auto elements = static_cast<double>(means.size() + spreads.size());
    for (const Score score : {Score::query_to_item, Score::symmetric}) {
      const auto bytes_kept = [&](const auto& view) {
        const size_t before = live_bytes;
        const Result<Bank> bank = make_bank(view, score, kOneThread);
        return bank.status.ok() ? static_cast<double>(live_bytes - before) : INFINITY;
      };
      CHECK(bytes_kept(items.view()) <= 2.5 * 4 * elements);
      CHECK(bytes_kept(batch(form, dim, means, spreads)) <= 2.5 * 2 * elements);
    }
    std::vector<float> out(size_t{200} * 20'000);
    std::vector<int64_t> indices(2000);
    const size_t before = peak_bytes = live_bytes.load();
    const bool ok =
        pairwise_symmetric_kl(items.view().slice(0, 200), items.view(), out, kOneThread).ok() &&
        nearest(items.view().slice(0, 200), items.view(), Score::symmetric, 10,
                std::span(out).first(2000), indices, kOneThread)
            .ok();
    CHECK(ok);
    CHECK(peak_bytes - before < 2 << 20);
  }
}

}  // namespace
}  // namespace gausskl::test
