#include "parallel/gradient.h"

#include <atomic>
#include <memory>
#include <utility>

#include "core/buffer.h"
#include "parallel/paired.h"

namespace gausskl::impl {
namespace {

constexpr double kWorkPerValue = 3;  // a gradient's cost, in units of the divergence's
constexpr double kWorkPerPart = 65536;
constexpr size_t kMostParts = 64;
constexpr size_t kMostSums = size_t{1} << 18;
constexpr size_t kSumsOnStack = 64;
constexpr size_t kGrain = 16;

// Returns false if one is NaN.
template <class T>
bool write_sums(const Target& target, Reduction reduction, const CompensatedSum* sums, size_t parts,
                size_t part_size) {
  bool defined = true;
  if (parts == 1 && reduction == Reduction::kOverPairs && target.rows.has_packed_rows()) {
    std::byte* row = target.rows.row(0);
    for (size_t column = 0; column < target.length; ++column) {
      defined &= !std::isnan(sums[column].value());
      write(static_cast<T>(sums[column].value()), row, column);
    }
    return defined;
  }
  CompensatedSum sum;
  for (size_t column = 0; column < target.length; ++column) {
    for (size_t part = 0; part < parts; ++part) sum.add(sums[part * part_size + column].value());
    defined &= !std::isnan(sum.value());
    if (reduction == Reduction::kOverPairs)
      write(static_cast<T>(std::exchange(sum, {}).value()), target.rows.address(0, column));
  }
  if (reduction == Reduction::kOverEverything) write(static_cast<T>(sum.value()), target.rows.data);
  return defined;
}

// Reports the pairs with a weight that is NaN or infinite.
Report check_weights(const GradientJob& job) {
  Report report;
  const size_t length = job.per_term ? job.pairs.dim() : 1;
  if (job.upstream.is_constant() && std::isfinite(job.upstream.constant)) return report;
  for (size_t row = 0; row < job.pairs.count; ++row) {
    size_t column = 0;
    while (column < length && std::isfinite(job.upstream.at(row, column))) ++column;
    if (column < length) report.add_invalid(row, {GAUSSKL_WEIGHT_NOT_FINITE});
  }
  return report;
}

}  // namespace

template <class T>
Report gradient(const GradientJob& job, const std::array<Reduction, kInputCount>& reductions,
                const gausskl_options& options) {
  std::atomic<bool> doubts_weights = false;
  const auto serial = job.pairs.is_full() ? full_gradient : diagonal_gradient<T>;
  const auto kernel = [&](const GradientJob& own, Range rows, Report& report) {
    if (serial(own, rows, report)) doubts_weights = true;
  };
  const auto checked = [&](const Report& report) {
    return report.code == GAUSSKL_OK && doubts_weights ? check_weights(job) : report;
  };
  const size_t count = job.pairs.count;
  const double work = kWorkPerValue * work_per_pair(job.pairs) * static_cast<double>(count);
  const Team team(options, work);
  const size_t grain = job.pairs.dim() <= 32 ? kGrain : 1;

  std::array<size_t, kInputCount + 1> starts{};
  for (size_t i = 0; i < kInputCount; ++i)
    starts[i + 1] = starts[i] + (reductions[i] == Reduction::kNone ? 0 : job.targets[i].length);
  const size_t part_size = starts.back();
  if (part_size == 0) {
    return checked(
        team.split(count, grain, [&](Range rows, Report& report) { kernel(job, rows, report); }));
  }

  // Each part has sums of its own, and the parts do not depend on the threads.
  const size_t wanted_parts = std::clamp<size_t>(
      std::min(static_cast<size_t>(work / kWorkPerPart), kMostSums / part_size), 1, kMostParts);
  const size_t rows_per_part = std::max(grain, round_up(divide_up(count, wanted_parts), grain));
  const size_t parts = divide_up(count, rows_per_part);
  // The heap would be a large share of a small call.
  alignas(CompensatedSum) std::byte few[kSumsOnStack * sizeof(CompensatedSum)];
  Buffer<CompensatedSum> many;
  const bool are_few = parts * part_size <= kSumsOnStack;
  if (!are_few && !many.allocate(parts * part_size)) return Report::out_of_memory();
  CompensatedSum* sums = are_few ? reinterpret_cast<CompensatedSum*>(few) : many.get();
  Report outcome = checked(team.split(parts, 1, [&](Range share, Report& report) {
    for (size_t part = share.begin; part < share.end; ++part) {
      CompensatedSum* own = &sums[part * part_size];
      std::uninitialized_default_construct_n(own, part_size);
      GradientJob summing = job;
      for (size_t i = 0; i < kInputCount; ++i) {
        if (reductions[i] != Reduction::kNone) summing.targets[i].sums = own + starts[i];
      }
      kernel(summing, {part * rows_per_part, std::min(count, (part + 1) * rows_per_part)}, report);
    }
  }));
  for (size_t i = 0; i < kInputCount && !outcome.failed(); ++i) {
    if (reductions[i] == Reduction::kNone) continue;
    const bool defined =
        write_sums<T>(job.targets[i], reductions[i], sums + starts[i], parts, part_size);
    if (!defined && outcome.code == GAUSSKL_OK) {
      outcome.add_invalid(0, {GAUSSKL_UNDEFINED_SUM,
                              &job.pairs.side_of(i) == &job.pairs.p ? GAUSSKL_P : GAUSSKL_Q});
    }
  }
  return outcome;
}

template Report gradient<float>(const GradientJob&, const std::array<Reduction, kInputCount>&,
                                const gausskl_options&);
template Report gradient<double>(const GradientJob&, const std::array<Reduction, kInputCount>&,
                                 const gausskl_options&);

}  // namespace gausskl::impl
