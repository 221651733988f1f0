#include "parallel/bank.h"

#include <sys/mman.h>

#include "parallel/paired.h"
#include "parallel/scoring.h"

using namespace gausskl::impl;

namespace {

// Below this, one paired pass is as fast as a scan and its rescoring.
constexpr size_t kLeastEncodedItems = 256;
// A bank takes at most 2.5 times its input's memory, and the copy is the first of those.
constexpr double kMostCodesPerInput = 1.5;

// Huge pages make a large bank several times faster to fill, and faster to scan.
bool allocate_large(Buffer<std::byte>& buffer, size_t bytes) {
  if (!buffer.allocate(bytes)) return false;
  constexpr size_t kHugePage = size_t{2} << 20;
  void* first = buffer.get();
  if (std::align(kHugePage, kHugePage, first, bytes) != nullptr) {
    madvise(first, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
  return true;
}

// Shared rows and constants stay what they are, and half precision stays half.
class ArrayCopy {
 public:
  ArrayCopy(const Rows& source, size_t length, size_t count)
      : source_(source),
        row_bytes_(length * bytes_of(source.type)),
        rows_(source.is_constant() ? 0
              : source.is_fixed()  ? std::min<size_t>(count, 1)
                                   : count) {}

  [[nodiscard]] size_t bytes() const { return rows_ * row_bytes_; }

  Rows place_at(std::byte* memory) {
    memory_ = memory;
    if (source_.is_constant()) return source_;
    return {.data = memory,
            .stride = source_.is_fixed() ? 0 : static_cast<ptrdiff_t>(row_bytes_),
            .type = source_.type};
  }

  void copy(Range rows) const {
    const size_t end = std::min(rows.end, rows_);
    const bool packed =
        source_.indices == nullptr && source_.stride == static_cast<ptrdiff_t>(row_bytes_);
    for (size_t row = rows.begin; row < end; row = packed ? end : row + 1) {
      std::memcpy(memory_ + row * row_bytes_, source_.row(row),
                  (packed ? end - row : 1) * row_bytes_);
    }
  }

 private:
  Rows source_;
  size_t row_bytes_;
  size_t rows_;
  std::byte* memory_ = nullptr;
};

}  // namespace

Report gausskl_bank::build(const Batch& source, int32_t wanted_score,
                           const gausskl_options& options) {
  score = wanted_score;
  items = source;
  ArrayCopy means(source.mean, source.dim, source.count);
  ArrayCopy spreads(source.spread, source.spread_length(), source.count);
  const size_t spreads_start = round_up(means.bytes(), kCacheLine);
  if (!allocate_large(copy_, spreads_start + spreads.bytes())) return Report::out_of_memory();
  items.mean = means.place_at(copy_.get());
  items.spread = spreads.place_at(copy_.get() + spreads_start);
  if (const Report report = validate(source, GAUSSKL_Q, options); report.code != GAUSSKL_OK)
    return report;

  if (source.count >= kLeastEncodedItems && features_pay(source.dim, source.is_full())) {
    if (!frame_.fit(source, source.is_full(), score)) return Report::out_of_memory();
    const size_t lanes = round_up(source.count, block_lanes<float>());
    const size_t plane = lanes * frame_.features();
    const size_t bytes = 2 * plane + lanes * Codes::kBoundsPerItem * sizeof(float);
    const size_t overhead = frame_.bytes() + sizeof *this + kCacheLine;
    if (static_cast<double>(bytes + overhead) <=
        kMostCodesPerInput * static_cast<double>(means.bytes() + spreads.bytes())) {
      if (!allocate_large(encoded_, bytes)) return Report::out_of_memory();
      codes = {&frame_, reinterpret_cast<int32_t*>(encoded_.get()),
               reinterpret_cast<int32_t*>(encoded_.get() + plane),
               reinterpret_cast<float*>(encoded_.get() + 2 * plane)};
    }
  }

  constexpr double kPassesOfWork = 4;
  const Team team(
      options, kPassesOfWork * work_per_pair({source, source}) * static_cast<double>(source.count));
  return team.split(source.count, kItemGrain, [&](Range rows, Report& report) {
    means.copy(rows);
    spreads.copy(rows);
    if (codes.frame != nullptr && !encode_items(source, rows, codes))
      report.merge(Report::out_of_memory());
  });
}
