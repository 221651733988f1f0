#include "parallel/bank.h"

#include "parallel/paired.h"
#include "parallel/scoring.h"

namespace gausskl::impl {

Report build_bank(const Batch& source, Score score, const gausskl_options& options, Bank& bank) {
  // Memory comes first, so that a batch too large to hold is refused without being read.
  if (!bank.reserve(source, score)) return Report::out_of_memory();
  if (const Report report = find_invalid(source, GAUSSKL_Q, options); report.code != GAUSSKL_OK)
    return report;
  constexpr double kPassesOfWork = 4;
  const Team team(
      options, kPassesOfWork * work_per_pair({source, source}) * static_cast<double>(source.count));
  return team.split(source.count, kItemGrain, [&](Range rows, Report& report) {
    if (!bank.fill(source, rows)) report.merge(Report::out_of_memory());
  });
}

}  // namespace gausskl::impl
