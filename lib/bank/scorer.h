// Exact scores, from the paired kernels.
#pragma once

#include <algorithm>
#include <array>

#include "core/batch.h"
#include "core/report.h"

namespace gausskl::impl {

// Every query against every item.
template <class T>
struct Scoring {
  Batch queries;
  Batch items;
  int32_t score;
  void (*paired)(const Pairs& pairs, Range rows, T* out, Report& report);
};

// Scores one query at a time. It notes that it met an invalid Gaussian, but not which.
template <class T>
class Scorer {
 public:
  Scorer(const Scoring<T>& scoring, Report& report) : scoring_(scoring), report_(report) {}

  void score(size_t query, Range items, T* out) const { run(query, scoring_.items, items, out); }

  // Scores the items base + offsets[i].
  void score(size_t query, size_t base, const uint32_t* offsets, size_t count, T* out) const {
    constexpr size_t kAtOnce = 64;
    std::array<std::array<uint64_t, kAtOnce>, 2> rows;
    for (size_t done = 0; done < count; done += kAtOnce) {
      const size_t now = std::min(kAtOnce, count - done);
      Batch chosen = scoring_.items;
      const auto choose = [&](Rows& array, uint64_t* indices) {
        if (array.is_fixed()) return;
        for (size_t i = 0; i < now; ++i) {
          indices[i] = array.source_row(base + offsets[done + i]);
          __builtin_prefetch(array.data + static_cast<ptrdiff_t>(indices[i]) * array.stride);
        }
        array.indices = indices;
        array.wide_indices = true;
      };
      choose(chosen.mean, rows[0].data());
      choose(chosen.spread, rows[1].data());
      run(query, chosen, {0, now}, out + done);
    }
  }

  // Past this share of a run of items, scoring them all is faster than gathering.
  static bool is_dense(size_t chosen, size_t all) { return 4 * chosen > all; }

 private:
  void run(size_t query, const Batch& items, Range rows, T* out) const {
    const bool query_is_p = scoring_.score != GAUSSKL_ITEM_TO_QUERY;
    Pairs pairs{query_is_p ? scoring_.queries : items, query_is_p ? items : scoring_.queries,
                rows.end,
                scoring_.score == GAUSSKL_SYMMETRIC ? Divergence::kSymmetricKl : Divergence::kKl};
    (query_is_p ? pairs.p : pairs.q).fix_at(query);
    scoring_.paired(pairs, rows, out, report_);
  }

  const Scoring<T>& scoring_;
  Report& report_;
};

}  // namespace gausskl::impl
