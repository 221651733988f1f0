// Collects invalid Gaussians and failures into a status.
#pragma once

#include <gausskl/gausskl.h>

namespace gausskl::impl {

// Why a pair is invalid, and on which side.
struct Fault {
  int32_t code = GAUSSKL_OK;
  int32_t operand = 0;

  explicit operator bool() const { return code != GAUSSKL_OK; }
};

struct Report : gausskl_status {
  Report() : gausskl_status{} {}
  explicit Report(Fault failure) : gausskl_status{failure.code, failure.operand, 0, 0} {}

  static Report out_of_memory() { return Report({GAUSSKL_OUT_OF_MEMORY}); }

  [[nodiscard]] bool failed() const { return code >= GAUSSKL_FIRST_FAILURE; }

  void add_invalid(size_t position, Fault fault) {
    merge({fault.code, fault.operand, 1, position});
  }

  // The outcome does not depend on the order of merging.
  void merge(const gausskl_status& other) {
    if (other.code == GAUSSKL_OK || failed()) return;
    const size_t total = invalid_count + other.invalid_count;
    if (code == GAUSSKL_OK || other.code >= GAUSSKL_FIRST_FAILURE ||
        other.first_invalid < first_invalid) {
      static_cast<gausskl_status&>(*this) = other;
    }
    invalid_count = failed() ? 0 : total;
  }
};

}  // namespace gausskl::impl
