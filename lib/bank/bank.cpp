#include "bank/bank.h"
#include "core/large_buffer.h"

namespace gausskl::impl {
namespace {

// Below this, one paired pass is as fast as a scan and its rescoring.
constexpr size_t kLeastEncodedItems = 256;
// A bank takes at most 2.5 times its input's memory, and the copy is the first of those.
constexpr double kMostCodesPerInput = 1.5;

// Shared rows and constants stay what they are, and half precision stays half.
class ArrayCopy {
 public:
  ArrayCopy(const Rows& source, size_t length, size_t count)
      : source_(source),
        length_(length),
        row_bytes_(length * bytes_of(source.type)),
        rows_(source.is_constant() ? 0
              : source.is_fixed()  ? std::min<size_t>(count, 1)
                                   : count) {}

  [[nodiscard]] size_t bytes() const { return rows_ * row_bytes_; }

  [[nodiscard]] Rows view(const std::byte* memory) const {
    if (source_.is_constant()) return source_;
    return {.data = memory,
            .stride = source_.is_fixed() ? 0 : static_cast<ptrdiff_t>(row_bytes_),
            .type = source_.type};
  }

  void copy(Range rows, std::byte* memory) const {
    rows.end = std::min(rows.end, rows_);
    if (rows.begin >= rows.end) return;
    if (source_.has_packed_rows()) {
      const size_t run = source_.is_plain(length_) ? rows.size() : 1;
      for (size_t row = rows.begin; row < rows.end; row += run)
        std::memcpy(memory + row * row_bytes_, source_.row(row), run * row_bytes_);
    } else if (bytes_of(source_.type) == sizeof(uint16_t)) {
      copy_elements<uint16_t>(rows, memory);
    } else if (bytes_of(source_.type) == sizeof(uint32_t)) {
      copy_elements<uint32_t>(rows, memory);
    } else {
      copy_elements<uint64_t>(rows, memory);
    }
  }

 private:
  // A few rows at a time, so that each cache line of a column-major source is read once.
  template <class Element>
  void copy_elements(Range rows, std::byte* memory) const {
    std::array<const std::byte*, kCacheLine / sizeof(Element)> starts;
    const size_t length = length_;
    for (size_t first = rows.begin; first < rows.end; first += starts.size()) {
      const size_t count = std::min(starts.size(), rows.end - first);
      for (size_t i = 0; i < count; ++i) starts[i] = source_.row(first + i);
      for (size_t j = 0; j < length; ++j) {
        const ptrdiff_t offset = source_.offset(j);
        for (size_t i = 0; i < count; ++i)
          write(read<Element>(starts[i] + offset), memory, (first + i) * length + j);
      }
    }
  }

  const Rows& source_;
  size_t length_;
  size_t row_bytes_;
  size_t rows_;
};

ArrayCopy means_of(const Batch& batch) { return {batch.mean, batch.dim, batch.count}; }
ArrayCopy spreads_of(const Batch& batch) {
  return {batch.spread, batch.spread_length(), batch.count};
}

}  // namespace

bool Bank::reserve(const Batch& source, Score score) {
  const ArrayCopy means = means_of(source);
  const ArrayCopy spreads = spreads_of(source);
  if (!allocate_large(means_, means.bytes()) || !allocate_large(spreads_, spreads.bytes()))
    return false;
  score_ = score;
  items_ = source;
  items_.mean = means.view(means_.get());
  items_.spread = spreads.view(spreads_.get());
  if (source.count < kLeastEncodedItems || !features_pay(source.dim, source.is_full())) return true;

  if (!frame_.fit(source, source.is_full())) return false;
  const size_t lanes = round_up(source.count, block_lanes<float>());
  const size_t plane = lanes * feature_count(frame_, score.divergence);
  const size_t bytes = 2 * plane + lanes * Codes::kBoundsPerItem * sizeof(float);
  if (static_cast<double>(bytes + frame_.bytes() + sizeof *this + 2 * kCacheLine) >
      kMostCodesPerInput * static_cast<double>(means.bytes() + spreads.bytes())) {
    frame_ = {};
    return true;
  }
  if (!allocate_large(encoded_, bytes)) return false;
  codes_ = {&frame_, reinterpret_cast<int32_t*>(encoded_.get()),
            reinterpret_cast<int32_t*>(encoded_.get() + plane),
            reinterpret_cast<float*>(encoded_.get() + 2 * plane)};
  return true;
}

void Bank::fill(const Batch& source, Range rows, Report& report) const {
  means_of(source).copy(rows, means_.get());
  spreads_of(source).copy(rows, spreads_.get());
  if (codes_.frame != nullptr) encode_items(source, score_, rows, codes_, report);
}

}  // namespace gausskl::impl
