// The only place that knows OpenMP and executors.
#pragma once

#include <gausskl/gausskl.h>

#include <algorithm>
#include <mutex>

#include "core/batch.h"
#include "core/float_mode.h"
#include "core/report.h"

namespace gausskl::impl {

// The threads that one call may use.
class Team {
 public:
  // `work` is the call's cost in diagonal float terms. Small calls never ask OpenMP anything.
  Team(const gausskl_options& options, double work)
      : options_(&options),
        work_(work),
        size_(work < 2 * kWorkPerThread || options.threads == 1 ? 1 : size_for(work)) {}

  static Team alone() {
    static constexpr gausskl_options kUnused{};
    return {kUnused, 0};
  }

  [[nodiscard]] size_t size() const { return size_; }

  // Gives each thread an equal share of [0, count), in multiples of `grain`, as body(range,
  // report).
  template <class Body>
  Report split(size_t count, size_t grain, Body body) const {
    Report merged;
    if (count == 0) return merged;
    if (size_ == 1 || count <= grain) {
      body(Range{0, count}, merged);
      return merged;
    }
    const size_t grains = (count + grain - 1) / grain;
    const size_t shares = std::min(size_, grains);
    const auto start_of = [&](size_t share) {
      return std::min(count, (grains / shares * share + std::min(share, grains % shares)) * grain);
    };
    std::mutex merging;
    auto task = [&](size_t share) {
      const DefaultFloatMode mode;
      Report report;
      body(Range{start_of(share), start_of(share + 1)}, report);
      if (report.code == GAUSSKL_OK) return;
      const std::scoped_lock lock(merging);
      merged.merge(report);
    };
    run(shares, [](void* self, size_t i) { (*static_cast<decltype(task)*>(self))(i); }, &task);
    return merged;
  }

 private:
  // About 4 µs of work, a few times the cost of handing it to a waiting thread.
  static constexpr double kWorkPerThread = 32768;
  static constexpr double kSecondsPerWork = 4e-6 / kWorkPerThread;

  [[nodiscard]] size_t size_for(double work) const;
  void run(size_t count, gausskl_task task, void* argument) const;

  const gausskl_options* options_;
  double work_;
  size_t size_;
};

}  // namespace gausskl::impl
