#include "parallel/bank.h"

#include "parallel/paired.h"
#include "parallel/scoring.h"

namespace gausskl::impl {

Report build_bank(const Batch& source, Score score, const gausskl_options& options, Bank& bank) {
  if (!bank.reserve(source, score)) return Report::out_of_memory();

  constexpr double kPassesOfWork = 4;
  const Team team(
      options, kPassesOfWork * work_per_pair({source, source}) * static_cast<double>(source.count));
  const Report noticed = team.split(source.count, kItemGrain, [&](Range rows, Report& report) {
    bank.fill(source, rows, report);
  });
  const bool known = noticed.failed() || (noticed.code == GAUSSKL_OK && bank.frame() != nullptr);
  return known ? noticed : find_invalid(source, GAUSSKL_Q, options);
}

}  // namespace gausskl::impl
