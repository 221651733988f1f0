// The structs as 0.1.0 laid them out, which every later library must accept.
#include <optional>

#include "support/checks.h"

namespace gausskl::test {
namespace {

// Each is given at the end of a page, so that reading past it faults.
template <size_t kSize>
class Frozen {
 public:
  template <class T>
  Frozen& set(size_t offset, T value) {
    std::memcpy(&bytes_[offset], static_cast<const void*>(&value), sizeof value);
    return *this;
  }
  Frozen& sized() { return set(0, uint32_t{kSize}); }
  Frozen& array(size_t offset, const float* data, size_t count) {
    return set(offset, data)
        .set(offset + 8, int32_t{1})
        .set(offset + 12, int32_t{1})
        .set(offset + 16, count);
  }

  template <class Struct>
  const Struct* as() {
    return static_cast<const Struct*>(copy_.emplace(bytes_, kSize).view().raw.data);
  }

 private:
  std::vector<uint8_t> bytes_ = std::vector<uint8_t>(kSize);
  std::optional<Guarded<uint8_t>> copy_;
};

TEST_CASE("structs with the first release's sizes and offsets are accepted") {
  const std::array<float, 4> mean{1, 0, 3, 4};
  const std::array<float, 4> stddevs{1, 1, 1, 1};
  const std::array<float, 2> weights{1, 10};
  std::array<float, 2> values{};
  std::array<float, 4> gradient{};
  Frozen<152> p;
  Frozen<152> q;
  Frozen<40> options;
  Frozen<32> out;
  Frozen<64> upstream;
  Frozen<136> gradients;
  p.sized()
      .set(8, int32_t{2})
      .set(16, size_t{2})
      .array(24, mean.data(), 4)
      .array(88, stddevs.data(), 4);
  q.sized().set(8, int32_t{7});
  options.sized().set(8, int32_t{1});
  out.array(0, values.data(), 2);
  upstream.array(0, weights.data(), 2);
  gradients.sized().array(8, gradient.data(), 4);

  CHECK(gausskl_kl(p.as<gausskl_batch>(), q.as<gausskl_batch>(), out.as<gausskl_output>(),
                   options.as<gausskl_options>())
            .code == 0);
  CHECK(values == std::array{0.5F, 12.5F});
  CHECK(gausskl_kl_gradient(p.as<gausskl_batch>(), q.as<gausskl_batch>(),
                            upstream.as<gausskl_array>(), gradients.as<gausskl_gradients>(),
                            options.as<gausskl_options>())
            .code == 0);
  CHECK(gradient == std::array<float, 4>{1, 0, 30, 40});
}

// These have no size field, so they can never grow.
static_assert(sizeof(gausskl_array) == 64 && sizeof(gausskl_output) == 32 &&
              sizeof(gausskl_status) == 24 && sizeof(gausskl_executor) == 24 &&
              sizeof(gausskl_strides) == 48);

}  // namespace
}  // namespace gausskl::test
