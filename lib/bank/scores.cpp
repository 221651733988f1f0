// All pairs as a matrix product. A score too small for its rounding error is computed again
// exactly.
#include "bank/exact_scores.h"
#include "bank/kernels.h"
#include "core/isa.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bank/scores.cpp"
#include <hwy/foreach_target.h>

#include "bank/product_scores-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gausskl::impl::HWY_NAMESPACE {
namespace {

template <class B, class T>
class ScoreTiles {
 public:
  ScoreTiles(const AllPairs& pairs, const Frame& frame, const ScoreMatrix<T>& out, Report& report)
      : product_(pairs, frame),
        exact_(pairs, report),
        out_(out),
        report_(report),
        scattered_(is_scattered(pairs.queries) || is_scattered(pairs.items)) {}

  // Returns false if memory runs out.
  [[nodiscard]] bool run(Range queries, Range items) {
    const size_t fitting =
        std::clamp<size_t>(kTileBytes / product_.bytes_per_item(), Product::kPanel, kMostItems);
    tile_ = round_up(divide_up(items.size(), divide_up(items.size(), fitting)), Product::kPanel);
    if (!product_.allocate(tile_) ||
        !rows_.allocate(tile_ * (out_.has_packed_rows() ? 1 : Product::kQueries)) ||
        !unsure_.allocate(tile_) || !exact_.allocate_lists()) {
      return false;
    }
    for (size_t first = items.begin; first < items.end; first += tile_) {
      if (!score_tile(queries, {first, std::min(items.end, first + tile_)})) return false;
    }
    if (product_.met_invalid()) note_invalid(report_);
    return true;
  }

 private:
  using Product = ProductScores<B>;
  // Half of a typical L2 cache.
  static constexpr size_t kTileBytes = 512 * 1024;
  static constexpr size_t kMostItems = 4096;

  [[nodiscard]] auto store_exact() const {
    return [this](size_t query, size_t item, T score) { write(score, out_.at(query, item)); };
  }

  [[nodiscard]] bool score_tile(Range queries, Range items) {
    if (!product_.load_items(items)) return false;
    size_t recomputed = 0;
    bool packed = false;
    for (size_t first = queries.begin; first < queries.end; first += Product::N) {
      const Range block{first, std::min(queries.end, first + Product::N)};
      if (!product_.load_queries(block)) return false;
      // Scattered Gaussians are copied once the tile has shown that many will be read again.
      if (scattered_ && is_dense(recomputed, items.size())) {
        exact_.finish(store_exact());
        if (!std::exchange(packed, true)) {
          if (!exact_.queries().allocate(Product::N) || !exact_.items().allocate(tile_))
            return false;
          exact_.items().load(items);
        }
        exact_.queries().load(block);
      }
      for (size_t lane = 0; lane < block.size(); lane += Product::kQueries)
        recomputed +=
            score_rows(first, {lane, std::min(block.size(), lane + Product::kQueries)}, items);
    }
    exact_.finish(store_exact());
    exact_.queries().unload();
    exact_.items().unload();
    return true;
  }

  // Returns how many scores were computed again.
  size_t score_rows(size_t first_of_block, Range lanes, Range items) {
    const size_t first = first_of_block + lanes.begin;
    const bool direct = out_.has_packed_rows();
    std::array<T*, Product::kQueries> outs{};
    for (size_t r = 0; r < lanes.size(); ++r)
      outs[r] = direct ? out_.at(first + r, items.begin) : &rows_[r * tile_];
    unsigned unsure_rows = product_.score(lanes, outs.data());
    for (size_t r = 0; r < lanes.size() && !direct; ++r) out_.store(first + r, items, outs[r]);
    size_t total = 0;
    for (; unsure_rows != 0; unsure_rows &= unsure_rows - 1) {
      const auto r = static_cast<size_t>(std::countr_zero(unsure_rows));
      const size_t count = product_.list_unsure(r, unsure_.get());
      recompute(first + r, items, {unsure_.get(), count});
      total += count;
    }
    return total;
  }

  HWY_NOINLINE void recompute(size_t query, Range items, std::span<const uint32_t> offsets) {
    if (!is_dense(offsets.size(), items.size()))
      return exact_.score_some(query, items.begin, offsets, store_exact());
    exact_.score_run(query, items, rows_.get());
    out_.store_some(query, items.begin, offsets, rows_.get());
  }

  Product product_;
  ExactScores<T> exact_;
  const ScoreMatrix<T>& out_;
  Report& report_;
  bool scattered_;
  size_t tile_ = 0;
  Buffer<T> rows_;  // scores on their way to the output
  Buffer<uint32_t> unsure_;
};

template <class T>
bool score_by_product(const AllPairs& pairs, ScoreMethod method, Range queries, Range items,
                      const ScoreMatrix<T>& out, Report& report) {
  return method.in_double
             ? ScoreTiles<double, T>(pairs, *method.frame, out, report).run(queries, items)
             : ScoreTiles<T, T>(pairs, *method.frame, out, report).run(queries, items);
}

bool choose_product_type(const AllPairs& pairs, ScoreMethod& method) {
  using Product = ProductScores<float>;
  // Different counts, so that a batch against itself samples few pairs from the diagonal.
  constexpr size_t kQueries = 32;
  constexpr size_t kItems = 48;
  // A product in double costs one in float more, and scoring a pair again costs about this many.
  constexpr size_t kProductsPerPair = 24;
  std::array<Picks, 2> picks;
  const AllPairs sample{picks[0].sample(pairs.queries, kQueries),
                        picks[1].sample(pairs.items, kItems), pairs.score};
  Product product(sample, *method.frame);
  if (!product.allocate(kItems) || !product.load_items({0, sample.items.count})) return false;
  std::array<float, kItems> unused;
  std::array<float*, Product::kQueries> outs;
  outs.fill(unused.data());
  std::array<uint32_t, kItems> listed;
  size_t unsure = 0;
  for (size_t first = 0; first < sample.queries.count; first += Product::N) {
    const Range block{first, std::min(sample.queries.count, first + Product::N)};
    if (!product.load_queries(block)) return false;
    for (size_t lane = 0; lane < block.size(); lane += Product::kQueries) {
      const Range lanes{lane, std::min(block.size(), lane + Product::kQueries)};
      product.score(lanes, outs.data());
      for (size_t r = 0; r < lanes.size(); ++r) unsure += product.list_unsure(r, listed.data());
    }
  }
  method.in_double = unsure * kProductsPerPair > sample.queries.count * sample.items.count;
  return true;
}

}  // namespace
}  // namespace gausskl::impl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gausskl::impl {
namespace {

template <class T>
bool score_exactly(const AllPairs& pairs, Range queries, Range items, const ScoreMatrix<T>& out,
                   Report& report) {
  ExactScores<T> exact(pairs, report);
  const bool direct = out.has_packed_rows();
  const size_t tile =
      direct && queries.size() == 1 ? items.size() : std::min(items.size(), cached_items(pairs));
  SmallBuffer<T, 16> row(direct ? 0 : tile);
  if (row.get() == nullptr || (queries.size() > 1 && !exact.items().allocate(tile))) return false;
  for (size_t first = items.begin; first < items.end; first += tile) {
    const Range columns{first, std::min(items.end, first + tile)};
    exact.items().load(columns);
    for (size_t query = queries.begin; query < queries.end; ++query) {
      exact.score_run(query, columns, direct ? out.at(query, first) : row.get());
      if (!direct) out.store(query, columns, row.get());
    }
  }
  return true;
}

}  // namespace

template <class T>
void BankKernels<T>::scores(const AllPairs& pairs, ScoreMethod method, Range queries, Range items,
                            const ScoreMatrix<T>& out, Report& report) {
  const bool done = method.frame != nullptr ? GAUSSKL_DISPATCH(score_by_product<T>)(
                                                  pairs, method, queries, items, out, report)
                                            : score_exactly(pairs, queries, items, out, report);
  if (!done) report.merge(Report::out_of_memory());
}

bool choose_product_type(const AllPairs& pairs, ScoreMethod& method) {
  // Below this the trial would cost over a twentieth of the call.
  constexpr size_t kLeastPairs = size_t{1} << 17;
  // From here, describing that few matrices costs more than their product in either type.
  constexpr size_t kLargeMatrix = 64;
  if (pairs.items.in_double) return true;
  if (pairs.queries.count * pairs.items.count >= kLeastPairs)
    return GAUSSKL_DISPATCH(choose_product_type)(pairs, method);
  method.in_double = pairs.is_full() && pairs.dim() >= kLargeMatrix;
  return true;
}

template void BankKernels<float>::scores(const AllPairs&, ScoreMethod, Range, Range,
                                         const ScoreMatrix<float>&, Report&);
template void BankKernels<double>::scores(const AllPairs&, ScoreMethod, Range, Range,
                                          const ScoreMatrix<double>&, Report&);

}  // namespace gausskl::impl
#endif
