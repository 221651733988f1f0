#include "parallel/paired.h"

#include <array>

#include "diagonal/careful.h"
#include "diagonal/kernels.h"
#include "full/kernels.h"
#include "pairs/values.h"

namespace gausskl::impl {
namespace {

// Adds part(range, report) over [0, count), cut into parts by the count and `least` alone.
template <class Part>
Report add_parts(const Team& team, size_t count, size_t least, double& total, Part part) {
  constexpr size_t kMostParts = 128;
  const size_t length = round_up(divide_up(count, kMostParts), least);
  const size_t parts = divide_up(count, length);
  std::array<double, kMostParts> sums;
  const Report report = team.split(parts, 1, [&](Range share, Report& own) {
    for (size_t i = share.begin; i < share.end; ++i) {
      sums[i] = part(Range{i * length, std::min(count, (i + 1) * length)}, own);
    }
  });
  CompensatedSum sum;
  for (size_t i = 0; i < parts; ++i) sum.add(sums[i]);
  total = sum.value();
  return report;
}

template <class T>
bool has_long_rows(const Pairs& pairs) {
  return !pairs.is_full() && pairs.dim() > kTileSize<T>;
}

// One row longer than a tile. It writes `terms` if that is not null, and otherwise gives the value.
template <class T>
T long_row(const Pairs& pairs, size_t row, std::byte* terms, const Team& team, Report& report) {
  double sum = 0;
  add_parts(team, pairs.dim(), 2 * kTileSize<T>, sum, [&](Range columns, Report&) {
    return DiagonalKernels<T>::part_of_row(pairs, row, columns, terms);
  });
  if (!std::isnan(sum)) return static_cast<T>(sum);
  report.add_invalid(row, diagnose(pairs, row));
  for (size_t i = 0; terms != nullptr && i < pairs.dim(); ++i) write(kNaN<T>, terms, i);
  return kNaN<T>;
}

// Whether the threads do better inside each row than with rows of their own.
template <class T>
bool splits_rows(const Pairs& pairs, const Team& team) {
  return has_long_rows<T>(pairs) && pairs.count < 8 * team.size() && pairs.count % team.size() != 0;
}

// Shares start at whole vectors of pairs where a pair is cheap enough for that to matter.
size_t grain_for(const Pairs& pairs) { return pairs.dim() <= 32 ? 16 : 1; }

// Calls consume(rows, values) on a few values at a time. `team` works inside long rows.
template <class T, class Consume>
void each_block(const Pairs& pairs, Range rows, const Team& team, Report& report, Consume consume) {
  constexpr size_t kBlock = 4096 / sizeof(T);
  alignas(64) std::array<T, kBlock> block;
  for (size_t row = rows.begin; row < rows.end; row += kBlock) {
    const Range range{row, std::min(rows.end, row + kBlock)};
    if (team.size() == 1) {
      Paired<T>::serial_values(pairs, range, block.data(), report);
    } else {
      for (size_t i = 0; i < range.size(); ++i) {
        block[i] = long_row<T>(pairs, row + i, nullptr, team, report);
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

template <class T>
Teams teams_for(const Pairs& pairs, const gausskl_options& options) {
  Teams teams{{options, work_per_pair(pairs) * static_cast<double>(pairs.count)}, Team::alone()};
  if (teams.across.size() > 1 && splits_rows<T>(pairs, teams.across)) {
    const Team inside(options, work_per_pair(pairs));
    if (inside.size() > 1) teams = {Team::alone(), inside};
  }
  return teams;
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
void Paired<T>::serial_values(const Pairs& pairs, Range rows, T* out, Report& report) {
  if (pairs.is_full()) return FullKernels<T>::values(pairs, rows, out, report);
  if (!has_long_rows<T>(pairs)) return DiagonalKernels<T>::values(pairs, rows, out, report);
  for (size_t i = 0; i < rows.size(); ++i) {
    write(long_row<T>(pairs, rows.begin + i, nullptr, Team::alone(), report), out, i);
  }
}

template <class T>
Report Paired<T>::values(const Pairs& pairs, Sink out, const gausskl_options& options) {
  const Teams teams = teams_for<T>(pairs, options);
  return teams.across.split(pairs.count, grain_for(pairs), [&](Range rows, Report& report) {
    if (out.is_plain(1) && teams.inside.size() == 1) {
      return serial_values(pairs, rows, reinterpret_cast<T*>(out.row(rows.begin)), report);
    }
    each_block<T>(pairs, rows, teams.inside, report, [&](Range block, const T* values) {
      for (size_t i = 0; i < block.size(); ++i) write(values[i], out.row(block.begin + i));
    });
  });
}

template <class T>
Report Paired<T>::terms(const Pairs& pairs, Sink out, const gausskl_options& options) {
  const Teams teams = teams_for<T>(pairs, options);
  return teams.across.split(pairs.count, grain_for(pairs), [&](Range rows, Report& report) {
    if (!has_long_rows<T>(pairs)) return DiagonalKernels<T>::terms(pairs, rows, out, report);
    for (size_t row = rows.begin; row < rows.end; ++row) {
      long_row<T>(pairs, row, out.row(row), teams.inside, report);
    }
  });
}

template <class T>
Report Paired<T>::sum(const Pairs& pairs, double& total, const gausskl_options& options) {
  if (pairs.count <= 1) {
    T value = 0;
    const Report report = values(
        pairs,
        {.data = reinterpret_cast<std::byte*>(&value), .stride = sizeof(T), .type = kTypeOf<T>},
        options);
    total = value;
    return report;
  }
  const Teams teams = teams_for<T>(pairs, options);
  // Parts are long enough to repay the work that their rows share, such as factoring one matrix.
  const size_t least_rows =
      pairs.is_full() ? std::max<size_t>(8, 2048 / pairs.dim() / 16 * 16)
                      : round_up(divide_up(8 * kTileSize<T>, pairs.dim()), grain_for(pairs));
  return add_parts(teams.across, pairs.count, least_rows, total, [&](Range rows, Report& report) {
    CompensatedSum part;
    each_block<T>(pairs, rows, teams.inside, report, [&](Range block, const T* values) {
      part.add(DiagonalKernels<T>::total(values, block.size()));
    });
    return part.value();
  });
}

template <class T>
void pair_values(const Pairs& pairs, Range rows, T* out, Report& report) {
  Paired<T>::serial_values(pairs, rows, out, report);
}
template void pair_values(const Pairs&, Range, float*, Report&);
template void pair_values(const Pairs&, Range, double*, Report&);

template struct Paired<float>;
template struct Paired<double>;

}  // namespace gausskl::impl
