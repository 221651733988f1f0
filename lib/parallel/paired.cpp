#include "parallel/paired.h"

#include <array>

#include "diagonal/validity.h"
#include "pairs/values.h"

namespace gausskl::impl {
namespace {

// Adds part(range, report) over the parts.
template <class Part>
Report add_parts(const Team& team, Parts parts, double& total, Part part) {
  std::array<double, Parts::kMost> sums;
  const Report report = team.split(parts.count(), 1, [&](Range share, Report& own) {
    for (size_t i = share.begin; i < share.end; ++i) sums[i] = part(parts[i], own);
  });
  CompensatedSum sum;
  for (size_t i = 0; i < parts.count(); ++i) sum.add(sums[i]);
  total = sum.value();
  return report;
}

template <class T>
T value_of_long_row(const Pairs& pairs, size_t row, const Team& team, Report& report) {
  double sum = 0;
  add_parts(team, parts_of_row<T>(pairs.dim()), sum,
            [&](Range part, Report&) { return DiagonalKernels<T>::sum_of_part(pairs, row, part); });
  if (std::isnan(sum)) report.add_invalid(row, diagonal_fault(pairs, row, {0, pairs.dim()}));
  return static_cast<T>(sum);
}

template <class T>
void terms_of_long_row(const Pairs& pairs, size_t row, const Sink& out, const Team& team,
                       Report& report) {
  // Each share finds its own cause, since the others may be writing over their inputs.
  const Report found = team.split(pairs.dim(), kPieceSize<T>, [&](Range columns, Report& own) {
    DiagonalKernels<T>::terms(pairs, {row, row + 1}, columns, out, own);
    own.first_invalid = columns.begin + (own.operand == GAUSSKL_Q ? pairs.dim() : 0);
  });
  if (found.code == GAUSSKL_OK) return;
  report.add_invalid(row, {found.code, found.operand});
  for (size_t i = 0; i < pairs.dim(); ++i) write(kNaN<T>, out.address(row, i));
}

// Whether the threads do better inside each row than with rows of their own.
bool splits_rows(const Pairs& pairs, const Team& team) {
  return !pairs.is_full() && pairs.count < 8 * team.size() && pairs.count % team.size() != 0;
}

// Shares start at whole vectors of pairs where a pair is cheap enough for that to matter.
size_t grain_for(const Pairs& pairs) { return pairs.dim() <= 32 ? 16 : 1; }

// Calls consume(rows, values) on a few values at a time. `team` works inside long rows.
template <class T, class Consume>
void each_block(const Pairs& pairs, Range rows, const Team& team, Report& report, Consume consume) {
  constexpr size_t kBlock = 2048 / sizeof(T);
  alignas(64) std::array<T, kBlock> block;
  for (size_t row = rows.begin; row < rows.end; row += kBlock) {
    const Range range{row, std::min(rows.end, row + kBlock)};
    if (team.size() == 1) {
      pair_values(pairs, range, block.data(), report);
    } else {
      for (size_t i = 0; i < range.size(); ++i) {
        block[i] = value_of_long_row<T>(pairs, row + i, team, report);
      }
    }
    if (report.failed()) return;
    consume(range, block.data());
  }
}

// The threads across rows, and those inside each. One of the two is a single thread.
struct Teams {
  Team across;
  Team inside;
};

Teams teams_for(const Pairs& pairs, const gausskl_options& options) {
  Teams teams{{options, work_per_pair(pairs) * static_cast<double>(pairs.count)}, Team::alone()};
  if (teams.across.size() > 1 && splits_rows(pairs, teams.across)) {
    const Team inside(options, work_per_pair(pairs));
    if (inside.size() > 1) teams = {Team::alone(), inside};
  }
  return teams;
}

template <class T>
[[gnu::noinline]] Report sum_of_few(const Pairs& pairs, double& total,
                                    const gausskl_options& options) {
  std::array<T, kMostDirectPairs> values;
  const Report report = Paired<T>::values(pairs,
                                          {.data = reinterpret_cast<std::byte*>(values.data()),
                                           .stride = sizeof(T),
                                           .type = kTypeOf<T>},
                                          options);
  if (!report.failed()) total = total_of_few(values.data(), pairs.count);
  return report;
}

}  // namespace

double work_per_pair(const Pairs& pairs) {
  const auto dim = static_cast<double>(pairs.dim());
  const double width = pairs.p.computed_type() == GAUSSKL_FLOAT64 ? 2 : 1;
  if (pairs.is_full()) return width * dim * dim * (1 + dim / 16);
  // Without spreads to stream on one side or both, a term costs about two thirds or one third.
  const int streams = 1 + int{!pairs.p.spread.is_fixed()} + int{!pairs.q.spread.is_fixed()};
  return width * dim * streams * (1.0 / 3);
}

template <class T>
Report Paired<T>::values(const Pairs& pairs, const Sink& out, const gausskl_options& options) {
  if (pairs.count * pairs.dim() - 1 < kMostKeptTerms<T> && !pairs.is_full() && out.is_plain(1) &&
      DiagonalKernels<T>::staged_values(pairs, reinterpret_cast<T*>(out.data)))
    return {};
  const Teams teams = teams_for(pairs, options);
  return teams.across.split(pairs.count, grain_for(pairs), [&](Range rows, Report& report) {
    if (out.is_plain(1) && teams.inside.size() == 1) {
      return pair_values(pairs, rows, reinterpret_cast<T*>(out.row(rows.begin)), report);
    }
    each_block<T>(pairs, rows, teams.inside, report, [&](Range block, const T* values) {
      for (size_t i = 0; i < block.size(); ++i) write(values[i], out.row(block.begin + i));
    });
  });
}

template <class T>
Report Paired<T>::terms(const Pairs& pairs, const Sink& out, const gausskl_options& options) {
  if (is_one_piece<T>(pairs, pairs.count) && DiagonalKernels<T>::staged_terms(pairs, out))
    return {};
  const Teams teams = teams_for(pairs, options);
  return teams.across.split(pairs.count, grain_for(pairs), [&](Range rows, Report& report) {
    if (teams.inside.size() == 1)
      return DiagonalKernels<T>::terms(pairs, rows, {0, pairs.dim()}, out, report);
    for (size_t row = rows.begin; row < rows.end; ++row)
      terms_of_long_row<T>(pairs, row, out, teams.inside, report);
  });
}

template <class T>
Report Paired<T>::sum(const Pairs& pairs, double& total, const gausskl_options& options) {
  if (pairs.count <= kMostDirectPairs) return sum_of_few<T>(pairs, total, options);
  const Teams teams = teams_for(pairs, options);
  // Parts are long enough to repay the work that their rows share, such as factoring one matrix.
  const size_t least_rows =
      pairs.is_full() ? std::max<size_t>(8, 2048 / pairs.dim() / 16 * 16)
                      : round_up(divide_up(16 * kPieceSize<T>, pairs.dim()), grain_for(pairs));
  return add_parts(teams.across, {pairs.count, least_rows}, total, [&](Range rows, Report& report) {
    CompensatedSum part;
    each_block<T>(pairs, rows, teams.inside, report, [&](Range block, const T* values) {
      part.add(DiagonalKernels<T>::total(values, block.size()));
    });
    return part.value();
  });
}

template struct Paired<float>;
template struct Paired<double>;

}  // namespace gausskl::impl
