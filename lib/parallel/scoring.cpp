#include "parallel/scoring.h"

#include "diagonal/validity.h"
#include "full/validity.h"
#include "parallel/paired.h"

namespace gausskl::impl {
namespace {

// Rows shorter than this do not repay a call to a kernel.
constexpr size_t kLeastRow = 8;
// A product or scan costs about this share of scoring the pair exactly.
constexpr double kProductShare = 1.0 / 8;
constexpr size_t kQueryGrain = 16;

double paired_work(const AllPairs& pairs) {
  return work_per_pair({pairs.queries, pairs.items}) * static_cast<double>(pairs.queries.count) *
         static_cast<double>(pairs.items.count);
}

Team team_for(const AllPairs& pairs, const Frame* frame, const gausskl_options& options) {
  return {options, paired_work(pairs) * (frame != nullptr ? kProductShare : 1)};
}

// How many partners repay describing each Gaussian of a batch.
size_t least_partners(const AllPairs& pairs, const Batch& batch) {
  if (pairs.is_full()) return std::max<size_t>(6, (batch.in_double ? 28 : 48) / pairs.dim());
  // The paired kernels would convert such a spread again for each partner.
  if (!compares_exactly(batch.info())) return 3;
  // The paired kernels are at their best on the shortest rows and on those of several vectors.
  if (pairs.dim() <= 8) return pairs.dim() < 4 ? 12 : 8;
  return pairs.dim() <= 32 ? 4 : 7;
}

bool worth_describing(const AllPairs& pairs) {
  // Fewer pairs do not repay fitting a frame. These were found by timing.
  const size_t least_pairs = pairs.is_full()     ? std::max<size_t>(16384 / pairs.dim(), 1024)
                             : pairs.dim() <= 32 ? 4096
                                                 : 6144;
  return features_pay(pairs.dim(), pairs.is_full()) &&
         pairs.queries.count >= least_partners(pairs, pairs.items) &&
         pairs.items.count >= least_partners(pairs, pairs.queries) &&
         pairs.items.count >= divide_up(least_pairs, pairs.queries.count);
}

// A diagonal bank has no features to match those of a full query.
const Frame* frame_of(const Bank* bank, const AllPairs& pairs) {
  const Frame* frame = bank != nullptr ? bank->frame() : nullptr;
  return frame != nullptr && frame->is_full() == pairs.is_full() ? frame : nullptr;
}

void report_invalid(const Batch& batch, Range rows, int32_t operand, Report& report) {
  constexpr size_t kAtOnce = 256;
  std::array<int32_t, kAtOnce> causes;
  std::array<Health, kAtOnce> health;
  for (size_t first = rows.begin; first < rows.end; first += kAtOnce) {
    const Range part{first, std::min(rows.end, first + kAtOnce)};
    if (batch.is_full()) {
      if (!find_full_causes(batch, part, causes.data()))
        return report.merge(Report::out_of_memory());
    } else {
      find_diagonal_health(batch, part, health.data());
    }
    const auto is_invalid = [&](size_t i) {
      return batch.is_full() ? causes[i] != GAUSSKL_OK : health[i] == Health::kInvalid;
    };
    size_t count = 0;
    for (size_t i = 0; i < part.size(); ++i) count += is_invalid(i) ? 1 : 0;
    if (count == 0) continue;
    size_t i = 0;
    while (!is_invalid(i)) ++i;
    report.merge({batch.is_full() ? causes[i] : diagonal_cause(batch, first + i), operand, count,
                  first + i});
  }
}

// The kernels only notice that something is invalid. This names the Gaussians, queries first.
// A bank's items are known to be valid.
Report explained(const Report& noticed, const AllPairs& pairs, const Bank* bank,
                 const gausskl_options& options) {
  if (noticed.code == GAUSSKL_OK || noticed.failed()) return noticed;
  Report queries = find_invalid(pairs.queries, GAUSSKL_P, options);
  if (bank != nullptr) return queries;
  if (pairs.queries.count == 1 && queries.code == GAUSSKL_OK) {
    // The paired kernels met each item once, so a second pass would find nothing new.
    Report items = noticed;
    items.operand = GAUSSKL_Q;
    return items;
  }
  const Report items = find_invalid(pairs.items, GAUSSKL_Q, options);
  if (queries.code == GAUSSKL_OK || items.failed()) return items;
  if (!queries.failed()) queries.invalid_count += items.invalid_count;
  return queries;
}

template <class T>
Report fill_matrix(const AllPairs& pairs, ScoreMethod method, const ScoreMatrix<T>& out,
                   const gausskl_options& options) {
  const Range queries{0, pairs.queries.count};
  const Range items{0, pairs.items.count};
  const bool by_query = queries.size() >= items.size();
  return team_for(pairs, method.frame, options)
      .split(std::max(queries.size(), items.size()), method.frame != nullptr ? kQueryGrain : 1,
             [&](Range share, Report& report) {
               BankKernels<T>::scores(pairs, method, by_query ? share : queries,
                                      by_query ? items : share, out, report);
             });
}

// The kernels run along rows. Their results have the same bits when they run along columns instead,
// which suits a few items or a column-major output.
template <class T>
Report fill_either_way(const AllPairs& pairs, ScoreMethod method, const Sink& sink,
                       const gausskl_options& options) {
  const ScoreMatrix<T> out(sink);
  const auto is_short = [](const Batch& along, const Batch& across) {
    return along.count < std::min(kLeastRow, across.count);
  };
  const bool by_columns = is_short(pairs.items, pairs.queries) ||
                          (!out.has_packed_rows() && out.transposed().has_packed_rows() &&
                           !is_short(pairs.queries, pairs.items));
  return by_columns ? fill_matrix(pairs.transposed(), method, out.transposed(), options)
                    : fill_matrix(pairs, method, out, options);
}

template <class T>
struct NearestJob {
  const AllPairs& pairs;
  Codes codes;
  size_t k;
  const Sink& values;
  const Sink& indices;

  Report run(const Team& team) const {
    if (pairs.queries.count >= kQueryGrain * team.size()) {
      return team.split(pairs.queries.count, 4, [&](Range share, Report& report) {
        run_share(share, Team::alone(), report);
      });
    }
    Report report;
    run_share({0, pairs.queries.count}, team, report);
    return report;
  }

  // Takes as many queries at a time as keep their neighbours and codes within about 1 MB.
  void run_share(Range queries, const Team& over_items, Report& report) const {
    const size_t kept = std::min(k, pairs.items.count);
    const size_t features =
        codes.frame != nullptr ? feature_count(*codes.frame, pairs.score.divergence) : 0;
    const size_t bytes_each =
        TopKs<T>::entries_each(kept) * sizeof(Neighbour<T>) + features * sizeof(int16_t) + 64;
    const size_t at_once = std::clamp<size_t>((size_t{1} << 20) / bytes_each, 1, 1024);
    for (size_t first = queries.begin; first < queries.end && !report.failed(); first += at_once) {
      const Range group{first, std::min(queries.end, first + at_once)};
      TopKs<T> best;
      if (!best.allocate(group.size(), kept)) return report.merge(Report::out_of_memory());
      if (kept > 0) report.merge(search(group, over_items, kept, best.get()));
      for (size_t i = 0; i < group.size() && !report.failed(); ++i)
        write_row(first + i, best.get()[i].finish());
    }
  }

  Report search(Range queries, const Team& team, size_t kept, TopK<T>* best) const {
    std::mutex merging;
    return team.split(pairs.items.count, kItemGrain, [&](Range items, Report& report) {
      if (items.size() == pairs.items.count)
        return BankKernels<T>::search(pairs, codes, queries, items, best, report);
      TopKs<T> own;
      if (!own.allocate(queries.size(), std::min(kept, items.size())))
        return report.merge(Report::out_of_memory());
      BankKernels<T>::search(pairs, codes, queries, items, own.get(), report);
      const std::scoped_lock lock(merging);
      for (size_t i = 0; i < queries.size(); ++i) {
        for (const Neighbour<T>& neighbour : own.get()[i].finish()) best[i].offer(neighbour);
      }
    });
  }

  void write_row(size_t query, std::span<const Neighbour<T>> found) const {
    // An output of no columns may be null.
    if (k == 0) return;
    std::byte* const value_row = values.row(query);
    std::byte* const index_row = indices.row(query);
    const ptrdiff_t value_step = values.step();
    const ptrdiff_t index_step = indices.step();
    for (size_t i = 0, end = k; i < end; ++i) {
      const auto column = static_cast<ptrdiff_t>(i);
      write(i < found.size() ? found[i].value : kInfinity<T>, value_row + column * value_step);
      write(i < found.size() ? static_cast<int64_t>(found[i].index) : -1,
            index_row + column * index_step);
    }
  }
};

}  // namespace

Report find_invalid(const Batch& batch, int32_t operand, const gausskl_options& options) {
  // A check costs a few times less than a divergence.
  const Team team(options, work_per_pair({batch, batch}) * static_cast<double>(batch.count) / 4);
  return team.split(batch.count, kQueryGrain, [&](Range rows, Report& report) {
    report_invalid(batch, rows, operand, report);
  });
}

Report score_all_pairs(const AllPairs& pairs, const Bank* bank, const Sink& out,
                       const gausskl_options& options) {
  if (pairs.queries.count == 0 || pairs.items.count == 0) return {};
  Frame fitted;
  ScoreMethod method;
  if (worth_describing(pairs)) {
    // A frame that was fitted for the other type would change the last bits.
    const Frame* stored = bank != nullptr && bank->items().in_double == pairs.items.in_double
                              ? frame_of(bank, pairs)
                              : nullptr;
    method.frame = stored != nullptr ? stored : &fitted;
    if ((stored == nullptr && !fitted.fit(pairs.items, pairs.is_full())) ||
        !choose_product_type(pairs, method))
      return Report::out_of_memory();
  }
  const auto fill = pairs.items.in_double ? fill_either_way<double> : fill_either_way<float>;
  return explained(fill(pairs, method, out, options), pairs, bank, options);
}

Report find_nearest(const AllPairs& pairs, const Bank* bank, size_t k, const Sink& values,
                    const Sink& indices, const gausskl_options& options) {
  Frame fitted;
  Codes codes;
  // Fewer terms than this do not repay encoding the queries.
  constexpr double kLeastWork = 1024;
  if (frame_of(bank, pairs) != nullptr && paired_work(pairs) >= kLeastWork) {
    codes = bank->codes();
  } else if (k > 0 && worth_describing(pairs)) {
    if (!fitted.fit(pairs.items, pairs.is_full())) return Report::out_of_memory();
    codes.frame = &fitted;
  }
  const Team team = team_for(pairs, codes.frame, options);
  Report noticed = pairs.items.in_double
                       ? NearestJob<double>{pairs, codes, k, values, indices}.run(team)
                       : NearestJob<float>{pairs, codes, k, values, indices}.run(team);
  // With nothing to score, no kernel has looked at the queries.
  if (k == 0 || pairs.items.count == 0)
    noticed.merge(find_invalid(pairs.queries, GAUSSKL_P, options));
  return explained(noticed, pairs, bank, options);
}

}  // namespace gausskl::impl
