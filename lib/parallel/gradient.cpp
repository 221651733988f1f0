#include "parallel/gradient.h"

#include <atomic>
#include <memory>
#include <utility>

#include "core/buffer.h"
#include "gradient/strided_sums.h"
#include "parallel/paired.h"

namespace gausskl::impl {
namespace {

constexpr double kWorkPerValue = 3;  // a gradient's cost, in units of the divergence's
constexpr double kWorkPerPart = 65536;
constexpr size_t kMostParts = 64;
constexpr size_t kMostSums = size_t{1} << 18;
constexpr size_t kSumsOnStack = 64;
constexpr size_t kGrain = 16;
constexpr size_t kBlockElements = 32768;  // for each thread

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

// Reports the pairs with a weight or tangent that is NaN or infinite.
Report check_weights(const GradientJob& job) {
  const auto is_finite = [](const Rows& array, size_t row, size_t length) {
    size_t column = 0;
    while (column < length && std::isfinite(array.at(row, column))) ++column;
    return column == length;
  };
  Report report;
  for (size_t row = 0; row < job.pairs.count; ++row) {
    bool finite = is_finite(job.upstream, row, job.per_term ? job.pairs.dim() : 1);
    for (size_t input = 0; job.tangents != nullptr && input < kInputCount; ++input)
      finite &= is_finite((*job.tangents)[input], row, job.pairs.dim());
    if (!finite) report.add_invalid(row, {GAUSSKL_WEIGHT_NOT_FINITE});
  }
  return report;
}

// A job's serial kernel, which threads may call at once.
template <class T>
class Kernel {
 public:
  explicit Kernel(const GradientJob& job)
      : job_(job),
        serial_(job.pairs.is_full()       ? full_gradient
                : job.tangents != nullptr ? diagonal_hessian_product
                                          : diagonal_gradient<T>) {}

  // `own` is the job, with other targets.
  void operator()(const GradientJob& own, Range rows, Report& report) {
    if (serial_(own, rows, report)) doubts_weights_ = true;
  }

  [[nodiscard]] Report checked(const Report& report) const {
    return report.code == GAUSSKL_OK && doubts_weights_ ? check_weights(job_) : report;
  }

  [[nodiscard]] double work(size_t count) const {
    return kWorkPerValue * work_per_pair(job_.pairs) * static_cast<double>(count);
  }
  [[nodiscard]] size_t grain() const { return job_.pairs.dim() <= 32 ? kGrain : 1; }

 private:
  const GradientJob& job_;
  bool (*serial_)(const GradientJob&, Range, Report&);
  std::atomic<bool> doubts_weights_ = false;
};

void note_undefined_sum(size_t input, Report& outcome) {
  if (outcome.code == GAUSSKL_OK)
    outcome.add_invalid(0, {GAUSSKL_UNDEFINED_SUM, Pairs::operand_of(input)});
}

// For a job with no reduction by strides.
template <class T>
Report by_parts(const GradientJob& job, const Reductions& reductions,
                const gausskl_options& options) {
  Kernel<T> kernel(job);
  const size_t count = job.pairs.count;
  const double work = kernel.work(count);
  const Team team(options, work);
  const size_t grain = kernel.grain();

  std::array<size_t, kInputCount + 1> starts{};
  for (size_t i = 0; i < kInputCount; ++i)
    starts[i + 1] = starts[i] + (reductions[i] == Reduction::kNone ? 0 : job.targets[i].length);
  const size_t part_size = starts.back();
  if (part_size == 0) {
    return kernel.checked(
        team.split(count, grain, [&](Range rows, Report& report) { kernel(job, rows, report); }));
  }

  // Each part has sums of its own, and the parts do not depend on the threads.
  const size_t wanted_parts = std::clamp<size_t>(
      std::min(static_cast<size_t>(work / kWorkPerPart), kMostSums / part_size), 1, kMostParts);
  // Each part factors shared matrices anew, which takes as long as hundreds of their pairs.
  const bool shares =
      job.pairs.is_full() && job.pairs.p.spread.is_fixed() && job.pairs.q.spread.is_fixed();
  const size_t fewest_rows = shares ? 32 * std::max<size_t>(job.pairs.dim(), 64) : grain;
  const size_t rows_per_part =
      std::max(fewest_rows, round_up(divide_up(count, wanted_parts), grain));
  const size_t parts = divide_up(count, rows_per_part);
  // The heap would be a large share of a small call.
  alignas(CompensatedSum) std::byte few[kSumsOnStack * sizeof(CompensatedSum)];
  Buffer<CompensatedSum> many;
  const bool are_few = parts * part_size <= kSumsOnStack;
  if (!are_few && !many.allocate(parts * part_size)) return Report::out_of_memory();
  CompensatedSum* sums = are_few ? reinterpret_cast<CompensatedSum*>(few) : many.get();
  Report outcome = kernel.checked(team.split(parts, 1, [&](Range share, Report& report) {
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
    if (!write_sums<T>(job.targets[i], reductions[i], sums + starts[i], parts, part_size))
      note_undefined_sum(i, outcome);
  }
  return outcome;
}

// For a job with no reduction into one row. The threads fill a block of rows that stays in cache,
// and the caller adds it up.
template <class T>
Report by_blocks(const GradientJob& job, const Reductions& reductions,
                 const gausskl_options& options) {
  Kernel<T> kernel(job);
  const size_t count = job.pairs.count;
  size_t length = 0;
  for (size_t i = 0; i < kInputCount; ++i)
    length += reductions[i] == Reduction::kByStrides ? job.targets[i].length : 0;
  // Each call of the full kernel factors any shared matrix anew.
  const size_t elements =
      std::max(kBlockElements, job.pairs.is_full() ? 4 * job.pairs.dim() * job.pairs.dim() : 0);
  const size_t block_rows = std::min(count, round_up(divide_up(elements, length), kernel.grain()) *
                                                Team(options, kernel.work(count)).size());
  std::array<StridedSums, kInputCount> sums;
  std::array<Buffer<T>, kInputCount> blocks;
  const auto each_summed = [&](auto body) {
    for (size_t i = 0; i < kInputCount; ++i) {
      if (reductions[i] == Reduction::kByStrides) body(i, job.targets[i]);
    }
  };
  Report outcome;
  each_summed([&](size_t i, const Target& target) {
    if (!sums[i].start(target.rows, count, target.length) ||
        !blocks[i].allocate(block_rows * target.length))
      outcome = Report::out_of_memory();
  });
  GradientJob staging = job;
  for (size_t first = 0; first < count && !outcome.failed(); first += block_rows) {
    const Range block{first, std::min(count, first + block_rows)};
    each_summed([&](size_t i, const Target& target) {
      staging.targets[i].rows = rows_from<std::byte>(first, blocks[i].get(), target.length);
    });
    outcome.merge(Team(options, kernel.work(block.size()))
                      .split(block.size(), kernel.grain(), [&](Range share, Report& report) {
                        kernel(staging, {first + share.begin, first + share.end}, report);
                      }));
    if (!outcome.failed())
      each_summed([&](size_t i, const Target&) { sums[i].add(block, blocks[i].get()); });
  }
  if (outcome.failed()) return outcome;
  outcome = kernel.checked(outcome);
  each_summed([&](size_t i, const Target&) {
    if (!sums[i].template finish<T>()) note_undefined_sum(i, outcome);
  });
  return outcome;
}

// Sums into one row take a pass of their own, in which they can use what the pairs share.
template <class T>
[[gnu::noinline]] Report with_strided_sums(const GradientJob& job, const Reductions& reductions,
                                           const gausskl_options& options) {
  GradientJob rest = job;
  Report of_rows;
  if (std::ranges::any_of(reductions, is_into_one_row)) {
    GradientJob into_rows = job;
    Reductions own = reductions;
    for (size_t i = 0; i < kInputCount; ++i) {
      (is_into_one_row(own[i]) ? rest : into_rows).targets[i] = {};
      if (!is_into_one_row(own[i])) own[i] = Reduction::kNone;
    }
    of_rows = by_parts<T>(into_rows, own, options);
    if (of_rows.failed()) return of_rows;
  }
  const Report of_rest = by_blocks<T>(rest, reductions, options);
  return of_rest.code != GAUSSKL_OK ? of_rest : of_rows;
}

}  // namespace

template <class T>
Report gradient(const GradientJob& job, const Reductions& reductions,
                const gausskl_options& options) {
  return std::ranges::contains(reductions, Reduction::kByStrides)
             ? with_strided_sums<T>(job, reductions, options)
             : by_parts<T>(job, reductions, options);
}

template Report gradient<float>(const GradientJob&, const Reductions&, const gausskl_options&);
template Report gradient<double>(const GradientJob&, const Reductions&, const gausskl_options&);

}  // namespace gausskl::impl
