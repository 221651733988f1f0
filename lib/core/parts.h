// Cuts a long sum into parts by its length alone, so that threads may share it and change no bit.
#pragma once

#include "core/batch.h"
#include "math/scalar.h"

namespace gausskl::impl {

class Parts {
 public:
  static constexpr size_t kMost = 128;

  // Every part but the last is a multiple of `least` long.
  Parts(size_t length, size_t least)
      : length_(length), each_(round_up(divide_up(length, kMost), least)) {}

  [[nodiscard]] size_t count() const { return divide_up(length_, each_); }
  Range operator[](size_t i) const { return {i * each_, std::min(length_, (i + 1) * each_)}; }

 private:
  size_t length_;
  size_t each_;
};

}  // namespace gausskl::impl
