// The calls that take every Gaussian of one batch against every one of another.
#pragma once

#include <memory>

#include "calls.h"
#include "operands.h"

namespace gausskl::python {

nb::object pairwise(const Divergence& divergence, nb::handle given_p, nb::handle given_q,
                    int threads, bool raises);

class Bank {
 public:
  Bank(nb::handle gaussians, int32_t score, int threads)
      : Bank(Operand(gaussians, kItems), score, threads) {}

  [[nodiscard]] size_t count() const { return gausskl_bank_count(bank_.get()); }
  [[nodiscard]] nb::object scores(nb::handle gaussians, int threads, bool raises) const;
  [[nodiscard]] nb::tuple nearest(nb::handle gaussians, npy_intp k, int threads, bool raises) const;

 private:
  Bank(Operand items, int32_t score, int threads);

  [[nodiscard]] int32_t result_type(const Operand& queries) const {
    return queries.is_double() ? GAUSSKL_FLOAT64 : format_.type;
  }

  // Returns the queries' batch shape.
  Shape bind(Operand& queries) const;

  RowFormat format_;
  std::unique_ptr<gausskl_bank, void (*)(gausskl_bank*)> bank_{nullptr, gausskl_free_bank};
};

}  // namespace gausskl::python
