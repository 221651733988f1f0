#include "parallel/scoring.h"

#include <memory>

#include "parallel/paired.h"

namespace gausskl::impl {
namespace {

// Fewer queries or pairs than these do not repay describing the items.
constexpr size_t kLeastQueries = 8;
constexpr size_t kLeastPairs = 8192;
// A product or scan costs about this share of scoring the pair exactly.
constexpr double kProductShare = 1.0 / 8;
constexpr size_t kQueryGrain = 16;

template <class T>
double paired_work(const Scoring<T>& scoring) {
  return work_per_pair({scoring.queries, scoring.items}) *
         static_cast<double>(scoring.queries.count) * static_cast<double>(scoring.items.count);
}

template <class T>
bool worth_describing(const Scoring<T>& scoring) {
  const bool full = scoring.queries.is_full() || scoring.items.is_full();
  const size_t queries = scoring.queries.count;
  return features_pay(scoring.items.dim, full) &&
         std::min(queries, scoring.items.count) >= kLeastQueries &&
         scoring.items.count >= divide_up(kLeastPairs, queries);
}

template <class T>
bool fit(Frame& frame, const Scoring<T>& scoring) {
  return frame.fit(scoring.items, scoring.queries.is_full() || scoring.items.is_full(),
                   scoring.score);
}

// The kernels only notice that something is invalid. This names the Gaussians, queries first.
template <class T>
Report explained(const Report& noticed, const Scoring<T>& scoring, const gausskl_options& options) {
  if (noticed.code == GAUSSKL_OK || noticed.failed()) return noticed;
  Report queries = validate(scoring.queries, GAUSSKL_P, options);
  const Report items = validate(scoring.items, GAUSSKL_Q, options);
  if (queries.code == GAUSSKL_OK || items.failed()) return items;
  if (!queries.failed()) queries.invalid_count += items.invalid_count;
  return queries;
}

// One column at a time, for a few items.
template <class T>
Report score_columns(const Scoring<T>& scoring, Sink out, const gausskl_options& options) {
  Report report;
  for (size_t item = 0; item < scoring.items.count; ++item) {
    Pairs pairs{scoring.queries, scoring.items, scoring.queries.count,
                scoring.score == GAUSSKL_SYMMETRIC ? Divergence::kSymmetricKl : Divergence::kKl};
    pairs.q.fix_at(item);
    if (scoring.score == GAUSSKL_ITEM_TO_QUERY) std::swap(pairs.p, pairs.q);
    report.merge(Paired<T>::values(
        pairs, {.data = out.data + item * sizeof(T), .stride = out.stride, .type = out.type},
        options));
  }
  return report;
}

// The heaps of some queries.
template <class T>
class Heaps {
 public:
  [[nodiscard]] bool allocate(size_t queries, size_t k) {
    if (!entries_.allocate(queries * k) || !heaps_.allocate(queries)) return false;
    for (size_t i = 0; i < queries; ++i) std::construct_at(&heaps_[i], &entries_[i * k], k);
    return true;
  }
  [[nodiscard]] TopK<T>* get() const { return heaps_.get(); }

 private:
  Buffer<Neighbour<T>> entries_;
  Buffer<TopK<T>> heaps_;
};

template <class T>
struct NearestJob {
  const Scoring<T>& scoring;
  Codes codes;
  size_t k;
  Sink values;
  Sink indices;

  void write_row(size_t query, std::span<Neighbour<T>> found) const {
    std::sort(found.begin(), found.end());
    for (size_t i = 0; i < k; ++i) {
      write(i < found.size() ? found[i].value : kInfinity<T>, values.row(query), i);
      write(i < found.size() ? static_cast<int64_t>(found[i].index) : -1, indices.row(query), i);
    }
  }

  // Takes as many queries at a time as keep their heaps and codes within about 1 MB.
  void run(Range queries, const Team& over_items, Report& report) const {
    const size_t kept = std::min(k, scoring.items.count);
    const size_t bytes_each = kept * sizeof(Neighbour<T>) +
                              2 * (codes.frame != nullptr ? codes.frame->features() : 0) + 64;
    const size_t at_once = std::clamp<size_t>((size_t{1} << 20) / bytes_each, 1, 1024);
    for (size_t first = queries.begin; first < queries.end && !report.failed(); first += at_once) {
      const Range group{first, std::min(queries.end, first + at_once)};
      Heaps<T> best;
      if (!best.allocate(group.size(), kept)) return report.merge(Report::out_of_memory());
      if (kept > 0) report.merge(search(group, over_items, kept, best.get()));
      for (size_t i = 0; i < group.size() && !report.failed(); ++i)
        write_row(first + i, best.get()[i].found());
    }
  }

  Report search(Range queries, const Team& team, size_t kept, TopK<T>* best) const {
    std::mutex merging;
    return team.split(scoring.items.count, kItemGrain, [&](Range items, Report& report) {
      if (items.size() == scoring.items.count)
        return BankKernels<T>::search(scoring, codes, queries, items, best, report);
      Heaps<T> own;
      if (!own.allocate(queries.size(), std::min(kept, items.size())))
        return report.merge(Report::out_of_memory());
      BankKernels<T>::search(scoring, codes, queries, items, own.get(), report);
      const std::scoped_lock lock(merging);
      for (size_t i = 0; i < queries.size(); ++i) {
        for (const Neighbour<T>& neighbour : own.get()[i].found()) best[i].offer(neighbour);
      }
    });
  }
};

}  // namespace

bool features_pay(size_t dim, bool full) {
  return Frame::can_describe(dim, full) && dim >= (full ? 2 : 4);
}

Report validate(const Batch& batch, int32_t operand, const gausskl_options& options) {
  Pairs pairs{batch, standard_normal_for(batch), batch.count};
  double unused = 0;
  Report report = batch.computed_type() == GAUSSKL_FLOAT64
                      ? Paired<double>::sum(pairs, unused, options)
                      : Paired<float>::sum(pairs, unused, options);
  if (report.code != GAUSSKL_OK && !report.failed()) report.operand = operand;
  return report;
}

template <class T>
Report Scored<T>::scores(const Batch& queries, const Batch& items, int32_t score, Sink out,
                         const gausskl_options& options) {
  const Scoring<T> scoring{queries, items, score, Paired<T>::serial_values};
  if (queries.count == 0 || items.count == 0) return {};
  if (items.count < std::min(kLeastQueries, queries.count)) {
    return explained(score_columns(scoring, out, options), scoring, options);
  }
  Frame frame;
  const bool by_product = worth_describing(scoring);
  if (by_product && !fit(frame, scoring)) return Report::out_of_memory();
  const Team team(options, paired_work(scoring) * (by_product ? kProductShare : 1));
  const bool by_query = queries.count >= items.count;
  const Report noticed = team.split(
      std::max(queries.count, items.count), by_product ? kQueryGrain : 1,
      [&](Range share, Report& report) {
        const Range rows = by_query ? share : Range{0, queries.count};
        const Range columns = by_query ? Range{0, items.count} : share;
        if (by_product) return BankKernels<T>::scores(scoring, frame, rows, columns, out, report);
        for (size_t query = rows.begin; query < rows.end; ++query) {
          Scorer<T>(scoring, report)
              .score(query, columns, reinterpret_cast<T*>(out.row(query)) + columns.begin);
        }
      });
  return explained(noticed, scoring, options);
}

template <class T>
Report Scored<T>::nearest(const Batch& queries, const Batch& items, int32_t score,
                          const Codes* stored, size_t k, Sink values, Sink indices,
                          const gausskl_options& options) {
  const Scoring<T> scoring{queries, items, score, Paired<T>::serial_values};
  NearestJob<T> job{scoring, {}, k, values, indices};
  Frame frame;
  // A diagonal bank has no features to match those of a full query.
  if (stored != nullptr && stored->frame != nullptr &&
      (stored->frame->is_full() || !queries.is_full())) {
    job.codes = *stored;
  } else if (k > 0 && worth_describing(scoring)) {
    if (!fit(frame, scoring)) return Report::out_of_memory();
    job.codes.frame = &frame;
  }
  const Team team(options, paired_work(scoring) * (job.codes.frame != nullptr ? kProductShare : 1));
  Report noticed;
  if (queries.count >= kQueryGrain * team.size()) {
    noticed = team.split(queries.count, 4, [&](Range share, Report& report) {
      job.run(share, Team::alone(), report);
    });
  } else {
    job.run({0, queries.count}, team, noticed);
  }
  // With nothing to score, no kernel has looked at the queries.
  if (k == 0 || items.count == 0) noticed.merge(validate(queries, GAUSSKL_P, options));
  return explained(noticed, scoring, options);
}

template struct Scored<float>;
template struct Scored<double>;

}  // namespace gausskl::impl
